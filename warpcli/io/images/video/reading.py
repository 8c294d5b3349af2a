"""A video as a series of pictures the way a player shows them, decoded one frame ahead of whoever asks."""

from collections.abc import Generator, Iterator
from fractions import Fraction
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.stream import VideoStream

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous, size_text
from warpcli.io.ffmpeg.containers import is_transport_stream, open_input
from warpcli.io.ffmpeg.decoding import (
    ClipStart,
    alpha_decoder,
    codec_threads,
    decoded_start,
    strictly_decoded,
    video_stream,
)
from warpcli.io.files import check_size, reading
from warpcli.io.head_start import take_head_start
from warpcli.io.images.image import Image, Storage
from warpcli.io.images.video.clip import KIND, Clip, StoredPlanes
from warpcli.io.images.video.colours import Colours, Converter, stored_colour
from warpcli.io.images.video.filters import Filters
from warpcli.io.images.video.frame_times import frame_times
from warpcli.io.images.video.planes import PixelLayout, PlaneGroup, Planes, grouped, siting_of
from warpcli.io.images.video.side_data import SideData
from warpcli.io.images.video.wholeness import check_whole
from warpcli.io.overlap import ahead
from warpcli.io.sequences import chosen_frames
from warpcli.notes import note
from warpcli.records import record, replace
from warpcli.space import Space

_HDR_CURVES = 16, 18  # PQ and HLG
_HELD_FRAMES = 12  # besides two for each thread: references, reordering, and conversions


@record(eq=True)
class _View:
    """From a frame as it is stored to how players show it: cropped, and then turned."""

    first: tuple[int, int]  # the stored pixel at which the crop starts
    size: tuple[int, int]  # of the crop
    transposed: bool = False
    directions: tuple[int, ...] = (1, 1)  # along the shown x and y; -1 reverses the axis

    @classmethod
    def of(cls, path: Path, frame: av.VideoFrame, side_data: SideData) -> "_View":
        left, right, top, bottom = side_data.crop
        cropped = cls((left, top), (frame.width - left - right, frame.height - top - bottom))
        check_size(path, cropped.size, 8)
        tag = side_data.of_frame.get("DISPLAYMATRIX")
        if tag is None:
            return cropped
        if frame.rotation % 90:
            note(f"{path}: its rotation tag of {frame.rotation} degrees is rounded to a quarter turn.")
        matrix = np.frombuffer(tag, np.int32).reshape(3, 3)[:2, :2].astype(float)  # for row vectors
        transposed = bool(abs(matrix[0, 1]) > abs(matrix[0, 0]))
        directions = np.where(np.diag(matrix[::-1] if transposed else matrix) < 0, -1, 1)
        return replace(cropped, transposed=transposed, directions=tuple(directions.tolist()))

    @property
    def is_turned(self) -> bool:
        return self.transposed or -1 in self.directions

    def pixels(self, stored: np.ndarray, steps: np.ndarray | int = 1) -> np.ndarray:
        """Return what is shown of an array that has a sample every `steps` pixels."""
        (left, top), (right, bottom) = self._span(steps)
        shown = stored[top:bottom, left:right]
        if not self.is_turned:
            return shown
        across, down = self.directions
        return np.copy((shown.swapaxes(0, 1) if self.transposed else shown)[::down, ::across], "C")

    def grid(self, stored: Grid) -> Grid:
        """Return where those samples lie in the shown picture."""
        steps = stored.spacing
        start, stop = self._span(steps)
        counts = stop - start
        first = stored.affine[:2, 2] + steps * start - self.first
        mirrored_first = np.subtract(self.size, 1) - first - steps * (counts - 1)
        axes = [1, 0] if self.transposed else [0, 1]
        shown_first = np.where(np.less(self.directions, 0), mirrored_first[axes], first[axes])
        return Grid(tuple(counts[axes].tolist()), homogeneous(np.diag(steps[axes]), shown_first))

    def _span(self, steps: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        start = np.floor(np.divide(self.first, steps))
        stop = np.ceil(np.add(self.first, self.size) / steps)
        return start.astype(int), stop.astype(int)


@record(eq=True)
class _Frames:
    path: Path
    count: int  # that the whole clip has
    wanted: range
    stored_size: tuple[int, int]
    layout: PixelLayout
    view: _View
    reorder_depth: int | None  # of H.264. It is all that FFmpeg would learn by decoding the first frames again.

    def pictures(self) -> Generator[np.ndarray, None, None]:
        convert = Converter(self.stored_size)
        for frame in self._decoded():
            yield self.view.pixels(convert.to_picture(frame, self.layout))

    def planes(self, groups: list[PlaneGroup]) -> Generator[Planes, None, None]:
        convert = Converter(self.stored_size)
        for frame in self._decoded():
            arrays = grouped(convert(frame, self.layout.planar), self.layout, groups)
            yield [self.view.pixels(array, group.grid.spacing) for array, group in zip(arrays, groups, strict=True)]

    def _decoded(self) -> Iterator[av.VideoFrame]:
        path = self.path
        is_resized = False
        with reading(path, KIND), open_input(path, decodes=self.reorder_depth is None) as container:
            stream = video_stream(path, container)
            if self.reorder_depth is not None:
                stream.codec_context.reorder_depth = self.reorder_depth
            frames = strictly_decoded(container, stream, codec_threads())
            for number in range(self.wanted.stop):
                frame = next(frames, None)
                if frame is None:
                    raise EOFError(f"only {number} of its frames can be decoded")
                if frame.is_corrupt:
                    raise ValueError(f"frame {number} cannot be decoded whole")
                if number == self.count - 1 and next(frames, None) is not None:  # a caller may stop at the last frame
                    raise ValueError(f"it has times for only {self.count} of its frames")
                if number not in self.wanted:
                    continue
                if (frame.width, frame.height) != self.stored_size and not is_resized:
                    is_resized = True
                    note(f"{path}: its size changes, so each frame is first scaled to {size_text(self.stored_size)}.")
                yield frame


def read_video(path: Path, frames: range | None) -> Image:
    start = take_head_start(decoded_start, path) or ClipStart(path)
    with start.container as container:
        check_whole(path, container)
        stream = video_stream(path, container)
        if not stream.codec_context.width:
            raise EOFError("no keyframe near its start tells its size")
        check_size(path, (stream.codec_context.width, stream.codec_context.height), 8)
        return _describe(path, stream, *start.first_frame, frames)


def _describe(
    path: Path, stream: VideoStream, first: av.VideoFrame, leading: list[av.Packet], frames: range | None
) -> Image:
    pixel_format = _pixel_format(path, stream, first)
    layout = PixelLayout.of(pixel_format)
    colours = Colours.of(first)
    side_data = SideData.of(stream, first)
    view = _View.of(path, first, side_data)
    whole, clock_offsets = frame_times(path, stream, first, leading)
    every = range(whole.count)
    wanted = chosen_frames(path, every, frames)
    timeline = whole.part(wanted)
    codec = stream.codec_context.codec.canonical_name
    reorder_depth = stream.codec_context.reorder_depth if codec == "h264" else None
    source = _Frames(path, whole.count, wanted, (first.width, first.height), layout, view, reorder_depth)
    siting = siting_of(first)
    groups = layout.groups(source.stored_size, siting)
    shown = [group._replace(grid=view.grid(group.grid)) for group in groups]
    clip = Clip(
        series_axes="T",
        durations=timeline.milliseconds if timeline.count > 1 else (),
        icc_profile=side_data.of_frame.get("ICC_PROFILE"),
        colour_codes=(colours.color_primaries, colours.color_trc) if colours.color_trc in _HDR_CURVES else None,
        timeline=timeline,
        is_trimmed=wanted != every,
        clock_start=_clock_start(stream.container, whole.time(0)),
        clock_offsets=clock_offsets,
        codec=codec,
        profile=stream.profile,
        pixel_format=pixel_format,
        colours=colours,
        siting=siting,
        field_order=_field_order(path, first, view),
        is_lossless=_is_lossless(stream, first),
        has_sound=bool(stream.container.streams.audio),
        side_data=side_data,
        stored=StoredPlanes(
            shown, lambda: ahead(source.planes(groups)), partial(stored_colour, layout=layout, colours=colours)
        ),
    )
    aspect = float(stream.sample_aspect_ratio or 1)
    frame_bytes = prod(source.stored_size) * layout.channels * layout.dtype.itemsize
    return Image(
        Space(path, shown[0].grid, metadata=clip, pixel_aspect=1 / aspect if view.transposed else aspect),
        layout.dtype,
        layout.channels,
        lambda: ahead(source.pictures()),
        (len(wanted),),
        storage=Storage(
            format=f"{clip.codec} video in {pixel_format}",
            decoding_bytes=frame_bytes * (_HELD_FRAMES + 2 * codec_threads()),
        ),
        alpha=layout.channels == 4,
        time_step=float(1 / timeline.rate),
        numbers=wanted,
        all_numbers=every if frames else None,
    )


def _clock_start(container: Any, first_frame: Fraction) -> Fraction:
    if not is_transport_stream(container):
        return Fraction(0)
    starts = (track.start_time * track.time_base for track in container.streams.audio if track.start_time is not None)
    return min([first_frame, *starts])


def _field_order(path: Path, first: av.VideoFrame, view: _View) -> str | None:
    if not first.interlaced_frame:
        return None
    if view.is_turned or view.first[1] % 4:
        raise WarpError(
            f"{path}: it is interlaced, and its rotation tag or crop would mix its fields. "
            "Deinterlace it first, as with ffmpeg -vf bwdif."
        )
    return "tff" if list(Filters("select=eq(interlace_type,TOPFIRST)")(first)) else "bff"


def _pixel_format(path: Path, stream: VideoStream, first: av.VideoFrame) -> str:
    name = first.format.name
    if name.endswith(("f16le", "f16be", "32le", "32be")):
        raise WarpError(
            f"{path}: its pixels are {name}, but video is read as whole numbers of up to 16 bits. "
            "Save its frames as EXR first: ffmpeg -i FILE frame.%04d.exr"
        )
    if alpha_decoder(stream):
        return replace(PixelLayout.of(name), channels=4).planar
    return "bgr24" if first.format.has_palette else name  # blended colours are in no palette


def _is_lossless(stream: VideoStream, first: av.VideoFrame) -> bool:
    codec = stream.codec_context.codec
    if codec.canonical_name in ("h264", "vp9"):
        quantiser = first.side_data.get("VIDEO_ENC_PARAMS")
        return getattr(quantiser, "qp", None) == 0
    if codec.canonical_name == "hevc":  # x265 lists its settings
        texts = stream.codec_context.extradata, first.side_data.get("SEI_UNREGISTERED")
        return any(b" lossless " in bytes(text) for text in texts if text is not None)
    return codec.lossless and not codec.lossy
