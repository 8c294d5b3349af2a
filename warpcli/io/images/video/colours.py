"""Between a clip's frames and pictures in RGB."""

from typing import Any, NamedTuple

import numpy as np
from av import VideoFrame
from av.video.reformatter import Colorspace, Interpolation, VideoReformatter

from warpcli.caching import Cache
from warpcli.io.images.video.filters import Filters
from warpcli.io.images.video.planes import PixelLayout, planes_of, siting_of

RGB, BT709, UNSPECIFIED, BT601 = 0, 1, 2, 6
STUDIO_RANGE, FULL_RANGE = 1, 2
_CAREFUL = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_CAREFUL |= Interpolation.FULL_CHR_H_INP
_CAREFUL_FLAGS = "bicubic+accurate_rnd+full_chroma_int+full_chroma_inp"  # the same, for a filter
_DEEP_WHITE = 65535


class _Matrix(NamedTuple):
    name: Colorspace  # as the converter takes it
    red: float  # its share of Y
    blue: float


_MATRICES = {  # by the number in a frame's tag
    BT709: _Matrix(Colorspace.ITU709, 0.2126, 0.0722),
    4: _Matrix(Colorspace.FCC, 0.3, 0.11),
    7: _Matrix(Colorspace.SMPTE240M, 0.212, 0.087),
    9: _Matrix(Colorspace.BT2020, 0.2627, 0.0593),
} | dict.fromkeys((UNSPECIFIED, 5, BT601), _Matrix(Colorspace.ITU601, 0.299, 0.114))


class Colours(NamedTuple):
    """A frame's colour tags, under the names and numbers that FFmpeg gives them."""

    colorspace: int = RGB
    color_range: int = FULL_RANGE
    color_primaries: int = UNSPECIFIED
    color_trc: int = UNSPECIFIED

    @classmethod
    def of(cls, frame: VideoFrame) -> "Colours":
        return cls(*(getattr(frame, name) for name in cls._fields))

    def tag(self, target: object) -> None:
        for name, value in self._asdict().items():
            setattr(target, name, value)

    @property
    def coding(self) -> tuple[_Matrix | None, bool]:
        """What Y, U and V mean under these tags, or their absence: a matrix, and whether the range is full."""
        return _MATRICES.get(self.colorspace), self.color_range == FULL_RANGE


class Converter:
    """Keeps FFmpeg's tables from one frame to the next."""

    def __init__(self, size: tuple[int, ...] = ()) -> None:
        self._reformatter = VideoReformatter()
        self._by_fields = Cache[Filters](1)
        self._size = size

    def __call__(self, frame: VideoFrame, format: str, colours: Colours | None = None) -> VideoFrame:
        """Return the frame in a pixel format. Without `colours`, the matrix and range stay as they are."""
        colours = colours or Colours.of(frame)
        matrix = None if colours.colorspace == frame.colorspace else _MATRICES.get(colours.colorspace)
        untagged_range = STUDIO_RANGE if frame.color_range and PixelLayout.of(format).is_yuv else 0  # as in players
        colour_range = colours.color_range or untagged_range
        width, height = self._size or (frame.width, frame.height)
        mixes_fields = frame.interlaced_frame and (matrix or _changes_rows(frame, height, format))  # PyAV's would
        if mixes_fields and _can_split(frame, format):
            target = (width, height), format, colours.colorspace if matrix else frame.colorspace, colour_range
            kind = frame.width, frame.height, frame.format.name, frame.colorspace, target
            (converted,) = self._by_fields.get(kind, lambda: _converter_by_fields(frame, *target))(frame)
            return converted
        return self._reformatter.reformat(
            frame,
            width,
            height,
            format,
            dst_colorspace=matrix.name if matrix else None,
            src_color_range=frame.color_range,
            dst_color_range=colour_range,
            interpolation=_CAREFUL,
            threads=1,
        )

    def to_picture(self, frame: VideoFrame, layout: PixelLayout) -> np.ndarray:
        """Return a frame's grey, RGB or RGBA pixels, (height, width, channels)."""
        coding = _deep_coding(layout, Colours.of(frame))
        if coding is None:
            return np.atleast_3d(self(frame, layout.packed, Colours()).to_ndarray())
        gain, black = coding
        planes = planes_of(self(frame, layout.subsampled().planar), layout)
        pixels = np.empty((*planes[0].shape, layout.channels), np.uint16)
        centred = [plane - zero for plane, zero in zip(planes, black, strict=True)]
        for channel, weights in enumerate(np.linalg.inv(gain)):
            pixels[..., channel] = _mixed(centred, weights, 0, _DEEP_WHITE)
        return pixels


def _changes_rows(frame: VideoFrame, height: int, format: str) -> bool:
    return frame.height != height or PixelLayout.of(frame.format.name).subsampling != PixelLayout.of(format).subsampling


def _rows_a_colour(frame: VideoFrame, format: str) -> int:
    """Return the most rows that share their colour, before or after the conversion."""
    return max(PixelLayout.of(name).subsampling[1] for name in (frame.format.name, format))


def _missing_rows(frame: VideoFrame, format: str, height: int) -> int:
    """Return how many more rows FFmpeg needs, where two rows of a field share their colour, as in NTSC's 486."""
    return 2 if _rows_a_colour(frame, format) > 1 and height % 4 == 2 else 0


def _can_split(frame: VideoFrame, format: str) -> bool:
    """Return whether each field has rows enough to be converted by itself."""
    return frame.height > 2 and _rows_a_colour(frame, format) <= 2


def _converter_by_fields(
    frame: VideoFrame, size: tuple[int, int], format: str, colorspace: int, colour_range: int
) -> Filters:
    """Return filters that convert each field of such frames by itself. They would guess whatever they are not told."""
    before, after = (BT601 if each == UNSPECIFIED else each for each in (frame.colorspace, colorspace))
    siting = siting_of(frame)
    coding = f"in_color_matrix={before}:out_color_matrix={after}:out_range={colour_range}"
    sitings = f"in_chroma_loc={siting}:out_chroma_loc={siting}"
    width, height = size
    scale = f"interl=1:flags={_CAREFUL_FLAGS}:{coding}:{sitings}"
    below, result_below = (_missing_rows(frame, format, rows) for rows in (frame.height, height))
    if not (below or result_below):
        return Filters(f"scale={width}:{height}:{scale}", f"format={format}")
    layout = PixelLayout.of(frame.format.name)
    # `pad` drops a partial block of colour. Only 8-bit frames can first get a colour for each column.
    if frame.width % 2 and layout.planar == "yuv420p":
        layout = layout.subsampled((1, 2))
    right = -frame.width % layout.subsampling[0]  # the others repeat the column before it
    same_coding = f"in_color_matrix={before}:out_color_matrix={before}:out_range={frame.color_range}"
    return Filters(
        # Only to planes, which FFmpeg would do with a matrix of its own.
        f"scale=interl=0:flags={_CAREFUL_FLAGS}:{same_coding}:{sitings}",
        f"format={layout.planar}",
        f"pad=iw+{right}:ih+{below}",
        f"fillborders=right={right and layout.subsampling[0]}:mode=smear",
        f"fillborders=bottom={below}:mode=reflect",  # so that each row comes from its own field
        f"scale={width + right}:{height + result_below}:{scale}",
        f"format={format}",
        f"crop={width}:{height}:0:0:exact=1",
    )


def from_picture(pixels: np.ndarray, layout: PixelLayout, colours: Colours) -> VideoFrame:
    """Return a frame of grey, RGB or RGBA pixels, ready for a `Converter` to take it to this layout and colours."""
    height, width, channels = pixels.shape
    own = PixelLayout(channels, 8 * pixels.itemsize, is_yuv=False)
    deep = PixelLayout(4 if layout.channels == channels == 4 else 3, layout.bits, layout.is_yuv)
    coding = _deep_coding(deep, colours)
    if coding is None:
        frame = VideoFrame.from_ndarray(np.ascontiguousarray(pixels[..., 0] if channels == 1 else pixels), own.packed)
        Colours().tag(frame)
        return frame
    gain, black = coding
    gain *= _DEEP_WHITE / (2**own.bits - 1)
    values = [pixels[..., min(channel, channels - 1)] for channel in range(deep.channels)]
    frame = VideoFrame(width, height, deep.planar)
    for plane, weights, zero in zip(planes_of(frame, deep), gain, black, strict=True):
        plane[...] = _mixed(values, weights, zero, 2**deep.bits - 1)
    colours.tag(frame)
    return frame


def _deep_coding(layout: PixelLayout, colours: Colours) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the gain and the black that take 16-bit RGB to deep YUV. FFmpeg's own would make white 65283."""
    matrix, is_full = colours.coding
    if layout.bits == 8 or not layout.is_yuv or matrix is None:
        return None
    level = 2 ** (layout.bits - 8)
    top = 2**layout.bits - 1
    luma = np.array([matrix.red, 1 - matrix.red - matrix.blue, matrix.blue])
    red, _, blue = np.eye(3)
    shares = np.eye(4)
    shares[:3, :3] = luma, (blue - luma) / (2 - 2 * matrix.blue), (red - luma) / (2 - 2 * matrix.red)
    spans = [top] * 4 if is_full else [219 * level, 224 * level, 224 * level, top]
    black = [0 if is_full else 16 * level, 128 * level, 128 * level, 0]
    count = layout.channels
    gain = np.diag(spans) @ shares / _DEEP_WHITE
    return gain[:count, :count], np.array(black[:count], np.float32)


def _mixed(planes: list[np.ndarray], weights: np.ndarray, offset: float, top: int) -> np.ndarray:
    """Return a weighted sum of planes, which is rounded once it is stored as whole numbers."""
    total = np.full(planes[0].shape, offset + 0.5, np.float32)
    for plane, weight in zip(planes, weights.astype(np.float32), strict=True):
        if weight:
            total += weight * plane
    return total.clip(0, top, out=total)


def stored_colour(colour: Any, layout: PixelLayout, colours: Colours) -> tuple[int, ...]:
    """Return what each plane holds where a picture has this colour."""
    values = np.clip(np.rint(colour), 0, np.iinfo(layout.dtype).max).astype(layout.dtype)
    picture = np.broadcast_to(values, (16, 16, layout.channels))
    frame = Converter()(from_picture(picture, layout, colours), layout.planar, colours)
    return tuple(int(np.median(plane)) for plane in planes_of(frame, layout))
