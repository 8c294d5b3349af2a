"""Antialiasing under any chain: each pixel's samples are listed, and taken through it."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from warpcli.caching import cached_property
from warpcli.geometry.grid import Grid
from warpcli.geometry.tiles import Box, box_shape
from warpcli.ops.antialias.votes import majority
from warpcli.ops.chains.coverage import count_unknown
from warpcli.ops.chains.footprints import footprints_at, footprints_in, is_affine, lattice
from warpcli.ops.chains.route import Route, coordinates
from warpcli.ops.sampling.alpha import LEAST_ALPHA, Sampler
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.resize import SLACK, Averaging
from warpcli.ops.sampling.rounding import rounded, unrounded_type
from warpcli.options.sampling import Sampling

SAMPLES_AT_ONCE = 1 << 16
_SAMPLES_A_TILE = 1 << 20  # so that threads can share even a small result
_PROBES = 4096  # pixels, from which the cost is estimated
_SAMPLES_AN_INPUT_PIXEL = 8  # the most that are spent, besides
_SAMPLES_AN_OUTPUT_PIXEL = 64


Count = tuple[int, ...]  # of a pixel's samples along each axis, x first
Onwards = Callable[[Route], Route]  # leads a route from the output's world through the chain, into the input's pixels


class ByPoints:
    is_one_call = False

    def __init__(
        self, tiles: Route, onwards: Onwards, output: Grid, input: Grid, sampling: Sampling, averaging: Averaging
    ) -> None:
        self._tiles = tiles
        self._onwards = onwards
        self._output = output
        self._size = output.size
        self._input_size = input.size
        self._sampling = sampling
        self._averaging = averaging
        self.most = 2 * max(input.size)  # samples along one axis
        if sampling.interpolator.copies:  # all the votes of a pixel are counted at once
            self.most = min(self.most, int(SAMPLES_AT_ONCE ** (1 / output.ndim)))
        wanted = self._wanted_counts().astype(float)
        affordable = _SAMPLES_AN_OUTPUT_PIXEL + _SAMPLES_AN_INPUT_PIXEL * prod(input.size) / prod(output.size)
        while wanted.clip(max=self.most).prod(axis=0).mean() > affordable:
            self.most = min(self.most * 7 // 8, int(wanted.max()) - 1)
        self._probed_counts = wanted.clip(max=self.most).astype(np.int64)
        self.falls_short = bool((wanted > self.most).any(axis=0).mean() > 0.05)
        self.tile_points = max(1, int(_SAMPLES_A_TILE / max(self._probed_counts.prod(axis=0).mean(), 16)))

    def _wanted_counts(self) -> np.ndarray:
        """Return those of some pixels, from which the cost is estimated."""
        if is_affine(self._tiles):
            counts = self._counts_for(self._affine_lengths)
            if counts.prod(dtype=float) <= _SAMPLES_AN_OUTPUT_PIXEL:
                return counts
        return self._counts(*footprints_at(self._points, self._size, lattice(self._size, _PROBES)))

    @cached_property
    def _points(self) -> Route:
        return self._onwards(Route.from_pixels(self._tiles.backend, self._output))

    def sample_into(self, source: Sampler, box: Box, positions: Positions, pixels: np.ndarray) -> None:
        """Fill `pixels` with a box of the result. `positions` are those of its pixels' centres."""
        packed = pixels if pixels.flags.c_contiguous else np.empty(pixels.shape, pixels.dtype)
        self._fill(source, box, positions, packed)
        if packed is not pixels:
            pixels[...] = packed

    def _fill(self, source: Sampler, box: Box, positions: Positions, pixels: np.ndarray) -> None:
        counts = self._counts(*self._footprints(box, positions))
        if (counts == 1).all(axis=0).any():
            source.sample_into(positions, pixels)
        for count, members in groups(counts):
            self._fill_group(self._for_samples(source), box, members, count, pixels)

    def _for_samples(self, source: Sampler) -> Sampler:
        return source.uncut() if self._averaging.keeps_rim else source

    def _footprints(self, box: Box, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        """Return where the pixels' centres lead, and how long their steps are there: each (ndim, pixels)."""
        if is_affine(self._tiles):
            return coordinates(self._tiles.backend, positions).reshape(len(box), -1), self._affine_lengths
        if min(self._size) > 1:
            return footprints_in(self._tiles, self._size, box)
        return footprints_at(self._points, self._size, self._indices(box, np.arange(prod(box_shape(box)))))

    @cached_property
    def _affine_lengths(self) -> np.ndarray:
        return np.linalg.norm(self._tiles.mapping.carry[:-1, :-1], axis=0)[:, None]

    @cached_property
    def _affine_count(self) -> Count:
        return tuple(self._counts_for(self._affine_lengths)[:, 0].tolist())

    def _counts(self, centres: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Return the counts of samples along each axis, (ndim, pixels). One is enough where all would be the fill."""
        lengths = np.where(np.isnan(lengths), 1, lengths).clip(max=2 * self.most)
        return np.where(self._are_needed(centres, lengths), self._counts_for(lengths), 1)

    def _counts_for(self, lengths: np.ndarray) -> np.ndarray:
        counts = np.ceil(SLACK * lengths).clip(1, self.most).astype(np.int32)
        return np.where(lengths >= self._averaging.least_step, counts, 1)

    def _are_needed(self, centres: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        needed = np.isfinite(centres).all(axis=0)
        span = lengths.sum(axis=0)
        for axis, along in enumerate(centres):
            low, high = self._bounds(axis, span)
            needed &= (along >= low) & (along < high)
        return needed

    def _bounds(self, axis: int, span: Any) -> tuple[Any, Any]:
        """Return the centres along an axis of the input beyond which a pixel is the fill. `span` sums its steps."""
        rule = self._sampling.padding_rules[axis]
        size = self._input_size[axis]
        if rule.cuts_off and self._averaging.keeps_rim:
            return -0.5, size - 0.5
        reach = span + self._sampling.interpolator.radius if rule.fills else np.inf
        return -reach, size + reach

    @staticmethod
    def _indices(box: Box, members: np.ndarray) -> np.ndarray:
        """Return the output's indices (ndim, members), x first, of pixels that are numbered within a box."""
        indices = np.empty((len(box), len(members)))
        for axis, side in enumerate(reversed(box)):
            rest = members // (side.stop - side.start)
            indices[axis] = members - rest * (side.stop - side.start) + side.start
            members = rest
        return indices

    def _fill_group(self, source: Sampler, box: Box, members: np.ndarray, count: Count, pixels: np.ndarray) -> None:
        """Fill some pixels of a box, which all take `count` samples."""
        batch = max(1, SAMPLES_AT_ONCE // prod(count))
        for start in range(0, len(members), batch):
            chosen = members[start : start + batch]
            as_items(pixels).put(chosen, as_items(self._combined(source, self._indices(box, chosen), count, pixels)))

    def _combined(self, source: Sampler, indices: np.ndarray, count: Count, like: np.ndarray) -> np.ndarray:
        """The values (pixels, channels) of pixels that all take `count` samples."""
        if self._sampling.interpolator.copies:
            offsets = _offsets(count, 0)
            return majority(self._samples(source, indices, offsets, like.shape[-1], like.dtype)[0])
        real = unrounded_type(source.dtype, like.dtype)
        totals = np.zeros((indices.shape[1], like.shape[-1]))
        weights: np.ndarray | int = 0
        with np.errstate(all="ignore"):
            for start in range(0, prod(count), SAMPLES_AT_ONCE):
                values, known = self._samples(source, indices, _offsets(count, start), like.shape[-1], real)
                weight = _weights(values, known, source.sampling.alpha_weighted)
                if weight is not None:
                    values = np.where(weight == 0, 0, values * weight)
                totals += _sum(values)
                weights = weights + (len(values) if weight is None else _sum(weight).astype(float))
            totals /= weights
        if not np.all(weights):
            np.copyto(totals, source.sampling.fills(like.shape[-1]), where=weights == 0)
        return rounded(totals, like.dtype)

    def _samples(
        self, source: Sampler, indices: np.ndarray, offsets: np.ndarray, channels: int, dtype: np.dtype
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Values (samples, pixels, channels), and which have a known position, unless all have."""
        points = offsets[:, :, None] + indices[:, None]
        positions = self._points.at(points.reshape(len(points), -1))
        values = np.empty((*points.shape[1:], channels), dtype)
        source.sample_into(positions, values.reshape(-1, channels))
        known = self._known(positions)
        return values, None if known is None else known.reshape(*points.shape[1:], 1)

    def _known(self, positions: Positions) -> np.ndarray | None:
        """Return which have a known position, or None if all have, or if the others vote for the fill."""
        backend = self._tiles.backend
        if self._sampling.interpolator.copies or not self._tiles.stages or not count_unknown(backend, positions):
            return None
        return np.asarray(~np.isnan(coordinates(backend, positions)).any(axis=0))


def _weights(values: np.ndarray, known: np.ndarray | None, by_alpha: bool) -> np.ndarray | None:
    """Return how much each sample counts: nothing with no position, and a colour as much as it is opaque."""
    if known is None and not by_alpha:
        return None
    weights = np.ones_like(values)
    if by_alpha:
        weights[..., :-1] = np.maximum(values[..., -1:], 0) + LEAST_ALPHA
    return weights if known is None else np.where(known, weights, 0)


def groups(counts: np.ndarray) -> Iterator[tuple[Count, np.ndarray]]:
    """Each combination of counts but all ones, and the pixels that have it."""
    limits = (counts.max(axis=1) + 1).tolist()
    keys = np.zeros(counts.shape[1], np.min_scalar_type(prod(limits)))  # small ones sort in one pass
    for along, limit in zip(counts, limits, strict=True):
        keys = keys * limit + along.astype(keys.dtype)
    order = np.argsort(keys, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        count = tuple(counts[:, members[0]].tolist())
        if prod(count) > 1:
            yield count, members


def as_items(pixels: np.ndarray) -> np.ndarray:
    """Return a view with each pixel as one item, which NumPy moves many times faster than a few channels."""
    return pixels.view(f"V{pixels.shape[-1] * pixels.itemsize}")[..., 0]


def _offsets(count: Count, start: int) -> np.ndarray:
    """Return the offsets from a pixel's centre to as many of its samples as are taken at once, (ndim, samples)."""
    numbers = np.arange(start, min(start + SAMPLES_AT_ONCE, prod(count)))
    return (np.array(np.unravel_index(numbers, count[::-1])[::-1]) + 0.5) / np.array(count)[:, None] - 0.5


def _sum(values: np.ndarray) -> np.ndarray:
    """Sum over the first axis, in place and by halves. NumPy's own order would depend on the other axes."""
    left = len(values)
    while left > 1:
        half = left // 2
        values[:half] += values[left - half : left]
        left -= half
    return values[0]
