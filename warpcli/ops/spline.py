"""Cubic B-spline coefficients of an image."""

import numpy as np

from warpcli.backends.buffers import Buffer
from warpcli.backends.interface import Backend
from warpcli.backends.jobs import Arrays, Job
from warpcli.geometry.mapping import Mapping
from warpcli.options import Sampling

# How far a pixel reaches into the coefficients around it (kernels/core/prefilter.h).
RADIUS = {"float32": 13, "float64": 28}


def spline_margins(sampling: Sampling, real: str) -> tuple[int, ...]:
    """How far coefficients extend past each side of the image, x first.

    The coefficients of a mirrored or repeating image mirror or repeat too. Those of an image that runs into a
    constant only settle on it some way out.
    """
    return tuple(RADIUS[real] if padding in ("zeros", "border") else 0 for padding in sampling.padding)


def spline_coefficients(backend: Backend, image: Buffer, sampling: Sampling, real: str) -> Buffer:
    ndim = len(sampling.padding)
    unused = Mapping.of(np.eye(ndim + 1))
    for axis, margin in enumerate(spline_margins(sampling, real)):
        shape = list(image.layout.shape)
        shape[-1 - axis] += 2 * margin
        out = backend.empty(tuple(shape), real)
        origin = tuple(-margin if other == axis else 0 for other in range(ndim))
        arrays = Arrays(image.layout, out.layout)
        job = Job("prefilter", arrays, shape[0], tuple(shape[2:]), origin, unused, sampling, filter_axis=axis)
        backend.run(job, [image.address, out.address])
        image = out
    return image
