"""What every image reader returns and every image writer takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.geometry.grid import Grid, Pixels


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
    anatomical: bool = False  # NIfTI or MGH: the world is RAS millimetres, and users index the array as [x, y, z]
    alpha: bool = False  # the last channel is straight (not premultiplied) alpha
    palette: np.ndarray | None = None  # uint8 (colours, 3 or 4), when frames hold indices into it
    metadata: Any = None  # what the format's own writer carries over: header, ICC profile, axes
    space: "Image | None" = None  # for a result, the image that lent its grid; None if that is the image itself
    by_region: bool = False  # the file's frames are mapped or chunked, so a box of one is read without the rest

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
