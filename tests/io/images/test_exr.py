from fractions import Fraction

import numpy as np
import pytest

from support.cli import refused, succeeds
from support.image_files import pixels, rewritten, saved
from warpcli.errors import WarpError
from warpcli.io.images import open_image

exr = pytest.importorskip("OpenEXR")


def plane(value, dtype=np.float16):
    return np.full((3, 4), value, dtype)


def window(left, top, right, bottom):
    return np.int32([left, top]), np.int32([right, bottom])


def test_exr_keeps_channel_names_and_types_and_is_not_weighted_again(tmp_path, rng):
    colour, depth = rng.random((3, 4, 4)).astype(np.float16), rng.random((3, 4), np.float32)
    exr.File({"type": exr.scanlineimage}, {"RGBA": colour, "Z": depth}).write(str(tmp_path / "a.exr"))
    image = open_image(tmp_path / "a.exr")
    assert not image.alpha
    np.testing.assert_array_equal(pixels(image), np.dstack([colour, depth]))
    channels = exr.File(str(saved(image, tmp_path / "b.exr"))).channels()
    np.testing.assert_array_equal(channels["RGBA"].pixels, colour, strict=True)
    np.testing.assert_array_equal(channels["Z"].pixels, depth, strict=True)


def test_exr_data_window_lies_in_its_display_window(tmp_path):
    header = {"dataWindow": tuple(np.int32([[2, 1], [4, 2]])), "displayWindow": tuple(np.int32([[0, 0], [5, 3]]))}
    exr.File(header, {"Y": np.ones((2, 3), np.float32)}).write(str(tmp_path / "a.exr"))
    expected = np.pad(np.ones((2, 3)), [(1, 1), (2, 1)])
    np.testing.assert_array_equal(pixels(open_image(tmp_path / "a.exr"))[..., 0], expected)


def test_attributes_compression_and_the_window_are_kept(tmp_path):
    kept = {"reelName": "A001", "framesPerSecond": Fraction(24000, 1001), "compression": exr.PIZ_COMPRESSION}
    stored = {"type": exr.tiledimage, "tiles": exr.TileDescription()}
    windows = dict.fromkeys(("dataWindow", "displayWindow"), window(10, 20, 13, 22))
    exr.File(kept | stored | windows, {"Y": plane(1)}).write(str(tmp_path / "a.exr"))
    copy = exr.File(str(rewritten(tmp_path / "a.exr", tmp_path / "b.exr")))
    assert {name: copy.header()[name] for name in kept} == kept
    np.testing.assert_array_equal(copy.header()["displayWindow"], [[10, 20], [13, 22]])


def test_integer_ids_beside_colour_keep_every_bit(tmp_path):
    channels = {"R": plane(0.1), "Z": plane(0.1, np.float32), "id": plane(2**32 - 3, np.uint32)}
    exr.File({}, dict(channels)).write(str(tmp_path / "a.exr"))
    assert open_image(tmp_path / "a.exr").copied_channels == (2,)
    succeeds(tmp_path / "a.exr", "-r", tmp_path / "a.exr", "--mode", "nearest", "-o", tmp_path / "b.exr")
    copy = exr.File(str(tmp_path / "b.exr"), separate_channels=True)
    for name, values in channels.items():
        np.testing.assert_array_equal(copy.channels()[name].pixels, values, strict=True)


def test_a_cryptomatte_holds_ids(tmp_path):
    channels = {name: plane(1, np.float32) for name in ("R", "Object00.R", "Object00.G", "Other00.R")}
    exr.File({"cryptomatte/f834d0a/name": "Object"}, channels).write(str(tmp_path / "a.exr"))
    assert open_image(tmp_path / "a.exr").copied_channels == (1, 2)


def test_overscan_lies_around_the_picture(tmp_path, rng):
    values = rng.random((6, 7), np.float32)
    windows = {"displayWindow": window(1, 1, 4, 3), "dataWindow": window(-1, 0, 5, 5)}
    exr.File(windows, {"Y": values}).write(str(tmp_path / "a.exr"))
    image = open_image(tmp_path / "a.exr")
    np.testing.assert_array_equal(pixels(image)[..., 0], values[1:4, 2:6])
    np.testing.assert_array_equal(pixels(image.storage.with_overscan)[..., 0], values)
    np.testing.assert_array_equal(image.storage.with_overscan.grid.affine[:2, 2], [-2, -1])


@pytest.fixture
def layered(tmp_path):
    beauty = {"R": plane(1), "G": plane(2), "forward.v": plane(4), "forward.u": plane(3), "backward.u": plane(5)}
    depth = {"Z": plane(6), "R": plane(7), "N.Y": plane(9), "N.X": plane(8), "N.Z": plane(10)}
    exr.File([exr.Part({}, beauty, "beauty"), exr.Part({}, depth, "data")]).write(str(tmp_path / "a.exr"))
    return tmp_path / "a.exr"


@pytest.mark.parametrize(
    ("layer", "values"),
    [("forward", [3, 4]), ("backward", [5]), ("N", [8, 9, 10]), ("G+R", [2, 1]), ("data", [7, 6, 8, 9, 10])],
)
def test_a_layer_a_part_or_channels_are_read_by_name(layered, layer, values):
    assert pixels(open_image(layered, layer=layer))[0, 0].tolist() == values


@pytest.mark.parametrize(
    ("layer", "message"), [("Forward", "N, backward, beauty, data, forward"), ("R", "several"), ("R+R", "no layer")]
)
def test_a_name_must_match_exactly_and_once(layered, layer, message):
    with pytest.raises(WarpError, match=message):
        open_image(layered, layer=layer)


def test_a_layer_is_written_under_its_own_names(layered, tmp_path):
    image = open_image(layered, layer="forward")
    assert set(exr.File(str(saved(image, tmp_path / "b.exr"))).channels()) == {"forward.u", "forward.v"}


def test_other_formats_have_no_layers(tmp_path):
    np.save(tmp_path / "a.npy", plane(1))
    with pytest.raises(WarpError, match="no layer 'depth'"):
        open_image(tmp_path / "a.npy", layer="depth")


def test_a_cut_file_gets_our_message_alone(layered, tmp_path, capfd):
    whole = layered.read_bytes()
    for length in (*range(8, len(whole), 37), len(whole) - 1):
        (tmp_path / "cut.exr").write_bytes(whole[:length])
        assert "cut short" in refused("info", tmp_path / "cut.exr")
    assert capfd.readouterr() == ("", "")


def test_an_anamorphic_plate_keeps_its_shape(here):
    header = {"type": exr.scanlineimage, "pixelAspectRatio": 2.0}
    exr.File(header, {"Y": np.ones((40, 60), np.float32)}).write("a.exr")
    for size, aspect in (("120x40", 1), ("30x20", 2)):
        succeeds("a.exr", "--size", size, "-o", "b.exr")
        assert exr.File("b.exr").header()["pixelAspectRatio"] == aspect
