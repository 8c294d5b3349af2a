"""Read a coarse field along whole rows of the output, where the axes of both are parallel.

Interpolation is then separable. A first pass blends the field's own rows into one for each row of the output, and a
second stretches those along x. That leaves 2 taps for each point in place of 8, or 4 in place of a 3D spline's 64.
"""

from dataclasses import dataclass
from math import floor, prod

import numpy as np

from warpcli.backends.buffers import Buffer, Layout
from warpcli.backends.interface import Backend
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Field
from warpcli.ops.inversion.field_function import as_given, field_sampling, vector_type, within_domain
from warpcli.ops.sampling.kernels import sample
from warpcli.ops.sampling.positions import Positions

_SKEW = 1e-5  # in the field's pixels, over the whole output: what float32 headers leave between parallel grids
_FEWEST_TAPS = 1 << 16  # of the whole output. With fewer, setting up two passes takes longer than it saves.
_FINEST = 0.501  # of the field's pixels to one of the output. A finer field is as quick point by point.


@dataclass(frozen=True)
class _Axis:
    """One axis of the output, and the field's axis that runs along it."""

    of_field: int  # counted x first
    step: float
    start: float


@dataclass(frozen=True, eq=False)
class RowVectors:
    """A stage that gives a tile the field's vectors. No bit depends on the tile's place or size."""

    backend: Backend
    step: Field
    axes: tuple[_Axis, ...]  # x first

    @classmethod
    def if_parallel(cls, backend: Backend, step: Field, mapping: Mapping, size: tuple[int, ...]) -> "RowVectors | None":
        """`mapping` takes the indices of an output of that size to the field's pixels."""
        if prod(size) * field_sampling(step).interpolator.taps ** len(size) < _FEWEST_TAPS:
            return None
        matrix = np.array(mapping.carry_rows)[:-1]
        moves = np.abs(matrix[:, :-1])
        partners = moves.argmax(axis=0).tolist()
        steps = moves.max(axis=0)
        skew = (moves.sum(axis=0) - steps) @ size
        if not (len(set(partners)) == len(size) > 1 and skew <= _SKEW and steps[0] <= _FINEST and steps.max() <= 1):
            return None
        axes = (_Axis(partner, matrix[partner, axis], matrix[partner, -1]) for axis, partner in enumerate(partners))
        return cls(backend, step, tuple(axes))

    def __call__(self, positions: Positions) -> Positions:
        ndim = len(self.axes)
        across = positions.shape[:-1]
        values, places = self._region(positions)
        columns = values.shape[-2]
        dtype = vector_type(self.step).name

        # The field's columns stand in for channels, and its components for the images of a batch.
        image = self.backend.upload(np.moveaxis(values, (-1, -2), (0, 1)))
        rows = self.backend.empty((ndim, *across, columns), dtype)
        where = np.stack(np.meshgrid(*places[:0:-1], indexing="ij")[::-1])
        self._sample(image, where, rows.with_last_axis_as_channels())

        vectors = self.backend.empty((1, ndim, *positions.shape), dtype)
        self._sample(_as_rows(rows, ndim, prod(across)), places[0][None], _as_rows(vectors, ndim, prod(across)))
        return positions._replace(values=vectors)

    def _region(self, positions: Positions) -> tuple[np.ndarray, list[np.ndarray]]:
        """The values that a tile reads, with their axes in its order, and its places among them along each axis."""
        ndim = len(self.axes)
        radius = field_sampling(self.step).interpolator.taps // 2 + 1
        box = [slice(0)] * ndim
        places = []
        for axis, first, count in zip(self.axes, positions.origin, positions.shape[::-1], strict=True):
            size = self.step.grid.size[axis.of_field]
            along = axis.start + axis.step * np.arange(first, first + count)
            low, high = np.clip(sorted([along[0], along[-1]]), 0, size - 1)
            side = slice(max(floor(low) - radius, 0), min(floor(high) + radius + 1, size))
            box[-1 - axis.of_field] = side
            places.append(within_domain(self.step, along, size) - side.start)
        order = [ndim - 1 - axis.of_field for axis in reversed(self.axes)]
        return self.step.values[tuple(box)].transpose(*order, ndim), places

    def _sample(self, image: Buffer, where: np.ndarray, out: Buffer) -> None:
        sampling = field_sampling(self.step)
        positions = Positions(as_given(len(where)), where.shape[1:], values=self.backend.upload(where[None]))
        sample(self.backend, image, positions, sampling._replace(padding=sampling.padding[: len(where)]), out)


def _as_rows(vectors: Buffer, ndim: int, count: int) -> Buffer:
    """Dense vectors, components first, as a batch of `count` images of one row each."""
    length = vectors.layout.shape[-1]
    return vectors._replace(layout=Layout(vectors.layout.dtype, (count, ndim, length), (length, count * length, 1)))
