"""Follow a chain of transforms from a tile of output pixels, or from a list of points, to `Positions`.

A `Route` is laid out once for a chain, and then followed for each tile:

    route = Route.from_grid(backend, output_grid).through(chain).into(input_grid)
    source.sample_into(route.tile(box), pixels[box])

Affines fold into the route's `Mapping` in float64 and cost nothing. Each field adds a stage, which supplies the
vectors that the mapping reads. Without `into`, a route ends at world points, which `place` writes out.
"""

from collections.abc import Hashable
from functools import singledispatch
from math import prod
from typing import Any

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.geometry.grid import SAME_GRID_TOLERANCE, Grid
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Affine, Chain, Field, InverseField, PointFunction, Step
from warpcli.geometry.steps.combined import Sum, Velocity
from warpcli.geometry.steps.formula import Formula, Solved
from warpcli.geometry.steps.seamed import SeamedField
from warpcli.geometry.tiles import Box, box_shape
from warpcli.ops.chains.stages import Computed, OwnVectors, SampledVectors, Stage, WrittenOut
from warpcli.ops.sampling.kernels import place
from warpcli.ops.sampling.positions import Positions
from warpcli.records import field, record, replace

_NUDGE = 100  # tolerances, over which a solver takes differences


@record
class Route:
    """After its stages have run, `mapping` takes the points' index or base, and values, to where the route ends."""

    backend: Backend
    mapping: Mapping
    lattice: Grid | None  # the grid whose pixels the index or base counts; None for world points
    stages: tuple[Stage, ...] = ()
    start: Grid | None = None  # the grid that all its points come from, if there is one
    has_base: bool = False
    has_values: bool = False
    # What is costly to prepare for a step. The routes that go on from this one share it, as a series has many.
    solvers: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def from_grid(cls, backend: Backend, grid: Grid) -> "Route":
        return cls(backend, Mapping.of(grid.affine), grid, start=grid)

    @classmethod
    def from_pixels(cls, backend: Backend, grid: Grid) -> "Route":
        """A route that `at` starts from any positions in the grid's pixels, whole or not."""
        return cls(backend, Mapping.of(grid.affine), grid, has_base=True)

    @classmethod
    def from_points(cls, backend: Backend, ndim: int) -> "Route":
        return cls(backend, Mapping.identity(ndim), None, has_base=True)

    def through(self, chain: Chain) -> "Route":
        """Return this route and then the chain, whose steps do not vary."""
        route = self
        for step in chain:
            route = _extend(step, route)
        return route

    def into(self, grid: Grid) -> "Route":
        """Return this route, ending in the pixels of `grid` and not in the world."""
        mapping = self.mapping if grid.counts_pixels else self.mapping.then(np.linalg.inv(grid.affine))
        return replace(self, mapping=_on_whole_pixels(mapping, self.lattice, grid))

    def tile(self, box: Box) -> Positions:
        """Return the positions for a box of the route's first grid. No bit depends on how that grid is cut up."""
        return self.follow(Positions(self.mapping, box_shape(box), tuple(side.start for side in reversed(box))))

    def at(self, points: np.ndarray) -> Positions:
        """Return where float64 points (ndim, *shape), x first, lead on a route `from_pixels` or `from_points`."""
        return self.follow(Positions(self.mapping, points.shape[1:], base=self.backend.upload(points[None])))

    def follow(self, positions: Positions) -> Positions:
        for stage in self.stages:
            positions = stage(positions)
        return positions._replace(mapping=self.mapping)

    def then(self, stage: Stage) -> "Route":
        return replace(self, stages=(*self.stages, stage))

    def written_out(self, grid: Grid) -> "Route":
        """Return it with the positions so far as the base, in pixels of `grid` so that whole ones stay whole."""
        route = self.then(WrittenOut(self.backend, self.into(grid).mapping))
        return replace(route, mapping=Mapping.of(grid.affine), lattice=grid, has_base=True, has_values=False)

    def computed(self, function: PointFunction) -> "Route":
        """Return this route and then a function of world points."""
        unmoved = Mapping.identity(self.mapping.ndim)
        route = self.then(WrittenOut(self.backend, self.mapping)).then(Computed(self.backend, function))
        return replace(route, mapping=unmoved, lattice=None, has_base=True, has_values=False)

    def function_of(self, chain: Chain) -> PointFunction:
        """What another chain does to world points (ndim, count), on this route's backend."""
        start = replace(Route.from_points(self.backend, self.mapping.ndim), solvers=self.solvers)
        route = start.through(chain)
        return lambda points: coordinates(self.backend, route.at(points))


@singledispatch
def _extend(step: Step, route: Route) -> Route:
    """The route and then one step. Each kind of step has its own row below."""
    raise NotImplementedError(f"no stage follows {type(step).__name__}")


@_extend.register
def _by_matrix(step: Affine, route: Route) -> Route:
    return replace(route, mapping=route.mapping.then(step.matrix))


@_extend.register
def _by_field(step: Field, route: Route) -> Route:
    if route.has_values or route.mapping.form == "projective":
        route = route.written_out(step.grid)
    carry = route.mapping.carry
    stage, gain = _vectors_stage(step, route)
    mapping = Mapping.of(step.carry @ carry, gain, step.normalised)
    return replace(route.then(stage), mapping=mapping, has_values=True)


@_extend.register
def _by_seamed_field(step: SeamedField, route: Route) -> Route:
    plain = _by_field(step, route)
    if isinstance(plain.stages[-1], OwnVectors) or not step.has_seam:
        return plain
    return route.computed(step)


def _vectors_stage(step: Field, route: Route) -> tuple[Stage, np.ndarray]:
    """The quickest way to read a field at the route's points, and the gain that its vectors then need."""
    to_field = route.into(step.grid).mapping
    if route.lattice and not route.has_base:
        grid = Grid(route.lattice.size, route.mapping.carry)
        if not step.spline and grid.matches(step.grid):
            return OwnVectors(route.backend, step), step.gain
        from warpcli.ops.chains.rows import RowVectors

        if by_rows := RowVectors.if_parallel(route.backend, step, to_field, grid):
            return by_rows, by_rows.gain
    return SampledVectors(route.backend, step, to_field), step.gain


@_extend.register
def _by_velocity(step: Velocity, route: Route) -> Route:
    from warpcli.ops.chains.velocity import integrated

    if step not in route.solvers:
        moved = Route.from_grid(route.backend, step.grid).through(step.chain).into(step.grid)
        route.solvers[step] = integrated(step, lambda box: coordinates(route.backend, moved.tile(box)))
    return _by_field(route.solvers[step], route)


@_extend.register
def _by_sum(step: Sum, route: Route) -> Route:
    first = route.function_of(step.first)
    second = route.function_of(step.second)
    return route.computed(lambda points: first(points) + second(points) - points)


@_extend.register
def _by_inverse_field(step: InverseField, route: Route) -> Route:
    from warpcli.ops.inversion.field_inverse import FieldInverse

    if step not in route.solvers:
        inverse = FieldInverse(route.backend, step.field)
        route.solvers[step] = Computed(route.backend, inverse, inverse.expect)
    if route.start:  # before its tiles go to the threads
        route.solvers[step].expect(prod(route.start.size))
    return route.written_out(step.field.grid).then(route.solvers[step])


@_extend.register
def _by_formula(step: Formula, route: Route) -> Route:
    return route.computed(step)


@_extend.register
def _by_solving(solved: Solved, route: Route) -> Route:
    from warpcli.ops.inversion.newton import Differenced, Newton

    step = solved.step
    newton = Newton(Differenced(route.function_of((step,)), _NUDGE * step.tolerance), step.tolerance)
    return route.computed(lambda targets: newton(targets, step.guess_source(targets)))


def _on_whole_pixels(mapping: Mapping, start: Grid | None, end: Grid) -> Mapping:
    """Where only the rounding in two headers keeps pixels from landing on pixels, let them land there."""
    if start is None or (start.counts_pixels and end.counts_pixels):
        return mapping
    rounded = np.rint(mapping.carry)
    drift = np.abs((mapping.carry - rounded) @ start.corners).max()
    return Mapping(rounded, mapping.gain, mapping.normalised) if drift <= SAME_GRID_TOLERANCE else mapping


def coordinates(backend: Backend, positions: Positions) -> np.ndarray:
    """The positions as a float64 NumPy array (ndim, *shape), x first."""
    return backend.download(place(backend, positions))[0]
