"""The one form in which kernels learn where to sample."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from warpcli.caching import cached_property

# Folding a matrix with its own inverse leaves rounding noise, which would turn an exact identity into a blend.
_NOISE = 1e-10
_ROUND_STEPS = 1024

Rows = list[list[float]]


@dataclass(frozen=True, eq=False)
class Mapping:
    """`position = carry @ (base, 1) + gain @ values`, in homogeneous coordinates.

    `base` is a point's index, or a position worked out earlier. `values` is the point's vector in a field.
    """

    carry: np.ndarray  # (ndim + 1, ndim + 1)
    gain: np.ndarray  # (ndim + 1, ndim)
    normalised: bool = False

    @classmethod
    def of(cls, carry: np.ndarray, gain: np.ndarray | None = None, normalised: bool = False) -> "Mapping":
        """From a square `gain`, or from none where there are no values."""
        padded = np.zeros((len(carry), len(carry) - 1))
        if gain is not None:
            padded[:-1] = gain
        return cls(carry, padded, normalised)

    @property
    def ndim(self) -> int:
        return len(self.carry) - 1

    def then(self, matrix: np.ndarray) -> "Mapping":
        return Mapping(matrix @ self.carry, matrix @ self.gain, self.normalised)

    def interned(self) -> "Mapping":
        """One object for all that hold the same numbers, so that what is worked out for one serves the next."""
        return _from_bytes(self.ndim, self.carry.astype(float).tobytes(), self.gain.tobytes(), self.normalised)

    @property
    def tidy(self) -> "Mapping":
        """The same without the noise on numbers that are round."""
        return Mapping(np.array(self.carry_rows, float), np.array(self._tidy_gain, float), self.normalised)

    # What follows is tidy, and in lists: on so few numbers, each call of NumPy takes longer than the whole job.

    @cached_property
    def carry_rows(self) -> Rows:
        return _denoised(self.carry)

    @cached_property
    def _tidy_gain(self) -> Rows:
        return _denoised(self.gain)

    @cached_property
    def reverses_components(self) -> bool:
        """Whether the last value moves x and the first moves the last axis. Kernels then read them backwards."""
        rows = self._tidy_gain
        return self.ndim > 1 and _is_diagonal([row[::-1] for row in rows[:-1]]) and not _is_zero(rows)

    @cached_property
    def gain_rows(self) -> Rows:
        """For the values in the order that kernels read them."""
        return [row[::-1] for row in self._tidy_gain] if self.reverses_components else self._tidy_gain

    @cached_property
    def form(self) -> str:
        """The cheapest of the kernels' forms that says the same, if `base` is the index (see kernels/core/job.h)."""
        *carry, divisor = self.carry_rows
        *gain, divisor_gain = self.gain_rows
        *identity, unit_divisor = _identity(self.ndim + 1)
        if any(divisor_gain) or divisor != unit_divisor:
            return "projective"
        in_pixels = gain == _identity(self.ndim)
        if in_pixels and carry == identity:
            return "displacement"
        follows_index = not _is_zero([row[:-1] for row in carry])
        if follows_index or not _is_diagonal(gain) or (_is_zero(gain) and not self.normalised):
            return "affine"
        return "absolute" if in_pixels and _is_zero(carry) and not self.normalised else "scaled"


@lru_cache(maxsize=64)
def _from_bytes(ndim: int, carry: bytes, gain: bytes, normalised: bool) -> Mapping:
    return Mapping(np.frombuffer(carry).reshape(ndim + 1, -1), np.frombuffer(gain).reshape(ndim + 1, -1), normalised)


def _denoised(matrix: np.ndarray) -> Rows:
    return [[number if number % 0.5 == 0 else _rounded_if_close(number) for number in row] for row in matrix.tolist()]


def _rounded_if_close(number: float) -> float:
    rounded = round(number * _ROUND_STEPS, 0) / _ROUND_STEPS
    return rounded if abs(number - rounded) < _NOISE else number


@cache
def _identity(size: int) -> Rows:
    return np.eye(size).tolist()


def _is_zero(rows: Rows) -> bool:
    return not any(map(any, rows))


def _is_diagonal(rows: Rows) -> bool:
    return _is_zero([row[:axis] + row[axis + 1 :] for axis, row in enumerate(rows)])
