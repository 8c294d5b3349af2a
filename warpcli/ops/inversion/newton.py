"""The inverse of a dense field, solved point by point with damped Newton steps.

Fixed-point iteration diverges once a field stretches by more than 2, and any iteration can get lost in a large swirl.
So each point starts from a cell that is known to land near it (`seeds`), and follows the field's own slopes.
"""

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.geometry.steps import Field
from warpcli.ops.inversion.field_function import Forward
from warpcli.ops.inversion.seeds import EMPTY, Seeds
from warpcli.ops.matrices import dot, solve

# Distances, in the field's pixels.
_AIM = 1e-4  # a point that misses its target by less is left alone
_ACCEPTED = 5e-4  # one that cannot get this close has no inverse
_MARGIN = 1e-4  # from the edge where a displacement drops to zero, so that rounding cannot take a solution over it
_NOISE = 1e-7

_MAX_STEPS = 50
_PATIENCE = 4  # steps that gain next to nothing, after which a point is given up
_DAMPINGS = 0.5 ** np.array([1, 2, 3, 4, 6, 8])[:, None]
_CHUNK = 1 << 14  # points whose working arrays fit a processor's cache


class Inverse:
    """For targets (ndim, count) in a field's pixels, the points that the field takes there; NaN where there is none.

    Where the field folds there are several, and this gives one. No result depends on the other targets of the call.
    """

    def __init__(self, backend: Backend, field: Field) -> None:
        self._forward = Forward(backend, field)
        self._seeds = Seeds(self._forward)
        self._last = np.array(field.grid.size)[:, None] - 1.0
        self._reach = 2.0 if field.spline else 0.5  # of its vectors, past its outer pixels
        # Over that rim a displacement still keeps points apart. Absolute positions are flat there.
        self._rim = 0.0 if field.absolute else self._reach - _MARGIN

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        found = np.full(targets.shape, np.nan)
        with np.errstate(all="ignore"):
            open_ = np.flatnonzero(np.isfinite(targets).all(axis=0))
            for start in range(0, len(open_), _CHUNK):
                part = open_[start : start + _CHUNK]
                wanted = targets.take(part, axis=1)
                found[:, part] = self._newton(wanted, self._seeds.nearest(wanted))
            for fallback in (self._from_other_seeds, self._beyond_the_field):
                open_ = open_[np.isnan(found[0, open_])]
                if open_.size:
                    found[:, open_] = fallback(targets.take(open_, axis=1))
        return found

    def _from_other_seeds(self, targets: np.ndarray) -> np.ndarray:
        """The first seed may have lain across a fold, a hole or the edge from the solution."""
        cells = self._seeds.around(targets)
        side, which = np.nonzero(cells != EMPTY)
        tried = np.full((len(targets), *cells.shape), np.nan)
        tried[:, side, which] = self._newton(targets.take(which, axis=1), cells[side, which])
        return tried[:, np.isnan(tried[0]).argmin(axis=0), np.arange(targets.shape[1])]

    def _beyond_the_field(self, targets: np.ndarray) -> np.ndarray:
        """Out there a displacement is zero, so a point is its own inverse, apart from the field's matrix."""
        if self._forward.field.absolute:
            return np.full(targets.shape, np.nan)
        back = np.linalg.inv(self._forward.mapping.carry)[:-1]
        points = np.stack([dot(row[:-1], targets) + row[-1] for row in back])
        outside = (points < -self._reach) | (points >= self._last + self._reach)
        return np.where(outside.any(axis=0), points, np.nan)

    def _newton(self, targets: np.ndarray, cells: np.ndarray) -> np.ndarray:
        found, active = np.full(targets.shape, np.nan), np.arange(len(cells))
        points = self._seeds.centres(cells)
        miss, error = self._misses(points, targets)
        patience = np.where(cells == EMPTY, 0, _PATIENCE)
        for steps_left in reversed(range(_MAX_STEPS + 1)):
            going = (error > _AIM**2) & (patience > 0) & (steps_left > 0)
            if not going.all():
                close, kept = np.flatnonzero(~going & (error <= _ACCEPTED**2)), np.flatnonzero(going)
                found[:, active[close]] = points.take(close, axis=1)
                active, points, targets, miss, error, patience = (
                    array.take(kept, axis=-1) for array in (active, points, targets, miss, error, patience)
                )
            if not active.size:
                break
            before = error
            points, miss, error, blocked = self._step(points, targets, miss, error)
            patience -= error > 0.9 * before
            patience[blocked] = 0
        whole = np.rint(found)  # so that a shift by whole pixels copies them, and reads no unknown neighbour
        return np.where(np.abs(found - whole) < _NOISE, whole, found)

    def _step(
        self, points: np.ndarray, targets: np.ndarray, miss: np.ndarray, before: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The points after one step, their misses and squared errors, and which of them can get no further."""
        free = points - solve(self._forward.slopes(points), miss.astype(np.float32))
        # The rim is entered only from the edge: where a field turns far, its rim folds back over better solutions.
        moved = np.clip(free, -self._rim * (points <= 0), self._last + self._rim * (points >= self._last))
        miss, error = self._misses(moved, targets)
        # A point on the edge that is pushed outwards again, and gains little by it, has its solution out there.
        blocked = ((moved != free) & (moved == points)).any(axis=0) & ~(error < before / 2)
        worse = np.flatnonzero(~(error < before) & ~blocked)
        if worse.size:
            damped = self._damped(points[:, worse], moved[:, worse], targets[:, worse])
            moved[:, worse], miss[:, worse], error[worse] = damped
        return moved, miss, error, blocked

    def _damped(self, start: np.ndarray, end: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, ...]:
        """The best of some shorter steps. Even one that gains nothing is taken: it crosses the kink in the way."""
        ndim, count = start.shape
        tried = (start[:, None] + _DAMPINGS * (end - start)[:, None]).reshape(ndim, -1)
        miss, error = self._misses(tried, np.tile(targets, len(_DAMPINGS)))
        best = np.fmin(error, np.inf).reshape(-1, count).argmin(axis=0) * count + np.arange(count)
        return tried[:, best], miss[:, best], error[best]

    def _misses(self, points: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        miss = self._forward(points) - targets
        return miss, dot(miss, miss)
