"""Pictures as other programs write them give what their plain PNG twins give."""

from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest
import tifffile

from support.cli import succeeds

pytestmark = pytest.mark.usefixtures("here")


def seen(name, mode=None):
    with PIL.Image.open(name) as picture:
        return np.array(picture.convert(mode) if mode else picture)


def strokes(shape=(48, 64)):
    ink = np.zeros(shape, bool)
    ink[4:40, 3:50:8] = True
    return ink


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("size", ["33%", "70%", "150%"])
def test_a_gif_is_clear_where_its_png_twin_mostly_is(channels, size):
    art = np.zeros((48, 64, channels), np.uint8)
    art[..., -1] = 255 * (strokes() | np.roll(strokes(), 1, 1))
    PIL.Image.fromarray(art).save("a.png")
    for name in ("b.png", "b.gif"):
        succeeds("a.png", "--size", size, "-o", name)
    is_shown = seen("b.png", "RGBA")[..., 3] >= 128
    assert 0 < is_shown.mean() < 0.5
    np.testing.assert_array_equal(seen("b.gif", "RGBA")[..., 3], 255 * is_shown)
    assert not seen("b.gif", "RGBA")[is_shown][:, :3].any()


def test_each_frame_of_a_gif_has_its_own_clear_pixels_and_colours():
    frames = np.zeros((4, 8, 8, 4), np.uint8)
    frames[0, :4] = 200, 0, 0, 255
    frames[1, 2:, 2:] = 0, 0, 0, 255
    frames[3] = 0, 90, 0, 255
    first, *rest = map(PIL.Image.fromarray, frames)
    first.save("a.png", save_all=True, append_images=rest, duration=50)
    succeeds("a.png", "-t", "shift:0,0", "-o", "b.gif")
    with PIL.Image.open("b.gif") as result:
        found = np.array([frame.convert("RGBA") for frame in PIL.ImageSequence.Iterator(result)])
    np.testing.assert_array_equal(found[..., 3], frames[..., 3])
    np.testing.assert_array_equal(found[frames[..., 3] > 0], frames[frames[..., 3] > 0])


@pytest.mark.parametrize("white_is_zero", [False, True])
@pytest.mark.parametrize("extension", ["png", "tif"])
def test_a_shrunk_fax_keeps_its_ink(white_is_zero, extension):
    stored = strokes() if white_is_zero else ~strokes()
    tifffile.imwrite("a.tif", stored, photometric="miniswhite" if white_is_zero else "minisblack", metadata=None)
    succeeds("a.tif", "--size", "25%", "-o", f"b.{extension}")
    expected = 255 * (~strokes()).reshape(12, 4, 16, 4).mean(axis=(1, 3))
    np.testing.assert_allclose(seen(f"b.{extension}"), expected, atol=0.5)
    succeeds("a.tif", "-t", "shift:0,0", "--dtype", "uint8", "-o", f"c.{extension}")
    np.testing.assert_array_equal(seen(f"c.{extension}"), 255 * ~strokes())


@pytest.mark.parametrize(
    ("metadata", "flags"),
    [({}, "--size 25%"), (None, "-t rotate:2"), (None, "--size 25% --dtype bool"), (None, "--size 25% --mode nearest")],
)
def test_a_mask_and_a_straightened_fax_keep_one_bit(metadata, flags):
    tifffile.imwrite("a.tif", strokes(), metadata=metadata)
    succeeds("a.tif", *flags.split(), "-o", "b.tif")
    assert tifffile.imread("b.tif").dtype == bool


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(9, 12), (9, 12, 3)])
def test_a_jp2_whose_header_overstates_its_depth_as_ffmpeg_does(rng, dtype, shape):
    values = rng.integers(0, np.iinfo(dtype).max, shape, dtype)
    content = bytearray(imagecodecs.jpeg2k_encode(values, reversible=True, codecformat="jp2"))
    content[content.index(b"ihdr") + 14] += 1
    Path("a.jp2").write_bytes(content)
    succeeds("a.jp2", "-t", "shift:0,0", "-o", "b.tif")
    np.testing.assert_array_equal(tifffile.imread("b.tif"), values, strict=True)


def test_a_tiff_from_opencv_has_alpha(rng):
    values = rng.integers(0, 256, (8, 8, 4), np.uint8)
    for extension in ("png", "tif"):
        cv2.imwrite(f"a.{extension}", values)
        succeeds(f"a.{extension}", "--size", "50%", "-o", f"b.{extension}")
    np.testing.assert_array_equal(seen("b.tif"), seen("b.png"), strict=True)


def test_a_lossless_jpeg_is_shrunk_from_all_its_pixels(rng):
    values = rng.integers(0, 256, (64, 80), np.uint8)
    Path("a.jpg").write_bytes(imagecodecs.jpeg8_encode(values, lossless=True))
    succeeds("a.jpg", "--size", "10x8", "-o", "b.png")
    np.testing.assert_allclose(seen("b.png"), values.reshape(8, 8, 10, 8).mean(axis=(1, 3)), atol=0.5)


@pytest.mark.parametrize(("orientation", "expected"), [(1, (150, 25)), (6, (50, 75))])
def test_exif_s_resolutions_follow_a_resize(orientation, expected):
    exif = PIL.Image.Exif()
    exif.update({274: orientation, 282: 300, 283: 100, 296: 2})
    exif.get_ifd(0x8769).update({0xA20E: 3000, 0xA20F: 1000})
    PIL.Image.new("RGB", (40, 40)).save("a.jpg", exif=exif, dpi=(300, 100))
    succeeds("a.jpg", "--size", "20x10", "-o", "b.jpg")
    with PIL.Image.open("b.jpg") as result:
        found = result.getexif()
        assert (found[282], found[283]) == result.info["dpi"] == expected
        assert found.get_ifd(0x8769) == {0xA20E: 10 * expected[0], 0xA20F: 10 * expected[1]}


def test_a_jpeg_that_states_no_resolution_is_given_none():
    exif = PIL.Image.Exif()
    exif[271] = "Maker"
    PIL.Image.new("RGB", (40, 40)).save("a.jpg", exif=exif)
    succeeds("a.jpg", "--size", "10%", "-o", "b.jpg")
    with PIL.Image.open("b.jpg") as result:
        assert result.info["jfif_unit"] == 0


def test_a_straightened_fax_is_still_a_fax_and_a_fill_of_true_is_still_white():
    PIL.Image.fromarray(~strokes()).save("a.tif")
    succeeds("a.tif", "-t", "shift:0,0", "-o", "b.tif")
    succeeds("b.tif", "-t", "scale:0.25", "--fill", "1", "-o", "c.png")
    assert seen("c.png")[0, 0] == 255
    assert seen("c.png").min() == round(255 * 3 / 4)
    succeeds("a.tif", "-t", "shift:0,0", "--mode", "label", "--dtype", "uint8", "-o", "d.npy")
    np.testing.assert_array_equal(np.load("d.npy"), ~strokes())


def test_a_gif_whose_first_frame_is_opaque_still_has_alpha():
    frames = np.full((2, 8, 8, 4), 255, np.uint8)
    frames[1, :4] = 0
    first, second = map(PIL.Image.fromarray, frames)
    first.save("a.png", save_all=True, append_images=[second], duration=50)
    succeeds("a.png", "-t", "shift:0,0", "-o", "b.gif")
    succeeds("b.gif", "-t", "shift:0,0", "-o", "c.npy")
    np.testing.assert_array_equal(np.load("c.npy")[..., 3], frames[..., 3])


def test_a_pyramid_with_a_copied_description_as_vips_writes_it(rng):
    values = rng.integers(0, 256, (64, 96, 3), np.uint8)
    with tifffile.TiffWriter("a.tif") as writer:
        for step in (1, 2, 4):
            level = {"subfiletype": int(step > 1), "tile": (16, 16), "description": '{"shape": [64, 96, 3]}'}
            writer.write(values[::step, ::step], metadata=None, **level)
    succeeds("a.tif", "-t", "shift:0,0", "-o", "b.png")
    np.testing.assert_array_equal(seen("b.png"), values)
