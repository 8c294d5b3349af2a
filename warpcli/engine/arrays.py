"""Carry out a plan whose result stays in memory."""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np

from warpcli.engine.budget import Budget, fitted, memory_for, too_large
from warpcli.engine.plan import Plan
from warpcli.engine.sinks import ArraySink, unbounded_tile_points, usual_tile_points
from warpcli.engine.tile_writer import writer_here
from warpcli.engine.warper import Warper
from warpcli.io.files import memory_limit
from warpcli.notes import note
from warpcli.ops.chains.cache import PositionCache
from warpcli.threads import thread_count


def computed(plan: Plan, cache: PositionCache | None = None, out: np.ndarray | None = None) -> np.ndarray:
    """Return the whole result, (*series, *grid.shape, channels). `cache` keeps positions for the next run."""
    result = plan.result
    check_fits(plan, result.frame_count)
    shape = (*result.grid.shape, result.channels)
    pixels = np.empty((result.frame_count, *shape), result.dtype) if out is None else out.reshape(-1, *shape)
    _filler(plan, cache)(pixels, range(result.frame_count))
    plan.backend.trim()
    return pixels.reshape(*result.series_shape, *shape)


def computed_frames(plan: Plan) -> Iterator[np.ndarray]:
    check_fits(plan, 1)
    result = plan.result
    fill = _filler(plan, None)
    for frame in range(result.frame_count):
        pixels = np.empty((1, *result.grid.shape, result.channels), result.dtype)
        fill(pixels, range(frame, frame + 1))
        yield pixels[0]


def check_fits(plan: Plan, frame_count: int) -> None:
    """Refuse a result of which so many frames do not fit in memory."""
    if frame_count * plan.result.frame_bytes > memory_limit():
        raise too_large(plan)


def computed_mask(plan: Plan, cache: PositionCache | None = None) -> np.ndarray:
    return Warper(plan, Budget.unbounded(), cache).whole_mask()


def _filler(plan: Plan, cache: PositionCache | None) -> Callable[[np.ndarray, range], None]:
    """Return what computes some frames into an array."""
    result = plan.result
    budget = _budget(plan)
    writer = writer_here(plan, budget, cache)
    tile_points = usual_tile_points(plan) if budget.is_bounded else unbounded_tile_points(plan)

    def fill(pixels: np.ndarray, frames: range) -> None:
        unknown = writer.write(ArraySink(result, pixels, frames, tile_points), False, lambda tiles: None)
        if unknown and frames[0] == 0:
            note(f"{unknown} of {prod(result.grid.size)} pixels have an unknown position, and hold the fill.")

    return fill


def _budget(plan: Plan) -> Budget:
    memory = memory_for(plan)
    if memory is None:
        return Budget.unbounded()
    return fitted(lambda limit: Budget.within(plan, limit, usual_tile_points(plan), thread_count()), memory)
