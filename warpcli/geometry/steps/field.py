"""Dense fields as steps."""

from collections.abc import Callable, Hashable
from math import inf, prod
from typing import ClassVar, Literal, Self

import numpy as np

from warpcli.geometry.grid import Grid, Pixels, bytes_of, lps_flip
from warpcli.geometry.steps.chain import Step
from warpcli.records import KW_ONLY, record, replace

# How a field ends.
#   cut     half a pixel outside its grid, up to where the outer values repeat
#   fade    as zeros beyond its grid take over
#   repeat  never, as the outer values repeat
#   domain  where a spline would need control points that it does not have, as in ITK
Edge = Literal["cut", "fade", "repeat", "domain"]


@record
class Field(Step):
    """`p -> carry @ p + gain @ u(p)`, where `u` is `values` read linearly at world point `p` of `grid`.

    Every tool's signs, units and component order go into the two matrices, so a file's values are never rewritten.
    NaN marks an unknown vector. Where the field has ended (see `Edge`), a displacement is zero and an absolute
    position is unknown.
    """

    values: Pixels  # (*grid.shape, ndim), with any strides
    grid: Grid
    carry: np.ndarray  # (ndim + 1, ndim + 1); its linear part is zero for absolute positions
    gain: np.ndarray  # (ndim, ndim)
    normalised: bool = False  # values are a torch grid, so those within rounding of a pixel centre snap to it
    edge: Edge = "cut"
    _: KW_ONLY
    is_unknown_beyond: bool = False  # though it holds displacements
    spline: ClassVar[bool] = False  # values are coefficients, not the vectors at the pixels
    kind = "field"
    point_bytes = 48  # a position and a vector

    @property
    def absolute(self) -> bool:
        return not self.carry[:-1, :-1].any()

    @property
    def ends_unknown(self) -> bool:
        return self.absolute or self.is_unknown_beyond

    @property
    def vector_grid(self) -> Grid | None:
        return None if self.spline else self.grid

    @property
    def mode(self) -> str:
        """How the kernels read `values`."""
        return "linear"

    @property
    def reach(self) -> float:
        """How far past its outer pixels the field ends, in those pixels."""
        return {"cut": 0.5, "fade": 1.0, "repeat": inf, "domain": 0.0}[self.edge]

    def inverse(self) -> "InverseField":
        return InverseField(self)

    def flipped(self) -> "Field":
        flip = lps_flip(self.grid.ndim)
        return replace(self, grid=self.grid.flipped(), carry=flip @ self.carry @ flip, gain=flip[:-1, :-1] @ self.gain)

    @property
    def key(self) -> Hashable:
        memory: Hashable = id(self.values)
        if isinstance(self.values, np.ndarray):  # each view of the same memory is another object
            memory = self.values.ctypes.data, self.values.strides, self.values.dtype
        matrices = self.carry.tobytes(), self.gain.tobytes()
        return memory, self.grid.key, matrices, self.normalised, self.edge, self.is_unknown_beyond

    @property
    def arrays(self) -> tuple[Pixels, ...]:
        return (self.values,)

    def with_arrays(self, change: Callable[[Pixels], Pixels]) -> Self:
        return replace(self, values=change(self.values))


@record
class InverseField(Step):
    """The inverse of a dense field, which is solved for at each point that meets it."""

    field: Field
    kind = "inverse field"
    point_bytes = 200

    def inverse(self) -> Field:
        return self.field

    def flipped(self) -> "InverseField":
        return InverseField(self.field.flipped())

    @property
    def key(self) -> Hashable:
        return "inverse", self.field.key

    @property
    def nbytes(self) -> int:
        first_guesses = 10 * prod(self.field.grid.size)
        return bytes_of(self.field.values) + first_guesses
