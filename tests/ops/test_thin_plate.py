"""Thin-plate splines, against SciPy's radial basis functions."""

import numpy as np
import pytest
from scipy.interpolate import RBFInterpolator

from support.reference_chain import grid_points
from support.routes import at_pixels, map_points
from warpcli.backends.cpu import CPU
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps.thin_plate import MAX_LANDMARKS, ThinPlate


@pytest.mark.parametrize("stiffness", [0, 3.0])
@pytest.mark.parametrize("count", [4, 45])
@pytest.mark.parametrize(("ndim", "kernel", "sign"), [(2, "thin_plate_spline", 1), (3, "linear", -1)])
def test_it_matches_scipy_and_is_undone(rng, ndim, kernel, sign, count, stiffness):
    starts = rng.uniform(5000, 5400, (count, ndim))
    ends = 1.5 * starts[:, ::-1] + 10 * np.sin(starts / 90)
    step = ThinPlate.fit(starts, ends, sign * stiffness)  # SciPy's linear kernel is -r
    grid = Grid((11,) * ndim, homogeneous(45 * np.eye(ndim), 4980))
    points = grid_points(grid)
    expected = RBFInterpolator(starts, ends, kernel=kernel, degree=1, smoothing=stiffness)(points)
    np.testing.assert_allclose(at_pixels((step,), grid), expected, rtol=0, atol=1e-6)
    np.testing.assert_allclose(map_points(CPU, (step.inverse(),), expected), points, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("starts", "cause"),
    [
        ([[0, 0], [1, 1]], "at least 3"),
        ([[0, 0], [1, 1], [2, 2], [5, 5]], "collinear"),
        ([[0, 0, 1], [1, 0, 1], [0, 1, 1], [5, 5, 1]], "one plane"),
        ([[0, 0], [1, 0], [0, 1], [1, 0]], "2 and 4 are repeated"),
        ([[0, 0], [1, 0], [0, np.inf]], "finite"),
        (np.zeros((MAX_LANDMARKS + 1, 2)), "limit"),
    ],
)
def test_landmarks_that_fix_no_spline_are_refused(starts, cause):
    starts = np.array(starts, float)
    with pytest.raises(WarpError, match=cause):
        ThinPlate.fit(starts, starts)
