"""One dense field as a function of position, with its derivatives. `field_inverse` solves equations in it."""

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
    fill = np.nan if field.absolute else 0
    if field.spline:
        return Sampling("bspline", ("zeros",) * field.grid.ndim, fill)
    return Sampling("linear", ("fov",) * field.grid.ndim, fill)


class FieldFunction:
    """Where a field takes points. They are float64 (ndim, count), x first, in the field's pixels at both ends."""

    def __init__(self, backend: Backend, field: Field) -> None:
        self.backend = backend
        self.field = field
        self.ndim = field.grid.ndim
        to_world = field.grid.affine
        self.mapping = Mapping.of(field.carry @ to_world, field.gain).then(np.linalg.inv(to_world)).tidy
        self._sampling = field_sampling(field)
        self._as_given = Mapping.of(np.diag([0.0] * self.ndim + [1.0]), np.eye(self.ndim))
        self._vectors = backend.upload(as_batch(field.values[...]))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        backend = self.backend
        base = backend.upload(points[None])
        values = backend.empty(base.layout.shape, "float64")
        sample(backend, self._vectors, self._positions(base), self._sampling, values)
        return backend.download(place(backend, Positions(self.mapping, points.shape[1:], (), values, base)))[0]

    def slopes(self, points: np.ndarray, reached: np.ndarray) -> list[np.ndarray]:
        """The Jacobian matrix at each point, as a list of rows. They only steer, so float32 is enough."""
        backend = self.backend
        ndim, count = points.shape
        ones = backend.upload(np.ones((1, 1, count), np.float32))
        out = backend.empty((ndim, ndim, count), "float32")
        positions = self._positions(backend.upload(points[None]))
        gradient(backend, _components_as_batch(self._vectors), positions, self._sampling, ones, (), out)
        slopes = backend.download(out)
        carry = self.mapping.carry[:ndim, :ndim].astype(np.float32)
        gain = self.mapping.gain[:ndim].astype(np.float32)
        return [dot(gain[row], slopes) + carry[row, :, None] for row in range(ndim)]

    def _positions(self, points: Buffer) -> Positions:
        return Positions(self._as_given, points.layout.shape[2:], values=points)


def _components_as_batch(vectors: Buffer) -> Buffer:
    """As one image for each component, so that one reverse pass gives the gradient of each."""
    _, components, *shape = vectors.layout.shape
    _, step, *strides = vectors.layout.strides
    return vectors._replace(layout=vectors.layout._replace(shape=(components, 1, *shape), strides=(step, 0, *strides)))
