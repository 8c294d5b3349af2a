"""Warping the parts of a clip's frames apart: its planes, each at its own size, and the fields of an interlaced frame.

A part is an image whose grid says where its samples lie in the picture. So the plan's own chain serves every part.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from warpcli.engine.budget import Budget
from warpcli.engine.executors import Threads
from warpcli.engine.hints import hint_at_positions
from warpcli.engine.plan import Plan
from warpcli.engine.warper import Warper
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine
from warpcli.geometry.tiles import Box, tiles
from warpcli.io.files import Outputs
from warpcli.io.images import format_named, write_image
from warpcli.io.images.numbering import output_sequence
from warpcli.io.images.video.clip import Clip, clip_of
from warpcli.ops.chains.cache import PositionCache
from warpcli.ops.chains.route import Route, coordinates
from warpcli.progress import Progress
from warpcli.records import replace

if TYPE_CHECKING:  # it loads PyAV, which a sequence of pictures does not need
    from warpcli.io.images.video.planes import PlaneGroup, Planes


def warper_for(plan: Plan, budget: Budget, cache: PositionCache | None) -> Warper:
    clip = clip_of(plan.source)
    return _FieldWarper(plan, budget, cache) if clip and clip.field_order else Warper(plan, budget, cache)


def keeps_planes(plan: Plan) -> bool:
    """Return whether a clip becomes a clip with no need for RGB, as a finish, another type or missing data have."""
    is_decoded = plan.source.storage.decoding_bytes is not None  # and not computed, as an earlier warp's result is
    if not (clip_of(plan.source) and is_decoded):
        return False
    if not format_named(plan.output).streams or output_sequence(plan.result, plan.output):
        return False
    return plan.result.dtype == plan.source.dtype and not plan.finishes and plan.settings.nodata is None


def write_planes(plan: Plan, outputs: Outputs, budget: Budget, tile_points: int) -> int:
    """Write the result of a plan that `keeps_planes`. Return the most pixels of a frame that have no known position."""
    clip = clip_of(plan.result)
    assert clip
    unknown = Counter[int]()
    frames = clip.stored.frames()  # which are decoded while the encoder is set up
    with closing(frames), Progress(plan.result.frame_count, "frame", plan.output.name) as progress:

        def warped(groups: Sequence[PlaneGroup]) -> Iterator[Planes]:
            planes = _PlaneWarper(plan, clip, groups, budget, tile_points)
            for number, stored in enumerate(frames):
                result, unknown[number] = planes.warp(number, stored)
                progress.advance()
                outputs.inputs.check_now_and_then()
                yield result

        write_image(plan.result.placed(metadata=replace(clip, warped_planes=warped)), plan.output, outputs)
    return max(unknown.values())


class _PlaneWarper:
    """Warps one frame after another from the planes that a clip stores to those of `groups`."""

    def __init__(self, plan: Plan, clip: Clip, groups: Sequence[PlaneGroup], budget: Budget, tile_points: int) -> None:
        self._stored: Planes = []
        self._warpers = []
        cache = PositionCache(budget.positions)
        fill = clip.stored.colour(plan.sampling.fill)
        for index, (source, result) in enumerate(zip(clip.stored.groups, groups, strict=True)):
            part = _part_of(plan, source.grid, result.grid, partial(self._stored_group, index))
            channels = len(source.channels)
            part = replace(
                part,
                source=replace(part.source, channels=channels),
                result=replace(part.result, channels=channels),
                sampling=part.sampling._replace(fill=tuple(fill[channel] for channel in source.channels)),
            )
            self._warpers.append(warper_for(part, budget, cache))
        hint_at_positions(plan, self._warpers[0].routes(0), by_region=budget.is_bounded)
        threads = budget.threads
        if self._is_one_kernel_call(plan) and not budget.is_bounded:  # which shares itself out far more cheaply
            tile_points = prod(plan.result.grid.size)
            threads = 1
        self._tiles = [
            (index, box) for index, group in enumerate(groups) for box in tiles(group.grid.shape, tile_points)
        ]
        self._executor = Threads(min(threads, len(self._tiles)), budget.threads)

    def _is_one_kernel_call(self, plan: Plan) -> bool:
        return _is_matrix(plan) and (not plan.antialias or self._warpers[0].routes(0).antialias.is_one_call)

    def _stored_group(self, index: int) -> np.ndarray:
        return self._stored[index]

    def warp(self, number: int, stored: Planes) -> tuple[Planes, int]:
        """Return a frame of the result, and how many of its pixels have no known position."""
        self._stored = stored
        planes = [_empty_frame(warper.plan) for warper in self._warpers]
        unknown = Counter[int]()

        def fill(tile: tuple[int, Box]) -> int:
            index, box = tile
            return self._warpers[index].fill(number, box, planes[index][box])

        self._executor.run(fill, self._tiles, lambda tile, pixels: unknown.update({tile[0]: pixels}))
        return planes, unknown[0]


class _FieldWarper(Warper):
    """The even and the odd rows of an interlaced frame show two moments. Each is made from its own rows alone."""

    def __init__(self, plan: Plan, budget: Budget, cache: PositionCache | None) -> None:
        super().__init__(plan, budget, cache)
        cache = cache or PositionCache(budget.positions)
        self._number = 0
        self._fields = []
        for first_row in (0, 1):
            source, result = (_field_grid(image.grid, first_row) for image in (plan.source, plan.result))
            part = _part_of(plan, source, result, partial(self._field, first_row))
            self._fields.append(Warper(part, budget, cache))

    def _field(self, first_row: int) -> np.ndarray:
        return self.frame(self._number).pixels[...][first_row::2]

    def fill(self, frame: int, box: Box, pixels: np.ndarray) -> int:
        self._number = frame
        rows, columns = box
        unknown = 0
        for first_row, warper in enumerate(self._fields):
            own = pixels[(first_row - rows.start) % 2 :: 2]
            start = (rows.start - first_row + 1) // 2
            if len(own):
                unknown += warper.fill(frame, (slice(start, start + len(own)), columns), own)
        return unknown


def _empty_frame(plan: Plan) -> np.ndarray:
    """Return an array for a result, in planes as the encoder takes it, unless colour must lie beside its alpha."""
    result = plan.result
    if plan.sampling.alpha_weighted:
        return np.empty((*result.grid.shape, result.channels), result.dtype)
    return np.empty((result.channels, *result.grid.shape), result.dtype).transpose(1, 2, 0)


def _is_matrix(plan: Plan) -> bool:
    return all(isinstance(step, Affine) for step in plan.chain)


def _field_grid(frame: Grid, first_row: int) -> Grid:
    width, height = frame.size
    rows = max((height - first_row + 1) // 2, 1)
    return Grid((width, rows), homogeneous(np.diag([1, 2]), np.array([0, first_row])))


def _part_of(plan: Plan, source: Grid, result: Grid, pixels: Callable[[], np.ndarray]) -> Plan:
    """Return the plan for samples on these grids, which count the plan's pixels. `pixels` gives the current frame's."""
    return replace(
        plan,
        source=replace(
            plan.source.placed(grid=source.moved(plan.source.grid.affine)), frames=lambda: (pixels() for _ in count())
        ),
        result=plan.result.placed(grid=result.moved(plan.result.grid.affine)),
        sampling=plan.sampling if source.counts_pixels else plan.sampling._replace(padding=_paddings_of_part(plan)),
    )


def _paddings_of_part(plan: Plan) -> tuple[str, ...]:
    """Return the paddings for samples that stop short of the picture's edge: no fill, if the result stays inside it."""
    paddings = plan.sampling.padding
    if not _is_matrix(plan):
        return paddings
    route = Route.from_pixels(plan.backend, plan.result.grid).through(plan.chain).into(plan.source.grid)
    corners = coordinates(plan.backend, route.at(plan.result.grid.corners[:-1]))
    size = np.array(plan.source.grid.size)[:, None]
    stays_inside = (np.abs(corners - (size - 1) / 2) <= size / 2).all(axis=1)
    rules = zip(paddings, plan.sampling.padding_rules, stays_inside, strict=True)
    return tuple("border" if rule.fills and inside else padding for padding, rule, inside in rules)
