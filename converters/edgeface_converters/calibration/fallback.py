"""Keeps as few layers in a higher precision as will do."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from edgeface.arrays import Pixels
from edgeface.checks import Reference
from edgeface.checks.agreement import FLOORS, agreements
from edgeface.options import Precision
from edgeface.pack import Stage
from edgeface.precision import Target, fp16
from edgeface.precision.calibration import Calibration
from edgeface.precision.draft import Draft
from edgeface.progress import progress
from edgeface_converters.calibration.samples import spread
from edgeface_converters.calibration.sensitivity import rank_layers
from edgeface_converters.calibration.simulation import simulate
from edgeface_converters.calibration.statistics import measure

INT8_AIMS: dict[Stage, float] = {"detector": 0.96, "embedder": 0.992}
"""The mean agreement to reach on the calibration photos."""
_FP16_HEADROOM = 8  # for other images, and for partial sums
_SHARE_OF_TOLERANCE = 0.75  # the rest is left for real kernels, which round differently
_TRIAL_BATCHES: dict[Stage, int] = {"detector": 4, "embedder": 8}


def keep_from_fp16(draft: Draft, reference: Reference, batches: Sequence[Pixels]) -> Calibration:
    """The nodes that touch a value near FP16's limit; then, if need be, those with the next largest."""
    tensors, unfit = measure(draft, batches), fp16.unfit_nodes(draft)
    peaks = {
        node.name: max((tensors[t].peak() for t in (*node.input, *node.output) if t in tensors), default=0)
        for node in draft.nodes
        if node.name not in unfit
    }
    ranked = sorted(peaks, key=peaks.__getitem__, reverse=True)

    def keeping(count: int) -> Calibration:
        return Calibration(ranked[:count], weakest=_next_in_line("fp16", ranked, count))

    def enough(count: int) -> bool:
        run, _ = simulate(draft, keeping(count), "fp16", "tensorrt-typed")
        return _is_safe(reference, "fp16", reference.check(run, "fp16", "", 0, clock=None).agreement)

    overflowing = sum(peak > fp16.LARGEST / _FP16_HEADROOM for peak in peaks.values())
    return keeping(_fewest(enough, overflowing, len(ranked)))


def keep_from_int8(
    draft: Draft, calibration: Calibration, reference: Reference, batches: Sequence[Pixels]
) -> Calibration:
    stage, int8 = reference.stage, calibration.int8
    assert int8
    ranked = rank_layers(draft, int8, reference)
    batches = spread(batches, _TRIAL_BATCHES[stage])
    expected = list(map(simulate(draft, calibration, "fp32", "onnxruntime")[0], batches))

    def keeping(count: int) -> Calibration:
        weakest = calibration.weakest | _next_in_line("int8", ranked, count)
        return replace(
            calibration, int8=replace(int8, float_layers=int8.float_layers + ranked[:count]), weakest=weakest
        )

    def passes(count: int, target: Target) -> bool:
        run, _ = simulate(draft, keeping(count), "int8", target)
        if not _is_safe(reference, "int8", reference.check(run, "int8", "", 0, clock=None).agreement):
            return False
        figures = [
            agreements(stage, run(batch), exact) for batch, exact in zip(batches, expected, strict=True)
        ]
        return bool(np.concatenate(figures).mean() >= INT8_AIMS[stage])

    with progress(f"Choosing the layers of the {stage} to keep out of INT8"):
        count = _fewest(lambda n: passes(n, "onnxruntime") and passes(n, "tensorrt-typed"), 0, len(ranked))
    return keeping(count)


def _is_safe(reference: Reference, precision: Precision, agreement: float) -> bool:
    return 1 - agreement <= (1 - FLOORS[reference.stage][precision]) * _SHARE_OF_TOLERANCE


def _next_in_line(precision: Precision, ranked: list[str], count: int) -> dict[Precision, str]:
    return dict.fromkeys([precision], ranked[count]) if count < len(ranked) else {}


def _fewest(enough: Callable[[int], bool], least: int, most: int) -> int:
    """The first count that is enough, in steps that grow by half, since each trial is slow."""
    count = least
    while count < most and not enough(count):
        count += max(1, (count - least) // 2 + 1)
    return min(count, most)
