"""A PNG's pixels, from libpng.

Most of libpng's time goes to zlib. So isal inflates all but the smallest pictures a strip at a time, and meanwhile
libpng undoes the row filters of the strip before, which it is given as a small PNG of stored blocks.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from isal import isal_zlib

from warpcli.io.files import library_log
from warpcli.io.images.png.chunks import IHDR, SIGNATURE, as_chunk
from warpcli.threads import parallel_map

_FEWEST_BYTES = 1 << 15  # of a picture that repays strips
_LEAST_STRIP_BYTES, _STRIP_BYTES = 1 << 17, 1 << 19
_USUAL_STRIPS = 8  # of a picture for which those sizes allow it, as the first and the last leave one thread idle
_FEWEST_ROWS = 4  # in a strip, as each repeats the row above it
_LIBPNG_ROWS = 4  # that it holds
_STRIPS_HELD = 8  # two on their way, in their several forms
_WIDEST_PIXEL = 8  # bytes
_HEADER_START = len(SIGNATURE) + 8
_HEADER_END = _HEADER_START + IHDR.size + 4


def decode_pixels(data: memoryview, channels: int) -> np.ndarray:
    """Return the pixels of a file that has, before its pixel data, only a header and perhaps a transparent colour."""
    width, height, depth, colour_type, *methods = IHDR.unpack_from(data, _HEADER_START)
    has_transparent_colour = data[_HEADER_END + 4 : _HEADER_END + 8] == b"tRNS"
    is_plain = depth >= 8 and not any(methods) and not has_transparent_colour
    if is_plain and _strip_rows(width * channels * depth // 8, height):
        with suppress(_Irregular):
            return _by_strips(_Inflater(data), (height, width, channels), depth, colour_type)
    return _decode_whole(data)


def working_bytes(width: int, height: int, pixel_bits: int) -> int:
    """Return the most that decoding holds, besides the file and the pixels."""
    row_bytes = width * pixel_bits // 8
    return _LIBPNG_ROWS * _WIDEST_PIXEL * width + _STRIPS_HELD * _strip_rows(row_bytes, height) * row_bytes


def _strip_rows(row_bytes: int, height: int) -> int:
    """Return how many rows a strip has, or 0 if the picture is better decoded whole."""
    if row_bytes * _FEWEST_ROWS > _STRIP_BYTES or row_bytes * height < _FEWEST_BYTES:
        return 0
    strip_bytes = min(max(row_bytes * height // _USUAL_STRIPS, _LEAST_STRIP_BYTES), _STRIP_BYTES)
    return min(max(strip_bytes // row_bytes, _FEWEST_ROWS), height)


class _Irregular(Exception):
    """The pixel data is not quite as it should be. libpng then judges the whole file, as it does a small one."""


def _decode_whole(data: Any) -> np.ndarray:
    from imagecodecs import png_decode

    with library_log("imagecodecs"):  # it warns of every interlaced file
        return png_decode(data)


def _by_strips(inflater: "_Inflater", shape: tuple[int, int, int], depth: int, colour_type: int) -> np.ndarray:
    height, *row_shape = shape
    rows = np.zeros((1 + height, *row_shape), f"uint{depth}")  # the filters take a black row to lie above the first
    count = _strip_rows(rows[0].nbytes, height)
    strips = [rows[above : above + 1 + count] for above in range(0, height, count)]
    sizes = [(len(strip) - 1) * (1 + rows[0].nbytes) for strip in strips]
    filtered = inflater.read(sizes[0])
    for strip, next_size in zip(strips[:-1], sizes[1:], strict=True):
        steps: list[Any] = [partial(inflater.read, next_size), partial(_unfilter, filtered, strip, colour_type)]
        filtered, _ = parallel_map(lambda step: step(), steps)
    _unfilter(filtered, strips[-1], colour_type)
    inflater.check_end()
    return rows[1:]


def _unfilter(filtered: bytes, strip: np.ndarray, colour_type: int) -> None:
    """Fill all but the first row of `strip`, which is the one above."""
    from imagecodecs import png_decode

    height, width, channels = strip.shape
    above = strip[0].astype(strip.dtype.newbyteorder(">")).tobytes()
    header = IHDR.pack(width, height, 8 * strip.itemsize, colour_type, 0, 0, 0)
    stored = zlib.compress(b"".join([b"\0", above, filtered]), level=0)
    chunks = as_chunk(b"IHDR", header), as_chunk(b"IDAT", stored), as_chunk(b"IEND")
    png_decode(b"".join([SIGNATURE, *chunks]), out=strip[..., 0] if channels == 1 else strip)


class _Inflater:
    """The filtered rows of a file, in order."""

    def __init__(self, data: memoryview) -> None:
        self._pieces = _deflated_pieces(data)
        self._stream = isal_zlib.decompressobj()

    def read(self, size: int) -> bytes:
        filtered = self._read_up_to(size)
        if len(filtered) < size:
            raise _Irregular
        return filtered

    def check_end(self) -> None:
        """Reaching the end compares the checksum."""
        if self._read_up_to(1) or not self._stream.eof:
            raise _Irregular

    def _read_up_to(self, size: int) -> bytes:
        parts = []
        while size and not self._stream.eof:
            piece = self._stream.unconsumed_tail or next(self._pieces, b"")
            try:
                parts.append(self._stream.decompress(piece, size))
            except isal_zlib.error:  # type: ignore[misc]
                raise _Irregular from None
            if not (piece or parts[-1]):
                break
            size -= len(parts[-1])
        return b"".join(parts)


def _deflated_pieces(data: memoryview) -> Iterator[bytes]:
    """Yield the pixel data in pieces of about a strip's size, however the file cuts it into chunks."""
    start = _HEADER_END
    gathered = bytearray()
    while data[start + 4 : start + 8] == b"IDAT":
        end = start + 8 + int.from_bytes(data[start : start + 4])
        if isal_zlib.crc32(data[start + 4 : end]).to_bytes(4) != data[end : end + 4]:
            raise _Irregular
        for first in range(start + 8, end, _STRIP_BYTES):
            gathered += data[first : min(first + _STRIP_BYTES, end)]
            if len(gathered) >= _STRIP_BYTES // 2:
                yield bytes(gathered)
                gathered.clear()
        start = end + 4
    yield bytes(gathered)
