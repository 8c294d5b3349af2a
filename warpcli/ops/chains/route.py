"""Follow a chain of transforms from a tile of output pixels, or from a list of points, to `Positions`.

A `Route` is laid out once for a chain, and then followed for each tile:

    route = Route.from_grid(backend, output_grid).through(chain).into(input_grid)
    source.sample_into(route.tile(box), pixels[box])

Affines fold into the route's `Mapping` in float64 and cost nothing. Each field adds a stage, which supplies the
vectors that the mapping reads. Without `into`, a route ends at world points, which `place` writes out.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np

from warpcli.backends.buffers import as_batch
from warpcli.backends.interface import Backend
from warpcli.caching import cached_property
from warpcli.geometry.grid import SAME_GRID_TOLERANCE, Grid
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Affine, AffineSeries, Chain, Field, InverseField, Shared, Step
from warpcli.geometry.tiles import Box, box_shape
from warpcli.ops.inversion.field_function import field_sampling
from warpcli.ops.inversion.newton import Inverse
from warpcli.ops.sampling.kernels import place
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.source import Source

# Gives the points new `values` or a new `base`. It carries its own mappings, and ignores the one that it is given.
Stage = Callable[[Positions], Positions]

# By step and backend. A series with a matrix for each frame lays out a route for each, and first guesses are costly.
_SOLVERS: WeakKeyDictionary[InverseField, dict[str, Stage]] = WeakKeyDictionary()
_SHARED_ROUTES: "WeakKeyDictionary[Shared, Route]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Route:
    """After its stages have run, `mapping` takes the points' index or base, and values, to where the route ends."""

    backend: Backend
    mapping: Mapping
    lattice: Grid | None  # the grid whose pixels the index or base counts; None for world points
    stages: tuple[Stage, ...] = ()
    has_base: bool = False
    has_values: bool = False

    @classmethod
    def from_grid(cls, backend: Backend, grid: Grid) -> "Route":
        return cls(backend, Mapping.of(grid.affine), grid)

    @classmethod
    def from_pixels(cls, backend: Backend, grid: Grid) -> "Route":
        """A route that `at` starts from any positions in the grid's pixels, whole or not."""
        return cls(backend, Mapping.of(grid.affine), grid, has_base=True)

    @classmethod
    def from_points(cls, backend: Backend, ndim: int) -> "Route":
        return cls(backend, Mapping.of(np.eye(ndim + 1)), None, has_base=True)

    def through(self, chain: Chain) -> "Route":
        """This route and then the chain. Choose a frame of any `AffineSeries` first, with `for_frame`."""
        route = self
        for step in chain:
            assert not isinstance(step, AffineSeries)
            if isinstance(step, Affine):
                route = replace(route, mapping=route.mapping.then(step.matrix))
            elif isinstance(step, Shared):
                route = _SHARED_ROUTES.get(step) or _SHARED_ROUTES.setdefault(step, route.through(step.steps).keeping())
            else:
                route = route._through_field(step) if isinstance(step, Field) else route._through_inverse(step)
        return route

    def into(self, grid: Grid) -> "Route":
        """This route, ending in the pixels of `grid` and not in the world."""
        mapping = self.mapping.then(np.linalg.inv(grid.affine))
        return replace(self, mapping=_on_whole_pixels(mapping, self.lattice, grid).interned())

    def onward(self) -> "Route":
        """A route that starts where this one ends: give this one's results to its `follow`."""
        return replace(self, stages=())

    def keeping(self) -> "Route":
        """This route from a grid, holding on to what it finds for each tile."""
        kept: dict[object, Positions] = {}

        def stage(positions: Positions) -> Positions:
            box = positions.origin, positions.shape
            return kept.get(box) or kept.setdefault(box, self.follow(positions))

        return replace(self, stages=(stage,))

    def tile(self, box: Box) -> Positions:
        """For a box of the grid that the route starts from. No bit depends on how that grid is cut up."""
        return self.follow(Positions(self.mapping, box_shape(box), tuple(side.start for side in reversed(box))))

    def at(self, points: np.ndarray) -> Positions:
        """For float64 points (ndim, *shape), x first, on a route `from_pixels` or `from_points`."""
        return self.follow(Positions(self.mapping, points.shape[1:], base=self.backend.upload(points[None])))

    def follow(self, positions: Positions) -> Positions:
        for stage in self.stages:
            positions = stage(positions)
        return positions._replace(mapping=self.mapping)

    def _through_field(self, field: Field) -> "Route":
        route = self._placed(field.grid) if self.has_values or self.mapping.form == "projective" else self
        carry = route.mapping.carry
        on_own_pixels = route.lattice and not route.has_base and Grid(route.lattice.size, carry).matches(field.grid)
        stage: Stage
        if on_own_pixels and not field.spline:
            stage = _OwnVectors(self.backend, field)
        else:
            stage = _SampledVectors(self.backend, field, route.into(field.grid).mapping)
        mapping = Mapping.of(field.carry @ carry, field.gain, field.normalised)
        return replace(route, mapping=mapping, stages=(*route.stages, stage), has_values=True)

    def _through_inverse(self, step: InverseField) -> "Route":
        route, solvers = self._placed(step.field.grid), _SOLVERS.setdefault(step, {})
        if self.backend.name not in solvers:
            solvers[self.backend.name] = _Solved(self.backend, Inverse(self.backend, step.field))
        return replace(route, stages=(*route.stages, solvers[self.backend.name]))

    def _placed(self, grid: Grid) -> "Route":
        """With the positions so far written out as the base, in pixels of `grid` so that whole ones stay whole."""
        backend, mapping = self.backend, self.into(grid).mapping

        def stage(positions: Positions) -> Positions:
            return positions._replace(base=place(backend, positions._replace(mapping=mapping)), values=None)

        return Route(backend, Mapping.of(grid.affine), grid, (*self.stages, stage), has_base=True)


@dataclass(frozen=True, eq=False)
class _OwnVectors:
    """The points are the field's own pixels, so their vectors are a view of it."""

    backend: Backend
    field: Field

    def __call__(self, positions: Positions) -> Positions:
        starts = reversed(positions.origin)
        box = tuple(slice(start, start + size) for start, size in zip(starts, positions.shape, strict=True))
        return positions._replace(values=self.backend.upload(as_batch(self.field.values[box])))


@dataclass(frozen=True, eq=False)
class _SampledVectors:
    backend: Backend
    field: Field
    mapping: Mapping  # to the field's pixels
    loading: Lock = dataclass_field(default_factory=Lock)  # or each thread would upload a copy of its own

    @cached_property
    def source(self) -> Source:
        return field_source(self.backend, self.field)

    def __call__(self, positions: Positions) -> Positions:
        with self.loading:
            source = self.source
        values = self.backend.empty((1, self.field.grid.ndim, *positions.shape), source.dtype.name)
        source.sample(positions._replace(mapping=self.mapping), values)
        return positions._replace(values=values)


@dataclass(frozen=True, eq=False)
class _Solved:
    """Replaces a base in a field's pixels by the points that the field takes there."""

    backend: Backend
    inverse: Inverse

    def __call__(self, positions: Positions) -> Positions:
        assert positions.base
        targets = self.backend.download(positions.base)
        found = self.inverse(targets.reshape(targets.shape[1], -1))
        return positions._replace(base=self.backend.upload(found.reshape(targets.shape)))


def field_source(backend: Backend, field: Field) -> Source:
    """The field's vectors, ready to be read at any position in its pixels."""
    dtype = np.dtype("float64" if field.values.dtype.itemsize == 8 else "float32")
    return Source(backend, field.values, field_sampling(field), dtype, prefiltered=True)


def _on_whole_pixels(mapping: Mapping, start: Grid | None, end: Grid) -> Mapping:
    """Where only the rounding in two headers keeps pixels from landing on pixels, let them land there."""
    identity = np.eye(end.ndim + 1)
    if start is None or all(np.array_equal(grid.affine, identity) for grid in (start, end)):
        return mapping
    rounded = np.rint(mapping.carry)
    drift = np.abs((mapping.carry - rounded) @ start.corners).max()
    return replace(mapping, carry=rounded) if drift <= SAME_GRID_TOLERANCE else mapping


def split_at_series(chain: Chain) -> tuple[Chain, Chain]:
    """The steps that all frames share, and those from the first `AffineSeries` on."""
    first = next((index for index, step in enumerate(chain) if isinstance(step, AffineSeries)), len(chain))
    return chain[:first], chain[first:]


def for_frame(chain: Chain, frame: int) -> Chain:
    return tuple(Affine(step.matrices[frame]) if isinstance(step, AffineSeries) else step for step in chain)


def inverted(chain: Chain) -> Chain:
    """The chain that leads back. Raises NumPy's LinAlgError if one of its matrices is singular."""
    steps: list[Step] = []
    for step in reversed(chain):
        assert not isinstance(step, AffineSeries | Shared)
        if isinstance(step, Affine):
            steps.append(Affine(np.linalg.inv(step.matrix)))
        else:
            steps.append(InverseField(step) if isinstance(step, Field) else step.field)
    return tuple(steps)


def coordinates(backend: Backend, positions: Positions) -> np.ndarray:
    """The positions as a float64 NumPy array (ndim, *shape), x first."""
    return backend.download(place(backend, positions))[0]


def map_points(backend: Backend, chain: Chain, points: np.ndarray) -> np.ndarray:
    """Where the chain takes world points (count, ndim). NaN where that is unknown."""
    route = Route.from_points(backend, points.shape[1]).through(chain)
    return coordinates(backend, route.at(points.T.astype(float))).T
