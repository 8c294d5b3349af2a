"""A call to a pooling kernel, packed as `warp::PoolJob` (kernels/core/pool_job.h) for every backend alike."""

import struct
from functools import lru_cache
from itertools import chain, product
from math import prod

from warpcli.backends.blueprints import Blueprint
from warpcli.backends.buffers import MAX_DIMS, Layout, x_first
from warpcli.backends.shares import CHANNEL_GROUP, Share, part_count, split_evenly
from warpcli.errors import WarpError
from warpcli.geometry.pool_windows import Windows, adaptive, misses_image

_SETTINGS = struct.Struct(f"=2q {len(Windows._fields) * MAX_DIMS}q q")
_ABSENT_AXIS = Windows(1, 1, 1, 1, 1, 0)
_SUM_TYPES = {"float16": "float32", "bfloat16": "float32", "float32": "float32", "float64": "float64"}


def _is_sound(axis: Windows) -> bool:
    if axis.kernel == 0:
        return axis == adaptive(axis.size, axis.points)
    return min(axis[:-1]) >= 1 and axis.before >= 0 and not misses_image(axis)


class PoolBlueprint(Blueprint):
    """Kernels trust their job, so this refuses whatever would lead one outside its arrays."""

    def __init__(
        self,
        kernel: str,  # pool, pool_gather or pool_scatter
        windows: tuple[Windows, ...],  # in the order of the arrays' axes, x last
        image: Layout,
        pooled: Layout,
        indices: Layout | None = None,
        fault: Layout | None = None,
    ) -> None:
        _check_arrays(kernel, windows, image, pooled, indices)
        self.windows = windows
        self.image = image
        self.written = image if kernel == "pool_scatter" else pooled  # in every element
        taps = prod([axis.width for axis in windows]) if kernel == "pool" else 0
        cost = prod(pooled.shape) * (taps + 4) + prod(self.written.shape)
        numbers = chain.from_iterable(x_first(windows, _ABSENT_AXIS))
        settings = _SETTINGS.pack(*image.shape[:2], *numbers, pixel_stride(image))
        super().__init__(kernel, (image, pooled, indices, fault), settings, cost)

    def split(self, threads: int) -> list[Share]:
        """Return boxes of what it writes: images, channels, and slabs of the slowest axis that is longer than 1."""
        images, channels, *spatial = self.written.shape
        length = next((size for size in spatial if size > 1), 1)
        parts = part_count(self.cost, threads)
        if parts < 2:
            return [(0, images, 0, channels, 0, length)]
        # Channels that are neighbours in memory are vector lanes, and stay together as far as they can.
        group = CHANNEL_GROUP if self.image.strides[1] == 1 else 1
        by_image = split_evenly(images, parts)
        left = parts // len(by_image)
        by_group = split_evenly(-(-channels // group), left if group == 1 else left // length)
        by_channel = [(first * group, min(end * group, channels)) for first, end in by_group]
        by_slab = split_evenly(length, left // len(by_channel))
        return [(*image, *channel, *slab) for image, channel, slab in product(by_image, by_channel, by_slab)]


pool_blueprint = lru_cache(maxsize=256)(PoolBlueprint)


def _check_arrays(
    kernel: str, windows: tuple[Windows, ...], image: Layout, pooled: Layout, indices: Layout | None
) -> None:
    if not all(map(_is_sound, windows)) or image.shape[2:] != tuple([axis.size for axis in windows]):
        raise WarpError(f"An image of {image.shape} cannot be pooled by {windows}.")
    shape = (*image.shape[:2], *[axis.points for axis in windows])
    dtype = _SUM_TYPES.get(pooled.dtype) if kernel == "pool_scatter" else pooled.dtype
    if pooled.shape != shape or dtype != image.dtype:
        raise WarpError(f"A {image.dtype} image of {image.shape} does not pool to {pooled.dtype} of {pooled.shape}.")
    if indices and (indices.shape != shape or indices.dtype != "int64"):
        raise WarpError(f"Pooling indices must be int64 of {shape}, but they are {indices.dtype} of {indices.shape}.")


def pixel_stride(image: Layout) -> int:
    """Return the stride from each pixel of a channel to the next, or 0 if it differs across rows or slices."""
    step = None
    pixels = 1
    for size, stride in zip(image.shape[:1:-1], image.strides[:1:-1], strict=True):
        if size > 1:
            step = stride if step is None else step
            if stride != step * pixels:
                return 0
        pixels *= size
    return step or 0
