"""B-splines and coarse fields, point by point and by rows, against SimpleITK and SciPy."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import map_coordinates

from support.reference_chain import apply_field, apply_matrix, grid_points
from support.routes import at_pixels, map_points
from support.transforms import oblique
from warpcli.backends.cpu import CPU
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Field
from warpcli.geometry.steps.spline import Spline
from warpcli.ops.chains.route import Route
from warpcli.ops.chains.rows import RowVectors
from warpcli.ops.sampling.regions import ByRegion


def finer(grid, rng, order):
    """A grid with parallel axes in that order and either sense, which reaches past `grid` on every side."""
    steps = rng.uniform(0.7, 1, grid.ndim) * {2: 0.06, 3: 0.35}[grid.ndim] * rng.choice([-1, 1], grid.ndim)
    size = np.ceil((np.array(grid.size)[list(order)] + 5) / abs(steps)).astype(int)
    linear = np.eye(grid.ndim)[:, list(order)] * steps
    shift = np.subtract(grid.size, 1) / 2 - linear @ (size - 1) / 2
    return Grid(tuple(size.tolist()), grid.affine @ homogeneous(linear, shift))


def is_by_rows(step, grid):
    return isinstance(Route.from_grid(CPU, grid).through((step,)).stages[0], RowVectors)


def itk_spline(rng, ndim, order):
    peer = sitk.BSplineTransform(ndim, order)
    peer.SetTransformDomainMeshSize([3, 2, 4][:ndim])
    peer.SetTransformDomainPhysicalDimensions([20, 17, 30][:ndim])
    turn = np.linalg.qr(rng.normal(size=(ndim, ndim)))[0]
    peer.SetTransformDomainDirection(turn.ravel().tolist())
    peer.SetParameters(rng.normal(0, 0.5, peer.GetNumberOfParameters()).tolist())
    knots = peer.GetCoefficientImages()
    grid = Grid(knots[0].GetSize(), homogeneous(turn * knots[0].GetSpacing(), knots[0].GetOrigin()))
    values = np.stack([sitk.GetArrayFromImage(part) for part in knots], axis=-1)
    return peer, Spline(values, grid, np.eye(ndim + 1), np.eye(ndim), edge="domain", order=order)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_spline_matches_itk_inside_and_beyond_its_domain(rng, ndim, order):
    peer, spline = itk_spline(rng, ndim, order)
    grid = finer(spline.grid, rng, rng.permutation(ndim))
    some = rng.choice(np.prod(grid.size), 500)
    points = grid_points(grid)[some]
    expected = np.array([peer.TransformPoint(point) for point in points.tolist()])
    assert 5 < (expected != points).any(axis=1).sum() < 495
    assert is_by_rows(spline, grid)
    np.testing.assert_allclose(at_pixels((spline,), grid)[some], expected, atol=1e-5)
    np.testing.assert_allclose(map_points(CPU, (spline,), points), expected, atol=1e-5)


@pytest.mark.parametrize("order", [2, 3])
def test_a_spline_is_undone_within_its_domain(rng, order):
    _, spline = itk_spline(rng, 3, order)
    points = apply_matrix(spline.grid.affine, rng.uniform(1.3, np.subtract(spline.grid.size, 2.3), (300, 3)))
    back = map_points(CPU, (spline, spline.inverse()), points)
    np.testing.assert_allclose(back, points, atol=2e-3)


@pytest.mark.parametrize(("edge", "mode"), [("fade", "grid-constant"), ("repeat", "nearest")])
def test_the_other_edges_match_scipy(rng, edge, mode):
    values = rng.normal(size=(5, 6, 2))
    spline = Spline(values, Grid.of_pixels((6, 5)), np.eye(3), np.eye(2), edge=edge)
    grid = finer(spline.grid, rng, (1, 0))
    points = grid_points(grid)
    padded = np.pad(values, [(8, 8), (8, 8), (0, 0)], "edge" if edge == "repeat" else "constant")
    moves = [map_coordinates(padded[..., k], points.T[::-1] + 8, prefilter=False, mode=mode) for k in (0, 1)]
    np.testing.assert_allclose(at_pixels((spline,), grid), points + np.transpose(moves), atol=1e-6)
    np.testing.assert_allclose(map_points(CPU, (spline,), points), points + np.transpose(moves), atol=1e-6)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_coarse_field_by_rows_is_the_field_point_by_point(seed, absolute):
    rng = np.random.default_rng(seed)
    size = [(5, 4, 6), (1, 5, 4)][seed % 2]
    values = rng.normal(size=(*size[::-1], 3)).astype(np.float32)
    values[1, 1, 0] = np.nan
    field = Field(values, Grid(size, oblique(rng, size)), homogeneous(np.eye(3) * (not absolute)), np.eye(3))
    grid = finer(field.grid, rng, rng.permutation(3))
    assert is_by_rows(field, grid)
    found = at_pixels((field,), grid)
    np.testing.assert_allclose(found, apply_field(field, grid_points(grid)), atol=1e-5)
    by_region = field.with_arrays(lambda pixels: ByRegion(pixels, 1000))
    np.testing.assert_array_equal(at_pixels((by_region,), grid), found)


def test_a_turned_field_is_not_read_by_rows(rng):
    field = Field(np.zeros((4, 4, 2)), Grid((4, 4), homogeneous([[80, 0.1], [0, 80]])), np.eye(3), np.eye(2))
    assert not is_by_rows(field, Grid.of_pixels((300, 300)))
