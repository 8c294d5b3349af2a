"""Judge one chain by another: how far apart they lead, and where one fails to undo the other."""

from typing import NamedTuple

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.geometry.grid import SAME_GRID_TOLERANCE, Grid
from warpcli.geometry.steps import Chain
from warpcli.geometry.tiles import Box, tiles
from warpcli.ops.chains.route import Route, coordinates
from warpcli.threads import parallel_map

# KITTI's outliers are wrong by more than both of these.
OUTLIER_LENGTH = 3.0
OUTLIER_SHARE = 0.05
# The test of Sundaram, Brox and Keutzer, which allows more where the motion is larger.
_ALLOWED_SHARE = 0.01
_ALLOWED_SQUARE = 0.5


class Errors(NamedTuple):
    lengths: np.ndarray  # float32, at each pixel; NaN where either chain is unknown
    outliers: int
    unanswered: int  # pixels that only the truth knows


def endpoint_errors(backend: Backend, estimate: Chain, truth: Chain, grid: Grid) -> Errors:
    """How far apart the two chains take each pixel of `grid`, in the world's unit."""
    start = Route.from_grid(backend, grid)
    routes = start, start.through(estimate), start.through(truth)
    lengths = np.empty(grid.shape, np.float32)

    @np.errstate(all="ignore")
    def measure(box: Box) -> tuple[int, int]:
        here, estimated, true = (coordinates(backend, route.tile(box)) for route in routes)
        error = np.sqrt(_squared_length(estimated - true))
        motion = np.sqrt(_squared_length(true - here))
        known = np.isfinite(error)
        lengths[box] = np.where(known, error, np.nan)
        outliers = known & (error > OUTLIER_LENGTH) & (error > OUTLIER_SHARE * motion)
        return int(outliers.sum()), int((np.isfinite(motion) & ~known).sum())

    outliers, unanswered = zip(*parallel_map(measure, tiles(grid.shape)), strict=True)
    return Errors(lengths, sum(outliers), sum(unanswered))


class Occlusions(NamedTuple):
    """Masks, which do not overlap."""

    occluded: np.ndarray
    unknown: np.ndarray


def occlusions(backend: Backend, forward: Chain, backward: Chain, grid: Grid, other: Grid) -> Occlusions:
    """The pixels of `grid` that `forward` takes outside `other`, or from which `backward` does not lead back."""
    start = Route.from_grid(backend, grid)
    there = start.through(forward)
    onward = Route.from_points(backend, grid.ndim)
    routes_on = onward.into(other), onward.through(backward)
    last = np.reshape(other.size, (-1, *[1] * grid.ndim)) - 1
    found = Occlusions(np.empty(grid.shape, bool), np.empty(grid.shape, bool))

    @np.errstate(all="ignore")
    def test(box: Box) -> None:
        here = coordinates(backend, start.tile(box))
        reached = coordinates(backend, there.tile(box))
        pixels, returned = (coordinates(backend, route.at(reached)) for route in routes_on)
        leaves = ((pixels < -SAME_GRID_TOLERANCE) | (pixels > last + SAME_GRID_TOLERANCE)).any(axis=0)
        miss = _squared_length(returned - here)
        motion = _squared_length(reached - here) + _squared_length(returned - reached)
        found.occluded[box] = leaves | (miss > _ALLOWED_SHARE * motion + _ALLOWED_SQUARE)
        found.unknown[box] = ~leaves & ~np.isfinite(miss)

    parallel_map(test, tiles(grid.shape))
    return found


def _squared_length(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("i...,i...", vectors, vectors))
