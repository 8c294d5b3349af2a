"""One dense field as a function of position, with its derivatives. `field_inverse` solves equations in it."""

from collections.abc import Sequence

import numpy as np

from warpcli.backends.buffers import Buffer, as_batch
from warpcli.backends.interface import Backend
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Field
from warpcli.ops.inversion.newton import Differenced
from warpcli.ops.matrices import dot
from warpcli.ops.sampling.kernels import gradient, place, sample
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.vectors import as_given, field_sampling, within_domain

_NUDGE = 5e-5  # in pixels: less than the margin that solutions keep from the edge


class FieldFunction:
    """Where a field takes points. They are float64 (ndim, count), x first, in the field's pixels at both ends."""

    def __init__(self, backend: Backend, field: Field) -> None:
        self.backend = backend
        self.field = field
        self.ndim = field.grid.ndim
        to_world = field.grid.affine
        self.mapping = Mapping.of(field.carry @ to_world, field.gain).then(np.linalg.inv(to_world)).tidy
        self._sum = Mapping.of(np.eye(self.ndim + 1), np.eye(self.ndim))
        self._sampling = field_sampling(field)
        self._vectors = backend.upload(as_batch(field.values[...]))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        backend = self.backend
        base = backend.upload(points[None])
        values = backend.empty(base.layout.shape, "float64")
        sample(backend, self._vectors, self._positions(points), self._sampling, values)
        return backend.download(place(backend, Positions(self.mapping, points.shape[1:], (), values, base)))[0]

    def vectors_near(self, base: np.ndarray, offset: np.ndarray) -> np.ndarray:
        """The field's own vectors at `base + offset`, as float32."""
        backend = self.backend
        positions = Positions(self._sum, base.shape[1:], (), backend.upload(offset[None]), backend.upload(base[None]))
        values = backend.empty((1, *base.shape), "float32")
        sample(backend, self._vectors, positions, self._sampling, values)
        return backend.download(values)[0]

    def slopes(self, points: np.ndarray, reached: np.ndarray) -> Sequence[np.ndarray]:
        """The Jacobian matrix at each point, as a list of rows. They only steer, so float32 is enough."""
        if not self._sampling.interpolator.differentiable:
            return Differenced(self, _NUDGE).slopes(points, reached)
        backend = self.backend
        ndim, count = points.shape
        ones = backend.upload(np.ones((1, 1, count), np.float32))
        out = backend.empty((ndim, ndim, count), "float32")
        positions = self._positions(points)
        gradient(backend, _components_as_batch(self._vectors), positions, self._sampling, ones, (), out)
        slopes = backend.download(out)
        carry = self.mapping.carry[:ndim, :ndim].astype(np.float32)
        gain = self.mapping.gain[:ndim].astype(np.float32)
        return [dot(gain[row], slopes) + carry[row, :, None] for row in range(ndim)]

    def _positions(self, points: np.ndarray) -> Positions:
        places = within_domain(self.field, points, np.array(self.field.grid.size)[:, None])
        return Positions(as_given(self.ndim), points.shape[1:], values=self.backend.upload(places[None]))


def _components_as_batch(vectors: Buffer) -> Buffer:
    """Return one image for each component, so that one reverse pass gives the gradient of each."""
    _, components, *shape = vectors.layout.shape
    _, step, *strides = vectors.layout.strides
    return vectors._replace(layout=vectors.layout._replace(shape=(components, 1, *shape), strides=(step, 0, *strides)))
