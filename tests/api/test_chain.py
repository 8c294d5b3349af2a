"""A bound chain: its points, fields, masks and inverse, and using it again."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from support.cli import succeeds
from support.transforms import oblique, smooth
from warpcli import Transform, WarpError, bind, resample

pytestmark = pytest.mark.usefixtures("here")
LPS = np.array([-1, -1, 1])


@pytest.fixture
def photo(rng):
    return rng.integers(0, 255, (40, 50, 3), np.uint8)


@pytest.fixture
def flow(rng):
    return smooth(rng, (40, 50, 2), 6)


@pytest.mark.parametrize("flags", [{}, {"size": "fit"}, {"size": "150%"}])
def test_keypoints_follow_the_picture(flow, flags):
    y, x = np.indices((40, 50))
    spot = np.exp(-((x - 30.3) ** 2 + (y - 14.6) ** 2) / 2)
    chain = bind([0.05 * flow, "rotate:12"], spot, **flags)
    moved = resample(spot, chain)
    centre = [np.average(along, weights=moved) for along in np.indices(moved.shape)[::-1]]
    np.testing.assert_allclose(chain.to_output([30.3, 14.6]), centre, atol=0.05)
    np.testing.assert_allclose(chain.to_input(chain.to_output([[[30.3, 14.6]]])), [[[30.3, 14.6]]], atol=1e-3)


def test_points_on_scans_are_ras_millimetres(rng):
    image = nibabel.Nifti1Image(np.zeros((9, 8, 7), "f4"), oblique(rng, (9, 8, 7)))
    transform = sitk.Euler3DTransform((1, 2, 0), 0.1, -0.2, 0.15, (1, -1, 0.5))
    points = rng.normal(size=(5, 3))
    expected = [transform.TransformPoint(point) for point in (points * LPS).tolist()] * LPS
    for chain in (bind(transform, image), bind(transform)):
        np.testing.assert_allclose(chain.to_input(points), expected)
        np.testing.assert_allclose(chain.inverse().to_input(expected), points)
        np.testing.assert_allclose(nibabel.affines.apply_affine(chain.matrix, points), expected)


def test_the_matrix_is_opencvs(photo, flow):
    forward = cv2.getRotationMatrix2D((24.5, 19.5), 12, 1)
    np.testing.assert_allclose(bind("rotate:12", photo).inverse().matrix[:2], forward, atol=1e-12)
    assert bind(flow, photo).matrix is None


def test_field_jacobian_mask_and_file_are_the_commands(photo, flow):
    np.save("photo.npy", photo)
    np.save("flow.npy", flow)
    words = "-t", "flow.npy", "-t", "rotate:12"
    succeeds("field", "compose", *words, "-i", "photo.npy", "--to", "grid", "-o", "grid.npy")
    succeeds("field", "jacobian", *words, "-i", "photo.npy", "-o", "jacobian.npy")
    succeeds("photo.npy", *words, "--mask", "mask.npy")
    chain = bind([flow, "rotate:12"], photo)
    chain.save("saved.npy", "grid")
    np.testing.assert_array_equal(chain.field("grid"), np.load("grid.npy"))
    np.testing.assert_array_equal(np.load("saved.npy"), np.load("grid.npy"))
    np.testing.assert_array_equal(chain.jacobian(), np.load("jacobian.npy"))
    np.testing.assert_array_equal(chain.mask(), np.load("mask.npy") > 0)


@pytest.mark.parametrize("convention", [None, "coords", "itk", "ras", "fsl"])
def test_a_scans_field_goes_back_in(rng, convention):
    image = nibabel.Nifti1Image(smooth(rng, (9, 8, 7, 1), 9)[..., 0], oblique(rng, (9, 8, 7)))
    chain = bind(sitk.Euler3DTransform((0, 0, 0), 0.1, -0.2, 0.15), image, padding="border")
    field = chain.field(convention)
    assert field.shape == (*chain.mask().shape, 3) == (9, 8, 7, 3)
    found = resample(image, Transform(field, convention), image, padding="border")
    np.testing.assert_allclose(found.dataobj, resample(image, chain).dataobj, atol=1e-4)


@pytest.mark.parametrize("flags", [{}, {"mode": "cubic"}, {"mode": "nearest"}, {"fill": "min"}, {"antialias": True}])
def test_each_further_use_gives_the_bits_of_a_fresh_job(rng, flow, flags):
    chain = bind([flow, "rotate:12"], np.zeros((40, 50)), padding="fov")
    holed = np.where(rng.random((40, 50)) < 0.1, np.nan, 1 + rng.random((40, 50)))
    images = [rng.integers(9, 255, (40, 50, 3), np.uint8), rng.random((40, 50)), holed, rng.random((3, 40, 50))]
    for image in [*images, *(image[::-1] for image in images)]:
        expected = resample(image, [flow, "rotate:12"], padding="fov", **flags)
        np.testing.assert_array_equal(resample(image, chain, **flags), expected, strict=True)


def test_positions_are_worked_out_once(photo):
    calls = []

    def shifted(points):
        calls.append(len(points))
        return points + 0.5

    chain = bind(shifted, photo)
    for _ in range(3):
        resample(photo, chain)
    calls.clear()
    resample(photo, chain)
    resample(photo.astype("f4"), chain, mode="cubic")
    assert not calls


def test_it_is_pickled_shared_by_threads_and_safe_from_later_changes(photo, flow):
    expected = resample(photo, [flow, "rotate:12"])
    np.save("flow.npy", flow)
    chains = [bind([flow, "rotate:12"], photo), bind(["flow.npy", "rotate:12"], photo)]
    flow[...] = 0
    np.lib.format.open_memmap("flow.npy", "r+")[...] = 0
    with ThreadPoolExecutor(4) as pool:
        for chain in [*chains, *pickle.loads(pickle.dumps(chains))]:
            for found in pool.map(resample, [photo] * 8, [chain] * 8):
                np.testing.assert_array_equal(found, expected)
    with pytest.raises(WarpError, match="replace the input"):
        chains[1].save("flow.npy")


def test_a_chain_is_a_transform_of_another(photo, flow):
    inner = bind([flow, "rotate:12"], photo)
    expected = resample(photo, ["shift:2,1", flow, "rotate:12"])
    np.testing.assert_array_equal(resample(photo, ["shift:2,1", inner]), expected)
    turn = bind("rotate:90", photo, size="fit")
    np.testing.assert_array_equal(resample(resample(photo, turn), turn.inverse()), photo)
    np.testing.assert_array_equal(resample(resample(photo, turn), Transform(turn, inverse=True)), photo)


def test_a_picture_of_another_size_is_refused_but_a_scan_on_another_grid_is_not(rng, photo):
    with pytest.raises(WarpError, match=r"25x40.*bound to 50x40"):
        resample(photo[:, :25], bind("rotate:12", photo))
    first, second = (nibabel.Nifti1Image(rng.random(size), oblique(rng, size)) for size in [(9, 8, 7), (6, 7, 8)])
    shift = sitk.TranslationTransform(3, (1, 2, 0.5))
    np.testing.assert_array_equal(resample(second, bind(shift, first)).dataobj, resample(second, shift, first).dataobj)


def test_a_second_call_through_a_chain_rounds_labels_as_the_first_does():
    values = 3 * np.random.default_rng(0).random((9, 8), np.float32)
    chain = bind("rotate:12", values.shape)
    expected = np.rint(resample(values, "rotate:12", mode="label"))
    for _ in range(2):
        np.testing.assert_array_equal(resample(values, chain, mode="label", dtype="uint8"), expected)


def test_bound_chains_fit_each_other_and_a_reference(rng):
    image = rng.random((60, 80))
    crop = bind("crop:20,10,40,30", image)
    inner = bind("crop:5,4,20,20", resample(image, crop))
    np.testing.assert_array_equal(resample(image, [inner, crop], (20, 20)), image[14:34, 25:45])
    np.testing.assert_allclose(bind([inner, crop]).to_input([[0, 0]]), [[25, 14]])
    with pytest.raises(WarpError, match="bound to 80x60, but the next transform gives 40x30"):
        resample(image, [bind("rotate:180", image), crop])
