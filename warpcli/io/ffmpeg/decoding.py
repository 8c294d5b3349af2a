"""Decoding a clip, from its first frame that can be shown."""

from collections.abc import Iterator
from itertools import chain, dropwhile
from pathlib import Path
from typing import Any

import av
from av.bitstream import BitStreamFilterContext
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from warpcli.caching import cached_property
from warpcli.errors import WarpError
from warpcli.io.ffmpeg.containers import open_input
from warpcli.threads import thread_count

MAX_CODEC_THREADS = 16  # each holds frames of its own
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own leave it out
_STRICT = {"err_detect": "crccheck+explode"}  # by default a decoder hides damage
_CHECKED = {"err_detect": "crccheck"}  # H.264's decoder then only marks the frames that are damaged
_NEED_A_KEYFRAME = ("hevc", "mpeg4", "vp8", "vp9", "av1")  # the decoders of others wait for one themselves
_ONLY_IDR_SLICES = "filter_units=pass_types=5"
_LEADING_PACKETS = 8
_MOST_PIXELS_UNCHECKED = 1 << 24


def codec_threads() -> int:
    return min(thread_count(), MAX_CODEC_THREADS)


def video_stream(path: Path, container: InputContainer) -> VideoStream:
    moving = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not moving:
        raise WarpError(f"{path}: it has no video track.")
    if moving[0].codec_context is None:
        raise WarpError(f"{path}: PyAV has no decoder for its video. Convert it with the program that wrote it.")
    return moving[0]


def alpha_decoder(stream: VideoStream) -> str | None:
    """Return the decoder for a WebM's alpha, which is a second stream of pictures beside each packet."""
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    return _ALPHA_DECODERS.get(stream.codec_context.codec.canonical_name) if tags.get("alpha_mode") == "1" else None


class ClipStart:
    """A clip that FFmpeg has studied. Whoever takes it closes its container."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.container = open_input(path, decodes=True)

    @cached_property
    def first_frame(self) -> tuple[av.VideoFrame, list[av.Packet]]:
        """That frame, and the first few of the packets that led to it."""
        stream = video_stream(self._path, self.container)
        stream.codec_context.options = {"export_side_data": "venc_params"}
        stream.codec_context.thread_count = codec_threads()
        leading: list[av.Packet] = []
        for packet in from_keyframe(self.container.demux(stream), stream):
            if len(leading) < _LEADING_PACKETS:
                leading.append(packet)
            if frames := stream.decode(packet):
                return frames[0], leading
        raise EOFError("it has no frame that can be decoded")


def decoded_start(path: Path) -> ClipStart:
    """Return a clip's start for a `head_start`, with its first frame decoded if that has an everyday size."""
    start = ClipStart(path)
    context = video_stream(path, start.container).codec_context
    if 0 < context.width * context.height <= _MOST_PIXELS_UNCHECKED:
        _ = start.first_frame
    return start


def from_keyframe(packets: Iterator[av.Packet], stream: VideoStream) -> Iterator[av.Packet]:
    """Leave out the frames of a recording or a cut that come before its first keyframe."""
    if stream.codec_context.codec.canonical_name not in _NEED_A_KEYFRAME:
        return packets
    return dropwhile(lambda packet: packet.size and not packet.is_keyframe, packets)


def strictly_decoded(container: InputContainer, stream: VideoStream, threads: int) -> Iterator[av.VideoFrame]:
    name = alpha_decoder(stream)
    decoder: Any = av.CodecContext.create(name, "r") if name else stream.codec_context
    packets = from_keyframe(container.demux(stream), stream)
    first = next(packets)
    decoder.options = dict(_CHECKED if follows_a_cut(first, stream) else _STRICT)
    decoder.thread_type = "AUTO"
    decoder.thread_count = threads
    for packet in chain([first], packets):
        yield from decoder.decode(packet)


def follows_a_cut(first: av.Packet, stream: VideoStream) -> bool:
    """Return whether it is H.264 that starts with no IDR frame, and so may name frames from before its start."""
    if stream.codec_context.codec.canonical_name != "h264":
        return False
    try:
        return not BitStreamFilterContext(_ONLY_IDR_SLICES, stream).filter(av.Packet(bytes(first)))
    except av.FFmpegError:  # the decoder judges it
        return False
