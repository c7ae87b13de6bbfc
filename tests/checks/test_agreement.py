import numpy as np
import pytest

from edgeface.checks import Reference
from edgeface.checks.agreement import FLOORS, agreements
from edgeface.pack import Pack

PACK = Pack()


def spoil_first(change):
    return lambda outputs: [change(outputs[0]), *outputs[1:]]


FAULTS = {
    "not a number": (
        "detector",
        spoil_first(lambda rows: np.where(rows[..., 4:] == rows[..., 4].min(), np.nan, rows)),
    ),
    "faces lost": ("detector", spoil_first(lambda rows: rows * (1, 1, 1, 1, 0.5))),
    "faces everywhere": (
        "detector",
        spoil_first(lambda rows: np.maximum(rows, (-1e9, -1e9, -1e9, -1e9, 0.6))),
    ),
    "boxes moved": ("detector", spoil_first(lambda rows: np.add(rows, (4, 0, 4, 0, 0)))),
    "rows missing": ("detector", spoil_first(lambda rows: rows[:, 1:])),
    "points moved": ("landmarks", spoil_first(lambda points: points + 0.01)),
    "zeros": ("embedder", spoil_first(np.zeros_like)),
    "infinite": ("embedder", spoil_first(lambda units: units * np.inf)),
    "batch mixed up": ("embedder", spoil_first(lambda units: units[::-1])),
    "quality wrong": ("embedder", lambda outputs: [outputs[0], outputs[1] * 1.3]),
}


@pytest.mark.parametrize("stage", PACK.stages)
def test_the_same_outputs_agree_fully(stage):
    outputs = Reference.of(PACK, stage).outputs
    np.testing.assert_allclose(agreements(stage, outputs, outputs), 1)


@pytest.mark.parametrize(("stage", "spoil"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_below_even_the_int8_floor(stage, spoil):
    outputs = Reference.of(PACK, stage).outputs
    assert 0 <= agreements(stage, spoil(outputs), outputs).min() < FLOORS[stage]["int8"]


def test_an_embedders_agreement_is_its_cosine():
    units, lengths = Reference.of(PACK, "embedder").outputs
    others = np.roll(units, 1, 0)
    figures = agreements("embedder", [others, lengths], [units, lengths])
    np.testing.assert_allclose(figures, (units * others).sum(1).clip(0), atol=1e-6)
