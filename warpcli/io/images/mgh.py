"""FreeSurfer's .mgh and gzipped .mgz: a fixed big-endian header, the frames, the scan's parameters, then tags."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, data_type_codes, footer_dtype, header_dtype

from warpcli.errors import WarpError
from warpcli.geometry.grid import homogeneous
from warpcli.io.files import reading, suffix
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.image import AxisOrder, Image, ReadRequest, World
from warpcli.io.images.raw import RawArray, leading_bytes, open_inflated, slabs
from warpcli.io.images.volume import VolumeMetadata, is_invertible, volume_grid, world_affine

KIND = "MGH"
_CORONAL = ((-1, 0, 0), (0, 0, -1), (0, 1, 0))  # FreeSurfer's axes where none are set. nibabel's differ
_WIDENED = {"bool": "uint8", "int8": "int16", "float16": "float32"}


def read_header(path: Path) -> MGHHeader:
    block = leading_bytes(path, header_dtype.itemsize)
    stored = np.frombuffer(block, header_dtype, 1)[0]
    header = MGHHeader(block, check=False)
    if header["version"] != 1 or int(header["type"]) not in data_type_codes.keys() or header["dims"][3] < 1:  # noqa: SIM118
        raise ValueError(f"its header has version {header['version']}, type {header['type']} and size {header['dims']}")
    if stored["goodRASFlag"] <= 0:
        header["delta"] = 1
        header["Mdc"] = _CORONAL
        header["Pxyz_c"] = 0
    return header


def stored_array(path: Path, header: MGHHeader) -> RawArray:
    *size, count = header["dims"].tolist()
    return RawArray(path, KIND, DATA_OFFSET, header.get_data_dtype(), (*size[::-1], 1), count)


def _affine(path: Path, header: MGHHeader) -> np.ndarray:
    """In float64, where nibabel's `get_affine` rounds to float32."""
    with np.errstate(all="ignore"):
        linear = header["Mdc"].T.astype(float) * header["delta"]
        affine = homogeneous(linear, header["Pxyz_c"] - linear @ header["dims"][:3] / 2)
    if not is_invertible(affine):
        raise WarpError(f"{path}: its voxel-to-world matrix cannot be inverted, so its voxels have no position.")
    return affine


def read(path: Path, request: ReadRequest) -> Image:
    header = read_header(path)
    array = stored_array(path, header)
    affine = _affine(path, header)
    grid = volume_grid(array.shape[2::-1], affine, request.ndim)
    return Image(
        path,
        KIND,
        grid,
        array.dtype,
        1,
        replace(array, shape=(*grid.shape, 1)).frames,
        (array.count,) if array.count > 1 else (),
        world=World.RAS,
        axis_order=AxisOrder.X_FIRST,
        metadata=VolumeMetadata(affine),
        by_region=array.mapped,
    )


def _scan_parameters(image: Image) -> bytes:
    if image.format != KIND or not image.metadata_as(VolumeMetadata):
        return b""
    with reading(image.path, KIND), open_inflated(image.path) as file:
        array = stored_array(image.path, read_header(image.path))
        file.seek(array.offset + array.count * array.frame_bytes)
        return file.read(footer_dtype.itemsize)


def _new_header(image: Image) -> MGHHeader:
    size = (*image.grid.size, 1)[:3]
    affine = world_affine(image)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    header = MGHHeader()
    header.set_data_dtype(np.dtype(_WIDENED.get(image.dtype.name, image.dtype.name)))
    header["dims"] = *size, image.frame_count
    header["delta"] = spacing
    header["Mdc"] = (affine[:3, :3] / spacing).T
    header["Pxyz_c"] = affine[:3] @ (*np.divide(size, 2), 1)
    return header


def write(image: Image, path: Path) -> None:
    header = _new_header(image)
    start = header.binaryblock[: header_dtype.itemsize].ljust(DATA_OFFSET, b"\0")
    values = (slab.astype(header.get_data_dtype()) for frame in image.frames() for slab in slabs(frame))
    footer = _scan_parameters(image).ljust(footer_dtype.itemsize, b"\0")
    write_blocks(path, chain([start], values, [footer]), gzipped=suffix(path) == ".mgz")
