"""A slow float64 evaluator of chains, in NumPy and SciPy. It shares no sampling code with the product.

Points are rows, x first.
"""

from itertools import product

import numpy as np
from scipy.ndimage import map_coordinates

from warpcli.geometry.steps import Affine, AffineSeries, InverseField


def apply_matrix(matrix, points):
    moved = points @ matrix[:, :-1].T + matrix[:, -1]
    return moved[:, :-1] / moved[:, -1:]


def grid_points(grid):
    """The world point of every pixel, in the order of an array shaped `grid.shape`."""
    return apply_matrix(grid.affine, np.indices(grid.shape, dtype=float).reshape(grid.ndim, -1)[::-1].T)


def to_index(grid, points):
    """Positions in a grid's pixels. Those that only rounding keeps from a whole or half pixel are put on it."""
    index = apply_matrix(np.linalg.inv(grid.affine), points)
    halves = np.round(index * 2) / 2
    return np.where(np.abs(index - halves) < 1e-9, halves, index)


def is_inside(size, index):
    return ((index >= -0.5) & (index < np.subtract(size, 0.5))).all(axis=1)


def taps(values, index):
    """Each corner's linear weight and its values, with the edge repeated."""
    last = np.array(values.shape[-2::-1]) - 1
    index = np.clip(np.nan_to_num(index), 0, last)
    low = np.floor(index).astype(int)
    for corner in product((0, 1), repeat=len(last)):
        weight = np.where(corner, index - low, 1 - (index - low)).prod(axis=1, keepdims=True)
        yield weight, values[tuple(np.minimum(low + corner, last).T[::-1])]


def linear(values, index):
    return sum(weight * np.where(weight > 0, tap, 0) for weight, tap in taps(values, index))


def spline(values, index, **options):
    channels = np.moveaxis(values.astype(float), -1, 0)
    return np.stack([map_coordinates(channel, index.T[::-1], order=3, **options) for channel in channels], axis=1)


def label(values, index):
    weights, labels = (np.stack(part) for part in zip(*taps(values, index), strict=True))
    votes = ((labels[:, None] == labels[None]) * weights[None]).sum(axis=1)
    return np.where(votes >= votes.max(axis=0) - 1e-12, labels, labels.max()).min(axis=0)


def apply_field(field, points):
    index, values = to_index(field.grid, points), np.asarray(field.values[...])
    vectors = spline(values, index, prefilter=False, mode="grid-constant") if field.spline else linear(values, index)
    vectors[~is_inside(field.grid.size, index)] = np.nan if field.absolute else 0
    return apply_matrix(field.carry, points) + vectors @ field.gain.T


def invert_field(field, points):
    """Newton's method with finite differences, from the middle of the field. For smooth fields without folds."""
    middle = (field.grid.affine @ field.grid.corners.mean(axis=1))[:-1]
    guess, nudges = np.tile(middle, (len(points), 1)), 1e-5 * np.eye(len(middle))
    for _ in range(30):
        here = apply_field(field, guess)
        slopes = np.stack([(apply_field(field, guess + nudge) - here) / 1e-5 for nudge in nudges], axis=-1)
        guess = guess + np.linalg.solve(slopes, (points - here)[..., None])[..., 0]
    return guess


def map_points(chain, points, frame=0):
    """Where the chain takes world points of the output."""
    points = np.asarray(points, dtype=float)
    for step in chain:
        if isinstance(step, Affine):
            points = apply_matrix(step.matrix, points)
        elif isinstance(step, AffineSeries):
            points = apply_matrix(step.matrices[frame], points)
        elif isinstance(step, InverseField):
            points = invert_field(step.field, points)
        else:
            points = apply_field(step, points)
    return points


def positions(chain, grid, source_grid, frame=0):
    """The input position of each output pixel, shaped (*grid.shape, ndim)."""
    return to_index(source_grid, map_points(chain, grid_points(grid), frame)).reshape(*grid.shape, grid.ndim)


def sample(values, where, mode="linear", padding="fov"):
    """Read `values` (*shape, channels) at positions (..., ndim), with `fov` or `border` padding and a fill of 0."""
    index = where.reshape(-1, where.shape[-1])
    read = {
        "linear": linear,
        "label": label,
        "nearest": lambda values, index: linear(values, np.floor(index + 0.5)),
        "bspline": lambda values, index: spline(values, index, mode="mirror"),
    }[mode]
    known = is_inside(values.shape[-2::-1], index) if padding == "fov" else ~np.isnan(index).any(axis=1)
    return np.where(known[:, None], read(values, index), 0).reshape(*where.shape[:-1], -1)
