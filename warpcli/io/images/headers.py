"""What NRRD and MetaImage share: a text header, then the values in the same file or in one that the header names."""

from collections.abc import Iterator, Mapping
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels, homogeneous, lps_flip
from warpcli.io.images.image import Image, Storage
from warpcli.io.images.raw import PLAIN, Encoding, RawArray, slabs
from warpcli.io.images.volume import VolumeMetadata, is_invertible, volume_grid
from warpcli.io.inflating import INFLATE_BYTES
from warpcli.records import field, record, replace
from warpcli.space import AxisOrder, Name, Space, World

MAX_HEADER_BYTES = 1 << 22
MAX_LENGTH = 1e15  # in a matrix, so that the product of two still fits a NIfTI's float32
_WIDENED = {"bool": "uint8", "float16": "float32"}
_PLANE = [0, 1, 3]


@record
class HeaderMetadata(VolumeMetadata):
    keys: Mapping[str, str] = field(default_factory=dict)  # what the header holds besides the format's own fields

    def stripped(self) -> "HeaderMetadata":
        return replace(self, keys={})


@record(eq=True)
class Values:
    """Where the values lie, and what each axis of them is. Axes are counted from the fastest."""

    path: Path
    stored: np.dtype
    sizes: tuple[int, ...]
    spatial: tuple[int, ...]
    channel: int | None  # any other axes are a series, and must come after these
    offset: int  # in decoded bytes; -1 if the values end where those do, -2 a byte before, and so on
    encoding: Encoding = PLAIN


def header_lines(path: Path) -> Iterator[tuple[str, int]]:
    """Yield each line, with the position after it. Bytes that are not UTF-8 are written back as they came."""
    with path.open("rb") as file:
        while line := file.readline(MAX_HEADER_BYTES):
            if file.tell() >= MAX_HEADER_BYTES:
                raise WarpError(f"{path}: its header does not end within the limit of {MAX_HEADER_BYTES >> 20} MiB.")
            yield line.decode("utf-8-sig", "surrogateescape").strip(), file.tell()


def header_bytes(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode("utf-8", "surrogateescape")


def affine_of_axes(path: Name, axes: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Return the 4x4 matrix of two or three axes, which are the columns of `axes`, in a space of two or three."""
    linear = np.zeros((3, 3))
    linear[: len(axes), : axes.shape[1]] = axes
    if axes.shape[1] == 2:
        with np.errstate(all="ignore"):
            normal = np.cross(linear[:, 0], linear[:, 1])
            linear[:, 2] = normal / np.linalg.norm(normal)
    affine = homogeneous(linear, np.append(origin, 0)[:3])
    if not ((np.abs(affine) <= MAX_LENGTH).all() and is_invertible(affine)):
        raise WarpError(f"{path}: its voxel-to-world matrix cannot be inverted, so its voxels have no position.")
    return affine


def volume(path: Path, format: str, values: Values, metadata: HeaderMetadata, ndim: int | None) -> Image:
    sizes = values.sizes
    rank = len(values.spatial) + (values.channel is not None)
    if len(values.spatial) not in (2, 3) or max(values.spatial) >= rank:
        raise WarpError(f"{path}: only 2 or 3 axes of space are read, with one of channels and then those of a series.")
    offset = values.offset
    if offset < 0:
        offset = max(0, _decoded_size(values) + offset + 1 - prod(sizes) * values.stored.itemsize)
    if min(sizes) < 1:
        raise ValueError(f"its sizes are {sizes}")
    size = tuple(sizes[axis] for axis in values.spatial)
    grid = volume_grid((*size, 1)[:3], metadata.affine, ndim or len(size))
    channels = 1 if values.channel is None else sizes[values.channel]
    shape = (*grid.shape, channels)
    interleaved = not values.channel
    stored_shape = shape if interleaved else sizes[:rank][::-1]
    array = RawArray(
        values.path, format, offset, values.stored, stored_shape, prod(sizes[rank:]), encoding=values.encoding
    )

    needs_no_copy = values.stored.isnative and offset % values.stored.itemsize == 0

    def gathered_frames() -> Iterator[Pixels]:
        assert values.channel
        for frame in array.frames():
            yield np.moveaxis(frame[...], -1 - values.channel, -1).reshape(shape)

    return Image(
        Space(path, grid, world=World.RAS, axis_order=AxisOrder.X_FIRST, metadata=metadata),
        array.dtype,
        channels,
        array.frames if interleaved else gathered_frames,
        sizes[rank:][::-1] if array.count > 1 else (),
        storage=Storage(
            format=format,
            by_region=array.mapped and (interleaved or needs_no_copy),
            companions=(values.path,) if values.path != path else (),
        ),
    )


def _decoded_size(values: Values) -> int:
    if values.encoding.open is None:
        return values.path.stat().st_size
    with values.encoding.open(values.path) as file:
        return sum(map(len, iter(partial(file.read, INFLATE_BYTES), b"")))


def lps_affine(image: Image, affine: np.ndarray) -> np.ndarray:
    """Return a result's `world_affine` in ITK's world: 3x3 for a 2D result, unless that lies elsewhere in space."""
    space = image.world_space
    if space.world is World.RAS or space.physical_scale:  # ITK takes a picture's pixels for LPS as they are
        affine = lps_flip(3) @ affine
    if image.grid.ndim == 2 and not affine[2, _PLANE].any():
        affine = affine[np.ix_(_PLANE, _PLANE)]
    return affine + 0.0  # which has no negative zeros


def stored_type(image: Image) -> np.dtype:
    return np.dtype(_WIDENED.get(image.dtype.name, image.dtype.name))


def value_blocks(image: Image) -> Iterator[np.ndarray]:
    """Return the frames as both formats store them: little-endian, with the channels of a pixel together."""
    stored = stored_type(image).newbyteorder("<")
    return (slab.astype(stored, copy=False) for frame in image.frames() for slab in slabs(frame))
