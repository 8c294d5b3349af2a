"""The sink for an output that is larger than memory, and is not a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path

import numpy as np

from warpcli.engine.budget import require_memory
from warpcli.engine.sinks import Execute, FileTarget, Pass, Sink, Tile, takes_tiles, within_limit
from warpcli.geometry.tiles import cut, tile_count, whole
from warpcli.io.commit import begin_privately
from warpcli.io.files import Outputs
from warpcli.io.images import format_named, write_image
from warpcli.io.images.image import Image
from warpcli.io.images.raw import RawArray
from warpcli.io.images.raw_output import RawOutput, tile_of_rows
from warpcli.io.lazy import BlockCache, Regions
from warpcli.io.temporaries import temporary_for
from warpcli.limits import limits
from warpcli.records import replace

_SCRATCH_HEADER = bytes(4096)  # so that no values can look like gzip's signature


class FileSink(Sink):
    """Tiles go into an uncompressed file: the output itself, or one that its format's writer then reads."""

    def __init__(self, image: Image, path: Path, memory: int) -> None:
        super().__init__(image, path)
        tile_bytes = int(np.clip(memory // 48, *limits().file_tile_bytes))
        pixel_bytes = max(2, image.channels * image.dtype.itemsize)
        self._tile = tile_of_rows(image.grid.shape, max(1, tile_bytes // pixel_bytes))
        self._count = tile_count(image.grid.shape, self._tile)
        self.tile_points = prod(map(min, self._tile, image.grid.shape))
        self.tile_count = within_limit(self._count * image.frame_count, image, path)
        if not takes_tiles(path):
            encoding = format_named(path).encoding_bytes(image)
            require_memory(path, "encoding it", encoding, memory, "write Zarr, .npy or .nii")

    @contextmanager
    def open(self, outputs: Outputs) -> Iterator[None]:
        image = self.image
        with outputs.writing(self.path) as temporary:
            if takes_tiles(self.path):
                self._file = format_named(self.path).module.allocate(image, temporary)
                yield
                return
            with temporary_for(self.path, ".raw") as scratch:
                begin_privately(self.path, scratch)
                self._file = RawOutput.create(scratch, _SCRATCH_HEADER, image, image.dtype, planar=False)
                yield
                write_image(replace(image, frames=self._frames_written), self.path, outputs)

    def _frames_written(self) -> Iterator[Regions]:
        file, image = self._file, self.image
        shape = (*image.grid.shape, image.channels)
        array = RawArray(file.path, "a scratch file", file.offset, file.stored, shape, image.frame_count)
        return (Regions(frame, BlockCache(0)) for frame in array.frames())

    def write(self, execute: Execute) -> None:
        frames = range(self.image.frame_count)
        every = (Tile(frame, box) for frame in frames for box in cut(whole(self.image.grid.shape), self._tile))
        execute(Pass(FileTarget(self._file.write, self.image.channels, self.image.dtype), every, self._count))
