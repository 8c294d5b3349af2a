"""The inverse of a field, solved point by point.

Fixed-point iteration diverges once a field stretches by more than 2, and any iteration can get lost in a large swirl.
So a point that the quick way (`coarse_inverse`) does not settle starts from a cell that is known to land near it
(`seeds`), and follows the field's own slopes.
"""

from functools import partial
from threading import Lock

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.geometry.steps import Field
from warpcli.geometry.steps.formula import apply_matrix
from warpcli.ops.inversion.coarse_inverse import CoarseInverse
from warpcli.ops.inversion.field_function import FieldFunction
from warpcli.ops.inversion.newton import Newton
from warpcli.ops.inversion.seeds import EMPTY, Seeds

# Distances, in the field's pixels.
_TOLERANCE = 1e-4
_MARGIN = 1e-4  # from the edge where a displacement drops to zero, so that rounding cannot take a solution over it
_NOISE = 1e-7
_MOST_SMALL_CALLS = 16  # which together take about as long as solving the whole field


class FieldInverse:
    """For targets (ndim, count) in a field's pixels, the points that the field takes there; NaN where there is none.

    Where the field folds there are several, and this gives one. No result depends on the other targets of the call.
    """

    def __init__(self, backend: Backend, field: Field) -> None:
        self._function = FieldFunction(backend, field)
        self._last = np.array(field.grid.size)[:, None] - 1.0
        self._reach = field.reach
        # How far past the outer pixels a solution may lie, at first and at most. Over the rim between the two, a
        # displacement still keeps points apart. Absolute positions are flat there.
        hull = min(0.0, self._reach - _MARGIN)
        rim = hull if field.absolute else self._reach - _MARGIN
        # A method here would make a cycle, which keeps the field's file open until the collector runs.
        self._newton = Newton(self._function, _TOLERANCE, partial(_confined, self._last, hull, rim))
        self._calls = 0
        self._preparing = Lock()
        self._known_seeds: Seeds | None = None
        self._has_lattice = CoarseInverse.suits(self._function)
        self._coarse: CoarseInverse | None = None

    def expect(self, count: int) -> None:
        """Prepare for so many targets, while all threads can help. For a few, the whole field need not be solved."""
        self._calls += 1
        if self._calls <= _MOST_SMALL_CALLS and not CoarseInverse.pays_whole(self._function, count):
            return
        with self._preparing:
            if self._has_lattice and not self._coarse:
                self._coarse = CoarseInverse(self._function, self._newton)
        if not (self._coarse and self._coarse.is_whole):
            self._seeds()

    def _seeds(self) -> Seeds:
        with self._preparing:
            self._known_seeds = self._known_seeds or Seeds(self._function)
            return self._known_seeds

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        found = np.full(targets.shape, np.nan)
        if self._has_lattice:
            coarse = self._coarse or CoarseInverse(self._function, self._newton, only_for=targets)
            found = self._within_hull(coarse(targets))
        unsolved = np.flatnonzero(np.isnan(found[0]))
        unsolved = unsolved[np.isfinite(targets[:, unsolved]).all(axis=0)]
        for method in (self._from_nearest_seed, self._from_other_seeds, self._beyond_the_field):
            if unsolved.size:
                found[:, unsolved] = method(targets.take(unsolved, axis=1))
            unsolved = unsolved[np.isnan(found[0, unsolved])]
        return found

    def _within_hull(self, found: np.ndarray) -> np.ndarray:
        """A solution on the rim or beyond it counts only once the seeds have led to none inside."""
        outside = (found < -_MARGIN) | (found > self._last + _MARGIN)
        found[:, np.flatnonzero(outside.any(axis=0))] = np.nan
        return found

    def _from_nearest_seed(self, targets: np.ndarray) -> np.ndarray:
        return self._from_cells(targets, self._seeds().nearest(targets))

    def _from_cells(self, targets: np.ndarray, cells: np.ndarray) -> np.ndarray:
        found = self._newton(targets, self._seeds().centres(cells))
        whole = np.rint(found)  # so that a shift by whole pixels copies them, and reads no unknown neighbour
        return np.where(np.abs(found - whole) < _NOISE, whole, found)

    def _from_other_seeds(self, targets: np.ndarray) -> np.ndarray:
        """The first seed may have lain across a fold, a hole or the edge from the solution."""
        cells = self._seeds().around(targets)
        side, which = np.nonzero(cells != EMPTY)
        tried = np.full((len(targets), *cells.shape), np.nan)
        tried[:, side, which] = self._from_cells(targets.take(which, axis=1), cells[side, which])
        first_solved = np.isnan(tried[0]).argmin(axis=0)
        return tried[:, first_solved, np.arange(targets.shape[1])]

    def _beyond_the_field(self, targets: np.ndarray) -> np.ndarray:
        """Out there a displacement is zero, so a point is its own inverse, apart from the field's matrix."""
        if self._function.field.ends_unknown:
            return np.full(targets.shape, np.nan)
        points = apply_matrix(np.linalg.inv(self._function.mapping.carry)[:-1], targets)
        outside = (points < -self._reach) | (points >= self._last + self._reach)
        return np.where(outside.any(axis=0), points, np.nan)


def _confined(last: np.ndarray, hull: float, rim: float, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Let a step enter the rim only from the edge: where a field turns far, its rim folds over better solutions."""
    below = np.where(start <= -hull, rim, hull)
    above = np.where(start >= last + hull, rim, hull)
    return np.clip(end, -below, last + above)
