"""Who computes and writes the tiles of a large result: this process's threads, or the workers of a Dask cluster."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import groupby, islice
from typing import NamedTuple
from uuid import uuid4

from warpcli.engine.bounded import BoundedWarper
from warpcli.engine.budget import MEBIBYTE, Budget, share_freed_memory
from warpcli.engine.cluster import Cluster
from warpcli.engine.plan import Plan, plan_request
from warpcli.engine.request import Request
from warpcli.engine.run import hint_at_labels, mask_value
from warpcli.engine.sinks import TileWriter
from warpcli.geometry.tiles import Box
from warpcli.io.images.zarr.output import ZarrOutput
from warpcli.notes import quietly
from warpcli.threads import parallel_map, thread_count, thread_limit

WORKER_MEMORY = 1024 * MEBIBYTE  # for each thread of a Dask worker, unless --memory says otherwise
DASK_BYTES = 48 * MEBIBYTE  # what Dask adds to a worker's process
_TILES_A_TASK = 32  # at most. They are neighbours, and share chunks of the input
_TILES_A_ROUND = 1024

Record = Callable[[int, int], None]  # takes a written tile's number, and its count of unknown positions


class Tile(NamedTuple):
    number: int  # in the journal
    level: int
    frame: int
    box: Box


def write_tile(warper: BoundedWarper, writer: TileWriter, is_mask: bool, tile: Tile) -> int:
    """Returns how many of its pixels have no known position. Writing a tile twice does no harm."""
    unknown = 0
    if tile.level:
        assert isinstance(writer, ZarrOutput)
        writer.shrink(tile.level, tile.frame, tile.box)
    elif is_mask:
        writer.write(0, tile.box, warper.mask(tile.box)[..., None] * mask_value(warper.plan))
    else:
        pixels, unknown = warper.result(tile.frame, tile.box)
        writer.write(tile.frame, tile.box, pixels)
    return unknown


def _runs(tiles: Iterator[Tile], length: int) -> Iterator[list[Tile]]:
    """Up to `length` tiles at a time, all of one frame."""
    for _, of_frame in groupby(tiles, lambda tile: tile.frame):
        while run := list(islice(of_frame, length)):
            yield run


class Threads:
    def __init__(self, plan: Plan, memory: int, tile_points: int) -> None:
        self._budget = Budget.of(plan, memory, tile_points, thread_count())
        self._warper = BoundedWarper(plan, self._budget, alone=True)
        hint_at_labels(plan, self._warper.middle())

    def write(self, writer: TileWriter, is_mask: bool, tiles: Iterator[Tile], count: int, record: Record) -> None:
        def write(tile: Tile) -> None:
            record(tile.number, write_tile(self._warper, writer, is_mask, tile))

        with thread_limit(self._budget.threads):
            for run in _runs(tiles, _TILES_A_ROUND):
                parallel_map(write, run)


@dataclass(frozen=True)
class _Job:
    request: Request = field(compare=False)
    memory: int | None
    tile_points: int
    run: str  # new each time, as the files may have changed under the same names


class Workers:
    """Each opens the job's files for itself. Only the names of tiles go out, and only their counts come back."""

    def __init__(self, cluster: Cluster, plan: Plan, memory: int | None, tile_points: int) -> None:
        self._cluster, self._job = cluster, _Job(plan.request, memory, tile_points, uuid4().hex)

    def write(self, writer: TileWriter, is_mask: bool, tiles: Iterator[Tile], count: int, record: Record) -> None:
        length = min(max(count // (4 * self._cluster.threads), 1), _TILES_A_TASK)
        for written in self._cluster.run(partial(_write_on_worker, self._job, writer, is_mask), _runs(tiles, length)):
            for number, unknown in written:
                record(number, unknown)


_opening = threading.Lock()


@lru_cache(maxsize=1)
def _opened(job: _Job) -> tuple[BoundedWarper, threading.Semaphore]:
    """What a worker's threads share, and a turnstile for as many of them as its memory has room for."""
    from distributed import get_worker

    if job.memory is not None:
        share_freed_memory()
    threads, plan = get_worker().state.nthreads, plan_request(job.request)
    budget = Budget.of(plan, job.memory or threads * WORKER_MEMORY, job.tile_points, threads, DASK_BYTES)
    return BoundedWarper(plan, budget, alone=False), threading.Semaphore(budget.threads)


def _write_on_worker(job: _Job, writer: TileWriter, is_mask: bool, tiles: list[Tile]) -> list[tuple[int, int]]:
    with quietly():
        with _opening:
            warper, turnstile = _opened(job)
        with turnstile:
            return [(tile.number, write_tile(warper, writer, is_mask, tile)) for tile in tiles]
