"""The sampling operator with an affine matrix, theta, in the place of the field.

The kernels add up a position from two small arrays (kernels/core/affine.h), so the grid is never stored. Theta's
gradient is the slope at each point, times that point's coordinates, summed; the slopes are worked out a slab at a time.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import cast

import torch
from torch import Tensor

from warpcli.backends.affine_jobs import AffineAxis, AffineBlueprint, moments_blueprint, parts_blueprint
from warpcli.backends.blueprints import AddressedJob
from warpcli.backends.buffers import ITEMSIZES, Buffer, Layout
from warpcli.backends.interface import Backend
from warpcli.errors import WarpError
from warpcli.functional.sample_op import Call, SampleOperator
from warpcli.functional.tensors import DTYPE_NAMES, as_buffer, backend_for
from warpcli.ops.sampling import kernels
from warpcli.ops.sampling.positions import Positions, array_mapping

_SLAB = {"cpu": 1 << 18, "cuda": 1 << 23}  # points
_AT_HORIZON = 1e-12  # for a divisor of 0, whose gradient would be NaN


class _AffineSample(SampleOperator):
    def points(self, call: Call) -> Sequence[int]:
        return call.points

    def positions(self, call: Call, image: Buffer) -> Positions:
        plan = _plan_of(call, call.field, image)
        return Positions(plan.mapping, plan.points, (), *plan.positions(backend_for(call.field), call.field))

    def vectors(self, call: Call, image: Buffer, like_field: Tensor) -> Buffer:
        plan = _plan_of(call, like_field, image, is_direction=True)
        parts = plan.parts(backend_for(like_field), like_field).to(_slope_type(call))
        *rows, width = plan.points
        along = parts[..., :width].unflatten(-1, (*[1] * len(rows), width))
        return as_buffer(along + parts[..., width:].unflatten(-1, (*rows, 1)))

    def field_gradient(
        self,
        backend: Backend,
        call: Call,
        image: Buffer,
        positions: Positions,
        directions: list[Buffer],
        out: Tensor,
        to_image: Buffer | None,
    ) -> None:
        assert positions.values and positions.base and call.cotangent is not None
        dtype = _slope_type(call)
        sampling = call.sampling(image, dtype)
        plan = _plan_of(call, call.field, image)
        slabs = plan.slabs(backend, len(out))
        inputs = [positions.values, positions.base, as_buffer(call.cotangent), *directions]
        if to_image and len(slabs) > 1:
            kernels.scatter(backend, positions, sampling, inputs[2], [], to_image)
            to_image = None
        terms = plan.new_terms(out)
        for part in slabs:
            values, base, cotangent, *along = (each.with_range(2, part) for each in inputs)
            slab = Positions(positions.mapping, (len(part), *plan.points[1:]), (), values, base)
            slopes = out.new_empty((*out.shape[:2], *slab.shape), dtype=dtype)
            if to_image:
                kernels.gradients(backend, image, slab, sampling, cotangent, as_buffer(slopes), to_image)
            else:
                kernels.gradient(backend, image, slab, sampling, cotangent, along, as_buffer(slopes))
            plan.sum_rows(backend, slopes, part, terms)
        out.copy_(terms.sum(-1))


class AffinePlan:
    """All that does not depend on the values of theta. A theta that `is_direction` is neither centred nor snapped."""

    def __init__(
        self,
        dtype: torch.dtype,  # these three are theta's
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        points: tuple[int, ...],
        sizes: tuple[int, ...],  # the image's
        margins: tuple[int, ...],  # around it, x first
        align_corners: bool,
        is_direction: bool = False,
    ) -> None:
        if len(sizes) != len(points) or 0 in sizes:
            raise WarpError(f"An image of {sizes} has nothing to sample at {points} points.")
        self.points = points
        self.mapping = array_mapping("flow", sizes, False)
        epsilon = torch.finfo(torch.float32 if dtype == torch.float32 else torch.float64).eps
        axes = []
        for count, size, margin in zip(points, sizes, margins[::-1], strict=True):
            span = size - align_corners
            centre, tolerance = (0, 0) if is_direction else ((size - 1) / 2 + margin, 2 * epsilon * span)
            axes.append(AffineAxis(count, max(count - align_corners, 1), span, centre, tolerance))
        self.axes = tuple(axes)
        self._parts = parts_blueprint(self.axes, Layout(DTYPE_NAMES[dtype], tuple(shape), strides))

        _, self._parts_shape, (*outer, _) = cast(Layout, self._parts.layouts[1])
        *rows, _ = points
        self._along = Layout("float64", (*shape[:2], *points), (*outer, *[0] * len(rows), 1))
        self._across = Layout("float64", (*shape[:2], *points), (*outer, *rows[1:], 1, 0))

    def parts(self, backend: Backend, theta: Tensor) -> Tensor:
        """Return (batch, ndim, columns + rows): the two parts of the positions, in pixels."""
        parts = theta.new_empty(*self._parts_shape, dtype=torch.float64)
        backend.run(AddressedJob(self._parts, theta.data_ptr(), parts.data_ptr()))
        return parts

    def positions(self, backend: Backend, theta: Tensor) -> tuple[Buffer, Buffer]:
        """Return each of the two parts, repeated to (batch, ndim, *points)."""
        parts = self.parts(backend, theta)
        columns = parts.data_ptr()
        rows = columns + self.points[-1] * ITEMSIZES["float64"]
        return Buffer(columns, self._along, parts, backend.name), Buffer(rows, self._across, parts, backend.name)

    def slabs(self, backend: Backend, batch: int) -> list[range]:
        """Return the ranges of the first axis whose slopes are worked out together."""
        length, *rest = self.points
        thickness = max(1, _SLAB[backend.name] // max(1, batch * prod(rest)))
        return [range(start, min(start + thickness, length)) for start in range(0, length, thickness)]

    def new_terms(self, like: Tensor) -> Tensor:
        """Return room for each row's term of a gradient. torch sums them in one order on any number of threads."""
        return like.new_empty(*like.shape, prod(self.points[:-1]), dtype=torch.float64)

    def sum_rows(self, backend: Backend, slopes: Tensor, slab: range, terms: Tensor) -> None:
        """Write the terms of a slab's contiguous slopes."""
        rows = prod(self.points[1:-1])
        blueprint = _moments(self, terms.shape[0], slopes.dtype, slab.start * rows, slab.stop * rows)
        backend.run(AddressedJob(blueprint, slopes.data_ptr(), terms.data_ptr()))


affine_plan = lru_cache(maxsize=256)(AffinePlan)


@lru_cache(maxsize=256)
def _moments(plan: AffinePlan, batch: int, dtype: torch.dtype, first_row: int, end_row: int) -> AffineBlueprint:
    return moments_blueprint(plan.axes, batch, DTYPE_NAMES[dtype], range(first_row, end_row))


def _plan_of(call: Call, theta: Tensor, image: Buffer, is_direction: bool = False) -> AffinePlan:
    settings = (tuple(call.points), call.pixel_shape(image), call.margins(image), call.align_corners, is_direction)
    return affine_plan(theta.dtype, theta.shape, theta.stride(), *settings)


def _coordinates(points: Sequence[int], align_corners: bool, device: torch.device) -> list[Tensor]:
    """Return the output's normalised coordinates, x first, each shaped to lie along its own axis."""
    coordinates = []
    for axis, count in enumerate(reversed(points)):
        doubled = torch.arange(1 - count, count, 2, dtype=torch.float64, device=device)
        coordinates.append(doubled.div_(max(count - align_corners, 1)).view(count, *[1] * axis))
    return coordinates


def _slope_type(call: Call) -> torch.dtype:
    """float64 if the pixels have it, and otherwise float32, in which the kernels then compute."""
    pixels = call.cotangent if call.image is None else call.image
    assert pixels is not None
    return torch.promote_types(pixels.dtype, torch.float32)


def homography_grid(theta: Tensor, points: Sequence[int], align_corners: bool) -> Tensor:
    """Return the grid of a square theta. The kernels add positions up, and a quotient is no sum."""
    theta = theta.to(torch.promote_types(theta.dtype, torch.float32))
    *columns, total = theta[(..., *[None] * len(points))].unbind(2)
    coordinates = _coordinates(points, align_corners, theta.device)
    for column, coordinate in reversed(list(zip(columns, coordinates, strict=True))):
        total = total + column * coordinate.to(theta.dtype)
    divisor = total[:, -1:]
    return (total[:, :-1] / torch.where(divisor == 0, _AT_HORIZON, divisor)).movedim(1, -1)


AFFINE_SAMPLE = _AffineSample("affine_sample")
