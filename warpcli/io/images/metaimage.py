"""ITK's MetaImage: `Key = value` lines, then the values (.mha) or the name of the file that holds them (.mhd)."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import lps_flip
from warpcli.io.companions import companion
from warpcli.io.images import encodings, headers
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.headers import HeaderMetadata, Values
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.raw_output import RawOutput
from warpcli.io.images.volume import world_affine
from warpcli.records import replace

KIND = "MetaImage"
# fmt: off
_TYPES = {
    "MET_CHAR": "int8", "MET_UCHAR": "uint8", "MET_SHORT": "int16", "MET_USHORT": "uint16", "MET_INT": "int32",
    "MET_UINT": "uint32", "MET_LONG": "int32", "MET_ULONG": "uint32", "MET_LONG_LONG": "int64",
    "MET_ULONG_LONG": "uint64", "MET_FLOAT": "float32", "MET_DOUBLE": "float64",
}
# Where a header has several names for one thing, ITK takes the first of these.
_ORIGINS = ("ImagePosition", "Origin", "Offset", "Position")
_DIRECTIONS = ("TransformMatrix", "Rotation", "Orientation")
_SPACINGS = ("ElementSpacing", "ElementSize")
_BYTE_ORDERS = ("BinaryDataByteOrderMSB", "ElementByteOrderMSB")
# These describe the grid or the storage, so a result does not inherit them.
_OWN_FIELDS = {
    *_ORIGINS, *_DIRECTIONS, *_SPACINGS, *_BYTE_ORDERS, "ObjectType", "NDims", "DimSize", "BinaryData",
    "CompressedData", "CompressedDataSize", "CenterOfRotation", "AnatomicalOrientation", "ElementType",
    "ElementNumberOfChannels", "ElementMin", "ElementMax", "ElementDataFile", "HeaderSize", "ITK_original_direction",
    "ITK_original_spacing",
}
# fmt: on
_ALIGNMENT = 8  # of the values in a file that we write, so that they can be mapped


class _Header:
    def __init__(self, path: Path) -> None:
        self.path = path
        entries, self.end = _entries(path)
        if "NDims" not in entries:  # ITK heeds letter case, and reads no such header
            names = {name.lower(): name for name in _OWN_FIELDS}
            entries = {names.get(name.lower(), name): value for name, value in entries.items()}
        self.fields = {name: value for name, value in entries.items() if name in _OWN_FIELDS}
        self.keys = {name: value for name, value in entries.items() if name not in _OWN_FIELDS}

    def first_of(self, names: tuple[str, ...]) -> str:
        return next((name for name in names if name in self.fields), names[0])

    def text(self, name: str, default: str | None = None) -> str:
        value = self.fields.get(name, default)
        if value is None:
            raise WarpError(f"{self.path}: its header has no {name}.")
        return value

    def is_true(self, name: str, default: str = "False") -> bool:
        return self.text(name, default)[:1] in ("T", "t", "1")

    def numbers(self, names: tuple[str, ...], default: np.ndarray) -> np.ndarray:
        name = self.first_of(names)
        if name not in self.fields:
            return default
        words = self.text(name).split()[: default.size]  # ITK reads no further
        if len(words) != default.size:
            raise WarpError(f"{self.path}: its {name} has {len(words)} numbers, where {default.size} are needed.")
        numbers = np.array(words, float)
        if not (np.abs(numbers) <= headers.MAX_LENGTH).all():
            raise WarpError(f"{self.path}: its {name} holds NaN or a huge value, so its voxels have no position.")
        return numbers.reshape(default.shape)


def _entries(path: Path) -> tuple[dict[str, str], int]:
    """Return the header's lines by their names, and the position after the last."""
    entries = {}
    for line, end in headers.header_lines(path):
        if match := re.fullmatch(r"([^=]+?)\s*=\s*(.*)", line) or re.fullmatch(r"(\w+)\s*:\s*(.*)", line):
            entries[match[1]] = match[2]
            if match[1].lower() == "elementdatafile":
                return entries, end
    raise WarpError(f"{path}: its header has no ElementDataFile, so it is cut short or not an image.")


def read(path: Path, request: ReadRequest) -> Image:
    header = _Header(path)
    if (kind := header.text("ObjectType", "Image")).lower() != "image":
        raise WarpError(f"{path}: it is a MetaIO {kind!r:.40}, not an image.")
    values = _values(header)
    count = len(header.text("DimSize").split())
    spacing = header.numbers(_SPACINGS, np.ones(count))
    axes = header.numbers(_DIRECTIONS, np.eye(count)).T * spacing
    origin = header.numbers(_ORIGINS, np.zeros(count))
    affine = lps_flip(3) @ headers.affine_of_axes(path, axes[:3, :3], origin[:3])
    image = headers.volume(path, KIND, values, HeaderMetadata(affine, keys=header.keys), request.ndim)
    return replace(image, time_step=float(spacing[3])) if image.series_shape else image


def _values(header: _Header) -> Values:
    path = header.path
    sizes = tuple(map(int, header.text("DimSize").split()))
    if len(sizes) != int(header.text("NDims")) or len(sizes) > 10:
        raise ValueError(f"NDims is {header.text('NDims')}, and DimSize has {len(sizes)} numbers")
    type_name = header.text("ElementType").upper().removesuffix("_ARRAY")
    if type_name not in _TYPES:
        raise WarpError(f"{path}: its ElementType, {type_name!r:.40}, is not a type of number.")
    big_endian = header.is_true(header.first_of(_BYTE_ORDERS))
    stored = np.dtype(_TYPES[type_name]).newbyteorder(">" if big_endian else "<")
    name = header.text("ElementDataFile")
    if re.match(r"LIST(\s|$)|.*%\d*d.*(\s+-?\d+){3}$", name):
        raise WarpError(f"{path}: its slices lie in a list of files, which is not read. Save it as one .mha with ITK.")
    gzipped = not os.path.lexists(path.parent / name) and os.path.lexists(path.parent / f"{name}.gz")
    if gzipped:  # ITK too looks for the data that someone has compressed since
        name += ".gz"
    data_path = path if name.upper() == "LOCAL" else companion(path, name)
    start = int(header.text("HeaderSize", "0")) or (header.end if data_path == path else 0)
    channels = int(header.text("ElementNumberOfChannels", "1"))
    spatial = tuple(range(1, 1 + min(len(sizes), 3)))
    values = Values(data_path, stored, (channels, *sizes), spatial, 0, start)
    if channels == 1:
        values = Values(data_path, stored, sizes, tuple(axis - 1 for axis in spatial), None, start)
    if not header.is_true("BinaryData", "True"):
        return replace(values, offset=0, encoding=encodings.text_from(start, stored))
    if gzipped or header.is_true("CompressedData"):
        return replace(values, offset=0, encoding=encodings.zlib_from(start))
    return values


def _words(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.17g}" for number in numbers)


def _header(image: Image, data_name: str) -> bytes:
    affine = headers.lps_affine(image, world_affine(image))
    series = image.series_shape[::-1]
    ndim = len(affine) - 1
    size = (*image.grid.size, 1)[: 3 if series else ndim] + series  # a series after two axes would be read as depth
    axes = np.eye(len(size))
    axes[:ndim, :ndim] = affine[:-1, :-1]
    if series:
        axes[3, 3] = image.time_step or 1
    spacing = np.linalg.norm(axes, axis=0)
    stored = headers.stored_type(image)
    metadata = image.metadata_as(HeaderMetadata) if image.storage.format == KIND else None
    fields = {
        "ObjectType": "Image",
        "NDims": len(size),
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": False,
        "TransformMatrix": _words((axes / spacing).T.flat),
        "Offset": _words(np.pad(affine[:-1, -1], (0, len(size) - ndim))),
        "ElementSpacing": _words(spacing),
        **(metadata.keys if metadata else {}),
        "DimSize": _words(size),
        "ElementNumberOfChannels": image.channels,
        "ElementType": next(name for name, dtype in _TYPES.items() if dtype == stored.name),
        "ElementDataFile": data_name,
    }
    lines = [f"{name} = {value}" for name, value in fields.items()]
    lines[1] += " " * (-len(headers.header_bytes(lines)) % _ALIGNMENT)
    return headers.header_bytes(lines)


def write(image: Image, path: Path) -> None:
    write_blocks(path, headers.value_blocks(image), gzipped=False, header=_header(image, "LOCAL"))


def write_pair(image: Image, header: Path, data: Path, data_name: str) -> None:
    header.write_bytes(_header(image, data_name))
    write_blocks(data, headers.value_blocks(image), gzipped=False)


def allocate(image: Image, path: Path) -> RawOutput:
    """Return the .mha that `write` would make, with its values still to come."""
    return RawOutput.create(path, _header(image, "LOCAL"), image, headers.stored_type(image), planar=False)
