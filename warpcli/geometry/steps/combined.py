"""Steps that are made of other chains."""

from collections.abc import Callable, Hashable
from math import prod
from typing import Literal

from warpcli.geometry.grid import Grid, Pixels
from warpcli.geometry.steps import Chain, Step, arrays_of, flipped, with_arrays
from warpcli.geometry.steps.formula import Solvable
from warpcli.records import record, replace


@record
class Sum(Solvable):
    """`p -> first(p) + second(p) - p`: the displacements of two chains are added."""

    first: Chain
    second: Chain
    kind = "sum"
    tolerance = 1e-4  # fields are read in float32

    def flipped(self) -> "Sum":
        return Sum(flipped(self.first), flipped(self.second))

    @property
    def key(self) -> Hashable:
        return self.kind, _keys(self.first), _keys(self.second)

    @property
    def point_bytes(self) -> int:
        return 48  # the points before and after it; its chains take them a few at a time

    @property
    def nbytes(self) -> int:
        return sum(step.nbytes for step in self.first + self.second)

    @property
    def arrays(self) -> tuple[Pixels, ...]:
        return tuple(arrays_of(self.first + self.second))

    def with_arrays(self, change: Callable[[Pixels], Pixels]) -> "Sum":
        return Sum(with_arrays(self.first, change), with_arrays(self.second, change))


@record
class Velocity(Step):
    """The flow of a stationary velocity, which is `chain(p) - p` at the pixels of `grid`, as a field on that grid.

    It is integrated by scaling and squaring: `u = v / 2 ** squarings`, and then that often `u(p) += u(p + u(p))`.
    """

    chain: Chain
    grid: Grid
    squarings: int
    edge: Literal["zeros", "border"] = "zeros"  # the padding of `u` while it is squared
    backwards: bool = False
    kind = "velocity"
    point_bytes = 48  # a position and a vector

    def inverse(self) -> "Velocity":
        return replace(self, backwards=not self.backwards)

    def flipped(self) -> "Velocity":
        return replace(self, chain=flipped(self.chain), grid=self.grid.flipped())

    @property
    def key(self) -> Hashable:
        return self.kind, _keys(self.chain), self.grid.key, self.squarings, self.edge, self.backwards

    @property
    def nbytes(self) -> int:
        two_fields = 2 * 4 * self.grid.ndim * prod(self.grid.size)
        return two_fields + sum(step.nbytes for step in self.chain)

    @property
    def arrays(self) -> tuple[Pixels, ...]:
        return tuple(arrays_of(self.chain))

    def with_arrays(self, change: Callable[[Pixels], Pixels]) -> "Velocity":
        return replace(self, chain=with_arrays(self.chain, change))


def _keys(chain: Chain) -> Hashable:
    return tuple(step.key for step in chain)
