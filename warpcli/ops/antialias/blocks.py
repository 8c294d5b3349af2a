"""Pixels that take equally many samples find them as the pixels of one finer grid, which needs no list of positions."""

from math import prod

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.caching import Cache, cached_property
from warpcli.geometry.tiles import Box, box_shape, tiles, whole
from warpcli.ops.antialias.points import SAMPLES_AT_ONCE, ByPoints, Count, as_items, groups
from warpcli.ops.antialias.votes import majority
from warpcli.ops.chains.footprints import is_affine
from warpcli.ops.chains.route import Route
from warpcli.ops.sampling.alpha import Sampler
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.resize import Resize, ResizedAxis
from warpcli.ops.sampling.rounding import unrounded_type
from warpcli.ops.sampling.source import Source
from warpcli.options.choices import MAX_SIDE
from warpcli.options.sampling import Sampling

_FINE_PIXELS = 4 * SAMPLES_AT_ONCE  # which take no more memory than those, unless their positions are written out
_MOST_ALONG = 4096  # samples, which the resizing kernel sums without losing digits
_MOST_COMMON = 4  # counts. A box around the pixels of a rarer one holds mostly others, whose samples are wasted
_ROUNDING = 1e-9  # of a pixel, so that a centre on the first face is inside, and one on the last is not
_NO_STEP = 1e-30  # in place of 0, so that such a row lies wholly within a bound or wholly beyond it


class ByBlocks(ByPoints):
    """Lists only the pixels whose count is rare, or that have a sample with no known position."""

    def _fill(self, source: Sampler, box: Box, positions: Positions, pixels: np.ndarray) -> None:
        count = self._affine_count if is_affine(self._tiles) else None
        if count and prod(count) == 1:
            return source.sample_into(positions, pixels)
        if not (count and self._fits(count)):
            return super()._fill(source, box, positions, pixels)
        needed = self._needed_under_affine(box)
        if not needed.all():
            source.sample_into(positions, pixels)
        self._fill_blocks(self._for_samples(source), box, needed, count, pixels)

    def _fill_group(self, source: Sampler, box: Box, members: np.ndarray, count: Count, pixels: np.ndarray) -> None:
        if count in self._common_counts:
            wanted = np.zeros(box_shape(box), bool)
            wanted.reshape(-1)[members] = True
            members = np.flatnonzero(self._fill_blocks(source, box, wanted, count, pixels))
        super()._fill_group(source, box, members, count, pixels)

    @cached_property
    def _common_counts(self) -> set[Count]:
        shares = {count: len(members) for count, members in groups(self._probed_counts)}
        total = sum(shares.values())
        return {count for count, share in shares.items() if share * _MOST_COMMON >= total and self._fits(count)}

    @cached_property
    def _finer_routes(self) -> Cache[Route]:
        return Cache(_MOST_COMMON)

    def _fits(self, count: Count) -> bool:
        is_countable = all(k <= _MOST_ALONG and k * side <= MAX_SIDE for k, side in zip(count, self._size, strict=True))
        return is_countable and prod(count) <= SAMPLES_AT_ONCE

    def _finer_route(self, count: Count) -> Route:
        finer = self._output.resized(tuple(k * side for k, side in zip(count, self._size, strict=True)))
        return self._onwards(Route.from_grid(self._tiles.backend, finer))

    def _needed_under_affine(self, box: Box) -> np.ndarray:
        """Return what `_are_needed` would. Along a row that is one run, so no position has to be worked out."""
        *sides, columns = box
        rows = np.ix_(*(np.arange(side.start, side.stop) for side in sides))[::-1]
        firsts = np.full(box_shape(box)[:-1], float(columns.start))
        lasts = np.full(firsts.shape, float(columns.stop))
        for axis, (step, *slopes, shift) in enumerate(self._tiles.mapping.carry_rows[:-1]):
            starts = sum((slope * row for slope, row in zip(slopes, rows, strict=True)), shift + _ROUNDING)
            low, high = (
                (bound - starts) / (step or _NO_STEP) for bound in self._bounds(axis, self._affine_lengths.sum())
            )
            firsts = np.maximum(firsts, high if step < 0 else low)
            lasts = np.minimum(lasts, low if step < 0 else high)
        run = np.array([np.ceil(firsts), np.floor(lasts)]).clip(-1, columns.stop)
        first, last = run.astype(np.int32)[..., None]
        indices = np.arange(columns.start, columns.stop, dtype=np.int32)
        return (first <= indices) & (indices <= last)

    def _fill_blocks(
        self, source: Sampler, box: Box, wanted: np.ndarray, count: Count, pixels: np.ndarray
    ) -> np.ndarray:
        """Fill the `wanted` pixels of a box, which all take `count` samples. Return those that are still to be done."""
        route = self._finer_routes.get(count, lambda: self._finer_route(count))
        at_once = SAMPLES_AT_ONCE if route.has_base else _FINE_PIXELS
        left = np.zeros(wanted.shape, bool)
        for tile in tiles(wanted.shape, max(1, at_once // prod(count))):
            part = _box_of_set(wanted[tile], tile)
            if part is None:
                continue
            positions = route.tile(_finer_box(part, box, count))
            values = self._combined_blocks(source, positions, count, pixels[part])
            np.copyto(as_items(pixels[part]), as_items(values), where=wanted[part])
            if (known := self._known(positions)) is not None:
                is_whole = _by_place_in_block(known[..., None], count).all(axis=0)
                left[part] = wanted[part] & ~is_whole.reshape(box_shape(part))
        return left

    def _combined_blocks(self, source: Sampler, positions: Positions, count: Count, like: np.ndarray) -> np.ndarray:
        copies = self._sampling.interpolator.copies
        dtype = like.dtype if copies else unrounded_type(source.dtype, like.dtype)
        samples = np.empty((*positions.shape, like.shape[-1]), dtype)
        source.sample_into(positions, samples)
        if copies:
            return majority(_by_place_in_block(samples, count)).reshape(like.shape)
        if not (source.sampling.alpha_weighted and source.sampling.interpolator.taps > 2):
            return _means(samples, count, like.dtype, source.sampling.alpha_weighted)
        alpha = _means(samples[..., -1:], count, like.dtype, by_alpha=False)
        np.maximum(samples[..., -1], 0, out=samples[..., -1])  # an overshoot gives no colour a negative weight
        means = _means(samples, count, like.dtype, by_alpha=True)
        means[..., -1:] = alpha
        return means


def _means(samples: np.ndarray, count: Count, dtype: np.dtype, by_alpha: bool) -> np.ndarray:
    shape = tuple(side // k for side, k in zip(samples.shape, count[::-1], strict=False))
    means = np.empty((*shape, samples.shape[-1]), dtype)
    sampling = Sampling("linear", ("border",) * len(count), alpha_weighted=by_alpha)
    plan = Resize(tuple(ResizedAxis(axis, k, (k - 1) / 2, k) for axis, k in enumerate(count)), keeps_rim=False)
    Source(CPU, samples, sampling, dtype).resize_into(plan, whole(shape), means)
    return means


def _box_of_set(flags: np.ndarray, place: Box) -> Box | None:
    """Return the smallest box that holds all that are set, among flags that lie at `place`."""
    sides = []
    for axis, side in enumerate(place):
        found = np.flatnonzero(flags.any(axis=tuple(other for other in range(flags.ndim) if other != axis)))
        if not found.size:
            return None
        sides.append(slice(side.start + int(found[0]), side.start + int(found[-1]) + 1))
    return tuple(sides)


def _finer_box(part: Box, box: Box, count: Count) -> Box:
    """Return where the samples of a part of a box lie on the finer grid."""
    sides = zip(part, box, reversed(count), strict=True)
    return tuple(slice((outer.start + side.start) * k, (outer.start + side.stop) * k) for side, outer, k in sides)


def _by_place_in_block(samples: np.ndarray, count: Count) -> np.ndarray:
    """Return a finer grid's pixels as (samples, blocks, channels)."""
    ndim = len(count)
    *shape, channels = samples.shape
    split = [length for side, k in zip(shape, count[::-1], strict=True) for length in (side // k, k)]
    order = *range(1, 2 * ndim, 2), *range(0, 2 * ndim, 2), 2 * ndim
    return samples.reshape(*split, channels).transpose(order).reshape(prod(count), -1, channels)
