"""OpenEXR. Its colour is already multiplied by alpha, so every channel is sampled alike."""

from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import WarpError, require
from warpcli.io.files import check_size
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.picture import PREMULTIPLIED, PictureMetadata, only_frame, picture
from warpcli.io.images.raw import check_claim
from warpcli.notes import note

KIND = "EXR"
_FIRST_CHANNELS = ("R", "G", "B", "Y", "A")
_DEFAULT_NAMES = {1: "Y", 2: "RG", 3: "RGB", 4: "RGBA"}
_CARRIED = ("chromaticities", "pixelAspectRatio", "whiteLuminance", "framesPerSecond", "colorInteropID")


@dataclass(frozen=True, kw_only=True)
class ExrMetadata(PictureMetadata):
    channel_types: dict[str, np.dtype]  # by name, in the order of the image's channels
    attributes: dict[str, Any]


def _window(header: dict[str, Any], name: str) -> tuple[np.ndarray, np.ndarray]:
    """A window's first pixel and the one past its last, y first."""
    first, last = np.array(header[name], np.int64)[:, ::-1]
    return first, last + 1


def read(path: Path, request: ReadRequest) -> Image:
    exr = require("OpenEXR", "exr", f"Reading {path}")
    parts = exr.File(str(path), header_only=True).parts
    header = dict(parts[0].header)
    if header.get("type") in (exr.deepscanline, exr.deeptile) or any(
        channel.xSampling != 1 or channel.ySampling != 1 for channel in header["channels"]
    ):
        raise WarpError(f"{path}: deep and chroma-subsampled EXR are not supported. Save it as flat RGB.")
    if len(parts) > 1:
        note(f"{path}: only the first of its {len(parts)} parts is read.")
    for part in parts:
        for name in ("dataWindow", "displayWindow"):
            start, stop = _window(part.header, name)
            size = tuple((stop - start).tolist()[::-1])
            check_size(path, size, 4 * len(part.header["channels"]))
            if name == "dataWindow":  # the tightest coding, DWA, deflates one value for each 8x8 block
                check_claim(path, prod(size) // 64, deflated=True)
    # The binding gives the channels' types only with their pixels.
    decoded = exr.File(str(path), separate_channels=True).parts
    if len(decoded) != len(parts):
        raise ValueError("its pixels cannot be decoded")
    planes = {name: channel.pixels for name, channel in decoded[0].channels.items()}
    names = [name for name in _FIRST_CHANNELS if name in planes] + sorted(planes.keys() - _FIRST_CHANNELS)
    frame = _displayed(path, header, np.stack([planes[name] for name in names], axis=-1))
    metadata = ExrMetadata(
        colour=PREMULTIPLIED if names[-1] == "A" and len(names) > 1 else None,
        channel_types={name: planes[name].dtype for name in names},
        attributes={name: header[name] for name in _CARRIED if name in header},
    )
    return picture(path, KIND, frame.shape, frame.dtype, lambda: [frame], metadata=metadata)


def _displayed(path: Path, header: dict[str, Any], data: np.ndarray) -> np.ndarray:
    """The picture is the display window. A renderer may store less than that, or more."""
    data_start, data_stop = _window(header, "dataWindow")
    start, stop = _window(header, "displayWindow")
    if np.array_equal([data_start, data_stop], [start, stop]):
        return data
    if (data_start < start).any() or (data_stop > stop).any():
        note(f"{path}: pixels outside its display window are left out.")
    low = np.maximum(data_start, start)
    high = np.maximum(low, np.minimum(data_stop, stop))
    frame = np.zeros((*(stop - start), data.shape[-1]), data.dtype)
    frame[tuple(map(slice, low - start, high - start))] = data[tuple(map(slice, low - data_start, high - data_start))]
    return frame


def write(image: Image, path: Path) -> None:
    exr = require("OpenEXR", "exr", "Writing EXR")
    own = image.metadata if isinstance(image.metadata, ExrMetadata) else None
    names = _DEFAULT_NAMES.get(image.channels) or [f"channel{index:05}" for index in range(image.channels)]
    types = dict.fromkeys(own.channel_types if own else names, image.dtype)
    if own and np.result_type(*own.channel_types.values()) == image.dtype:
        types = own.channel_types
    frame = only_frame(image)
    channels = {name: np.ascontiguousarray(frame[..., index], types[name]) for index, name in enumerate(types)}
    header = {**(own.attributes if own else {}), "type": exr.scanlineimage, "compression": exr.ZIP_COMPRESSION}
    try:
        exr.File(header, channels).write(str(path))
    except RuntimeError as error:  # how the binding reports a full disk
        raise OSError(str(error)) from error
