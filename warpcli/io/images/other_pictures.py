"""TGA, JPEG 2000, AVIF, QOI and the like: pictures with no reader of ours, which go through imageio.

imageio is given an open file and the name of its plugin. Given a name, it would fetch some and unpack others.
"""

import re
import warnings
from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
import PIL.Image

from warpcli.errors import WarpError
from warpcli.io.files import suffix
from warpcli.io.images.exif import result_exif
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.picture import colours, only_frame, picture, picture_metadata
from warpcli.io.images.pillow import DEFAULT_QUALITY, colour_mode, metadata_of
from warpcli.io.images.raw import check_claim
from warpcli.notes import note

# Our names, by Pillow's. It opens more, but some of those, such as EPS, run a program on the file.
_NAMES = {"JPEG2000": "JPEG 2000", "AVIF": "AVIF", "QOI": "QOI", "SGI": "SGI", "PCX": "PCX", "DDS": "DDS", "TGA": "TGA"}
_UNBOUNDED = ("JPEG2000", "AVIF")  # these can pack any number of pixels into a few bytes
_CODEC_PIXEL_BYTES = {"JPEG 2000": 18, "AVIF": 12, "QOI": 8, "SGI": 4, "DDS": 4}
_HEADER_BYTES = 1 << 16
_WIDE_GREY = "I;16"


def read(path: Path, request: ReadRequest) -> Image:
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file, _identified(path, file) as source:
        name = _NAMES[source.format]
        width, height = source.size
        if source.format not in _UNBOUNDED:
            check_claim(path, width * height, deflated=True)
        mode = _WIDE_GREY if source.mode == _WIDE_GREY else colour_mode(source)
        dtype = np.dtype(np.uint16 if mode == _WIDE_GREY else np.uint8)
        count = getattr(source, "n_frames", 1)
        metadata = metadata_of(source, mode)
        file.seek(0)
        depth = _stored_depth(source.format, file.read(_HEADER_BYTES))
    if depth not in (None, 8 * dtype.itemsize):
        note(f"{path}: its {depth}-bit values are scaled to {8 * dtype.itemsize} bits. A TIFF of it would keep them.")

    def decode() -> Iterator[np.ndarray]:
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):  # of the size, which has been checked
                reader = iio.imopen(file, "r", plugin="pillow")
            with reader:
                for index in range(count):
                    yield reader.read(index=index, mode=mode, writeable_output=False)

    shape = height, width, PIL.Image.getmodebands(mode)
    # Pillow holds the picture and a converted copy, at 4 bytes a pixel, and gives it as bytes, which it joins.
    held = width * height * (8 + _CODEC_PIXEL_BYTES.get(name, 0)) + prod(shape) * dtype.itemsize
    return picture(
        path,
        name,
        shape,
        dtype,
        decode,
        metadata.orientation,
        codec_bytes=held + path.stat().st_size,
        series_shape=(count,) if count > 1 else (),
        alpha=mode in ("LA", "RGBA"),
        metadata=metadata,
    )


def _identified(path: Path, file: Any) -> Any:
    """The header, as the decoder that imageio will pick reads it."""
    try:
        source = PIL.Image.open(file)
    except PIL.Image.DecompressionBombError as error:
        limit = 2 * (PIL.Image.MAX_IMAGE_PIXELS or 0)
        raise WarpError(f"{path}: its size is past the limit for its format of {limit} pixels.") from error
    except PIL.UnidentifiedImageError as error:
        raise ValueError("its header is not one that Pillow knows") from error
    if source.format not in _NAMES:
        raise WarpError(f"{path}: it holds {source.format}, which warp does not read. Save it as PNG or TIFF.")
    return source


def _stored_depth(format: str, start: bytes) -> int | None:
    """Bits a value, for the formats in which Pillow changes that without a word."""
    if format == "SGI":
        return 8 * start[3]
    if format == "JPEG2000" and (size := re.search(rb"\xff\x4f\xff\x51.{38}(.)", start, re.DOTALL)):
        return (ord(size[1]) & 0x7F) + 1
    if format == "AVIF" and (coding := re.search(rb"av1C..(.)", start, re.DOTALL)):
        return {0x40: 10, 0x60: 12}.get(ord(coding[1]) & 0x60, 8)
    return None


def write(image: Image, path: Path) -> None:
    frame = colours(only_frame(image), image.palette)
    options: dict[str, Any] = {"is_batch": False}
    if suffix(path) == ".avif":
        options |= {"quality": image.quality or DEFAULT_QUALITY, "subsampling": "4:4:4"}
        options |= {"icc_profile": picture_metadata(image).icc_profile, "exif": result_exif(image)}
    elif suffix(path) in (".j2k", ".j2c"):
        options |= {"no_jp2": True}
    elif suffix(path) == ".qoi" and frame.shape[2] == 1:  # it has no grey
        frame = frame.repeat(3, axis=2)
    pixels = frame[..., 0] if frame.shape[2] == 1 else frame
    # In memory first: Pillow's JPEG 2000 encoder can crash when a write fails, as on a full disk.
    path.write_bytes(iio.imwrite("<bytes>", pixels, plugin="pillow", extension=suffix(path), **options))
