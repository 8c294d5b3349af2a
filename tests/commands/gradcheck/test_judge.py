"""The judge, on functions whose derivatives are known in closed form."""

import numpy as np
import pytest

from warpcli.commands.gradcheck.sampling.function import GridSetting
from warpcli.commands.gradcheck.sampling.judge import judge, locate, lower_share


def verdict_on(function, positions, size, setting, exact=True):
    def forward(grid):
        return function(*np.moveaxis(grid * setting.scale(size) + np.subtract(size, 1) / 2, -1, 0))

    located = locate(setting.normalise(np.array(positions, float), size).astype(np.float32), size, setting, exact)
    return judge(forward, located, size, setting, [np.full((len(positions), 1), 1e-6)] * 3, 2, exact), located


def test_a_cubic_has_no_truncation_error(rng):
    verdict, located = verdict_on(
        lambda x, y: x**3 * y**2, rng.uniform(0, 4, (50, 2)), (5, 7), GridSetting("cubic", "zeros", False)
    )
    x, y = located.positions.T
    np.testing.assert_allclose(verdict.slope.low.T, [3 * x**2 * y**2, 2 * x**3 * y], atol=1e-8)
    np.testing.assert_allclose(verdict.curvature.low.T, [6 * x * y**2, 6 * x**2 * y, 6 * x**2 * y, 2 * x**3], atol=1e-6)


def test_a_float32_pixel_centre_stays_a_kink_and_a_point_beside_it_does_not():
    arguments = (
        lambda x: np.maximum(x - 2, 3 * (x - 2)),
        [[2], [2 - 1e-5], [2 + 1e-5]],
        (7,),
        GridSetting("linear", "border", False),
    )
    ours, other = (verdict_on(*arguments, exact)[0] for exact in (True, False))
    assert ours.kinks.tolist() == [True, False, False]
    np.testing.assert_allclose(ours.slope.low[:, 0], [2, 1, 3])
    np.testing.assert_allclose([other.slope.low[0, 0], other.slope.high[0, 0]], [1, 3])


@pytest.mark.parametrize(
    ("padding", "align_corners", "shares"),
    [
        ("zeros", False, [0, 0, 0.5, 1, 1]),
        ("border", False, [0.5, 0, 0.5, 1, 0.5]),
        ("reflection", False, [1, 0, 0.5, 1, 0]),
        ("reflection", True, [0.5] * 5),
        ("wrap", False, [0.5] * 5),
    ],
)
def test_the_kink_rule_from_one_pixel_before_to_one_after(padding, align_corners, shares):
    positions = np.arange(-1.0, 4)[:, None]
    assert lower_share(positions, (3,), GridSetting("linear", padding, align_corners))[:, 0].tolist() == shares
