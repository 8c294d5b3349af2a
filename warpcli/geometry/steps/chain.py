"""What every step answers, the steps that are matrices, and chains of steps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import reduce
from typing import ClassVar, Self

import numpy as np

from warpcli.geometry.grid import Grid, Pixels, lps_flip
from warpcli.records import record


class Step(ABC):
    varies: ClassVar[bool] = False  # from frame to frame; then only `for_frame` gives a step that can be followed

    @property
    @abstractmethod
    def kind(self) -> str:
        """The name that `warp info` gives it."""

    @property
    def point_bytes(self) -> int:
        """The working memory for each point that is taken through it; 0 if it costs nothing."""
        return 0

    @abstractmethod
    def inverse(self) -> "Step":
        """Return the step that leads back, or raise NumPy's LinAlgError."""

    @abstractmethod
    def flipped(self) -> "Step":
        """Return the same step in a world whose x and y run the other way: from LPS to RAS, or back."""

    def for_frame(self, frame: int) -> "Step":
        return self

    @property
    def vector_grid(self) -> Grid | None:
        """The grid on which it has a vector for each pixel, if it has."""
        return None

    @property
    def key(self) -> Hashable:
        """Equal for steps that do the same, for as long as one of them lives. Each job of a batch makes its own."""
        return self

    @property
    def nbytes(self) -> int:
        """What stays in memory while it is followed, apart from `arrays`."""
        return 0

    @property
    def arrays(self) -> tuple[Pixels, ...]:
        """The arrays of which it can read one region at a time."""
        return ()

    def with_arrays(self, change: Callable[[Pixels], Pixels]) -> Self:
        return self


PointFunction = Callable[[np.ndarray], np.ndarray]  # of float64 points (ndim, count), x first
Chain = tuple[Step, ...]  # in antsApplyTransforms order: the first step meets the output point first


@record
class Affine(Step):
    """`p -> matrix @ p` in homogeneous coordinates. A last row other than (0, ..., 0, 1) makes it a homography."""

    matrix: np.ndarray
    kind = "matrix"

    def inverse(self) -> "Affine":
        return Affine(np.linalg.inv(self.matrix))

    def flipped(self) -> "Affine":
        flip = lps_flip(len(self.matrix) - 1)
        return Affine(flip @ self.matrix @ flip)

    @property
    def key(self) -> Hashable:
        return self.matrix.tobytes()


@record
class AffineSeries(Step):
    """One matrix for each frame of a series."""

    matrices: np.ndarray  # (frames, ndim + 1, ndim + 1)
    kind = "matrix"
    varies = True

    def inverse(self) -> "AffineSeries":
        return AffineSeries(np.linalg.inv(self.matrices))

    def flipped(self) -> "AffineSeries":
        flip = lps_flip(self.matrices.shape[-1] - 1)
        return AffineSeries(flip @ self.matrices @ flip)

    def for_frame(self, frame: int) -> Affine:
        return Affine(self.matrices[frame])


def inverted(chain: Chain) -> Chain:
    """Return the chain that leads back. Raises NumPy's LinAlgError if one of its matrices is singular."""
    return tuple(step.inverse() for step in reversed(chain))


def matrix_of(chain: Chain) -> np.ndarray | None:
    """Return the one matrix that does what the chain does, or None unless it has matrices and nothing else."""
    matrices = [step.matrix for step in chain if isinstance(step, Affine)]
    return reduce(np.matmul, reversed(matrices)) if matrices and len(matrices) == len(chain) else None


def flipped(chain: Chain) -> Chain:
    return tuple(step.flipped() for step in chain)


def with_arrays(chain: Chain, change: Callable[[Pixels], Pixels]) -> Chain:
    return tuple(step.with_arrays(change) for step in chain)


def varies(chain: Chain) -> bool:
    """Return whether each frame has a transform of its own."""
    return any(step.varies for step in chain)


def for_frame(chain: Chain, frame: int) -> Chain:
    return tuple(step.for_frame(frame) for step in chain)


def arrays_of(chain: Chain) -> list[Pixels]:
    return [array for step in chain for array in step.arrays]
