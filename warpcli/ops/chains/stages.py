"""The work that a route does for each tile. A stage gives the points new `values` or a new `base`."""

from collections.abc import Callable
from threading import Lock

import numpy as np

from warpcli.backends.buffers import as_batch
from warpcli.backends.interface import Backend
from warpcli.caching import cached_property
from warpcli.geometry.grid import homogeneous
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Field, PointFunction
from warpcli.geometry.tiles import CHUNK
from warpcli.ops.sampling.kernels import place, sample
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.source import Source
from warpcli.ops.sampling.vectors import field_sampling, vector_type
from warpcli.options.sampling import Sampling
from warpcli.records import field, record
from warpcli.threads import parallel_map

# A stage carries its own mappings, and ignores the one that it is given.
Stage = Callable[[Positions], Positions]


def field_source(backend: Backend, step: Field) -> Source:
    """The field's vectors, ready to be read at any position in its pixels."""
    return Source(backend, step.values, field_sampling(step), vector_type(step), prefiltered=True)


@record
class OwnVectors:
    """The points are the field's own pixels, so their vectors are a view of it."""

    backend: Backend
    step: Field

    def __call__(self, positions: Positions) -> Positions:
        starts = reversed(positions.origin)
        box = tuple(slice(start, start + size) for start, size in zip(starts, positions.shape, strict=True))
        return positions._replace(values=self.backend.upload(as_batch(self.step.values[box])))


@record
class SampledVectors:
    backend: Backend
    step: Field
    mapping: Mapping  # to the field's pixels
    loading: Lock = field(default_factory=Lock)  # or each thread would upload a copy of its own

    @cached_property
    def source(self) -> Source:
        return field_source(self.backend, self.step)

    def __call__(self, positions: Positions) -> Positions:
        with self.loading:
            source = self.source
        values = self.backend.empty((1, self.step.grid.ndim, *positions.shape), source.dtype.name)
        in_field = positions._replace(mapping=self.mapping)
        source.sample(self._within_domain(in_field) if self.step.edge == "domain" else in_field, values)
        return positions._replace(values=values)

    def _within_domain(self, positions: Positions) -> Positions:
        """Adds NaN to the positions outside it, by sampling a single pixel of zeros that is as large as the domain."""
        ndim = self.step.grid.ndim
        last = np.array(self.step.grid.size) - 1.0
        width = last + 2 * self.step.reach
        to_pixel = self.mapping.then(homogeneous(np.diag(1 / width), -last / 2 / width))
        zeros = self.backend.upload(np.zeros((1, ndim, *[1] * ndim), np.float32))
        outside = self.backend.empty((1, ndim, *positions.shape), "float32")
        sampling = Sampling("nearest", ("fov",) * ndim, np.nan)
        sample(self.backend, zeros, positions._replace(mapping=to_pixel), sampling, outside)
        return positions._replace(mapping=Mapping.of(self.mapping.carry, np.eye(ndim)), values=outside)


@record
class WrittenOut:
    """Makes the positions so far the base."""

    backend: Backend
    mapping: Mapping

    def __call__(self, positions: Positions) -> Positions:
        base = place(self.backend, positions._replace(mapping=self.mapping))
        return positions._replace(base=base, values=None, value_range=None)


@record
class Computed:
    """Replaces the base by a function of it, which takes and gives float64 points (ndim, count).

    It follows a `WrittenOut`, whose base it may overwrite. Fresh memory would take as long as a simple formula.
    """

    backend: Backend
    function: PointFunction
    expect: Callable[[int], None] | None = None  # is told the count of points, before threads share them

    def __call__(self, positions: Positions) -> Positions:
        assert positions.base
        shape = positions.base.layout.shape
        points = self.backend.download(positions.base).reshape(shape[1], -1)
        if self.expect:
            self.expect(points.shape[1])

        def compute(start: int) -> None:
            chunk = slice(start, start + CHUNK)
            with np.errstate(all="ignore"):
                points[:, chunk] = self.function(points[:, chunk])

        parallel_map(compute, range(0, points.shape[1], CHUNK))
        return positions._replace(base=self.backend.upload(points.reshape(shape)))
