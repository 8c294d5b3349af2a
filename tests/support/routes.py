"""Where the product's own route takes a grid."""

import numpy as np

from support.transforms import bound
from warpcli.backends.cpu import CPU
from warpcli.geometry.steps import Affine
from warpcli.geometry.tiles import cut, whole
from warpcli.ops.chains.route import Route, coordinates


def at_pixels(chain, grid):
    """World points as rows, in the order of the grid's pixels. Tiles must give the same bits as the whole."""
    route = Route.from_grid(CPU, grid).through(chain)
    found = coordinates(CPU, route.tile(whole(grid.shape)))
    for box in cut(whole(grid.shape), tuple(max(1, size * 3 // 7) for size in grid.shape)):
        np.testing.assert_array_equal(coordinates(CPU, route.tile(box)), found[:, *box])
    return np.where(np.isnan(found).any(axis=0), np.nan, found).reshape(grid.ndim, -1).T


def pulled(texts, source, reference=None, **options):
    """For each output pixel of these `-t` arguments, its position in the input's pixels: (*shape, ndim)."""
    result = bound(texts, source, reference, **options)
    chain = (*result.chain, Affine(np.linalg.inv(source.grid.affine)))
    return at_pixels(chain, result.grid).reshape(*result.grid.shape, -1)


def map_points(backend, chain, points):
    """Where the chain takes world points (count, ndim). NaN where that is unknown."""
    route = Route.from_points(backend, points.shape[1]).through(chain)
    return coordinates(backend, route.at(points.T.astype(float))).T
