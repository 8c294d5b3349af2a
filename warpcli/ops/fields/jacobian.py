"""How much a chain stretches space, and where it folds it."""

from itertools import product
from typing import NamedTuple

import numpy as np

from warpcli import _native
from warpcli._native import address_of
from warpcli.backends.interface import Backend
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Chain
from warpcli.geometry.tiles import Box, box_shape, tiles
from warpcli.ops.chains.route import Route, coordinates
from warpcli.ops.matrices import times
from warpcli.records import record
from warpcli.threads import parallel_map

_THICKNESS = 16
_ROW_LENGTH = 4096


class Folds(NamedTuple):
    """A summary of determinants. The range is None if none is known."""

    folded: int  # zero or below
    unknown: int
    total: int
    minimum: float | None
    maximum: float | None

    @classmethod
    def of(cls, determinants: np.ndarray) -> "Folds":
        unknown = int(np.isnan(determinants).sum())
        total = determinants.size
        if unknown == total:
            return cls(0, unknown, total, None, None)
        folded = int((determinants <= 0).sum())
        return cls(folded, unknown, total, float(np.nanmin(determinants)), float(np.nanmax(determinants)))

    @property
    def share(self) -> float:
        """The folded share of the pixels whose determinant is known."""
        return self.folded / max(1, self.total - self.unknown)


def jacobian_matrices(route: Route, grid: Grid, box: Box) -> np.ndarray:
    """The slopes of a route that starts from `grid`, in one box of it: float64 (ndim, ndim, *shape), NaN if unknown.

    Entry [row][column] is the change of coordinate `row` at the route's end with coordinate `column` of the grid's
    world. Differences are central, and one-sided on the grid's faces and beside unknown points, as MRtrix's are.
    """
    around = _Neighbours.of(route, grid, box, reach=1)
    with np.errstate(all="ignore"):
        by_index = np.empty((grid.ndim, grid.ndim, *box_shape(box)))
        for axis, slope in enumerate(by_index):
            around.write_three_point_slope(axis, slope)
        matrices = times(np.linalg.inv(grid.affine[:-1, :-1]).T, by_index).swapaxes(0, 1)
    if (unknown := around.unknown).any():
        np.copyto(matrices, np.nan, where=unknown)
    return matrices


def jacobian_determinants(backend: Backend, chain: Chain, grid: Grid) -> np.ndarray:
    """Input volume over output volume, in the world, at each pixel of `grid`: float32, and NaN where unknown.

    Differences take five points, as ANTs' do (kernels/cpu/jacobian.h).
    """
    route = Route.from_grid(backend, grid).through(chain)
    result = np.empty(grid.shape, np.float32)
    unit = float(np.linalg.det(grid.affine))
    # Along an axis of one pixel nothing shows a change, so the slopes are the grid's own.
    given = np.ascontiguousarray(np.where(np.array(grid.size) == 1, grid.affine[:-1, :-1], np.nan).T)

    def fill(box: Box) -> None:
        positions = np.ascontiguousarray(_Neighbours.of(route, grid, box, _native.JACOBIAN_REACH).positions, float)
        values = np.empty(box_shape(box), np.float32)
        _native.jacobian_determinants(
            address_of(positions), values.shape[::-1], address_of(given), unit, address_of(values)
        )
        result[box] = values

    parallel_map(fill, _blocks(grid.shape))
    return result


def _blocks(shape: tuple[int, ...]) -> list[Box]:
    """Tiles that are thick on every axis, so that their margins add little."""
    sides = [_THICKNESS] * (len(shape) - 1) + [_ROW_LENGTH]
    cuts = [[side for (side,) in tiles((size,), most)] for size, most in zip(shape, sides, strict=True)]
    return list(product(*cuts))


@record
class _Neighbours:
    """Where a route takes a box of a grid and a margin around it, with NaN beyond the grid. Axes count x first."""

    positions: np.ndarray
    grid: Grid
    reach: int

    @classmethod
    def of(cls, route: Route, grid: Grid, box: Box, reach: int) -> "_Neighbours":
        wide = []
        missing = [(0, 0)]
        for side, size in zip(box, grid.shape, strict=True):
            below = min(reach, side.start)
            above = min(reach, size - side.stop)
            wide.append(slice(side.start - below, side.stop + above))
            missing.append((reach - below, reach - above))
        positions = coordinates(route.backend, route.tile(tuple(wide)))
        return cls(np.pad(positions, missing, constant_values=np.nan), grid, reach)

    @property
    def unknown(self) -> np.ndarray:
        return np.isnan(self._shifted(0, 0)).any(axis=0)

    def write_three_point_slope(self, axis: int, slope: np.ndarray) -> None:
        if self.grid.size[axis] == 1:
            slope[...] = self._unchanged(axis)
            return
        below, here, above = (self._shifted(axis, by) for by in (-1, 0, 1))
        np.subtract(above, below, out=slope)
        slope *= 0.5
        lacking = _where_nan(slope)
        forward = above[lacking] - here[lacking]
        slope[lacking] = np.where(np.isnan(forward), here[lacking] - below[lacking], forward)

    def _unchanged(self, axis: int) -> np.ndarray:
        """The slope along an axis of one pixel, which shows no change."""
        step = self.grid.affine[:-1, axis].reshape(-1, *[1] * self.grid.ndim)
        return np.broadcast_to(step, self._shifted(axis, 0).shape)

    def _shifted(self, axis: int, by: int) -> np.ndarray:
        box = [slice(self.reach, size - self.reach) for size in self.positions.shape[1:]]
        box[-1 - axis] = slice(box[-1 - axis].start + by, box[-1 - axis].stop + by)
        return self.positions[:, *box]


def _where_nan(values: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.unravel_index(np.flatnonzero(np.isnan(values)), values.shape)
