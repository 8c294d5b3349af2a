"""Carry out a plan that need not fit in memory: each tile is computed and written by itself, in any order."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np

from warpcli.engine.budget import Budget
from warpcli.engine.cluster import connect
from warpcli.engine.executors import DASK_BYTES, WORKER_MEMORY, Threads, Tile, Workers
from warpcli.engine.plan import Plan
from warpcli.engine.resume import Journal
from warpcli.engine.sinks import IN_PLACE_SUFFIXES, Destination
from warpcli.errors import WarpError
from warpcli.geometry.tiles import cut, whole
from warpcli.io.files import Outputs, memory_limit, suffix
from warpcli.options.sampling import COPYING_MODES
from warpcli.progress import Progress


def run_in_tiles(plan: Plan, outputs: Outputs, memory: int | None, scheduler: str | None) -> int:
    """As `run_plan`. On a cluster, `memory` is for each worker's process."""
    for path in filter(None, (plan.output, plan.mask)):
        if scheduler is not None and suffix(path) not in IN_PLACE_SUFFIXES:
            raise WarpError(f"{path}: workers cannot share the writing of this format. Write Zarr, .npy or .nii.")
    default = memory_limit() // 2 if scheduler is None else WORKER_MEMORY
    limit = default if memory is None else memory
    destinations = [Destination(plan, plan.result, plan.output, limit, blends=plan.sampling.mode not in COPYING_MODES)]
    destinations += [Destination(plan, plan.mask_image, plan.mask, limit, blends=False)] if plan.mask else []
    tile_points = max(destination.tile_points for destination in destinations)
    with ExitStack() as stack:
        runner: Threads | Workers
        if scheduler is None:
            runner = Threads(plan, limit, tile_points)
        else:
            if memory is not None:  # refuse now what each worker would
                Budget.of(plan, memory, tile_points, 1, DASK_BYTES)
            shared = [*plan.request.paths, *(destination.path.parent for destination in destinations)]
            runner = Workers(stack.enter_context(connect(scheduler, shared)), plan, memory, tile_points)
        parts = [(destination, *stack.enter_context(destination.open(outputs))) for destination in destinations]
        left = sum(destination.tiles - journal.done for destination, _, journal in parts)
        with Progress(left, "tile", plan.output.name) as progress:
            for destination, writer, journal in parts:
                for level, count in enumerate(destination.counts):
                    tiles, record = _tiles_left(destination, journal, level), partial(_record, journal, progress)
                    runner.write(writer, destination.path == plan.mask, tiles, count, record)
        del runner  # its memory goes to the encoders
    result, _, journal = parts[0]
    by_frame = journal.unknown[: result.counts[0] * plan.result.frame_count].reshape(plan.result.frame_count, -1)
    return int(by_frame.sum(axis=1, dtype=np.int64).max())


def _tiles_left(destination: Destination, journal: Journal, level: int) -> Iterator[Tile]:
    frames, count = destination.image.frame_count, destination.counts[level]
    for frame in range(frames):
        first = sum(destination.counts[:level]) * frames + frame * count
        for number, box in enumerate(cut(whole(destination.shapes[level]), destination.tile), start=first):
            if journal.unknown[number] < 0:
                yield Tile(number, level, frame, box)


def _record(journal: Journal, progress: Progress, tile: int, unknown: int) -> None:
    journal.record(tile, unknown)
    progress.advance()
