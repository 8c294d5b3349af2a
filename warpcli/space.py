"""Where an image lies, and how its frames are counted. Binding a transform needs no more of an image than this."""

from enum import Enum
from math import prod
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.units import MILLIMETRE, PhysicalScale
from warpcli.options.conventions import Tool
from warpcli.records import record, replace

Name = Path | str  # for messages: a file's path, or a word for something that is in memory


class World(Enum):
    """What a grid's affine leads to."""

    PICTURE = "pixels"  # or an OME-Zarr's own unit. ITK takes either for LPS
    RAS = "mm"


class AxisOrder(Enum):
    """How users index the image as an array."""

    X_LAST = "[z, y, x]"
    X_FIRST = "[x, y, z]"  # as nibabel gives it


class WorldChange(NamedTuple):
    matrix: np.ndarray  # from an image's plain world to a tool's
    reason: str  # for a note that names the image first


class Header:
    """What a file says of its place, besides the grid. Each format overrides what is otherwise for it."""

    def seen_by(self, tool: Tool, space: "Space") -> WorldChange | None:
        """Return how `tool` departs from the plain meaning of this header, if it does."""
        return None

    @property
    def stated_spacing(self) -> np.ndarray | None:
        """The voxel sizes, where the header lists them apart from its matrix. FSL goes by these."""
        return None

    @property
    def is_unoriented(self) -> bool:
        """Whether the format could say which way the axes run, and this file does not."""
        return False

    @property
    def millimetres_per_unit(self) -> float:
        """The length of the file's unit, where the grid has been converted from that."""
        return 1.0

    @property
    def to_map(self) -> np.ndarray | None:
        """The 3x3 matrix from a picture's pixels to a map's coordinates, if it lies on one."""
        return None

    @property
    def always_in_space(self) -> bool:
        """Whether a picture's grid counts its unit of length even when it meets no other image that has one."""
        return False


_Kind = TypeVar("_Kind", bound=Header)
_NO_HEADER = Header()


@record
class Space:
    """A grid in a world, with the header that put it there."""

    name: Name
    grid: Grid
    world: World = World.PICTURE
    axis_order: AxisOrder = AxisOrder.X_LAST
    physical_scale: PhysicalScale | None = None  # of a picture's world, if the file places it in space
    itk_spacing: tuple[float, ...] | None = None  # the millimetres that ITK gives a picture's pixels, x first, if not 1
    metadata: Header = _NO_HEADER
    pixel_aspect: float = 1.0  # the width of a pixel over its height, as shown

    @classmethod
    def of_grid(cls, grid: Grid, world: World = World.PICTURE) -> "Space":
        """Return the space of an image of which only the grid is known."""
        return cls("the grid", grid, world, usual_axis_order(world))

    def metadata_as(self, kind: type[_Kind]) -> _Kind | None:
        return self.metadata if isinstance(self.metadata, kind) else None

    @property
    def is_placed(self) -> bool:
        """Whether its grid lies in a world, and does not just count its pixels."""
        return self.world is World.RAS or not self.grid.counts_pixels

    @property
    def unit(self) -> str | None:
        """The unit of length, if the image has a size in space. A picture's dots per inch give it none."""
        if self.world is World.RAS:
            return MILLIMETRE
        return self.physical_scale.unit if self.physical_scale else None

    def in_unit(self, unit: str | None) -> "Space":
        """Return it with its grid in space, counted in `unit`. One that has no physical scale stays as it is."""
        if self.physical_scale is None:
            return self
        physical_scale = self.physical_scale.in_unit(unit)
        affine = physical_scale.affine(self.grid.ndim) @ self.grid.affine
        if np.array_equal(affine, self.grid.affine):
            return self
        return replace(self, grid=Grid(self.grid.size, affine), physical_scale=physical_scale.applied(self.grid.ndim))

    def change_for(self, tool: Tool) -> WorldChange | None:
        """Return the way to the world in which `tool` takes the image to lie, unless that is this one."""
        return self.metadata.seen_by(tool, self)

    def as_seen_by(self, tool: Tool) -> "Space":
        change = self.change_for(tool)
        return replace(self, grid=self.grid.moved(change.matrix)) if change else self


def usual_axis_order(world: World) -> AxisOrder:
    return AxisOrder.X_FIRST if world is World.RAS else AxisOrder.X_LAST


@record(eq=True)
class Series:
    """The frames of an image, which a transform for each frame must be paired with."""

    name: Name
    shape: tuple[int, ...] = ()  # slowest axis first; () for a single frame
    axes: str = ""  # a letter for each, where the file names them: T is time
    numbers: range | None = None  # of the frames of a video or a numbered sequence
    all_numbers: range | None = None  # those that the whole input has, where some were chosen

    @property
    def count(self) -> int:
        return prod(self.shape)

    @property
    def chosen(self) -> range:
        """The numbers of its frames, which count from 0 unless they have their own."""
        return self.numbers or range(self.count)

    @property
    def whole(self) -> range:
        """The numbers of all the input's frames, chosen or not."""
        return self.all_numbers or self.chosen
