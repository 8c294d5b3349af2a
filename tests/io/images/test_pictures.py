import struct
import subprocess
import sys
import zlib

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageCms
import PIL.ImageOps
import pytest

from support.image_files import array_image, pixels, rewritten, saved
from warpcli.errors import WarpError
from warpcli.io.images import check_writable, open_image
from warpcli.io.images.netpbm import read_pfm
from warpcli.records import replace

PROFILE = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()


@pytest.fixture
def photo(rng):
    return rng.integers(0, 256, (9, 13, 3), np.uint8)


def test_pngsuite_decodes_exactly_and_survives_writing(golden, tmp_path, caplog):
    expected = np.load(golden / "images/pngsuite/expected.npz")
    assert len(expected) == 161
    for name, values in expected.items():
        path = golden / f"images/pngsuite/{name}.png"
        np.testing.assert_array_equal(pixels(open_image(path)), values, err_msg=name, strict=True)
        copy = rewritten(path, tmp_path / "copy.png", keep_palette=True)
        np.testing.assert_array_equal(np.atleast_3d(imagecodecs.png_decode(copy.read_bytes())), values, err_msg=name)
        if not name.startswith("t"):  # a transparent colour becomes an alpha channel
            assert copy.read_bytes()[24:26] == path.read_bytes()[24:26], name
    assert not caplog.records


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 3, 2), (700, 601, 3), (3, 40000, 4)])
def test_png_is_one_valid_stream_that_libpng_reads(tmp_path, rng, dtype, shape):
    values = rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    path = saved(array_image(values), tmp_path / "a.png")
    data, stream, at = path.read_bytes(), b"", 8
    while at < len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        stream += data[at + 8 : at + 8 + length] if name == b"IDAT" else b""
        at += length + 12
    assert len(zlib.decompress(stream)) == values.nbytes + shape[0]  # zlib checks the Adler-32
    np.testing.assert_array_equal(imagecodecs.png_decode(data).reshape(shape), values)
    np.testing.assert_array_equal(pixels(open_image(path)), values, strict=True)


@pytest.mark.parametrize("row_filter", ["NONE", "SUB", "UP", "AVG", "PAETH", "ALL", "FAST"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_with_any_row_filter_is_read(tmp_path, rng, row_filter, dtype):
    values = rng.integers(0, 3, (300, 200, 3)).cumsum(0).cumsum(1).astype(dtype)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(values, filter=imagecodecs.PNG.FILTER[row_filter]))
    np.testing.assert_array_equal(pixels(open_image(tmp_path / "a.png")), values, strict=True)


def test_one_bit_png_stays_so_only_while_its_values_fit(tmp_path, rng):
    PIL.Image.fromarray(rng.random((5, 11)) > 0.5).save(tmp_path / "a.png")
    image = open_image(tmp_path / "a.png")
    assert PIL.Image.open(saved(image, tmp_path / "b.png")).mode == "1"
    blended = pixels(image) // 2
    result = PIL.Image.open(saved(replace(image, frames=lambda: iter([blended])), tmp_path / "c.png"))
    np.testing.assert_array_equal(result, blended[..., 0])


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.bmp", "a.tif"])
def test_palette_indices_and_colours_are_kept(tmp_path, rng, name):
    indices, palette = rng.choice(np.uint8([0, 3, 5]), (6, 7)), rng.integers(0, 256, (6, 3), np.uint8)
    source = PIL.Image.fromarray(indices)
    source.putpalette(palette.tobytes())
    source.save(tmp_path / name, optimize=False)
    np.testing.assert_array_equal(pixels(open_image(tmp_path / name)), palette[indices])
    copy = PIL.Image.open(rewritten(tmp_path / name, tmp_path / f"b{name}", keep_palette=True))
    np.testing.assert_array_equal(copy, indices)
    np.testing.assert_array_equal(copy.convert("RGB"), palette[indices])
    expanded = PIL.Image.open(rewritten(tmp_path / name, tmp_path / "c.webp", keep_palette=True))
    np.testing.assert_array_equal(expanded, palette[indices])


def test_palette_keeps_transparency_and_grows_for_a_fill_past_its_end(tmp_path):
    palette = np.uint8([[9, 8, 7, 0], [1, 2, 3, 128]])
    path = saved(array_image(np.uint8([[[0], [1], [200]]]), palette=palette), tmp_path / "a.png")
    np.testing.assert_array_equal(PIL.Image.open(path).convert("RGBA"), [[*palette, [0, 0, 0, 255]]])


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(tmp_path, photo, name, orientation):
    exif = PIL.Image.Exif()
    exif[274] = orientation
    PIL.Image.fromarray(photo).save(tmp_path / name, exif=exif)
    expected = np.asarray(PIL.ImageOps.exif_transpose(PIL.Image.open(tmp_path / name)))
    assert open_image(tmp_path / name).grid.shape == expected.shape[:2]
    copy = PIL.Image.open(rewritten(tmp_path / name, tmp_path / "b.png"))
    np.testing.assert_array_equal(PIL.ImageOps.exif_transpose(copy), expected)


def test_real_photos_come_upright(golden):
    first, *others = (pixels(open_image(golden / f"images/exif/Portrait_{tag}.jpg")) for tag in range(1, 9))
    assert all(cv2.absdiff(first, other).mean() < 2.5 for other in others)


@pytest.mark.parametrize("source", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize("target", ["b.png", "b.jpg", "b.tif"])
def test_profile_and_resolution_pass_between_formats(tmp_path, photo, source, target):
    PIL.Image.fromarray(photo).save(tmp_path / source, icc_profile=PROFILE, dpi=(300, 150))
    info = PIL.Image.open(rewritten(tmp_path / source, tmp_path / target)).info
    assert info["icc_profile"] == PROFILE
    assert tuple(map(float, info["dpi"])) == pytest.approx((300, 150), abs=0.05)


def test_cmyk_is_not_alpha_and_stays_cmyk(tmp_path):
    PIL.Image.new("CMYK", (16, 8), (10, 60, 110, 160)).save(tmp_path / "a.jpg", quality=100)
    image = open_image(tmp_path / "a.jpg")
    assert (image.channels, image.alpha) == (4, False)
    for name in ("b.jpg", "b.tif"):
        copy = PIL.Image.open(saved(image, tmp_path / name))
        assert copy.mode == "CMYK"
        assert copy.getpixel((3, 3)) == pytest.approx((10, 60, 110, 160), abs=1)
    with pytest.raises(WarpError, match=r"PNG cannot hold CMYK.*\.jpg"):
        check_writable(image, tmp_path / "b.png")


def test_webp_is_lossless_even_under_transparent_pixels(tmp_path, rng):
    values = rng.integers(0, 256, (8, 9, 4), np.uint8)
    values[:4, :, 3] = 0
    path = saved(array_image(values, alpha=True), tmp_path / "a.webp")
    np.testing.assert_array_equal(imagecodecs.webp_decode(path.read_bytes()), values)
    assert open_image(path).alpha


@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.webp"])
def test_an_animation_is_a_series_with_its_timing(tmp_path, name):
    colours = [(250, 0, 0), (0, 250, 0), (0, 0, 250)]
    first, *rest = (PIL.Image.new("RGB", (5, 4), colour) for colour in colours)
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=[50, 100, 200], lossless=True)
    image = open_image(tmp_path / name)
    assert [tuple(frame[0, 0, :3]) for frame in image.frames()] == colours
    with pytest.raises(WarpError, match="series of 3 frames"):
        check_writable(image, tmp_path / "b.jpg")
    for target in ("b.gif", "b.png", "b.webp"):
        copy = PIL.Image.open(saved(image, tmp_path / target))
        for index, (colour, duration) in enumerate(zip(colours, [50, 100, 200], strict=True)):
            copy.seek(index)
            assert (copy.convert("RGB").getpixel((0, 0)), copy.info["duration"]) == (colour, duration)


@pytest.mark.parametrize("binary", [0, 1])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_ppm_keeps_its_depth(tmp_path, rng, binary, dtype):
    values = rng.integers(0, np.iinfo(dtype).max, (4, 5, 3), dtype)
    cv2.imwrite(tmp_path / "a.ppm", values[..., ::-1], [cv2.IMWRITE_PXM_BINARY, binary])
    np.testing.assert_array_equal(pixels(open_image(tmp_path / "a.ppm")), values, strict=True)
    copy = cv2.imread(rewritten(tmp_path / "a.ppm", tmp_path / "b.ppm"), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(copy[..., ::-1], values)


@pytest.mark.parametrize("header", [b"Pf\n2 2\n-0.004\n", b"Pf\r\n2 2\r\n-1\r\n", b"Pf\n# note\n2  2\n-1.0 \n"])
def test_pfm_runs_bottom_up_whatever_its_scale_and_line_ends(tmp_path, header):
    values = np.frombuffer(b"\n\n\n?" + struct.pack("<3f", 2, np.inf, 4), "<f4").reshape(2, 2, 1)
    (tmp_path / "a.pfm").write_bytes(header + values.tobytes())
    np.testing.assert_array_equal(read_pfm(tmp_path / "a.pfm"), values[::-1])


def test_pfm_agrees_with_opencv_in_both_byte_orders(tmp_path, rng):
    values = rng.random((3, 4, 3), np.float32)
    (tmp_path / "a.pfm").write_bytes(b"PF\n4 3\n1.0\n" + values[::-1].astype(">f4").tobytes())
    copy = cv2.imread(rewritten(tmp_path / "a.pfm", tmp_path / "b.pfm"), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(copy[..., ::-1], values)


@pytest.mark.parametrize("name", ["A.PNG", "a.jpg", "a"])
def test_content_decides_the_format(tmp_path, photo, name):
    PIL.Image.fromarray(photo).save(tmp_path / name, "PNG")
    np.testing.assert_array_equal(pixels(open_image(tmp_path / name)), photo)


@pytest.mark.parametrize(
    ("shape", "dtype", "name", "message"),
    [
        ((2, 2, 1), "uint16", "a.jpg", r"JPEG cannot hold uint16.*\.png"),
        ((2, 2, 3), "float32", "a.png", r"PNG cannot hold float32.*\.tif"),
        ((2, 2, 5), "uint8", "a.png", "5 channels"),
        ((2, 2, 4), "uint8", "a.jpg", "4 channels"),
        ((3, 2, 2, 1), "uint8", "a.png", r"3D data.*\.nii"),
        ((1, 20000, 3), "uint8", "a.webp", "16383"),
        ((2, 2, 2, 1), "float64", "a.mgz", "float64"),
        ((2, 2, 1), "uint8", "a.xyz", "names no image format"),
    ],
)
def test_a_format_that_cannot_hold_the_result_is_refused_unread(tmp_path, shape, dtype, name, message):
    with pytest.raises(WarpError, match=message):
        saved(replace(array_image(np.zeros(shape, dtype)), frames=None), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_png_job_imports_no_other_codec(tmp_path, photo):
    PIL.Image.fromarray(photo).save(tmp_path / "a.png")
    script = """
import sys, pathlib
from warpcli.io import files
from warpcli.io import images
with files.Outputs() as outputs:
    images.write_image(images.open_image(pathlib.Path(sys.argv[1])), pathlib.Path(sys.argv[2]), outputs)
print(*{"nibabel", "PIL", "imageio", "tifffile", "torch"} & set(sys.modules))
"""
    command = [sys.executable, "-c", script, tmp_path / "a.png", tmp_path / "b.png"]
    assert subprocess.check_output(command).split() == []


@pytest.mark.parametrize("trailer", [b"", b"a phone's own data"])
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (37, 50)])
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("L", {}),
        ("RGB", {"subsampling": "4:2:0"}),
        ("RGB", {"subsampling": "4:2:2", "progressive": True}),
        ("RGB", {"keep_rgb": True}),
        ("RGB", {"restart_marker_rows": 1}),
    ],
)
def test_a_jpeg_has_the_pixels_that_pillow_shows(tmp_path, rng, mode, options, size, trailer):
    path = tmp_path / "a.jpg"
    PIL.Image.fromarray(rng.integers(0, 256, (*size, 3), np.uint8)).convert(mode).save(path, **options)
    path.write_bytes(path.read_bytes() + trailer)
    with PIL.Image.open(path) as shown:
        np.testing.assert_array_equal(pixels(open_image(path)), np.atleast_3d(shown), strict=True)
