"""Carrying a clip's sound, subtitles, chapters and tags into the result."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from warpcli.io.files import reading
from warpcli.io.images.video.clip import KIND
from warpcli.io.images.video.containers import codecs_taken
from warpcli.io.images.video.reading import video_stream
from warpcli.notes import note

_STALE_TAG = re.compile("(?i)rotate|alpha_mode|encoder|duration|.*_brands?$|minor_version|_statistics|bps|number_of_")
_SOUND_BITS = 96_000  # a second, for each channel
_USUAL_RATE = 48_000
_SOUND_ENCODERS = {"webm": "libopus", "mxf": "pcm_s24le"}  # which take only that rate


def _tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in tags.items() if not _STALE_TAG.match(name)}


class Tracks:
    """Packets are copied as they are. Sound that the output's format cannot hold is encoded anew."""

    def __init__(self, path: Path, source: InputContainer, output: OutputContainer, *, is_trimmed: bool) -> None:
        self._path = path
        self._output = output
        self._is_trimmed = is_trimmed
        self._copies: dict[int, Any] = {}
        self._recoded: dict[int, Any] = {}
        video = video_stream(path, source)
        output.metadata.update(_tags(source.metadata))
        output.streams.video[0].metadata.update(_tags(video.metadata))
        if is_trimmed:
            for tags in (output.metadata, output.streams.video[0].metadata):
                tags.pop("timecode", None)
        else:
            output.set_chapters(source.chapters())
        for stream in source.streams:
            is_timecode = stream.type == "data" and "timecode" in stream.metadata  # which the video's tag makes anew
            if stream is not video and not is_timecode and not self._carry(stream):
                note(f"{path}: its {stream.type} track (number {stream.index}) is left out of the result.")
        carried = [source.streams[index] for index in (*self._copies, *self._recoded)]
        self._packets: Iterator[av.Packet] = source.demux(carried) if carried else iter(())
        self._waiting = self._next_packet()

    def _carry(self, stream: Any) -> bool:
        output = self._output
        if stream.type not in ("audio", "subtitle") or stream.codec_context is None:
            return False
        codec = stream.codec_context.codec.canonical_name
        if codec in codecs_taken(output):
            copy = self._copies[stream.index] = output.add_stream_from_template(stream, opaque=True)
        elif stream.type == "audio" and output.default_audio_codec != "none":
            encoder = _SOUND_ENCODERS.get(output.format.name, "aac")
            rate = stream.rate if encoder == "aac" else _USUAL_RATE
            channels = stream.layout.nb_channels
            details = {"layout": f"{channels}c", "bit_rate": _SOUND_BITS * channels}
            copy = self._recoded[stream.index] = output.add_stream(encoder, rate, **details)
            note(f"{self._path}: the output cannot hold its {codec} sound, so that is encoded anew with {encoder}.")
        else:
            return False
        copy.metadata.update(_tags(stream.metadata))
        copy.disposition = stream.disposition.value
        return True

    def _next_packet(self) -> av.Packet | None:
        with reading(self._path, KIND):
            packet = next((packet for packet in self._packets if packet.size), None)
            if packet is not None and packet.is_corrupt:
                raise EOFError(f"its {packet.stream.type} track is incomplete")
        return packet

    def copy_until(self, end: Fraction | None, origin: Fraction) -> None:
        """Write what starts before `end`. What lay at `origin` comes to lie at 0. Both are in seconds."""
        while (packet := self._waiting) is not None:
            time = (packet.pts or 0) * packet.time_base
            if end is not None and time >= end:
                return
            if time >= origin or not self._is_trimmed:
                self._write(packet, round(origin / packet.time_base))
            self._waiting = self._next_packet()

    def _write(self, packet: av.Packet, shift: int) -> None:
        if packet.pts is not None:
            packet.pts -= shift
        if packet.dts is not None:
            packet.dts -= shift
        if recoded := self._recoded.get(packet.stream.index):
            with reading(self._path, KIND):
                frames = packet.decode()
            for frame in frames:
                self._output.mux(recoded.encode(frame))
        else:
            packet.stream = self._copies[packet.stream.index]
            self._output.mux(packet)

    def flush(self) -> None:
        for stream in self._recoded.values():
            self._output.mux(stream.encode())
