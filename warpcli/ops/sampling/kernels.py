"""Sampling and its derivatives, on buffers shaped (batch, channels, *spatial).

With S(image, p) for sampling and D[u] for the derivative with respect to the field along a direction u:

    sample      S(image, p)
    tangent     D[u] S,  or D[u] D[w] S                     forward mode
    gradient    the gradient in p of <g, S>, or of <g, D[u] S>      reverse mode, to the field
    scatter     the gradient in the image of the same two           reverse mode, to the image
    gradients   both of those for <g, S>, in one pass where the backend can

An image or field with a batch of 1 is shared by the whole batch.
"""

from collections.abc import Sequence

import numpy as np

from warpcli.backends.buffers import ITEMSIZES, Buffer, Layout, check_device
from warpcli.backends.cpu import CPU
from warpcli.backends.interface import Backend
from warpcli.backends.jobs import FILLS, HeldBox, Job, recipe_for
from warpcli.errors import WarpError
from warpcli.geometry.mapping import Mapping
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import Sampling


def sample(
    backend: Backend, image: Buffer, positions: Positions, sampling: Sampling, out: Buffer, held: HeldBox | None = None
) -> None:
    """Fill `out`. In bspline mode `image` holds coefficients. Nearest and label copy, so the types must match."""
    kernel = "pick" if sampling.interpolator.copies else "sample"
    for part, pixels, results in channel_groups(sampling, image, out):
        backend.run(prepare(backend, kernel, positions, part, pixels, results, held=held))


def channel_groups(sampling: Sampling, image: Buffer, out: Buffer) -> list[tuple[Sampling, Buffer, Buffer]]:
    """The whole job, unless it has more fills than a kernel holds."""
    if not isinstance(sampling.fill, tuple):
        return [(sampling, image, out)]
    fills = sampling.fills(image.layout.shape[1])
    if out.layout.shape[1] != len(fills):
        raise WarpError(f"The arrays do not fit each other: out is {out.layout.shape}, for {len(fills)} channels.")
    if len(fills) <= FILLS:
        return [(sampling, image, out)]
    sampling = sampling._replace(alpha_weighted=False)  # a group's last channel is no alpha
    groups = [range(len(fills))[first : first + FILLS] for first in range(0, len(fills), FILLS)]
    return [
        (sampling._replace(fill=fills[group.start : group.stop]), image.with_channels(group), out.with_channels(group))
        for group in groups
    ]


def tangent(
    backend: Backend, image: Buffer, positions: Positions, sampling: Sampling, directions: Sequence[Buffer], out: Buffer
) -> None:
    backend.run(prepare(backend, "derive", positions, sampling, image, out, None, directions, len(directions)))


def gradient(
    backend: Backend,
    image: Buffer,
    positions: Positions,
    sampling: Sampling,
    cotangent: Buffer,
    directions: Sequence[Buffer],
    out: Buffer,
) -> None:
    backend.run(prepare(backend, "derive", positions, sampling, image, out, cotangent, directions, len(directions) + 1))


def scatter(
    backend: Backend,
    positions: Positions,
    sampling: Sampling,
    cotangent: Buffer,
    directions: Sequence[Buffer],
    out: Buffer,
) -> None:
    """`out` is shaped like the image, is float32 or float64, and has no gaps in memory."""
    is_flat = sampling.interpolator.taps == 1
    if directions and is_flat:
        return backend.clear(out)
    backend.run(prepare(backend, "scatter", positions, sampling, out, None, cotangent, directions, len(directions)))


def gradients(
    backend: Backend,
    image: Buffer,
    positions: Positions,
    sampling: Sampling,
    cotangent: Buffer,
    to_field: Buffer,
    to_image: Buffer,
) -> None:
    """`to_field` is as the `out` of `gradient`, and `to_image` as that of `scatter`."""
    dtype, shape, _ = image.layout
    real = recipe_for("derive", sampling, dtype, to_field.layout.dtype, 1).real
    is_alike = real == to_image.layout.dtype and _steps(image.layout) == _steps(to_image.layout)
    if is_alike and backend.fuses_gradients(shape, ITEMSIZES[dtype]):
        job = prepare(
            backend, "derive", positions, sampling, image, to_field, cotangent, order=1, image_gradient=to_image
        )
        return backend.run(job)
    gradient(backend, image, positions, sampling, cotangent, [], to_field)
    scatter(backend, positions, sampling, cotangent, [], to_image)


def _steps(layout: Layout) -> list[int]:
    """The strides that matter."""
    return [stride for size, stride in zip(layout.shape, layout.strides, strict=True) if size > 1]


def prefilter(
    backend: Backend,
    image: Buffer,
    sampling: Sampling,
    axis: int,
    out: Buffer,
    start: int = 0,
    held: HeldBox | None = None,
) -> None:
    """Write B-spline coefficients along one axis, counted x first. Along it, `out` begins at the pixel `start`."""
    shape = out.layout.shape[2:]
    origin = tuple(start if other == axis else 0 for other in range(len(shape)))
    pixels_of_out = Positions(Mapping.identity(len(shape)), shape, origin)
    for part, pixels, results in channel_groups(sampling, image, out):
        backend.run(prepare(backend, "prefilter", pixels_of_out, part, pixels, results, held=held, filter_axis=axis))


def place(backend: Backend, positions: Positions) -> Buffer:
    """The positions themselves, as float64 (1, ndim, *shape)."""
    ndim = positions.mapping.ndim
    out = backend.empty((1, ndim, *positions.shape), "float64")
    backend.run(prepare(backend, "place", positions, Sampling("linear", ("zeros",) * ndim), None, out))
    return out


def reach(image: Buffer, positions: Positions, sampling: Sampling, held: HeldBox) -> np.ndarray:
    """Return the range of the image that each block of points reads along each axis, as (blocks, ndim, 2)."""
    return CPU.reach(prepare(CPU, "reach", positions, sampling, image, None, held=held), (0, positions.mapping.ndim))


def convert(backend: Backend, image: Buffer, dtype: str) -> Buffer:
    """The image in another type, rounded and saturated by the kernels' own rule."""
    if image.layout.dtype == dtype:
        return image
    shape = image.layout.shape[2:]
    out = backend.empty(image.layout.shape, dtype)
    identity = Positions(Mapping.identity(len(shape)), shape)
    sample(backend, image, identity, Sampling("linear", ("border",) * len(shape)), out)
    return out


def prepare(
    backend: Backend,
    kernel: str,
    positions: Positions,
    sampling: Sampling,
    image: Buffer | None,
    out: Buffer | None,
    cotangent: Buffer | None = None,
    directions: Sequence[Buffer] = (),
    order: int = 0,
    held: HeldBox | None = None,
    image_gradient: Buffer | None = None,
    filter_axis: int = 0,
) -> Job:
    """Return a job, once its arrays are seen to fit it and the backend."""
    recipe = recipe_for(kernel, sampling, image and image.layout.dtype, out and out.layout.dtype, order, filter_axis)
    first, second, *_ = *directions, None, None
    arrays = (image, out, positions.values, positions.base, cotangent, first, second, image_gradient)
    check_device(backend.name, arrays)
    return Job(recipe, positions.mapping.packed, arrays, positions.shape, positions.origin, held)
