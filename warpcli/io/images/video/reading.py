"""A video as a series of pictures, decoded one frame ahead of whoever asks."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.io.files import check_size, reading
from warpcli.io.images.image import Image, StoredPlanes
from warpcli.io.images.video.clip import KIND, Clip, Timeline
from warpcli.io.images.video.containers import check_whole, matches_ffv1_checksums, open_input
from warpcli.io.images.video.planes import Colours, Converter, Layout, from_planes
from warpcli.io.overlap import ahead
from warpcli.io.sequences import chosen_frames
from warpcli.notes import note
from warpcli.threads import thread_count

DEFAULT_RATE = Fraction(25)
MAX_CODEC_THREADS = 16  # each holds frames of its own
_HELD_FRAMES = 12  # besides those: references, reordering, and conversions
_A_PACKET_A_FRAME = ("h264", "hevc", "vp9", "av1", "ffv1", "png", "qtrle")
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own leave it out
_PROGRESSIVE = 1  # FFmpeg's number for that field order
_STRICT = {"err_detect": "crccheck+explode"}  # by default a decoder hides damage
_LOST_SIDE_DATA = {
    "MASTERING_DISPLAY_METADATA": "HDR mastering data",
    "DOVI_METADATA": "Dolby Vision data",
    "DYNAMIC_HDR_PLUS": "HDR10+ data",
    "SPHERICAL": "spherical projection tag",
    "A53_CC": "closed captions",
}


@dataclass(frozen=True)
class _Turn:
    """From a frame as it is stored to how players show it."""

    transposed: bool = False
    across: int = 1  # -1 reverses the axis
    down: int = 1

    @classmethod
    def of(cls, path: Path, frame: av.VideoFrame) -> "_Turn":
        tag = frame.side_data.get("DISPLAYMATRIX")
        if tag is None:
            return cls()
        if frame.rotation % 90:
            note(f"{path}: its rotation tag of {frame.rotation} degrees is rounded to a quarter turn.")
        matrix = np.frombuffer(bytes(tag), np.int32).reshape(3, 3)[:2, :2].astype(float)  # for row vectors
        transposed = bool(abs(matrix[0, 1]) > abs(matrix[0, 0]))
        across, down = np.where(np.diag(matrix[::-1] if transposed else matrix) < 0, -1, 1)
        return cls(transposed, across, down)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        if self == _Turn():
            return pixels
        return np.copy((pixels.swapaxes(0, 1) if self.transposed else pixels)[:: self.down, :: self.across], "C")


def video_stream(path: Path, container: InputContainer) -> VideoStream:
    moving = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not moving:
        raise WarpError(f"{path}: it has no video track.")
    if moving[0].codec_context is None:
        raise WarpError(f"{path}: PyAV has no decoder for its video. Convert it with the program that wrote it.")
    return moving[0]


def read_video(path: Path, frames: range | None) -> Image:
    with open_input(path) as container:
        check_whole(path, container)
        stream = video_stream(path, container)
        check_size(path, (stream.width, stream.height), 8)
        stream.codec_context.options = {"export_side_data": "venc_params"}
        first = next(container.decode(stream), None)
        if first is None:
            raise EOFError("it has no frame that can be decoded")
        every = range(_frame_count(path, first))
        wanted = chosen_frames(path, every, frames)
        turn = _Turn.of(path, first)
        clip = _describe(stream, first, turn, is_trimmed=wanted != every)
    if first.interlaced_frame:
        note(f"{path}: it is interlaced, and warping mixes its fields. Deinterlace it first, as with ffmpeg -vf bwdif.")
    size = first.width, first.height
    layout = clip.layout

    def frames_of(clip: Clip) -> Iterator[np.ndarray]:
        return ahead(_arrays(_decoded(path, clip.timeline, size, wanted), clip, turn))

    stored = replace(clip, in_planes=True)
    return Image(
        path,
        f"{clip.codec} video in {clip.pixel_format}",
        Grid.of_pixels(size[::-1] if turn.transposed else size),
        layout.dtype,
        layout.channels,
        partial(frames_of, clip),
        (len(wanted),),
        alpha=layout.channels == 4,
        metadata=clip,
        time_step=float(1 / clip.timeline.rate),
        decoding_bytes=prod(size) * layout.channels * layout.dtype.itemsize * (_HELD_FRAMES + codec_threads()),
        numbers=wanted,
        all_numbers=every if frames else None,
        as_stored=StoredPlanes(partial(frames_of, stored), stored, clip.stored_fill) if layout.is_recoded else None,
    )


def codec_threads() -> int:
    return min(thread_count(), MAX_CODEC_THREADS)


def _frame_count(path: Path, first: av.VideoFrame) -> int:
    """Many files do not state it. Packets are quick to count, but not every codec has one for each frame."""
    count = 0
    with open_input(path) as container:
        stream = video_stream(path, container)
        codec = stream.codec_context.codec
        has_fields = first.interlaced_frame or stream.codec_context.field_order > _PROGRESSIVE
        by_packet = codec.intra_only or (codec.canonical_name in _A_PACKET_A_FRAME and not has_fields)
        if not by_packet:
            stream.thread_type = "AUTO"
            return sum(1 for _ in container.decode(stream))
        start = first.pts if _has_times(container) else None  # a recording may begin with frames that lack a keyframe
        checked = set()  # whether packets match their checksums, which a file has throughout or not at all
        for packet in filter(lambda packet: packet.size, container.demux(stream)):
            checked.add(codec.canonical_name == "ffv1" and matches_ffv1_checksums(packet))
            if packet.is_corrupt or len(checked) > 1:
                raise ValueError(f"a frame near number {count} is not whole")
            is_early = start is not None and packet.pts is not None and packet.pts < start
            count += not (packet.is_discard or is_early)
    return max(count, 1)


def _has_times(container: InputContainer) -> bool:
    """AVI knows only the order of decoding."""
    return container.format.name != "avi"


def _describe(stream: VideoStream, first: av.VideoFrame, turn: _Turn, *, is_trimmed: bool) -> Clip:
    rate = stream.guessed_rate or stream.average_rate or DEFAULT_RATE
    aspect = stream.sample_aspect_ratio
    found = {kind.name for kind in first.side_data}
    return Clip(
        series_axes="T",
        timeline=Timeline(stream.time_base or 1 / rate, rate),
        codec=stream.codec_context.codec.canonical_name,
        profile=stream.profile,
        pixel_format=_pixel_format(stream, first),
        colours=Colours.of(first),
        is_lossless=_is_lossless(stream, first),
        pixel_aspect=1 / aspect if aspect and turn.transposed else aspect,
        is_trimmed=is_trimmed,
        has_sound=bool(stream.container.streams.audio),
        lost=tuple(text for name, text in _LOST_SIDE_DATA.items() if name in found),
    )


def _pixel_format(stream: VideoStream, first: av.VideoFrame) -> str:
    if _alpha_decoder(stream):
        return replace(Layout.of(first.format.name), channels=4).planar
    return "bgr24" if first.format.has_palette else first.format.name  # blended colours are in no palette


def _alpha_decoder(stream: VideoStream) -> str | None:
    """WebM keeps alpha as a second stream of pictures, beside each packet."""
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    return _ALPHA_DECODERS.get(stream.codec_context.codec.canonical_name) if tags.get("alpha_mode") == "1" else None


def _is_lossless(stream: VideoStream, first: av.VideoFrame) -> bool:
    codec = stream.codec_context.codec
    if codec.canonical_name in ("h264", "vp9"):
        quantiser = first.side_data.get("VIDEO_ENC_PARAMS")
        return getattr(quantiser, "qp", None) == 0
    if codec.canonical_name == "hevc":  # x265 lists its settings
        texts = stream.codec_context.extradata, first.side_data.get("SEI_UNREGISTERED")
        return any(b" lossless " in bytes(text) for text in texts if text is not None)
    return codec.lossless and not codec.lossy


def _decoded(path: Path, timeline: Timeline, size: tuple[int, int], wanted: range) -> Iterator[av.VideoFrame]:
    with reading(path, KIND), open_input(path) as container:
        stream = video_stream(path, container)
        frames = _strictly_decoded(container, stream)
        delay = 0
        for number in range(wanted.stop):
            frame = next(frames, None)
            if frame is None:
                raise EOFError(f"only {number} of its frames can be decoded")
            if frame.is_corrupt:
                raise ValueError(f"frame {number} cannot be decoded whole")
            if (frame.width, frame.height) != size:
                raise WarpError(f"{path}: its size changes at frame {number}. Scale it to one size with ffmpeg.")
            if number == 0:
                delay = frame.dts or 0
            if number == len(timeline.starts):
                timeline.add(frame.pts if _has_times(container) else (frame.dts or 0) - delay, frame.duration)
            if number in wanted:
                yield frame


def _strictly_decoded(container: InputContainer, stream: VideoStream) -> Iterator[av.VideoFrame]:
    name = _alpha_decoder(stream)
    decoder: Any = av.CodecContext.create(name, "r") if name else stream.codec_context
    decoder.options = dict(_STRICT)
    decoder.thread_type = "AUTO"
    decoder.thread_count = codec_threads()
    for packet in container.demux(stream):
        yield from decoder.decode(packet)


def _arrays(frames: Iterator[av.VideoFrame], clip: Clip, turn: _Turn) -> Generator[np.ndarray, None, None]:
    layout = clip.layout
    convert = Converter()
    for frame in frames:
        if clip.in_planes:
            yield turn(from_planes(convert(frame, layout.planar), layout))
        else:
            pixels = convert(frame, layout.packed, Colours()).to_ndarray()
            yield turn(pixels.reshape(frame.height, frame.width, layout.channels))
