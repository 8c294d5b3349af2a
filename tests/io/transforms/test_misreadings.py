"""Numbers that plainly are not what the usual convention takes them for, each beside the flows that must still run."""

from pathlib import Path

import cv2
import numpy as np
import OpenEXR
import pytest
import zarr

from support.cli import refused, succeeds
from support.routes import pulled
from support.stores import tiny_tiles  # noqa: F401
from support.transforms import bound, picture, pixel_indices, smooth, volume
from warpcli import WarpError, resample

pytestmark = pytest.mark.usefixtures("here")

SIZE = np.array([80, 60])
PHOTO = picture(80, 60)
PIXELS = pixel_indices(80, 60)
FROM_CENTRE = PIXELS - (SIZE - 1) / 2


def turned(points, degrees):
    return points @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2]


def advice(array, image=PHOTO):
    np.save("t.npy", array)
    with pytest.raises(WarpError) as refusal:
        bound("t.npy", image)
    message = str(refusal.value)
    del refusal  # its traceback keeps the file mapped, and Windows then lets nobody write it
    return message.partition("Add ")[2].split()[0]


@pytest.mark.parametrize(
    ("array", "fitting"),
    [
        (PIXELS, ",map"),
        (PIXELS + 4 * np.sin(PIXELS[..., ::-1] / 9), ",map"),
        (SIZE - 1 - PIXELS, ",map"),
        (turned(FROM_CENTRE, 25) + SIZE / 2, ",map"),
        (PIXELS[::2, ::2], ",map"),
        (FROM_CENTRE / 3 + SIZE / 2, ",map"),
        (FROM_CENTRE * 2 + SIZE / 2, ",map"),
        (turned(FROM_CENTRE, 60) + SIZE / 2, ",map"),
        (FROM_CENTRE[None] / SIZE + [0.4, 0], ",grid"),
        (FROM_CENTRE[None] / SIZE * [2.2, 1.7], ",grid"),
        (FROM_CENTRE[None] / SIZE * [-1.8, 2], ",grid"),
        (PIXELS[..., ::-1].transpose(2, 0, 1), ",coords"),
        (2 * FROM_CENTRE[None] / SIZE, ",grid"),
        (turned(2 * FROM_CENTRE / SIZE, 20) + 0.1, ",grid"),
    ],
)
def test_positions_are_refused_with_the_convention_that_fits(array, fitting):
    assert advice(array) == fitting
    bound(f"t.npy{fitting}", PHOTO)
    bound("t.npy,flow", PHOTO, resize_field=True)
    bound("t.npy", PHOTO, convention="flow", resize_field=True)


def test_positions_in_a_scan_are_told_too():
    scan = volume((12, 20, 16), np.eye(4))
    coordinates = np.moveaxis(np.indices((12, 20, 16), float), 0, -1)
    assert advice(coordinates, scan) == ",coords"
    assert advice(((2 * coordinates + 1) / [12, 20, 16] - 1)[..., ::-1], scan) == ",grid"


@pytest.mark.usefixtures("tiny_tiles")
def test_a_field_in_chunks_is_told_by_a_few_values():
    zarr.save_array("t.zarr", PIXELS)
    with pytest.raises(WarpError, match=",map"):
        bound("t.zarr", PHOTO)


def flows(rng):
    yield from (PIXELS * 0 + vector for vector in ([0, 0], [55, 20], [0.5, -1], [np.nan, np.nan], [1e30, np.inf]))
    yield from (FROM_CENTRE * zoom for zoom in (0.001, 0.01, 0.025, 0.03, 0.04, 0.3, 1, -0.5))
    yield from (turned(FROM_CENTRE, degrees) - FROM_CENTRE for degrees in (0.5, 1.5, 20, 90, 180))
    yield from (FROM_CENTRE * [0.025, 0.015], 0.02 * FROM_CENTRE[..., ::-1], FROM_CENTRE * [0.02, -0.01])
    yield np.sin(PIXELS[..., ::-1] / 9)
    yield PIXELS * 0.2 + 10
    yield np.where(PIXELS[..., :1] > 40, [35, 25], 0)
    yield rng.uniform(0, 60, PIXELS.shape)
    yield rng.uniform(-1, 1, PIXELS.shape)
    for strength in np.geomspace(1, 300, 30):
        yield smooth(rng, PIXELS.shape, strength)
        yield cv2.resize(rng.normal(0, strength / 15, (3, 3, 2)), (80, 60))


def test_a_flow_of_any_size_is_still_a_flow(rng):
    for flow in flows(rng):
        np.save("t.npy", flow)
        assert bound("t.npy", PHOTO).conventions == ("flow",)


def test_two_planes_of_a_flow_are_no_maps_but_a_corner_is(rng):
    image = rng.random((600, 800))
    with pytest.raises(WarpError, match="as displacements do"):
        resample(image, tuple(np.moveaxis(smooth(rng, (600, 800, 2), 30), -1, 0)))
    np.testing.assert_array_equal(resample(image, tuple(np.moveaxis(PIXELS, -1, 0))), image[:60, :80])


@pytest.mark.parametrize("nowhere", [0, -1])
def test_maps_that_leave_most_of_the_result_empty_are_maps(rng, nowhere):
    image = rng.random((60, 80), np.float32)
    maps = np.where(np.abs(FROM_CENTRE).max(axis=-1, keepdims=True) < 15, 2 * FROM_CENTRE + SIZE / 2, nowhere)
    x, y = np.moveaxis(maps.astype(np.float32), -1, 0)
    np.testing.assert_allclose(resample(image, (x, y)), cv2.remap(image, x, y, cv2.INTER_LINEAR), atol=1e-6)


def test_three_flows_are_compared_as_frames():
    np.save("t.npy", np.ones((3, 60, 80, 2)))
    np.save("u.npy", np.zeros((3, 60, 80, 2)))
    assert "1.41" in succeeds("field", "compare", "t.npy", "u.npy").stdout


def save_exr(vectors):
    red, green = np.moveaxis(vectors.astype(np.float32), -1, 0).copy()
    OpenEXR.File({"type": OpenEXR.scanlineimage}, {"R": red, "G": green}).write("t.exr")


def test_motion_vectors_are_no_st_map(rng):
    for vectors in (PIXELS * 0 + [5, -3], PIXELS * 0 + 0.25, smooth(rng, PIXELS.shape, 30), PIXELS):
        save_exr(vectors)
        with pytest.raises(WarpError, match=",flow"):
            bound("t.exr", PHOTO)
        np.testing.assert_allclose(pulled("t.exr,flow", PHOTO), PIXELS + vectors, atol=1e-4)
    on_background = np.where(np.abs(FROM_CENTRE).max(axis=-1, keepdims=True) < 15, PIXELS / SIZE, 0)
    for st_map in (PIXELS / SIZE, 1.4 * FROM_CENTRE / SIZE + 0.5, on_background):
        save_exr(st_map)
        assert bound("t.exr", PHOTO).conventions == ("stmap",)


def test_a_matrix_for_row_vectors_is_no_homography():
    rows = np.array([[0.98, 0.17, 0], [-0.17, 0.98, 0], [20, 0.5, 1]])
    assert advice(rows) == ",transpose"
    np.testing.assert_allclose(pulled("t.npy,transpose", PHOTO), cv2.transform(PIXELS, rows.T[:2]), atol=1e-9)
    np.testing.assert_allclose(pulled("t.npy,map", PHOTO), cv2.perspectiveTransform(PIXELS, rows), atol=1e-9)
    tilt = np.array([[1, 0, 0], [0, 1, 0], [0.02, 0.01, 1]])
    np.save("t.npy", tilt)
    np.testing.assert_allclose(pulled("t.npy", PHOTO), cv2.perspectiveTransform(PIXELS, tilt), atol=1e-9)


def test_an_mni_xfm_needs_its_direction():
    Path("t.xfm").write_text(
        "MNI Transform File\n\nTransform_Type = Linear;\nLinear_Transform =\n1 0 0 5\n0 1 0 0\n0 0 1 0;\n"
    )
    scan = volume((3, 3, 3), np.eye(4))
    for text in ("t.xfm", "t.xfm,ras"):
        with pytest.raises(WarpError, match=",ras,inverse"):
            bound(text, scan)
    assert pulled("t.xfm,ras,inverse", scan)[0, 0, 0].tolist() == [-5, 0, 0]
    assert pulled("t.xfm,ras,plain", scan)[0, 0, 0].tolist() == [5, 0, 0]


@pytest.mark.parametrize("sign", [1, -1])
def test_the_advice_on_a_horizon_keeps_the_road(sign):
    road = np.array([[8.0, 0, 12], [0, 8, 5], [0, 0, 1]]) @ [[1, 0, -12], [0, 0, 2], [0, -1, 8]]
    np.save("in.npy", np.ones((16, 24), np.float32))
    np.savetxt("h.txt", sign * road)
    if "negate" in succeeds("in.npy", "-t", "h.txt,inverse", "-o", "out.npy").stderr:
        np.savetxt("h.txt", -sign * road)
    succeeds("in.npy", "-t", "h.txt,inverse,front", "-o", "out.npy")
    assert np.load("out.npy")[6:].any()
    assert not np.load("out.npy")[:5].any()


def test_an_x5_file_is_named():
    h5py = pytest.importorskip("h5py")
    with h5py.File("t.x5", "w") as file:
        file.attrs["Format"] = "X5"
        file["TransformGroup/0/Transform"] = np.eye(4)
    assert "this is X5" in refused("field", "invert", "t.x5", "-o", "out.txt")
