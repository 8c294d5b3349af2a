"""Jacobian determinants, against closed forms."""

import numpy as np
import pytest

from support.reference_chain import grid_points
from support.transforms import oblique, pixel_indices
from warpcli.backends.cpu import CPU
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine, Field
from warpcli.geometry.tiles import tiles, whole
from warpcli.ops.chains.route import Route
from warpcli.ops.fields.jacobian import Folds, jacobian_determinants, jacobian_matrices


def determinants(values, grid=None):
    grid = grid or Grid.of_pixels(values.shape[-2::-1])
    field = Field(values.reshape(*grid.shape, grid.ndim), grid, np.eye(grid.ndim + 1), np.eye(grid.ndim))
    return jacobian_determinants(CPU, (field,), grid)


@pytest.mark.parametrize("seed", range(4))
def test_a_quadratic_field_on_an_oblique_grid_is_exact_up_to_its_border(seed):
    rng, size = np.random.default_rng(seed), (7, 35, 18)  # several tiles
    grid = Grid(size, oblique(rng, size))
    points, linear, square = grid_points(grid), rng.normal(0, 0.3, (3, 3)), rng.normal(0, 0.02, (3, 3))
    expected = np.linalg.det(np.eye(3) + linear + 2 * square * points[:, None]).reshape(grid.shape)
    assert expected.min() < 0 < expected.max()
    np.testing.assert_allclose(determinants(points @ linear.T + points**2 @ square.T, grid), expected, atol=1e-5)


@pytest.mark.parametrize("size", [(9,), (2, 2), (5, 1), (4, 3, 1)])
def test_short_axes(size):
    expected = 1.5 ** sum(n > 1 for n in size)
    np.testing.assert_allclose(determinants(0.5 * pixel_indices(*size)), np.full(size[::-1], expected))


def test_a_chain_multiplies_and_a_mirror_is_negative():
    chain = (Affine(homogeneous(np.diag([2.0, 3.0]))), Affine(homogeneous(np.diag([-1.0, 0.5]), 7)))
    values = jacobian_determinants(CPU, chain, Grid.of_pixels((6, 5)))
    assert Folds.of(values) == Folds(folded=30, unknown=0, total=30, minimum=-3, maximum=-3)


def test_unknown_vectors_do_not_spread():
    values = 0.25 * pixel_indices(12, 11)
    values[5, 6] = values[0, 0] = np.nan
    result = determinants(values)
    np.testing.assert_array_equal(result, np.where(np.isnan(values[..., 0]), np.nan, 1.25**2))
    assert Folds.of(result).unknown == 2
    assert Folds.of(determinants(values * np.nan)) == Folds(0, 132, 132, None, None)


def test_a_tear_is_not_a_fold_but_an_overlap_is():
    values = np.zeros((6, 20, 2))
    values[:, 10:, 0] = 30
    assert Folds.of(determinants(values)).folded == 0
    assert Folds.of(determinants(-values)).share == 2 / 20


def test_matrices_are_numpys_differences_in_the_world_whatever_the_tiles(rng):
    grid = Grid((6, 5, 4), oblique(rng, (6, 5, 4)))
    values = rng.normal(size=(*grid.shape, 3))
    route = Route.from_grid(CPU, grid).through((Field(values, grid, np.eye(4), np.eye(3)),))
    found = jacobian_matrices(route, grid, whole(grid.shape))
    by_index = np.stack(np.gradient(values, axis=(2, 1, 0)), axis=-1)
    expected = np.eye(3) + by_index @ np.linalg.inv(grid.affine[:3, :3])
    np.testing.assert_allclose(np.moveaxis(found, (0, 1), (-2, -1)), expected, atol=1e-9)
    for box in tiles(grid.shape, 4):
        np.testing.assert_array_equal(jacobian_matrices(route, grid, box), found[:, :, *box])


def test_matrices_are_one_sided_beside_an_unknown_point_and_plain_across_one_slice():
    grid, values = Grid.of_pixels((7, 6, 1)), 0.5 * pixel_indices(7, 6, 1)
    values[0, 3, 3] = np.nan
    route = Route.from_grid(CPU, grid).through((Field(values, grid, np.eye(4), np.eye(3)),))
    expected = np.diag([1.5, 1.5, 1])[:, :, None, None, None] + 0 * values[..., 0]
    np.testing.assert_array_equal(jacobian_matrices(route, grid, whole(grid.shape)), expected)
