"""One dense field as a function of position, with its derivatives. `inverse` solves equations in it."""

import numpy as np

from warpcli.backends.buffers import Buffer, as_batch
from warpcli.backends.interface import Backend
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Field
from warpcli.ops.matrices import dot
from warpcli.ops.sampling.kernels import gradient, place, sample
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import Sampling


def field_sampling(field: Field) -> Sampling:
    """How a field's vectors are read between and beyond its pixels."""
    mode, padding = ("bspline", "zeros") if field.spline else ("linear", "fov")
    return Sampling(mode, (padding,) * field.grid.ndim, np.nan if field.absolute else 0)


class Forward:
    """Where a field takes points. They are float64 (ndim, count), x first, in the field's pixels at both ends."""

    def __init__(self, backend: Backend, field: Field) -> None:
        self.backend, self.field, self.ndim = backend, field, field.grid.ndim
        to_world = field.grid.affine
        self.mapping = Mapping.of(field.carry @ to_world, field.gain).then(np.linalg.inv(to_world)).tidy
        self._sampling = field_sampling(field)
        self._as_given = Mapping.of(np.diag([0.0] * self.ndim + [1.0]), np.eye(self.ndim))
        self._vectors = backend.upload(as_batch(field.values[...]))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        backend, base = self.backend, self.backend.upload(points[None])
        values = backend.empty(base.layout.shape, "float64")
        sample(backend, self._vectors, self._positions(base), self._sampling, values)
        return backend.download(place(backend, Positions(self.mapping, points.shape[1:], (), values, base)))[0]

    def slopes(self, points: np.ndarray) -> list[np.ndarray]:
        """The Jacobian matrix at each point, as a list of rows. They only steer, so float32 is enough."""
        backend, (ndim, count) = self.backend, points.shape
        # With the components as a batch of images, one reverse pass gives the gradient of each.
        dtype, (_, _, *shape), (_, step, *strides) = layout = self._vectors.layout
        batch = layout._replace(dtype=dtype, shape=(ndim, 1, *shape), strides=(step, 0, *strides))
        ones, out = backend.upload(np.ones((1, 1, count), np.float32)), backend.empty((ndim, ndim, count), "float32")
        positions = self._positions(backend.upload(points[None]))
        gradient(backend, self._vectors._replace(layout=batch), positions, self._sampling, ones, (), out)
        slopes = backend.download(out)
        carry, gain = (matrix[:ndim, :ndim].astype(np.float32) for matrix in (self.mapping.carry, self.mapping.gain))
        return [dot(gain[row], slopes) + carry[row, :, None] for row in range(ndim)]

    def _positions(self, points: Buffer) -> Positions:
        return Positions(self._as_given, points.layout.shape[2:], values=points)
