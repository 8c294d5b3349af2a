"""The inverse of dense fields, against closed forms and an evaluator that shares no code with ours."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from support import reference_chain
from support.routes import at_pixels, map_points
from support.transforms import oblique, pixel_indices
from warpcli.backends.cpu import CPU
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine, Field, InverseField
from warpcli.geometry.steps.spline import Spline
from warpcli.geometry.tiles import tiles, whole
from warpcli.ops.chains.route import Route, coordinates
from warpcli.threads import thread_limit


def flow(values, absolute=False):
    ndim = values.shape[-1]
    return Field(values, Grid.of_pixels(values.shape[-2::-1]), homogeneous(np.eye(ndim) * (not absolute)), np.eye(ndim))


def inverse_at_pixels(field):
    route = Route.from_grid(CPU, field.grid).through((InverseField(field),))
    return np.moveaxis(coordinates(CPU, route.tile(whole(field.grid.shape))), 0, -1)


def swirl(points, angle, centre=100, radius=35):
    """Turns each circle about the centre, so its inverse is the swirl by the opposite angle."""
    z = (points - centre) @ [1, 1j]
    z = z * np.exp(1j * angle * np.exp(-((abs(z) / radius) ** 2)))
    return np.stack([z.real, z.imag], axis=-1) + centre


@pytest.mark.parametrize("angle", [0.5, 4])
def test_inverse_of_a_swirl_is_the_opposite_swirl(angle):
    pixels = pixel_indices(201, 201)
    field = flow(swirl(pixels, angle) - pixels)
    found = inverse_at_pixels(field)
    assert np.abs(found - swirl(pixels, -angle)).max() < 0.05 * angle  # the field only samples the swirl
    points = pixels.reshape(-1, 2)
    assert np.abs(reference_chain.apply_field(field, found.reshape(-1, 2)) - points).max() < 1e-3


@pytest.mark.parametrize("ndim", [1, 2, 3])
@pytest.mark.parametrize("stretch", [0.4, 3.5, 20])
def test_a_scaling_inverts_however_strong(ndim, stretch):
    pixels = pixel_indices(*[21] * ndim)
    found = inverse_at_pixels(flow((stretch - 1) * (pixels - 10)))
    expected = 10 + (pixels - 10) / stretch
    reached = ((expected >= 0) & (expected <= 20)).all(axis=-1)
    np.testing.assert_allclose(found[reached], expected[reached], atol=1e-3)
    assert np.isnan(found[(np.abs(expected - 10) > 12).any(axis=-1)]).all()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int16"])
def test_a_whole_shift_inverts_exactly_and_marks_what_nothing_reaches(dtype):
    found = inverse_at_pixels(flow(np.tile(np.array([3, -2], dtype), (9, 12, 1))))
    expected = pixel_indices(12, 9) - [3, -2]
    expected[:, :3] = expected[-2:] = np.nan
    np.testing.assert_array_equal(found, expected)


def test_unknown_vectors_leave_a_hole_of_their_own_size():
    values = np.tile([2.0, 1.0], (20, 20, 1))
    values[8:12, 8:12] = np.nan
    unknown = np.isnan(inverse_at_pixels(flow(values))[..., 0])
    expected = np.zeros((20, 20), bool)
    expected[:1] = expected[:, :2] = expected[9:13, 10:14] = True
    np.testing.assert_array_equal(unknown, expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_field_with_nothing_usable_has_no_inverse(value):
    assert np.isnan(inverse_at_pixels(flow(np.full((5, 6, 2), value, np.float32)))).all()


def test_beyond_its_grid_a_displacement_is_zero_and_a_position_unknown():
    far = np.array([[50.0, -30.0], [np.nan, 1.0]])
    np.testing.assert_array_equal(map_points(CPU, (InverseField(flow(np.ones((5, 6, 2)))),), far)[0], far[0])
    assert np.isnan(map_points(CPU, (InverseField(flow(pixel_indices(6, 5), absolute=True)),), far)).all()


def test_a_polar_map_inverts_to_radius_and_angle(rng):
    radius, angle = np.moveaxis(pixel_indices(60, 400) * [1, 0.015] + [5, 0], -1, 0)
    field = flow(np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1), absolute=True)
    points = rng.uniform(0.1, [58.9, 398.9], (2000, 2))
    z = (points[:, 0] + 5) * np.exp(0.015j * points[:, 1])
    np.testing.assert_allclose(map_points(CPU, (InverseField(field),), np.c_[z.real, z.imag]), points, atol=5e-3)


def test_slopes_that_jump_a_hundredfold_from_cell_to_cell(rng):
    steps = rng.choice([0.05, 5], (2, 80)).cumsum(axis=1)
    field = flow(np.stack(np.meshgrid(*steps), axis=-1), absolute=True)
    targets = rng.uniform(steps[:, 0], steps[:, -1], (5000, 2))
    expected = np.stack([np.interp(targets[:, axis], steps[axis], np.arange(80)) for axis in (0, 1)], axis=1)
    np.testing.assert_allclose(map_points(CPU, (InverseField(field),), targets), expected, atol=0.01)


@pytest.mark.parametrize("kind", [Field, Spline])
@pytest.mark.parametrize("seed", range(3))
def test_any_field_in_a_chain_is_undone(seed, kind):
    rng, size = np.random.default_rng(seed), (14, 17, 12)
    grid, matrix = Grid(size, oblique(rng, size)), oblique(rng, (1, 1, 1))
    values = gaussian_filter(rng.normal(size=(*grid.shape, 3)), (2, 2, 2, 0)).astype(np.float32) * 8
    field = kind(values, grid, matrix, matrix[:3, :3])
    points = reference_chain.apply_matrix(grid.affine, rng.uniform(1, np.subtract(size, 2), (500, 3)))
    moved = reference_chain.map_points((field, Affine(matrix)), points)
    found = map_points(CPU, (Affine(np.linalg.inv(matrix)), InverseField(field)), moved)
    np.testing.assert_allclose(found, points, atol=2e-3)


def test_a_spline_is_inverted_as_it_fades_out_beyond_its_knots(rng):
    field = Spline(np.full((6, 7, 2), 0.4), Grid.of_pixels((7, 6)), np.eye(3), np.eye(2))
    points = rng.uniform(-4, 10, (2000, 2))
    found = map_points(CPU, (InverseField(field),), map_points(CPU, (field,), points))
    np.testing.assert_allclose(found, points, atol=2e-3)


def test_a_far_turn_is_not_solved_on_the_rim():
    pixels = pixel_indices(31, 31)
    z = ((pixels - 15) @ [1, 1j])[..., None] * np.exp([2.6j, -2.6j])
    turned, expected = np.moveaxis(np.stack([z.real, z.imag], axis=-1), 2, 0) + 15
    inside = (np.abs(expected - 15) < 15).all(axis=-1)
    np.testing.assert_allclose(inverse_at_pixels(flow(turned - pixels))[inside], expected[inside], atol=1e-3)


def test_a_folded_field_gives_one_true_solution_whatever_the_tiles_and_threads(rng):
    field = flow(gaussian_filter(rng.normal(size=(40, 50, 2)), (2, 2, 0)) * 25)
    found, pieces = inverse_at_pixels(field), np.empty((2, 40, 50))
    with thread_limit(1):
        route = Route.from_grid(CPU, field.grid).through((InverseField(field),))
    for box in tiles((40, 50), 350):
        pieces[:, *box] = coordinates(CPU, route.tile(box))
    np.testing.assert_array_equal(np.moveaxis(pieces, 0, -1), found)
    known = ~np.isnan(found[..., 0])
    assert known.mean() > 0.8
    np.testing.assert_allclose(
        reference_chain.apply_field(field, found[known]), pixel_indices(50, 40)[known], atol=3e-3
    )


def test_routes_that_go_on_from_one_share_a_steps_first_guesses():
    step = InverseField(flow(np.ones((5, 6, 2))))
    start = Route.from_grid(CPU, step.field.grid)
    first, second = (start.through((Affine(np.eye(3) * scale), step)).stages[-1] for scale in (1, 2))
    assert first is second


@pytest.mark.parametrize("roughness", [0.3, 3])  # the second folds
def test_a_large_field_is_undone_to_the_same_tolerance_in_any_tiles(rng, roughness):
    size = (30, 27, 26)
    grid, matrix = Grid(size, oblique(rng, size)), oblique(rng, (1, 1, 1))
    values = gaussian_filter(rng.normal(size=(*grid.shape, 3)), (3, 3, 3, 0)).astype(np.float32) * 30 * roughness
    values[10:12, 10:12, 10:12] = np.nan
    field = Field(values, grid, matrix, matrix[:3, :3])
    found = at_pixels((Affine(matrix), InverseField(field)), grid)
    known = ~np.isnan(found[:, 0])
    assert known.mean() > 0.8
    back = reference_chain.map_points((field, Affine(np.linalg.inv(matrix))), found[known])
    np.testing.assert_allclose(back, reference_chain.grid_points(grid)[known], atol=2e-3)


def test_a_large_whole_shift_inverts_exactly():
    found = inverse_at_pixels(flow(np.tile(np.float32([3, -2]), (150, 131, 1))))
    expected = pixel_indices(131, 150) - [3, -2]
    expected[:, :3] = expected[-2:] = np.nan
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("shape", [(301, 402), (70, 81, 90)])
def test_a_few_points_get_the_bits_that_they_get_among_many(rng, shape):
    values = 60 * gaussian_filter(rng.normal(size=(*shape, len(shape))), (*[6] * len(shape), 0))
    step = InverseField(flow(values.astype(np.float32)))
    points = rng.uniform(-0.05, 1.05, (20_000, len(shape))) * shape[::-1]
    among_many = map_points(CPU, (step,), points)
    for few in np.split(np.arange(12), 4):
        np.testing.assert_array_equal(map_points(CPU, (step,), points[few]), among_many[few])
