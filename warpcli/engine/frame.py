"""A frame of the input, made ready to be sampled as a plan says."""

from functools import partial
from math import isnan, nan, prod
from typing import TYPE_CHECKING

import numpy as np

from warpcli.engine.plan import Plan
from warpcli.geometry.grid import Pixels
from warpcli.ops.finishes import Finish
from warpcli.ops.sampling.alpha import Sampler, WeightedSpline
from warpcli.ops.sampling.regions import ByRegion, derived
from warpcli.ops.sampling.rounding import unrounded_type
from warpcli.ops.sampling.source import Source
from warpcli.records import record

if TYPE_CHECKING:
    from warpcli.ops.sampling.gaps import Gaps


@record
class Frame:
    number: int
    pixels: Pixels
    source: Sampler
    dtype: np.dtype  # in which `source` is sampled: floating, where values are to be mended or finished
    gaps: "Gaps | None"
    unblended: Source | None  # for the channels that hold IDs

    @classmethod
    def of(cls, plan: Plan, number: int, stored: Pixels, limit: int | None) -> "Frame":
        """Return the frame. Other forms of its pixels are made `limit` bytes at a time, if there is a limit."""
        if limit is None:
            stored = _packed(plan, stored[...])
        marker = _marker(plan)
        pixels = stored
        sampling = plan.sampling
        dtype = plan.sampled_type
        if marker is not None and not isnan(marker):
            from warpcli.ops.sampling.gaps import with_gaps_as_nan

            pixels = derived(pixels, partial(with_gaps_as_nan, marker=marker), limit)
        for finish in plan.finishes:
            if finish.extra_channels:
                pixels = derived(pixels, partial(_prepared, finish, marker is not None))
                sampling = sampling._replace(fill=0)
        if not isinstance(pixels, ByRegion):
            pixels = pixels[...]
        gaps = None
        if marker is not None:
            from warpcli.ops.sampling.gaps import Gaps

            gaps = Gaps(plan.backend, pixels, sampling, marker, limit)
            sampling = gaps.sampling
            if dtype.kind != "f":
                dtype = unrounded_type(pixels.dtype, dtype)
        source: Sampler
        if sampling.alpha_weighted and sampling.interpolator.prefiltered:
            source = WeightedSpline(plan.backend, pixels, sampling)
        else:
            source = Source(plan.backend, pixels, sampling, dtype)
        return cls(number, stored, source, dtype, gaps, _unblended(plan, stored))


def _packed(plan: Plan, pixels: np.ndarray) -> np.ndarray:
    if pixels.flags.c_contiguous or pixels.strides[-2] == pixels.itemsize:  # or each channel's rows are
        return pixels
    from warpcli.ops.sampling.packing import packed_for

    reads = prod(plan.result.grid.size)
    if plan.antialias and plan.matrix is not None:
        reads *= abs(np.linalg.det(plan.matrix))
    return packed_for(pixels, pixels.ndim - 1, reads)


def _marker(plan: Plan) -> float | None:
    """Return what marks missing pixels, or None where they need no care."""
    marker = plan.settings.missing
    if marker is None:
        return None
    holds_nan = plan.source.dtype.kind == "f"
    only_copies = plan.sampling.mode == "nearest" and not (plan.antialias or plan.finishes)
    if isnan(marker):
        return marker if holds_nan and not only_copies else None
    return marker if holds_nan or not only_copies else None


def _prepared(finish: Finish, keeps_gaps: bool, pixels: np.ndarray) -> np.ndarray:
    prepared = finish.prepare(pixels)
    if keeps_gaps:
        prepared[np.isnan(pixels).any(axis=-1)] = nan
    return prepared


def _unblended(plan: Plan, pixels: Pixels) -> Source | None:
    if not plan.source.copied_channels:
        return None
    nearest = plan.sampling._replace(mode="nearest", alpha_weighted=False)
    return Source(plan.backend, pixels, nearest, plan.result.dtype)
