"""The steps of a chain. Each is a pull: it takes a world point of the output towards its source in the input."""

from dataclasses import dataclass

import numpy as np

from warpcli.geometry.grid import Grid, Pixels


@dataclass(frozen=True, eq=False)
class Affine:
    """`p -> matrix @ p` in homogeneous coordinates. A last row other than (0, ..., 0, 1) makes it a homography."""

    matrix: np.ndarray


@dataclass(frozen=True, eq=False)
class AffineSeries:
    """One matrix for each frame of a series."""

    matrices: np.ndarray  # (frames, ndim + 1, ndim + 1)


@dataclass(frozen=True, eq=False)
class Field:
    """`p -> carry @ p + gain @ u(p)`, where `u` is `values` read linearly at world point `p` of `grid`.

    Every tool's signs, units and component order go into the two matrices, so a file's values are never rewritten.
    NaN marks an unknown vector. More than half a pixel outside `grid`, a displacement is zero and an absolute
    position is unknown.
    """

    values: Pixels  # (*grid.shape, ndim), with any strides
    grid: Grid
    carry: np.ndarray  # (ndim + 1, ndim + 1); its linear part is zero for absolute positions
    gain: np.ndarray  # (ndim, ndim)
    normalised: bool = False  # values are a torch grid, so those within rounding of a pixel centre snap to it
    spline: bool = False  # values are cubic B-spline coefficients, zero beyond the array

    @property
    def absolute(self) -> bool:
        return not self.carry[:-1, :-1].any()


@dataclass(frozen=True, eq=False)
class InverseField:
    """The inverse of a dense field, which is solved for at each point that meets it."""

    field: Field


@dataclass(frozen=True, eq=False)
class Shared:
    """The first steps of many chains that start from one grid. Each tile goes through them once while this lives."""

    steps: "Chain"


Step = Affine | AffineSeries | Field | InverseField | Shared
Chain = tuple[Step, ...]  # in antsApplyTransforms order: the first step meets the output point first
