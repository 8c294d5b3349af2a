import gzip
import struct
import zlib
from contextlib import suppress

import nibabel as nib
import numpy as np
import PIL.Image
import pytest
import tifffile

from support.image_files import array_image, pixels, saved
from warpcli.errors import WarpError
from warpcli.io.images import open_image
from warpcli.records import replace

NAMES = [f"a.{name}" for name in "png jpg webp gif bmp pgm pfm exr tif npy nii nii.gz mgh mgz".split()]  # noqa: SIM905


def sound_file(path, rng):
    if path.suffix == ".exr":
        pytest.importorskip("OpenEXR")
    values = rng.integers(0, 256, (24, 25, 1)).astype("float32" if path.suffix in (".pfm", ".exr") else "uint8")
    return saved(array_image(values), path)


def assert_refused(path, message=None):
    with pytest.raises(WarpError, match=message) as refusal:
        pixels(open_image(path))
    assert path.name in str(refusal.value)
    assert "\n" not in str(refusal.value)


def with_png_chunk(data, name, body):
    at = data.index(name)
    return data[:at] + name + body + struct.pack(">I", zlib.crc32(name + body)) + data[at + len(body) + 8 :]


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_empty_foreign_or_cut_file_is_refused(tmp_path, rng, name):
    assert_refused(tmp_path / name, "No such file")
    data = sound_file(tmp_path / name, rng).read_bytes()
    for damaged in (b"", b"<html>Not found</html>", data[:3], data[:40], data[: len(data) // 2], data[:-40]):
        (tmp_path / name).write_bytes(damaged)
        assert_refused(tmp_path / name)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_random_damage_gives_an_image_or_a_refusal(tmp_path, rng, name):
    data = sound_file(tmp_path / name, rng).read_bytes()
    refused = 0
    for _ in range(60):
        damaged = bytearray(data)
        damaged[rng.integers(rng.choice([16, 200]))] = rng.integers(256)
        (tmp_path / name).write_bytes(damaged)
        refused += 1
        with suppress(WarpError):
            image = open_image(tmp_path / name)
            if np.prod(image.grid.size) < 1e6:
                pixels(image)
            refused -= 1
    assert refused


@pytest.mark.parametrize(
    ("name", "at"), [("a.nii.gz", -6), ("a.mgz", -6), ("a.png", -14), ("a.png", 100), ("a.png", 30)]
)
def test_checksums_are_compared(tmp_path, rng, name, at):
    data = bytearray(sound_file(tmp_path / name, rng).read_bytes())
    data[at] ^= 1
    (tmp_path / name).write_bytes(data)
    assert_refused(tmp_path / name)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dim": [3, 2000, 2000, 2000, 1, 1, 1, 1]}, "can hold"),
        ({"dim": [5, 2, 2, 2, 30000, 30000, 1, 1]}, "can hold"),
        ({"dim": [3, 2, -2, 2, 1, 1, 1, 1]}, "dimensions"),
        ({"vox_offset": np.nan}, "damaged"),
        ({"vox_offset": 100}, "byte 100"),
        ({"datatype": 99}, "data type"),
        ({"srow_x": [np.nan, 0, 0, 0]}, "cannot be inverted"),
        ({"magic": b""}, "Analyze"),
    ],
)
def test_an_impossible_nifti_header_is_refused(tmp_path, compress, fields, message):
    data = nib.Nifti1Image(np.ones((2, 2, 2), np.uint8), np.eye(4)).to_bytes()
    header = nib.Nifti1Header(data[:348])
    for name, value in fields.items():
        header[name] = value
    (tmp_path / "a.nii").write_bytes(compress(header.binaryblock + data[348:]))
    assert_refused(tmp_path / "a.nii", message)


@pytest.mark.parametrize(
    ("name", "inflate"),
    [
        ("a.png", lambda data: with_png_chunk(data, b"IHDR", struct.pack(">II5B", 90000, 90000, 8, 0, 0, 0, 0))),
        ("a.bmp", lambda data: data[:18] + struct.pack("<ii", 30000, 30000) + data[26:]),
        ("a.jpg", lambda data: data.replace(struct.pack(">BHH", 8, 24, 25), struct.pack(">BHH", 8, 30000, 30000))),
        ("a.exr", lambda data: data.replace(struct.pack("<ii", 24, 23), struct.pack("<ii", 9999999, 23))),
        ("a.pfm", lambda data: data.replace(b"25 24", b"90000 90000")),
        ("a.npy", lambda data: data.replace(b"(24, 25), }      ", b"(90000, 90000), }")),
    ],
)
def test_a_header_that_claims_too_much_is_refused_on_opening(tmp_path, rng, name, inflate):
    path = sound_file(tmp_path / name, rng)
    path.write_bytes(inflate(path.read_bytes()))
    with pytest.raises(WarpError, match="can hold"):
        open_image(path)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"imagej": True, "truncate": True}, {"compression": "zlib"}])
def test_a_tiff_stack_cut_short_is_not_a_smaller_stack(tmp_path, rng, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, rng.integers(0, 256, (6, 20, 20), np.uint8), **options)
    data = path.read_bytes()
    for length in range(300, 6 * 20 * 20, 97):  # too short for the pixels; ImageJ's later tags are not needed
        path.write_bytes(data[:length])
        assert_refused(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_wider_than_its_strips_is_refused_on_opening(tmp_path, compression):
    tifffile.imwrite(tmp_path / "a.tif", np.ones((5, 6), np.uint8), compression=compression, metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(10**8)
    with pytest.raises(WarpError, match="can hold"):
        open_image(tmp_path / "a.tif")


def test_an_animation_that_lacks_frames_is_refused(tmp_path):
    first, *rest = (PIL.Image.new("L", (5, 4), level) for level in (0, 99, 200))
    gif, png = tmp_path / "a.gif", tmp_path / "a.png"
    for path in (gif, png):
        first.save(path, save_all=True, append_images=rest, duration=50)
    gif.write_bytes(gif.read_bytes().rpartition(b"!\xf9")[0])
    png.write_bytes(with_png_chunk(png.read_bytes(), b"acTL", struct.pack(">II", 2**32 - 1, 0)))
    assert_refused(gif)
    assert_refused(png)


def test_a_pickled_npy_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    assert_refused(tmp_path / "a.npy", "pickled")


@pytest.mark.parametrize("name", ["a.nii.gz", "a.hdr", "a.tif", "a.npy", "a.gif"])
def test_an_interrupted_series_leaves_no_file(tmp_path, name):
    frame = np.ones((4, 5, 1), np.uint8)

    def frames():
        yield frame
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        saved(replace(array_image(frame), series_shape=(2,), frames=frames), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_that_ends_early_is_refused_and_a_grey_one_is_not(tmp_path, rng, mode, options):
    path, values = tmp_path / "a.jpg", rng.integers(0, 256, (96, 80, PIL.Image.getmodebands(mode)), np.uint8)
    PIL.Image.frombytes(mode, (80, 96), values.tobytes()).save(path, **options)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + b"\xff\xd9")
    assert_refused(path, "ends before its last row")

    values[48:] = 128
    for progressive in (False, True):
        PIL.Image.frombytes(mode, (80, 96), values.tobytes()).save(path, progressive=progressive, **options)
        with PIL.Image.open(path) as sound:
            np.testing.assert_array_equal(pixels(open_image(path)), np.atleast_3d(sound))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("limit", [4000, 6000], ids=["past its refusal", "past its warning"])
@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.bmp"])
def test_pillows_limit_on_size_is_not_ours_and_is_left_as_it_was(tmp_path, monkeypatch, name, limit):
    PIL.Image.new("RGB", (100, 100), (128, 128, 128)).save(tmp_path / name, lossless=True)
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", limit)
    monkeypatch.setattr("warpcli.io.images.pillow._STRIP_PIXELS", 1000)
    (frame,) = open_image(tmp_path / name).frames()
    np.testing.assert_array_equal(frame, np.full((100, 100, 3), 128, np.uint8), strict=True)
    assert limit == PIL.Image.MAX_IMAGE_PIXELS
