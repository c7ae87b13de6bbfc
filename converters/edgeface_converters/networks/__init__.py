"""Architectures, written so that checkpoints load into them by name."""
