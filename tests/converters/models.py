"""Models for the converters' tests."""

import runpy
import warnings
from functools import cache

import numpy as np
import torch
from edgeface_converters.descriptions import describe
from edgeface_converters.sources import open_source
from torch import nn

from edgeface.backends.cpu.network import open_session

REAL = {"dsfd_light": "light_DSFD.pth", "foamliu_mobilefacenet": "foamliu_mobilefacenet.pt"}


@cache
def seeded(shared):
    return runpy.run_path(str(shared / "parity/seeded.py"))


def checkpoint(shared, name, folder):
    if name in REAL:
        return shared / "weights" / REAL[name]
    torch.save(seeded(shared)["state_dict"](shared / f"parity/{name}.json"), folder / f"{name}.pth")
    return folder / f"{name}.pth"


def run_graph(source, *images):
    """A converted graph's outputs for BGR images."""
    batch = np.stack(images).transpose(0, 3, 1, 2).astype(np.float32)
    return open_session(source.graph.onnx.SerializeToString()).run(None, {"image": batch})


def stage_of(name):
    return "detector" if name.startswith("dsfd") else "embedder"


def open_model(stage, model, **options):
    return open_source(stage, describe(stage, model, options))


def assert_parity(shared, name, run):
    """`run` takes one BGR image, and gives its rows or its embedding."""
    expected, image = np.load(shared / f"parity/{name}.npz"), seeded(shared)["image"]
    if stage_of(name) == "embedder":
        raw = run(image(112, 112))
        np.testing.assert_allclose(
            raw / np.linalg.norm(raw), expected["embedding"].ravel(), rtol=0, atol=1e-5
        )
        return
    for suffix, size in [("", (160, 224)), ("_odd", (150, 214))]:
        rows = run(image(*size))
        np.testing.assert_allclose(rows[:, 4], expected[f"scores{suffix}"], rtol=0, atol=5e-4)
        np.testing.assert_allclose(rows[:, :4], expected[f"boxes{suffix}"], rtol=0, atol=0.05)


def tiny_embedder(*last):
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 8, 8), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 14 * 14, 32)
    return nn.Sequential(*layers, *last).eval()


class Step(nn.Module):
    def __init__(self, work):
        super().__init__()
        self.work = work

    def forward(self, x):
        return self.work(x)


def export(network, path, shape=(1, 3, 112, 112), dtype=torch.float32, opset=11, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(shape, dtype=dtype),)
        torch.onnx.export(network, example, path, dynamo=False, opset_version=opset, **options)
    return path
