"""Damped Newton steps, for any map with slopes. Points are float64 (ndim, count), x first.

No result depends on the other points of a call, so none depends on how a grid is cut into tiles.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from warpcli.geometry.steps import PointFunction
from warpcli.ops.matrices import dot, solve
from warpcli.records import record

_MAX_STEPS = 50
_PATIENCE = 4  # steps that gain next to nothing, after which a point is given up
_ACCEPTED = 5  # tolerances; a point that cannot get this close has no solution
_DAMPINGS = 0.5 ** np.array([1, 2, 3, 4, 6, 8])[:, None]


class Differentiable(Protocol):
    def __call__(self, points: np.ndarray) -> np.ndarray: ...

    def slopes(self, points: np.ndarray, reached: np.ndarray) -> Sequence[np.ndarray]:
        """The rows of the Jacobian matrix at each point. `reached` is where the map takes the points."""


@record(eq=True)
class Differenced:
    """Gives a function slopes, from forward differences."""

    function: PointFunction
    nudge: float

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.function(points)

    def slopes(self, points: np.ndarray, reached: np.ndarray) -> Sequence[np.ndarray]:
        nudges = self.nudge * np.eye(len(points))[:, :, None]
        columns = [(self.function(points + nudge) - reached) / self.nudge for nudge in nudges]
        return list(np.stack(columns, axis=1))


class _Guesses(NamedTuple):
    points: np.ndarray
    targets: np.ndarray
    miss: np.ndarray
    error: np.ndarray  # the squared length of `miss`

    def take(self, which: np.ndarray) -> "_Guesses":
        return _Guesses(*(array.take(which, axis=-1) for array in self))


@record(eq=True)
class Newton:
    function: Differentiable
    tolerance: float  # a point that misses its target by less is left alone
    confine: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda start, end: end  # where a step may end

    def __call__(self, targets: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The points that the function takes to `targets`. NaN where none is found from `starts`."""
        found = np.full(targets.shape, np.nan)
        active = np.arange(targets.shape[1])
        patience = np.full(len(active), _PATIENCE)
        guesses = self._tried(starts, targets)
        for steps_left in reversed(range(_MAX_STEPS + 1)):
            going = (guesses.error > self.tolerance**2) & (patience > 0) & (steps_left > 0)
            if not going.all():
                close = np.flatnonzero(~going & (guesses.error <= (_ACCEPTED * self.tolerance) ** 2))
                found[:, active[close]] = guesses.points.take(close, axis=1)
                kept = np.flatnonzero(going)
                active = active[kept]
                patience = patience[kept]
                guesses = guesses.take(kept)
            if not active.size:
                break
            before = guesses.error
            guesses, blocked = self._step(guesses)
            patience -= guesses.error > 0.9 * before
            patience[blocked] = 0
        return found

    def _step(self, before: _Guesses) -> tuple[_Guesses, np.ndarray]:
        """The guesses after one step, and which of them can get no further."""
        slopes = self.function.slopes(before.points, before.targets + before.miss)
        free = before.points - solve(slopes, before.miss.astype(slopes[0].dtype))
        after = self._tried(self.confine(before.points, free), before.targets)
        # A point on the edge that is pushed outwards again, and gains little by it, has its solution out there.
        held = ((after.points != free) & (after.points == before.points)).any(axis=0)
        blocked = held & ~(after.error < before.error / 2)
        worse = np.flatnonzero(~(after.error < before.error) & ~blocked)
        if worse.size:
            damped = self._damped(before.take(worse), after.points[:, worse])
            after.points[:, worse] = damped.points
            after.miss[:, worse] = damped.miss
            after.error[worse] = damped.error
        return after, blocked

    def _damped(self, start: _Guesses, end: np.ndarray) -> _Guesses:
        """The best of some shorter steps. Even one that gains nothing is taken: it crosses the kink in the way."""
        ndim, count = end.shape
        points = start.points[:, None] + _DAMPINGS * (end - start.points)[:, None]
        tried = self._tried(points.reshape(ndim, -1), np.tile(start.targets, len(_DAMPINGS)))
        best = np.fmin(tried.error, np.inf).reshape(-1, count).argmin(axis=0)
        return tried.take(best * count + np.arange(count))

    def _tried(self, points: np.ndarray, targets: np.ndarray) -> _Guesses:
        miss = self.function(points) - targets
        return _Guesses(points, targets, miss, dot(miss, miss))
