"""Telling whether a video file is whole, which FFmpeg does not."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from isal.isal_zlib import crc32

from warpcli.io.ffmpeg.containers import open_input

_PIECE_BYTES = 1 << 20
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
_CHECKSUM_START = b"\xbf\x84"
_SEGMENT = 0x18538067
_CLUSTER = 0x1F43B675
# fmt: off
_MATROSKA_PARTS = {
    0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367,  # of a segment
    0xE7, 0xA3, 0xA0, 0xA7, 0xAB, 0xAF, 0x5854,  # of a cluster
    0xEC, 0xBF,  # padding and checksums
}
# fmt: on


def check_whole(path: Path, container: InputContainer) -> None:
    """Refuse a cut or damaged file, which the sizes of its parts show. FFmpeg plays what it can and skips the rest."""
    name = container.format.name.split(",")[0]
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if name in _NEXT_PART:
            position = 0
            while position < size:
                file.seek(position)
                position = _NEXT_PART[name](file, size)
            is_whole = position == size
        elif name == "yuv4mpegpipe":
            is_whole = _end_of_last_frame(path) == size
        else:
            is_whole = name != "mpegts" or any(size % packet == 0 for packet in (188, 192, 204))
    if not is_whole:
        raise EOFError("it ends in the middle of its data")


def _end_of_last_frame(path: Path) -> int:
    with open_input(path) as container:
        return max(((packet.pos or 0) + packet.size for packet in container.demux()), default=0)


def _after_box(file: BinaryIO, size: int) -> int:
    start = file.tell()
    header = file.read(16)
    length = int.from_bytes(header[:4])
    if length == 1:
        length = int.from_bytes(header[8:])
    if length < 8 or header[4:8] not in (b"ftyp", b"moov", b"mdat", b"moof"):  # phones add data of their own at the end
        return min(start + length, size) if length >= 8 else size
    return start + length


def _after_riff(file: BinaryIO, size: int) -> int:
    header = file.read(8)
    length = int.from_bytes(header[4:], "little")
    if header[:4] != b"RIFF" or length == 0xFFFFFFFF:  # which a writer to a pipe leaves
        return size
    return file.tell() + length


def _after_element(file: BinaryIO, size: int) -> int:
    """Return where the next element starts. Segments and clusters are entered, and all else is stepped over."""
    start = file.tell()
    name, _ = _matroska_number(file)
    marked, marker = _matroska_number(file)
    end = file.tell() + marked - marker
    if name in (_SEGMENT, _CLUSTER):
        is_open_ended = marked == 2 * marker - 1  # as in a live recording
        content = file.tell()
        if is_open_ended:
            return content
        if end > size:
            return end
        if name == _CLUSTER and not _matches_checksum(file, end):
            raise ValueError(f"the checksum of its data at byte {start} is wrong")
        return content
    if name not in _MATROSKA_PARTS:
        raise ValueError(f"it has no valid part at byte {start}")
    return end


def _matches_checksum(file: BinaryIO, end: int) -> bool:
    if file.read(2) != _CHECKSUM_START:
        return True
    stated = int.from_bytes(file.read(4), "little")
    found = 0
    while piece := file.read(max(0, min(_PIECE_BYTES, end - file.tell()))):
        found = crc32(piece, found)
    return found == stated


def matches_ffv1_checksums(packet: av.Packet) -> bool:
    """Return whether each slice leaves a remainder of 0, in the reverse of zlib's bit order. FFmpeg only logs it."""
    return crc32(bytes(packet).translate(_REVERSED_BITS), 0xFFFFFFFF) == 0xFFFFFFFF


def _matroska_number(file: BinaryIO) -> tuple[int, int]:
    """Return a number with the bit that marks its length, and that bit."""
    first = file.read(1)
    length = 9 - int.from_bytes(first).bit_length()
    return int.from_bytes(first + file.read(length - 1).ljust(length - 1, b"\0")), 1 << 7 * length


_NEXT_PART: dict[str, Callable[[BinaryIO, int], int]] = {
    "mov": _after_box,
    "avi": _after_riff,
    "matroska": _after_element,
}
