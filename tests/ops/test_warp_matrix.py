import cv2
import numpy as np
import pytest
from scipy.ndimage import affine_transform

from warpcli import WarpError, warp_matrix

PULL = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def test_pictures_match_opencv(rng):
    image = rng.random((30, 40, 3), np.float32)
    affine = cv2.getRotationMatrix2D((20, 15), 30, 0.9)
    expected = cv2.warpAffine(image, affine, (50, 20), flags=PULL, borderValue=(1, 2, 3))
    np.testing.assert_allclose(warp_matrix(image, affine, (20, 50), fill=(1, 2, 3)), expected, atol=1e-4)
    homography = np.r_[affine, [[0.002, -0.004, 1]]]
    expected = cv2.warpPerspective(image, homography, (40, 30), flags=PULL, borderMode=cv2.BORDER_REPLICATE)
    np.testing.assert_allclose(warp_matrix(image, homography, padding="border"), expected, atol=1e-4)


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_coords_match_scipy(rng, ndim):
    image = rng.random((7, 9, 11)[:ndim])
    matrix = np.eye(ndim, ndim + 1) + rng.normal(0, 0.3, (ndim, ndim + 1))
    expected = affine_transform(image, matrix, output_shape=(8, 6, 5)[:ndim], order=1, mode="grid-constant")
    np.testing.assert_allclose(warp_matrix(image, matrix, expected.shape, convention="coords"), expected, atol=1e-12)


def test_out_gives_the_shape_and_type_and_may_be_the_image():
    image = np.array([[10, 20, 31]], np.uint8)
    shift = [[1, 0, 0.5], [0, 1, 0]]
    out = np.empty((1, 2), np.float32)
    assert warp_matrix(image, shift, out=out) is out
    assert out.tolist() == [[15, 25.5]]
    assert warp_matrix(image, [[1, 0, -1], [0, 1, 0]], out=image).tolist() == [[0, 10, 20]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"matrix": np.ones((3, 2))}, "2x3 or 3x3"),
        ({"matrix": np.full((2, 3), np.nan)}, "finite"),
        ({"matrix": np.eye(4)}, "3 axes"),
        ({"shape": (4,)}, "2 whole numbers"),
        ({"shape": (4.5, 3)}, "whole numbers"),
        ({"shape": (4, 10**12)}, "up to"),
        ({"shape": (2, 2), "out": np.empty((3, 3))}, "out's is"),
        ({"convention": "flow"}, "Unknown convention"),
        ({"fill": (1, 2)}, "2 values"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(WarpError, match=cause):
        warp_matrix(np.zeros((4, 5)), **{"matrix": np.eye(3), **arguments})


@pytest.mark.parametrize("mode", ["linear", "cubic", "bspline"])
def test_antialiasing_changes_nothing_where_nothing_shrinks(rng, mode):
    image, matrix = rng.random((20, 30, 3)), [[0.5, 0, 1], [0, 1, 0.25]]
    assert (warp_matrix(image, matrix, mode=mode, antialias=True) == warp_matrix(image, matrix, mode=mode)).all()
