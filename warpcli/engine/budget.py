"""Sharing out a limit on the memory of the whole process."""

import ctypes
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from warpcli.engine.plan import Plan
from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels, bytes_of
from warpcli.geometry.steps import Field, InverseField
from warpcli.io.files import reading
from warpcli.io.images.nifti.header import is_nifti, read_header, stored_array
from warpcli.io.images.npy import read_npy_header
from warpcli.io.images.raw import MAX_CONVERTED_BYTES
from warpcli.io.images.zarr.array import ZarrView
from warpcli.io.images.zarr.ome import ZarrMetadata
from warpcli.io.lazy import MAPPED_BYTES, is_in_memory
from warpcli.io.transforms import TransformSpec
from warpcli.ops.sampling.source import LEAST_SIDE, held_bytes

MEBIBYTE = 1 << 20
OVERHEAD = 96 * MEBIBYTE  # Python, its libraries, and what the allocator keeps back
_TORCH_BYTES = 512 * MEBIBYTE  # which reading a .pt file imports
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *([kmgt])i?b?|(\d+) *b?")
_PIECES = [1 << bits for bits in range(18, 13, -1)]  # points that are sampled at once, from the fastest down
_SMALL_FIELD_BYTES = 4 * MEBIBYTE  # is held whole
_STRETCH = 8  # however a piece near to a cube is turned, it reads at most this many times its own size
_CACHE_BYTES_A_THREAD = 512 * MEBIBYTE  # more gains nothing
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
    weighted = plan.sampling.alpha_weighted and plan.sampling.mode == "bspline"  # and so premultiplied in float64
    stored, dtype = (np.dtype(float),) * 2 if weighted else (plan.source.dtype, plan.result.dtype)
    return held_bytes((*shape, plan.source.channels), stored, plan.sampling, dtype)


@dataclass(frozen=True)
class Budget:
    threads: int
    piece: int  # points that a thread samples at once
    region: int  # bytes of the input or of a field that it holds for them
    cache: int  # bytes of decoded chunks, for all threads
    spare: int  # bytes that are left with no cache

    @classmethod
    def of(
        cls,
        plan: Plan,
        memory: int,
        tile_points: int,
        threads: int,
        besides: int = 0,
        work: str = "the work on one tile",
    ) -> "Budget":
        """As many threads as fit, with room for chunks to be decoded once and used by several tiles."""
        held, chunk = _held(plan), _chunk_bytes(plan)
        fixed = sum(held.values()) + besides
        pieces = [min(piece, tile_points) for piece in _PIECES]
        costs = {piece: _thread_bytes(plan, tile_points, piece, chunk) for piece in pieces}
        least, largest = min(costs.values()), max(held, key=held.__getitem__)
        if held[largest] > least + besides:
            require_memory(largest[0], largest[1], fixed + least, memory, largest[2])
        require_memory(plan.output, work, fixed + least, memory)
        room = memory - OVERHEAD - fixed
        for_threads = min(room, max(2 * room // 5, 3 * least // 2)) if chunk else room
        choices = ((count, piece) for count in range(threads, 0, -1) for piece in pieces[: 3 if count > 1 else None])
        count, piece = next((count, piece) for count, piece in choices if count * costs[piece] <= for_threads)
        region, spare = _region_bytes(plan, piece), (room - count * costs[piece]) * 4 // 5  # freed blocks leave gaps
        return cls(count, piece, region, min(spare, (1 + count) * _CACHE_BYTES_A_THREAD), spare)


def _held(plan: Plan) -> dict[tuple[Path, str, str], int]:
    """What stays in memory throughout, each with its file, and the cause and remedy for a message."""
    source = plan.source
    fields = _TORCH_BYTES * any(file.format == "PyTorch tensor" for file in plan.transforms.files)
    for step in plan.chain:
        if isinstance(step, InverseField):  # with a table of first guesses
            fields += bytes_of(step.field.values) + 10 * prod(step.field.grid.size)
        elif isinstance(step, Field) and is_held_whole(step.values):
            fields += bytes_of(step.values)
    # A decoder holds the frame twice, and the frame before it may not have gone yet.
    frames = source.frame_bytes * (2 + (source.frame_count > 1))
    if source.by_region:
        frames = frames * (source.frame_bytes <= MAX_CONVERTED_BYTES)
    return {
        (source.path, "it is decoded whole, which", f"save it {_CONVERT}"): frames,
        (plan.output, "holding the fields that are inverted or read whole", f"save them {_CONVERT}"): fields,
    }


def _region_bytes(plan: Plan, piece: int) -> int:
    ndim = plan.source.grid.ndim
    side = max(round((_STRETCH * piece) ** (1 / ndim)), 2 * LEAST_SIDE)
    return max(64 * piece, source_bytes(plan, tuple(min(side, size) for size in plan.source.grid.shape)))


def _thread_bytes(plan: Plan, tile_points: int, piece: int, chunk: int) -> int:
    pixel = plan.result.channels * plan.result.dtype.itemsize
    fields = [step for step in plan.chain if isinstance(step, Field | InverseField)]
    # To sort scattered points takes 80 bytes for each. A field gives them vectors and positions, or solves for those.
    point = 80 + 2 * pixel + sum(48 if isinstance(step, Field) else 200 for step in fields)
    sampling = piece * point + 2 * _region_bytes(plan, piece) + max(MAPPED_BYTES, 3 * chunk)
    return tile_points * pixel + max(sampling, 4 * tile_points * pixel)  # or encoding it, or halving it for a pyramid


def _chunk_bytes(plan: Plan) -> int:
    """The most that is decoded at once: a chunk of the input or of a field, for each of its channels."""
    arrays = [step.values for step in plan.chain if isinstance(step, Field)]
    arrays += [next(plan.source.frames())] if isinstance(plan.source.metadata, ZarrMetadata) else []
    return max((array.chunk_bytes for array in arrays if isinstance(array, ZarrView)), default=0)


def share_freed_memory() -> None:
    """glibc keeps what each thread frees for that thread, and large chunks leave gaps in its heap.

    Either adds up to more than the work itself. These settings last as long as the process.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 12 * MEBIBYTE)
        mallopt(_M_TRIM_THRESHOLD, 24 * MEBIBYTE)
