"""Max pooling and its derivatives, on buffers shaped (batch, channels, *spatial), with one `Windows` for each axis.

    pool        the maximum of each window, and its index among the pixels of its channel
    gather      image[indices]                  forward mode, and the gradient of a gradient
    scatter     zeros[indices] += cotangent     reverse mode

The last two are linear and each is the other's transpose, so together they give derivatives of every order.
"""

from functools import lru_cache
from math import prod

import numpy as np

from warpcli.backends.buffers import Buffer, Layout, addresses_on, as_batch
from warpcli.backends.interface import Backend
from warpcli.backends.pool_jobs import PoolArrays, PoolJob
from warpcli.errors import WarpError
from warpcli.geometry.pool_windows import Windows, adaptive, misses_image
from warpcli.ops.sampling.kernels import convert

Axes = tuple[Windows, ...]  # x last
_SUM_TYPES = {"float16": "float32", "bfloat16": "float32", "float32": "float32", "float64": "float64"}


def pool(backend: Backend, windows: Axes, image: Buffer, out: Buffer, indices: Buffer | None = None) -> None:
    """`out` has the image's type, and `indices` is int64."""
    _run(backend, "pool", windows, image, out, indices)


def gather(backend: Backend, windows: Axes, image: Buffer, indices: Buffer, out: Buffer, checked: bool = True) -> None:
    """An index outside the image is an error. Unless `checked`, which waits for the device, it is only skipped."""
    _follow_indices(backend, "pool_gather", windows, image, out, indices, checked)


def scatter(
    backend: Backend, windows: Axes, cotangent: Buffer, indices: Buffer, out: Buffer, checked: bool = True
) -> None:
    """`out` is float64 for a float64 cotangent, else float32. Each index lies in its window. `checked` is as above."""
    _follow_indices(backend, "pool_scatter", windows, out, cotangent, indices, checked)


def pool_pixels(backend: Backend, windows: Axes, pixels: np.ndarray, dtype: str) -> np.ndarray:
    """The maxima of an array shaped (*spatial, channels), rounded and saturated if `dtype` is not its own."""
    first, *others = windows
    count = prod(axis.points for axis in windows) * pixels.shape[-1]
    room = backend.room()
    needed = pixels.nbytes + count * (pixels.itemsize + np.dtype(dtype).itemsize)
    if room is None or needed <= room:
        return _pool_whole(backend, windows, pixels, dtype)
    slabs = first.slabs(first.points * room // needed or 1)
    return np.concatenate([_pool_whole(backend, (axis, *others), pixels[rows], dtype) for rows, axis in slabs])


def _pool_whole(backend: Backend, windows: Axes, pixels: np.ndarray, dtype: str) -> np.ndarray:
    maxima = np.empty((*(axis.points for axis in windows), pixels.shape[-1]), pixels.dtype.name)
    out = backend.destination(as_batch(maxima))
    pool(backend, windows, backend.upload(as_batch(pixels)), out)
    if dtype != maxima.dtype:
        return np.moveaxis(backend.download(convert(backend, out, dtype))[0], 0, -1)
    backend.download(out, as_batch(maxima))
    return maxima


def _follow_indices(
    backend: Backend, kernel: str, windows: Axes, image: Buffer, pooled: Buffer, indices: Buffer, checked: bool
) -> None:
    fault = backend.upload(np.zeros((1, 1, 1), np.int64)) if checked else None
    _run(backend, kernel, windows, image, pooled, indices, fault)
    if fault and backend.download(fault).item():
        count = prod(image.layout.shape[2:])
        raise WarpError(f"A pooling index is out of range: an image of {count} pixels has indices 0 to {count - 1}.")


def _run(backend: Backend, kernel: str, windows: Axes, *buffers: Buffer | None) -> None:
    job = _job(kernel, windows, *[buffer and buffer.layout for buffer in buffers])
    backend.run(job, addresses_on(backend.name, buffers))


@lru_cache(maxsize=256)
def _job(
    kernel: str, windows: Axes, image: Layout, pooled: Layout, indices: Layout | None, fault: Layout | None = None
) -> PoolJob:
    """Kernels trust their job, so whatever would lead one outside its arrays is refused here."""
    if not all(map(_is_sound, windows)) or image.shape[2:] != tuple(axis.size for axis in windows):
        raise WarpError(f"An image of {image.shape} cannot be pooled by {windows}.")
    shape = (*image.shape[:2], *(axis.points for axis in windows))
    dtype = _SUM_TYPES.get(pooled.dtype) if kernel == "pool_scatter" else pooled.dtype
    if (pooled.shape, dtype) != (shape, image.dtype):
        raise WarpError(f"A {image.dtype} image of {image.shape} does not pool to {pooled.dtype} of {pooled.shape}.")
    if indices and (indices.shape, indices.dtype) != (shape, "int64"):
        raise WarpError(f"Pooling indices must be int64 of {shape}, but they are {indices.dtype} of {indices.shape}.")
    return PoolJob(kernel, PoolArrays(image, pooled, indices, fault), windows)


def _is_sound(axis: Windows) -> bool:
    if axis.kernel == 0:
        return axis == adaptive(axis.size, axis.points)
    return min(axis[:-1]) >= 1 and axis.before >= 0 and not misses_image(axis)
