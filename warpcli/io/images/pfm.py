"""Portable float maps: a three-line text header, then float32 rows from the bottom up."""

import re
from pathlib import Path

import numpy as np

from warpcli.io.files import reading
from warpcli.io.images.raw import RawArray, leading_bytes

KIND = "a PFM file"
_GAP = rb"(?:\s|#[^\n]*\n)+"
_HEADER = re.compile(rb"P([Ff])%b(\d{1,18})%b(\d{1,18})%b([-+.\deE]+)(?=\s)" % (_GAP, _GAP, _GAP))


def read_pfm(path: Path) -> np.ndarray:
    """Values shaped (H, W, 1 or 3), top row first. Of the scale only the sign counts: it gives the byte order."""
    with reading(path, KIND):
        start = leading_bytes(path, 1024)
        header = _HEADER.match(start)
        if not header or float(header[4]) == 0:
            raise ValueError("its header is not PF or Pf, a width, a height and a scale other than 0")
        shape = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
        # The values may begin with bytes that look like white space, so only the file's length shows where they start.
        gap = start[header.end() : max(header.end() + 1, path.stat().st_size - 4 * shape[0] * shape[1] * shape[2])]
        if gap.strip() or (len(gap) > 1 and not gap.endswith(b"\n")):
            gap = gap[: gap.index(b"\n") + 1]
        stored = np.dtype("<f4" if float(header[4]) < 0 else ">f4")
    return np.ascontiguousarray(RawArray(path, KIND, header.end() + len(gap), stored, shape).whole()[::-1])
