"""Max pooling and its derivatives, on buffers shaped (batch, channels, *spatial), with one `Windows` for each axis.

    pool        the maximum of each window, and its index among the pixels of its channel
    gather      image[indices]                  forward mode, and the gradient of a gradient
    scatter     zeros[indices] += cotangent     reverse mode

The last two are linear and each is the other's transpose, so together they give derivatives of every order.
"""

from math import prod

import numpy as np

from warpcli.backends.blueprints import AddressedJob
from warpcli.backends.buffers import Buffer, as_batch, check_device
from warpcli.backends.interface import Backend
from warpcli.backends.pool_jobs import pool_blueprint
from warpcli.errors import WarpError
from warpcli.geometry.pool_windows import Windows
from warpcli.ops.sampling.kernels import convert

Axes = tuple[Windows, ...]  # x last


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


def _run(backend: Backend, kernel: str, windows: Axes, *arrays: Buffer | None) -> None:
    check_device(backend.name, arrays)
    blueprint = pool_blueprint(kernel, windows, *[each and each.layout for each in arrays])
    backend.run(AddressedJob(blueprint, *[each.address if each else 0 for each in arrays]))
