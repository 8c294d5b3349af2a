"""Missing data in pyramids and tags, and files that hold more than one image."""

from pathlib import Path

import numpy as np
import pytest
import tifffile

from support.cli import refused, succeeds
from support.stores import contents, load_ome, save_ome, zarr

pytestmark = pytest.mark.usefixtures("here")
STILL = "-t", "shift:0,0"
GDAL_NODATA = 42113


def heights(rng, dtype):
    """A map with gaps, and the means of what each of its 2x2 blocks has. A block is missing if its nearest pixel is."""
    values = np.ma.array(rng.integers(100, 200, (72, 80)) * 12, dtype, mask=rng.random((72, 80)) < 0.3)
    means = values.reshape(36, 2, 40, 2).mean(axis=(1, 3))
    return values.filled(-9999), means.filled(-9999)


def check_level(level, means):
    known = level != -9999
    assert 0.6 < known.mean() < 0.8
    np.testing.assert_allclose(level[known], means[known], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_a_stores_levels_do_not_blend_the_marker_of_missing_pixels(rng, dtype):
    values, means = heights(rng, dtype)
    np.save("a.npy", values)
    succeeds("a.npy", *STILL, "--nodata", "-9999", "-o", "b.ome.zarr")
    check_level(load_ome("b.ome.zarr")[1][1][0][...], means)


def test_a_geotiffs_overviews_do_not_blend_its_own_marker(rng):
    values, means = heights(rng, "float32")
    with tifffile.TiffWriter("a.tif") as file:
        file.write(values, metadata=None, extratags=[(GDAL_NODATA, "s", 0, "-9999")])
        file.write(values[::2, ::2], metadata=None, subfiletype=1)
    succeeds("a.tif", *STILL, "-o", "b.tif")
    check_level(tifffile.imread("b.tif", level=1), means)


@pytest.mark.parametrize("command", [(), ("splat",)])
def test_a_tiff_states_the_marker_that_it_holds(command):
    tifffile.imwrite("a.tif", np.full((4, 4), 9, np.int16), extratags=[(GDAL_NODATA, "s", 0, "-9999")])
    succeeds(*command, "a.tif", "-t", "shift:1,0", "--nodata", "255", "--dtype", "uint8", "-o", "b.tif")
    with tifffile.TiffFile("b.tif") as result:
        assert result.pages[0].nodata == 255
        assert result.asarray()[0].tolist() == [255, 9, 9, 9]


def test_a_geotiffs_keys_may_be_followed_by_their_values():
    keys = (1, 1, 0, 1, 1025, 0, 1, 2, 0)
    place = [(33550, "d", 3, (1, 1, 0)), (33922, "d", 6, (0, 0, 0, 5, 6, 0)), (34735, "H", len(keys), keys)]
    tifffile.imwrite("a.tif", np.ones((4, 4), np.float32), extratags=place)
    succeeds("a.tif", "--size", "2x2", "-o", "b.tif")
    with tifffile.TiffFile("b.tif") as result:
        assert result.pages[0].tags[33922].value[3:5] == (5.5, 5.5)  # these keys count from a pixel's centre


def test_a_tiffs_thumbnail_may_come_first():
    with tifffile.TiffWriter("a.tif") as file:
        file.write(np.ones((5, 7), np.uint8), metadata=None, subfiletype=1)
        file.write(np.ones((20, 30), np.uint8), metadata=None)
    succeeds("a.tif", *STILL, "-o", "b.tif")
    assert tifffile.imread("b.tif").shape == (20, 30)


def labelled_store(version):
    save_ome("a.ome.zarr", np.ones((2, 6, 8), np.uint16), "cyx", (1, 1, 1), version=version)
    listed = {"labels": ["cells"]}
    attributes, zarr_format = (listed, 2) if version == "0.4" else ({"ome": {"version": version, **listed}}, 3)
    zarr.create_group("a.ome.zarr/labels", zarr_format=zarr_format, attributes=attributes)
    save_ome("a.ome.zarr/labels/cells", np.full((6, 8), 3, np.uint8), "yx", (1, 1), version=version)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_store_with_labels_is_replaced_until_someone_draws_on_them(version):
    labelled_store(version)
    succeeds("a.ome.zarr", *STILL, "-o", "b.ome.zarr")
    succeeds("a.ome.zarr", "-t", "shift:1,0", "-o", "b.ome.zarr")
    labels = zarr.open_array("b.ome.zarr/labels/cells/0", mode="r+")
    assert labels[0, :2].tolist() == [0, 3]
    labels[0, 0] = 7
    drawn = contents(Path("b.ome.zarr"))
    assert "not replaced" in refused("a.ome.zarr", *STILL, "-o", "b.ome.zarr")
    assert contents(Path("b.ome.zarr")) == drawn


def test_info_lists_the_layers_of_a_microscopes_files():
    labelled_store("0.5")
    assert succeeds("info", "a.ome.zarr", "--json").json["layers"] == ["labels/cells"]
    with tifffile.TiffWriter("a.ome.tif") as file:
        for name, side in (("small", 4), ("large", 6)):
            file.write(np.ones((side, side), np.uint16), metadata={"Name": name})
    assert "0 (small 4x4 uint16), 1 (large 6x6 uint16)" in succeeds("info", "a.ome.tif").stdout


def test_the_labels_of_an_image_that_bioformats2raw_wrapped_are_warped_with_it():
    labelled_store("0.4")
    zarr.create_group("wrapped.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    Path("a.ome.zarr").rename("wrapped.zarr/0")
    succeeds("wrapped.zarr", "-t", "shift:1,0", "-o", "b.ome.zarr")
    assert zarr.open_array("b.ome.zarr/labels/cells/0")[0, :2].tolist() == [0, 3]


@pytest.mark.parametrize("metadata", [{}, None])
def test_a_plain_stack_becomes_one_ome_image(rng, metadata):
    stack = rng.integers(0, 999, (6, 10, 12), np.uint16)
    tifffile.imwrite("a.tif", stack, metadata=metadata)
    succeeds("a.tif", *STILL, "-o", "b.ome.tif")
    np.testing.assert_array_equal(tifffile.imread("b.ome.tif"), stack)
