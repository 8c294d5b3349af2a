"""The ways in which NRRD and MetaImage store values after a header."""

import bz2
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import igzip, isal_zlib

from warpcli.io.images.raw import MAX_DEFLATE_RATIO, Encoding
from warpcli.io.inflating import INFLATE_BYTES

_MAX_BZIP2_RATIO = 2_000_000  # a block of under 30 bytes can stand for 46 MB
_MAX_TEXT_RATIO = 4  # a digit and a space can stand for a double
_ZLIB_OR_GZIP = 32 + isal_zlib.MAX_WBITS


def gzip_from(start: int) -> Encoding:
    return Encoding(partial(_decoded, start, lambda file: igzip.IGzipFile(fileobj=file)), MAX_DEFLATE_RATIO)


def zlib_from(start: int) -> Encoding:
    return Encoding(partial(_decoded, start, lambda file: io.BufferedReader(_ZlibStream(file))), MAX_DEFLATE_RATIO)


def bzip2_from(start: int) -> Encoding:
    return Encoding(partial(_decoded, start, bz2.BZ2File), _MAX_BZIP2_RATIO)


def text_from(start: int, dtype: np.dtype) -> Encoding:
    return Encoding(partial(_decoded, start, partial(_parsed, dtype)), _MAX_TEXT_RATIO)


@contextmanager
def _decoded(start: int, decoder: Callable[[BinaryIO], Any], path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        file.seek(start)
        with decoder(file) as stream:
            yield stream


@np.errstate(over="ignore")
def _parsed(dtype: np.dtype, file: BinaryIO) -> io.BytesIO:
    values = io.BytesIO()
    rest = b""
    while text := file.read(INFLATE_BYTES):
        *words, rest = (rest + text.replace(b",", b" ") + b"|").split()  # the last word may go on in the next piece
        rest = rest.removesuffix(b"|")
        values.write(np.array(words, dtype).data)
    values.write(np.array(rest.split(), dtype).data)
    return values


class _ZlibStream(io.RawIOBase):
    """zlib has no file object of its own. This one is read from its start, and only forwards."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._inflater = isal_zlib.decompressobj(_ZLIB_OR_GZIP)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        assert offset == 0
        return 0

    def readinto(self, buffer: Any) -> int:
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(INFLATE_BYTES)
            if data := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._inflater.eof:
                raise EOFError("its compressed values end too soon")
        return 0
