"""The pooling kernels on NumPy arrays shaped (N, C, *spatial), on any backend."""

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.geometry.pool_windows import adaptive, fixed
from warpcli.ops import pooling


def _spread(array):
    """Backwards, and with gaps along every axis."""
    view = np.zeros([2 * size + 1 for size in array.shape], array.dtype)[(slice(-2, None, -2),) * array.ndim]
    view[...] = array
    return view


LAYOUTS = {
    "contiguous": np.ascontiguousarray,
    "channels-last": lambda array: np.moveaxis(np.ascontiguousarray(np.moveaxis(array, 1, -1)), -1, 1),
    "fortran": np.asfortranarray,
    "spread": _spread,
}


def windows_of(shape, output_size=None, ceil_mode=False, **geometry):
    """From torch's arguments, each with a number for every axis."""
    if output_size is not None:
        return tuple(map(adaptive, shape, output_size))
    return tuple(fixed(*axis, ceil_mode) for axis in zip(shape, *geometry.values(), strict=True))


def _run(kernel, backend, windows, inputs, results, layout):
    device = choose_backend(backend)
    arrays = [LAYOUTS[layout](np.full(shape, 77).astype(dtype)) for shape, dtype in results]
    buffers = [device.destination(array) for array in arrays]
    kernel(device, windows, *map(device.upload, inputs), *buffers)
    for buffer, array in zip(buffers, arrays, strict=True):
        device.download(buffer, array)
    return arrays


def pool(backend, windows, image, layout="contiguous"):
    """The maxima and their indices. Here and below, `layout` is that of the results."""
    shape = (*image.shape[:2], *[axis.points for axis in windows])
    return _run(pooling.pool, backend, windows, [image], [(shape, image.dtype), (shape, np.int64)], layout)


def gather(backend, windows, image, indices, layout="contiguous"):
    return _run(pooling.gather, backend, windows, [image, indices], [(indices.shape, image.dtype)], layout)[0]


def scatter(backend, windows, cotangent, indices, layout="contiguous"):
    shape, dtype = (*indices.shape[:2], *[axis.size for axis in windows]), np.result_type(cotangent, np.float32)
    return _run(pooling.scatter, backend, windows, [cotangent, indices], [(shape, dtype)], layout)[0]
