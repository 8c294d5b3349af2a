"""How much a chain stretches space, and where it folds it."""

from itertools import product
from typing import NamedTuple

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Chain
from warpcli.geometry.tiles import Box, tiles
from warpcli.ops.chains.route import Route, coordinates
from warpcli.ops.matrices import determinant
from warpcli.threads import parallel_map

_REACH = 2  # of the five-point stencil, which is ANTs'
_THICKNESS, _ROW_LENGTH = 16, 4096


class Folds(NamedTuple):
    """A summary of determinants. The range is None if none is known."""

    folded: int  # zero or below
    unknown: int
    total: int
    minimum: float | None
    maximum: float | None

    @classmethod
    def of(cls, determinants: np.ndarray) -> "Folds":
        unknown, total = int(np.isnan(determinants).sum()), determinants.size
        ends = [float(end(determinants)) if unknown < total else None for end in (np.nanmin, np.nanmax)]
        return cls(int((determinants <= 0).sum()), unknown, total, *ends)

    @property
    def share(self) -> float:
        """Of the pixels whose determinant is known."""
        return self.folded / max(1, self.total - self.unknown)


def jacobian_determinants(backend: Backend, chain: Chain, grid: Grid) -> np.ndarray:
    """Input volume over output volume, in the world, at each pixel of `grid`: float32, and NaN where unknown."""
    route, result = Route.from_grid(backend, grid).through(chain), np.empty(grid.shape, np.float32)

    def fill(box: Box) -> None:
        wide = tuple(
            slice(max(0, side.start - _REACH), min(size, side.stop + _REACH))
            for side, size in zip(box, grid.shape, strict=True)
        )
        padding = [(_REACH - a.start + b.start, _REACH - b.stop + a.stop) for a, b in zip(box, wide, strict=True)]
        world = np.pad(coordinates(backend, route.tile(wide)), [(0, 0), *padding], constant_values=np.nan)
        with np.errstate(all="ignore"):
            values = _determinants(world, grid, five_point=True)
            if (values <= 0).any():  # five points overshoot beside a tear, and would show a fold where there is none
                narrow = _determinants(world, grid, five_point=False)
                values = np.where((values <= 0) & (narrow > 0), narrow, values)
        known = np.isfinite(values) & ~np.isnan(_shifted(world, 0, 0)).any(axis=0)
        result[box] = np.where(known, values, np.nan)

    parallel_map(fill, _blocks(grid.shape))
    return result


def _blocks(shape: tuple[int, ...]) -> list[Box]:
    """Tiles that are thick on every axis, so that their margins add little."""
    sides = [_THICKNESS] * (len(shape) - 1) + [_ROW_LENGTH]
    cuts = [[side for (side,) in tiles((size,), most)] for size, most in zip(shape, sides, strict=True)]
    return list(product(*cuts))


def _determinants(world: np.ndarray, grid: Grid, five_point: bool) -> np.ndarray:
    columns = [
        _slope(world, axis, five_point) if size > 1 else grid.affine[:-1, axis] for axis, size in enumerate(grid.size)
    ]
    return np.asarray(determinant(columns) / np.linalg.det(grid.affine), np.float32)


def _shifted(world: np.ndarray, axis: int, by: int) -> np.ndarray:
    """The tile without its margins, moved along an axis that is counted x first."""
    box = [slice(_REACH, size - _REACH) for size in world.shape[1:]]
    box[-1 - axis] = slice(_REACH + by, world.shape[-1 - axis] - _REACH + by)
    return world[:, *box]


def _slope(world: np.ndarray, axis: int, five_point: bool) -> np.ndarray:
    """Central differences. Beside an edge or an unknown vector, the best that the known pixels give."""
    taps = [_shifted(world, axis, by) for by in range(-_REACH, _REACH + 1)]
    across = taps[3] - taps[1]
    slope = (8 * across + taps[0] - taps[4]) / 12 if five_point else across / 2
    lacking = np.unravel_index(np.flatnonzero(np.isnan(slope)), slope.shape)
    far_below, below, here, above, far_above = (tap[lacking] for tap in taps)
    best = (above - below) / 2
    for estimate in (
        (4 * above - 3 * here - far_above) / 2,
        (3 * here - 4 * below + far_below) / 2,
        above - here,
        here - below,
    ):
        best = np.where(np.isnan(best), estimate, best)
    slope[lacking] = best
    return slope
