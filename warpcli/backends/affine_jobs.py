"""The kernels on either side of sampling by an affine theta, as `warp::AffineJob` (kernels/core/affine.h)."""

import struct
from math import prod
from typing import NamedTuple

from warpcli.backends.blueprints import Blueprint
from warpcli.backends.buffers import MAX_DIMS, Layout, x_first
from warpcli.backends.shares import Share, part_count, split_evenly
from warpcli.errors import WarpError

_SETTINGS = struct.Struct(f"=3q {'q4d' * MAX_DIMS}")
_COST_OF_A_PART = 8


class AffineAxis(NamedTuple):
    """`AffineAxis` in kernels/core/affine.h."""

    points: int
    steps: float  # between the points at -1 and at 1
    span: float  # the image's pixels between -1 and 1
    centre: float
    tolerance: float  # in half pixels


_ABSENT_AXIS = AffineAxis(1, 1, 0, 0, 0)


class AffineBlueprint(Blueprint):
    """Its work is `count` pieces of equal cost, which share nothing."""

    def __init__(
        self,
        kernel: str,
        axes: tuple[AffineAxis, ...],
        given: Layout,
        out: Layout,
        rows: range,
        count: int,
        cost: int,
    ) -> None:
        numbers = [number for axis in x_first(axes, _ABSENT_AXIS) for number in axis]
        settings = _SETTINGS.pack(len(axes), rows.start, len(rows), *numbers)
        super().__init__(kernel, (given, out), settings, cost)
        self.count = count

    def split(self, threads: int) -> list[Share]:
        return [*split_evenly(self.count, part_count(self.cost, threads))]


def parts_blueprint(axes: tuple[AffineAxis, ...], theta: Layout) -> AffineBlueprint:
    """From theta to the parts of its positions: (batch, ndim, columns + rows), in float64. `axes` have x last."""
    batch, ndim = theta.shape[0], len(axes)
    if theta.shape[1:] != (ndim, ndim + 1):
        raise WarpError(f"A theta of {theta.shape} does not fit {ndim} axes.")
    rows = range(prod([axis.points for axis in axes[:-1]]))
    parts = Layout.dense((batch, ndim, axes[-1].points + len(rows)), "float64")
    cost = _COST_OF_A_PART * prod(parts.shape)
    return AffineBlueprint("affine_parts", axes, theta, parts, rows, batch * ndim, cost)


def moments_blueprint(axes: tuple[AffineAxis, ...], batch: int, dtype: str, rows: range) -> AffineBlueprint:
    """From the slopes in some rows, (batch, ndim, rows, columns), to their terms of theta's gradient.

    The terms of all rows are (batch, ndim, ndim + 1, all rows), in float64.
    """
    ndim = len(axes)
    slopes = Layout.dense((batch, ndim, len(rows), axes[-1].points), dtype)
    terms = Layout.dense((batch, ndim, ndim + 1, prod([axis.points for axis in axes[:-1]])), "float64")
    count = batch * ndim * len(rows)
    cost = prod(slopes.shape) // 2 + 4 * _COST_OF_A_PART * count
    return AffineBlueprint("affine_moments", axes, slopes, terms, rows, count, cost)
