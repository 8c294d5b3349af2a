"""Sums of chains, and stationary velocities."""

import numpy as np
from scipy.linalg import expm

from support.reference_chain import apply_field, apply_matrix, grid_points
from support.routes import at_pixels, map_points
from support.transforms import oblique
from warpcli.backends.cpu import CPU
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine, Field
from warpcli.geometry.steps.combined import Sum, Velocity


def test_a_sum_adds_displacements_and_is_undone(rng):
    grid = Grid((9, 8, 7), oblique(rng, (9, 8, 7)))
    field = Field(rng.normal(0, 0.05, (*grid.shape, 3)), grid, np.eye(4), np.eye(3))
    matrix = homogeneous(np.eye(3) + rng.normal(0, 0.01, (3, 3)), 0.1)
    step = Sum((field,), (Affine(matrix),))
    points = grid_points(grid)
    expected = apply_field(field, points) + apply_matrix(matrix, points) - points
    np.testing.assert_allclose(at_pixels((step,), grid), expected, atol=1e-6)
    np.testing.assert_allclose(map_points(CPU, (step.inverse(),), expected), points, atol=1e-3)
    np.testing.assert_allclose(map_points(CPU, (step.flipped(),), points * [-1, -1, 1]), expected * [-1, -1, 1])


def test_a_linear_velocity_integrates_to_the_matrix_exponential(rng):
    grid = Grid((21, 20, 19), oblique(rng, (21, 20, 19)))
    rate = rng.normal(0, 0.1, (3, 3))
    field = Field((grid_points(grid) @ rate.T).reshape(*grid.shape, 3), grid, np.eye(4), np.eye(3))
    step = Velocity((field,), grid, 10)
    points = rng.uniform(-3, 3, (100, 3))
    np.testing.assert_allclose(map_points(CPU, (step,), points), points @ expm(rate).T, atol=1e-3)
    np.testing.assert_allclose(map_points(CPU, (step.inverse(),), points), points @ expm(-rate).T, atol=1e-3)


def test_a_steady_velocity_stays_steady_only_where_the_edge_repeats():
    grid = Grid.of_pixels((12, 3))
    field = Field(np.tile([2.0, 0.0], (3, 12, 1)), grid, np.eye(3), np.eye(2))
    repeating = at_pixels((Velocity((field,), grid, 1, "border"),), grid) - grid_points(grid)
    with_zeros = at_pixels((Velocity((field,), grid, 1),), grid) - grid_points(grid)
    assert repeating[:12, 0].tolist() == [2] * 12
    assert with_zeros[:12, 0].tolist() == [2] * 11 + [1]
