"""Arrays stored as plain bytes after a header, in a file that may be gzipped: NIfTI, MGH, .npy and PFM."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels
from warpcli.io.files import check_size, reading
from warpcli.io.head_start import take_head_start
from warpcli.io.inflating import INFLATE_BYTES, inflated_whole, is_gzipped, open_inflated, read_into
from warpcli.io.lazy import copied_if_asked, copy_out
from warpcli.io.mapped import map_file
from warpcli.records import record

MAX_DEFLATE_RATIO = 1032  # a match of 258 bytes in two bits
SLAB_BYTES = 1 << 23
MAX_CONVERTED_BYTES = 1 << 23  # a larger mapped frame is swapped or scaled one box at a time


def refuse_pipe(path: Path) -> None:
    """Refuse a pipe or a device, since readers open a file more than once."""
    if not path.is_file() and not path.is_dir() and path.exists():
        raise WarpError(f"{path}: it is a pipe or a device. Save it to a file first.")


def leading_bytes(path: Path, count: int) -> bytes:
    refuse_pipe(path)
    with open_inflated(path) as file:
        return file.read(count)


def check_claim(path: Path, claimed: int, *, deflated: bool = False, ratio: int = 1) -> None:
    """Refuse a header that describes more bytes than the file can hold."""
    size = path.stat().st_size
    if claimed > size * (MAX_DEFLATE_RATIO if deflated else ratio):
        raise WarpError(
            f"{path}: its header describes {claimed} bytes, more than its {size} can hold. It is damaged or cut short."
        )


def slabs(pixels: Pixels) -> Iterator[np.ndarray]:
    """Yield the values in C order and little-endian, a few megabytes at a time."""
    step = max(1, SLAB_BYTES // (prod(pixels.shape[1:]) * pixels.dtype.itemsize))
    for start in range(0, pixels.shape[0], step):
        yield np.ascontiguousarray(pixels[start : start + step], pixels.dtype.newbyteorder("<"))


@record(eq=True)
class Encoding:
    """How a file holds the bytes of its values."""

    open: Callable[[Path], AbstractContextManager[Any]] | None = None  # gives them decoded; None if they lie plain
    ratio: int = 1  # the most bytes that one byte of the file can stand for


PLAIN = Encoding()
GZIPPED = Encoding(open_inflated, MAX_DEFLATE_RATIO)


@record(eq=True)
class RawArray:
    """`count` C-ordered frames of `shape`, one after another from byte `offset`."""

    path: Path
    kind: str  # for messages: "a NIfTI file"
    offset: int
    stored: np.dtype
    shape: tuple[int, ...]
    count: int = 1
    scaling: tuple[float, float] | None = None  # slope and intercept
    encoding: Encoding | None = None  # where a header states it; otherwise the file's first bytes tell

    def __post_init__(self) -> None:
        with reading(self.path, self.kind):
            encoding = self._encoding
            # A mapped file takes no memory, so only its sides are limited.
            check_size(self.path, self.shape[::-1], self.dtype.itemsize if encoding.open else 0)
            check_claim(self.path, self.offset + self.count * self.frame_bytes, ratio=encoding.ratio)

    @property
    def _encoding(self) -> Encoding:
        return self.encoding or (GZIPPED if is_gzipped(self.path) else PLAIN)

    @property
    def mapped(self) -> bool:
        return self._encoding.open is None

    @property
    def frame_bytes(self) -> int:
        return prod(self.shape) * self.stored.itemsize

    @property
    def dtype(self) -> np.dtype:
        """The type of the frames: the stored one in native order or, once scaled, a float that can hold it."""
        return np.promote_types(self.stored, np.float32) if self.scaling else self.stored.newbyteorder("=")

    def frames(self) -> Iterator[Pixels]:
        with reading(self.path, self.kind):
            yield from self._mapped_frames() if self.mapped else self._inflated_frames()

    def whole(self) -> np.ndarray:
        (frame,) = self.frames()
        return frame[...]

    def _mapped_frames(self) -> Iterator[Pixels]:
        # One mapping for each frame, so that the pages of earlier frames leave the process.
        for index in range(self.count):
            frame = map_file(self.path, self.stored, self.offset + index * self.frame_bytes, self.shape)
            frame = copied_if_asked(frame)
            if self.frame_bytes > MAX_CONVERTED_BYTES and not self._is_ready(frame):
                yield _ConvertedOnRead(self, frame)
            else:
                yield self.convert(frame)

    def _inflated_frames(self) -> Iterator[np.ndarray]:
        assert self._encoding.open
        content = take_head_start(inflated_whole, self.path) if self.count == 1 and self.encoding is None else None
        if content is not None and len(content) >= self.offset + self.frame_bytes:
            yield self.convert(np.frombuffer(content, self.stored, prod(self.shape), self.offset).reshape(self.shape))
            return
        with self._encoding.open(self.path) as file:
            file.seek(self.offset)
            for index in range(self.count):
                yield self.convert(self._inflate_frame(file, last=index == self.count - 1))

    def _inflate_frame(self, file: Any, last: bool) -> np.ndarray:
        frame = np.empty(self.frame_bytes, np.uint8)
        read_into(file, frame.data)
        while last and file.read(INFLATE_BYTES):  # the checksum is compared only at the end of the stream
            pass
        return frame.view(self.stored).reshape(self.shape)

    def _is_ready(self, values: np.ndarray) -> bool:
        return not self.scaling and values.dtype.isnative and values.flags.aligned

    def convert(self, values: np.ndarray) -> np.ndarray:
        """Return stored values as `dtype`."""
        if self._is_ready(values):
            return values
        if not self.scaling:
            return values.astype(self.dtype)
        return scaled(values, *self.scaling)


def scaled(values: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Return stored values as the floats that they stand for."""
    source = values.reshape(-1)
    result = np.empty(values.size, np.promote_types(values.dtype, np.float32))
    step = 1 << 16  # scale in float64, without a float64 copy of the whole
    with np.errstate(all="ignore"):
        for start in range(0, values.size, step):
            result[start : start + step] = source[start : start + step] * np.float64(slope) + intercept
    return result.reshape(values.shape)


class _ConvertedOnRead:
    def __init__(self, source: RawArray, mapped: np.ndarray) -> None:
        self._source = source
        self._mapped = mapped
        self.shape = mapped.shape
        self.dtype = source.dtype

    def __getitem__(self, box: Any, /) -> np.ndarray:
        return self._source.convert(copy_out(np.asarray(self._mapped[box])))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)
