"""Sharing out a limit on the memory of the whole process."""

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from warpcli.engine.plan import Plan
from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels, bytes_of, size_text
from warpcli.geometry.steps import arrays_of
from warpcli.io.files import memory_limit, suffix
from warpcli.io.images import format_named, is_written_in_order
from warpcli.io.images.numbering import one_frame
from warpcli.io.images.raw import MAX_CONVERTED_BYTES
from warpcli.io.lazy import MAPPED_BYTES, chunk_bytes, is_in_memory
from warpcli.io.stores import STORE_SUFFIXES
from warpcli.limits import MEBIBYTE, limits
from warpcli.ops.sampling.source import LEAST_SIDE, held_bytes
from warpcli.records import record
from warpcli.remedies import Remedy
from warpcli.space import Name
from warpcli.threads import thread_count

Arranged = TypeVar("Arranged")

OVERHEAD = 96 * MEBIBYTE  # Python, its libraries, and what the allocator keeps back
WORKER_MEMORY = 1024 * MEBIBYTE  # for each thread of a Dask worker, unless --memory says otherwise
DASK_BYTES = 48 * MEBIBYTE  # what Dask adds to a worker's process
POSITION_BYTES = 320 * MEBIBYTE  # the most that are kept
_SIZE = r"(\d+\.?\d*|\.\d+) *([kmgt])i?b?|(\d+) *b?"
_CACHE_BYTES_A_THREAD = 512 * MEBIBYTE  # more gains nothing
_THREADS_SHARE = 0.4  # of the room, where the rest can hold decoded chunks
_USABLE_SHARE = 0.8  # of what is left: freed blocks leave gaps
_SORTING_BYTES = 80  # for each point, where they are scattered over more than a region
_NEIGHBOUR_BYTES = 256  # for each point whose slopes or footprint are worked out
READ_BY_REGION = "as Zarr, little-endian .npy or uncompressed .nii, which are read by region"


def parse_memory(size: int | str) -> int:
    """Bytes, from a number of them or from text such as 512M or 1.5GiB."""
    match = re.fullmatch(_SIZE, str(size).strip().lower())
    if not match:
        raise WarpError(f"{size!r} is not an amount of memory. Write it as 512M or 4G.")
    return int(match[3]) if match[3] else int(float(match[1]) * 1024 ** (1 + "kmgt".index(match[2])))


class Shortfall(WarpError):
    """Something does not fit in the memory that was given, and would in `least` bytes."""

    def __init__(self, name: Name, what: str, memory: int, least: int, otherwise: str = "") -> None:
        super().__init__(f"{name}: {what} does not fit in {memory / MEBIBYTE:.0f}M of memory.")
        self.args = name, what, memory, least, otherwise  # for pickling
        self.advise(least)

    def advise(self, least: int) -> None:
        self.least = -(-least // MEBIBYTE) * MEBIBYTE
        otherwise = self.args[-1]
        purpose = f"make room, or {otherwise}" if otherwise else "make room"
        self.remedies = (Remedy("memory", purpose, f"{self.least // MEBIBYTE}M"),)


def require_memory(path: Name, what: str, needed: int, memory: int, remedy: str = "") -> None:
    if OVERHEAD + needed > memory:
        raise Shortfall(path, what, memory, OVERHEAD + needed, remedy)


def fitted(arrange: Callable[[int], Arranged], memory: int) -> Arranged:
    """`arrange(memory)`. If that falls short, the error advises an amount that is enough for every part of it."""
    try:
        return arrange(memory)
    except Shortfall as first:
        while True:
            try:
                arrange(first.least)
            except Shortfall as further:
                first.advise(further.least)
            else:
                raise


def is_held_whole(values: Pixels) -> bool:
    return is_in_memory(values) or bytes_of(values) <= limits().held_field_bytes


def source_bytes(plan: Plan, shape: tuple[int, ...]) -> int:
    """What it takes to hold a box of the input, ready to be sampled."""
    weighted = plan.sampling.alpha_weighted and plan.sampling.interpolator.prefiltered  # premultiplied, in float64
    if weighted:
        return held_bytes((*shape, plan.source.channels), np.dtype(float), plan.sampling, np.dtype(float))
    held = held_bytes((*shape, plan.source.channels), plan.source.dtype, plan.sampling, plan.sampled_type)
    is_held_twice = plan.source.copied_channels or plan.sampled_channels > plan.source.channels
    return held * 3 if is_held_twice else held


def memory_for(plan: Plan) -> int | None:
    """The limit for a job that was given none. It needs none unless it writes a store or would crowd the machine."""
    source = plan.source
    fields = arrays_of(plan.chain)
    held = source_bytes(plan, source.grid.shape) + plan.result.frame_bytes + sum(map(bytes_of, fields))
    half = memory_limit() // 2
    chunked = any(map(chunk_bytes, fields))  # thin tiles would decode each chunk many times
    crowded = source.storage.by_region and held > half
    is_store = plan.request and suffix(plan.output) in STORE_SUFFIXES
    if is_store or ((chunked or crowded) and (not plan.request or format_named(plan.output).sliced)):
        return half
    if plan.result.frame_bytes > memory_limit():
        raise too_large(plan)
    return None


def too_large(plan: Plan) -> WarpError:
    return WarpError(
        f"{plan.name}: there is not enough memory for a result of {size_text(plan.result.grid.size)} pixels "
        f"({plan.result.frame_bytes / 2**30:.1f} GiB). Ask for a smaller one."
    )


@record(eq=True, kw_only=True)
class Budget:
    threads: int
    positions: int  # bytes of them that are kept from one frame for the next
    is_bounded: bool = True  # if not, images are held whole, and the rest of these mean nothing
    piece: int = 0  # points that a thread samples at once
    region: int = 0  # bytes of the input or of a field that it holds for them
    cache: int = 0  # bytes of decoded chunks, for all threads
    spare: int = 0  # bytes that are left with no cache

    @classmethod
    def unbounded(cls) -> "Budget":
        return cls(threads=thread_count(), positions=POSITION_BYTES, is_bounded=False)

    @classmethod
    def within(
        cls,
        plan: Plan,
        memory: int,
        tile_points: int,
        threads: int,
        reserved: int = 0,
        work: str = "the work on one tile",
    ) -> "Budget":
        """Return as many threads as fit, with room for chunks to be decoded once and used by several tiles."""
        chunk = _chunk_bytes(plan)
        pieces = [min(piece, tile_points) for piece in limits().pieces]
        if plan.antialias:  # even one pixel may take this many samples
            from warpcli.ops.antialias.points import SAMPLES_AT_ONCE

            pieces = [max(piece, SAMPLES_AT_ONCE) for piece in pieces]
        costs = {piece: _thread_bytes(plan, tile_points, piece, chunk) for piece in pieces}
        least = min(costs.values())
        room = _room(plan, memory, least, reserved, work)
        for_threads = min(room, max(int(_THREADS_SHARE * room), 3 * least // 2)) if chunk else room
        # Small pieces are slow, so they are the last thing to give up, after every thread but one.
        choices = [(count, piece) for count in range(threads, 1, -1) for piece in pieces[:3]]
        choices += [(1, piece) for piece in pieces]
        count, piece = next((count, piece) for count, piece in choices if count * costs[piece] <= for_threads)
        spare = int(_USABLE_SHARE * (room - count * costs[piece]))
        positions = min(POSITION_BYTES, spare // 2) if _repeats_positions(plan) else 0
        spare -= positions
        cache = min(spare, (1 + count) * _CACHE_BYTES_A_THREAD)
        region = _region_bytes(plan, piece)
        return cls(threads=count, positions=positions, piece=piece, region=region, cache=cache, spare=spare)


class _Held(NamedTuple):
    """Something that stays in memory throughout, and what to say if it does not fit."""

    size: int
    name: Name
    cause: str
    remedy: str


def _room(plan: Plan, memory: int, least: int, reserved: int, work: str) -> int:
    """What is left for threads and caches, which must be `least` or more."""
    held = [
        _Held(_frame_bytes(plan), plan.source.name, "it is decoded whole, which", f"save it {READ_BY_REGION}"),
        _Held(
            _chain_bytes(plan),
            plan.name,
            "holding the fields that are inverted or read whole",
            f"save them {READ_BY_REGION}",
        ),
        _Held(_whole_frames_bytes(plan), plan.name, "encoding it frame by frame", ""),
    ]
    fixed = sum(each.size for each in held) + reserved
    largest = max(held, key=lambda each: each.size)
    if largest.size > least + reserved:
        require_memory(largest.name, largest.cause, fixed + least, memory, largest.remedy)
    require_memory(plan.name, work, fixed + least, memory)
    return memory - OVERHEAD - fixed


def _whole_frames_bytes(plan: Plan) -> int:
    """A video or a sequence is encoded while the next frame is computed."""
    if not (plan.request and is_written_in_order(plan.result, plan.output)):
        return 0
    format = format_named(plan.output)
    if format.streams:  # it depends on the codec and the number of threads
        return 2 * plan.result.frame_bytes + int(format.module.encoding_bytes(plan.result, plan.output))
    return 2 * plan.result.frame_bytes + format.encoding_bytes(one_frame(plan.result))


def _frame_bytes(plan: Plan) -> int:
    source = plan.source
    if source.storage.by_region and source.frame_bytes <= MAX_CONVERTED_BYTES:
        # It is converted whole, beside the frame before it.
        return source.frame_bytes * (2 + (source.frame_count > 1))
    return source.loading_bytes


def _chain_bytes(plan: Plan) -> int:
    libraries = sum(file.held_bytes for file in plan.transforms.files)
    arrays = sum(map(bytes_of, filter(is_held_whole, arrays_of(plan.chain))))
    return libraries + arrays + sum(step.nbytes for step in plan.chain)


def _repeats_positions(plan: Plan) -> bool:
    return plan.source.frame_count > 1 and any(step.point_bytes for step in plan.chain)


def _region_bytes(plan: Plan, piece: int) -> int:
    ndim = plan.source.grid.ndim
    side = max(round((limits().stretch * piece) ** (1 / ndim)), 2 * LEAST_SIDE)
    return max(64 * piece, source_bytes(plan, tuple(min(side, size) for size in plan.source.grid.shape)))


def _thread_bytes(plan: Plan, tile_points: int, piece: int, chunk: int) -> int:
    pixel = plan.result.channels * plan.result.dtype.itemsize
    point = _SORTING_BYTES + 2 * pixel + sum(step.point_bytes for step in plan.chain)
    if plan.antialias or plan.finishes:
        point += _NEIGHBOUR_BYTES + 24 * plan.sampled_channels
    sampling = piece * point + 2 * _region_bytes(plan, piece) + max(MAPPED_BYTES, 3 * chunk)
    return tile_points * pixel + max(sampling, 4 * tile_points * pixel)  # or encoding it, or halving it for a pyramid


def _chunk_bytes(plan: Plan) -> int:
    """The most that is decoded at once: a chunk of the input or of a field, for each of its channels."""
    arrays = arrays_of(plan.chain)
    if plan.source.storage.by_region:
        arrays.append(next(plan.source.frames()))
    return max(map(chunk_bytes, arrays), default=0)
