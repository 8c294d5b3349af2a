"""Encoding a series of pictures, one frame behind whoever computes them."""

from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer

from warpcli.geometry.grid import Pixels, size_text
from warpcli.io.images.image import Image
from warpcli.io.images.picture import picture_metadata
from warpcli.io.images.video.clip import Clip, Timeline
from warpcli.io.images.video.containers import open_input, open_output
from warpcli.io.images.video.encoders import DEFAULT_QUALITY, LOSSLESS, Choice, Wish, choose
from warpcli.io.images.video.planes import STUDIO_RANGE, Colours, Converter, Layout, from_picture, to_planes
from warpcli.io.images.video.reading import DEFAULT_RATE
from warpcli.io.images.video.tracks import Tracks
from warpcli.io.overlap import behind
from warpcli.notes import note

_BT709 = 1
_FINEST_MPEG4_TICK = Fraction(1, 60_000)
_CODECS_WITH_ASPECT = ("h264", "hevc", "mpeg4", "mpeg2video", "mjpeg")
_CONSTANT_RATE = ("avi", "mxf", "yuv4mpegpipe")


def write_video(image: Image, path: Path) -> None:
    try:
        with ExitStack() as stack:
            writer = _Writer(image, stack.enter_context(open_output(path)), stack)
            behind(writer.add, image.frames())
            writer.finish()
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from error


class _Writer:
    def __init__(self, image: Image, output: OutputContainer, stack: ExitStack) -> None:
        self._output = output
        self._clip = clip = _clip_of(image)
        self._timeline = clip.timeline if clip else _timeline_of_pictures(image)
        self._first = self._number = image.numbers[0] if clip and image.numbers else 0
        self._palette = image.palette
        self._planes = clip.layout if clip and clip.in_planes else None
        wish = _wish(image, self._timeline.rate)
        choice = choose(wish, output)
        if choice is None:
            raise OSError(f"no encoder for this format takes {size_text(wish.size)} pixels at {wish.rate} a second")
        _tell_losses(image, wish, choice, output)
        self._pixel_format = choice.pixel_format
        self._colours = _colours(clip, choice.pixel_format)
        self._tick = _tick(self._timeline, output, choice)
        stream = output.add_stream(choice.encoder.name, wish.rate, time_base=self._tick)
        assert isinstance(stream, av.VideoStream)
        self._stream = stream
        choice.set_up(stream.codec_context, wish)
        self._colours.tag(stream.codec_context)
        if clip and clip.pixel_aspect:
            stream.codec_context.sample_aspect_ratio = clip.pixel_aspect
        _suit_container(output, stream.codec_context, choice)
        self._tracks = None
        if clip:
            source = stack.enter_context(open_input(image.path))
            self._tracks = Tracks(image.path, source, output, is_trimmed=clip.is_trimmed)
        self._convert = Converter()
        self._durations: dict[int | None, int] = {}  # of the frames that the encoder holds, by their time
        self._latest: int | None = None
        output.start_encoding()

    @property
    def _origin(self) -> int:
        """A part of a clip starts at 0."""
        return self._timeline.starts[self._first] if self._clip and self._clip.is_trimmed else 0

    def add(self, pixels: Pixels) -> None:
        timeline = self._timeline
        if self._number == len(timeline.starts):
            timeline.add()
        ticks = timeline.tick / self._tick
        time = round((timeline.starts[self._number] - self._origin) * ticks)
        self._latest = time if self._latest is None else max(time, self._latest + 1)
        self._durations[self._latest] = max(round(timeline.durations[self._number] * ticks), 1)
        frame = self._frame(pixels[...])
        frame.pts = self._latest
        frame.time_base = self._tick
        self._encode(frame)
        self._copy_tracks(timeline.starts[self._number] + timeline.durations[self._number])
        self._number += 1

    def _frame(self, pixels: np.ndarray) -> av.VideoFrame:
        if self._clip and self._planes:
            frame = to_planes(pixels, self._planes)
            self._clip.colours.tag(frame)
        else:
            frame = from_picture(pixels if self._palette is None else self._palette[pixels[..., 0]])
        frame = self._convert(frame, self._pixel_format, self._colours)
        self._colours.tag(frame)
        return frame

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, packet.duration)
            self._output.mux(packet)

    def _copy_tracks(self, end: int | None) -> None:
        if self._tracks:
            tick = self._timeline.tick
            self._tracks.copy_until(None if end is None else end * tick, self._origin * tick)

    def finish(self) -> None:
        self._encode(None)
        if self._clip and self._tracks:
            if not self._clip.is_trimmed:
                self._copy_tracks(None)
            self._tracks.flush()


def _tick(timeline: Timeline, output: OutputContainer, choice: Choice) -> Fraction:
    """The unit of the output's times: the input's, if the format and the codec allow it."""
    if output.format.name in _CONSTANT_RATE or choice.codec == "mpeg2video":
        return 1 / timeline.rate
    return max(timeline.tick, _FINEST_MPEG4_TICK) if choice.codec == "mpeg4" else timeline.tick


def _suit_container(output: OutputContainer, context: av.VideoCodecContext, choice: Choice) -> None:
    if output.format.name in ("mp4", "mov"):
        assert context.time_base
        output.container_options["movie_timescale"] = str(context.time_base.denominator)  # or a start is rounded
        if choice.codec == "hevc":
            context.codec_tag = "hvc1"  # Apple's players open no other
    if output.format.name == "yuv4mpegpipe":
        output.container_options["strict"] = "unofficial"  # for more than 8 bits
    if output.format.name == "avi":
        context.max_b_frames = 0  # it has no times by which to put them back in order


def _clip_of(image: Image) -> Clip | None:
    """Not for a sequence of clips, or one frame of a clip: neither has its times and tracks."""
    return image.metadata_as(Clip) if image.numbers and not image.frame_metadata else None


def _timeline_of_pictures(image: Image) -> Timeline:
    durations = picture_metadata(image).durations
    if durations and min(durations) > 0:
        timeline = Timeline(Fraction(1, 1000), 1000 / Fraction(min(durations)).limit_denominator(100))
        for milliseconds in durations:
            timeline.add(duration=round(milliseconds))
        return timeline
    if not image.time_step and image.frame_count > 1:
        note(f"{image.path}: it has no frame rate, so the video has {DEFAULT_RATE} frames a second.")
    rate = Fraction(1 / image.time_step).limit_denominator(1001) if image.time_step else DEFAULT_RATE
    return Timeline(1 / rate, rate)


def _wish(image: Image, rate: Fraction) -> Wish:
    size = image.grid.size[:2]
    channels = image.channels if image.palette is None else image.palette.shape[1]
    clip = _clip_of(image)
    if clip and (clip.layout.dtype, clip.layout.channels) == (image.dtype, channels):
        quality = image.quality or (LOSSLESS if clip.is_lossless else DEFAULT_QUALITY)
        return Wish(size, rate, clip.pixel_format, quality, clip.codec, clip.profile)
    layout = Layout(channels, 8 * image.dtype.itemsize, is_yuv=False)
    if image.quality != LOSSLESS:  # what players take
        layout = Layout(max(channels, 3), min(layout.bits, 10), is_yuv=True, subsampling=(2, 2))
    return Wish(size, rate, layout.planar, image.quality or DEFAULT_QUALITY)


def _colours(clip: Clip | None, pixel_format: str) -> Colours:
    """The clip's tags, with another matrix and range only where RGB becomes YUV or the reverse."""
    colours = clip.colours if clip else Colours()
    is_yuv = Layout.of(pixel_format).is_yuv
    if is_yuv == bool(clip and clip.layout.is_yuv):
        return colours
    if is_yuv:
        return colours._replace(colorspace=_BT709, color_range=STUDIO_RANGE)
    return Colours(color_primaries=colours.color_primaries, color_trc=colours.color_trc)


def _tell_losses(image: Image, wish: Wish, choice: Choice, output: OutputContainer) -> None:
    wanted = Layout.of(wish.pixel_format)
    given = Layout.of(choice.pixel_format)
    if given != wanted or choice.codec != (wish.codec or choice.codec):
        note(
            f"{image.path}: the result is {choice.codec} in {choice.pixel_format}, because this format cannot be "
            f"written as {wish.codec or 'video'} in {wish.pixel_format} at {size_text(wish.size)} pixels."
        )
    elif wish.codec is None and choice.codec == "ffv1" and wish.quality != LOSSLESS and given.channels == 4:
        note(f"{image.path}: to keep its alpha, the result is ffv1, which few players show. WebM and MOV suit alpha.")
    if image.quality and not choice.encoder.knobs and choice.encoder.lossless is None:
        note(f"{image.path}: {choice.codec} keeps its profile's quality, whatever --quality says.")
    clip = _clip_of(image)
    lost = list(clip.lost if clip else ())
    keeps_aspect = output.format.name in ("mp4", "mov") or choice.codec in _CODECS_WITH_ASPECT
    if clip and clip.pixel_aspect not in (None, 1) and not keeps_aspect:
        lost.append(f"pixel aspect of {clip.pixel_aspect}")
    if lost:
        note(f"{image.path}: the result does not keep its {' or '.join(lost)}.")
