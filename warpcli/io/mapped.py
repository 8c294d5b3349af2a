"""Arrays that are mapped from files. If such a file is cut short, reading it gives zeros and not a crash."""

import mmap
from collections import Counter
from math import prod
from pathlib import Path

import numpy as np

from warpcli import _native

_open: dict[int, Path] = {}  # by address
_failed = Counter[Path]()  # among those that have been closed


class _GuardedMapping(mmap.mmap):
    address = 0

    def guard(self, path: Path) -> None:
        self.address = _native.address_of(self)
        _native.guard_mapping(self.address, len(self))
        _open[self.address] = path

    def __del__(self) -> None:
        if self.address:
            path = _open.pop(self.address)
            if _native.has_faulted(self.address):
                _failed[path] += 1
            _native.forget_mapping(self.address)


def map_file(path: Path, dtype: np.dtype, offset: int, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only array of the values that start `offset` bytes into the file."""
    skipped = offset % mmap.ALLOCATIONGRANULARITY
    length = skipped + prod(shape) * dtype.itemsize
    with path.open("rb") as file:
        mapping = _GuardedMapping(file.fileno(), length, access=mmap.ACCESS_READ, offset=offset - skipped)
    mapping.guard(path)
    return np.ndarray(shape, dtype, mapping, skipped)


def failed_reads(path: Path) -> int:
    """How many mappings of the file have given zeros in place of its values."""
    return _failed[path] + sum(_native.has_faulted(address) for address, each in _open.copy().items() if each == path)
