"""PNG. libpng decodes; the writer is our own, since one row filter and isal on every core is many times faster."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from math import inf
from pathlib import Path
from typing import Self

import numpy as np
from isal import isal_zlib

from warpcli.errors import WarpError
from warpcli.io.images.deflate import END_OF_STREAM, PIECE_BYTES, deflate_piece
from warpcli.io.images.formats import MAX_PNG_SIDE
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.picture import (
    PictureMetadata,
    colour_codes,
    colours,
    only_frame,
    output_dpi,
    padded,
    picture,
    picture_metadata,
    pixel_growth,
    result_xmp,
    turns,
)
from warpcli.io.images.png.chunks import IHDR, SIGNATURE, TEXT_CHUNKS, as_chunk, read_chunks
from warpcli.io.images.png.decoding import decode_pixels, working_bytes
from warpcli.io.images.raw import check_claim
from warpcli.notes import note
from warpcli.records import record, replace
from warpcli.threads import parallel_map

GREY = 0
RGB = 2
INDEXED = 3
GREY_ALPHA = 4
RGB_ALPHA = 6
INCHES_PER_METRE = 1 / 0.0254
MAX_PROFILE_BYTES = 1 << 26
_CHANNELS = {GREY: 1, RGB: 3, INDEXED: 1, GREY_ALPHA: 2, RGB_ALPHA: 4}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), RGB: (8, 16), INDEXED: (1, 2, 4, 8), GREY_ALPHA: (8, 16), RGB_ALPHA: (8, 16)}
_COLOUR_CHUNKS = (b"cHRM", b"gAMA", b"sRGB", b"cICP", b"mDCV", b"cLLI")
_XMP_KEYWORD = b"XML:com.adobe.xmp\0"
_NOT_CARRIED = (_XMP_KEYWORD, b"Raw profile type", b"exif:")  # ImageMagick's copies of EXIF hold its previews too
_UP_FILTER = 2
_SMALL_FILE_BYTES = 1 << 17


@record(eq=True, kw_only=True)
class PngMetadata(PictureMetadata):
    depth: int = 8
    colour_chunks: bytes = b""
    aspect: tuple[int, ...] | None = None  # pixels per unit along x and y, where the unit is unknown
    text_chunks: bytes = b""

    def stripped(self) -> Self:
        return replace(super().stripped(), text_chunks=b"")


_NO_METADATA = PngMetadata()


def read(path: Path, request: ReadRequest) -> Image:
    size = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        content = file.read() if size <= _SMALL_FILE_BYTES else None  # opening it again would cost more than decoding
        chunks, pixels_start = read_chunks(file if content is None else BytesIO(content), size)
    width, height, depth, colour_type, *methods = IHDR.unpack(chunks[b"IHDR"])
    if depth not in _DEPTHS.get(colour_type, ()):
        raise ValueError(f"no PNG has colour type {colour_type} at {depth} bits")
    pixel_bits = _CHANNELS[colour_type] * depth
    check_claim(path, width * height * pixel_bits // 8, deflated=True)
    if max(width, height) > MAX_PNG_SIDE:
        raise WarpError(f"{path}: its size, {width}x{height}, is past the limit for PNG of {MAX_PNG_SIDE} a side.")
    if (count := int.from_bytes(chunks.get(b"acTL", b"")[:4])) > 1:
        return _read_animation(path, depth, count)
    palette = _palette(chunks) if colour_type == INDEXED else None
    kept = palette if request.keep_palette else None
    key = chunks.get(b"tRNS", b"") if colour_type in (GREY, RGB) else b""
    transparency = as_chunk(b"tRNS", key) if len(key) == 2 * _CHANNELS[colour_type] else b""
    channels = palette.shape[1] if palette is not None and kept is None else _CHANNELS[colour_type] + bool(transparency)

    def decode() -> Iterator[np.ndarray]:
        # Told that a palette picture is grey, libpng gives its indices, stretched to 0..255 like any grey.
        header = IHDR.pack(width, height, depth, colour_type if palette is None else GREY, *methods)
        start = SIGNATURE + as_chunk(b"IHDR", header) + transparency
        data = start + content[pixels_start:] if content else _after(start, path, pixels_start)
        frame = decode_pixels(memoryview(data), _CHANNELS[colour_type]).reshape(height, width, -1)
        if palette is not None:
            frame //= 255 // (2**depth - 1)
        yield frame if kept is not None else colours(frame, palette)

    orientation = _orientation(chunks)
    return picture(
        path,
        "PNG",
        (height, width, channels),
        np.uint16 if depth == 16 else np.uint8,
        decode,
        orientation,
        codec_bytes=size + working_bytes(width, height, pixel_bits) + (width * height if palette is not None else 0),
        alpha=channels in (2, 4),
        palette=kept,
        metadata=_metadata(path, chunks, depth, orientation),
        itk_spacing=_pixel_size(chunks, orientation),
    )


def _after(start: bytes, path: Path, pixels_start: int) -> memoryview:
    """Return the file's pixel data, with `start` before it."""
    data = np.empty(len(start) + path.stat().st_size - pixels_start, np.uint8)
    data.data[: len(start)] = start
    with path.open("rb") as file:
        file.seek(pixels_start)
        file.readinto(data.data[len(start) :])
    return data.data


def _read_animation(path: Path, depth: int, count: int) -> Image:
    from warpcli.io.images.pillow import read_as

    if depth == 16:
        raise WarpError(f"{path}: a 16-bit animated PNG is not supported. Save its frames as a multi-page TIFF.")
    image = read_as("Png", path, ReadRequest())
    if image.frame_count != count:
        raise ValueError(f"it lacks some of its {count} frames")
    return image


def _palette(chunks: dict[bytes, bytes]) -> np.ndarray:
    if not chunks.get(b"PLTE"):
        raise ValueError("its palette is missing")
    palette = np.frombuffer(chunks[b"PLTE"], np.uint8).reshape(-1, 3)[:256]
    if not chunks.get(b"tRNS"):
        return palette
    return np.column_stack([palette, np.frombuffer(chunks[b"tRNS"].ljust(256, b"\xff"), np.uint8, len(palette))])


def _orientation(chunks: dict[bytes, bytes]) -> int:
    if b"eXIf" not in chunks:
        return 1
    from warpcli.io.images.exif import exif_orientation

    return exif_orientation(chunks[b"eXIf"])


def _pixel_size(chunks: dict[bytes, bytes], orientation: int) -> tuple[float, ...] | None:
    """Return the spacing in the sCAL chunk, which ITK reads as millimetres whatever unit that names."""
    try:
        sizes = tuple(map(float, chunks[b"sCAL"][1:].split(b"\0")))
    except (KeyError, ValueError):
        return None
    if len(sizes) != 2 or not all(0 < size < inf for size in sizes):
        return None
    return sizes[::-1] if turns(orientation) else sizes


def _inflated(path: Path, what: str, packed: bytes) -> bytes | None:
    inflater = isal_zlib.decompressobj()
    with suppress(isal_zlib.error):  # type: ignore[arg-type]
        content = inflater.decompress(packed, MAX_PROFILE_BYTES)
        if inflater.eof:
            return content
    note(f"{path}: its {what} cannot be read, and is left out.")
    return None


def _xmp(path: Path, chunks: dict[bytes, bytes]) -> bytes:
    """Return the XMP. Between it and its keyword lie two bytes on compression, and two strings on language."""
    body = chunks.get(b"iTXt" + _XMP_KEYWORD[:-1], b"").removeprefix(_XMP_KEYWORD)
    text = body[2:].split(b"\0", 2)[-1]
    return (_inflated(path, "XMP", text) or b"") if body.startswith(b"\1") else text


def _metadata(path: Path, chunks: dict[bytes, bytes], depth: int, orientation: int) -> PngMetadata:
    *density, metric = struct.unpack(">IIB", chunks.get(b"pHYs", bytes(9)))
    density = density[::-1] if turns(orientation) else density
    profile = chunks.get(b"iCCP", b"").partition(b"\0")[2][1:]  # after its name and its kind of compression
    texts = [(key[:4], body) for key, body in chunks.items() if key[:4] in TEXT_CHUNKS]
    return PngMetadata(
        colour_codes=colour_codes(*chunks[b"cICP"][:2]) if b"cICP" in chunks else None,
        xmp=_xmp(path, chunks),
        text_chunks=b"".join(as_chunk(name, body) for name, body in texts if not body.startswith(_NOT_CARRIED)),
        icc_profile=_inflated(path, "colour profile", profile) if b"iCCP" in chunks else None,
        exif=chunks.get(b"eXIf", b""),
        orientation=orientation,
        dpi=tuple(count / INCHES_PER_METRE for count in density) if metric else None,
        aspect=tuple(density) if all(density) and not metric else None,
        depth=depth,
        colour_chunks=b"".join(as_chunk(name, chunks[name]) for name in _COLOUR_CHUNKS if name in chunks),
    )


def write(image: Image, path: Path) -> None:
    if image.frame_count > 1:
        from warpcli.io.images.pillow import write as write_animation

        return write_animation(image, path)
    frame = only_frame(image)
    height, width, channels = frame.shape
    own = image.metadata_as(PngMetadata) or _NO_METADATA
    colour_type = INDEXED if image.palette is not None else (GREY, GREY_ALPHA, RGB, RGB_ALPHA)[channels - 1]
    samples, depth = _samples(frame, colour_type, own.depth)
    with path.open("wb", buffering=_SMALL_FILE_BYTES) as file:
        file.write(SIGNATURE + as_chunk(b"IHDR", IHDR.pack(width, height, depth, colour_type, 0, 0, 0)))
        file.writelines(_metadata_chunks(image, own))
        if image.palette is not None:
            palette = padded(image.palette, int(samples.max()) + 1)[: 2**depth]
            file.write(as_chunk(b"PLTE", palette[:, :3].tobytes()))
            file.write(as_chunk(b"tRNS", palette[:, 3].tobytes()) if palette.shape[1] == 4 else b"")
        file.writelines(_pixel_chunks(samples, depth))
        file.write(as_chunk(b"IEND"))


def _samples(frame: np.ndarray, colour_type: int, depth: int) -> tuple[np.ndarray, int]:
    """Return the numbers to store and their bit depth, which stays below 8 only if every value still fits."""
    if frame.dtype == bool:
        frame = frame * np.uint8(255)
        depth = 1
    if frame.dtype == np.uint8 and depth < 8:
        if colour_type == INDEXED and frame.max() < 2**depth:
            return frame, depth
        step = 255 // (2**depth - 1)
        if colour_type == GREY and not (frame % step).any():
            return frame // step, depth
    return frame, 8 * frame.itemsize


def _metadata_chunks(image: Image, own: PngMetadata) -> Iterator[bytes]:
    yield own.colour_chunks
    if (codes := picture_metadata(image).colour_codes) and not own.colour_chunks:
        yield as_chunk(b"cICP", bytes([*codes, 0, 1]))  # RGB, over the full range
    yield own.text_chunks
    if xmp := result_xmp(image):
        yield as_chunk(b"iTXt", _XMP_KEYWORD + bytes(4) + xmp)
    if profile := picture_metadata(image).icc_profile:
        yield as_chunk(b"iCCP", b"ICC profile\0\0" + isal_zlib.compress(profile))
    if picture_metadata(image).exif:
        from warpcli.io.images.exif import PREFIX, result_exif

        if exif := result_exif(image):
            yield as_chunk(b"eXIf", exif.removeprefix(PREFIX))
    world_space = image.world_space
    if world_space.itk_spacing and world_space.metadata_as(PngMetadata):
        width, height = world_space.itk_spacing * pixel_growth(image)
        yield as_chunk(b"sCAL", f"\1{width}\0{height}".encode())
    dpi = output_dpi(image)
    if dpi and max(dpi) * INCHES_PER_METRE < 2**31:
        yield as_chunk(b"pHYs", struct.pack(">IIB", *(round(value * INCHES_PER_METRE) for value in dpi), 1))
    elif own.aspect and image.lent is None:
        yield as_chunk(b"pHYs", struct.pack(">IIB", *own.aspect, 0))


def _row_bytes(samples: np.ndarray, depth: int) -> np.ndarray:
    rows = np.ascontiguousarray(samples, samples.dtype.newbyteorder(">")).reshape(len(samples), -1).view(np.uint8)
    if depth >= 8:
        return rows
    return np.packbits(np.unpackbits(rows[..., None], axis=-1)[..., -depth:].reshape(len(rows), -1), axis=-1)


def _pixel_chunks(samples: np.ndarray, depth: int) -> Iterator[bytes]:
    """Yield one zlib stream, whose strips of rows are filtered and deflated side by side."""
    step = max(1, PIECE_BYTES // samples[0].nbytes)

    def encode(top: int) -> tuple[bytes, int, int]:
        rows = _row_bytes(samples[max(top - 1, 0) : top + step], depth)
        first = int(top == 0)  # the picture's first row has none above it
        filtered = np.empty((first + len(rows) - 1, 1 + rows.shape[1]), np.uint8)
        filtered[:, 0] = _UP_FILTER
        filtered[:first, 1:] = rows[0]
        np.subtract(rows[1:], rows[:-1], out=filtered[first:, 1:])
        data = (b"\x78\x01" if top == 0 else b"") + deflate_piece(filtered)
        return as_chunk(b"IDAT", data), isal_zlib.adler32(filtered.data), filtered.size

    # The two sums of Adler-32, joined strip by strip.
    low = 1
    high = 0
    for chunk, checksum, length in parallel_map(encode, range(0, len(samples), step)):
        high += (checksum >> 16) + length * (low - 1)
        low += (checksum & 0xFFFF) - 1
        yield chunk
    yield as_chunk(b"IDAT", END_OF_STREAM + struct.pack(">HH", high % 65521, low % 65521))
