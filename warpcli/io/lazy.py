"""Reading boxes of a large array while little of it stays in memory."""

import mmap
from collections.abc import Hashable, Iterable, Iterator
from functools import partial
from itertools import product
from math import prod
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.lib.array_utils import byte_bounds

from warpcli.caching import Cache, cached_property
from warpcli.geometry.grid import Pixels, WrappedPixels
from warpcli.geometry.tiles import Box, box_shape, compact, whole, within
from warpcli.limits import limits
from warpcli.records import record

_HUGE_PAGE = 1 << 21  # touching one byte of a file may map this much around it
MAPPED_BYTES = limits().mapped_span_bytes + 2 * _HUGE_PAGE  # the most that one read leaves mapped at a time
_LEAST_BLOCK_BYTES = 1 << 18  # smaller chunks are fetched several at a time
_LEAST_BLOCKS = 12  # a cache must hold: a box may touch eight, and its neighbour four more


@runtime_checkable
class Chunked(Protocol):
    """Pixels that are decoded a chunk at a time."""

    @property
    def chunks(self) -> tuple[int, ...]: ...

    @property
    def chunk_bytes(self) -> int: ...


def whole_frames(frames: Iterable[Pixels], most_bytes: int) -> Iterator[Pixels]:
    """Yield the frames. Chunks that span several are decoded once, as far as those fit in `most_bytes`."""
    held: dict[Hashable, np.ndarray] = {}
    for frame in frames:
        read = getattr(frame, "read_with_following", None)
        yield read(held, most_bytes) if read else frame[...]
        del frame, read  # its memory goes to the next


def chunk_bytes(pixels: Pixels) -> int:
    """What is decoded to give one pixel; 0 if they are not in chunks."""
    return pixels.chunk_bytes if not isinstance(pixels, np.ndarray) and isinstance(pixels, Chunked) else 0


def _mapping_of(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def is_in_memory(pixels: Pixels) -> bool:
    return isinstance(pixels, np.ndarray) and _mapping_of(pixels) is None


def copy_out(view: np.ndarray) -> np.ndarray:
    """A copy of any view. If that is of a mapped file, its pages leave the process again: they count as its memory."""
    result = np.empty_like(view)
    mapping = _mapping_of(view)
    if mapping is None or not view.size or not hasattr(mapping, "madvise"):
        result[...] = view
    else:
        _copy_and_release(view, result, mapping, byte_bounds(np.frombuffer(mapping, np.uint8))[0])
    return result


def copied_if_asked(values: np.ndarray) -> np.ndarray:
    """Return a mapped array as a copy if it is within the limit for that."""
    return values if values.nbytes > limits().copied_file_bytes or is_in_memory(values) else copy_out(values)


def read_box(pixels: Pixels, box: Any) -> np.ndarray:
    """Return a box of them, and leave no pages of a mapped file in memory."""
    values = pixels[box]
    return values if is_in_memory(values) else copy_out(values)


def _copy_and_release(view: np.ndarray, result: np.ndarray, mapping: mmap.mmap, address: int) -> None:
    low, high = byte_bounds(view)
    if high - low > limits().mapped_span_bytes:
        axis = max(range(view.ndim), key=lambda axis: abs(view.strides[axis]) * (view.shape[axis] > 1))
        view, result = view.swapaxes(0, axis), result.swapaxes(0, axis)
        step = max(1, limits().mapped_span_bytes // abs(view.strides[0]))
        for start in range(0, len(view), step):
            _copy_and_release(view[start : start + step], result[start : start + step], mapping, address)
        return
    result[...] = view
    start = max(0, (low - _HUGE_PAGE - address) // mmap.PAGESIZE * mmap.PAGESIZE)
    mapping.madvise(mmap.MADV_DONTNEED, start, high + _HUGE_PAGE - address - start)


class BlockCache(Cache[np.ndarray]):
    decoded = 0  # bytes of chunks that its users have unpacked


@record
class Regions(WrappedPixels):
    """Pixels that are not in memory. A box of them comes as a new array, and only `cache` holds on to anything."""

    cache: BlockCache

    @cached_property
    def _block(self) -> tuple[int, ...] | None:
        """What is decoded and kept at a time: a few small chunks, one, or a part of one that would crowd the cache."""
        if not isinstance(self.pixels, Chunked):
            return None
        shape = self.shape[:-1]
        pixel = self.shape[-1] * self.dtype.itemsize
        block = list(map(min, compact(shape, _LEAST_BLOCK_BYTES // pixel, self.pixels.chunks[:-1]), shape))
        while max(block) > 1 and prod(block) * pixel > max(self.cache.limit // _LEAST_BLOCKS, _LEAST_BLOCK_BYTES):
            block[block.index(max(block))] = -(-max(block) // 2)
        return tuple(block)

    def __getitem__(self, box: Any, /) -> np.ndarray:
        if self._block and _is_box(box, len(self._block)):
            return self._from_blocks(box, self._block)
        return read_box(self.pixels, box)

    def _from_blocks(self, box: Box, block: tuple[int, ...]) -> np.ndarray:
        result = np.empty((*box_shape(box), self.shape[-1]), self.dtype)
        firsts = (range(side.start // n * n, side.stop, n) for side, n in zip(box, block, strict=True))
        for first in product(*firsts):
            held = _overlap(tuple(slice(a, a + n) for a, n in zip(first, block, strict=True)), whole(self.shape[:-1]))
            size = prod(box_shape(held)) * self.shape[-1] * self.dtype.itemsize
            key: Any = self.pixels, first
            values = self.cache.get(key, partial(self._decode, held), size)
            shared = _overlap(held, box)
            result[within(shared, box)] = values[within(shared, held)]
        return result

    def _decode(self, box: Box) -> np.ndarray:
        values = self.pixels[box]
        self.cache.decoded += max(values.nbytes, chunk_bytes(self.pixels))
        return values


def _is_box(key: Any, ndim: int) -> bool:
    if not isinstance(key, tuple) or len(key) != ndim:
        return False
    return all(isinstance(side, slice) and None not in (side.start, side.stop) and not side.step for side in key)


def _overlap(first: Box, second: Box) -> Box:
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
