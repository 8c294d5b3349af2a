"""JPEG, WebP, GIF, BMP and animated PNG: the 8-bit formats that Pillow reads and writes without loss of depth."""

import io
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

import numpy as np
import PIL.Image

from warpcli.caching import cached_property
from warpcli.errors import WarpError
from warpcli.io.files import CheckedFile, reading, suffix
from warpcli.io.images import jpeg
from warpcli.io.images.exif import exif_orientation, result_exif, states_resolution
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.picture import (
    CMYK,
    PictureMetadata,
    ReducibleFrames,
    colours,
    itk_spacing,
    only_frame,
    output_dpi,
    padded,
    picture,
    picture_metadata,
    planes,
    result_xmp,
    turns,
)
from warpcli.io.images.raw import check_claim, leading_bytes
from warpcli.notes import note
from warpcli.records import record, replace

MAX_PIXELS = 2**30
_PLUGINS = {b"\xff\xd8": "Jpeg", b"RI": "WebP", b"GI": "Gif", b"BM": "Bmp"}
DEFAULT_QUALITY = 95
_STRIP_PIXELS = 1 << 16
_JPEG_FILLER = bytes(range(1, 255))
_JPEG_SEGMENT_BYTES = 65500  # that are left for metadata, after a segment's own header
_IPTC_RESOURCE = 0x0404  # Photoshop's other resources include a preview
_HALF_OPAQUE = 128
_CLEAR_INDEX = 255
_USUAL_DURATION = 100
_SHORTEST_GIF_DURATION = 20  # browsers show a shorter frame for 100 milliseconds
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": DEFAULT_QUALITY, "subsampling": "4:4:4"},
    "WEBP": {"lossless": True, "exact": True, "quality": 25, "method": 1},  # when lossless, both only set the effort
    "GIF": {"optimize": False, "disposal": 2},  # optimising would renumber the palette
    "BMP": {},
    "PNG": {"compress_level": 1},
}
_lifting_limit = Lock()


@contextmanager
def _opened(plugin: str, path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        yield _of_any_size(getattr(import_module(f"PIL.{plugin}ImagePlugin"), f"{plugin}ImageFile"), file)


def _of_any_size(kind: type, file: BinaryIO) -> Any:
    """Read a header with one plugin. Pillow's limit on size, which a phone's photo can pass, gives way to ours."""
    with suppress(PIL.Image.DecompressionBombError), warnings.catch_warnings(action="ignore"):
        return kind(file)
    file.seek(0)
    with _lifting_limit:
        usual = PIL.Image.MAX_IMAGE_PIXELS
        try:
            PIL.Image.MAX_IMAGE_PIXELS = None
            return kind(file)
        finally:
            PIL.Image.MAX_IMAGE_PIXELS = usual


def read(path: Path, request: ReadRequest) -> Image:
    plugin = _PLUGINS.get(leading_bytes(path, 2))
    if plugin is None:
        raise ValueError("it does not start with the format's signature")
    return read_as(plugin, path, request)


def read_as(plugin: str, path: Path, request: ReadRequest) -> Image:
    with warnings.catch_warnings(action="ignore"), _opened(plugin, path) as source:
        width, height = source.size
        name = source.format.replace("WEBP", "WebP")
        if width * height > MAX_PIXELS:
            raise WarpError(f"{path}: its size, {width}x{height}, is past the limit for {name} of {MAX_PIXELS} pixels.")
        if plugin in ("Jpeg", "Bmp"):  # neither packs pixels more tightly than deflate packs bytes
            check_claim(path, width * height, deflated=True)
        if plugin == "Gif" and not path.read_bytes().rstrip(b"\0\r\n").endswith(b";"):
            raise EOFError("its end mark is missing")  # Pillow would give the frames up to the cut
        first = int(getattr(source, "default_image", False))  # an animated PNG's stand-in for still viewers
        indices = range(first, getattr(source, "n_frames", 1))
        palette = _palette(source) if request.keep_palette and source.mode == "P" and len(indices) == 1 else None
        mode = "P" if palette is not None else colour_mode(source)
        metadata = metadata_of(source, mode)
        codec_bytes = _codec_bytes(plugin, path, source, len(indices) > 1)
        is_plain_jpeg = plugin == "Jpeg" and mode != "CMYK" and not source.info.get("progressive")
        is_reducible = plugin == "Jpeg" and bool(source.quantization)  # a lossless JPEG has no blocks
        has_density = _has_density(source)  # ITK heeds no other resolution in these formats
        if len(indices) > 1:
            metadata = replace(metadata, durations=_Durations(plugin, path, indices))

    channels = PIL.Image.getmodebands(mode)

    def decode(factor: int) -> Iterator[np.ndarray]:
        pixels = jpeg.decode_if_whole(path, (height, width, channels)) if is_plain_jpeg and factor == 1 else None
        if pixels is not None:
            yield pixels
            return
        with _opened(plugin, path) as source:
            for index in indices:
                source.seek(index)
                _load(source, factor)
                if plugin == "Jpeg":
                    _check_scan(path, source, factor)
                yield _as_array(source, mode)

    def reduced_by(factor: int) -> Image:
        return picture(
            path,
            name,
            (-(-height // factor), -(-width // factor), channels),
            np.uint8,
            partial(decode, factor),
            metadata.orientation,
            codec_bytes=codec_bytes,
            series_shape=(len(indices),) if len(indices) > 1 else (),
            alpha=mode in ("LA", "RGBA"),
            palette=palette,
            metadata=metadata,
            itk_spacing=itk_spacing(metadata.dpi) if has_density else None,
        )

    full = reduced_by(1)
    return replace(full, frames=ReducibleFrames(reduced_by, full)) if is_reducible else full


def _has_density(source: Any) -> bool:
    return source.info.get("jfif_unit") in (1, 2)


def metadata_of(source: Any, mode: str) -> PictureMetadata:
    exif = source.info.get("exif", b"")
    orientation = exif_orientation(exif)
    dpi = tuple(map(float, source.info.get("dpi") or ()))
    if source.format == "JPEG" and not _has_density(source) and not states_resolution(exif):
        dpi = ()  # Pillow makes up 72
    if turns(orientation):
        dpi = dpi[::-1]
    return PictureMetadata(
        icc_profile=source.info.get("icc_profile"),
        dpi=dpi or None,
        colour=CMYK if mode == "CMYK" else None,
        loop=source.info.get("loop"),
        exif=exif,
        xmp=source.info.get("xmp") or b"",
        iptc=source.info.get("photoshop", {}).get(_IPTC_RESOURCE, b""),
        comment=source.info.get("comment", b"") if source.format in ("JPEG", "GIF") else b"",
        orientation=orientation,
    )


def _load(source: Any, factor: int) -> None:
    """Decode the picture. A JPEG can give one pixel for each block whose side is `factor`."""
    if factor > 1:
        source.draft(None, (source.width // factor, source.height // factor))
    source.load()


def _check_scan(path: Path, decoded: Any, factor: int) -> None:
    """Refuse a JPEG whose data ends early. The decoder paints the rest grey, and only then does more data matter."""
    if not jpeg.may_end_early(decoded.getpixel((decoded.width - 1, decoded.height - 1))):
        return
    data = path.read_bytes()
    with _opened("Jpeg", path) as header:
        end = data.find(jpeg.END, header.fp.tell())  # past any thumbnail
    if end < 0:
        return
    longer = _of_any_size(type(decoded), io.BytesIO(data[:end] + _JPEG_FILLER + data[end:]))
    _load(longer, factor)
    if not all(map(np.array_equal, _strips(longer, decoded.mode), _strips(decoded, decoded.mode))):
        raise EOFError("its data ends before its last row")


def colour_mode(source: Any) -> str:
    if source.mode == "CMYK":
        return "CMYK"
    grey = source.mode in ("1", "L", "LA") and not (source.format == "GIF" and source.is_animated)
    mode = "L" if grey else "RGB"
    return f"{mode}A" if source.has_transparency_data else mode


def _palette(source: Any) -> np.ndarray:
    palette = np.array(source.getpalette("RGB"), np.uint8).reshape(-1, 3)
    if "transparency" not in source.info:
        return palette
    palette = padded(palette, source.info["transparency"] + 1)
    opaque = np.arange(len(palette)) != source.info["transparency"]
    return np.column_stack([palette, opaque * np.uint8(255)])


@record(eq=True)
class _Durations(Sequence[float]):
    """Pillow tells a frame's time only by decoding it, which waits until the memory for that has been granted."""

    plugin: str
    path: Path
    indices: range

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Any:
        return self._times[index]

    @cached_property
    def _times(self) -> list[float]:
        times = []
        with reading(self.path, "an animation"), _opened(self.plugin, self.path) as source:
            for index in self.indices:
                source.seek(index)
                source.load()
                times.append(source.info.get("duration", 0))
        return times


def _codec_bytes(plugin: str, path: Path, source: Any, animated: bool) -> int:
    """Return the most that decoding holds. Pillow takes 4 bytes for a pixel in colour, and 1 for one in grey."""
    pixels = source.width * source.height
    own = pixels if source.mode in ("1", "L", "P") else 4 * pixels
    if plugin == "WebP":  # two canvases, the decoder's rows, its answer and Pillow's copy, all of 4 bytes
        return 20 * pixels + 2 * path.stat().st_size
    if plugin == "Jpeg":  # it may be decoded twice. A progressive one has 2 bytes for each coefficient
        coefficients = 2 * pixels * len(source.getbands()) if source.info.get("progressive") else 0
        return 2 * own + coefficients + 3 * path.stat().st_size
    if animated:  # the frame, the one under it, and what is put back after it
        return 20 * pixels + path.stat().st_size
    return 2 * own + path.stat().st_size


def _strips(source: Any, mode: str) -> Iterator[np.ndarray]:
    """Yield a few rows at a time. Asked for the whole, Pillow makes up to three more copies."""
    step = max(1, _STRIP_PIXELS // source.width)
    for top in range(0, source.height, step):
        strip = source.crop((0, top, source.width, min(top + step, source.height)))
        yield np.atleast_3d(strip if strip.mode == mode else strip.convert(mode))


def _as_array(source: Any, mode: str) -> np.ndarray:
    frame = np.empty((source.height, source.width, PIL.Image.getmodebands(mode)), np.uint8)
    top = 0
    for strip in _strips(source, mode):
        frame[top : top + len(strip)] = strip
        top += len(strip)
    return frame


def write(image: Image, path: Path) -> None:
    format = {".webp": "WEBP", ".gif": "GIF", ".bmp": "BMP", ".png": "PNG"}.get(suffix(path), "JPEG")
    metadata = picture_metadata(image)
    dpi = output_dpi(image)
    options = {"icc_profile": metadata.icc_profile, **_SAVE_OPTIONS[format]}
    if format != "BMP":
        options |= metadata_options(image, format)
    if image.storage.quality and format == "JPEG":
        options["quality"] = image.storage.quality
    if image.storage.quality and format == "WEBP":
        options |= {"lossless": False, "quality": image.storage.quality, "method": 4}
    if dpi and max(dpi) < 2**16:
        options["dpi"] = dpi
    if format == "GIF" and image.palette is None and image.channels > 1:
        note("A GIF holds 256 colours a frame, so the result's are reduced. PNG, WebP and TIFF keep them all.")
    if format == "JPEG" and metadata.colour != CMYK:
        return jpeg.write_jpeg(colours(only_frame(image), image.palette), path, options)
    first, *rest = (_to_pillow(frame, image, format) for frame in planes(image))
    if rest:
        options |= {"save_all": True, "append_images": rest, "duration": _durations(image, format)}
        if metadata.loop is not None:
            options["loop"] = metadata.loop
    with CheckedFile(path) as file:
        first.save(file, format, **options)


def metadata_options(image: Image, format: str) -> dict[str, Any]:
    """Return the options with which Pillow saves a result's EXIF, XMP, IPTC and comment."""
    metadata = picture_metadata(image)
    options: dict[str, Any] = {"exif": result_exif(image), "xmp": result_xmp(image)}
    if metadata.comment and len(metadata.comment) <= _JPEG_SEGMENT_BYTES:
        options["comment"] = metadata.comment
    if format == "JPEG" and len(options["xmp"]) > _JPEG_SEGMENT_BYTES:
        note(f"{image.name}: its XMP is over 64 KiB, which a JPEG cannot hold, so the result has none.")
        del options["xmp"]
    if format == "JPEG" and 0 < len(metadata.iptc) <= _JPEG_SEGMENT_BYTES:
        resource = b"Photoshop 3.0\x008BIM" + struct.pack(">HHI", _IPTC_RESOURCE, 0, len(metadata.iptc)) + metadata.iptc
        resource += bytes(len(resource) % 2)
        options["extra"] = b"\xff\xed" + struct.pack(">H", 2 + len(resource)) + resource
    return options


def _durations(image: Image, format: str) -> list[int]:
    """Return each frame's milliseconds. Their starts are rounded to the format's ticks, so a clip keeps its speed."""
    step = 1000 * image.time_step if image.time_step and image.numbers else _USUAL_DURATION
    durations = np.array(list(picture_metadata(image).durations) or [step] * image.frame_count, float)
    if format == "GIF" and image.storage.format != "GIF" and durations.min() < _SHORTEST_GIF_DURATION:
        durations = durations.clip(_SHORTEST_GIF_DURATION)
        rate = 1000 // _SHORTEST_GIF_DURATION
        note(f"{image.name}: a GIF shows at most {rate} frames a second, so the result plays more slowly.")
    tick = 10 if format == "GIF" else 1
    ends = tick * np.rint(durations.cumsum() / tick)
    return [int(duration) for duration in np.diff(ends, prepend=0)]


def _to_pillow(frame: np.ndarray, image: Image, format: str) -> PIL.Image.Image:
    size = frame.shape[1], frame.shape[0]
    if image.palette is not None and format in ("GIF", "BMP"):
        indexed = PIL.Image.frombytes("P", size, frame.tobytes())
        indexed.putpalette(padded(image.palette)[:, :3].tobytes())
        if format == "GIF" and (image.palette[:, 3:] == 0).any():
            indexed.info["transparency"] = int(image.palette[:, 3].argmin())
        return indexed
    frame = colours(frame, image.palette)
    mode = "CMYK" if picture_metadata(image).colour == CMYK else ("L", "LA", "RGB", "RGBA")[frame.shape[2] - 1]
    result = PIL.Image.frombytes(mode, size, np.ascontiguousarray(frame).data)
    if format == "GIF" and mode in ("LA", "RGBA"):
        return _with_clear_index(np.asarray(result.convert("RGBA")))
    return result.convert("RGBA") if mode == "LA" else result


def _with_clear_index(frame: np.ndarray) -> PIL.Image.Image:
    """Return a palette picture that is clear where the frame is mostly so. Pillow would merge clear with faint."""
    is_shown = frame[..., 3] >= _HALF_OPAQUE
    indices = np.full(is_shown.shape, _CLEAR_INDEX, np.uint8)
    palette = np.zeros((0, 3), np.uint8)
    if is_shown.any():
        shown = PIL.Image.fromarray(frame[is_shown][None, :, :3]).quantize(_CLEAR_INDEX)
        indices[is_shown] = np.asarray(shown)[0]
        palette = _palette(shown)
    indexed = PIL.Image.fromarray(indices)
    indexed.putpalette(padded(palette).tobytes())
    indexed.info["transparency"] = _CLEAR_INDEX  # in an opaque frame too, or readers would not clear it
    return indexed
