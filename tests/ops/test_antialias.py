"""Antialiasing, against means and votes that are written out sample by sample."""

from itertools import permutations, product

import cv2
import numpy as np
import PIL.Image
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from warpcli import resample, warp_matrix
from warpcli.ops.antialias import blocks, points
from warpcli.ops.sampling.source import Source

STRONG = np.array([[1.3, 0.9, -20], [0, 2.6, -10], [0, -0.0046, 1]])


def pulled(matrix, points):
    found = matrix @ np.r_[points, np.ones((1, points.shape[1]))]
    return found[:-1] / found[-1]


def by_definition(image, matrix, shape):
    result = np.empty(shape)
    for index in np.ndindex(shape):
        centre = np.array(index[::-1], float)[:, None]
        counts = []
        for axis, size in enumerate(shape[::-1]):
            moves = [move for move in (-1, 1) if 0 <= centre[axis, 0] + move < size]
            ends = pulled(matrix, centre + np.outer(np.eye(len(shape))[axis], moves))
            counts.append(int(np.ceil(0.999 * np.linalg.norm(ends - pulled(matrix, centre), axis=0).min())))
        offsets = np.array(list(product(*[(np.arange(k) + 0.5) / k - 0.5 for k in counts]))).T
        result[index] = map_coordinates(image, pulled(matrix, centre + offsets)[::-1], order=1, mode="nearest").mean()
    return result


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_each_pixel_is_the_mean_of_its_own_samples(ndim, seed):
    rng = np.random.default_rng(seed)
    image = rng.random((24,) * ndim)
    matrix = np.eye(ndim + 1)
    matrix[:-1] = np.c_[np.diag(rng.uniform(0.6, 3, ndim)) + rng.normal(0, 0.3, (ndim, ndim)), rng.normal(0, 1, ndim)]
    matrix[-1, :-1] = rng.uniform(-0.025, 0.025, ndim) * seed
    shape = (5, 4, 6)[:ndim]
    found = warp_matrix(image, matrix, shape, padding="border", antialias=True)
    np.testing.assert_allclose(found, by_definition(image, matrix, shape), atol=1e-9)


def test_text_under_a_strong_homography_is_close_to_a_finely_sampled_truth():
    page = np.full((1000, 1000), 255, np.uint8)
    for row in range(18, 1000, 16):
        cv2.putText(page, "The quick brown fox jumps over the lazy dog 0123456789 " * 3, (0, row), 0, 0.45, 0)
    finer = STRONG @ [[1 / 12, 0, -11 / 24], [0, 1 / 12, -11 / 24], [0, 0, 1]]
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    truth = cv2.warpPerspective(page.astype(np.float32), finer, (2400, 1560), flags=flags, borderValue=255)
    truth = truth.reshape(130, 12, 200, 12).mean(axis=(1, 3))

    def psnr(**options):
        return 10 * np.log10(
            255**2 / np.mean((warp_matrix(page, STRONG, (130, 200), fill=255, **options) - truth) ** 2)
        )

    assert psnr(antialias=True) > 38
    assert psnr() < 20


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic", "bspline", "label", "lanczos"])
def test_what_is_not_shrunk_is_unchanged(rng, mode):
    image = rng.integers(0, 255, (20, 30, 3), np.uint8)
    turn = cv2.getRotationMatrix2D((15, 10), 33, 1)
    plain = warp_matrix(image, turn, mode=mode)
    np.testing.assert_array_equal(warp_matrix(image, turn, mode=mode, antialias=True), plain)


def test_labels_take_the_majority_and_of_equals_the_smallest(rng):
    labels = rng.choice([3, 2**40, 7], (24, 36))
    found = warp_matrix(labels, [[4, 0, 1.5], [0, 4, 1.5]], (6, 9), mode="label", antialias=True)
    for index in np.ndindex(found.shape):
        values, counts = np.unique(labels.reshape(6, 4, 9, 4)[index[0], :, index[1]], return_counts=True)
        assert found[index] == values[counts.argmax()]


def test_no_bit_depends_on_the_tiles(rng, monkeypatch):
    image = rng.random((300, 300), np.float32)
    whole = warp_matrix(image, STRONG, (60, 50), antialias=True)
    monkeypatch.setattr(points, "_SAMPLES_A_TILE", 16 * 37)
    np.testing.assert_array_equal(warp_matrix(image, STRONG, (60, 50), antialias=True), whole)


@pytest.mark.parametrize("seed", range(36))
def test_blocks_of_a_finer_grid_give_what_listed_samples_do(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    image = gaussian_filter(rng.random((70, 90, 2)), (2, 2, 0))
    mode = ["linear", "label", "cubic"][seed % 3]
    image = np.rint(20 * image) if mode == "label" else image
    flow = 30 * gaussian_filter(rng.normal(size=(70, 90, 2)), (6, 6, 0))
    flow[rng.random((70, 90)) < 0.01] = np.nan
    turn = [f"rotate:{rng.uniform(0, 360)}", "quad:3,-5,95,8,80,60,-4,75", flow][seed // 12]
    flags = {"size": "37%", "mode": mode, "padding": ["fov", "zeros", "wrap", "fov"][seed % 4], "fill": 0.3}
    found = resample(image, turn, **flags)
    monkeypatch.setattr(blocks, "_FINE_PIXELS", 100)
    np.testing.assert_array_equal(resample(image, turn, **flags), found)
    monkeypatch.setattr(blocks, "ByBlocks", points.ByPoints)
    np.testing.assert_allclose(resample(image, turn, **flags), found, atol=1e-6)


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("steps", [(0.7, -0.4, 0.9), (2.5, 1.6, -0.8)])
def test_a_volume_s_axes_can_change_places_while_it_is_resized(rng, order, steps):
    image = rng.random((14, 15, 16))
    matrix = np.eye(4)
    matrix[:3, :3] = np.diag(steps)[:, order]
    matrix[:3, 3] = np.where(np.array(steps) < 0, 11.2, -0.7)
    found = warp_matrix(image, matrix, (8, 9, 10), padding="border", antialias=True)
    np.testing.assert_allclose(found, by_definition(image, matrix, (8, 9, 10)), atol=1e-9)


@pytest.fixture
def samples(monkeypatch):
    counted, real = [], Source.sample_into

    def counting(source, positions, pixels):
        counted.append(np.prod(positions.shape))
        real(source, positions, pixels)

    monkeypatch.setattr(Source, "sample_into", counting)
    return counted


@pytest.mark.parametrize(("factor", "shape"), [(100, (6, 9)), (300, (2, 3)), (100, (200, 200))])
def test_a_great_reduction_is_the_mean_of_its_block_and_takes_about_one_pass(rng, samples, factor, shape):
    image = rng.random((600, 900))
    shift = (factor - 1) / 2
    found = warp_matrix(image, [[factor, 0, shift], [0, factor, shift]], shape, antialias=True)
    means = image.reshape(600 // factor, factor, -1, factor).mean(axis=(1, 3))
    np.testing.assert_allclose(found[: len(means), : means.shape[1]], means)
    assert sum(samples) < 2 * image.size


@pytest.mark.parametrize("matrix", [np.diag([1e6, 1e6, 1]), [[1, 0, 0], [0, 1, 0], [0, -0.05, 1]]])
def test_the_cost_is_bounded_where_the_image_repeats_without_end(samples, matrix):
    found = warp_matrix(np.full((40, 40), 7.0), matrix, padding="wrap", fill=7, antialias=True)
    np.testing.assert_allclose(found, 7)
    assert sum(samples) < 80 * found.size


@pytest.mark.parametrize("mode", ["linear", "cubic", "lanczos", "bspline"])
@pytest.mark.parametrize("turn", ["rotate:17", "rotate:90"])
def test_what_is_transparent_never_tints_a_shrunk_picture(mode, turn):
    logo = np.zeros((80, 80, 4), np.uint8)
    logo[np.add(*np.indices((80, 80))) % 14 < 3] = 200, 100, 50, 255
    found = resample(PIL.Image.fromarray(logo), turn, size="40%", mode=mode)
    assert np.abs(found[found[..., 3] > 8][:, :3] - [200, 100, 50]).max() <= 1


def test_a_gap_spoils_the_same_results_in_narrow_and_wide_parts(rng):
    image = np.where(rng.random((30, 30)) < 0.02, np.nan, rng.random((30, 30))).astype(np.float32)
    matrix = [[30 / 70, 0, (30 / 70 - 1) / 2], [0, 30 / 70, (30 / 70 - 1) / 2]]
    wide, narrow = (warp_matrix(image, matrix, (70, width), mode="cubic") for width in (70, 7))
    np.testing.assert_array_equal(wide[:, :7], narrow)
