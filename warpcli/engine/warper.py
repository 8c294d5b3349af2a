"""Any part of any frame of a plan's result: positions, then one interpolation."""

import threading
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from warpcli.caching import cached_property
from warpcli.engine.budget import Budget
from warpcli.engine.frame import Frame
from warpcli.engine.plan import Plan
from warpcli.engine.reader import Reader
from warpcli.geometry.grid import Grid, Pixels
from warpcli.geometry.steps import Chain, for_frame, varies
from warpcli.geometry.tiles import TILE_POINTS, Box, box_around, box_shape, compact, cut, tiles, within
from warpcli.ops.chains.cache import PositionCache
from warpcli.ops.chains.coverage import beyond, count_unknown, inside
from warpcli.ops.chains.footprints import is_affine
from warpcli.ops.chains.route import Route
from warpcli.ops.sampling.alpha import Sampler
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.rounding import rounded
from warpcli.records import record, replace
from warpcli.threads import parallel_map, thread_limit

if TYPE_CHECKING:
    from warpcli.ops.antialias import Averager

_FINISHED_AT_ONCE = 1 << 15  # pixels whose working arrays fit a processor's cache
_ROW = 128  # kernels slow down on shorter rows


@record
class Routes:
    """From the output into the input's pixels, for one frame."""

    plan: Plan
    chain: Chain
    tiles: Route  # for boxes of the output

    @cached_property
    def points(self) -> Route:
        """The route for any positions in the output's pixels."""
        return self._onwards(Route.from_pixels(self.plan.backend, self.plan.result.grid))

    def _onwards(self, start: Route) -> Route:
        return replace(start, solvers=self.tiles.solvers).through(self.chain).into(self.plan.source.grid)

    @cached_property
    def antialias(self) -> "Averager":
        from warpcli.ops.antialias import antialias_for
        from warpcli.ops.sampling.resize import Averaging

        plan = self.plan
        keeps_total = plan.settings.modulate
        keeps_rim = (plan.settings.antialias is None or plan.settings.changes_grid) and not keeps_total
        averaging = Averaging(plan.least_averaged_step, stretches=not keeps_total, keeps_rim=keeps_rim)
        return antialias_for(self.tiles, self._onwards, plan.result.grid, plan.source.grid, plan.sampling, averaging)

    def slopes(self, box: Box) -> np.ndarray:
        """Return the slopes from the output's indices to the input's, as a `Finish` takes them."""
        from warpcli.ops.fields.jacobian import jacobian_matrices

        if is_affine(self.tiles):
            return self.tiles.mapping.carry[:-1, :-1, None]
        ndim = len(box)
        by_index = jacobian_matrices(self.tiles, Grid.of_pixels(self.plan.result.grid.size), box)
        return by_index.reshape(ndim, ndim, -1)


class Warper:
    """Threads may share one, as long as they work on the same frame."""

    def __init__(self, plan: Plan, budget: Budget, cache: PositionCache | None = None, *, alone: bool = True) -> None:
        self.plan = plan
        self.budget = budget
        self.reader = Reader(plan, budget, alone=alone)
        self._chain = self.reader.chain()
        self._moves = varies(plan.chain)
        self._distinct_frames = range(plan.source.frame_count if self._moves else 1)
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
            self._frame = Frame.of(self.plan, number, pixels, self.budget.region if self.budget.is_bounded else None)
            return self._frame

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
        held = self.frame(frame)
        routes = self.routes(frame)
        unknown = 0
        for piece in self._pieces(box, routes):
            positions = routes.tiles.tile(piece)
            self._compute(held, routes, piece, positions, pixels[within(piece, box)])
            if frame == 0 or self._moves:
                unknown += count_unknown(self.plan.backend, positions)
        if self.budget.is_bounded:
            self.reader.count_computed(prod(box_shape(box)))
        return unknown

    def _compute(self, frame: Frame, routes: Routes, box: Box, positions: Positions, pixels: np.ndarray) -> None:
        plan = self.plan

        def interpolate(source: Sampler, values: np.ndarray) -> None:
            if plan.antialias:
                routes.antialias.sample_into(source, box, positions, values)
            else:
                source.sample_into(positions, values)

        values = pixels
        if plan.finishes or frame.dtype != pixels.dtype:
            values = np.empty((*pixels.shape[:-1], plan.sampled_channels), frame.dtype)
        interpolate(frame.source, values)
        missing = frame.gaps.mend(values, positions, interpolate) if frame.gaps else None
        if plan.finishes:
            pixels[...] = self._finished(values, routes.slopes(box), positions)
        elif values is not pixels:
            pixels[...] = rounded(values, pixels.dtype)
        if frame.gaps:
            frame.gaps.mark(pixels, missing)
        if frame.unblended:
            copies = np.empty_like(pixels)
            frame.unblended.sample_into(positions, copies)
            pixels[..., plan.source.copied_channels] = copies[..., plan.source.copied_channels]

    def _finished(self, values: np.ndarray, slopes: np.ndarray, positions: Positions) -> np.ndarray:
        plan = self.plan
        rows = values.reshape(-1, values.shape[-1])
        result = np.empty((len(rows), plan.result.channels), values.dtype)
        with np.errstate(all="ignore"):
            for start in range(0, len(rows), _FINISHED_AT_ONCE):
                part = slice(start, start + _FINISHED_AT_ONCE)
                channels = rows[part].T
                for finish in plan.finishes:
                    channels = finish(channels, slopes if slopes.shape[-1] == 1 else slopes[..., part])
                result[part] = channels.T
        # The fill is neither an amount nor a direction.
        is_fill = np.isnan(slopes).any(axis=(0, 1))
        if any(plan.sampling.fill_values):
            is_fill = is_fill | beyond(plan.backend, positions, plan.source.grid, plan.sampling).ravel()
        if is_fill.any():
            np.copyto(result, np.array(plan.sampling.fills(result.shape[-1]), result.dtype), where=is_fill[:, None])
        return rounded(result, plan.result.dtype).reshape(*values.shape[:-1], -1)

    def fill_points(self, frame: int, indices: np.ndarray, pixels: np.ndarray) -> None:
        """Compute the result at any of its pixels, (ndim, *shape) and x first. What NaN gives is not defined."""
        plan = self.plan
        known = ~np.isnan(indices).any(axis=0)
        if not known.any():
            return None
        if not (plan.antialias or plan.finishes):
            routes = self.routes(frame)
            return self._compute(self.frame(frame), routes, (), routes.points.at(indices), pixels)
        # These need a pixel's neighbours, so the tiles that hold the points are computed.
        wanted = indices[::-1, known].astype(int)
        values = np.empty((wanted.shape[1], pixels.shape[-1]), pixels.dtype)
        around = box_around(wanted)
        for box in cut(around, compact(box_shape(around), TILE_POINTS, (1,) * len(around))):
            first = np.array([side.start for side in box])[:, None]
            members = ((wanted >= first) & (wanted < first + np.array(box_shape(box))[:, None])).all(axis=0)
            if members.any():
                tile = np.empty((*box_shape(box), pixels.shape[-1]), pixels.dtype)
                self.fill(frame, box, tile)
                values[members] = tile[tuple(wanted[:, members] - first)]
        pixels[...] = 0
        pixels[known] = values

    def mask(self, box: Box, frames: Iterable[int] | None = None) -> np.ndarray:
        """Which pixels of a box have a known position inside the input, in all of `frames`: by default, every one."""
        plan = self.plan
        found = np.ones(box_shape(box), bool)
        for frame in frames or self._distinct_frames:
            routes = self.routes(frame)
            for piece in self._pieces(box, routes):
                positions = routes.tiles.tile(piece)
                found[within(piece, box)] &= inside(plan.backend, positions, plan.source.grid, plan.sampling)
        return found

    def whole_mask(self) -> np.ndarray:
        """Return the whole mask, made frame by frame. Tile by tile, each frame's field would be decoded many times."""
        known = np.ones(self.plan.result.grid.shape, bool)

        def narrow(frame: int, box: Box) -> None:
            known[box] &= self.mask(box, [frame])

        with thread_limit(self.budget.threads):
            for frame in self._distinct_frames:
                parallel_map(partial(narrow, frame), tiles(known.shape))
        return known

    def _pieces(self, box: Box, routes: Routes) -> Iterable[Box]:
        if not self.budget.is_bounded:
            return [box]
        points = self.budget.piece
        if self.plan.antialias:
            points = min(points, routes.antialias.tile_points)
        # A cube reads the least of the input, which matters most when that is filtered or shrunk.
        row = 1 if self.plan.antialias or self.plan.sampling.interpolator.prefiltered else _ROW
        return cut(box, compact(box_shape(box), points, (*[1] * (len(box) - 1), row)))
