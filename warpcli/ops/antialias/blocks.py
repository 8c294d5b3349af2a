"""Antialiasing under a matrix. Pixels that take equally many samples find them as the pixels of one finer grid.

Kernels need no list of positions for that. Only the pixels on the input's rim, whose samples are moved, are listed.
"""

from math import prod

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.caching import cached_property
from warpcli.geometry.grid import homogeneous
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.tiles import Box, box_shape, tiles, whole
from warpcli.ops.antialias.points import SAMPLES_AT_ONCE, ByPoints, Count, as_items, groups
from warpcli.ops.antialias.votes import majority
from warpcli.ops.chains.footprints import is_affine
from warpcli.ops.chains.route import coordinates
from warpcli.ops.sampling.alpha import Sampler
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.resize import Resize, ResizedAxis
from warpcli.ops.sampling.rounding import unrounded_type
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import Sampling

_FINE_PIXELS = 4 * SAMPLES_AT_ONCE  # which take no more memory than those, as they have no positions
_MOST_ALONG = 4096  # samples, which the resizing kernel sums without losing digits
_MOST_BANDS = 12
_CLEARANCE = 1e-3  # of a pixel, beyond which no rounding takes a position
_NO_STEP = 1e-30  # in place of 0, so that such a row lies wholly within a bound or wholly beyond it


class ByBlocks(ByPoints):
    def _fill(self, source: Sampler, box: Box, positions: Positions, pixels: np.ndarray) -> None:
        if not is_affine(self._tiles):
            return self._under_homography(source, box, positions, pixels)
        count = self._count
        if prod(count) == 1:
            return source.sample_into(positions, pixels)
        if not _fits(count):
            return super()._fill(source, box, positions, pixels)
        inner, outer = self._pixels_within_bounds(box)
        if not inner.all():
            source.sample_into(positions, pixels)
            rim = np.flatnonzero(outer != inner)
            self._fill_listed(source, box, self._needed_among(box, rim), count, pixels)
        self._fill_blocks(source, box, inner, count, pixels)

    def _under_homography(self, source: Sampler, box: Box, positions: Positions, pixels: np.ndarray) -> None:
        centres, lengths = self._footprints(box, positions)
        counts = self._counts(centres, lengths)
        if (counts == 1).all(axis=0).any():
            source.sample_into(positions, pixels)
        reach = lengths.sum(axis=0)
        is_inner = np.isfinite(reach)
        for axis in self._kept_inside:
            is_inner &= (centres[axis] >= reach) & (centres[axis] < self._input_size[axis] - 1 - reach)
        for count, members in groups(counts):
            wanted = np.zeros(len(is_inner), bool)
            if count in self._common_counts:
                wanted[members] = is_inner[members]
                self._fill_blocks(source, box, wanted.reshape(box_shape(box)), count, pixels)
            self._fill_listed(source, box, members[~wanted[members]], count, pixels)

    @cached_property
    def _common_counts(self) -> set[Count]:
        """Those of a few wide bands. Towards a horizon they grow thin, and a box around one holds mostly others."""
        counts = {count for count, _ in groups(self._probed_counts)}
        return set(filter(_fits, counts)) if len(counts) <= _MOST_BANDS else set()

    @cached_property
    def _count(self) -> Count:
        return tuple(self._counts_for(self._affine_lengths)[:, 0].tolist())

    @cached_property
    def _bounds(self) -> np.ndarray:
        """Two pairs of a lowest and a highest centre, for each axis of the input: (ndim, 2, 2).

        Within the first pair no sample need be moved. Beyond the second, one sample gives the fill.
        """
        reach = self._affine_lengths.sum() + self._sampling.interpolator.radius
        spreads = np.abs(self._tiles.mapping.carry[:-1, :-1]) @ (0.5 - 0.5 / np.array(self._count))
        bounds = []
        for axis, (size, rule) in enumerate(zip(self._input_size, self._sampling.padding_rules, strict=True)):
            inner = outer = (-reach, size + reach) if rule.fills else (-np.inf, np.inf)
            if axis in self._kept_inside:
                margin = spreads[axis] + _CLEARANCE
                inner = margin - 0.5, size - 0.5 - margin
                outer = -0.5 - _CLEARANCE, size - 0.5 + _CLEARANCE
            bounds.append([inner, outer])
        return np.array(bounds)

    def _pixels_within_bounds(self, box: Box) -> np.ndarray:
        """Return for each pair of bounds which of a box's pixels have their centres within. In a row, that is a run."""
        *sides, columns = box
        rows = np.ix_(*(np.arange(side.start, side.stop) for side in sides))[::-1]
        runs = np.empty((2, 2, *box_shape(box)[:-1]))
        firsts, lasts = runs
        firsts[...] = columns.start
        lasts[...] = columns.stop
        for (step, *slopes, shift), pairs in zip(self._tiles.mapping.carry_rows, self._bounds, strict=False):
            starts = sum((slope * row for slope, row in zip(slopes, rows, strict=True)), shift)
            lows, highs = np.subtract.outer(pairs.T, starts) / (step or _NO_STEP)
            np.maximum(firsts, highs if step < 0 else lows, out=firsts)
            np.minimum(lasts, lows if step < 0 else highs, out=lasts)
        np.ceil(firsts, out=firsts)
        firsts, lasts = np.floor(runs).clip(-1, columns.stop).astype(np.int32)[..., None]
        indices = np.arange(columns.start, columns.stop, dtype=np.int32)
        return (firsts <= indices) & (indices <= lasts)

    def _needed_among(self, box: Box, members: np.ndarray) -> np.ndarray:
        if not members.size:
            return members
        centres = coordinates(self._points.backend, self._points.at(self._indices(box, members)))
        return members[self._are_needed(centres, self._affine_lengths)]

    def _fill_blocks(self, source: Sampler, box: Box, wanted: np.ndarray, count: Count, pixels: np.ndarray) -> None:
        """Fill the `wanted` pixels of a box, which all take `count` samples."""
        steps = 1 / np.array(count)
        mapping = self._tiles.mapping
        mapping = Mapping.of(mapping.carry @ homogeneous(np.diag(steps), (steps - 1) / 2))
        for tile in tiles(wanted.shape, _FINE_PIXELS // prod(count)):
            if part := _box_of_set(wanted[tile], tile):
                origin = [
                    (side.start + outer.start) * k for side, outer, k in zip(part[::-1], box[::-1], count, strict=True)
                ]
                shape = tuple(side * k for side, k in zip(box_shape(part), count[::-1], strict=True))
                values = self._blocks(source, Positions(mapping, shape, tuple(origin)), count, pixels[part])
                np.copyto(as_items(pixels[part]), as_items(values), where=wanted[part])

    def _blocks(self, source: Sampler, fine: Positions, count: Count, like: np.ndarray) -> np.ndarray:
        copies = self._sampling.interpolator.copies
        samples = np.empty(
            (*fine.shape, like.shape[-1]), like.dtype if copies else unrounded_type(source.dtype, like.dtype)
        )
        source.sample_into(fine, samples)
        if copies:
            return majority(_by_place_in_block(samples, count)).reshape(like.shape)
        means = np.empty(like.shape, like.dtype)
        sampling = Sampling("linear", ("border",) * len(count), alpha_weighted=source.sampling.alpha_weighted)
        plan = Resize(tuple(ResizedAxis(axis, k, (k - 1) / 2, k) for axis, k in enumerate(count)), keeps_rim=False)
        Source(CPU, samples, sampling, means.dtype).resize_into(plan, whole(means.shape[:-1]), means)
        return means


def _fits(count: Count) -> bool:
    return prod(count) <= SAMPLES_AT_ONCE and max(count) <= _MOST_ALONG


def _box_of_set(flags: np.ndarray, place: Box) -> Box | None:
    """Return the smallest box that holds all that are set, among flags that lie at `place`."""
    sides = []
    for axis, side in enumerate(place):
        found = np.flatnonzero(flags.any(axis=tuple(other for other in range(flags.ndim) if other != axis)))
        if not found.size:
            return None
        sides.append(slice(side.start + int(found[0]), side.start + int(found[-1]) + 1))
    return tuple(sides)


def _by_place_in_block(samples: np.ndarray, count: Count) -> np.ndarray:
    """Return a fine grid's pixels as (samples, blocks, channels)."""
    ndim = len(count)
    *shape, channels = samples.shape
    split = [length for side, k in zip(shape, count[::-1], strict=True) for length in (side // k, k)]
    order = *range(1, 2 * ndim, 2), *range(0, 2 * ndim, 2), 2 * ndim
    return samples.reshape(*split, channels).transpose(order).reshape(prod(count), -1, channels)
