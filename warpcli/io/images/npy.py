"""NumPy's .npy files: never unpickled, and memory-mapped so that they are read by region."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from warpcli.errors import WarpError, note
from warpcli.geometry.grid import Grid
from warpcli.io.files import reading
from warpcli.io.image import Image, ReadRequest
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.raw import RawArray, slabs

KIND = "NumPy"
MAX_COLOURS = 4  # an axis this short is taken for channels


@dataclass(frozen=True)
class NpyMetadata:
    channel_axis: bool  # so that (H, W, 1) is written back as it came


def read_npy_header(path: Path, file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape, whether it is in Fortran order, and the type, which must be one of numbers."""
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


def load_npy(path: Path) -> np.ndarray:
    """The array of numbers in the file, in native byte order."""
    with reading(path, KIND), path.open("rb") as file:
        shape, fortran_order, dtype = read_npy_header(path, file)
        offset = file.tell()
    array = RawArray(path, KIND, offset, dtype, shape[::-1] if fortran_order else shape).whole()
    return array.T if fortran_order else array


def _axes(path: Path, shape: tuple[int, ...], ndim: int | None) -> tuple[int, bool]:
    """How many axes are spatial, and whether channels follow them. Axes before them are a series."""
    short_last = shape[-1] <= MAX_COLOURS
    if ndim is None:
        ndim = min(len(shape) - (short_last and len(shape) > 2), 3)
    if len(shape) <= ndim:
        return len(shape), False
    if short_last or len(shape) > ndim + 1 or shape[0] <= MAX_COLOURS:  # channels first warp like a series
        return ndim, short_last
    note(f"{path}: shape {shape} is read as {shape[-1]} channels, last. For a series, add a last axis of length 1.")
    return ndim, True


def read(path: Path, request: ReadRequest) -> Image:
    array = load_npy(path)
    ndim, channel_axis = _axes(path, array.shape, request.ndim)
    shape = array.shape if channel_axis else (*array.shape, 1)
    series_shape = shape[: -ndim - 1]

    def frames() -> Iterator[np.ndarray]:
        for index in np.ndindex(series_shape):
            # Mapped anew each time, so that the pages of earlier frames leave the process.
            frame = (array if array.flags.writeable else load_npy(path))[index]
            yield frame if channel_axis else frame[..., None]

    grid = Grid.of_pixels(shape[-ndim - 1 : -1][::-1])
    return Image(path, KIND, grid, array.dtype, shape[-1], frames, series_shape, metadata=NpyMetadata(channel_axis))


def write(image: Image, path: Path) -> None:
    """Save (*series, *grid.shape, channels) or, for a NIfTI or MGH image, [x, y, z, ...] as nibabel gives it."""
    channel_axis = image.channels > 1 or (isinstance(image.metadata, NpyMetadata) and image.metadata.channel_axis)
    channels = (image.channels,) if channel_axis else ()
    if image.anatomical:  # Fortran order, which keeps the bytes of a one-channel frame as they are
        shape = (*image.grid.size, *channels, *image.series_shape[::-1])
        frames = (np.moveaxis(frame[...], -1, 0) if channel_axis else frame for frame in image.frames())
    else:
        shape, frames = (*image.series_shape, *image.grid.shape, *channels), (frame for frame in image.frames())
    description = {"descr": image.dtype.newbyteorder("<").str, "fortran_order": image.anatomical}
    header = BytesIO()
    npy_format.write_array_header_1_0(header, {**description, "shape": tuple(map(int, shape))})
    write_blocks(path, chain([header.getvalue()], chain.from_iterable(map(slabs, frames))), gzipped=False)
