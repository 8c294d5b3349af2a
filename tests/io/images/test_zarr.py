"""Zarr and OME-Zarr, read and written as the `zarr` library, SciPy and SimpleITK understand them."""

import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from scipy import ndimage
from skimage.transform import downscale_local_mean

from support.cli import refused, succeeds
from support.stores import load_ome, load_zarr, save_ome, save_zarr, tiny_tiles, zarr  # noqa: F401
from warpcli.io.files import Outputs
from warpcli.io.images import open_image, write_image


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("same.txt", np.eye(4))
    np.savetxt("flat.txt", np.eye(3))


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint8", {"zarr_format": 2}),
        (">i4", {"zarr_format": 2, "order": "F", "compressors": {"id": "zlib", "level": 1}}),
        ("float16", {"shards": (16, 32, 64), "fill_value": 3}),
        ("uint64", {"compressors": None, "dimension_names": "zyx"}),
        ("bool", {}),
    ],
)
def test_a_plain_array_comes_back_in_its_own_format_and_chunks(rng, dtype, options):
    volume = rng.integers(0, 4, (20, 45, 70)).astype(dtype)
    volume[:16, :32, :32], volume[16:] = volume.dtype.type(options.get("fill_value", 0)), 0
    save_zarr("in.zarr", volume, chunks=(8, 16, 16), **options)
    succeeds("in.zarr", "-t", "same.txt,map", "--mode", "nearest")
    result = zarr.open_array("in_warped.zarr", mode="r")
    np.testing.assert_array_equal(result[...], volume)
    assert (result.metadata.zarr_format, result.chunks) == (options.get("zarr_format", 3), (8, 16, 16))
    assert bool(result.shards) == ("shards" in options)


@pytest.mark.usefixtures("tiny_tiles")
@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_keeps_its_axes_and_gets_a_pyramid_of_means(rng, version):
    data = rng.random((2, 2, 4, 132, 136), np.float32)
    scale, translation = (0.5, 1, 1.2, 0.3, 0.3), (0, 0, 5, -7, 9)
    save_ome("in.zarr", data, "tczyx", scale, translation, version=version, chunks=(2, 1, 4, 64, 64))
    succeeds("in.zarr", "-t", "same.txt,ras", "-o", "out.zarr")
    multiscale, levels = load_ome("out.zarr")
    assert [axis["name"] for axis in multiscale["axes"]] == list("tczyx")
    assert [axis.get("unit") for axis in multiscale["axes"]] == [None] * 2 + ["micrometer"] * 3
    assert len(levels) == 3
    for (array, steps, start), factor in zip(levels, (1, 2, 4), strict=True):
        factors = np.array([1, 1, 1, factor, factor])  # z is coarse enough already
        np.testing.assert_allclose(array[...], downscale_local_mean(data, tuple(factors)), atol=1e-6)
        np.testing.assert_allclose(steps, scale * factors)
        np.testing.assert_allclose(start, translation + (factors - 1) / 2 * scale)
    if version == "0.4":
        assert multiscale["version"] == "0.4"
        assert json.loads(Path("out.zarr/0/.zarray").read_text())["dimension_separator"] == "/"
    else:
        assert zarr.open_group("out.zarr", mode="r").attrs["ome"]["version"] == "0.5"
        assert levels[1][0].metadata.dimension_names == tuple("tczyx")


@pytest.mark.usefixtures("tiny_tiles")
def test_a_pyramid_of_labels_invents_none_and_one_of_means_keeps_its_odd_edge(rng):
    labels = rng.integers(0, 9, (131, 257), np.uint8) * 20
    save_zarr("in.zarr", labels, chunks=(45, 45), shards=(90, 90))
    succeeds("in.zarr", "-t", "flat.txt", "-o", "labels.ome.zarr", "--mode", "label")
    for number, (array, _, start) in enumerate(load_ome("labels.ome.zarr")[1]):
        np.testing.assert_array_equal(array[...], labels[:: 2**number, :: 2**number])
        assert not start.any()
    succeeds("in.zarr", "-t", "flat.txt", "-o", "means.ome.zarr")
    expected = downscale_local_mean(np.pad(labels, (0, 1), "edge"), 2)
    np.testing.assert_array_equal(load_ome("means.ome.zarr")[1][1][0][...], np.rint(expected))


def itk_image(array, scale, translation, vectors=False):
    image = sitk.GetImageFromArray(array, isVector=vectors)
    image.SetSpacing(scale[::-1]), image.SetOrigin(translation[::-1])
    return image


@pytest.mark.parametrize("stored_as", ["zyx", "xyz"])
def test_scale_and_translation_are_itks_physical_space_whatever_the_unit(rng, stored_as):
    volume, turn = rng.random((12, 20, 24), np.float32), slice(None, None, 1 if stored_as == "zyx" else -1)
    place, grid = ((2.0, 0.5, 0.7), (3.0, -2.0, 1.0)), ((1.5, 0.6, 0.9), (4.0, -1.0, 2.0))
    halved = {"coordinateTransformations": [{"type": "scale", "scale": [0.5] * 3}]}  # applies after each level's own
    doubled = (2 * np.array(each)[turn] for each in place)
    save_ome("in.zarr", volume.transpose(np.arange(3)[turn]), stored_as, *map(list, doubled), extra=halved)
    in_nanometres = [[1000 * number for number in each] for each in grid]
    save_ome("ref.zarr", np.zeros((10, 14, 16), np.uint8), "zyx", *in_nanometres, unit="nanometer")
    transform = sitk.Euler3DTransform((8, 3, 12), 0.1, -0.2, 0.3, (0.5, 0.2, -1))
    sitk.WriteTransform(transform, "turn.tfm")
    succeeds("in.zarr", "-r", "ref.zarr", "-t", "turn.tfm", "--padding", "fov", "-o", "out.zarr")
    expected = sitk.Resample(itk_image(volume, *place), itk_image(np.zeros((10, 14, 16)), *grid), transform)
    multiscale, [(array, *placed)] = load_ome("out.zarr")
    np.testing.assert_allclose(array[...], sitk.GetArrayFromImage(expected), atol=1e-5)
    np.testing.assert_allclose(placed, in_nanometres)
    assert multiscale["axes"][0]["unit"] == "nanometer"


@pytest.mark.parametrize("kind", ["nifti", "ome", "ome in its own pixels"])
def test_a_coarse_field_lies_where_it_says(rng, kind):
    volume, vectors = rng.random((16, 20, 24), np.float32), rng.normal(0, 20, (7, 7, 7, 3))
    place, coarse = ((20.0, 10.0, 10.0), (100.0, 50.0, -30.0)), ((60.0, 40.0, 50.0), (90.0, 40.0, -50.0))
    save_ome("in.zarr", volume, "zyx", *place)
    if kind == "nifti":
        in_millimetres = (tuple(number / 1000 for number in each) for each in coarse)
        sitk.WriteImage(itk_image(vectors / 1000, *in_millimetres, True), name := "field.nii")
    else:
        values, name = (vectors, "field.zarr,itk") if kind == "ome" else (vectors[..., ::-1] / coarse[0], "field.zarr")
        save_ome("field.zarr", np.moveaxis(values, -1, 0), "czyx", (1, *coarse[0]), (0, *coarse[1]))
    succeeds("in.zarr", "-r", "in.zarr", "-t", name, "--padding", "fov", "-o", "out.zarr")
    image = itk_image(volume, *place)
    expected = sitk.Resample(image, image, sitk.DisplacementFieldTransform(itk_image(vectors, *coarse, True)))
    _, [(array, *placed)] = load_ome("out.zarr")
    np.testing.assert_allclose(array[...], sitk.GetArrayFromImage(expected), atol=1e-4)
    np.testing.assert_allclose(placed, place)


def test_nifti_and_ome_convert_as_itk_places_them(rng):
    volume, place = rng.random((6, 7, 8), np.float32), ((2000.0, 500.0, 700.0), (3000.0, -2000.0, 1000.0))
    save_ome("in.zarr", volume, "zyx", *place)
    succeeds("in.zarr", "-t", "same.txt,itk", "-o", "out.nii")
    written = sitk.ReadImage("out.nii")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(written), volume)
    np.testing.assert_allclose([written.GetSpacing()[::-1], written.GetOrigin()[::-1]], np.divide(place, 1000), 1e-6)
    np.testing.assert_allclose(written.GetDirection(), np.eye(3).ravel())
    assert not succeeds("out.nii", "-t", "same.txt,itk", "-o", "back.ome.zarr").stderr
    np.testing.assert_allclose(load_ome("back.ome.zarr")[1][0][1:], np.divide(place, 1000), 1e-6)


@pytest.mark.parametrize("depth", [1, 3])
def test_a_flow_moves_every_slice_and_channel_of_five_axes(rng, depth):
    data, flow = rng.random((1, 2, depth, 20, 30)), rng.normal(0, 2, (20, 30, 2))
    save_ome("in.zarr", data, "tczyx", (1, 1, 1, 0.5, 0.5))
    succeeds("in.zarr", "-t", save_zarr("flow.zarr", flow), "--padding", "border", "-o", "out.zarr")
    points = np.indices((20, 30)) + np.moveaxis(flow[..., ::-1], -1, 0)
    expected = [ndimage.map_coordinates(plane, points, order=1, mode="nearest") for plane in data.reshape(-1, 20, 30)]
    np.testing.assert_allclose(load_zarr("out.zarr/0"), np.reshape(expected, data.shape), atol=1e-12)


def test_an_image_is_found_inside_groups_and_a_level_keeps_its_place(rng):
    volume = rng.random((5, 6, 7))
    zarr.create_group("converted", zarr_format=2, attributes={"bioformats2raw.layout": 3}).create_group("OME")
    save_ome("converted/0", volume, "zyx", (3, 2, 1), version="0.4")
    for name in ("converted", "converted/0", "converted/0/s0"):
        image = open_image(Path(name))
        np.testing.assert_array_equal(next(image.frames())[...][..., 0], volume)
        np.testing.assert_array_equal(image.grid.spacing, (1, 2, 3))
    save_ome("converted/1", volume, "zyx", (3, 2, 1), version="0.4")
    assert "converted/0" in refused("converted", "-t", "same.txt,map", "-o", "out.npy")


def test_a_level_keeps_its_place_however_deep_it_lies_and_its_result_goes_beside_the_store(rng):
    save_ome("scan.ome.zarr", volume := rng.random((5, 6, 7)), "zyx", (3, 2, 1), (7, 8, 9), level="scale0/image")
    succeeds("scan.ome.zarr/scale0/image/", "-t", "same.txt,ras")
    _, [(array, *placed)] = load_ome("scan_scale0_image_warped.ome.zarr")
    np.testing.assert_array_equal(array[...], volume)
    np.testing.assert_array_equal(placed, [(3, 2, 1), (7, 8, 9)])
    assert "1 x 2 x 3 micrometer" in succeeds("info", "scan.ome.zarr").stdout
    succeeds("batch", "scan.ome.zarr/scale0/image", "-t", "same.txt,ras", "--out-dir", "all")
    np.testing.assert_array_equal(load_zarr("all/scan_scale0_image.ome.zarr/0"), volume)
    save_zarr("bare", volume)
    assert succeeds("bare", "-t", "same.txt,map").stdout == "bare_warped.zarr\n"


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (4, 2), "metadata": {"axes": "ZCYX", "spacing": 3, "unit": "\\u00B5m"}},
        {"ome": True, "metadata": {"axes": "ZCYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 3}},
    ],
)
def test_the_voxel_size_passes_between_tiff_and_ome(rng, options):
    tifffile.imwrite("in.tif", stack := rng.integers(0, 999, (5, 2, 6, 7), np.uint16), **options)
    for matrix in ("same.txt,map", "flat.txt"):
        succeeds("in.tif", "-t", matrix, "-o", "out.ome.zarr")
        multiscale, [(_, scale, _)] = load_ome("out.ome.zarr")
        assert scale.tolist() == [1, 3, 0.5, 0.25]
        assert [axis.get("unit") for axis in multiscale["axes"]] == [None] + ["micrometer"] * 3
        succeeds("out.ome.zarr", "-t", matrix, "-o", "back.tif")
        with tifffile.TiffFile("back.tif") as back:
            np.testing.assert_array_equal(back.asarray(), stack)
            assert (back.series[0].axes, back.pages[0].resolution) == ("ZCYX", (4, 2))
            assert (back.imagej_metadata["spacing"], back.imagej_metadata["unit"]) == (3, "um")


@pytest.mark.posix
@pytest.mark.parametrize("output", ["out.npy", "out.zarr"])
def test_a_chunk_that_was_never_fetched_is_not_taken_for_zeros(rng, output):
    save_zarr("in.zarr", rng.random((8, 8, 8)), chunks=(2, 2, 2), shards=(4, 4, 4))
    shard = Path("in.zarr/c/1/0/1")
    shard.write_bytes(b"")
    assert "c/1/0/1: this chunk is empty" in refused("in.zarr", "-t", "same.txt,map", "-o", output)
    shard.unlink(), shard.symlink_to("annex/object")  # as DataLad leaves it
    assert "c/1/0/1: this chunk is a link" in refused("in.zarr", "-t", "same.txt,map", "-o", output)


def test_any_image_can_be_written_as_a_store(rng):
    np.save("in.npy", picture := rng.integers(0, 255, (70, 90, 3), np.uint8))
    with Outputs() as outputs:
        for name in ("plain.zarr", "pyramid.ome.zarr"):
            write_image(open_image(Path("in.npy")), Path(name), outputs)
    np.testing.assert_array_equal(load_zarr("plain.zarr"), picture)
    np.testing.assert_array_equal(load_zarr("pyramid.ome.zarr/0"), np.moveaxis(picture, -1, 0))
    assert load_zarr("pyramid.ome.zarr/1").shape == (3, 35, 45)


def test_a_name_like_a_url_is_a_local_folder(rng):
    Path("memory:").mkdir()
    save_zarr(zarr.storage.LocalStore("memory:/a::b.zarr"), volume := rng.random((5, 6, 7)))
    succeeds("memory://a::b.zarr", "-t", "same.txt,map", "-o", "memory://c::d.zarr")
    np.testing.assert_array_equal(load_zarr(zarr.storage.LocalStore("memory:/c::d.zarr")), volume)


def edit(path, change):
    described = json.loads(Path(path).read_text())
    change(described)
    Path(path).write_text(json.dumps(described))


@pytest.mark.parametrize("key", ["filters", "compressor"])
def test_pickled_chunks_are_never_loaded(key):
    save_zarr("in.zarr", np.ones((5, 6, 7)), zarr_format=2, compressors=None)
    edit("in.zarr/.zarray", lambda it: it.update({key: [{"id": "pickle"}] if key == "filters" else {"id": "pickle"}}))
    Path("in.zarr/0.0.0").write_bytes(b"cos\nmkdir\n(Vran\ntR.")
    np.save("other.npy", np.ones((5, 6, 7)))
    assert "pickles" in refused("in.zarr", "-t", "same.txt,map")
    assert "pickles" in refused("other.npy", "-t", "in.zarr")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda it: it["datasets"][0].update(path="../elsewhere"), "outside the store"),
        (lambda it: it["datasets"][0].update(path="gone"), "in.zarr/gone"),
        (lambda it: it["datasets"][0]["coordinateTransformations"][0].update(scale=[1, 1]), "for each axis"),
        (lambda it: it["datasets"][0]["coordinateTransformations"][0].update(scale=[1, 0, 1]), "scale 0"),
        (lambda it: it["datasets"][0]["coordinateTransformations"].append({"type": "affine"}), "affine"),
        (lambda it: it["axes"].pop(), "names 2 axes"),
        (lambda it: it.update(coordinateSystems=it.pop("axes")), "0.4 or 0.5"),
        (lambda it: it.update(datasets=[]), "damaged"),
    ],
)
def test_bad_metadata_is_refused(change, cause):
    save_ome("in.zarr", np.ones((5, 6, 7)), "zyx", (1, 1, 1), version="0.4")
    edit("in.zarr/.zattrs", lambda it: change(it["multiscales"][0]))
    assert cause in refused("in.zarr", "-t", "same.txt,map")


def test_what_is_not_an_image_or_is_absurdly_large_is_refused(tmp_path):
    Path("empty.zarr").mkdir()
    save_zarr("complex.zarr", np.ones((5, 6, 7), complex))
    zarr.create_array("vast.zarr", shape=(2**20,) * 3, chunks=(64,) * 3, dtype="uint8")
    zarr.create_array("lump.zarr", shape=(2**13,) * 3, chunks=(2**13,) * 3, dtype="uint8")
    before = set(tmp_path.iterdir())
    for name, cause in {"empty": "not a Zarr store", "complex": "complex128", "vast": "limit", "lump": "limit"}.items():
        assert cause in refused(f"{name}.zarr", "-t", "same.txt,map")
    assert set(tmp_path.iterdir()) == before


def test_a_field_by_itself_keeps_its_place():
    stretch = np.zeros((3, 6, 7, 8), np.float32)
    stretch[2] = 0.5 * np.arange(8)
    save_ome("field.ome.zarr", stretch, "czyx", (1, 4, 2, 3), (0, 10, 20, 30))
    succeeds("field", "jacobian", "field.ome.zarr", "-o", "jacobian.ome.zarr")
    multiscale, [(determinants, scale, translation), *_] = load_ome("jacobian.ome.zarr")
    np.testing.assert_allclose(determinants[...], 1.5, atol=1e-6)
    assert (scale.tolist(), translation.tolist()) == ([4, 2, 3], [10, 20, 30])
    assert multiscale["axes"][-1]["unit"] == "micrometer"


def test_a_default_name_keeps_the_ending_of_an_ome_tiff():
    tifffile.imwrite("cells.ome.tif", np.ones((8, 8), np.uint8))
    assert succeeds("pool", "cells.ome.tif", "--kernel", "2").stdout.strip() == "cells_pooled.ome.tif"
    assert tifffile.TiffFile("cells_pooled.ome.tif").is_ome


@pytest.mark.parametrize("memory", [(), ("--memory", "1G")])
@pytest.mark.parametrize("shape", [(11, 8, 12), (2, 5, 8, 12)])
def test_chunks_that_span_frames_are_decoded_once(tmp_path, monkeypatch, rng, shape, memory):
    values = rng.integers(1, 999, shape).astype(np.uint16)
    names = list("tzyx")[-len(shape) :]
    chunks = (*shape[:-3], 4, 8, 6)
    zarr.create_array(tmp_path / "a.zarr", shape=shape, chunks=chunks, dtype="u2", dimension_names=names)[:] = values
    reads, real = [], zarr.Array.__getitem__
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda *arguments: reads.append(1) or real(*arguments))
    succeeds(tmp_path / "a.zarr", "-t", "shift:1,0", "-o", tmp_path / "b.npy", "--mode", "nearest", *memory)
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy")[..., 1:], values[..., :-1])
    assert len(reads) <= 3
