"""Deflate on every core. Pieces that each end on a byte boundary join into one ordinary stream."""

import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from isal import isal_zlib

from warpcli.threads import parallel_map

PIECE_BYTES = 1 << 19
END_OF_STREAM = b"\x03\x00"  # an empty final block
_GZIP_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x04\xff"  # no name and no date, so equal data gives equal files


def deflate_piece(piece: np.ndarray, level: int = 1) -> bytes:
    compressor = isal_zlib.compressobj(level, isal_zlib.DEFLATED, -isal_zlib.MAX_WBITS)
    return compressor.compress(piece.data) + compressor.flush(isal_zlib.Z_SYNC_FLUSH)


def write_blocks(path: Path, blocks: Iterable[bytes | np.ndarray], *, gzipped: bool, header: bytes = b"") -> None:
    """Write bytes and C-ordered arrays one after another, holding one at a time. `header` is never compressed."""
    with path.open("wb") as file:
        file.write(header)
        if not gzipped:
            file.writelines(np.frombuffer(block, np.uint8).data for block in blocks)
            return
        file.write(_GZIP_HEADER)
        checksum = length = 0
        for block in blocks:
            data = np.frombuffer(block, np.uint8)
            file.writelines(parallel_map(deflate_piece, np.split(data, range(PIECE_BYTES, data.size, PIECE_BYTES))))
            checksum = isal_zlib.crc32(data.data, checksum)
            length += data.size
        file.write(END_OF_STREAM + struct.pack("<II", checksum, length % 2**32))
