"""FreeSurfer's .mgh and gzipped .mgz: a fixed big-endian header, the frames, then the scan's parameters."""

import struct
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import homogeneous
from warpcli.io.files import reading, suffix
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.image import AxisOrder, Image, ReadRequest, World
from warpcli.io.images.nifti.header import is_invertible
from warpcli.io.images.nifti.image import VolumeMetadata, volume_grid, world_affine
from warpcli.io.images.raw import RawArray, leading_bytes, open_inflated, slabs

KIND = "MGH"
VALUES_OFFSET = 284
SCAN_PARAMETER_BYTES = 20  # TR, flip angle, TE, TI and field of view
# Version, size, frames, type, degrees of freedom, whether the geometry is set; spacing, each axis, the centre.
_HEADER = struct.Struct(">7ih15f")
_CORONAL = (1, 1, 1, -1, 0, 0, 0, 0, -1, 0, 1, 0, 0, 0, 0)  # FreeSurfer's geometry where none is set
_TYPES = {0: "uint8", 1: "int32", 3: "float32", 4: "int16", 10: "uint16"}
_WIDENED = {"bool": "uint8", "int8": "int16", "float16": "float32"}


def _read_header(path: Path) -> tuple[RawArray, np.ndarray]:
    version, *fields = _HEADER.unpack(leading_bytes(path, _HEADER.size))
    size, (count, code, _, placed) = tuple(fields[:3]), fields[3:7]
    if version != 1 or code not in _TYPES or count < 1:
        raise ValueError(f"its header has version {version}, type {code} and {count} frames")
    stored = np.dtype(_TYPES[code]).newbyteorder(">")
    array = RawArray(path, KIND, VALUES_OFFSET, stored, (*size[::-1], 1), count)
    spacing, *axes, centre = np.reshape(fields[7:] if placed > 0 else _CORONAL, (5, 3))
    with np.errstate(all="ignore"):
        linear = np.transpose(axes) * spacing
        affine = homogeneous(linear, centre - linear @ size / 2)
    if not is_invertible(affine):
        raise WarpError(f"{path}: its voxel-to-world matrix cannot be inverted, so its voxels have no position.")
    return array, affine


def read(path: Path, request: ReadRequest) -> Image:
    array, affine = _read_header(path)
    grid = volume_grid(array.shape[2::-1], affine, request.ndim)
    frames = RawArray(path, KIND, array.offset, array.stored, (*grid.shape, 1), array.count).frames
    series_shape = (array.count,) if array.count > 1 else ()
    metadata = VolumeMetadata(affine)
    details: dict[str, Any] = {
        "world": World.RAS,
        "axis_order": AxisOrder.X_FIRST,
        "metadata": metadata,
        "by_region": array.mapped,
    }
    return Image(path, KIND, grid, array.dtype, 1, frames, series_shape, **details)


def _scan_parameters(image: Image) -> bytes:
    if image.format != KIND or not image.metadata_as(VolumeMetadata):
        return b""
    with reading(image.path, KIND), open_inflated(image.path) as file:
        array, _ = _read_header(image.path)
        file.seek(array.offset + array.count * array.frame_bytes)
        return file.read(SCAN_PARAMETER_BYTES)


def write(image: Image, path: Path) -> None:
    size, affine = (*image.grid.size, 1)[:3], world_affine(image)
    name = _WIDENED.get(image.dtype.name, image.dtype.name)
    code = next(code for code, stored in _TYPES.items() if stored == name)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    centre = affine[:3] @ (*np.divide(size, 2), 1)
    geometry = *spacing, *(affine[:3, :3] / spacing).T.flat, *centre
    header = _HEADER.pack(1, *size, image.frame_count, code, 0, 1, *geometry).ljust(VALUES_OFFSET, b"\0")
    values = (slab.astype(np.dtype(name).newbyteorder(">")) for frame in image.frames() for slab in slabs(frame))
    footer = _scan_parameters(image).ljust(SCAN_PARAMETER_BYTES, b"\0")
    write_blocks(path, chain([header], values, [footer]), gzipped=suffix(path) == ".mgz")
