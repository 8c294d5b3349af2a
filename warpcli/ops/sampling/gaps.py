"""Missing data: a result is missing where the nearest pixel is, and otherwise comes from the pixels that are there.

A gap is held as NaN, so ordinary sampling spoils exactly the results that read one, and the others keep their bits.
The spoilt ones are then interpolated linearly from what is left. Other modes have negative weights, and what a gap
leaves of those can add up to zero.
"""

from collections.abc import Callable
from functools import partial
from math import isfinite, isnan, nan

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.caching import Cache, cached_property
from warpcli.geometry.grid import Pixels
from warpcli.ops.sampling.alpha import LEAST_ALPHA, Sampler
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.regions import derived
from warpcli.ops.sampling.rounding import rounded, unrounded_type
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import Sampling

# Fills an array with a source's values at the points in question, with or without antialiasing.
Interpolate = Callable[[Sampler, np.ndarray], None]

_HALF_INFINITY = 0x7C00
_HALF_SIGN = 0x8000
_SOURCES = 5  # that `Gaps` makes


def has_nan(values: np.ndarray) -> bool:
    if not values.size:
        return False
    if values.dtype != np.float16:
        return bool(np.isnan(values.min()))
    # NumPy compares halves one at a time, but their bits in vectors.
    has_positive = values.view(np.int16).max() > _HALF_INFINITY
    return bool(has_positive or values.view(np.uint16).max() > _HALF_SIGN + _HALF_INFINITY)


def with_gaps_as_nan(values: np.ndarray, marker: float) -> np.ndarray:
    """Return floating pixels that are NaN wherever every channel holds `marker`."""
    marked = values.astype(unrounded_type(values.dtype))
    with np.errstate(over="ignore"):
        np.copyto(marked, nan, where=(values == marker).all(axis=-1, keepdims=True))
    return marked


class Gaps:
    """Mends what was sampled from `pixels`, which are NaN where they are missing.

    A fill that equals `marker` is missing too. With a `limit` in bytes, no form of the pixels is ever held whole.
    """

    def __init__(self, backend: Backend, pixels: Pixels, sampling: Sampling, marker: float, limit: int | None) -> None:
        self._backend = backend
        self._pixels = pixels
        self._marker = marker
        self._limit = limit
        self._channels = pixels.shape[-1]
        self._real = unrounded_type(pixels.dtype)
        self._fill_is_missing = all(fill == marker for fill in sampling.fill_values)
        self.sampling = sampling._replace(fill=nan) if self._fill_is_missing else sampling  # for what is to be mended
        self._sources = Cache[Source](_SOURCES)

    def mend(self, values: np.ndarray, positions: Positions, interpolate: Interpolate) -> np.ndarray | None:
        """Mend the floating values that `interpolate` gave. Return which are missing, or None if none can be."""
        votes = self.sampling.interpolator.copies  # a gap may lose the vote, and leave no trace
        if not (votes or has_nan(values)) or not self._may_exist:
            return None

        def pick(source: Sampler, out: np.ndarray) -> None:
            source.sample_into(positions, out)

        nearest = np.empty(values.shape, self._real)
        pick(self._sources.get("values", self._nearest), nearest)
        missing = np.isnan(nearest)
        spoilt = np.isnan(values) & ~missing
        if not self._fill_is_missing and any(map(isnan, self.sampling.fill_values)):
            missing &= self._reads_a_gap("nearest", values.shape, pick)
        if spoilt.any():
            if votes or not self._only_gaps_spoil:
                spoilt &= self._reads_a_gap("linear" if votes else self.sampling.mode, values.shape, interpolate)
            np.copyto(values, nearest if votes else self._from_the_rest(nearest, interpolate), where=spoilt)
        np.copyto(values, nan, where=missing)
        return missing

    def mark(self, pixels: np.ndarray, missing: np.ndarray | None) -> None:
        """Write the marker where `mend` found a result missing, and let no blend of whole numbers pass for it."""
        marker = self._marker
        if pixels.dtype.kind in "iu" and not isnan(marker):  # an overshoot that saturates often lands on it
            neighbour = marker - 1 if marker == np.iinfo(pixels.dtype).max else marker + 1
            np.copyto(pixels, neighbour, casting="unsafe", where=(pixels == marker).all(axis=-1, keepdims=True))
        if missing is None:
            return
        if missing.shape != pixels.shape:  # a finish has changed the channels
            missing = np.any(missing, axis=-1, keepdims=True)
        np.copyto(pixels, rounded(np.array([marker], float), pixels.dtype), where=missing)

    @cached_property
    def _may_exist(self) -> bool:
        return self._fill_is_missing or not isinstance(self._pixels, np.ndarray) or has_nan(self._pixels)

    @cached_property
    def _only_gaps_spoil(self) -> bool:
        """Whether all else is finite. Without the whole of the pixels that is not known, but no result changes."""
        has_finite_fill = self._fill_is_missing or all(map(isfinite, self.sampling.fill_values))
        return has_finite_fill and isinstance(self._pixels, np.ndarray) and not np.isinf(self._pixels).any()

    def _reads_a_gap(self, mode: str, shape: tuple[int, ...], interpolate: Interpolate) -> np.ndarray:
        """Return which points do. The others are NaN because of infinities, or because the fill is."""
        flags = np.empty((*shape[:-1], 1), np.float32)
        interpolate(self._sources.get(mode, lambda: self._flags(mode)), flags)
        return np.isnan(flags)

    def _from_the_rest(self, nearest: np.ndarray, interpolate: Interpolate) -> np.ndarray:
        sums, weights = np.empty((2, *nearest.shape), self._real)
        interpolate(self._sources.get("sums", partial(self._linear, self._weighted)), sums)
        interpolate(self._sources.get("weights", partial(self._linear, self._weights)), weights)
        with np.errstate(all="ignore"):
            return np.where(weights == 0, nearest, sums / weights)

    def _nearest(self) -> Source:
        sampling = Sampling("nearest", self.sampling.padding, self.sampling.fill)
        pixels = self._derived(lambda values: values.astype(self._real, copy=False))
        return Source(self._backend, pixels, sampling, self._real)

    def _flags(self, mode: str) -> Source:
        sampling = Sampling(mode, self.sampling.padding, nan if self._fill_is_missing else 0)
        return Source(self._backend, self._derived(_nan_or_zero), sampling, np.dtype(np.float32), prefiltered=True)

    def _linear(self, convert: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Source:
        """Return a source of `convert(values, is_there)`, which the fill goes through too."""
        fills = np.array(self.sampling.fills(self._channels), self._real)
        is_there = np.full(self._channels, not self._fill_is_missing)
        sampling = Sampling("linear", self.sampling.padding, tuple(convert(fills, is_there).astype(float).tolist()))
        return Source(
            self._backend, self._derived(lambda values: convert(values, values == values)), sampling, self._real
        )

    def _weights(self, values: np.ndarray, is_there: np.ndarray) -> np.ndarray:
        if not self.sampling.alpha_weighted:
            return is_there.view(np.uint8)
        weights = is_there.astype(self._real)
        with np.errstate(all="ignore"):
            weights[..., :-1] *= np.fmax(values[..., -1:], 0).astype(self._real) + LEAST_ALPHA
        return weights

    def _weighted(self, values: np.ndarray, is_there: np.ndarray) -> np.ndarray:
        if self.sampling.alpha_weighted:
            with np.errstate(all="ignore"):
                values = values * self._weights(values, is_there)
        return np.where(is_there, values, 0)

    def _derived(self, convert: Callable[[np.ndarray], np.ndarray]) -> Pixels:
        return derived(self._pixels, convert, self._limit)


def _nan_or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values).any(axis=-1, keepdims=True), np.float32(nan), np.float32(0))
