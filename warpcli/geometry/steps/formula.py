"""Steps that are a function of the point, and the inverse of a step that has none in closed form."""

from abc import abstractmethod
from collections.abc import Callable, Hashable

import numpy as np

from warpcli.geometry.grid import Pixels, lps_flip
from warpcli.geometry.steps import Step
from warpcli.records import field_values, record


class Solvable(Step):
    """A step whose inverse is found by Newton's method, unless it knows better."""

    @property
    def tolerance(self) -> float:
        """How far a solution may miss its target, in the world's unit."""
        return 1e-5

    def guess_source(self, targets: np.ndarray) -> np.ndarray:
        """Return points (ndim, count) that the step takes to somewhere near `targets`."""
        return targets

    def inverse(self) -> Step:
        return Solved(self)

    @abstractmethod
    def flipped(self) -> "Solvable": ...


class Formula(Solvable):
    """A step that is worked out from the point alone. A subclass is a record with a `kind` and `__call__`."""

    point_bytes = 48  # the points before and after it

    @abstractmethod
    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return where it takes float64 world points (ndim, count), x first, which it leaves unchanged. NaN is unknown.

        No bit of one point's result may depend on the others, or tiles would differ from the whole.
        """

    def flipped(self) -> "Formula":
        return _Flipped(self)

    @property
    def key(self) -> Hashable:
        return type(self), *map(_by_value, field_values(self).values())


def apply_matrix(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return `matrix @ (points, 1)`. NumPy's own product may round a point by its place among the others."""
    result = matrix[:, :1] * points[0]
    for axis in range(1, len(points)):
        result += matrix[:, axis, None] * points[axis]
    result += matrix[:, -1:]
    return result


def _by_value(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, Step):
        return value.key
    return value


def _flip(points: np.ndarray) -> np.ndarray:
    return lps_flip(len(points)).diagonal()[:-1, None] * points


@record
class _Flipped(Formula):
    formula: Formula

    @property
    def kind(self) -> str:
        return self.formula.kind

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return _flip(self.formula(_flip(points)))

    @property
    def tolerance(self) -> float:
        return self.formula.tolerance

    def guess_source(self, targets: np.ndarray) -> np.ndarray:
        return _flip(self.formula.guess_source(_flip(targets)))

    def inverse(self) -> Step:
        return self.formula.inverse().flipped()

    def flipped(self) -> Formula:
        return self.formula


@record
class FrontOfHomography(Formula):
    """A homography that leaves a point unknown where its divisor is not positive: behind the camera."""

    matrix: np.ndarray
    kind = "matrix"

    def __call__(self, points: np.ndarray) -> np.ndarray:
        moved = apply_matrix(self.matrix, points)
        return moved[:-1] / np.where(moved[-1] > 0, moved[-1], np.nan)

    def inverse(self) -> "FrontOfHomography":
        return FrontOfHomography(np.linalg.inv(self.matrix))


@record
class Solved(Step):
    """The inverse of a step, which is solved for at each point that meets it."""

    step: Solvable
    point_bytes = 200

    @property
    def kind(self) -> str:
        return f"inverse {self.step.kind}"

    def inverse(self) -> Step:
        return self.step

    def flipped(self) -> "Solved":
        return Solved(self.step.flipped())

    @property
    def key(self) -> Hashable:
        return "inverse", self.step.key

    @property
    def nbytes(self) -> int:
        return self.step.nbytes

    @property
    def arrays(self) -> tuple[Pixels, ...]:
        return self.step.arrays

    def with_arrays(self, change: Callable[[Pixels], Pixels]) -> "Solved":
        return Solved(self.step.with_arrays(change))
