"""What every image reader returns and every image writer takes."""

from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from warpcli.geometry.grid import Grid, Pixels
from warpcli.records import record, replace
from warpcli.space import Header, Name, Series, Space, World

VECTOR_ORDER = ("x", "y", "z")
LOWER_ROWS = ("xx", "xy", "yy", "xz", "yz", "zz")  # NIfTI's order, which ANTs writes
UPPER_ROWS = ("xx", "xy", "xz", "yy", "yz", "zz")  # NRRD's and FSL's
ALL_ROWS = ("xx", "xy", "xz", "yx", "yy", "yz", "zx", "zy", "zz")


class ChannelMeaning(Enum):
    """What the values of one pixel are together. NIfTI and MGH give components as frames unless asked for channels."""

    PLAIN = "values"
    COMPLEX = "complex numbers"  # the real part, then the imaginary
    LABELS = "labels"  # the file says so
    VECTOR = "vectors"
    TENSOR = "tensors"

    @property
    def directed(self) -> bool:
        return self in (ChannelMeaning.VECTOR, ChannelMeaning.TENSOR)


@record
class Components:
    order: tuple[str, ...]  # the name of each channel
    to_ras: np.ndarray | None = None  # 3x3, from the axes that they are measured along, if the file names those


@record(kw_only=True)
class Metadata(Header):
    """What a writer carries over from the input. Each format adds its own details in a subclass."""

    series_axes: str = ""  # a letter for each axis of the series, where the file names them: T is time and Z depth
    channel_names: tuple[str, ...] = ()
    nodata: float | None = None  # the value that the file says marks a missing pixel
    is_line_art: bool = False  # its bools are ink and paper, as in a fax, and not a mask
    label_layers: tuple[str, ...] = ()  # the label images that lie on its grid, and are to go with it
    rival_layers: tuple[str, ...] = ()  # the file's images, if they cannot be warped as one and none was chosen

    @property
    def has_gradients(self) -> bool:
        """Whether the header lists the directions of a diffusion scan."""
        return False

    def with_gradients_turned(self, rotation: np.ndarray) -> "Metadata":
        """Return it after `rotation`, from the input's RAS to the result's: one 3x3 matrix, or one for each frame."""
        return self

    def stripped(self) -> "Metadata":
        """Return it with only what colour and geometry need."""
        return self

    def reprojected(self) -> "Metadata":
        """Return it without what says that the picture is a panorama."""
        return self

    def in_greys(self) -> "Metadata":
        """Return it for line art whose bools have become 0 and 255."""
        return self

    def once_saved(self, result: "Image") -> "Metadata":
        """Return it with what it says of the grid and its place made true of the result."""
        return self

    def shown_plainly(self, result: "Image") -> "Image":
        """Return the result for a picture format, in which zero is black and alpha is straight."""
        return result

    def has_channel_types(self, dtype: np.dtype) -> bool:
        """Return whether frames of this type stand for channels that each have a type of their own in the file."""
        return False

    def lost_in(self, format: str, result: "Image") -> Iterable[str]:
        """Return a sentence for each thing that gives the values their meaning, and that `format` cannot hold."""
        return ()


_Kind = TypeVar("_Kind", bound=Metadata)
NO_METADATA = Metadata()
_MOST_LISTED = 12


def series_indices(shape: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield each frame's index, in file order. `np.ndindex` would hold every number of each axis."""
    for number in range(prod(shape)):
        yield tuple(map(int, np.unravel_index(number, shape)))


def listing(names: Iterable[str]) -> str:
    """Return the names of a file's layers for a message."""
    names = list(names)
    return ", ".join(names if len(names) <= _MOST_LISTED else [*names[:_MOST_LISTED], "..."])


def no_frames() -> Iterator[Pixels]:
    """Return the frames of an image that is only described."""
    return iter(())


@record(kw_only=True)
class Storage:
    """How an image's pixels are kept, and what it takes to read them."""

    format: str = ""  # as users know it: "PNG", "NIfTI-1"
    by_region: bool = False  # its frames are mapped or chunked, so a box of one is read without the rest
    decoding_bytes: int | None = None  # `loading_bytes`, where its codec needs more than a plain array does
    byte_step: float | None = None  # between the 256 values that it can hold, if it is bytes with a scale
    is_computed: bool = False  # from the file of its name, whose pixels and grid are others
    companions: tuple[Path, ...] = ()  # the other files that it is read from
    with_overscan: "Image | None" = None  # the same, on a larger grid that has the pixels stored outside the frame
    frame_metadata: Callable[[int], Metadata] | None = None  # by a frame's index, where each has a file of its own
    quality: int | None = None  # for a result, 1 to 100: what a lossy format is to keep


_UNSTORED = Storage()


@record
class Image:
    """A picture, a volume or a series of either: its place, its pixels and their storage.

    Opening one reads its header, and `frames` reads its pixels.
    """

    space: Space
    dtype: np.dtype  # of the frames, in native byte order
    channels: int
    frames: Callable[[], Iterator[Pixels]]  # each (*grid.shape, channels), in file order, one in memory at a time
    series_shape: tuple[int, ...] = ()  # the axes that frames run over, slowest first; () for a single frame
    storage: Storage = _UNSTORED
    lent: Space | None = None  # for a result, the space that lent its grid; None if that is the image's own

    alpha: bool = False  # the last channel is straight (not premultiplied) alpha
    palette: np.ndarray | None = None  # uint8 (colours, 3 or 4), when frames hold indices into it
    channel_meaning: ChannelMeaning = ChannelMeaning.PLAIN
    components: Components | None = None  # of vectors or tensors, as far as the file says
    copied_channels: tuple[int, ...] = ()  # these hold IDs, which are never blended

    time_step: float | None = None  # between frames, in seconds
    numbers: range | None = None  # of the frames of a video or a numbered sequence
    all_numbers: range | None = None  # those that it has, where some were chosen

    def placed(self, **changes: Any) -> "Image":
        """Return it with some fields of its space changed."""
        return replace(self, space=replace(self.space, **changes))

    def stored(self, **changes: Any) -> "Image":
        """Return it with some fields of its storage changed."""
        return replace(self, storage=replace(self.storage, **changes))

    def metadata_as(self, kind: type[_Kind]) -> _Kind | None:
        return self.space.metadata_as(kind)

    @property
    def name(self) -> Name:
        return self.space.name

    @property
    def grid(self) -> Grid:
        return self.space.grid

    @property
    def world(self) -> World:
        return self.space.world

    @property
    def metadata(self) -> Metadata:
        return self.space.metadata_as(Metadata) or NO_METADATA

    @property
    def series(self) -> Series:
        return Series(self.name, self.series_shape, self.metadata.series_axes, self.numbers, self.all_numbers)

    @property
    def world_space(self) -> Space:
        """The space in whose world the grid lies: the reference's for a result, and otherwise its own."""
        return self.lent or self.space

    @property
    def unit(self) -> str | None:
        return self.space.unit

    @property
    def loading_bytes(self) -> int:
        """The most memory that its reader takes at once to give the frames."""
        if self.storage.decoding_bytes is not None:
            return self.storage.decoding_bytes
        if self.storage.by_region:
            return 0
        return self.frame_bytes * (2 + (self.frame_count > 1))

    @property
    def frame_count(self) -> int:
        return prod(self.series_shape)

    @property
    def frame_bytes(self) -> int:
        return prod(self.grid.size) * self.channels * self.dtype.itemsize


def described_by(space: Space, frame_count: int = 1) -> Image:
    """Return an image of one channel that lies in a space, and has no pixels."""
    bare = Space(space.name, space.grid, space.world, space.axis_order, space.physical_scale)
    return Image(bare, np.dtype(np.float32), 1, no_frames, (frame_count,) if frame_count > 1 else ())


@record(eq=True)
class ReadRequest:
    """What a reader needs to know that the file cannot say."""

    header_form: str | None = None  # which of a NIfTI's two matrices to prefer
    keep_palette: bool = False  # give a palette picture's indices, not its colours
    wants_colours: bool = False  # even of a map's palette, as the user's mode or fill shows
    ndim: int | None = None  # of the transforms: settles whether a third axis is depth, channels or frames
    components: bool = False  # give a volume's components, or its one further axis, as the channels of one frame
    layer: str | None = None  # one of a file's parts, series or labels; or an EXR's channels, joined by +
    frames: range | None = None  # of a video or a numbered sequence: the numbers of the frames that are wanted
    axes: str | None = None  # what the three axes of a bare array are: cyx, tyx, yxc or zyx
    field_shapes: tuple[tuple[int, ...], ...] = ()  # of the job's dense fields, as `Grid.shape`. They may settle that
    strip: bool = False  # leave out the metadata that colour and geometry do not need
