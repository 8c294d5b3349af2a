"""Collapse a chain into one dense field, and measure how far a chain is from doing nothing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine, Chain, Field
from warpcli.geometry.tiles import Box, tiles
from warpcli.ops.chains.route import Route, coordinates
from warpcli.threads import parallel_map

_NOISE = 1e-10  # that float64 leaves where two matrices cancel


def compose_into(field: Field, backend: Backend, chain: Chain, done: Callable[[], None] = lambda: None) -> int:
    """Give `field` the values with which it does what the chain does, at its own pixels. Returns how many are unknown.

    Its `carry` and `gain` choose the convention. `done` is called after each of its `tiles`.
    """
    values = field.values
    assert isinstance(values, np.ndarray)
    in_units = Affine(homogeneous(np.linalg.inv(field.gain)))
    start = Route.from_grid(backend, field.grid)
    reached = start.through((*chain, in_units))
    carried = start.through((Affine(field.carry), in_units))

    def fill(box: Box) -> int:
        with np.errstate(all="ignore"):
            vectors = coordinates(backend, reached.tile(box))
            vectors -= coordinates(backend, carried.tile(box))
            vectors = vectors.astype(values.dtype)
        unknown = np.isnan(vectors).any(axis=0)
        vectors[np.abs(vectors) < _NOISE] = 0
        np.copyto(vectors, np.nan, where=unknown)
        values[box] = np.moveaxis(vectors, 0, -1)
        done()
        return int(unknown.sum())

    return sum(parallel_map(fill, tiles(field.grid.shape)))


class Drift(NamedTuple):
    """Distances, over the points whose position is known. None if there are no such points."""

    known: int
    least: float | None = None
    mean: float | None = None
    largest: float | None = None


def drift(backend: Backend, chain: Chain, grid: Grid, *, in_pixels: bool = False) -> Drift:
    """How far the chain moves the pixels of a grid. For a field and its inverse, this is the round-trip error."""
    still = Route.from_grid(backend, grid)
    moved = still.through(chain)
    if in_pixels:
        moved = moved.into(grid)
        still = still.into(grid)

    def measure(box: Box) -> tuple[int, float, float, float]:
        with np.errstate(all="ignore"):
            apart = coordinates(backend, moved.tile(box))
            apart -= coordinates(backend, still.tile(box))
            distances = np.sqrt(np.einsum("i...,i...", apart, apart))
        known = distances[np.isfinite(distances)]
        return known.size, float(known.min(initial=np.inf)), float(known.sum()), float(known.max(initial=0))

    counts, least, sums, largest = zip(*parallel_map(measure, tiles(grid.shape)), strict=True)
    count = sum(counts)
    return Drift(count, min(least), sum(sums) / count, max(largest)) if count else Drift(0)
