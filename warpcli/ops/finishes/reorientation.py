"""`--reorient`: vectors and diffusion tensors turn with the anatomy, by the rules of ANTs 2.6."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from warpcli.geometry.grid import Pixels
from warpcli.ops.finishes import Finish
from warpcli.ops.finishes.eigen import cross, eigen, times, unit
from warpcli.ops.matrices import dot
from warpcli.threads import parallel_map

_POLAR_STEPS = 8  # of Newton's method, which settles a stretch of a million to one
_SMALLEST_SHARE = 1e-6  # of the largest eigenvalue, to which the others are raised so that they have a logarithm
_CHUNK = 1 << 13  # tensors whose working arrays fit a processor's cache


@dataclass(frozen=True, eq=False, kw_only=True)
class Reorientation(Finish):
    """The two matrices lead from an image's indices to the axes that its components are measured along."""

    input_axes: np.ndarray
    output_axes: np.ndarray
    order: tuple[str, ...]  # of the channels: "x", or "xy"

    def push(self, slopes: np.ndarray) -> np.ndarray:
        """What the chain does to a direction, on its way from the input to the output."""
        from_input = _product(_inverse(slopes), np.linalg.inv(self.input_axes)[..., None])
        return _product(self.output_axes[..., None], from_input)

    @property
    def places(self) -> list[list[int]]:
        return [["xyz".index(letter) for letter in name] for name in self.order]


class VectorTurn(Reorientation):
    """By the rotation in the chain's slopes, so that lengths stay."""

    def __call__(self, values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        axes = [axis for (axis,) in self.places]
        return times(_rotation(self.push(slopes)), values[np.argsort(axes)])[axes]


@dataclass(frozen=True, eq=False, kw_only=True)
class TensorTurn(Reorientation):
    """The first eigenvector follows the chain, and the second as nearly as it can. Eigenvalues stay.

    A mode that blends takes the tensors' logarithms. A tensor of zeros has none, so a further channel says where there
    are tensors, and the background of a masked image is never mixed into them.
    """

    blends: bool

    @property
    def extra_channels(self) -> int:  # type: ignore[override]
        return int(self.blends)

    def prepare(self, pixels: Pixels) -> Pixels:
        return _Logarithms(pixels, self) if self.blends else pixels

    def __call__(self, values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        result = np.zeros((len(self.order), values.shape[1]), values.dtype)
        held = np.flatnonzero(values[-1] >= 0.5 if self.blends else values.any(axis=0))
        values = values[:, held]
        lengths, (first, second, _) = eigen(self.matrices(values[:-1] / values[-1] if self.blends else values))
        push = self.push(slopes if slopes.shape[-1] == 1 else slopes[..., held])
        first = unit(times(push, first))
        second = times(push, second)
        second = unit(second - dot(first, second) * first)
        axes = np.array([first, second, cross(first, second)])
        result[:, held] = self.channels(np.exp(lengths) if self.blends else lengths, axes)
        return result

    def matrices(self, channels: np.ndarray) -> np.ndarray:
        matrices = np.empty((3, 3, channels.shape[1]))
        for values, (row, column) in zip(channels, self.places, strict=True):
            matrices[row, column] = matrices[column, row] = values
        return matrices

    def channels(self, lengths: np.ndarray, axes: np.ndarray) -> list[np.ndarray]:
        scaled = lengths[:, None] * axes
        return [dot(scaled[:, row], axes[:, column]) for row, column in self.places]


@dataclass(frozen=True, eq=False)
class _Logarithms:
    pixels: Pixels
    turn: TensorTurn

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.pixels.shape[:-1], self.pixels.shape[-1] + 1)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(np.float32, self.pixels.dtype)

    def __getitem__(self, box: Any, /) -> np.ndarray:
        tensors = self.pixels[box]
        rows = tensors.reshape(-1, tensors.shape[-1])
        result = np.zeros((len(rows), self.shape[-1]), self.dtype)

        def take_logarithms(start: int) -> None:
            channels = rows[start : start + _CHUNK].T
            held = np.flatnonzero(channels.any(axis=0) & np.isfinite(channels).all(axis=0))
            lengths, axes = eigen(self.turn.matrices(channels[:, held]))
            lengths = np.abs(lengths)  # noise makes some negative
            lengths = np.maximum(lengths, _SMALLEST_SHARE * lengths.max(axis=0))
            result[start + held, :-1] = np.transpose(self.turn.channels(np.log(lengths), axes))
            result[start + held, -1] = 1

        parallel_map(take_logarithms, range(0, len(rows), _CHUNK))
        return result.reshape(*tensors.shape[:-1], -1)


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([[dot(row, second[:, column]) for column in range(3)] for row in first])


def _cofactors(matrices: np.ndarray) -> np.ndarray:
    return np.array([cross(matrices[row - 2], matrices[row - 1]) for row in range(3)])


def _inverse(matrices: np.ndarray) -> np.ndarray:
    cofactors = _cofactors(matrices)
    return cofactors.swapaxes(0, 1) / dot(matrices[0], cofactors[0])


def _rotation(matrices: np.ndarray) -> np.ndarray:
    """The orthogonal factor of the polar decomposition: a matrix and its inverse transpose meet there."""
    for _ in range(_POLAR_STEPS):
        cofactors = _cofactors(matrices)
        volume = dot(matrices[0], cofactors[0])
        side = np.cbrt(np.abs(volume))
        matrices = (matrices / side + cofactors * (side / volume)) / 2
    return matrices
