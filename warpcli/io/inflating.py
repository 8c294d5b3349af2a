"""Gzipped files. One core alone can inflate a field, and that is most of a job's time, so it starts before the rest.

This module imports nothing heavy, since the command uses it while it imports everything else.
"""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

GZIP_SIGNATURE = b"\x1f\x8b"
INFLATE_BYTES = 1 << 20  # gzip files read into a temporary as large as the request, so ask for little at a time
MOST_BYTES_AHEAD = 1 << 28  # nothing has checked the file yet, or asked whether there is room


def is_gzipped(path: Path) -> bool:
    with path.open("rb", buffering=0) as file:
        return file.read(2) == GZIP_SIGNATURE


@contextmanager
def open_inflated(path: Path) -> Iterator[Any]:
    """The file's bytes, after gunzip if they need it."""
    with path.open("rb") as file:
        if file.peek(2)[:2] == GZIP_SIGNATURE:
            from isal import igzip

            with igzip.IGzipFile(fileobj=file) as inflated:
                yield inflated
        else:
            yield file


def read_into(file: Any, target: memoryview) -> None:
    for start in range(0, len(target), INFLATE_BYTES):
        piece = target[start : start + INFLATE_BYTES]
        if file.readinto(piece) < len(piece):
            raise EOFError("it holds fewer values than its header describes")


def inflated_whole(path: Path) -> memoryview | None:
    """Return all of a gzipped file's bytes for a `head_start`, unless it is large or unusual."""
    if not is_gzipped(path):
        return None
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        size = int.from_bytes(file.read(4), "little")  # too small if the file has several parts, or over 4 GiB
    if not path.stat().st_size // 2 < size <= MOST_BYTES_AHEAD:
        return None
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # as NumPy does for a large array, where the system has huge pages
        memory.madvise(mmap.MADV_HUGEPAGE)
    with open_inflated(path) as file:
        read_into(file, memoryview(memory))
        return None if file.read(1) else memoryview(memory)  # reaching the end compares the checksum
