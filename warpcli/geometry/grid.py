"""Where an array's pixels lie."""

from collections.abc import Hashable, Sequence
from itertools import product
from math import prod
from typing import Any, Protocol

import numpy as np

from warpcli.caching import cached_property
from warpcli.records import record

# Headers hold float32, so two files written for one grid disagree by about this many pixels.
SAME_GRID_TOLERANCE = 1e-4


class Pixels(Protocol):
    """Values shaped (*grid.shape, channels): a NumPy array, or a file that is read one box of slices at a time."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, box: Any, /) -> np.ndarray: ...


@record
class WrappedPixels:
    """The same pixels. A subclass marks them, or changes how a box of them is fetched."""

    pixels: Pixels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    @property
    def dtype(self) -> np.dtype:
        return self.pixels.dtype

    def __getitem__(self, box: Any, /) -> np.ndarray:
        return self.pixels[box]


@record
class Grid:
    """A lattice of pixel centres. World units are RAS millimetres for volumes and pixels for pictures."""

    size: tuple[int, ...]  # (width, height) or NIfTI's (i, j, k)
    affine: np.ndarray  # float64 (ndim + 1, ndim + 1), from index to world

    @classmethod
    def of_pixels(cls, size: tuple[int, ...]) -> "Grid":
        return cls(tuple(size), np.eye(len(size) + 1))

    @property
    def ndim(self) -> int:
        return len(self.size)

    @cached_property
    def counts_pixels(self) -> bool:
        """Whether its world is its own pixels."""
        return bool((self.affine == np.eye(self.ndim + 1)).all())

    @property
    def shape(self) -> tuple[int, ...]:
        """The spatial shape of a NumPy array on this grid: x varies fastest, so it comes last."""
        return self.size[::-1]

    @cached_property
    def spacing(self) -> np.ndarray:
        lengths = np.linalg.norm(self.affine[:-1, :-1], axis=0)
        lengths.flags.writeable = False  # as they are shared
        return lengths

    @property
    def corners(self) -> np.ndarray:
        """Homogeneous indices of the corner pixels, one per column."""
        return np.array(list(product(*[(0, n - 1) for n in self.size], [1])), dtype=float).T

    @property
    def key(self) -> Hashable:
        return self.size, self.affine.tobytes()

    def moved(self, matrix: np.ndarray) -> "Grid":
        """Return the same pixels in the world that `matrix` leads to."""
        return Grid(self.size, matrix @ self.affine)

    def diagonal_shift(self, pixels: float) -> np.ndarray:
        """Return the matrix that moves a world point by so many pixels along every axis."""
        return translation(pixels * self.affine[:-1, :-1].sum(axis=1))

    def flipped(self) -> "Grid":
        """Return the same pixels in a world whose x and y run the other way."""
        return Grid(self.size, lps_flip(self.ndim) @ self.affine)

    def matches(self, other: "Grid") -> bool:
        """Return whether both grids have the same pixels at the same places."""
        if self.size != other.size:
            return False
        moved = np.linalg.solve(other.affine, self.affine @ self.corners)
        return bool(np.abs(moved - self.corners).max() <= SAME_GRID_TOLERANCE)

    def resized(self, size: tuple[int, ...]) -> "Grid":
        """Return the grid of `size` pixels that covers the same extent, from outer face to outer face."""
        step = np.divide(self.size, size)
        return Grid(tuple(size), self.affine @ homogeneous(np.diag(step), (step - 1) / 2))


def homogeneous(linear: np.ndarray, shift: np.ndarray | float = 0.0) -> np.ndarray:
    """Return the square matrix of `p -> linear @ p + shift`."""
    matrix = np.eye(len(linear) + 1)
    matrix[:-1, :-1] = linear
    matrix[:-1, -1] = shift
    return matrix


def translation(by: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return the square matrix of `p -> p + by`."""
    shift = np.asarray(by)
    return homogeneous(np.eye(len(shift)), shift)


def lps_flip(ndim: int) -> np.ndarray:
    """Return the matrix between RAS and ITK's LPS, either way."""
    return np.diag([-1.0, -1.0, *[1.0] * (ndim - 1)])


def reversed_axes(pixels: np.ndarray) -> np.ndarray:
    """Return a view of (*spatial, channels) with x first in place of last, or back. The channels stay last."""
    return np.moveaxis(pixels.T, 0, -1)


def bytes_of(pixels: Pixels) -> int:
    return prod(pixels.shape) * pixels.dtype.itemsize


def size_text(size: tuple[int, ...]) -> str:
    return "x".join(map(str, size))
