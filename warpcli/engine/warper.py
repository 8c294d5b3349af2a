"""Any part of any frame of a plan's result: positions, then one interpolation."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from math import prod

import numpy as np

from warpcli.caching import cached_property
from warpcli.engine.budget import Budget
from warpcli.engine.plan import Plan
from warpcli.engine.reader import Reader
from warpcli.geometry.grid import Pixels
from warpcli.geometry.steps import Chain, for_frame
from warpcli.geometry.tiles import Box, box_shape, compact, cut, within
from warpcli.ops.chains.cache import PositionCache
from warpcli.ops.chains.coverage import count_unknown, inside
from warpcli.ops.chains.route import Route
from warpcli.ops.sampling.alpha import WeightedSpline
from warpcli.ops.sampling.source import Source

_ROW = 128  # kernels slow down on shorter rows


@dataclass(frozen=True, eq=False)
class Routes:
    """From the output into the input's pixels, for one frame."""

    plan: Plan
    chain: Chain
    tiles: Route  # for boxes of the output

    @cached_property
    def points(self) -> Route:
        """For any positions in the output's pixels."""
        start = replace(Route.from_pixels(self.plan.backend, self.plan.result.grid), solvers=self.tiles.solvers)
        return start.through(self.chain).into(self.plan.source.grid)


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    pixels: Pixels
    source: Source


class Warper:
    """Threads may share one, as long as they work on the same frame."""

    def __init__(self, plan: Plan, budget: Budget, cache: PositionCache | None = None, *, alone: bool = True) -> None:
        self.plan = plan
        self.budget = budget
        self.reader = Reader(plan, budget, alone=alone)
        self._chain = self.reader.chain()
        self._moves = any(step.varies for step in plan.chain)
        cache = cache or PositionCache(budget.positions)
        reused = plan.source.frame_count > 1 or plan.mask is not None
        self._shared, self._rest = cache.route(plan.backend, plan.result.grid, self._chain, reused=reused)
        self._lock = threading.Lock()
        self._coming: Iterator[Pixels] = iter(())
        self._frame: Frame | None = None
        self._routes: tuple[int, Routes] | None = None

    def frame(self, number: int) -> Frame:
        """A frame of the input. They are quickest to reach in order."""
        with self._lock:
            latest = self._frame.number if self._frame else None
            if self._frame and latest == number:
                return self._frame
            if latest is None or number < latest:
                self._coming = self.reader.frames()
                latest = -1
            self._frame = None  # its memory goes to the next
            pixels = next(islice(self._coming, number - latest - 1, None))
            self._frame = Frame(number, pixels, self._source(pixels))
            return self._frame

    def _source(self, pixels: Pixels) -> Source:
        plan = self.plan
        if plan.sampling.alpha_weighted and plan.sampling.interpolator.prefiltered:
            return WeightedSpline(plan.backend, pixels, plan.sampling)
        return Source(plan.backend, pixels, plan.sampling, plan.result.dtype)

    def routes(self, frame: int) -> Routes:
        frame = frame if self._moves else 0
        with self._lock:
            if self._routes is None or self._routes[0] != frame:
                rest = for_frame(self._rest, frame)
                chain = self._chain[: len(self._chain) - len(rest)] + rest
                start = replace(self._shared, solvers=dict(self._shared.solvers))
                self._routes = frame, Routes(self.plan, chain, start.through(rest).into(self.plan.source.grid))
            return self._routes[1]

    def fill(self, frame: int, box: Box, pixels: np.ndarray) -> int:
        """Compute a box of the result. Returns how many of its pixels have no known position, if those are new."""
        source = self.frame(frame).source
        route = self.routes(frame).tiles
        unknown = 0
        for piece in self._pieces(box):
            positions = route.tile(piece)
            source.sample_into(positions, pixels[within(piece, box)])
            if frame == 0 or self._moves:
                unknown += count_unknown(self.plan.backend, positions)
        if self.budget.is_bounded:
            self.reader.count_computed(prod(box_shape(box)))
        return unknown

    def fill_points(self, frame: int, indices: np.ndarray, pixels: np.ndarray) -> None:
        """Compute the result at any of its pixels, (ndim, *shape) and x first."""
        self.frame(frame).source.sample_into(self.routes(frame).points.at(indices), pixels)

    def mask(self, box: Box) -> np.ndarray:
        """Which pixels of a box have a known position inside the input, in every frame."""
        plan = self.plan
        found = np.ones(box_shape(box), bool)
        for frame in range(plan.source.frame_count if self._moves else 1):
            route = self.routes(frame).tiles
            for piece in self._pieces(box):
                found[within(piece, box)] &= inside(plan.backend, route.tile(piece), plan.source.grid, plan.sampling)
        return found

    def _pieces(self, box: Box) -> Iterable[Box]:
        if not self.budget.is_bounded:
            return [box]
        row = 1 if self.plan.sampling.interpolator.prefiltered else _ROW  # a cube needs the fewest coefficients
        return cut(box, compact(box_shape(box), self.budget.piece, (*[1] * (len(box) - 1), row)))
