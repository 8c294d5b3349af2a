"""What every image reader returns and every image writer takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.geometry.grid import Grid, Pixels


class World(Enum):
    """What a grid's affine leads to."""

    PICTURE = "pixels"  # or an OME-Zarr's own unit. ITK takes either for LPS
    RAS = "mm"


class AxisOrder(Enum):
    """How users index the image as an array."""

    X_LAST = "[z, y, x]"
    X_FIRST = "[x, y, z]"  # as nibabel gives it


def no_frames() -> Iterator[Pixels]:
    """For an image that is only described."""
    return iter(())


@dataclass(frozen=True, eq=False)
class Image:
    """A picture, a volume or a series of either. Opening one reads its header; `frames` reads its pixels."""

    path: Path
    format: str  # as users know it: "PNG", "NIfTI-1"
    grid: Grid
    dtype: np.dtype  # of the frames, in native byte order
    channels: int
    frames: Callable[[], Iterator[Pixels]]  # each (*grid.shape, channels), in file order, one in memory at a time
    series_shape: tuple[int, ...] = ()  # the axes that frames run over, slowest first; () for a single frame
    world: World = World.PICTURE
    axis_order: AxisOrder = AxisOrder.X_LAST
    alpha: bool = False  # the last channel is straight (not premultiplied) alpha
    palette: np.ndarray | None = None  # uint8 (colours, 3 or 4), when frames hold indices into it
    metadata: Any = None  # what the format's own writer carries over: header, ICC profile, axes
    space: "Image | None" = None  # for a result, the image that lent its grid; None if that is the image itself
    by_region: bool = False  # the file's frames are mapped or chunked, so a box of one is read without the rest
    streamed: bool = False  # its frames are counted only as they are decoded, so `series_shape` is an estimate

    @property
    def anatomical(self) -> bool:
        return self.world is World.RAS

    @property
    def loading_bytes(self) -> int:
        """The most memory that its reader takes at once to give the frames."""
        if self.by_region:
            return 0
        return self.frame_bytes * (2 + (self.frame_count > 1))

    @property
    def frame_count(self) -> int:
        return prod(self.series_shape)

    @property
    def frame_bytes(self) -> int:
        return prod(self.grid.size) * self.channels * self.dtype.itemsize


@dataclass(frozen=True)
class ReadRequest:
    """What a reader needs to know that the file cannot say."""

    header_form: str = "sform"  # which of a NIfTI's two matrices to prefer
    keep_palette: bool = False  # give a palette picture's indices, not its colours
    ndim: int | None = None  # of the transforms: settles whether a third axis is depth, channels or frames
