"""The numerical rules with their derivatives, in plain float64 torch. Shares nothing with the kernels.

Each tap's weight is written as its Taylor series about the position, with the slopes that the rules give at kinks.
Autograd then makes every first and second derivative from those.
"""

from itertools import product
from math import prod

import numpy as np
import torch
from numpy.polynomial import Polynomial

from support.reference_sampler import NUMPY_PAD

TAPS = {"nearest": [0], "linear": [-1, 0, 1], "cubic": [-2, -1, 0, 1, 2]}  # from the pixel at or below the position
A = -0.75
# The coefficients of a weight, at distances from 0 to 1 and from 1 to 2.
PIECES = {"linear": [[1, -1]], "cubic": [[1, 0, -A - 3, A + 2], [-4 * A, 8 * A, -5 * A, A]]}


def kernel(mode, offset, order, side):
    """A derivative of the weight of a tap that lies `offset` below the position, from above (1) or below (-1)."""
    sign = np.where(offset == 0, side, np.sign(offset))
    piece = np.where(sign == side, np.floor(abs(offset)), np.ceil(abs(offset)) - 1)
    parts = [(piece == k) * Polynomial(each).deriv(order)(abs(offset)) for k, each in enumerate(PIECES[mode])]
    return sum(parts) * sign**order


def share_of_upper_side(x, size, padding):
    """The table of slopes at kinks."""
    if padding in ("mirror", "wrap") or (size == 1 and padding != "zeros"):
        return np.full(x.shape, 0.5)
    if padding == "reflection":
        x = x % size
    faces_up, faces_down = (x == 0) | (x == -1), (x == size - 1) | (x == size)
    return 0.5 + 0.5 * faces_up - 0.5 * faces_down


def axis_taps(x, step, size, mode, padding):
    """Pairs of pixel and weight, with `size` for the fill. `step` is zero, and carries the derivatives."""
    cell = np.floor(x + 0.5 if mode == "nearest" else x)
    reach = int(abs(cell).max(initial=0)) + 3
    if padding == "zeros":
        table = np.pad(np.arange(size), reach, constant_values=size)
    else:
        table = np.pad(np.arange(size), reach, NUMPY_PAD[padding])
    outside = (padding == "fov") & ((x < -0.5) | (x >= size - 0.5))
    upper = share_of_upper_side(x, size, padding) if mode == "linear" else 0.5
    for tap in TAPS[mode]:
        terms = [np.ones_like(x), 0 * x, 0 * x]
        if mode != "nearest":
            sides = [[kernel(mode, x - cell - tap, order, side) for side in (1, -1)] for order in range(3)]
            terms = [upper * above + (1 - upper) * below for above, below in sides]
        value, slope, curvature = map(torch.from_numpy, terms)
        pixel = np.where(outside, size, table[cell.astype(int) + tap + reach])
        yield torch.from_numpy(pixel), value + slope * step + curvature * step * step / 2


def pixel_positions(values, convention, size, align_corners):
    """(N, ndim, *points) x first in float64, and the pixels for each unit of the field."""
    ndim, eps, exact = len(size), np.finfo(values.dtype).eps, values.astype(np.longdouble)
    sizes = np.reshape(size, (ndim, *[1] * (values.ndim - 2)))
    if convention == "grid":
        scale = (sizes - align_corners) / 2
        x = exact * scale + (sizes - 1) / 2
        snaps = (abs(x - np.rint(x)) <= 2 * eps * scale) & (values.itemsize > 2)
        return np.where(snaps, np.rint(x), x).astype(float), scale.ravel()
    if convention in ("flow", "voxel"):
        exact = exact + np.indices(size[::-1])[::-1]
    return exact.astype(float), np.ones(ndim)


def warp(image, field, *, convention, mode, padding, fill, align_corners):
    """As `warpcli.functional.warp`, for finite positions and a padding for each axis. The image is float64."""
    size = image.shape[:1:-1]
    field = field.flip(1) if convention in ("voxel", "coords") else field
    x, scale = pixel_positions(field.detach().numpy(), convention, size, align_corners)
    step = field.double() - field.detach().double()
    padding = ["mirror" if align_corners and name == "reflection" else name for name in padding]
    axes = [list(axis_taps(x[:, a], step[:, a] * scale[a], n, mode, padding[a])) for a, n in enumerate(size)]
    padded = torch.nn.functional.pad(image, (0, 1) * len(size), value=fill).movedim(1, -1)
    batch = torch.arange(len(image)).view(-1, *[1] * (field.ndim - 2))
    result = 0
    for corner in product(*axes[::-1]):
        pixels, weights = zip(*corner, strict=True)
        result = result + padded[batch, *pixels] * prod(weights)[..., None]
    return result.movedim(-1, 1)
