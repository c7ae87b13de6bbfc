"""Turns trained networks into edgeface packs, and trains them. Needs the `convert` extra."""

import edgeface  # noqa: F401 - switches ONNX Runtime's telemetry off before it loads
