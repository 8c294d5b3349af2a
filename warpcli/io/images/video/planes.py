"""Between FFmpeg's frames and arrays: as RGB, or as the planes that a clip stores, each enlarged to the full size."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from av import VideoFormat, VideoFrame
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

_CAREFUL = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_CAREFUL |= Interpolation.FULL_CHR_H_INP
_PACKED = {1: ("gray", "gray16le"), 3: ("rgb24", "rgb48le"), 4: ("rgba", "rgba64le")}
_SUBSAMPLINGS = {(1, 1): "444", (2, 1): "422", (2, 2): "420", (1, 2): "440", (4, 1): "411", (4, 4): "410"}
# From the number in a frame's tag to the one that the converter takes.
_MATRICES = {1: Colorspace.ITU709, 4: Colorspace.FCC, 7: Colorspace.SMPTE240M, 9: Colorspace.BT2020}
_MATRICES |= dict.fromkeys((2, 5, 6), Colorspace.ITU601)
_BAND_ROWS = 64  # stay in the cache
_UNSPECIFIED = 2
STUDIO_RANGE = 1
_FULL_RANGE = 2


class Colours(NamedTuple):
    """A frame's colour tags, under the names and numbers that FFmpeg gives them."""

    colorspace: int = 0  # RGB
    color_range: int = _FULL_RANGE
    color_primaries: int = _UNSPECIFIED
    color_trc: int = _UNSPECIFIED

    @classmethod
    def of(cls, frame: VideoFrame) -> "Colours":
        return cls(*(getattr(frame, name) for name in cls._fields))

    def tag(self, target: object) -> None:
        for name, value in self._asdict().items():
            setattr(target, name, value)


@dataclass(frozen=True)
class Layout:
    """What a pixel format holds, however it arranges that in memory."""

    channels: int  # grey, colour, or colour and alpha
    bits: int
    is_yuv: bool
    subsampling: tuple[int, int] = (1, 1)  # of U and V, along x and y

    @classmethod
    def of(cls, name: str) -> "Layout":
        format = VideoFormat(name)
        if format.has_palette:
            return cls(3, 8, is_yuv=False)
        count = len(format.components)
        bits = max(8, *(component.bits for component in format.components))
        subsampling = 16 // format.chroma_width(16), 16 // format.chroma_height(16)
        return cls(4 if count == 2 else count, min(bits, 16), count > 2 and not format.is_rgb, subsampling)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.bits == 8 else np.uint16)

    @property
    def packed(self) -> str:
        """The format of its pixels as a picture: grey, RGB or RGBA of 8 or 16 bits."""
        return _PACKED[self.channels][self.bits > 8]

    @property
    def planar(self) -> str:
        """The format that has a plane for each channel."""
        alpha = "a" if self.channels == 4 else ""
        name = f"yuv{alpha}{_SUBSAMPLINGS[self.subsampling]}p" if self.is_yuv else f"gbr{alpha}p"
        if self.channels == 1:
            name = "gray"
        return name if self.bits == 8 else f"{name}{self.bits}le"

    @property
    def is_recoded(self) -> bool:
        """Whether a trip through `packed` would change its values."""
        return self.is_yuv or self.bits not in (8, 16)

    def steps(self, channel: int) -> tuple[int, int]:
        return self.subsampling if channel in (1, 2) else (1, 1)


class Converter:
    """Keeps FFmpeg's tables from one frame to the next."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()

    def __call__(self, frame: VideoFrame, format: str, colours: Colours | None = None) -> VideoFrame:
        """Without `colours`, the matrix and range stay as they are."""
        colours = colours or Colours.of(frame)
        stays = colours.colorspace == frame.colorspace
        untagged_range = STUDIO_RANGE if frame.color_range and Layout.of(format).is_yuv else 0  # as players read it
        return self._reformatter.reformat(
            frame,
            format=format,
            dst_colorspace=None if stays else _MATRICES.get(colours.colorspace),
            src_color_range=frame.color_range,
            dst_color_range=colours.color_range or untagged_range,
            interpolation=_CAREFUL,
            threads=1,
        )


def _plane(frame: VideoFrame, index: int, dtype: np.dtype) -> np.ndarray:
    plane: Any = frame.planes[index]
    rows = np.frombuffer(plane, dtype).reshape(plane.height, -1)
    return (rows[::-1] if plane.line_size < 0 else rows)[:, : plane.width]


def from_planes(frame: VideoFrame, layout: Layout) -> np.ndarray:
    """(height, width, channels) of a frame in `layout.planar`. U and V are repeated, which `to_planes` undoes."""
    across, down = layout.subsampling
    height = -(-frame.height // down) * down
    width = -(-frame.width // across) * across
    planes = np.empty((layout.channels, height, width), layout.dtype)
    for channel, target in enumerate(planes):
        plane = _plane(frame, channel, layout.dtype)
        if layout.steps(channel) == (1, 1):
            target[: frame.height, : frame.width] = plane
        else:  # a value that is repeated along a row is one wider number
            wide = np.dtype(f"u{across * layout.dtype.itemsize}")
            repeater = np.ones(across, layout.dtype).view(wide)
            target.view(wide).reshape(len(plane), down, -1)[...] = (plane * repeater)[:, None]
    return np.moveaxis(planes, 0, -1)[: frame.height, : frame.width]


def to_planes(pixels: np.ndarray, layout: Layout) -> VideoFrame:
    height, width, _ = pixels.shape
    frame = VideoFrame(width, height, layout.planar)
    planes = [_plane(frame, channel, layout.dtype) for channel in range(layout.channels)]
    for top in range(0, height, _BAND_ROWS):
        band = pixels[top : top + _BAND_ROWS]
        means = _block_means(band, *layout.subsampling)
        for channel, plane in enumerate(planes):
            across, down = layout.steps(channel)
            values = band if across * down == 1 else means
            plane[top // down :][: len(values)] = values[..., channel]
    if layout.bits not in (8, 16):  # a sharp interpolator overshoots
        for plane in planes:
            np.minimum(plane, 2**layout.bits - 1, out=plane)
    return frame


def _block_means(pixels: np.ndarray, across: int, down: int) -> np.ndarray:
    """Of every channel and at every column first, because NumPy is several times faster on unbroken rows."""
    count = across * down
    if count == 1:
        return pixels
    height, width, _ = pixels.shape
    if height % down or width % across:
        pixels = np.pad(pixels, [(0, -height % down), (0, -width % across), (0, 0)], "edge")
    rows = pixels[::down].astype(f"u{2 * pixels.itemsize}")
    for y in range(1, down):
        rows += pixels[y::down]
    starts = rows.shape[1] - across + 1
    sums = rows[:, :starts] + count // 2
    for x in range(1, across):
        sums += rows[:, x : starts + x]
    sums >>= count.bit_length() - 1
    return sums[:, ::across]


def from_picture(pixels: np.ndarray) -> VideoFrame:
    """A frame of grey, RGB or RGBA pixels."""
    channels = pixels.shape[-1]
    pixels = np.ascontiguousarray(pixels[..., 0] if channels == 1 else pixels)
    frame = VideoFrame.from_ndarray(pixels, _PACKED[channels][pixels.itemsize > 1])
    Colours().tag(frame)
    return frame


def stored_colour(colour: np.ndarray, layout: Layout, colours: Colours) -> tuple[int, ...]:
    """What the planes hold where a picture has this colour."""
    frame = Converter()(from_picture(np.tile(colour, (16, 16, 1))), layout.planar, colours)
    return tuple(int(np.median(_plane(frame, channel, layout.dtype))) for channel in range(layout.channels))
