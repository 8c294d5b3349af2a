"""Where the tiles of one output go, and how they become that output."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np

from warpcli.engine.budget import MEBIBYTE, require_memory
from warpcli.engine.plan import Plan
from warpcli.engine.resume import Journal, fingerprint, partial_folder, resuming
from warpcli.errors import WarpError
from warpcli.geometry.grid import size_text
from warpcli.geometry.tiles import tile_count
from warpcli.io.files import Outputs, suffix
from warpcli.io.images import format_named, write_image
from warpcli.io.images.image import Image
from warpcli.io.images.raw import SLAB_BYTES, RawArray
from warpcli.io.images.raw_output import RawOutput, tile_of_rows
from warpcli.io.images.zarr.output import ZarrOutput
from warpcli.io.lazy import BlockCache, Regions
from warpcli.io.stores import STORE_SUFFIXES, check_replaceable
from warpcli.io.temporaries import temporary_for

IN_PLACE_SUFFIXES = (*STORE_SUFFIXES, ".npy", ".nii")  # take tiles in any order
MAX_TILES = 1 << 24
_FILE_TILE_BYTES = 2 * MEBIBYTE, 32 * MEBIBYTE  # the least and the most
_SCRATCH_HEADER = bytes(4096)  # so that no values can look like gzip's signature
TileWriter = ZarrOutput | RawOutput


class Destination:
    """Making one changes nothing on disk. `shapes` are those of a pyramid's levels, or only the image's own."""

    def __init__(self, plan: Plan, image: Image, path: Path, memory: int, *, blends: bool) -> None:
        self.plan, self.image, self.path = plan, image, path
        self._store: ZarrOutput | None = None
        if suffix(path) in STORE_SUFFIXES:
            self._store = ZarrOutput.of(image, path, blends=blends)
            self.tile, self.shapes = self._store.tile, self._store.shapes
        else:
            size = int(np.clip(memory // 48, *_FILE_TILE_BYTES))
            pixel = max(2, image.channels * image.dtype.itemsize)
            self.tile, self.shapes = tile_of_rows(image.grid.shape, max(1, size // pixel)), [image.grid.shape]
        self.counts = [tile_count(shape, self.tile) for shape in self.shapes]  # in a frame of each level
        self.tiles = sum(self.counts) * image.frame_count
        if self.tiles > MAX_TILES:
            raise WarpError(
                f"{path}: a result of {size_text(image.grid.size)} pixels is past the limit of {MAX_TILES} tiles. "
                "Give a smaller --reference."
            )
        if suffix(path) not in IN_PLACE_SUFFIXES:
            require_memory(path, "encoding it", encoder_bytes(image, path), memory, "write Zarr, .npy or .nii")

    @property
    def tile_points(self) -> int:
        return prod(map(min, self.tile, self.image.grid.shape))

    @contextmanager
    def open(self, outputs: Outputs) -> Iterator[tuple[TileWriter, Journal]]:
        """When the block ends well, the whole output is among `outputs`."""
        if self._store:
            with outputs.writing(self.path) as temporary, self._open_store(self._store, temporary) as opened:
                yield opened
        elif suffix(self.path) in IN_PLACE_SUFFIXES:
            with outputs.writing(self.path) as temporary:
                yield format_named(self.path).module.allocate(self.image, temporary), Journal(self.tiles)
        else:
            with outputs.writing(self.path), self._open_scratch(outputs) as scratch:
                yield scratch, Journal(self.tiles)

    @contextmanager
    def _open_store(self, store: ZarrOutput, temporary: Path) -> Iterator[tuple[TileWriter, Journal]]:
        name = fingerprint(self.plan, (self.path == self.plan.mask, store.levels, store.tile, store.dtype))
        store = replace(store, folder=partial_folder(self.path).absolute() / name)
        with resuming(self.path, name, self.tiles) as journal:
            if not journal.done:
                store.create()
            yield store, journal
            for torn in store.folder.rglob("*.partial"):  # the chunks that killed writers were at
                torn.unlink(missing_ok=True)
            check_replaceable(self.path)  # hours may have passed, and a refusal now still keeps the tiles
            store.folder.rename(temporary)

    @contextmanager
    def _open_scratch(self, outputs: Outputs) -> Iterator[RawOutput]:
        """A format that is written from start to end gets its values from a file that took the tiles."""
        image = self.image
        with temporary_for(self.path, ".raw") as path:
            yield (scratch := RawOutput.create(path, _SCRATCH_HEADER, image, image.dtype, planar=False))
            shape = (*image.grid.shape, image.channels)
            array = RawArray(path, "a scratch file", scratch.offset, scratch.stored, shape, image.frame_count)
            write_image(
                replace(image, frames=lambda: (Regions(frame, BlockCache(0)) for frame in array.frames())),
                self.path,
                outputs,
            )


def encoder_bytes(image: Image, path: Path) -> int:
    """What a format's writer holds at once: some slices of a volume, or else whole pictures, several times over."""
    format = format_named(path)
    volume = format.name in ("NIfTI", "MGH") and image.channels == 1
    if volume or (format.name == "TIFF" and image.grid.ndim == 3):
        return 4 * max(SLAB_BYTES, image.frame_bytes // image.grid.shape[0])
    return 4 * image.frame_bytes * (1 if format.name in ("NIfTI", "TIFF") else image.frame_count)
