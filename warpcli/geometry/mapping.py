"""The one form in which kernels learn where to sample."""

from functools import cache
from math import inf, log2

import numpy as np

from warpcli._native import PackedMapping, denoised
from warpcli.caching import cached_property

FORMS = ("displacement", "absolute", "scaled", "affine", "projective")  # `Form` in kernels/core/job.h

Rows = list[list[float]]


class Mapping:
    """`position = carry @ (base, 1) + gain @ values`, in homogeneous coordinates. It never changes.

    `base` is a point's index, or a position worked out earlier. `values` is the point's vector in a field.
    """

    def __init__(self, carry: np.ndarray, gain: np.ndarray, normalised: bool = False) -> None:
        self.carry = carry  # (ndim + 1, ndim + 1)
        self.gain = gain  # (ndim + 1, ndim)
        self.normalised = normalised
        self._packed: PackedMapping | None = None

    @classmethod
    def of(cls, carry: np.ndarray, gain: np.ndarray | None = None, normalised: bool = False) -> "Mapping":
        """Return it from a square `gain`, or from none where there are no values."""
        padded = np.zeros((len(carry), len(carry) - 1))
        if gain is not None:
            padded[:-1] = gain
        return cls(carry, padded, normalised)

    @staticmethod
    @cache
    def identity(ndim: int) -> "Mapping":
        return Mapping.of(np.eye(ndim + 1))

    @property
    def ndim(self) -> int:
        return len(self.carry) - 1

    def then(self, matrix: np.ndarray) -> "Mapping":
        matrix = at_unit_scale(matrix)
        return Mapping(matrix @ self.carry, matrix @ self.gain, self.normalised)

    @property
    def tidy(self) -> "Mapping":
        """The same without the noise on numbers that are round, as kernels see it."""
        return Mapping(np.array(self.carry_rows), np.array(_denoised(self.gain)), self.normalised)

    @cached_property
    def carry_rows(self) -> Rows:
        """The tidy `carry` in lists: on so few numbers, each call of NumPy takes longer than the whole job."""
        return _denoised(self.carry)

    @property
    def packed(self) -> PackedMapping:
        if self._packed is None:  # by hand, as each small `warp_matrix` makes a mapping
            self._packed = PackedMapping(np.asarray(self.carry, float), np.asarray(self.gain, float), self.normalised)
        return self._packed

    @property
    def form(self) -> str:
        """The cheapest of the kernels' forms that says the same, if `base` is the index."""
        return FORMS[self.packed.form]


def at_unit_scale(matrix: np.ndarray) -> np.ndarray:
    """Return an exact multiple of a homography with a last row near 1 in size, as tiny entries count as noise."""
    if matrix[-1, -1] == 1:
        return matrix
    largest = float(abs(matrix[-1]).max())
    return np.ldexp(matrix, -round(log2(largest))) if 0 < largest < inf else matrix


def _denoised(matrix: np.ndarray) -> Rows:
    return [[denoised(number) for number in row] for row in matrix.tolist()]
