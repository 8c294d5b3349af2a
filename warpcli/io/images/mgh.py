"""FreeSurfer's .mgh and gzipped .mgz: a fixed big-endian header, the frames, the scan's parameters, then tags."""

import io
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
from nibabel.freesurfer.mghformat import DATA_OFFSET, MGHHeader, data_type_codes, footer_dtype, header_dtype

from warpcli.errors import WarpError
from warpcli.geometry.grid import homogeneous
from warpcli.geometry.units import seconds
from warpcli.io.files import reading, suffix
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.image import ChannelMeaning, Image, ReadRequest, Storage
from warpcli.io.images.raw import RawArray, leading_bytes, slabs
from warpcli.io.images.volume import VolumeMetadata, is_invertible, volume_grid, world_affine
from warpcli.io.inflating import open_inflated
from warpcli.records import record, replace
from warpcli.space import AxisOrder, Space, World

KIND = "MGH"
_CORONAL = ((-1, 0, 0), (0, 0, -1), (0, 1, 0))  # FreeSurfer's axes where none are set. nibabel's differ
_WIDENED = {"bool": "uint8", "int8": "int16", "float16": "float32"}
_LABELS = 1  # an intent, which lies above the version's low byte
_WARP_INTENTS = (3, 4)
_COLOUR_TABLE = 1
_OTHER_UNSIZED_TAGS = (2, 10, 11, 12, 15, 20)
_OLD_TRANSFORM = 30  # the one tag whose length has 4 bytes
_COLOUR_BYTES = 16
_PIECE_BYTES = 1 << 16
_MOST_ENDING_PIECES = 256


@record
class MghMetadata(VolumeMetadata):
    intent: int

    def lost_in(self, format: str, result: Image) -> Iterator[str]:
        if self.intent == _LABELS and format != KIND:
            yield "a table of its labels' names and colours is kept only in .mgz and .mgh."


def read_header(path: Path) -> MGHHeader:
    block = leading_bytes(path, header_dtype.itemsize)
    stored = np.frombuffer(block, header_dtype, 1)[0]
    header = MGHHeader(block, check=False)
    if header["version"] & 0xFF != 1 or int(header["type"]) not in data_type_codes.keys() or header["dims"][3] < 1:  # noqa: SIM118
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
    """Return the matrix in float64, where nibabel's `get_affine` rounds to float32."""
    with np.errstate(all="ignore"):
        linear = header["Mdc"].T.astype(float) * header["delta"]
        affine = homogeneous(linear, header["Pxyz_c"] - linear @ header["dims"][:3] / 2)
    if not is_invertible(affine):
        raise WarpError(f"{path}: its voxel-to-world matrix cannot be inverted, so its voxels have no position.")
    return affine


def _ending(path: Path) -> bytes:
    """Return what follows the frames. In an .mgz, reaching it takes as long as reading them."""
    with reading(path, KIND), open_inflated(path) as file:
        array = stored_array(path, read_header(path))
        file.seek(array.offset + array.count * array.frame_bytes)
        return b"".join(islice(iter(lambda: file.read(_PIECE_BYTES), b""), _MOST_ENDING_PIECES))


def _repetition_time(path: Path) -> float | None:
    footer = np.frombuffer(_ending(path).ljust(footer_dtype.itemsize, b"\0"), footer_dtype, 1)[0]
    return seconds(float(footer["tr"]), "ms")


def read(path: Path, request: ReadRequest) -> Image:
    header = read_header(path)
    array = stored_array(path, header)
    affine = _affine(path, header)
    grid = volume_grid(array.shape[2::-1], affine, request.ndim)
    intent = int(header["version"]) >> 8
    return Image(
        Space(path, grid, world=World.RAS, axis_order=AxisOrder.X_FIRST, metadata=MghMetadata(affine, intent)),
        array.dtype,
        1,
        replace(array, shape=(*grid.shape, 1)).frames,
        (array.count,) if array.count > 1 else (),
        storage=Storage(format=KIND, by_region=array.mapped),
        time_step=_repetition_time(path) if array.count > 1 and intent not in _WARP_INTENTS else None,
        channel_meaning=ChannelMeaning.LABELS if intent == _LABELS else ChannelMeaning.PLAIN,
    )


def _colour_table(tags: bytes) -> bytes:
    """Return the tag that names and colours the labels, if any. The others describe the input's grid or history."""
    file = io.BytesIO(tags)
    while (tag := int.from_bytes(file.read(4))) not in (0, _COLOUR_TABLE, *_OTHER_UNSIZED_TAGS):
        file.seek(min(int.from_bytes(file.read(4 if tag == _OLD_TRANSFORM else 8)), len(tags)), 1)
    if tag != _COLOUR_TABLE:
        return b""
    start = file.tell() - 4
    # No length is stored, so the table is walked. Its first form starts with a count, and its second with -2.
    count = int.from_bytes(file.read(4), signed=True)
    numbered = count < 0
    file.read(4 if numbered else 0)
    file.read(int.from_bytes(file.read(4)))  # the name of the file that it came from
    for _ in range(int.from_bytes(file.read(4)) if numbered else count):
        file.read(4 if numbered else 0)
        file.read(int.from_bytes(file.read(4)))  # the label's name
        if len(file.read(_COLOUR_BYTES)) < _COLOUR_BYTES:
            raise EOFError("it ends within its colour table")
    return tags[start : file.tell()]


def _new_ending(image: Image) -> bytes:
    """Return an MGH input's scan parameters and colour table, or else any other input's time step."""
    if not image.metadata_as(MghMetadata):
        footer = np.zeros(1, footer_dtype)
        footer["tr"] = 1000 * (image.time_step or 0)
        return footer.tobytes()
    path = Path(image.name)
    ending = _ending(path).ljust(footer_dtype.itemsize, b"\0")
    with reading(path, KIND):
        return ending[: footer_dtype.itemsize] + _colour_table(ending[footer_dtype.itemsize :])


def _new_header(image: Image) -> MGHHeader:
    size = (*image.grid.size, 1)[:3]
    affine = world_affine(image)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    header = MGHHeader()
    header.set_data_dtype(np.dtype(_WIDENED.get(image.dtype.name, image.dtype.name)))
    holds_labels = image.channel_meaning is ChannelMeaning.LABELS and image.dtype.kind in "iu"
    if holds_labels and image.metadata_as(MghMetadata):  # nibabel cannot open a file with an intent, so none is added
        header["version"] = _LABELS << 8 | 1
    header["dims"] = *size, image.frame_count
    header["delta"] = spacing
    header["Mdc"] = (affine[:3, :3] / spacing).T
    header["Pxyz_c"] = affine[:3] @ (*np.divide(size, 2), 1)
    return header


def write(image: Image, path: Path) -> None:
    header = _new_header(image)
    start = header.binaryblock[: header_dtype.itemsize].ljust(DATA_OFFSET, b"\0")
    values = (slab.astype(header.get_data_dtype()) for frame in image.frames() for slab in slabs(frame))
    write_blocks(path, chain([start], values, [_new_ending(image)]), gzipped=suffix(path) == ".mgz")
