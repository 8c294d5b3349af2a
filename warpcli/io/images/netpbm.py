"""PGM and PPM, with values as stored: Pillow would cut 16-bit colour to 8 bits and rescale other maxima."""

import re
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.image import Image, Metadata, ReadRequest
from warpcli.io.images.picture import colours, only_frame, picture
from warpcli.io.images.raw import RawArray, check_claim

KIND = "Netpbm"
MAX_HEADER_BYTES = 1 << 16
_COMMENT = r"#[^\r\n]*"
_NUMBER = r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"


@dataclass(frozen=True)
class NetpbmMetadata(Metadata):
    white: int


def match_header(path: Path, kinds: str) -> re.Match[bytes]:
    """The kind, width, height and last number of a header that PFM shares."""
    gap = rf"(?:\s|{_COMMENT})++"
    pattern = rf"P({kinds}){gap}(\d{{1,18}}){gap}(\d{{1,18}}){gap}({_NUMBER})(?=\s)"
    with path.open("rb") as file:
        header = re.match(pattern.encode(), file.read(MAX_HEADER_BYTES))
    if not header:
        raise ValueError(f"its header is not P{kinds} followed by a width, a height and a scale")
    return header


def values_offset(path: Path, header: re.Match[bytes], shape: tuple[int, ...], stored: np.dtype) -> int:
    """One white-space byte ends the header, or a longer line end such as CRLF if the file is that much longer."""
    spare = path.stat().st_size - header.end() - prod(shape) * stored.itemsize
    line_end = re.match(rb"[ \t]*\r?\n", header.string[header.end() :])
    return header.end() + (line_end.end() if line_end and line_end.end() <= spare else 1)


def read(path: Path, request: ReadRequest) -> Image:
    header = match_header(path, "[2356]")
    shape = (int(header[3]), int(header[2]), 3 if header[1] in b"36" else 1)
    white = int(header[4])
    if not 0 < white < 2**16:
        raise ValueError(f"its maximum value is {white}")
    stored = np.dtype(">u2" if white > 255 else "u1")
    dtype = stored.newbyteorder("=")
    metadata = NetpbmMetadata(white)
    if header[1] in b"56":
        array = RawArray(path, KIND, values_offset(path, header, shape, stored), stored, shape)
        return picture(path, KIND, shape, dtype, lambda: [array.whole()], metadata=metadata)

    def parse() -> list[np.ndarray]:
        words = re.sub(_COMMENT.encode(), b"", path.read_bytes()[header.end() :]).split()
        return [np.fromiter(map(int, words), dtype)]

    check_claim(path, prod(shape))
    return picture(path, KIND, shape, dtype, parse, metadata=metadata)


def write(image: Image, path: Path) -> None:
    frame = colours(only_frame(image), image.palette)
    white = np.iinfo(frame.dtype).max
    kept = image.metadata.white if isinstance(image.metadata, NetpbmMetadata) else white
    if frame.max() <= kept and (kept > 255) == (white > 255):
        white = kept
    header = f"P{6 if frame.shape[2] == 3 else 5}\n{frame.shape[1]} {frame.shape[0]}\n{white}\n"
    write_blocks(path, [header.encode(), np.ascontiguousarray(frame, frame.dtype.newbyteorder(">"))], gzipped=False)
