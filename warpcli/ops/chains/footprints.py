"""How far one step of the output moves in the input."""

from functools import lru_cache, reduce
from math import prod

import numpy as np

from warpcli.geometry.tiles import Box, box_shape, within
from warpcli.ops.chains.route import Route, coordinates


def is_affine(route: Route) -> bool:
    """Whether a route from a grid has the same slopes everywhere: those of `route.mapping.carry`."""
    return not route.stages and route.mapping.form != "projective"


@lru_cache(maxsize=16)
def lattice(size: tuple[int, ...], count: int) -> np.ndarray:
    """Return the indices (ndim, points) of about `count` pixels, evenly spread. A short axis gives fewer."""
    most = round(count ** (1 / len(size)))
    along = [(np.arange(min(most, side)) + 0.5) * side // min(most, side) for side in size]
    indices = np.stack(np.meshgrid(*along, indexing="ij")).reshape(len(size), -1)
    indices.flags.writeable = False  # as they are shared
    return indices


def random_pixels(size: tuple[int, ...], count: int) -> np.ndarray:
    """Return the indices (ndim, count) of distinct pixels, in an order that is shuffled alike on every run."""
    flat = np.random.default_rng(0).choice(prod(size), min(count, prod(size)), replace=False)
    return np.array(np.unravel_index(flat, size, order="F"), dtype=float)


def footprints_at(route: Route, size: tuple[int, ...], indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where pixels (ndim, count) of a grid lead on a route from its pixels, and the length of each step."""
    ndim = len(size)
    # An axis of one pixel has no neighbour, but a field is known a little way beyond that pixel's centre.
    nudges = np.where(np.array(size) > 1, 1, 0.25)
    moves = np.concatenate([np.zeros((ndim, 1)), np.diag(nudges), -np.diag(nudges)], axis=1)
    points = indices[:, None] + moves[..., None]
    found = coordinates(route.backend, route.at(points.reshape(ndim, -1))).reshape(points.shape)
    beyond = (np.abs(2 * points + 1 - np.reshape(size, (-1, 1, 1))) > np.reshape(size, (-1, 1, 1))).any(axis=0)
    with np.errstate(all="ignore"):
        lengths = np.where(beyond[1:], np.nan, _length(found[:, 1:] - found[:, :1]))
    return found[:, 0], np.fmin(lengths[:ndim], lengths[ndim:]) / nudges[:, None]


def footprints_in(route: Route, size: tuple[int, ...], box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The same for a box, on a route from the grid, which has two pixels or more along each axis."""
    ndim = len(size)
    wider = tuple(slice(max(side.start - 1, 0), min(side.stop + 1, n)) for side, n in zip(box, size[::-1], strict=True))
    found = coordinates(route.backend, route.tile(wider))
    inner = (slice(None), *within(box, wider))
    lengths = np.empty((ndim, *box_shape(wider)))
    for axis in range(ndim):
        with np.errstate(all="ignore"):
            steps = _length(np.diff(found, axis=ndim - axis)).swapaxes(0, ndim - 1 - axis)
        smaller = lengths[axis].swapaxes(0, ndim - 1 - axis)
        np.fmin(steps[:-1], steps[1:], out=smaller[1:-1])
        smaller[0] = steps[0]
        smaller[-1] = steps[-1]
    return found[inner].reshape(ndim, -1), lengths[inner].reshape(ndim, -1)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(reduce(np.add, (part * part for part in vectors)))
