"""Sharing out a limit on the memory of the whole process."""

import ctypes
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.engine.plan import Plan
from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels, bytes_of, size_text
from warpcli.geometry.steps import arrays_of
from warpcli.io.files import memory_limit, reading, suffix
from warpcli.io.images import format_named, is_written_in_order
from warpcli.io.images.nifti.header import is_nifti, read_header, stored_array
from warpcli.io.images.npy import read_npy_header
from warpcli.io.images.raw import MAX_CONVERTED_BYTES
from warpcli.io.images.sequence import one_frame
from warpcli.io.lazy import MAPPED_BYTES, chunk_bytes, is_in_memory
from warpcli.io.stores import STORE_SUFFIXES
from warpcli.io.transforms import TransformSpec
from warpcli.ops.sampling.source import LEAST_SIDE, held_bytes
from warpcli.threads import thread_count

MEBIBYTE = 1 << 20
OVERHEAD = 96 * MEBIBYTE  # Python, its libraries, and what the allocator keeps back
WORKER_MEMORY = 1024 * MEBIBYTE  # for each thread of a Dask worker, unless --memory says otherwise
DASK_BYTES = 48 * MEBIBYTE  # what Dask adds to a worker's process
POSITION_BYTES = 320 * MEBIBYTE  # the most that are kept
_TORCH_BYTES = 512 * MEBIBYTE  # which reading a .pt file imports
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *([kmgt])i?b?|(\d+) *b?")
_PIECES = [1 << bits for bits in range(18, 13, -1)]  # points that are sampled at once, from the fastest down
_SMALL_FIELD_BYTES = 4 * MEBIBYTE  # is held whole
_STRETCH = 8  # however a piece near to a cube is turned, it reads at most this many times its own size
_CACHE_BYTES_A_THREAD = 512 * MEBIBYTE  # more gains nothing
_THREADS_SHARE = 0.4  # of the room, where the rest can hold decoded chunks
_USABLE_SHARE = 0.8  # of what is left: freed blocks leave gaps
_SORTING_BYTES = 80  # for each point, where they are scattered over more than a region
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_CONVERT = "as Zarr, little-endian .npy or uncompressed .nii, which are read by region"


def parse_memory(size: int | str) -> int:
    """Bytes, from a number of them or from text such as 512M or 1.5GiB."""
    match = _SIZE.fullmatch(str(size).strip().lower())
    if not match:
        raise WarpError(f"{size!r} is not an amount of memory. Write it as 512M or 4G.")
    return int(match[3]) if match[3] else int(float(match[1]) * 1024 ** (1 + "kmgt".index(match[2])))


def require_memory(path: Path, what: str, needed: int, memory: int, remedy: str = "") -> None:
    if OVERHEAD + needed > memory:
        least = -(-(OVERHEAD + needed) // MEBIBYTE)
        raise WarpError(
            f"{path}: {what} does not fit in {memory / MEBIBYTE:.0f}M of memory. "
            f"Give --memory {least}M or more{f', or {remedy}' if remedy else ''}."
        )


def check_openable(input: Path, transforms: Iterable[TransformSpec], memory: int) -> None:
    """Refuse a file that opening would load whole, before it is opened. Of images, only a .npy is ever loaded so."""
    for path, is_transform in [(input, False), *((spec.path, True) for spec in transforms)]:
        with reading(path, "a transform" if is_transform else "an image"):
            needed = _loaded_bytes(path, is_transform) if path.is_file() else 0
        if needed > _SMALL_FIELD_BYTES:
            require_memory(path, "it is read whole, which", needed, memory, f"save it {_CONVERT}")


def _loaded_bytes(path: Path, is_transform: bool) -> int:
    with path.open("rb") as file:
        if file.peek(6).startswith(b"\x93NUMPY"):
            shape, _, dtype = read_npy_header(path, file)
            return 0 if dtype.isnative else 2 * prod(shape) * dtype.itemsize
    if not is_transform:
        return 0
    if not is_nifti(path):
        return path.stat().st_size
    header = read_header(path)
    array = stored_array(path, header, tuple(map(int, header.get_data_shape())))
    converted = array.dtype != array.stored or array.scaling is not None
    return (
        0
        if array.mapped and not converted
        else array.frame_bytes + converted * prod(array.shape) * array.dtype.itemsize
    )


def is_held_whole(values: Pixels) -> bool:
    return is_in_memory(values) or bytes_of(values) <= _SMALL_FIELD_BYTES


def source_bytes(plan: Plan, shape: tuple[int, ...]) -> int:
    """What it takes to hold a box of the input, ready to be sampled."""
    weighted = (
        plan.sampling.alpha_weighted and plan.sampling.interpolator.prefiltered
    )  # and so premultiplied in float64
    stored = np.dtype(float) if weighted else plan.source.dtype
    dtype = np.dtype(float) if weighted else plan.result.dtype
    return held_bytes((*shape, plan.source.channels), stored, plan.sampling, dtype)


def memory_for(plan: Plan) -> int | None:
    """The limit for a job that was given none. It needs none unless it writes a store or would crowd the machine."""
    source = plan.source
    fields = arrays_of(plan.chain)
    held = source_bytes(plan, source.grid.shape) + plan.result.frame_bytes + sum(map(bytes_of, fields))
    half = memory_limit() // 2
    chunked = any(map(chunk_bytes, fields))  # thin tiles would decode each chunk many times
    crowded = source.by_region and held > half
    if suffix(plan.output) in STORE_SUFFIXES or ((chunked or crowded) and format_named(plan.output).sliced):
        return half
    if plan.result.frame_bytes > memory_limit():
        raise too_large(plan)
    return None


def too_large(plan: Plan) -> WarpError:
    return WarpError(
        f"{plan.output}: there is not enough memory for a result of {size_text(plan.result.grid.size)} pixels "
        f"({plan.result.frame_bytes / 2**30:.1f} GiB). Give a smaller --reference."
    )


@dataclass(frozen=True, kw_only=True)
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
        besides: int = 0,
        work: str = "the work on one tile",
    ) -> "Budget":
        """As many threads as fit, with room for chunks to be decoded once and used by several tiles."""
        chunk = _chunk_bytes(plan)
        pieces = [min(piece, tile_points) for piece in _PIECES]
        costs = {piece: _thread_bytes(plan, tile_points, piece, chunk) for piece in pieces}
        least = min(costs.values())
        room = _room(plan, memory, least, besides, work)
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
    path: Path
    cause: str
    remedy: str


def _room(plan: Plan, memory: int, least: int, besides: int, work: str) -> int:
    """What is left for threads and caches, which must be `least` or more."""
    held = [
        _Held(_frame_bytes(plan), plan.source.path, "it is decoded whole, which", f"save it {_CONVERT}"),
        _Held(
            _chain_bytes(plan),
            plan.output,
            "holding the fields that are inverted or read whole",
            f"save them {_CONVERT}",
        ),
        _Held(_whole_frames_bytes(plan), plan.output, "encoding it frame by frame", ""),
    ]
    fixed = sum(each.size for each in held) + besides
    largest = max(held, key=lambda each: each.size)
    if largest.size > least + besides:
        require_memory(largest.path, largest.cause, fixed + least, memory, largest.remedy)
    require_memory(plan.output, work, fixed + least, memory)
    return memory - OVERHEAD - fixed


def _whole_frames_bytes(plan: Plan) -> int:
    """A video or a sequence is encoded while the next frame is computed."""
    if not is_written_in_order(plan.result, plan.output):
        return 0
    return 2 * plan.result.frame_bytes + format_named(plan.output).encoding_bytes(one_frame(plan.result))


def _frame_bytes(plan: Plan) -> int:
    source = plan.source
    if source.by_region and source.frame_bytes <= MAX_CONVERTED_BYTES:  # converted whole, beside the frame before it
        return source.frame_bytes * (2 + (source.frame_count > 1))
    return source.loading_bytes


def _chain_bytes(plan: Plan) -> int:
    libraries = _TORCH_BYTES if any(file.format == "PyTorch tensor" for file in plan.transforms.files) else 0
    arrays = sum(map(bytes_of, filter(is_held_whole, arrays_of(plan.chain))))
    return libraries + arrays + sum(step.nbytes for step in plan.chain)


def _repeats_positions(plan: Plan) -> bool:
    return plan.source.frame_count > 1 and any(step.point_bytes for step in plan.chain)


def _region_bytes(plan: Plan, piece: int) -> int:
    ndim = plan.source.grid.ndim
    side = max(round((_STRETCH * piece) ** (1 / ndim)), 2 * LEAST_SIDE)
    return max(64 * piece, source_bytes(plan, tuple(min(side, size) for size in plan.source.grid.shape)))


def _thread_bytes(plan: Plan, tile_points: int, piece: int, chunk: int) -> int:
    pixel = plan.result.channels * plan.result.dtype.itemsize
    point = _SORTING_BYTES + 2 * pixel + sum(step.point_bytes for step in plan.chain)
    sampling = piece * point + 2 * _region_bytes(plan, piece) + max(MAPPED_BYTES, 3 * chunk)
    return tile_points * pixel + max(sampling, 4 * tile_points * pixel)  # or encoding it, or halving it for a pyramid


def _chunk_bytes(plan: Plan) -> int:
    """The most that is decoded at once: a chunk of the input or of a field, for each of its channels."""
    arrays = arrays_of(plan.chain)
    if plan.source.by_region:
        arrays.append(next(plan.source.frames()))
    return max(map(chunk_bytes, arrays), default=0)


def share_freed_memory() -> None:
    """glibc keeps what each thread frees for that thread, and large chunks leave gaps in its heap.

    Either adds up to more than the work itself. These settings last as long as the process.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 12 * MEBIBYTE)
        mallopt(_M_TRIM_THRESHOLD, 24 * MEBIBYTE)
