"""Setting up a video track. What a format holds is found by writing one frame in memory and reading it back."""

import os
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from io import BytesIO
from typing import Any, NamedTuple

import av
import numpy as np
from av.codec.context import Flags
from av.container import OutputContainer
from av.format import Flags as FormatFlags
from av.video.stream import VideoStream

from warpcli.io.ffmpeg.containers import REFUSALS, UNTIMED, exact, open_output, open_trial
from warpcli.io.ffmpeg.decoding import codec_threads, strictly_decoded
from warpcli.io.images.video.clip import Clip
from warpcli.io.images.video.colours import BT709, STUDIO_RANGE, Colours, Converter, from_picture
from warpcli.io.images.video.encoders import Choice, Wish, ranked_choices
from warpcli.io.images.video.filters import Filters
from warpcli.io.images.video.planes import PixelLayout, siting_of
from warpcli.io.images.video.timeline import Timeline
from warpcli.records import record

_FINEST_MPEG4_TICK = Fraction(1, 60_000)
_FIELD_ORDERS = {None: 1, "tff": 2, "bff": 3}  # FFmpeg's numbers
_UNKNOWN_LEVEL = -99
_TRIAL_COLOUR = 200, 120, 40, 160
_TRIAL_TOLERANCE = 32  # grey levels. Planes that are misread differ by more


class Kept(NamedTuple):
    """What a reader finds in the result."""

    colours: Colours
    siting: str
    pixel_aspect: Fraction
    is_interlaced: bool
    side_data: set[str]
    tags: Mapping[str, str]


@record(eq=True, kw_only=True)
class EncodingJob:
    """What is to be encoded."""

    muxer: str
    size: tuple[int, ...]
    pixel_aspect: Fraction
    timeline: Timeline
    wish: Wish
    clip: Clip | None
    tags: Mapping[str, str]
    template: VideoStream | None  # the input's track, if its container's side data is to be copied

    @property
    def field_order(self) -> str | None:
        return self.clip.field_order if self.clip else None


@record(eq=True)
class Encoding:
    """One way to encode a job."""

    job: EncodingJob
    choice: Choice
    colours: Colours
    copies_side_data: bool

    @property
    def layout(self) -> PixelLayout:
        return PixelLayout.of(self.choice.pixel_format)

    @property
    def timeline(self) -> Timeline:
        """The job's, in the finest ticks that the format and the codec allow."""
        timeline = self.job.timeline
        if self.job.muxer in UNTIMED or self.choice.codec == "mpeg2video":
            return timeline.at_even_rate()
        if self.choice.codec == "mpeg4":
            return timeline.counted_from(Fraction(0), max(timeline.tick, _FINEST_MPEG4_TICK))
        return timeline

    def add_track(self, output: OutputContainer, frame_count: int) -> VideoStream:
        """Add the track to a file. Its encoder is yet to be opened."""
        job = self.job
        encoder = self.choice.encoder
        timeline = self.timeline
        stream = self._copied_track(output) if self.copies_side_data else output.add_stream(encoder.name)
        assert isinstance(stream, VideoStream)
        context: Any = stream.codec_context
        context.width, context.height = job.size
        context.pix_fmt = self.choice.pixel_format
        context.framerate = timeline.rate
        context.time_base = stream.time_base = timeline.tick
        context.sample_aspect_ratio = job.pixel_aspect
        context.field_order = _FIELD_ORDERS[job.field_order]
        context.bit_rate = 0
        context.thread_type = "AUTO"
        context.thread_count = codec_threads()
        self.colours.tag(context)
        more = job.clip.side_data.parameters(encoder.name) if job.clip else []
        if encoder.thread_parameter:
            more.append(f"{encoder.thread_parameter}={codec_threads()}")
        context.options = encoder.settings(job.wish.quality, job.wish.profile, more)
        if self.layout.subsampling != (1, 1):
            context.options["chroma_sample_location"] = job.clip.siting if job.clip else "left"
        if job.field_order:
            context.flags |= Flags.interlaced_dct | Flags.interlaced_me
        # Some formats have no times by which to put frames back in order, and x265 gives two frames random ones.
        if job.muxer in UNTIMED or frame_count <= 2:
            context.max_b_frames = 0
        if job.muxer in ("mp4", "mov"):
            self._suit_quicktime(output, context)
        output.metadata.update(job.tags)
        return stream

    def _copied_track(self, output: OutputContainer) -> VideoStream:
        assert self.job.template
        stream = output.add_stream_from_template(self.job.template, opaque=False)
        context = stream.codec_context
        if context.name != self.choice.encoder.name:
            raise ValueError("PyAV copies side data only to a track with the same codec")
        context.extradata = None
        context.level = _UNKNOWN_LEVEL
        context.flags = Flags.global_header if FormatFlags.global_header in FormatFlags(output.format.flags) else 0
        stream.set_display_rotation(0)
        return stream

    def _suit_quicktime(self, output: OutputContainer, context: Any) -> None:
        ticks = context.time_base.denominator
        output.container_options["movie_timescale"] = str(ticks * -(-1000 // ticks))  # or a track's start is rounded
        output.container_options["movflags"] = "+prefer_icc"
        if self.choice.codec == "hevc":
            context.codec_tag = "hvc1"  # Apple's players open no other

    def marker(self, siting: str) -> Filters:
        """Return the filter that tells converters and encoders where a frame's colours and fields lie."""
        return Filters(f"setparams=chroma_location={siting}:field_mode={self.job.field_order or 'prog'}")


def find_encoding(job: EncodingJob) -> tuple[Encoding, Kept] | None:
    """Return the encoding that loses least among those that work, and what it keeps."""
    os.environ.setdefault("SVT_LOG", "0")  # it prints its settings, and has no option against that
    refused = set()  # by the format, so that no other pixel format needs to be tried
    for choice in ranked_choices(job.wish, job.muxer, job.size[0]):
        has_template = job.template is not None and job.wish.codec == choice.codec
        for copies_side_data in (True, False) if has_template else (False,):
            encoding = Encoding(job, choice, _colours(job.clip, choice.pixel_format), copies_side_data)
            kind = choice.encoder.name, encoding.layout.channels, copies_side_data
            if kind in refused:
                continue
            with suppress(*REFUSALS):  # the encoder does not take this size or pixel format
                if kept := _trial(encoding):
                    return encoding, kept
                refused.add(kind)
    return None


def _colours(clip: Clip | None, pixel_format: str) -> Colours:
    """Return the clip's tags, with another matrix and range only where RGB becomes YUV or the reverse."""
    colours = clip.colours if clip else Colours()
    is_yuv = PixelLayout.of(pixel_format).is_yuv
    if is_yuv == bool(clip and PixelLayout.of(clip.pixel_format).is_yuv):
        return colours
    if is_yuv:
        return colours._replace(colorspace=BT709, color_range=STUDIO_RANGE)
    return Colours(color_primaries=colours.color_primaries, color_trc=colours.color_trc)


def _trial(encoding: Encoding) -> Kept | None:
    """Return what is kept of one frame, or None if the format does not give that frame back."""
    job = encoding.job
    picture = np.full((16, 16, 4), _TRIAL_COLOUR, np.uint8)
    flat = from_picture(picture, encoding.layout, encoding.colours)
    (sent,) = encoding.marker("left")(Converter(job.size)(flat, encoding.choice.pixel_format, encoding.colours))
    encoding.colours.tag(sent)
    sent.pts = 0
    written = BytesIO()
    output = open_output(written, job.muxer)
    stream = encoding.add_track(output, 1)
    stream.codec_context.open()
    with suppress(*REFUSALS, StopIteration):
        with output:
            output.mux(stream.encode(sent) + stream.encode())
        with open_trial(written, job.muxer) as container:
            track = next(iter(container.streams.video))
            if track.codec_context is None:
                return None
            found = next(strictly_decoded(container, track, 1))
            kinds = {kind.name for kind in found.side_data}
            aspect = exact(track.sample_aspect_ratio or 1)
            kept = Kept(Colours.of(found), siting_of(found), aspect, found.interlaced_frame, kinds, container.metadata)
        if (found.width, found.height) == job.size and _look_alike(sent, found):
            return kept
    return None


def _look_alike(sent: av.VideoFrame, found: av.VideoFrame) -> bool:
    """Return whether both have the same planes. Their tags are judged apart."""
    Colours.of(sent).tag(found)
    first, second = (frame.reformat(16, 16, "rgba", interpolation="POINT").to_ndarray() for frame in (sent, found))
    return bool(np.abs(first.astype(int) - second).max() <= _TRIAL_TOLERANCE)
