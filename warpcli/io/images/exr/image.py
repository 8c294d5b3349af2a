"""OpenEXR. Its colour is already multiplied by alpha, so every channel is sampled alike.

The picture is the display window. A renderer may store less than that or, as overscan, more.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import WarpError, require
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.io.files import check_size
from warpcli.io.images.exr.layers import Part, choose
from warpcli.io.images.exr.structure import channel_types
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.picture import PREMULTIPLIED, PictureMetadata, only_frame, picture
from warpcli.io.images.raw import check_claim

KIND = "EXR"
_DEFAULT_NAMES = {1: "Y", 2: "RG", 3: "RGB", 4: "RGBA"}
_BLOCK_ROWS = 256  # the most that are compressed together
_BLOCK_COPIES = 5  # of those, that a codec holds
# These attributes say how the input's own pixels are stored, or are made from them.
_NOT_CARRIED = {"channels", "chunkCount", "dataWindow", "displayWindow", "lineOrder", "tiles", "type", "version"}
_NOT_CARRIED |= {"preview", "originalDataWindow"}


@dataclass(frozen=True)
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
        """The index into this window's pixels of those that the other has too."""
        start = np.maximum(self.start, other.start)
        stop = np.maximum(start, np.minimum(self.stop, other.stop))
        return tuple(map(slice, start - self.start, stop - self.start))


@dataclass(frozen=True, kw_only=True)
class ExrMetadata(PictureMetadata):
    channel_types: dict[str, np.dtype]  # by name, in the order of the image's channels
    attributes: dict[str, Any]
    corner: tuple[int, ...]  # of the display window, x first

    def has_channel_types(self, dtype: np.dtype) -> bool:
        return np.result_type(*self.channel_types.values()) == dtype

    def lost_in(self, format: str, result: Image) -> Iterator[str]:
        if result.with_overscan:
            yield "the result is its display window, and has no overscan."


def read(path: Path, request: ReadRequest) -> Image:
    exr = require("OpenEXR", "exr", f"Reading {path}")
    types = channel_types(path)
    headers = [dict(part.header) for part in exr.File(str(path), header_only=True).parts]
    parts = [Part(header.get("name"), own) for header, own in zip(headers, types, strict=True)]
    number, names = choose(path, parts, request.layer)
    header = headers[number]
    subsampled = any(each.xSampling != 1 or each.ySampling != 1 for each in header["channels"] if each.name in names)
    if subsampled or header.get("type") in (exr.deepscanline, exr.deeptile):
        raise WarpError(f"{path}: deep and chroma-subsampled EXR are not supported. Save it as flat RGB.")
    # The library decodes every channel of every part.
    stored_bytes = sum(_checked_bytes(path, each, own) for each, own in zip(headers, types, strict=True))
    data = _Window.named(header, "dataWindow")
    cost = stored_bytes + _BLOCK_COPIES * stored_bytes * min(_BLOCK_ROWS, data.shape[0]) // data.shape[0]
    display = _Window.named(header, "displayWindow")
    metadata = ExrMetadata(
        colour=PREMULTIPLIED if names[-1].rpartition(".")[2] == "A" and len(names) > 1 else None,
        channel_types={name: types[number][name] for name in names},
        channel_names=tuple(names),
        attributes={name: value for name, value in header.items() if name not in _NOT_CARRIED},
        corner=tuple(display.start[::-1].tolist()),
    )
    dtype = np.result_type(*metadata.channel_types.values())

    def seen_through(window: _Window) -> Image:
        shape = (*window.shape, len(names))

        def decode() -> list[np.ndarray]:
            decoded = exr.File(str(path), separate_channels=True).parts
            if len(decoded) != len(parts):
                raise ValueError("its pixels cannot be decoded")
            frame = np.zeros(shape, dtype)
            stored = frame[window.shared_with(data)]
            for index, name in enumerate(names):
                stored[..., index] = decoded[number].channels[name].pixels[data.shared_with(window)]
            return [frame]

        copied = _identifiers(metadata)
        return picture(path, KIND, shape, dtype, decode, metadata=metadata, copied_channels=copied, codec_bytes=cost)

    whole = display.joined(data)
    if whole.shape == display.shape:
        return seen_through(display)
    grid = Grid(whole.shape[::-1], homogeneous(np.eye(2), (whole.start - display.start)[::-1]))
    return replace(seen_through(display), with_overscan=replace(seen_through(whole), grid=grid))


def _checked_bytes(path: Path, header: dict[str, Any], types: dict[str, np.dtype]) -> int:
    shape = _Window.named(header, "dataWindow").shape
    pixel_bytes = sum(dtype.itemsize for dtype in types.values())
    check_size(path, shape[::-1], pixel_bytes)
    check_claim(path, prod(shape) // 64, deflated=True)  # the tightest coding, DWA, deflates one value for 8x8 pixels
    return prod(shape) * pixel_bytes


def _identifiers(metadata: ExrMetadata) -> tuple[int, ...]:
    """The channels that hold IDs: those of integers, and a Cryptomatte's, whose floats are hashes."""
    mattes = {value for name, value in metadata.attributes.items() if re.fullmatch(r"cryptomatte/\w+/name", name)}
    return tuple(
        index
        for index, (name, dtype) in enumerate(metadata.channel_types.items())
        if dtype == np.uint32 or ((ranked := re.fullmatch(r"(.+)\d\d\.\w+", name)) and ranked[1] in mattes)
    )


def _written_types(image: Image) -> dict[str, np.dtype]:
    """Each channel keeps its type, unless the result was given another."""
    own = image.metadata_as(ExrMetadata)
    if own and own.has_channel_types(image.dtype):
        return own.channel_types
    if own:
        return dict.fromkeys(own.channel_types, image.dtype)
    names = _DEFAULT_NAMES.get(image.channels) or [f"channel{index:05}" for index in range(image.channels)]
    return dict.fromkeys(names, image.dtype)


def write(image: Image, path: Path) -> None:
    exr = require("OpenEXR", "exr", "Writing EXR")
    frame = only_frame(image)
    types = _written_types(image)
    channels = {name: np.ascontiguousarray(frame[..., index], types[name]) for index, name in enumerate(types)}
    own = image.metadata_as(ExrMetadata)
    header = {"compression": exr.ZIP_COMPRESSION, **(own.attributes if own else {}), "type": exr.scanlineimage}
    if lent := image.lender.metadata_as(ExrMetadata):
        first = np.array(lent.corner, np.int32)
        header["dataWindow"] = header["displayWindow"] = first, first + np.array(frame.shape[1::-1], np.int32) - 1
    try:
        exr.File(header, channels).write(str(path))
    except RuntimeError as error:  # how the binding reports a full disk
        raise OSError(str(error)) from error
