"""GeoTIFFs as GDAL and Esri write them."""

import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile

from support.cli import refused, succeeds

pytestmark = pytest.mark.usefixtures("here")
PIXEL_SCALE, TIE_POINTS, NODATA = 33550, 33922, 42113
LOWEST = float(np.finfo(np.float32).min)
HEIGHTS = np.full((32, 32), 500, np.float32)


def save_map(name, values, *, step=10, nodata=None, **options):
    tags = [(PIXEL_SCALE, "d", 3, (step, step, 0)), (TIE_POINTS, "d", 6, (0, 0, 0, 5e5, 4e6, 0))]
    if nodata is not None:
        tags.append((NODATA, "s", 0, str(nodata)))
    tifffile.imwrite(name, values, extratags=tags, metadata=None, **options)


def masked_by_lerc():
    is_there = np.indices(HEIGHTS.shape)[0] >= 16
    strip = imagecodecs.lerc_encode(HEIGHTS, masks=is_there)
    save_map("a.tif", iter([strip]), shape=(32, 32), dtype="f4", compression="lerc", rowsperstrip=32, nodata=np.nan)


def sparse():
    tiles = [b"", b"", *[zlib.compress(HEIGHTS[:16, :16].tobytes())] * 2]
    save_map("a.tif", iter(tiles), shape=(32, 32), dtype="f4", tile=(16, 16), compression="zlib", nodata=LOWEST)


def rounded_by_esri():
    save_map("a.tif", np.where(np.indices(HEIGHTS.shape)[0] >= 16, HEIGHTS, LOWEST), nodata=-3.4028230607370965e38)


@pytest.mark.parametrize("save", [masked_by_lerc, sparse, rounded_by_esri])
def test_missing_heights_stay_missing(save):
    save()
    succeeds("a.tif", "--size", "10x10", "-o", "b.tif")
    with tifffile.TiffFile("b.tif") as tiff:
        found, marker = tiff.asarray(), np.float32(tiff.pages[0].tags.valueof(NODATA))
    np.testing.assert_array_equal(found[:5], marker)
    np.testing.assert_allclose(found[5:], 500, rtol=1e-6)


def test_spacing_counts_the_unit_of_the_map():
    save_map("a.tif", HEIGHTS)
    succeeds("a.tif", "--spacing", 40, "-o", "b.tif")
    with tifffile.TiffFile("b.tif") as tiff:
        assert tiff.pages[0].shape == (8, 8)
        assert tiff.pages[0].tags.valueof(PIXEL_SCALE)[:2] == (40, 40)


def test_a_map_does_not_take_the_place_of_another():
    save_map("a.tif", HEIGHTS)
    save_map("b.tif", HEIGHTS, step=20)
    assert "elsewhere on the map" in refused("a.tif", "-r", "b.tif", "-o", "c.tif")


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_classes_stay_classes(rng, dtype):
    classes = rng.choice([11, 21, 82], (8, 8)).astype(dtype)
    colours = rng.integers(0, 2**16, (3, np.iinfo(dtype).max + 1), np.uint16)
    save_map("a.tif", classes.repeat(4, axis=0).repeat(4, axis=1), photometric="palette", colormap=colours)
    succeeds("a.tif", "--size", "25%", "-o", "b.tif")
    np.testing.assert_array_equal(tifffile.imread("b.tif"), classes, strict=True)


@pytest.mark.parametrize("marker", [9999, np.nan])
def test_missing_data_wins_no_pooling_window(marker):
    save_map("a.tif", np.float32([[marker, marker, marker, 1], [marker, marker, 2, -3]]), nodata=marker)
    succeeds("pool", "a.tif", "--kernel", 2, "-o", "b.tif")
    np.testing.assert_array_equal(tifffile.imread("b.tif"), [[marker, 2]])


def test_a_nan_spoils_only_its_own_window():
    save_map("a.tif", np.float32([[-9999, 1, 2, np.nan]] * 2), nodata=-9999)
    succeeds("pool", "a.tif", "--kernel", 2, "-o", "b.tif")
    np.testing.assert_array_equal(tifffile.imread("b.tif"), [[1, np.nan]])


def test_a_colour_fills_a_map_of_classes_with_that_colour():
    save_map("a.tif", np.ones((8, 8), np.uint8), photometric="palette", colormap=np.zeros((3, 256), np.uint16))
    succeeds("a.tif", "-t", "shift:4,0", "--fill", "255,0,0", "-o", "b.npy")
    np.testing.assert_array_equal(np.load("b.npy")[0, [0, -1]], [[255, 0, 0], [0, 0, 0]])


def test_bands_with_gaps_of_their_own(rng):
    bands = np.where(rng.random((3, 8, 10)) < 0.3, np.nan, rng.random((3, 8, 10))).astype(np.float32)
    strip = imagecodecs.lerc_encode(np.nan_to_num(bands), masks=~np.isnan(bands), planar=True)
    save_map("a.tif", iter([strip]), shape=(8, 10, 3), dtype="f4", compression="lerc", photometric="rgb")
    succeeds("a.tif", "-t", "shift:0,0", "--nodata", "none", "--mode", "nearest", "-o", "b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), np.moveaxis(bands, 0, -1))
