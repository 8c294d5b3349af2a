"""All but a small PNG is decoded in strips, which must change neither its pixels nor which files are refused."""

import struct
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pytest

import warpcli
from warpcli.io.images.png import decoding

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(autouse=True)
def small_strips(monkeypatch):
    monkeypatch.setattr(decoding, "_STRIP_BYTES", 700)
    monkeypatch.setattr(decoding, "_FEWEST_BYTES", 0)
    monkeypatch.setattr(decoding, "_FEWEST_ROWS", 1)


@pytest.fixture
def whole_decodings(monkeypatch):
    """The sizes of the files that libpng is given whole."""
    sizes = []
    decode = decoding._decode_whole

    def counting(data):
        sizes.append(len(data))
        return decode(data)

    monkeypatch.setattr(decoding, "_decode_whole", counting)
    return sizes


def chunk(name, body=b""):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def save(shape, depth, stream, chunk_bytes=1 << 20):
    height, width, channels = shape
    header = struct.pack(">IIBBBBB", width, height, depth, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    pixels = [chunk(b"IDAT", stream[start : start + chunk_bytes]) for start in range(0, len(stream), chunk_bytes)]
    data = b"".join([b"\x89PNG\r\n\x1a\n", chunk(b"IHDR", header), chunk(b"IDAT"), *pixels, chunk(b"IEND")])
    Path("a.png").write_bytes(data)
    return data


def filtered_rows(rng, shape, depth, values=256):
    """Any bytes are the differences of some picture, under any of the five filters."""
    height, width, channels = shape
    rows = rng.integers(0, values, (height, 1 + width * channels * depth // 8), np.uint8)
    rows[:, 0] = rng.integers(0, 5, height)
    return rows.tobytes()


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_strips_give_the_pixels_of_the_whole(channels, depth, rng, whole_decodings):
    for height, width in [(61, 53), (40, 87), (3000, 1)]:
        shape = (height, width, channels)
        stream = zlib.compress(filtered_rows(rng, shape, depth, rng.choice([1, 3, 256])))
        data = save(shape, depth, stream, rng.choice([1, 97, 1 << 20]))
        found = warpcli.open_image("a.png").numpy()
        np.testing.assert_array_equal(found.reshape(shape), imagecodecs.png_decode(data).reshape(shape))
    assert not whole_decodings


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place:][1:]


@pytest.mark.parametrize(
    "stream_of",
    [
        lambda rows: zlib.compress(rows[:-200]),
        lambda rows: zlib.compress(rows)[:-200],
        lambda rows: flipped(zlib.compress(rows), 0),
        lambda rows: zlib.compress(rows[:-160] + b"\x09" + rows[-159:]),
    ],
    ids=["few rows", "cut stream", "no zlib header", "unknown filter"],
)
def test_damaged_pixel_data_is_refused(stream_of, rng):
    save((61, 53, 3), 8, stream_of(filtered_rows(rng, (61, 53, 3), 8)))
    with pytest.raises(warpcli.WarpError, match=r"a\.png"):
        warpcli.open_image("a.png").numpy()


def test_a_changed_byte_is_refused(here, rng):
    data = save((61, 53, 3), 8, zlib.compress(filtered_rows(rng, (61, 53, 3), 8), 0), 4000)
    (here / "a.png").write_bytes(flipped(data, 5000))
    with pytest.raises(warpcli.WarpError, match=r"a\.png"):
        warpcli.open_image("a.png").numpy()


def test_rows_to_spare_are_ignored_as_other_readers_ignore_them(rng):
    save((61, 53, 3), 8, zlib.compress(filtered_rows(rng, (63, 53, 3), 8)))
    np.testing.assert_array_equal(warpcli.open_image("a.png").numpy(), cv2.imread("a.png")[..., ::-1])
