"""Decoding a clip, and finding the time of each of its frames before that."""

from array import array
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, dropwhile
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.bitstream import BitStreamFilterContext
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from warpcli.errors import WarpError
from warpcli.io.images.video.containers import exact, is_transport_stream, matches_ffv1_checksums, open_input
from warpcli.io.images.video.timeline import USUAL_RATE, Timeline
from warpcli.threads import thread_count

MAX_CODEC_THREADS = 16  # each holds frames of its own
_A_PACKET_A_FRAME = ("h264", "hevc", "vp9", "av1", "ffv1", "png", "qtrle")
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}  # FFmpeg's own leave it out
_PROGRESSIVE = 1  # FFmpeg's number for that field order
_STRICT = {"err_detect": "crccheck+explode"}  # by default a decoder hides damage
_CHECKED = {"err_detect": "crccheck"}  # H.264's decoder then only marks the frames that are damaged
_PACKETS_TO_A_JOIN = 3
_LONGEST_PAUSE = 10  # seconds. As in ffmpeg, a transport stream's clock has been set anew if it skips more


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


def strictly_decoded(container: InputContainer, stream: VideoStream, threads: int) -> Iterator[av.VideoFrame]:
    name = alpha_decoder(stream)
    decoder: Any = av.CodecContext.create(name, "r") if name else stream.codec_context
    codec = stream.codec_context.codec.canonical_name
    packets: Iterator[av.Packet] = container.demux(stream)
    if codec == "hevc":  # a recording may begin with frames that lack their keyframe
        packets = dropwhile(lambda packet: packet.size and not packet.is_keyframe, packets)
    first = next(packets)
    decoder.options = dict(_CHECKED if codec == "h264" and _follows_a_cut(first, stream) else _STRICT)
    decoder.thread_type = "AUTO"
    decoder.thread_count = threads
    for packet in chain([first], packets):
        yield from decoder.decode(packet)


def _follows_a_cut(first: av.Packet, stream: VideoStream) -> bool:
    """Return whether H.264 starts with no IDR frame, and so may name frames from before its start."""
    try:
        return not BitStreamFilterContext("filter_units=pass_types=5", stream).filter(av.Packet(bytes(first)))
    except av.FFmpegError:  # the decoder judges it
        return False


class _Stamp(NamedTuple):
    """A frame's times, in ticks."""

    clock: int | None  # rises from one frame to the next, in the order that they come
    shown: int | None
    duration: int | None


def frame_times(path: Path, described: VideoStream, first: av.VideoFrame) -> tuple[Timeline, tuple[Fraction, ...]]:
    """Return a clip's timeline, and what is added to the times of each recording that was joined to make it."""
    rate = exact(described.guessed_rate or described.average_rate or USUAL_RATE)
    tick = exact(described.time_base or 1 / rate)
    period = max(round(1 / (rate * tick)), 1)
    by_packet = _has_a_packet_a_frame(described, first)
    with open_input(path, decodes=not by_packet) as container:
        stream = video_stream(path, container)
        packets = _whole_packets(container, stream, rate)
        has_times = container.format.name != "avi"  # which knows only the order of decoding
        earliest = first.pts if has_times else None  # a recording may begin with frames that lack a keyframe
        is_matroska = "matroska" in container.format.name
        starts = array("q")
        offsets = [0]
        latest_clock = None
        latest, end = -inf, first.pts or 0
        for clock, shown, duration in _packet_stamps(packets) if by_packet else _frame_stamps(packets, stream):
            if clock is not None and shown is not None and is_transport_stream(container):
                if latest_clock is not None and not 0 <= (clock - latest_clock) * tick <= _LONGEST_PAUSE:
                    offsets.append(end - shown)
                latest_clock = clock
            if shown is None and len(starts) == 1 and earliest is not None and is_matroska:
                continue  # it lies before the first frame, and Matroska has no negative times
            stated = shown if has_times else clock
            start = end if stated is None else stated + offsets[-1]
            if earliest is None or start >= earliest:
                starts.append(start)
            if start >= latest:
                latest, end = start, start + (duration if duration and duration != period - 1 else period)
        edges = np.append(np.sort(starts), end)
        _check_stated_length(stream, edges)
    return Timeline.of(tick, rate, edges if has_times else edges - edges[0]), tuple(each * tick for each in offsets)


def _has_a_packet_a_frame(stream: VideoStream, first: av.VideoFrame) -> bool:
    codec = stream.codec_context.codec
    has_fields = first.interlaced_frame or stream.codec_context.field_order > _PROGRESSIVE
    return codec.intra_only or (codec.canonical_name in _A_PACKET_A_FRAME and not has_fields)


def _packet_stamps(packets: Iterator[av.Packet]) -> Iterator[_Stamp]:
    return (_Stamp(packet.dts, packet.pts, packet.duration) for packet in packets if not packet.is_discard)


def _frame_stamps(packets: Iterator[av.Packet], stream: VideoStream) -> Iterator[_Stamp]:
    stream.codec_context.thread_type = "AUTO"
    stream.codec_context.thread_count = codec_threads()
    for frame in chain.from_iterable(map(stream.decode, chain(packets, [None]))):
        yield _Stamp(frame.pts if is_transport_stream(stream.container) else frame.dts, frame.pts, frame.duration)


def _whole_packets(container: InputContainer, stream: VideoStream, rate: Fraction) -> Iterator[av.Packet]:
    """Yield the packets, and refuse a damaged one."""
    is_ffv1 = stream.codec_context.codec.canonical_name == "ffv1"
    checked = set()  # whether packets match their checksums, which a file has throughout or not at all
    marked: list[av.Packet] = []  # one that FFmpeg calls corrupt, and those after it
    count = 0
    for packet in filter(lambda packet: packet.size, container.demux(stream)):
        if marked or packet.is_corrupt:
            marked.append(packet)
        if len(marked) == _PACKETS_TO_A_JOIN and is_transport_stream(container) and _lead_to_a_join(marked, rate):
            marked = []
        checked.add(is_ffv1 and matches_ffv1_checksums(packet))
        if len(checked) > 1 or len(marked) == _PACKETS_TO_A_JOIN:
            raise ValueError(f"a frame near number {count} is not whole")
        yield packet
        count += 1
    if marked:
        raise EOFError("its last frames are not whole")
    if container.format.name == "avi" and count < len(stream.index_entries):
        raise ValueError(f"only {count} of its {len(stream.index_entries)} frames are there")


def _lead_to_a_join(packets: list[Any], rate: Fraction) -> bool:
    """Return whether a keyframe follows with no frame missing, as where whole transport streams were joined.

    FFmpeg marks a packet just before such a place too. The decoder then judges it.
    """
    steps = np.diff([packet.dts for packet in packets if packet.dts is not None]) * float(packets[0].time_base)
    skips = (steps > 1.5 / rate) & (steps <= _LONGEST_PAUSE)
    return any(packet.is_keyframe for packet in packets[1:]) and not skips.any()


def _check_stated_length(stream: VideoStream, edges: np.ndarray) -> None:
    """Refuse an MXF that ends early. Its header has the length, and FFmpeg plays it up to the cut."""
    if stream.container.format.name == "mxf" and stream.duration and edges[-1] < stream.duration:
        raise EOFError(f"only {len(edges) - 1} of its {stream.duration} frames are there")
