"""Where the tiles of one output go, and how they become that output. Making a sink changes nothing on disk."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from warpcli.engine.plan import Plan
from warpcli.errors import WarpError
from warpcli.geometry.grid import size_text
from warpcli.geometry.tiles import TILE_POINTS, Box, box_shape, tiles
from warpcli.io.files import Outputs, suffix
from warpcli.io.images import format_named, write_image
from warpcli.io.images.image import Image
from warpcli.records import record, replace
from warpcli.threads import thread_count

MAX_TILES = 1 << 24
_TILES_A_THREAD = 32  # so that threads end together
_MOST_GROWTH = 4
_LARGEST_SLAB = 1 << 22  # points


class Tile(NamedTuple):
    frame: int
    box: Box
    level: int = 0  # of a pyramid
    number: int = 0  # in a journal


# Computes a box of a frame into an array, and says how many of its pixels have no known position.
FillBox = Callable[[int, Box, np.ndarray], int]


class Target(Protocol):
    def write(self, tile: Tile, fill: FillBox) -> int:
        """Returns what `fill` did. Writing a tile twice does no harm."""


class Pass(NamedTuple):
    """Tiles that may be written in any order."""

    target: Target
    tiles: Iterable[Tile]  # frame by frame
    per_frame: int
    record: Callable[[Tile, int], None] = lambda tile, unknown: None


# Writes the tiles of a pass, on this machine or on others.
Execute = Callable[[Pass], None]


class Sink(ABC):
    tile_points: int
    tile_count: int  # that are left to write, once it is open
    held_bytes = 0  # of memory, for as long as it is open

    def __init__(self, image: Image, path: Path) -> None:
        self.image = image
        self.path = path
        self.unknown_before: dict[int, int] = {}  # by frame, in the tiles that an interrupted run wrote

    @contextmanager
    def open(self, outputs: Outputs) -> Iterator[None]:
        """When the block ends well, the whole output is among `outputs`."""
        self._outputs = outputs
        yield

    @abstractmethod
    def write(self, execute: Execute) -> None: ...


class MemorySink(Sink):
    """Each frame is computed as the format's writer asks for it."""

    def __init__(self, image: Image, path: Path, tile_points: int) -> None:
        super().__init__(image, path)
        self._boxes = tiles(image.grid.shape, tile_points)
        self.tile_points = prod(box_shape(self._boxes[0]))
        self.tile_count = len(self._boxes) * image.frame_count

    def write(self, execute: Execute) -> None:
        def compute(frame: int) -> np.ndarray:
            pixels = np.empty((*self.image.grid.shape, self.image.channels), self.image.dtype)
            execute(Pass(_ArrayTarget(pixels), [Tile(frame, box) for box in self._boxes], len(self._boxes)))
            return pixels

        frames = range(self.image.frame_count)
        write_image(replace(self.image, frames=lambda: map(compute, frames)), self.path, self._outputs)


class ArraySink(Sink):
    """Frames go into an array of the caller's, which has a first axis for `frames`."""

    def __init__(self, image: Image, pixels: np.ndarray, frames: range, tile_points: int) -> None:
        super().__init__(image, Path())
        self._frames = dict(zip(frames, pixels, strict=True))
        self._boxes = tiles(image.grid.shape, tile_points)

    def write(self, execute: Execute) -> None:
        for frame, pixels in self._frames.items():
            execute(Pass(_ArrayTarget(pixels), [Tile(frame, box) for box in self._boxes], len(self._boxes)))


@record
class _ArrayTarget:
    pixels: np.ndarray

    def write(self, tile: Tile, fill: FillBox) -> int:
        return fill(tile.frame, tile.box, self.pixels[tile.box])


@record
class FileTarget:
    store: Callable[[int, Box, np.ndarray], None]
    channels: int
    dtype: np.dtype

    def write(self, tile: Tile, fill: FillBox) -> int:
        pixels = np.empty((*box_shape(tile.box), self.channels), self.dtype)
        unknown = fill(tile.frame, tile.box, pixels)
        self.store(tile.frame, tile.box, pixels)
        return unknown


def takes_tiles(path: Path) -> bool:
    """Whether its format can be written in any order, and so by many machines."""
    return suffix(path) in format_named(path).in_place


def usual_tile_points(plan: Plan) -> int:
    """More in a huge result, as each tile holds the GIL for a while. Fewer where each point takes many samples."""
    points = prod(plan.result.grid.size)
    if not plan.antialias:
        growth = points // (TILE_POINTS * _TILES_A_THREAD * thread_count())
        return TILE_POINTS * min(max(growth, 1), _MOST_GROWTH)
    reduction = prod(plan.source.grid.size) // points
    return max(1, TILE_POINTS // max(4, reduction // 4))


def unbounded_tile_points(plan: Plan) -> int:
    """One slab for each thread where a volume is resized, as each slab sums the slices around it again."""
    if plan.result.grid.ndim < 3 or not plan.keeps_axes or plan.sampling.interpolator.copies or plan.finishes:
        return usual_tile_points(plan)
    *rows, slices = plan.result.grid.size
    return min(prod(rows) * -(-slices // thread_count()), _LARGEST_SLAB)


def within_limit(count: int, image: Image, path: Path) -> int:
    if count > MAX_TILES:
        raise WarpError(
            f"{path}: a result of {size_text(image.grid.size)} pixels is past the limit of {MAX_TILES} tiles. "
            "Ask for a smaller one."
        )
    return count
