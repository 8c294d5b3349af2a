"""A call to the kernel that resizes, packed as `warp::ResizeJob` (kernels/core/resize_job.h) for every backend."""

import struct
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING

from warpcli.backends.blueprints import AddressedJob, Blueprint
from warpcli.backends.buffers import ITEMSIZES, MAX_DIMS, TYPE_CODES, Buffer, Layout, check_device
from warpcli.backends.interface import Backend
from warpcli.backends.jobs import FILLS, HeldBox, mode_number, sampling_recipe
from warpcli.backends.shares import LARGEST_SHARE, Share, split_evenly
from warpcli.errors import WarpError
from warpcli.ops.sampling.kernels import channel_groups
from warpcli.ops.sampling.resize import Resize
from warpcli.options.choices import MAX_SIDE
from warpcli.options.sampling import PADDINGS, Sampling

if TYPE_CHECKING:
    from warpcli.backends.cuda.variants import Schedule

_SETTINGS = struct.Struct(f"=2q {'4q 2d 4q' * MAX_DIMS} 4q {FILLS}d")
_ABSENT_AXIS = (1, PADDINGS.index("border"), 0, 1, 0.0, 0.0, 0, 1, 1, 1)
_LEAST_SHARE = 1 << 16  # elements read. Each share works out the weights along x again
_MOST_TURNS = 4  # shares for each thread
_LEAST_ROWS = 64  # of a share, where there are more shares than threads


def resize(
    backend: Backend,
    image: Buffer,
    plan: Resize,
    sampling: Sampling,
    out: Buffer,
    origin: tuple[int, ...] = (),
    held: HeldBox | None = None,
) -> None:
    """Write the box of the result that begins at `origin`, x first. In bspline mode, `image` holds coefficients."""
    check_device(backend.name, (image, out))
    for part, pixels, results in channel_groups(sampling, image, out):
        blueprint = resize_blueprint(plan, part, pixels.layout, results.layout, origin, held)
        backend.run(AddressedJob(blueprint, pixels.address, results.address))


class ResizeBlueprint(Blueprint):
    def __init__(
        self,
        plan: Resize,
        sampling: Sampling,
        image: Layout,
        out: Layout,
        origin: tuple[int, ...] = (),
        held: HeldBox | None = None,
    ) -> None:
        ndim = len(plan.axes)
        extent = image.shape[:1:-1]
        size, start = held or (extent, (0,) * ndim)
        _check(ndim, sampling, image, out, size)
        assert not plan.turns
        numbers: list[float] = []
        self._widths = [1] * MAX_DIMS  # of the windows, x first
        cost = prod(out.shape)
        for along, axis in enumerate(plan.axes):
            width = self._widths[along] = axis.width(sampling.interpolator)
            cost *= max(1, width - 3)
            numbers += size[along], PADDINGS.index(sampling.padding[along]), start[along], extent[along]
            numbers += axis.step, axis.shift, origin[along] if origin else 0, out.shape[-1 - along]
            numbers += axis.samples, width
        numbers += _ABSENT_AXIS * (MAX_DIMS - ndim)
        self._real = sampling_recipe(sampling, image.dtype, out.dtype).real
        self._mode = mode_number(sampling)
        self._image_type = image.dtype
        self._out = out
        numbers += self._mode, TYPE_CODES[self._real], sampling.alpha_weighted, plan.keeps_rim
        settings = _SETTINGS.pack(*out.shape[:2], *numbers, *(sampling.fill_values * FILLS)[:FILLS])
        super().__init__("resize", (image, out), settings, cost)

    def split(self, threads: int) -> list[Share]:
        """Return ranges of the result's rows."""
        rows = self._out.shape[0] * prod(self._out.shape[2:-1])
        if threads == 1 or self.cost < 2 * _LEAST_SHARE:
            parts = 1
        else:
            turns = min(max(rows // (_LEAST_ROWS * threads), 1), _MOST_TURNS)
            parts = min(self.cost // _LEAST_SHARE, threads * turns)
        return [*split_evenly(rows, max(parts, self.cost // LARGEST_SHARE))]

    def cuda_schedule(self) -> "Schedule":
        """Return the launches of kernels/cuda/resize.cu: one fills a table of windows, and the other reads it."""
        from warpcli.backends.cuda.launch import ThreadLayout
        from warpcli.backends.cuda.variants import C_TYPES, Constants, KernelVariant, Schedule

        out, real = self._out, self._real
        points = (*out.shape[:1:-1], 1, 1)[:MAX_DIMS]
        types = Constants(types=(TYPE_CODES[self._image_type], TYPE_CODES[out.dtype], *[0] * 6))
        windows = KernelVariant("resize.cu", "make_windows", (C_TYPES[real], self._mode))
        sums = KernelVariant("resize.cu", "resize", (C_TYPES[real],), types)
        terms = sum(count * (1 + width) for count, width in zip(points, self._widths, strict=True))
        launches = [(windows, ThreadLayout(sum(points))), (sums, ThreadLayout(prod(out.shape)))]
        return Schedule(launches, terms * 2 * ITEMSIZES[real])


resize_blueprint = lru_cache(maxsize=256)(ResizeBlueprint)


def _check(ndim: int, sampling: Sampling, image: Layout, out: Layout, size: tuple[int, ...]) -> None:
    """Refuse whatever would lead the kernel outside its arrays, as it trusts its job."""
    if not len(image.shape) == len(out.shape) == ndim + 2 or image.shape[:2] != out.shape[:2]:
        raise WarpError(f"An image of {image.shape} cannot be resized into {out.shape}.")
    if min(image.shape[2:]) < 1 or max(*size, *out.shape[2:]) > MAX_SIDE:
        raise WarpError(f"An axis is empty, or longer than the limit of {MAX_SIDE} pixels.")
    channels = image.shape[1]
    if sampling.alpha_weighted and not (channels in (2, 4) and image.strides[1] == out.strides[1] == 1):
        raise WarpError("Colour that is weighted by alpha must lie beside it in memory.")
