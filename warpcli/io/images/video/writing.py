"""Encoding a series of pictures, a little behind whoever computes them."""

from contextlib import ExitStack
from fractions import Fraction
from math import prod
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer

from warpcli.geometry.grid import Pixels, size_text
from warpcli.io.ffmpeg.containers import UNTIMED, open_input, open_output
from warpcli.io.ffmpeg.decoding import codec_threads, video_stream
from warpcli.io.files import suffix
from warpcli.io.images.image import Image
from warpcli.io.images.picture import colours as palette_colours
from warpcli.io.images.picture import output_aspect, picture_metadata
from warpcli.io.images.video.clip import Clip, clip_of
from warpcli.io.images.video.colours import Converter, from_picture
from warpcli.io.images.video.encoders import DEFAULT_QUALITY, LOSSLESS, Wish, ranked_choices
from warpcli.io.images.video.encoding import Encoding, EncodingJob, Kept, find_encoding
from warpcli.io.images.video.planes import PixelLayout, Planes, frame_of
from warpcli.io.images.video.timeline import USUAL_RATE, Timeline
from warpcli.io.images.video.tracks import Tracks, carried_tags
from warpcli.io.overlap import behind
from warpcli.notes import note
from warpcli.records import replace
from warpcli.remedies import spelled

_MUXERS = {".m4v": "mp4", ".mkv": "matroska", ".y4m": "yuv4mpegpipe"}
_MUXERS |= dict.fromkeys((".ts", ".mts", ".m2ts"), "mpegts")
_LONGEST_STEP = 10  # seconds. A time-lapse with longer ones is played faster
_SHORTEST_DELAY, _USUAL_DELAY = 10, 100  # milliseconds. Browsers show a frame that has no more for the usual time
_SQUARE = 0.01  # pixels whose sides differ by less were meant to be square
_LIBRARY_BYTES, _THREAD_BYTES = 32 << 20, 5 << 20  # that FFmpeg takes, whatever the size
_WAITING_FRAMES = 4  # of planes, as an encoder takes frames in bursts
_CLOCK_ERROR = 0.002  # seconds, by which a format may round a clip's length


def write_video(image: Image, path: Path) -> None:
    try:
        with ExitStack() as stack:
            source = stack.enter_context(open_input(Path(image.name))) if clip_of(image) else None
            writer = _Writer(image, stack.enter_context(open_output(path, _muxer_of(path))), source)
            writer.add_frames()
            writer.finish()
        _check_written(path, writer.times, writer.timeline.tick)
    except av.FFmpegError as error:
        raise OSError(error.errno, error.strerror) from error


def writing_bytes(image: Image, path: Path) -> int:
    """Return the most memory that writing it takes: with the clip's own codec, or one that may have to stand in."""
    wish = _wish(image)
    muxer = _muxer_of(path)
    size = image.grid.size
    choices = ranked_choices(wish, muxer, size[0])[:1]
    if muxer != _muxer_of(Path(image.name)):
        choices += ranked_choices(wish._replace(codec="vp9" if muxer == "webm" else None), muxer, size[0])[:1]
    threads = codec_threads()
    needs = []
    for choice in choices:
        layout = PixelLayout.of(choice.pixel_format)
        groups = (layout.subsampled() if size[0] % 2 or size[1] % 2 else layout).groups(size[:2], "left")
        frame_bytes = sum(prod(group.grid.size) * len(group.channels) for group in groups) * layout.dtype.itemsize
        in_all, for_each_thread = choice.encoder.held_frames
        held = _WAITING_FRAMES + in_all + for_each_thread * min(threads, choice.encoder.most_threads)
        needs.append(frame_bytes * held)
    return max(needs, default=0) + _LIBRARY_BYTES + _THREAD_BYTES * threads


def _muxer_of(path: Path) -> str:
    return _MUXERS.get(suffix(path), suffix(path).removeprefix("."))


class _Writer:
    def __init__(self, image: Image, output: OutputContainer, source: InputContainer | None) -> None:
        self._image = image
        self._output = output
        self._clip = clip = clip_of(image)
        muxer = output.format.name
        self._encoding, kept = _encoding_for(image, _job(image, muxer, source))
        self.timeline = self._encoding.timeline
        self.times: list[int] = []  # of the frames so far
        self._stream = self._encoding.add_track(output, image.frame_count)
        if muxer in ("mp4", "mov") and not output.metadata.keys() <= kept.tags.keys():
            output.container_options["movflags"] += "+use_metadata_tags"  # takes any name, but fewer programs read it
        self._tracks = None
        if clip and source:
            self._tracks = Tracks(Path(image.name), clip, source, output, clip.timeline.time(0) - self.timeline.time(0))
        self._siting = kept.siting
        self._mark = self._encoding.marker(kept.siting)
        self._convert = Converter()
        self._repeats = muxer in ("mxf", "yuv4mpegpipe")  # these have a frame for every tick
        if self._repeats and self.timeline.edges[-1] > self.timeline.count:
            rate = self.timeline.rate
            note(f"{image.name}: this format has one frame rate, so frames are repeated to make {rate} a second.")
        self._number = 0
        self._durations: dict[int | None, int] = {}  # of the frames that the encoder holds, by their time
        self._stream.codec_context.open()
        output.start_encoding()

    def add_frames(self) -> None:
        """Encode the pictures, or else planes that are warped to lie where the encoder wants them."""
        clip = self._clip
        if not (clip and clip.warped_planes):
            return behind(self._add, self._image.frames())
        self._layout = PixelLayout.of(clip.pixel_format).subsampled(self._encoding.layout.subsampling)
        self._groups = self._layout.groups(self._image.grid.size, self._siting)
        behind(self._add, clip.warped_planes(self._groups), _WAITING_FRAMES)

    def _add(self, pixels: Pixels | Planes) -> None:
        start, end = self.timeline.edges[self._number : self._number + 2].tolist()
        self._number += 1
        frame = self._frame(pixels)
        frame.time_base = self.timeline.tick
        for time in range(start, end) if self._repeats else [start]:
            frame.pts = time
            self.times.append(time)
            self._durations[time] = 1 if self._repeats else end - start
            self._encode(frame)
        if self._tracks:
            self._tracks.copy_until(end * self.timeline.tick)

    def _frame(self, pixels: Pixels | Planes) -> av.VideoFrame:
        encoding = self._encoding
        if isinstance(pixels, list):
            assert self._clip
            frame = frame_of(pixels, self._layout, self._groups)
            self._clip.colours.tag(frame)
        else:
            picture = palette_colours(pixels[...], self._image.palette)
            frame = from_picture(picture.reshape(picture.shape[-3:]), encoding.layout, encoding.colours)
        (frame,) = self._mark(frame)
        frame = self._convert(frame, encoding.choice.pixel_format, encoding.colours)
        encoding.colours.tag(frame)
        return frame

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, packet.duration)
            self._output.mux(packet)

    def finish(self) -> None:
        self._encode(None)
        if self._clip and self._tracks:
            if not self._clip.is_trimmed:
                self._tracks.copy_until(None)
            self._tracks.flush()


def _check_written(path: Path, times: list[int], tick: Fraction) -> None:
    """Refuse a file that lacks a frame, or has another length. A muxer may drop what it cannot place, in silence."""
    with open_input(path) as container:
        stream = video_stream(path, container)
        is_ordered = container.format.name in UNTIMED
        found = [packet.dts if is_ordered else packet.pts for packet in container.demux(stream) if packet.size]
        if len(found) != len(times):
            raise OSError(f"this format kept {len(found)} of its {len(times)} frames")
        length = np.ptp([time for time in found if time is not None]) * float(stream.time_base or 0)
    wanted = float((times[-1] - times[0]) * tick)
    if abs(length - wanted) > _CLOCK_ERROR:
        raise OSError(f"this format made {length:.3f} seconds of its {wanted:.3f}")


def _origin(clip: Clip, muxer: str) -> Fraction:
    """Return the second of the input that lies at 0 in the result."""
    if clip.is_trimmed or muxer in UNTIMED:
        return clip.timeline.time(0)
    return Fraction(0) if muxer == "mpegts" else clip.clock_start


def _job(image: Image, muxer: str, source: InputContainer | None) -> EncodingJob:
    clip = clip_of(image)
    timeline = clip.timeline if clip else _timeline_of_pictures(image)
    copies_side_data = clip and clip.side_data.is_to_be_copied(keeps_projection=clip.keeps_projection)
    return EncodingJob(
        muxer=muxer,
        size=image.grid.size[:2],
        pixel_aspect=_pixel_aspect(image),
        timeline=timeline.counted_from(_origin(clip, muxer), timeline.tick) if clip else timeline,
        wish=_wish(image),
        clip=clip,
        tags=carried_tags(source, clip) if clip else {},
        template=video_stream(Path(image.name), source) if source and copies_side_data else None,
    )


def _pixel_aspect(image: Image) -> Fraction:
    aspect = output_aspect(image)
    return Fraction(1) if abs(aspect - 1) < _SQUARE else Fraction(aspect).limit_denominator(255)


def _timeline_of_pictures(image: Image) -> Timeline:
    count = image.frame_count
    delays = np.array(picture_metadata(image).durations)
    if len(delays) == count:
        delays = np.where(delays < _SHORTEST_DELAY, _USUAL_DELAY, delays)
        rate = 1000 / Fraction(float(np.median(delays))).limit_denominator(100)
        return Timeline.of(Fraction(1, 1000), rate, np.cumsum([0, *delays]))
    rate = USUAL_RATE
    if image.time_step and image.time_step <= _LONGEST_STEP:
        rate = Fraction(1 / image.time_step).limit_denominator(1001)
    elif count > 1:
        cause = f"its frames are {image.time_step:g} seconds apart" if image.time_step else "it has no frame rate"
        note(f"{image.name}: {cause}, so the video has {USUAL_RATE} frames a second.")
    return Timeline(1 / rate, rate, np.arange(count + 1))


def _wish(image: Image) -> Wish:
    channels = image.channels if image.palette is None else image.palette.shape[1]
    if clip := clip_of(image):
        layout = PixelLayout.of(clip.pixel_format)
        if (layout.dtype, layout.channels) == (image.dtype, channels):
            quality = image.storage.quality or (LOSSLESS if clip.is_lossless else DEFAULT_QUALITY)
            return Wish(clip.pixel_format, quality, clip.codec, clip.profile)
    layout = PixelLayout(channels, 8 * image.dtype.itemsize, is_yuv=False)
    if image.storage.quality != LOSSLESS:  # what players take
        layout = PixelLayout(max(channels, 3), min(layout.bits, 10), is_yuv=True, subsampling=(2, 2))
    return Wish(layout.planar, image.storage.quality or DEFAULT_QUALITY)


def _encoding_for(image: Image, job: EncodingJob) -> tuple[Encoding, Kept]:
    found = find_encoding(job)
    if found is None:
        raise OSError(f"no encoder for this format takes {size_text(job.size)} pixels at {job.timeline.rate} a second")
    encoding, kept = found
    _tell_codec(image, encoding)
    lost = job.clip.side_data.lost(kept.side_data) if job.clip else []
    if abs(kept.pixel_aspect / job.pixel_aspect - 1) > _SQUARE:
        lost.append(f"pixel aspect of {job.pixel_aspect}")
    if job.field_order and not kept.is_interlaced:
        lost.append("mark as interlaced")
    if encoding.layout.is_yuv and kept.colours.coding != encoding.colours.coding:
        if job.clip and job.wish.quality == LOSSLESS and PixelLayout.of(job.wish.pixel_format).is_yuv:
            lost.append("colour tags")  # a conversion would not be lossless
        else:  # the format has no tags, so the result gets the matrix and range that readers assume
            read = encoding.colours._replace(colorspace=kept.colours.colorspace, color_range=kept.colours.color_range)
            encoding = replace(encoding, colours=read)
    if lost:
        note(f"{image.name}: the result does not keep its {' or '.join(lost)}.")
    return encoding, kept


def _tell_codec(image: Image, encoding: Encoding) -> None:
    wish = encoding.job.wish
    choice = encoding.choice
    if encoding.layout != PixelLayout.of(wish.pixel_format) or choice.codec != (wish.codec or choice.codec):
        note(
            f"{image.name}: the result is {choice.codec} in {choice.pixel_format}, because this format cannot be "
            f"written as {wish.codec or 'video'} in {wish.pixel_format} at {size_text(encoding.job.size)} pixels."
        )
    elif wish.codec is None and choice.codec == "ffv1" and wish.quality != LOSSLESS and encoding.layout.channels == 4:
        note(f"{image.name}: to keep its alpha, the result is ffv1, which few players show. WebM and MOV suit alpha.")
    if image.storage.quality and not choice.encoder.knobs and choice.encoder.lossless is None:
        note(f"{image.name}: {choice.codec} keeps its profile's quality, whatever {spelled('quality')} says.")
