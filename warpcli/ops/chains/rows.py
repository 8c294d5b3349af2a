"""Read a coarse field slice by slice of the output, where the axes of both are parallel.

Interpolation is then separable. In a volume, a first pass blends the field's own slices into one for each slice of the
output. Each slice is then enlarged, which the kernels do one axis at a time.
"""

from math import floor, prod
from typing import NamedTuple

import numpy as np

from warpcli.backends.buffers import Buffer, Layout
from warpcli.backends.interface import Backend
from warpcli.backends.jobs import HeldBox
from warpcli.caching import cached_property
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Field
from warpcli.ops.matrices import times
from warpcli.ops.sampling.kernels import sample
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.vectors import as_given, field_sampling, vector_type, within_domain
from warpcli.options.sampling import Sampling
from warpcli.records import record

_SKEW = 1e-5  # in the field's pixels, over the whole output: what float32 headers leave between parallel grids
_FEWEST_TAPS = 1 << 16  # of the whole output. With fewer, setting up two passes takes longer than it saves.
_FINEST = 0.501  # of the field's pixels to one of the output. A finer field is as quick point by point.


@record(eq=True)
class _Axis:
    """One axis of the output, and the field's axis that runs along it."""

    of_field: int  # counted x first
    step: float
    start: float


class _Span(NamedTuple):
    """What a tile reads of the field, along one axis."""

    pixels: slice
    places: np.ndarray  # of the tile's points, among those pixels
    is_inside: bool  # no tap lies beyond the field


@record
class RowVectors:
    """A stage that gives a tile the field's vectors. No bit depends on the tile's place or size."""

    backend: Backend
    step: Field
    axes: tuple[_Axis, ...]  # x first
    gain: np.ndarray  # from the vectors that it gives to the world
    to_vectors: np.ndarray  # from the field's values

    @classmethod
    def if_parallel(cls, backend: Backend, step: Field, mapping: Mapping, grid: Grid) -> "RowVectors | None":
        """`mapping` takes the indices of `grid`, which is the output as the field meets it, to the field's pixels."""
        size = grid.size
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
        if step.absolute or not steps.all():
            return cls(backend, step, tuple(axes), step.gain, np.eye(grid.ndim))
        # Kernels are quickest where vectors count in pixels, and it costs nothing to convert a few coarse ones.
        gain = grid.affine[:-1, :-1]
        return cls(backend, step, tuple(axes), gain, np.linalg.solve(gain, step.gain))

    @cached_property
    def _sampling(self) -> Sampling:
        return field_sampling(self.step)

    @cached_property
    def _in_slice(self) -> Mapping:
        x, y, *_ = self.axes
        return Mapping.of(homogeneous(np.diag([x.step, y.step]), np.array([x.start, y.start])))

    def __call__(self, positions: Positions) -> Positions:
        ndim = len(self.axes)
        spans = [self._span(*each) for each in zip(self.axes, positions.origin, positions.shape[::-1], strict=True)]
        values = self._values_within(spans)
        vectors = self.backend.empty((1, ndim, *positions.shape), values.dtype.name)
        # A component is an image of a batch, and its slices are the channels.
        slices = self._slices(values, spans[2]) if ndim == 3 else self.backend.upload(values[:, None])
        enlarged = Layout.dense((*slices.layout.shape[:2], *positions.shape[-2:]), values.dtype.name)
        self._enlarge(slices, spans[:2], positions.origin[:2], vectors._replace(layout=enlarged))
        return positions._replace(values=vectors, value_range=self._range(values, spans))

    def _slices(self, values: np.ndarray, span: _Span) -> Buffer:
        """Return the field's slice at each slice of the tile, as (ndim, slices, rows, columns)."""
        ndim, depth, rows, columns = values.shape
        count = len(span.places)
        # Each of the field's rows is an image of one axis, whose channels are its columns.
        by_row = np.ascontiguousarray(values.swapaxes(1, 2)).reshape(ndim * rows, depth, columns)
        blended = self.backend.empty((ndim * rows, count, columns), values.dtype.name)
        self._sample(self.backend.upload(by_row.swapaxes(1, 2)), [span], blended.with_last_axis_as_channels())
        strides = rows * count * columns, columns, count * columns, 1
        return blended._replace(layout=Layout(values.dtype.name, (ndim, count, rows, columns), strides))

    def _enlarge(self, slices: Buffer, spans: list[_Span], origin: tuple[int, ...], out: Buffer) -> None:
        if any(np.isnan(span.places).any() for span in spans):  # no matrix gives those
            return self._sample(slices, spans, out)
        size = tuple(self.step.grid.size[axis.of_field] for axis in self.axes[:2])
        held = HeldBox(size, tuple(span.pixels.start for span in spans))
        sampling = self._sampling._replace(padding=self._sampling.padding[:2])
        sample(self.backend, slices, Positions(self._in_slice, out.layout.shape[2:], origin), sampling, out, held)

    def _span(self, axis: _Axis, first: int, count: int) -> _Span:
        size = self.step.grid.size[axis.of_field]
        places = axis.start + axis.step * np.arange(first, first + count)
        low, high = sorted([floor(places[0]), floor(places[-1])])
        radius = self._sampling.interpolator.radius
        start = low + 1 - radius
        stop = high + 1 + radius
        pixels = slice(max(min(start, size - 1 - radius), 0), min(max(stop, 1 + radius), size))
        return _Span(pixels, within_domain(self.step, places, size) - pixels.start, start >= 0 and stop <= size)

    def _values_within(self, spans: list[_Span]) -> np.ndarray:
        """The vectors there, shaped (ndim, *shape), with their axes in the output's order."""
        ndim = len(spans)
        order = [ndim - 1 - axis.of_field for axis in self.axes]
        box = tuple(spans[order.index(axis)].pixels for axis in range(ndim))
        values = self.step.values[box].transpose(ndim, *order[::-1])
        with np.errstate(all="ignore"):
            return times(self.to_vectors, values.astype(vector_type(self.step), order="C"))

    def _range(self, values: np.ndarray, spans: list[_Span]) -> np.ndarray | None:
        """Return a blend's bounds. No weight is negative, so they are the values read and, near an edge, the fill."""
        components = values.reshape(len(values), -1)
        bounds = np.array([components.min(axis=1), components.max(axis=1)], float)
        if not all(span.is_inside for span in spans):
            bounds[0] = np.minimum(bounds[0], self._sampling.fill)
            bounds[1] = np.maximum(bounds[1], self._sampling.fill)
        return bounds if np.isfinite(bounds).all() else None

    def _sample(self, image: Buffer, spans: list[_Span], out: Buffer) -> None:
        where = np.empty((1, len(spans), *(len(span.places) for span in reversed(spans))))
        for axis, span in enumerate(spans):
            where[0, axis] = span.places.reshape(-1, *[1] * axis)
        positions = Positions(as_given(len(spans)), where.shape[2:], values=self.backend.upload(where))
        sampling = self._sampling._replace(padding=self._sampling.padding[: len(spans)])
        sample(self.backend, image, positions, sampling, out)
