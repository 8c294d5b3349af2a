"""`--compare`: how far the result is from the reference image, where it shows the input."""

from dataclasses import dataclass
from functools import partial
from math import inf, log10

import numpy as np

from warpcli.engine.budget import Budget, fitted, memory_for
from warpcli.engine.plan import Plan
from warpcli.engine.warper import Warper
from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels, size_text
from warpcli.geometry.tiles import TILE_POINTS, Box, box_shape, compact, cut, whole
from warpcli.io.images.image import Image
from warpcli.notes import quietly
from warpcli.threads import parallel_map, thread_count, thread_limit

_BYTES_A_VALUE = 32  # of a tile, in float64


@dataclass(frozen=True)
class Likeness:
    """Over the pixels of the mask and all their channels. A figure is None where it is not finite."""

    mean_error: float | None  # the mean absolute difference
    psnr: float | None  # in decibels
    peak: float  # for the PSNR: an integer type's largest value, or else 1 or the reference's largest if that is more
    pixels: int


def measure_likeness(plan: Plan, memory: int | None) -> Likeness:
    """The result is computed again tile by tile, so neither image is held whole, and no lossy format comes between."""
    reference = _reference(plan)
    budget = _budget(plan, reference, memory_for(plan) if memory is None else memory)
    warper = Warper(plan, budget, alone=False)
    shape = plan.result.grid.shape
    boxes = list(cut(whole(shape), compact(shape, TILE_POINTS, (1,) * len(shape))))
    totals = np.zeros(3)
    peak = 1.0
    with quietly(), thread_limit(budget.threads):
        truths = reference.frames()
        for frame in range(plan.source.frame_count):
            if frame < reference.frame_count:
                truth = warper.reader.by_region(next(truths))
            sums = np.array(parallel_map(partial(_sums, warper, frame, truth), boxes))
            totals += sums[:, :3].sum(axis=0)
            peak = max(peak, float(sums[:, 3].max()))
    pixels, absolute, squared = totals.tolist()
    values = pixels * reference.channels
    if reference.dtype.kind in "iu":
        peak = np.iinfo(reference.dtype).max
    return Likeness(
        mean_error=absolute / values if values and absolute < inf else None,
        psnr=10 * log10(peak**2 * values / squared) if 0 < squared < inf else None,
        peak=peak,
        pixels=int(pixels),
    )


def _reference(plan: Plan) -> Image:
    result = plan.result
    reference = plan.transforms.reference(plan.source)
    if reference is None:
        raise WarpError("--compare measures the result against the reference image. Give one with -r.")
    same_pixels = (reference.grid.size, reference.channels) == (result.grid.size, result.channels)
    if not same_pixels or reference.frame_count not in (1, result.frame_count) or result.palette is not None:
        raise WarpError(
            f"{reference.path}: it has {_summary(reference)}, so --compare cannot set it against {_summary(result)}."
        )
    return reference


def _summary(image: Image) -> str:
    channels = "a palette" if image.palette is not None else f"{image.channels} channel(s)"
    return f"{image.frame_count} frame(s) of {size_text(image.grid.size)} with {channels}"


def _budget(plan: Plan, reference: Image, memory: int | None) -> Budget:
    if memory is None:
        return Budget.unbounded()
    besides = reference.loading_bytes + thread_count() * TILE_POINTS * reference.channels * _BYTES_A_VALUE
    return fitted(
        lambda limit: Budget.within(plan, limit, TILE_POINTS, thread_count(), besides, "comparing it"), memory
    )


def _sums(warper: Warper, frame: int, truth: Pixels, box: Box) -> tuple[float, float, float, float]:
    """The pixels that count, their absolute and squared errors, and the reference's largest magnitude."""
    result = warper.plan.result
    pixels = np.empty((*box_shape(box), result.channels), result.dtype)
    warper.fill(frame, box, pixels)
    expected = truth[box].astype(float)
    errors = np.abs(pixels - expected)
    counted = warper.mask(box, [frame]) & ~np.isnan(errors).any(axis=-1)
    errors = errors[counted]
    return counted.sum(), errors.sum(), np.square(errors).sum(), np.abs(expected[counted]).max(initial=0)
