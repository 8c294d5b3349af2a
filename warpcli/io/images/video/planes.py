"""The planes of a frame: what they hold, where their samples lie, and arrays of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from av import VideoFormat, VideoFrame
from av.video.format import names as format_names

from warpcli.geometry.grid import Grid, homogeneous
from warpcli.records import record, replace

_PACKED = {1: ("gray", "gray16le"), 3: ("rgb24", "rgb48le"), 4: ("rgba", "rgba64le")}
_SUBSAMPLINGS = {(1, 1): "444", (2, 1): "422", (2, 2): "420", (1, 2): "440", (4, 1): "411", (4, 4): "410"}
# Where a sample of U and V lies, from the first (0) to the last (1) pixel of its block, along x and y.
_SITINGS = {
    "left": (0, 0.5),
    "center": (0.5, 0.5),
    "topleft": (0, 0),
    "top": (0.5, 0),
    "bottomleft": (0, 1),
    "bottom": (0.5, 1),
}

Planes = list[np.ndarray]  # one frame: an array (rows, columns, channels) for each group of its planes


class PlaneGroup(NamedTuple):
    """Planes whose samples lie at the same places, such as U and V. Every group has the alpha, to be weighted by."""

    channels: tuple[int, ...]
    grid: Grid  # its world is the picture's pixels


@record(eq=True)
class PixelLayout:
    """What a pixel format holds, however it arranges that in memory."""

    channels: int  # grey, colour, or colour and alpha
    bits: int
    is_yuv: bool
    subsampling: tuple[int, int] = (1, 1)  # of U and V, along x and y

    @classmethod
    def of(cls, name: str) -> "PixelLayout":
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

    def subsampled(self, steps: tuple[int, int] = (1, 1)) -> "PixelLayout":
        """Return the layout with U and V at these steps, or at every pixel if FFmpeg has no such format."""
        layout = replace(self, subsampling=steps)
        return layout if self.is_yuv and layout.planar in format_names else replace(self, subsampling=(1, 1))

    def groups(self, size: tuple[int, ...], siting: str) -> list[PlaneGroup]:
        pixels = Grid.of_pixels(size)
        if not self.is_yuv:
            return [PlaneGroup(tuple(range(self.channels)), pixels)]
        steps = np.array(self.subsampling)
        first = (steps - 1) * _SITINGS[siting]
        samples = Grid(tuple((-(-np.array(size) // steps)).tolist()), homogeneous(np.diag(steps), first))
        if self.channels == 4:  # alpha weighs one channel or three, and never two
            return [PlaneGroup((0, 3), pixels), PlaneGroup((1, 3), samples), PlaneGroup((2, 3), samples)]
        return [PlaneGroup((0,), pixels), PlaneGroup((1, 2), samples)]


def siting_of(frame: VideoFrame) -> str:
    """Return where a frame's U and V lie. PyAV does not tell, but FFmpeg heeds it when it enlarges two ramps."""
    probe = frame.reformat(20, 20, "yuv420p", interpolation="POINT", threads=1)  # whole blocks in each of two fields
    if probe is frame:
        probe = frame.reformat(16, 16, interpolation="POINT", threads=1)
    _, u, v = planes_of(probe, PixelLayout.of("yuv420p"))
    slope = 8  # a pixel
    v[...], u[...] = 2 * slope * np.indices(u.shape)
    _, u, v = planes_of(probe.reformat(format="yuv444p", threads=1), PixelLayout.of("yuv444p"))
    found = 8 - np.array([u[8, 8], v[8, 8]]) / slope
    return min(_SITINGS, key=lambda name: np.abs(found - _SITINGS[name]).sum())


def planes_of(frame: VideoFrame, layout: PixelLayout) -> list[np.ndarray]:
    """Return a view of each plane of a frame in `layout.planar`."""
    views = []
    planes: Any = frame.planes
    for plane in planes:
        rows = np.frombuffer(plane, layout.dtype).reshape(plane.height, -1)
        views.append((rows[::-1] if plane.line_size < 0 else rows)[:, : plane.width])
    return views


def grouped(frame: VideoFrame, layout: PixelLayout, groups: Sequence[PlaneGroup]) -> Planes:
    """Return the planes of a frame in `layout.planar`, as one array for each group."""
    planes = planes_of(frame, layout)
    arrays = []
    for group in groups:
        across, down = group.grid.spacing.astype(int)
        members = [planes[index][::down, ::across] if index == 3 else planes[index] for index in group.channels]
        arrays.append(np.array(members).transpose(1, 2, 0) if members[1:] else members[0][..., None])
    return arrays


def frame_of(arrays: Planes, layout: PixelLayout, groups: Sequence[PlaneGroup]) -> VideoFrame:
    """Return the frame in `layout.planar` that has these planes. Alpha is taken from the first group."""
    frame = VideoFrame(*groups[0].grid.size, layout.planar)  # type: ignore[call-arg, arg-type]
    for index, plane in enumerate(planes_of(frame, layout)):
        number = next(number for number, group in enumerate(groups) if index in group.channels)
        plane[...] = arrays[number][..., groups[number].channels.index(index)]
        if layout.bits not in (8, 16):  # a sharp interpolator overshoots
            np.minimum(plane, 2**layout.bits - 1, out=plane)
    return frame
