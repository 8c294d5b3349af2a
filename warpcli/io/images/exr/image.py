"""OpenEXR. Its colour is already multiplied by alpha, so every channel is sampled alike.

The picture is the display window. A renderer may store less than that or, as overscan, more.
"""

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from warpcli.errors import WarpError, require
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.io.files import check_size
from warpcli.io.images.exr.layers import Part, choose
from warpcli.io.images.exr.structure import channel_types
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.picture import PREMULTIPLIED, PictureMetadata, only_frame, output_aspect, picture
from warpcli.io.images.raw import check_claim
from warpcli.records import record, replace

KIND = "EXR"
_DEFAULT_NAMES = {1: "Y", 2: "RG", 3: "RGB", 4: "RGBA"}
_BLOCK_ROWS = 256  # the most that are compressed together
_BLOCK_COPIES = 5  # of those, that a codec holds
# These attributes say how the input's own pixels are stored, or are made from them.
_NOT_CARRIED = {"channels", "chunkCount", "dataWindow", "displayWindow", "lineOrder", "tiles", "type", "version"}
_NOT_CARRIED |= {"preview", "originalDataWindow"}
# Colour, geometry and decoding need these.
_NEEDED = re.compile(
    r"compression|\w+CompressionLevel|name|view|multiView|pixelAspectRatio|screenWindow\w+|envmap|worldTo\w+"
    r"|chromaticities|whiteLuminance|adoptedNeutral|colorInteropID|acesImageContainerFlag|cryptomatte/.*"
)


@record(eq=True)
class _Window:
    """y first."""

    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def named(cls, header: dict[str, Any], name: str) -> "_Window":
        first, last = np.array(header[name], np.int64)[:, ::-1]
        return cls(first, last + 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((self.stop - self.start).tolist())

    def joined(self, other: "_Window") -> "_Window":
        return _Window(np.minimum(self.start, other.start), np.maximum(self.stop, other.stop))

    def shared_with(self, other: "_Window") -> tuple[slice, ...]:
        """Return the index into this window's pixels of those that the other has too."""
        start = np.maximum(self.start, other.start)
        stop = np.maximum(start, np.minimum(self.stop, other.stop))
        return tuple(map(slice, start - self.start, stop - self.start))


class _StoredPart(NamedTuple):
    attributes: dict[str, Any]
    channel_types: dict[str, np.dtype]  # by name, in the order of the image's channels


@record(eq=True, kw_only=True)
class ExrMetadata(PictureMetadata):
    parts: tuple[_StoredPart, ...]  # the image has the channels of one after those of another
    corner: tuple[int, ...]  # of the display window, x first

    @property
    def common_type(self) -> np.dtype:
        return np.result_type(*(dtype for part in self.parts for dtype in part.channel_types.values()))

    def has_channel_types(self, dtype: np.dtype) -> bool:
        return self.common_type == dtype

    def stripped(self) -> Self:
        parts = []
        for attributes, types in self.parts:
            needed = {name: value for name, value in attributes.items() if _NEEDED.fullmatch(name)}
            parts.append(_StoredPart(needed, types))
        return replace(self, parts=tuple(parts))

    def lost_in(self, format: str, result: Image) -> Iterator[str]:
        if result.storage.with_overscan:
            yield "the result is its display window, and has no overscan."


def read(path: Path, request: ReadRequest) -> Image:
    exr = require("OpenEXR", "exr", f"Reading {path}")
    types = channel_types(path)
    headers = [dict(part.header) for part in exr.File(str(path), header_only=True).parts]
    parts = [Part(header.get("name"), own) for header, own in zip(headers, types, strict=True)]
    chosen = choose(path, parts, request.layer)
    flat = {number: names for number, names in chosen.items() if _is_flat(exr, headers[number], names)}
    if not flat:
        raise WarpError(f"{path}: deep and chroma-subsampled EXR are not supported. Save it as flat RGB.")
    # The library decodes every channel of every part.
    stored_bytes = sum(_checked_bytes(path, each, own) for each, own in zip(headers, types, strict=True))
    data = {number: _Window.named(headers[number], "dataWindow") for number in flat}
    rows = min(window.shape[0] for window in data.values())
    cost = stored_bytes + _BLOCK_COPIES * stored_bytes * min(_BLOCK_ROWS, rows) // rows
    display = _Window.named(headers[0], "displayWindow")  # all parts have the same
    channels = [(number, name) for number, names in flat.items() for name in names]
    labels = [name if len(flat) == 1 or "." in name else f"{parts[number].name}.{name}" for number, name in channels]
    metadata = ExrMetadata(
        colour=PREMULTIPLIED if labels[-1].rpartition(".")[2] == "A" and len(labels) > 1 else None,
        parts=tuple(_stored_part(headers[number], types[number], names) for number, names in flat.items()),
        channel_names=tuple(labels),
        rival_layers=tuple(str(part.name) for part in parts) if flat != chosen else (),
        corner=tuple(display.start[::-1].tolist()),
    )
    dtype = metadata.common_type

    def seen_through(window: _Window) -> Image:
        shape = (*window.shape, len(channels))

        def decode() -> list[np.ndarray]:
            decoded = exr.File(str(path), separate_channels=True).parts
            if len(decoded) != len(parts):
                raise ValueError("its pixels cannot be decoded")
            frame = np.zeros(shape, dtype)
            for index, (number, name) in enumerate(channels):
                stored = decoded[number].channels[name].pixels
                frame[..., index][window.shared_with(data[number])] = stored[data[number].shared_with(window)]
            return [frame]

        copied = _identifiers(metadata)
        image = picture(path, KIND, shape, dtype, decode, metadata=metadata, copied_channels=copied, codec_bytes=cost)
        return image.placed(pixel_aspect=float(headers[0].get("pixelAspectRatio", 1)))

    whole = reduce(_Window.joined, data.values(), display)
    if whole.shape == display.shape:
        return seen_through(display)
    grid = Grid(whole.shape[::-1], homogeneous(np.eye(2), (whole.start - display.start)[::-1]))
    return seen_through(display).stored(with_overscan=seen_through(whole).placed(grid=grid))


def _is_flat(exr: Any, header: dict[str, Any], names: list[str]) -> bool:
    """Return whether each of these channels has one value for each pixel."""
    subsampled = any(each.xSampling != 1 or each.ySampling != 1 for each in header["channels"] if each.name in names)
    return not subsampled and header.get("type") not in (exr.deepscanline, exr.deeptile)


def _stored_part(header: dict[str, Any], types: dict[str, np.dtype], names: list[str]) -> _StoredPart:
    attributes = {name: value for name, value in header.items() if name not in _NOT_CARRIED}
    return _StoredPart(attributes, {name: types[name] for name in names})


def _checked_bytes(path: Path, header: dict[str, Any], types: dict[str, np.dtype]) -> int:
    shape = _Window.named(header, "dataWindow").shape
    pixel_bytes = sum(dtype.itemsize for dtype in types.values())
    check_size(path, shape[::-1], pixel_bytes)
    check_claim(path, prod(shape) // 64, deflated=True)  # the tightest coding, DWA, deflates one value for 8x8 pixels
    return prod(shape) * pixel_bytes


def _identifiers(metadata: ExrMetadata) -> tuple[int, ...]:
    """Return the channels that hold IDs: those of integers, and a Cryptomatte's, whose floats are hashes."""
    attributes = (item for part in metadata.parts for item in part.attributes.items())
    mattes = {value for name, value in attributes if re.fullmatch(r"cryptomatte/\w+/name", name)}
    types = (dtype for part in metadata.parts for dtype in part.channel_types.values())
    return tuple(
        index
        for index, (name, dtype) in enumerate(zip(metadata.channel_names, types, strict=True))
        if dtype == np.uint32 or ((ranked := re.fullmatch(r"(.+)\d\d\.\w+", name)) and ranked[1] in mattes)
    )


def _written_parts(image: Image) -> Iterable[_StoredPart]:
    """Return the parts of a result. Each channel keeps its type, unless the result was given another."""
    own = image.metadata_as(ExrMetadata)
    if own and own.has_channel_types(image.dtype):
        return own.parts
    if own:
        return [_StoredPart(attributes, dict.fromkeys(types, image.dtype)) for attributes, types in own.parts]
    names = _DEFAULT_NAMES.get(image.channels) or [f"channel{index:05}" for index in range(image.channels)]
    return [_StoredPart({}, dict.fromkeys(names, image.dtype))]


def write(image: Image, path: Path) -> None:
    exr = require("OpenEXR", "exr", "Writing EXR")
    frame = only_frame(image)
    layout = {"type": exr.scanlineimage, "pixelAspectRatio": output_aspect(image)}
    if lent := image.world_space.metadata_as(ExrMetadata):
        first = np.array(lent.corner, np.int32)
        layout["dataWindow"] = layout["displayWindow"] = first, first + np.array(frame.shape[1::-1], np.int32) - 1
    planes = iter(np.moveaxis(frame, -1, 0))
    parts = []
    for attributes, types in _written_parts(image):
        channels = {name: np.ascontiguousarray(next(planes), dtype) for name, dtype in types.items()}
        header = {"compression": exr.ZIP_COMPRESSION, **attributes, **layout}
        parts.append(exr.Part(header, channels, attributes.get("name", "")))
    try:
        exr.File(parts).write(str(path))
    except RuntimeError as error:  # how the binding reports a full disk
        raise OSError(str(error)) from error
