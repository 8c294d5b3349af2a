"""The work that a route does for each tile. A stage gives the points new `values` or a new `base`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Lock

import numpy as np

from warpcli.backends.buffers import as_batch
from warpcli.backends.interface import Backend
from warpcli.caching import cached_property
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Field
from warpcli.ops.inversion.field_function import field_sampling
from warpcli.ops.inversion.newton import PointFunction
from warpcli.ops.sampling.kernels import place
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.source import Source
from warpcli.threads import parallel_map

# A stage carries its own mappings, and ignores the one that it is given.
Stage = Callable[[Positions], Positions]

_CHUNK = 1 << 14  # points whose working arrays fit a processor's cache


@dataclass(frozen=True, eq=False)
class OwnVectors:
    """The points are the field's own pixels, so their vectors are a view of it."""

    backend: Backend
    step: Field

    def __call__(self, positions: Positions) -> Positions:
        starts = reversed(positions.origin)
        box = tuple(slice(start, start + size) for start, size in zip(starts, positions.shape, strict=True))
        return positions._replace(values=self.backend.upload(as_batch(self.step.values[box])))


@dataclass(frozen=True, eq=False)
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
        source.sample(positions._replace(mapping=self.mapping), values)
        return positions._replace(values=values)


@dataclass(frozen=True, eq=False)
class WrittenOut:
    """Makes the positions so far the base."""

    backend: Backend
    mapping: Mapping

    def __call__(self, positions: Positions) -> Positions:
        base = place(self.backend, positions._replace(mapping=self.mapping))
        return positions._replace(base=base, values=None)


@dataclass(frozen=True, eq=False)
class Computed:
    """Replaces the base by a function of it, which takes and gives float64 points (ndim, count)."""

    backend: Backend
    function: PointFunction

    def __call__(self, positions: Positions) -> Positions:
        assert positions.base
        shape = positions.base.layout.shape
        points = self.backend.download(positions.base).reshape(shape[1], -1)
        found = np.empty(points.shape)

        def compute(start: int) -> None:
            chunk = slice(start, start + _CHUNK)
            with np.errstate(all="ignore"):
                found[:, chunk] = self.function(points[:, chunk])

        parallel_map(compute, range(0, points.shape[1], _CHUNK))
        return positions._replace(base=self.backend.upload(found.reshape(shape)))


def field_source(backend: Backend, step: Field) -> Source:
    """The field's vectors, ready to be read at any position in its pixels."""
    dtype = np.dtype("float64" if step.values.dtype.itemsize == 8 else "float32")
    return Source(backend, step.values, field_sampling(step), dtype, prefiltered=True)
