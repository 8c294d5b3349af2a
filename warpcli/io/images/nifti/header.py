"""NIfTI-1 and NIfTI-2 files as a header, a grid and an array. Images and fields are both built on this."""

import struct
from collections.abc import Iterable
from itertools import chain
from math import hypot, isfinite, prod
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, Pixels, homogeneous, lps_flip, size_text
from warpcli.geometry.units import seconds
from warpcli.io.files import header_path, pair_half, reading, stored_partner, suffix
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.raw import RawArray, leading_bytes, slabs
from warpcli.io.images.volume import is_invertible
from warpcli.notes import note
from warpcli.remedies import Remedy
from warpcli.space import Name

Header = Any  # nibabel's Nifti1Header or Nifti2Header; nibabel is slow to import

KIND = "NIfTI"
MAX_NIFTI1_SIDE = 2**15 - 1
SPACE_UNIT_BITS = 0b111
TIME_UNIT_BITS = 0b111000
_TIME_UNITS = {8: "s", 16: "ms", 24: "us"}
_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by unit code: metres and microns
_HEADER_SIZES = {struct.pack(f"{order}i", size): size for size in (348, 540) for order in "<>"}


def read_header(path: Path) -> Header:
    """Return the header as stored, without extensions, and with the voxel sizes made positive."""
    import nibabel

    with reading(header_path(path), KIND):
        block = leading_bytes(header_path(path), 540)
        size = _HEADER_SIZES.get(block[:4])
        if size is None or len(block) < size:
            raise ValueError("it does not start with a whole NIfTI header")
        order = "<" if block[0] else ">"
        header = (nibabel.Nifti1Header if size == 348 else nibabel.Nifti2Header)(block[:size], order, check=False)
        if header["magic"].item() not in (header.single_magic, header.pair_magic):
            raise WarpError(
                f"{path}: it lacks NIfTI's signature. If it is Analyze 7.5, which does not say where left is, "
                "convert it to NIfTI first."
            )
        if not 1 <= header["dim"][0] <= 7 or min(header.get_data_shape()) < 1:
            raise ValueError(f"its dimensions are {header['dim'].tolist()}")
        return tidied(header)


def tidied(header: Header) -> Header:
    """Return the header, changed in place to have positive voxel sizes and a quaternion that nibabel accepts."""
    pixdim = header["pixdim"]
    pixdim[0] = -1 if pixdim[0] < 0 else 1
    pixdim[1:4] = [abs(step) if step and isfinite(step) else 1 for step in pixdim[1:4].tolist()]
    _shorten_quaternion(header)
    return header


def _shorten_quaternion(header: Header) -> None:
    """Shorten a quaternion that rounding made longer than 1, near a half turn. In NIfTI-2, nibabel refuses it."""
    names = ("quatern_b", "quatern_c", "quatern_d")
    length = hypot(*(float(header[name]) for name in names))
    if header.sizeof_hdr != 348 and 1 < length < 1 + 1e-6:
        for name in names:
            header[name] /= length


def time_step(header: Header) -> float | None:
    """Return the seconds between frames, if the header gives them with a unit."""
    return seconds(float(header["pixdim"][4]), _TIME_UNITS.get(int(header["xyzt_units"]) & TIME_UNIT_BITS))


def millimetres_per_unit(header: Header) -> float:
    return _MILLIMETRES.get(int(header["xyzt_units"]) & SPACE_UNIT_BITS, 1.0)


def uncoded_affine(spacing: np.ndarray) -> np.ndarray:
    """Return where ITK puts a volume whose header has neither form."""
    return lps_flip(3) @ homogeneous(np.diag(spacing))


def _spatial_size(header: Header) -> tuple[int, ...]:
    return (*map(int, header.get_data_shape()), 1, 1)[:3]


def usable_form(header: Header, name: str) -> np.ndarray | None:
    with np.errstate(all="ignore"):
        try:
            affine = getattr(header, f"get_{name}")()
        except ValueError:  # a quaternion longer than 1
            return None
        if _spatial_size(header)[2] == 1 and not affine[:3, 2].any():  # writers of 2D files may leave this out
            normal = np.cross(affine[:3, 0], affine[:3, 1])
            affine[:3, 2] = normal / np.linalg.norm(normal)
    return affine if is_invertible(affine) else None


def header_affine(path: Name, header: Header, header_form: str = "sform") -> np.ndarray:
    """Return the 4x4 matrix from index to RAS millimetres."""
    names = sorted(("sform", "qform"), key=lambda name: name != header_form)
    coded = {name: usable_form(header, name) for name in names if header[f"{name}_code"] > 0}
    usable = {name: affine for name, affine in coded.items() if affine is not None}
    to_millimetres = np.diag([*[millimetres_per_unit(header)] * 3, 1])
    if not coded:
        note(f"{path}: its header has no sform or qform, so it is placed as ANTs does: LPS axes from the origin.")
        return to_millimetres @ uncoded_affine(header["pixdim"][1:4])
    if not usable:
        raise WarpError(f"{path}: its {' and '.join(coded)} cannot be inverted, so its voxels have no position.")
    name = next(iter(usable))
    other = names[1]
    if name != next(iter(coded)):
        note(f"{path}: its {header_form} cannot be inverted, so its {name} is used.")
    elif len(usable) == 2 and _disagree(_spatial_size(header), *usable.values()):
        remedy = Remedy("header_form", "take the other", other)
        note(f"{path}: its sform and qform disagree. Using the {name}.", remedies=[remedy])
    return to_millimetres @ usable[name]


def _disagree(size: tuple[int, ...], first: np.ndarray, second: np.ndarray) -> bool:
    corners = Grid.of_pixels(size).corners
    moved = np.abs(np.linalg.solve(first, second @ corners) - corners).max()
    return moved > 0.01 + 1e-3 * max(size)  # near a half turn, a float32 quaternion is only good to 1e-3 radians


def stored_array(
    path: Path, header: Header, shape: tuple[int, ...], count: int = 1, *, channel_axis: bool = False
) -> RawArray:
    """Return the values as `count` frames of `shape`, plus a last axis for the parts of an RGB or complex value."""
    with reading(path, KIND):
        stored, parts = _value_type(path, header)
        offset = int(header["vox_offset"])
        data_path = header_path(path)
        if header["magic"].item() == header.pair_magic:
            data_path = path if pair_half(path) == ".img" else stored_partner(path)
        elif offset == 0:
            offset = header.single_vox_offset
        if offset < (header.sizeof_hdr if data_path == header_path(path) else 0):
            raise ValueError(f"its values start at byte {offset}")
    slope = float(header["scl_slope"])
    intercept = float(header["scl_inter"])
    scaling = slope, intercept if isfinite(intercept) else 0.0
    scaled = isfinite(slope) and slope != 0 and scaling != (1, 0) and not header.get_data_dtype().names
    shape += parts or ((1,) if channel_axis else ())
    return RawArray(data_path, KIND, offset, stored, shape, count, scaling if scaled else None)


def _value_type(path: Path, header: Header) -> tuple[np.dtype, tuple[int, ...]]:
    try:
        dtype = header.get_data_dtype()
    except KeyError:
        dtype = np.dtype("V")
    if dtype.names:
        return np.dtype(np.uint8), (len(dtype.names),)
    if dtype.kind == "c" and dtype.itemsize <= 16:
        return np.dtype(f"{header.endianness}f{dtype.itemsize // 2}"), (2,)
    if dtype.kind in "iuf" and dtype.itemsize <= 8:
        return dtype, ()
    raise WarpError(f"{path}: its NIfTI data type, code {header['datatype']}, is not supported. Save it as float32.")


def read_array(path: Path, header: Header) -> np.ndarray:
    """Return all values, scaled, with the axes reversed: (X, Y, Z, 1, 3) comes as (3, 1, Z, Y, X)."""
    shape = tuple(map(int, header.get_data_shape()))[::-1]
    array = stored_array(path, header, shape)
    if array.shape != shape:
        raise WarpError(f"{path}: it holds RGB or complex values, where real numbers are needed.")
    return array.whole()


def new_header(
    shape: tuple[int, ...], dtype: Any, affine: np.ndarray, code: int = 1, *, nifti2: bool = False
) -> Header:
    """Return a header for `shape` (x first) whose forms both say `affine` (4x4, RAS millimetres)."""
    import nibabel

    header = (nibabel.Nifti2Header if nifti2 or max(shape) > MAX_NIFTI1_SIDE else nibabel.Nifti1Header)(endianness="<")
    header.set_data_shape(shape)
    header.set_data_dtype(dtype)
    header.set_xyzt_units("mm")
    header.set_sform(affine, code)
    header.set_qform(affine, code)
    _shorten_quaternion(header)
    if _disagree(_spatial_size(header), affine, header.get_qform()):  # a qform cannot hold shear
        header["qform_code"] = 0
    return header


def header_bytes(header: Header, *, paired: bool = False) -> bytes:
    """Return all that comes before the values, which are unscaled and little-endian."""
    header = header.as_byteswapped("<")
    header["magic"] = header.pair_magic if paired else header.single_magic
    header["vox_offset"] = 0 if paired else header.single_vox_offset
    header["scl_slope"] = 1
    header["scl_inter"] = 0
    return header.binaryblock + bytes(4)


def write_array(path: Path, header: Header, frames: Iterable[Pixels]) -> None:
    """Write `frames`, which end to end make up `read_array`'s layout, unscaled and in the header's type.

    A path ending in .gz is compressed. One ending in .hdr or .img gets only that half of a pair.
    """
    header = header.as_byteswapped("<")
    start = [] if pair_half(path) == ".img" else [header_bytes(header, paired=pair_half(path) == ".hdr")]
    values = [] if pair_half(path) == ".hdr" else _checked_slabs(path, header, frames)
    write_blocks(path, chain(start, values), gzipped=suffix(path).endswith(".gz"))


def _checked_slabs(path: Path, header: Header, frames: Iterable[Pixels]) -> Iterable[np.ndarray]:
    stored, parts = _value_type(path, header)
    written = 0
    for slab in chain.from_iterable(map(slabs, frames)):
        written += slab.size
        yield slab.astype(stored, copy=False)
    shape = (*map(int, header.get_data_shape()), *parts)
    assert written == prod(shape), f"{written} values for a header of {size_text(shape)}"
