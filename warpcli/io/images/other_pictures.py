"""TGA, JPEG 2000, AVIF, QOI and the like: pictures with no reader of ours, which go through imageio.

imageio is given an open file and the name of its plugin. Given a name, it would fetch some and unpack others.
Pillow, behind it, holds 8 bits a colour, so deeper JPEG 2000 and AVIF go through imagecodecs.
"""

import re
import struct
import warnings
from collections.abc import Iterator
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import imageio.v3 as iio
import numpy as np
import PIL.Image

from warpcli.errors import WarpError
from warpcli.io.files import suffix
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.picture import PictureMetadata, colour_codes, colours, only_frame, picture, picture_metadata
from warpcli.io.images.pillow import DEFAULT_QUALITY, colour_mode, metadata_of, metadata_options
from warpcli.io.images.raw import check_claim
from warpcli.notes import note
from warpcli.records import record, replace

# Our names, by Pillow's. It opens more, but some of those, such as EPS, run a program on the file.
_NAMES = {"JPEG2000": "JPEG 2000", "AVIF": "AVIF", "QOI": "QOI", "SGI": "SGI", "PCX": "PCX", "DDS": "DDS", "TGA": "TGA"}
_UNBOUNDED = ("JPEG2000", "AVIF")  # these can pack any number of pixels into a few bytes
_CODEC_PIXEL_BYTES = {"JPEG 2000": 18, "AVIF": 12, "QOI": 8, "SGI": 4, "DDS": 4}
_HEADER_BYTES = 1 << 16
_AVIF_SPEED = 6  # as in Pillow
_AVIF_COLOUR = re.compile(rb"colrnclx(.{4})", re.DOTALL)
# The number of channels and the depth of the first. ffmpeg overstates that in a .jp2's header, so the stream's own
# comes first, unless it lies behind long metadata.
_JP2 = rb"\0\0\0\x0cjP  .*?"
_JPEG2000_VALUES = re.compile(rb"(?:(?:%bjp2c)?\xff\x4f\xff\x51.{36}|%bihdr.{8})(.{3})" % (_JP2, _JP2), re.DOTALL)


@record(eq=True, kw_only=True)
class DeepMetadata(PictureMetadata):
    depth: int  # bits a value, in the file


def read(path: Path, request: ReadRequest) -> Image:
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
        depth, is_signed = _stored_depth(path, start)
        with _identified(path, file) as source:
            name = _NAMES[source.format]
            width, height = source.size
            if source.format not in _UNBOUNDED:
                check_claim(path, width * height, deflated=True)
            is_deep_to_pillow = source.mode.startswith("I;16")
            mode = "L" if is_deep_to_pillow else colour_mode(source)
            count = getattr(source, "n_frames", 1)
            metadata = metadata_of(source, mode)
    if name == "AVIF" and (codes := _AVIF_COLOUR.search(start)):
        metadata = replace(metadata, colour_codes=colour_codes(*struct.unpack(">HH", codes[1])))
    shape = height, width, PIL.Image.getmodebands(mode)
    decode = partial(_shallow_frames, path, count, mode)
    dtype: np.dtype = np.dtype(np.uint8)
    if depth > 8 or is_deep_to_pillow:
        decode = partial(_deep_frames, path, count, name, shape, depth)
    if depth > 8:
        metadata = DeepMetadata(**vars(metadata), depth=depth)
        dtype = np.dtype(np.int16 if is_signed else np.uint16)
    # Pillow holds the picture and a converted copy, at 4 bytes a pixel, and gives it as bytes, which it joins.
    held = (width * height * (8 + _CODEC_PIXEL_BYTES.get(name, 0)) + prod(shape)) * dtype.itemsize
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


def _shallow_frames(path: Path, count: int, mode: str) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # of the size, which has been checked
            reader = iio.imopen(file, "r", plugin="pillow")
        with reader:
            for index in range(count):
                yield reader.read(index=index, mode=mode, writeable_output=False)


def _deep_frames(path: Path, count: int, name: str, shape: tuple[int, ...], depth: int) -> Iterator[np.ndarray]:
    """Yield pictures whose white is 65535. A grey JPEG 2000 holds measurements, and keeps its values."""
    from imagecodecs import avif_decode, jpeg2k_decode

    for index in range(count):
        frame = avif_decode(path.read_bytes(), index) if name == "AVIF" else jpeg2k_decode(path.read_bytes())
        frame = np.atleast_3d(frame)
        if frame.shape[2] < shape[2]:  # Pillow announces colour for some AVIF files that are grey
            frame = frame[..., [0, 0, 0, -1][: shape[2]]]
        is_picture = name == "AVIF" or (shape[2] > 1 and frame.dtype.kind == "u")
        yield _at_depth(frame, depth, 16) if is_picture else frame


def _at_depth(frame: np.ndarray, depth: int, new_depth: int) -> np.ndarray:
    """Return the values scaled so that white stays white."""
    table = np.rint(np.linspace(0, 2**new_depth - 1, 2**depth)).astype(np.uint16)
    return table[frame]


def _identified(path: Path, file: Any) -> Any:
    """Return the header, as the decoder that imageio will pick reads it."""
    try:
        source = PIL.Image.open(file)
    except PIL.Image.DecompressionBombError as error:
        limit = 2 * (PIL.Image.MAX_IMAGE_PIXELS or 0)
        raise WarpError(f"{path}: its size is past the limit for its format of {limit} pixels.") from error
    except NotImplementedError as error:
        raise WarpError(f"{path}: its pixel format is not one that warp reads. Save it as PNG or TIFF.") from error
    except PIL.UnidentifiedImageError as error:
        raise ValueError("its header is not one that Pillow knows") from error
    if source.format not in _NAMES:
        raise WarpError(f"{path}: it holds {source.format}, which warp does not read. Save it as PNG or TIFF.")
    return source


def _stored_depth(path: Path, start: bytes) -> tuple[int, bool]:
    """Return the bits of a value and whether it has a sign. Pillow changes both without a word."""
    if re.match(rb"\x01\xda.\x02", start):
        raise WarpError(f"{path}: a 16-bit SGI is not supported. Save it as PNG or TIFF.")
    if header := _JPEG2000_VALUES.match(start):
        channels, bits = struct.unpack(">HB", header[1])
        depth = (bits & 0x7F) + 1
        if channels > 4 or depth > 16:
            raise WarpError(f"{path}: JPEG 2000 is read with up to 4 channels of 16 bits. Save it as TIFF.")
        return depth, bits > 0x7F
    if coding := re.match(rb"....ftyp.*?av1C..(.)", start, re.DOTALL):
        return {0x40: 10, 0x60: 12}.get(ord(coding[1]) & 0x60, 8), False
    return 8, False


def write(image: Image, path: Path) -> None:
    frame = colours(only_frame(image), image.palette)
    if suffix(path) == ".qoi" and frame.shape[2] == 1:  # it has no grey
        frame = frame.repeat(3, axis=2)
    pixels = frame[..., 0] if frame.shape[2] == 1 else frame
    # In memory first: Pillow's JPEG 2000 encoder can crash when a write fails, as on a full disk.
    encode = _encode_shallow if frame.dtype == np.uint8 else _encode_deep
    content = bytearray(encode(image, pixels, suffix(path)))
    codes = picture_metadata(image).colour_codes
    if codes and suffix(path) == ".avif" and (stated := _AVIF_COLOUR.search(content)):  # Pillow always states sRGB
        struct.pack_into(">HH", content, stated.start(1), *codes)
    path.write_bytes(content)


def _encode_shallow(image: Image, pixels: np.ndarray, extension: str) -> bytes:
    options: dict[str, Any] = {"is_batch": False}
    if extension == ".avif":
        options |= {"quality": image.storage.quality or DEFAULT_QUALITY, "subsampling": "4:4:4"}
        options |= {"icc_profile": picture_metadata(image).icc_profile, **metadata_options(image, "AVIF")}
    elif extension in (".j2k", ".j2c"):
        options |= {"no_jp2": True}
    return iio.imwrite("<bytes>", pixels, plugin="pillow", extension=extension, **options)


def _encode_deep(image: Image, pixels: np.ndarray, extension: str) -> bytes | bytearray | memoryview:
    from imagecodecs import avif_encode, jpeg2k_encode

    own = image.metadata_as(DeepMetadata)
    if extension != ".avif":
        fits = own and pixels.dtype == np.uint16 and pixels.ndim == 2 and pixels.max() < 2**own.depth
        depth = own.depth if own and fits else 16
        codec = "jp2" if extension == ".jp2" else "j2k"
        return jpeg2k_encode(pixels, reversible=True, bitspersample=depth, codecformat=codec)
    metadata = picture_metadata(image)
    if metadata.icc_profile or metadata.exif or metadata.xmp:
        note(f"{image.name}: an AVIF of over 8 bits is written with no ICC profile, EXIF or XMP. PNG keeps them.")
    depth = 10 if own and own.depth <= 10 else 12
    quality = image.storage.quality or DEFAULT_QUALITY
    return avif_encode(
        _at_depth(pixels, 16, depth), quality, bitspersample=depth, pixelformat="yuv444", speed=_AVIF_SPEED
    )
