"""Finding the time of each of a clip's frames, before they are decoded if its packets tell."""

from array import array
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from warpcli.io.ffmpeg.containers import exact, is_transport_stream, open_input
from warpcli.io.ffmpeg.decoding import codec_threads, follows_a_cut, from_keyframe, video_stream
from warpcli.io.images.video.timeline import USUAL_RATE, Timeline
from warpcli.io.images.video.wholeness import matches_ffv1_checksums

_A_PACKET_A_FRAME = ("h264", "hevc", "vp9", "av1", "ffv1", "png", "qtrle")
_PROGRESSIVE = 1  # FFmpeg's number for that field order
_LONGEST_DELAY = 4  # frames, by which a decoder and its encoder make an AVI's picture seem late
_PACKETS_TO_A_JOIN = 3
_LONGEST_PAUSE = 10  # seconds. As in ffmpeg, a transport stream's clock has been set anew if it skips more


class _Stamp(NamedTuple):
    """A frame's times, in ticks."""

    clock: int | None  # rises from one frame to the next, in the order that they come
    shown: int | None
    duration: int | None


def frame_times(
    path: Path, described: VideoStream, first: av.VideoFrame, leading: list[av.Packet]
) -> tuple[Timeline, tuple[Fraction, ...]]:
    """Return a clip's timeline, and what is added to the times of each recording that was joined to make it."""
    rate = exact(described.guessed_rate or described.average_rate or USUAL_RATE)
    tick = exact(described.time_base or 1 / rate)
    period = max(round(1 / (rate * tick)), 1)
    by_packet = _has_a_packet_a_frame(described, first) and not _hides_its_order(described, leading)
    with open_input(path, decodes=not by_packet) as container:
        stream = video_stream(path, container)
        packets = from_keyframe(_whole_packets(container, stream, rate), stream)
        has_times = container.format.name != "avi"  # which knows only the order of decoding
        earliest = first.pts if has_times and by_packet else None  # the decoder leaves out what lies before it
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
                continue  # it comes just after the first frame and lies before it, and Matroska has no negative times
            stated = shown if has_times else clock
            start = end if stated is None else stated + offsets[-1]
            if earliest is None or start >= earliest:
                starts.append(start)
            if start >= latest:
                latest, end = start, start + (duration if duration and duration != period - 1 else period)
        edges = np.append(np.sort(starts), end)
        _check_stated_length(stream, edges)
    if not has_times:
        starts_late = edges[0] > _LONGEST_DELAY * period  # as after a cut, where the sound comes first
        edges -= period * described.codec_context.reorder_depth if starts_late else edges[0]
    return Timeline.of(tick, rate, edges), tuple(each * tick for each in offsets)


def _has_a_packet_a_frame(stream: VideoStream, first: av.VideoFrame) -> bool:
    codec = stream.codec_context.codec
    has_fields = first.interlaced_frame or stream.codec_context.field_order > _PROGRESSIVE
    return codec.intra_only or (codec.canonical_name in _A_PACKET_A_FRAME and not has_fields)


def _hides_its_order(stream: VideoStream, leading: list[av.Packet]) -> bool:
    """Return whether only the decoder can tell which packets lie before the first frame."""
    if not stream.codec_context.has_b_frames:
        return False
    if stream.container.format.name == "avi":
        return follows_a_cut(leading[0], stream)
    return all(packet.pts == packet.dts for packet in leading)  # as in a bare stream that was wrapped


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
