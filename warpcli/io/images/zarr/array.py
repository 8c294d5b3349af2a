"""One Zarr array in a local folder, of format 2 or 3, seen with its axes in any order."""

import os
import warnings
from collections.abc import Hashable, Iterable
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import WarpError, require
from warpcli.io.files import check_size, reading
from warpcli.io.stores import is_pickled
from warpcli.records import record, replace

KIND = "Zarr"
_LEAST_READ = 1 << 22  # bytes, as each call of zarr takes as long as decoding a small frame


class DamagedChunk(WarpError):
    """Trying again would not help."""


def local_store(folder: Path, *, read_only: bool) -> Any:
    """Return the store of a folder. Given a string, zarr would take some names for URLs."""
    return require("zarr.storage", "zarr", f"{folder}: a Zarr store").LocalStore(folder.absolute(), read_only=read_only)


def open_array(folder: Path, *, writable: bool = False) -> Any:
    store = local_store(folder, read_only=not writable)
    import zarr

    with warnings.catch_warnings(action="ignore"):  # about codecs and types that are not yet in Zarr's specification
        return zarr.open_array(store, mode="r+" if writable else "r")


def open_numbers(folder: Path) -> Any:
    """Return a user's array, if it is finished and holds plain numbers."""
    with reading(folder, KIND):
        if is_pickled(folder):
            raise WarpError(f"{folder}: its chunks are Python pickles, which are never loaded. Use another codec.")
        array = open_array(folder)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8 or not array.shape:
        raise WarpError(f"{folder}: it holds {array.dtype} {array.shape}, not an array of integers or floats.")
    check_size(folder, array.shape, 0)
    check_size(folder, array.chunks, array.dtype.itemsize)
    return array


@record
class ZarrView:
    """`Pixels` that are decoded when they are indexed."""

    path: Path
    array: Any
    axes: tuple[int | None, ...]  # for each of ours, the array's; None for a new one of length 1
    at: tuple[int, ...] = ()  # the index on each of the array's other axes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(1 if axis is None else self.array.shape[axis] for axis in self.axes)

    @property
    def chunks(self) -> tuple[int, ...]:
        return tuple(1 if axis is None else self.array.chunks[axis] for axis in self.axes)

    @property
    def chunk_bytes(self) -> int:
        """What is decoded to give one pixel with all its channels."""
        return prod(self.array.chunks) * -(-self.shape[-1] // self.chunks[-1]) * self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.axes)

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype.newbyteorder("=")

    def transpose(self, order: Iterable[int]) -> "ZarrView":
        return replace(self, axes=tuple(self.axes[axis] for axis in order))

    @property
    def T(self) -> "ZarrView":
        return replace(self, axes=self.axes[::-1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)

    def __getitem__(self, box: Any, /) -> np.ndarray:
        if box is ...:
            box = ()
        elif not isinstance(box, tuple):
            box = (box,)
        if box and isinstance(box[0], int):
            return self[slice(box[0], box[0] + 1 or None), *box[1:]][0]
        if not all(isinstance(side, slice) and (side.step or 1) > 0 for side in box):
            return self[...][box]
        key, order = self._selection(box)
        self._check_files(box)
        try:
            values = self.array[key]
        except MemoryError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise WarpError(f"{error.filename or self.path}: {error.strerror}.") from error
            cause = " ".join(str(error).split())[:200] or type(error).__name__
            raise DamagedChunk(f"{self.path}: one of its chunks is damaged or cut short ({cause}).") from error
        new = tuple(ours for ours, axis in enumerate(self.axes) if axis is None)
        return np.expand_dims(values.transpose(order), new).astype(self.dtype, copy=False)

    def read_with_following(self, held: dict[Hashable, np.ndarray], most_bytes: int) -> np.ndarray:
        """Return all of a frame. Those that share its chunks are decoded with it, and wait in `held`."""
        others = [axis for axis in range(self.array.ndim) if axis not in self.axes]
        place = max((place for place, axis in enumerate(others) if self.array.shape[axis] > 1), default=None)
        if place is None:
            return self[...]
        if self.at not in held:
            held.clear()
            axis = others[place]
            first = self.at[place]
            frame_bytes = prod(self.shape) * self.dtype.itemsize
            depth = self.array.chunks[axis] * max(1, _LEAST_READ // (self.array.chunks[axis] * frame_bytes))
            count = max(1, min(depth - first % depth, most_bytes // frame_bytes))
            before, after = self.at[:place], self.at[place + 1 :]
            frames = replace(self, axes=(axis, *self.axes), at=before + after)[first : first + count]
            held.update({(*before, first + number, *after): frame for number, frame in enumerate(frames)})
        return held.pop(self.at)

    def __setitem__(self, box: tuple[slice, ...], values: np.ndarray) -> None:
        key, order = self._selection(box)
        new = tuple(ours for ours, axis in enumerate(self.axes) if axis is None)
        self.array[key] = values.squeeze(new).transpose(np.argsort(order).tolist())

    def _selection(self, box: tuple[slice, ...]) -> tuple[tuple[Any, ...], list[int]]:
        """Return the index into the array, and the order in which we see the axes that it leaves."""
        sides = dict(zip(self.axes, box, strict=False))
        seen = [axis for axis in self.axes if axis is not None]
        at = iter(self.at)
        key = tuple(sides.get(axis, slice(None)) if axis in seen else next(at) for axis in range(self.array.ndim))
        return key, [sorted(seen).index(axis) for axis in seen]

    def chunk_files(self, box: tuple[slice, ...]) -> list[Path]:
        """Return the names of the chunks or shards that a box touches, whether or not they exist."""
        key, _ = self._selection(box)
        array = self.array
        spans = []
        for side, size, step in zip(key, array.shape, array.shards or array.chunks, strict=True):
            start, stop, _ = side.indices(size) if isinstance(side, slice) else (side, side + 1, 1)
            spans.append(range(start // step, -(-stop // step)))
        return [array.store.root / array.metadata.encode_chunk_key(index) for index in product(*spans)]

    def _check_files(self, box: tuple[slice, ...]) -> None:
        """Refuse an empty shard or a broken link, which zarr takes for a chunk that holds only the fill."""
        for file in self.chunk_files(box):
            if os.path.lexists(file) and not (file.exists() and file.stat().st_size):
                problem = "empty" if file.exists() else "a link to a file that is not there"
                raise DamagedChunk(f"{file}: this chunk is {problem}. Fetch or copy the store again.")
