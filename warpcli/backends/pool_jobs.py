"""A call to a pooling kernel, packed as `warp::PoolJob` (kernels/core/pool_job.h) for every backend alike."""

import struct
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import NamedTuple

from warpcli.backends.buffers import MAX_DIMS, Layout, pack_array, x_first
from warpcli.caching import cached_property
from warpcli.geometry.pool_windows import Windows

_SETTINGS = struct.Struct(f"=2q {len(Windows._fields) * MAX_DIMS}q q")
_ABSENT_AXIS = Windows(1, 1, 1, 1, 1, 0)


class PoolArrays(NamedTuple):
    """A job's arrays, in the order of the struct and of their addresses."""

    image: Layout
    pooled: Layout
    indices: Layout | None = None
    fault: Layout | None = None


@dataclass(frozen=True, eq=False)
class PoolJob:
    kernel: str  # pool, pool_gather or pool_scatter
    arrays: PoolArrays
    windows: tuple[Windows, ...]  # in the order of the arrays' axes, x last

    @property
    def written(self) -> Layout:
        """The array whose every element the kernel writes."""
        return self.arrays.image if self.kernel == "pool_scatter" else self.arrays.pooled

    @cached_property
    def cost(self) -> int:
        """Roughly how many elements the job touches."""
        taps = prod(axis.width for axis in self.windows) if self.kernel == "pool" else 0
        return prod(self.arrays.pooled.shape) * (taps + 4) + prod(self.written.shape)

    @cached_property
    def packed(self) -> bytes:
        image = self.arrays.image
        axes = chain.from_iterable(x_first(self.windows, _ABSENT_AXIS))
        return b"".join(map(pack_array, self.arrays)) + _SETTINGS.pack(*image.shape[:2], *axes, pixel_stride(image))


def pixel_stride(image: Layout) -> int:
    """The stride from each pixel of a channel to the next, if it is the same across rows and slices. Otherwise 0."""
    sizes = image.shape[2:]
    strides = image.strides[2:]
    steps = {divmod(strides[axis], prod(sizes[axis + 1 :])) for axis, size in enumerate(sizes) if size > 1}
    return steps.pop()[0] if len(steps) == 1 else 0
