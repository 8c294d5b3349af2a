"""Who fills the tiles that a sink hands out: one warper for each process, and its threads."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from warpcli.caching import Cache
from warpcli.engine.budget import DASK_BYTES, WORKER_MEMORY, Budget, is_held_whole
from warpcli.engine.executors import Executor, PerProcess, Threads
from warpcli.engine.hints import hint_at_positions
from warpcli.engine.opening import open_job
from warpcli.engine.plan import Plan, plan_warp
from warpcli.engine.request import Request
from warpcli.engine.sinks import Pass, Sink, Target, Tile
from warpcli.engine.warper import Warper
from warpcli.geometry.tiles import Box
from warpcli.io.images import format_named
from warpcli.notes import quietly
from warpcli.ops.chains.cache import PositionCache
from warpcli.records import field, record, replace

_TILES_A_TASK = 32  # at most, on a cluster. They are neighbours, and share chunks of the input


@record
class _Worker:
    """What the threads of one process share."""

    warper: Warper
    turnstile: threading.Semaphore  # for as many of them as its memory has room for
    masks: Cache[np.ndarray] = field(default_factory=lambda: Cache(1))

    @classmethod
    def of(cls, warper: Warper) -> "_Worker":
        return cls(warper, threading.Semaphore(warper.budget.threads))

    def fill_mask(self, frame: int, box: Box, pixels: np.ndarray) -> int:
        plan = self.warper.plan
        assert plan.mask
        if plan.mask_image.frame_count > 1:
            known = self.warper.mask(box, [frame])
        elif any(step.varies and (step.nbytes or any(map(is_held_whole, step.arrays))) for step in plan.chain):
            known = self.masks.get("all", self.warper.whole_mask)[box]
        else:
            known = self.warper.mask(box)
        pixels[..., 0] = known * np.uint8(format_named(plan.mask).mask_value)
        return 0


@record
class TileWriter:
    """Fills the tiles of a sink, on the threads here or on a cluster."""

    worker: PerProcess[_Worker]
    cluster: Executor | None = None

    def write(self, sink: Sink, is_mask: bool, advance: Callable[[int], None]) -> int:
        """Returns how many pixels have no known position, in the frame that has most."""
        unknown = Counter(sink.unknown_before)

        def execute(work: Pass) -> None:
            def report(tiles: list[Tile], counts: list[int]) -> None:
                for tile, count in zip(tiles, counts, strict=True):
                    work.record(tile, count)
                    if count:
                        unknown[tile.frame] += count
                advance(len(tiles))

            if self.cluster:
                length = min(max(work.per_frame // (4 * self.cluster.threads), 1), _TILES_A_TASK)
                task = partial(_write_quietly, self.worker, work.target, is_mask)
                return self.cluster.run(task, _runs(work, length), report)
            threads = self.worker.get().warper.budget.threads
            executor = Threads(min(threads, work.per_frame), threads)
            task = partial(_write_tiles, self.worker, work.target, is_mask)
            for _, tiles in groupby(work.tiles, lambda tile: tile.frame):  # a warper holds one frame at a time
                executor.run(task, ([tile] for tile in tiles), report)

        sink.write(execute)
        return max(unknown.values(), default=0)


def writer_here(plan: Plan, budget: Budget, cache: PositionCache | None) -> TileWriter:
    cache_in_use = None if budget.is_bounded else cache
    if plan.source.numbers:  # it may be an interlaced clip
        from warpcli.engine.video_planes import warper_for

        warper = warper_for(plan, budget, cache_in_use)
    else:
        warper = Warper(plan, budget, cache_in_use)
    warper.frame(0)  # which checks it, before any output is begun
    if cache is None or cache.is_new((plan.result.grid.key, plan.source.grid.key, plan.transforms.specs)):
        hint_at_positions(plan, warper.routes(0), by_region=budget.is_bounded)
    worker = _Worker.of(warper)
    return TileWriter(PerProcess(lambda: worker, worker))


def writer_on_cluster(plan: Plan, scheduler: str, memory: int | None, tile_points: int, stack: ExitStack) -> TileWriter:
    """Each worker opens the job's files for itself. Only the names of tiles go out, and only counts come back."""
    from warpcli.engine.cluster import connect

    assert plan.request
    budget = Budget.within(plan, memory or WORKER_MEMORY, tile_points, 1, DASK_BYTES)
    if plan.source.storage.by_region:  # any other input is checked by the workers, which must decode it anyway
        next(plan.source.frames())
    if not any(step.nbytes for step in plan.chain):
        hint_at_positions(plan, Warper(plan, budget, alone=False).routes(0), by_region=True)
    request = replace(plan.request, settings=plan.settings).under(Path.cwd())  # so that none looks for the fill again
    folders = [path.parent for path in (request.output, request.mask) if path]
    cluster = stack.enter_context(connect(scheduler, [*request.paths, *folders]))
    return TileWriter(PerProcess(partial(_open_on_worker, request, memory, tile_points)), cluster)


def _open_on_worker(request: Request, memory: int | None, tile_points: int) -> _Worker:
    from distributed import get_worker

    from warpcli.engine.allocator import share_freed_memory

    if memory is not None:
        share_freed_memory()
    threads = get_worker().state.nthreads
    plan = plan_warp(request, *open_job(request, memory))
    budget = Budget.within(plan, memory or threads * WORKER_MEMORY, tile_points, threads, DASK_BYTES)
    return _Worker.of(Warper(plan, budget, alone=False))


def _runs(work: Pass, length: int) -> Iterator[list[Tile]]:
    """Up to `length` tiles at a time, all of one frame."""
    for _, of_frame in groupby(work.tiles, lambda tile: tile.frame):
        while run := list(islice(of_frame, length)):
            yield run


def _write_tiles(shared: PerProcess[_Worker], target: Target, is_mask: bool, tiles: list[Tile]) -> list[int]:
    worker = shared.get()
    fill = worker.fill_mask if is_mask else worker.warper.fill
    return [target.write(tile, fill) for tile in tiles]


def _write_quietly(shared: PerProcess[_Worker], target: Target, is_mask: bool, tiles: list[Tile]) -> list[int]:
    with quietly(), shared.get().turnstile:
        return _write_tiles(shared, target, is_mask, tiles)
