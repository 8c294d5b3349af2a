"""Carrying a clip's sound, subtitles, fonts, chapters and tags into the result, on the picture's timeline."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from warpcli.io.ffmpeg.containers import (
    REFUSALS,
    UNTIMED,
    is_transport_stream,
    open_input,
    open_output,
    open_trial,
)
from warpcli.io.ffmpeg.decoding import video_stream
from warpcli.io.files import reading
from warpcli.io.images.video.clip import KIND, Clip
from warpcli.io.images.video.filters import Filters
from warpcli.notes import note

_STALE_TAG = re.compile("(?i)rotate|alpha_mode|encoder|duration|.*_brands?$|minor_version|_statistics|bps|number_of_")
_SOUND_BITS = 96_000  # a second, for each channel
_USUAL_RATE = 48_000  # which every encoder takes
_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000)
_IN_STEP = 0.015  # seconds by which sound may lie off its time
_TRIAL_PACKETS = 16
_LEAD_IN = 0.1  # seconds of sound that a decoder needs before the first that is heard


def carried_tags(owner: Any, clip: Clip) -> dict[str, str]:
    """Return those tags of a file or a track that stay true."""
    tags: Mapping[str, str] = owner.metadata if clip.keeps_tags else {}
    stale = {"timecode"} if clip.is_trimmed else set()
    return {name: value for name, value in tags.items() if not _STALE_TAG.match(name) and name not in stale}


def _is_carried(attachment: Any, clip: Clip) -> bool:
    """Return whether an attached file is. A picture may show what is cropped away, and subtitles need their fonts."""
    kind = attachment.metadata.get("mimetype", "")
    return "font" in kind or "opentype" in kind or (clip.keeps_tags and not kind.startswith("image/"))


def _sound_encoder(muxer: str, bits: int) -> str:
    if muxer in UNTIMED:  # these cannot state an encoder's delay, and PCM has none
        return "pcm_s16le" if bits <= 16 else "pcm_s24le"
    return "libopus" if muxer == "webm" else "aac"


class _Clock:
    """Gives the packets of one track their times in the result."""

    def __init__(self, clip: Clip, origin: Fraction) -> None:
        self._shifts = [offset - origin for offset in clip.clock_offsets]
        self._latest = clip.clock_start - origin

    def time(self, packet: av.Packet) -> Fraction:
        """Return it in seconds. Of joined recordings, a packet belongs to that in which it follows the last best."""
        if packet.pts is not None:
            stated = packet.pts * packet.time_base
            times = [stated + shift for shift in self._shifts]
            self._latest = min(times, key=lambda time: (time < self._latest, abs(time - self._latest)))
        return self._latest


class _Copied:
    def __init__(self, source: Any, output: OutputContainer) -> None:
        self.stream = output.add_stream_from_template(source, opaque=True)
        context = self.stream.codec_context
        if source.type == "audio" and getattr(context, "initial_padding", 0) > _LEAD_IN * source.codec_context.rate:
            context.initial_padding = 0  # it counts packets that a cut hid, which are left out. PyAV 18 has none.
        self._is_untimed = output.format.name in UNTIMED
        self._start: Fraction | None = None if self._is_untimed else Fraction(0)
        self._latest: int | None = None

    def packets(self, packet: av.Packet | None, time: Fraction) -> Iterator[av.Packet]:
        if packet is None or (self._is_untimed and time < -_IN_STEP):
            return
        if self._start is None:
            self._start = time
        packet.pts = packet.dts = ticks = round((time - self._start) / packet.time_base)
        if self._latest is None or ticks > self._latest or self.stream.type != "audio":  # joined sound may overlap
            self._latest = ticks
            packet.stream = self.stream
            yield packet


class _Recoded:
    """Sound that is encoded anew, with silence wherever the result needs it to stay in step."""

    def __init__(self, source: Any, output: OutputContainer, encoder: str, duration: Fraction) -> None:
        muxer = output.format.name
        sound = source.codec_context
        keeps_rate = muxer == "avi" or (encoder == "aac" and sound.rate in _AAC_RATES)
        rate = sound.rate if keeps_rate else _USUAL_RATE
        channels = sound.layout.nb_channels
        self.stream: Any = output.add_stream(encoder, rate, layout=f"{channels}c", bit_rate=_SOUND_BITS * channels)
        filters = [f"aresample={rate}:async=1:min_hard_comp={_IN_STEP}" + (":first_pts=0" if muxer in UNTIMED else "")]
        if muxer == "mxf":  # it ends with its shortest track
            filters.append(f"apad=whole_len={int(duration * rate) + 1}")
        self._filters = Filters(*filters)

    def packets(self, packet: av.Packet | None, time: Fraction) -> Iterator[av.Packet]:
        frames: list[Any] = [None]
        if packet is not None:
            packet.pts = packet.dts = round(time / packet.time_base)
            frames = packet.decode()
        for frame in frames:
            for ready in self._filters(frame):
                yield from self.stream.encode(ready)
        if packet is None:
            yield from self.stream.encode()


class Tracks:
    """Packets are copied as they are. Sound that the output's format cannot hold so is encoded anew."""

    def __init__(
        self, path: Path, clip: Clip, source: InputContainer, output: OutputContainer, origin: Fraction
    ) -> None:
        """What lay at `origin`, in seconds, comes to lie at 0."""
        self._path = path
        self._clip = clip
        self._output = output
        self._origin = origin
        self._tracks: dict[int, _Copied | _Recoded] = {}
        video = video_stream(path, source)
        output.streams.video[0].metadata.update(carried_tags(video, clip))
        if clip.keeps_tags and not clip.is_trimmed:
            output.set_chapters(source.chapters())
        for stream in source.streams:
            is_timecode = stream.type == "data" and "timecode" in stream.metadata  # which the video's tag makes anew
            if stream is video or is_timecode:
                continue
            if stream.type == "attachment" and output.format.name == "matroska" and _is_carried(stream, clip):
                output.add_stream_from_template(stream)
            elif track := self._track_for(stream):
                track.stream.metadata.update(carried_tags(stream, clip))
                track.stream.disposition = stream.disposition.value
                self._tracks[stream.index] = track
            else:
                note(f"{path}: its {stream.type} track (number {stream.index}) is left out of the result.")
        self._timed = self._timed_packets(source, list(self._tracks))
        self._waiting = next(self._timed, None)

    def _track_for(self, stream: Any) -> _Copied | _Recoded | None:
        if stream.type not in ("audio", "subtitle") or stream.codec_context is None:
            return None
        muxer = self._output.format.name
        if self._is_held(stream.index, muxer) and (muxer not in UNTIMED or self._runs_on_from_0(stream.index)):
            return _Copied(stream, self._output)
        if stream.type != "audio" or muxer == "yuv4mpegpipe":
            return None
        encoder = _sound_encoder(muxer, stream.codec_context.format.bits)
        codec = stream.codec_context.codec.canonical_name
        if not (codec.startswith("pcm_") and encoder.startswith("pcm_")):
            note(f"{self._path}: the output cannot hold its {codec} sound as it is, so it is encoded with {encoder}.")
        duration = self._clip.timeline.time(-1) - self._origin + 1 / self._clip.timeline.rate
        return _Recoded(stream, self._output, encoder, duration)

    def _is_held(self, index: int, muxer: str) -> bool:
        """Return whether the first packets of a track come back from a file of this format, in their codec."""
        written = BytesIO()
        with suppress(*REFUSALS, IndexError), open_input(self._path) as source:
            stream: Any = source.streams[index]
            with open_output(written, muxer) as output:
                copy = output.add_stream_from_template(stream, opaque=True)
                for packet in islice((packet for packet in source.demux(stream) if packet.size), _TRIAL_PACKETS):
                    packet.stream = copy
                    output.mux(packet)
            with open_trial(written, muxer) as container:
                found = container.streams[0].codec_context
                names = {stream.codec_context.codec.canonical_name, found and found.codec.canonical_name}
                return len(names) == 1 or (muxer == "mpegts" and names == {"mp2", "mp3"})  # it lists both as one
        return False

    def _runs_on_from_0(self, index: int) -> bool:
        """Return whether a track starts with the picture and has no gap, as a format without times needs."""
        played = Fraction(0)
        with open_input(self._path) as source:
            for time, packet in self._timed_packets(source, [index]):
                if time >= -_IN_STEP:
                    if abs(time - played) > _IN_STEP:
                        return False
                    played += (packet.duration or 0) * packet.time_base
        return True

    def _timed_packets(self, source: InputContainer, indices: list[int]) -> Iterator[tuple[Fraction, Any]]:
        clocks = {index: _Clock(self._clip, self._origin) for index in indices}
        with reading(self._path, KIND):
            packets: Any = source.demux([source.streams[index] for index in indices]) if indices else ()
            for packet in packets:
                if packet.is_corrupt and not is_transport_stream(source):  # there, a join marks whole ones too
                    raise EOFError(f"its {packet.stream.type} track is incomplete")
                if packet.size:
                    yield clocks[packet.stream.index].time(packet), packet

    def copy_until(self, end: Fraction | None) -> None:
        """Write what starts before this second of the result."""
        while self._waiting is not None and (end is None or self._waiting[0] < end):
            time, packet = self._waiting
            was_cut_away = packet.is_discard and time < -_LEAD_IN  # an editor's cut may only hide it
            if time >= 0 or not (self._clip.is_trimmed or was_cut_away):
                self._write(self._tracks[packet.stream.index], packet, time)
            self._waiting = next(self._timed, None)
        if self._waiting is None:
            self.flush()

    def flush(self) -> None:
        while self._tracks:
            self._write(self._tracks.popitem()[1], None, Fraction(0))

    def _write(self, track: _Copied | _Recoded, packet: av.Packet | None, time: Fraction) -> None:
        with reading(self._path, KIND):
            packets = list(track.packets(packet, time))
        self._output.mux(packets)
