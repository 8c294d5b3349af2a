import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile

from support.image_files import array_image, pixels, rewritten, saved
from warpcli import warp_file
from warpcli.io.images import open_image
from warpcli.records import replace


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint16", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 1, 1), (5, 6, 1), (5, 6, 3), (5, 6, 7), (3, 5, 4, 1), (2, 5, 6, 2)])
def test_any_array_is_written_as_tifffile_reads_it(tmp_path, rng, dtype, shape):
    values = rng.integers(0, 3, shape).astype(dtype)
    path = saved(array_image(values), tmp_path / "a.tif")
    values = values.astype(np.uint8) if dtype == "bool" and shape[-1] > 1 else values
    np.testing.assert_array_equal(tifffile.imread(path).reshape(shape), values, strict=True)
    np.testing.assert_array_equal(pixels(open_image(path)), values, strict=True)


@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">"}, {"compression": "lzw"}, {"tile": (16, 16)}, {"bigtiff": True}]
)
@pytest.mark.parametrize("planar", [False, True])
def test_storage_does_not_change_the_pixels(tmp_path, rng, options, planar):
    values = rng.integers(0, 2**16, (2, 20, 21, 4), np.uint16)
    stored, config = (np.moveaxis(values, -1, 1), "separate") if planar else (values, "contig")
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", planarconfig=config, **options)
    image = open_image(tmp_path / "a.tif")
    assert image.alpha
    np.testing.assert_array_equal(pixels(image), values, strict=True)
    np.testing.assert_array_equal(tifffile.imread(saved(image, tmp_path / "b.tif")), values)


@pytest.mark.parametrize("writer", ["appended", "pillow"])
def test_unnamed_pages_are_a_volume_unless_the_transform_is_2d(tmp_path, rng, writer):
    values = rng.integers(0, 256, (5, 6, 7), np.uint8)
    if writer == "pillow":
        first, *rest = map(PIL.Image.fromarray, values)
        first.save(tmp_path / "a.tif", save_all=True, append_images=rest)
    else:
        for page in values:
            tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    for ndim, series, size in [(None, (), (7, 6, 5)), (2, (5,), (7, 6))]:
        image = open_image(tmp_path / "a.tif", ndim=ndim)
        assert (image.series_shape, image.grid.size) == (series, size)
        np.testing.assert_array_equal(tifffile.imread(saved(image, tmp_path / "b.tif")), values)


@pytest.mark.parametrize("options", [{}, {"truncate": True}, {"compression": "zlib"}])
@pytest.mark.parametrize("ndim", [2, 3])
def test_imagej_axes_and_spacing_are_kept(tmp_path, rng, options, ndim):
    values = rng.random((2, 4, 3, 6, 8), np.float32)
    metadata = {"axes": "TZCYX", "spacing": 2.5, "unit": "um", "finterval": 0.5}
    tifffile.imwrite(tmp_path / "a.tif", values, imagej=True, resolution=(4, 2), metadata=metadata, **options)
    image = open_image(tmp_path / "a.tif", ndim=ndim)
    assert image.grid.ndim == ndim
    np.testing.assert_array_equal(pixels(image), np.moveaxis(values, 2, -1))
    with tifffile.TiffFile(saved(image, tmp_path / "b.tif")) as copy:
        np.testing.assert_array_equal(copy.asarray(), values)
        assert (copy.series[0].axes, copy.pages[0].resolution) == ("TZCYX", (4, 2))
        assert [copy.imagej_metadata[key] for key in ("spacing", "unit", "finterval")] == [2.5, "um", 0.5]


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_spacing_grows_with_the_pixels(tmp_path, dtype):
    metadata = {"axes": "ZYX", "spacing": 2.5, "unit": "um"}
    tifffile.imwrite(
        tmp_path / "a.tif", np.ones((6, 6, 8), np.uint8), imagej=True, resolution=(4, 2), metadata=metadata
    )
    image, frame = open_image(tmp_path / "a.tif"), np.ones((2, 3, 2, 1), dtype)
    pooled = replace(image.placed(grid=image.grid.resized((2, 3, 2))), dtype=frame.dtype, frames=lambda: iter([frame]))
    with tifffile.TiffFile(saved(pooled, tmp_path / "b.tif")) as copy:
        assert copy.pages[0].resolution == (1, 1)
        assert (copy.imagej_metadata or copy.shaped_metadata[0])["spacing"] == 7.5


def test_ome_channels_before_depth_and_voxel_sizes_are_read(tmp_path, rng):
    values = rng.integers(0, 999, (2, 5, 6, 7), np.uint16)
    metadata = {"axes": "CZYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 3.0}
    tifffile.imwrite(tmp_path / "a.ome.tif", values, metadata=metadata)
    np.testing.assert_array_equal(pixels(open_image(tmp_path / "a.ome.tif")), np.moveaxis(values, 0, -1))
    with tifffile.TiffFile(rewritten(tmp_path / "a.ome.tif", tmp_path / "b.tif")) as copy:
        assert copy.series[0].axes == "ZCYX"
        np.testing.assert_array_equal(copy.asarray(), values.swapaxes(0, 1))
        assert 'PhysicalSizeZ="3.0"' in copy.ome_metadata


def test_an_imagej_colour_map_tints_intensities(tmp_path, rng):
    values, green = rng.integers(0, 256, (5, 6), np.uint8), np.outer([0, 256, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", values, imagej=True, colormap=green)
    with tifffile.TiffFile(rewritten(tmp_path / "a.tif", tmp_path / "b.tif")) as copy:
        np.testing.assert_array_equal(copy.asarray(), values)
        np.testing.assert_array_equal(copy.pages[0].colormap, green)


def test_a_micro_sign_in_the_unit_survives(tmp_path):
    values = np.ones((5, 6), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", values, description="ImageJ=1.54\nunit=µm\n".encode(), metadata=None)
    with tifffile.TiffFile(rewritten(tmp_path / "a.tif", tmp_path / "b.tif")) as copy:
        assert copy.imagej_metadata["unit"] == r"\u00B5m"
    tifffile.imwrite(tmp_path / "a.tif", values, ome=True, metadata={"PhysicalSizeX": 2, "PhysicalSizeXUnit": "µm"})
    with tifffile.TiffFile(rewritten(tmp_path / "a.tif", tmp_path / "b.tif")) as copy:
        assert 'PhysicalSizeXUnit="µm"' in copy.ome_metadata


@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_a_palette_with_alpha_is_read_as_pillow_shows_it(tmp_path, rng, mode):
    picture = PIL.Image.fromarray(rng.integers(0, 256, (10, 12, 3), np.uint8)).quantize(8).convert("PA")
    picture.putalpha(PIL.Image.fromarray(rng.integers(0, 256, (10, 12), np.uint8)))
    picture.save(tmp_path / "a.tif")
    np.save(tmp_path / "zero.npy", np.zeros((10, 12, 2), np.float32))
    for name in ("b.png", "b.tif"):
        warp_file(tmp_path / "a.tif", tmp_path / "zero.npy", tmp_path / name, mode=mode)
        with PIL.Image.open(tmp_path / name) as result:
            np.testing.assert_array_equal(result, picture.convert("RGBA"))


@pytest.mark.parametrize("tile", [None, (32, 48)])
@pytest.mark.parametrize(
    ("dtype", "shape"),
    [("bool", (601, 1003)), ("uint8", (301, 333, 3)), (">u2", (3, 401, 397)), ("f8", (2, 40_000)), ("i2", (1, 1))],
)
def test_a_compressed_result_is_read_whole_by_libtiff(tmp_path, rng, dtype, shape, tile):
    values = rng.integers(0, 2 if dtype == "bool" else 250, shape).astype(dtype)
    photometric = "rgb" if shape[-1] == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "a.tif", values, compression="zlib", tile=tile, photometric=photometric)
    path = saved(open_image(tmp_path / "a.tif"), tmp_path / "b.tif")
    with tifffile.TiffFile(path) as written:
        assert (written.pages[0].compression.name, written.pages[0].tile) == ("ADOBE_DEFLATE", tile)
    np.testing.assert_array_equal(imagecodecs.tiff_decode(path.read_bytes(), index=None).reshape(shape), values)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("dialect", [{}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize(("axes", "stack"), [("TYX", (5,)), ("TCYX", (5, 2))])
@pytest.mark.parametrize("rows", [1, 9])
def test_a_stack_of_one_column_keeps_a_page_for_each_plane(tmp_path, rng, rows, axes, stack, dialect, compression):
    values = rng.integers(0, 2**16, (*stack, 12, 6), np.uint16)
    source, result = tmp_path / "a.tif", tmp_path / "b.tif"
    tifffile.imwrite(source, values, compression=compression, metadata={"axes": axes}, **dialect)
    warp_file(source, f"crop:2,0,1,{rows}", result)
    expected = values[..., :rows, 2:3]
    pages = imagecodecs.tiff_decode(result.read_bytes(), index=None)
    np.testing.assert_array_equal(pages, expected.reshape(-1, rows, 1))
    assert open_image(result).grid.size == (1, rows)
    again = pixels(open_image(result)).reshape(5, rows, 1, -1)
    np.testing.assert_array_equal(np.moveaxis(again, -1, 1).reshape(expected.shape), expected)
