"""NumPy's .npy files: never unpickled, and memory-mapped so that they are read by region."""

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from itertools import chain, repeat
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from warpcli.errors import WarpError
from warpcli.geometry.bare_axes import MAX_COLOURS
from warpcli.geometry.grid import Grid
from warpcli.io.files import check_size, reading
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.image import Image, Metadata, ReadRequest, Storage, series_indices
from warpcli.io.images.raw import RawArray, slabs
from warpcli.records import record
from warpcli.remedies import Remedy
from warpcli.space import AxisOrder, Name, Space

if TYPE_CHECKING:
    from warpcli.io.images.raw_output import RawOutput

KIND = "NumPy"


@record(eq=True)
class NpyMetadata(Metadata):
    channel_axis: bool  # so that (H, W, 1) is written back as it came
    channels_first: bool = False


def read_npy_header(path: Path, file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the shape, whether it is in Fortran order, and the type, which must be one of numbers."""
    major, _ = npy_format.read_magic(file)
    read_header = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    if dtype.hasobject:
        raise WarpError(f"{path}: it holds pickled Python objects, which are never loaded. Save an array of numbers.")
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise WarpError(f"{path}: it holds {dtype} values. Save an array of integers or floats of up to 64 bits.")
    if not shape:
        raise WarpError(f"{path}: it holds one number, not an array.")
    return shape, fortran_order, dtype


def _stored_array(path: Path) -> tuple[RawArray, bool]:
    """Return the values as they lie in the file, and whether that is Fortran order."""
    with reading(path, KIND), path.open("rb") as file:
        shape, fortran_order, dtype = read_npy_header(path, file)
        offset = file.tell()
    return RawArray(path, KIND, offset, dtype, shape[::-1] if fortran_order else shape), fortran_order


def load_npy(path: Path) -> np.ndarray:
    """Return the array of numbers in the file, in native byte order."""
    stored, fortran_order = _stored_array(path)
    return stored.whole().T if fortran_order else stored.whole()


class BareAxes(NamedTuple):
    """What the axes of an array are that does not name them. Any others come first, and are a series."""

    space: range
    channel: int | None

    def grid_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[self.space.start : self.space.stop]


def bare_axes(path: Name, shape: tuple[int, ...], request: ReadRequest) -> BareAxes:
    rank = len(shape)
    stated = request.axes
    short_last = shape[-1] <= MAX_COLOURS
    short_first = shape[0] <= MAX_COLOURS and not request.field_shapes
    is_picture = rank == 3 and (short_last or short_first)
    ndim = request.ndim or (2 if is_picture else min(rank, 3))
    if stated and rank == 3:  # 2D transforms warp a volume slice by slice
        ndim = (request.ndim or 3) if stated == "zyx" else 2
    if rank <= ndim:
        return BareAxes(range(rank), None)
    channels_last = BareAxes(range(rank - ndim - 1, rank - 1), rank - 1)
    series = BareAxes(range(rank - ndim, rank), None)
    if stated == "cyx":
        return series._replace(channel=rank - ndim - 1)
    if stated:
        return channels_last if stated == "yxc" else series
    sized = [axes for axes in (channels_last, series) if axes.grid_shape(shape) in request.field_shapes]
    if len(sized) == 1:
        return sized[0]
    if short_last:
        return channels_last
    if rank > ndim + 1 or shape[0] <= MAX_COLOURS:  # channels first warp like a series
        return series
    raise WarpError(
        f"{path}: its shape, {shape}, could be a stack of {shape[0]} or one image with {shape[-1]} channels.",
        remedies=[Remedy("axes", "warp each of the stack", "tyx"), Remedy("axes", "take the last for channels", "yxc")],
    )


def read(path: Path, request: ReadRequest) -> Image:
    stored, fortran_order = _stored_array(path)
    shape = stored.shape[::-1] if fortran_order else stored.shape
    mapped = stored.stored.isnative and stored.offset % stored.stored.alignment == 0

    def arrays() -> Iterator[np.ndarray]:
        # Mapped anew for each frame, so that the pages of earlier frames leave the process.
        return map(load_npy, repeat(path)) if mapped else repeat(load_npy(path))

    image = _bare_image(path, shape, stored.dtype, arrays, request)
    return image.stored(by_region=mapped, decoding_bytes=None if mapped else 2 * stored.frame_bytes)


def array_image(name: str, array: np.ndarray, request: ReadRequest) -> Image:
    """Return an array as the image that its .npy file would be."""
    if not array.ndim:
        raise WarpError(f"{name}: it holds one number, not an array.")
    check_size(name, array.shape[::-1], 0)
    native = array.astype(array.dtype.newbyteorder("="), copy=False)
    return _bare_image(name, array.shape, native.dtype, partial(repeat, native), request).stored(decoding_bytes=0)


def _bare_image(
    name: Name,
    shape: tuple[int, ...],
    dtype: np.dtype,
    arrays: Callable[[], Iterator[np.ndarray]],
    request: ReadRequest,
) -> Image:
    """`arrays` gives the whole array once for each frame."""
    axes = bare_axes(name, shape, request)
    channels_first = axes.channel is not None and axes.channel < axes.space.start
    series_shape = shape[: axes.space.start - channels_first]

    def frames() -> Iterator[np.ndarray]:
        for index, array in zip(series_indices(series_shape), arrays(), strict=False):
            frame = array[index]
            yield frame[..., None] if axes.channel is None else np.moveaxis(frame, axes.channel - len(shape), -1)

    grid = Grid.of_pixels(axes.grid_shape(shape)[::-1])
    channels = 1 if axes.channel is None else shape[axes.channel]
    metadata = NpyMetadata(axes.channel is not None, channels_first)
    return Image(
        Space(name, grid, metadata=metadata), dtype, channels, frames, series_shape, storage=Storage(format=KIND)
    )


def has_channel_axis(image: Image) -> bool:
    return image.channels > 1 or (isinstance(image.metadata, NpyMetadata) and image.metadata.channel_axis)


def _is_x_first(image: Image) -> bool:
    return image.space.axis_order is AxisOrder.X_FIRST


def _is_planar(image: Image) -> bool:
    """Return whether a frame holds one channel after another."""
    return _is_x_first(image) or (isinstance(image.metadata, NpyMetadata) and image.metadata.channels_first)


def saved_shape(image: Image) -> tuple[int, ...]:
    channels = (image.channels,) if has_channel_axis(image) else ()
    if _is_x_first(image):  # in Fortran order, which keeps the bytes of a one-channel frame as they are
        return (*image.grid.size, *channels, *image.series_shape[::-1])
    if _is_planar(image):
        return (*image.series_shape, *channels, *image.grid.shape)
    return (*image.series_shape, *image.grid.shape, *channels)


def as_saved(image: Image, pixels: np.ndarray) -> np.ndarray:
    """Return a view of all the frames, (*series, *grid.shape, channels), as its .npy file would hold them."""
    if not has_channel_axis(image):
        pixels = pixels[..., 0]
    elif _is_planar(image):
        pixels = np.moveaxis(pixels, -1, len(image.series_shape))
    return pixels.T if _is_x_first(image) else pixels


def _header(image: Image) -> bytes:
    shape = saved_shape(image)
    description = {"descr": image.dtype.newbyteorder("<").str, "fortran_order": _is_x_first(image)}
    header = BytesIO()
    npy_format.write_array_header_1_0(header, {**description, "shape": tuple(map(int, shape))})
    return header.getvalue()


def write(image: Image, path: Path) -> None:
    """Save (*series, *grid.shape, channels) or, for a NIfTI or MGH image, [x, y, z, ...] as nibabel gives it."""
    planar = _is_planar(image) and image.channels > 1
    frames = (np.moveaxis(frame[...], -1, 0) if planar else frame for frame in image.frames())
    write_blocks(path, chain([_header(image)], chain.from_iterable(map(slabs, frames))), gzipped=False)


def allocate(image: Image, path: Path) -> "RawOutput":
    """Return the file that `write` would make, with its values still to come."""
    from warpcli.io.images.raw_output import RawOutput

    return RawOutput.create(path, _header(image), image, image.dtype, planar=_is_planar(image))
