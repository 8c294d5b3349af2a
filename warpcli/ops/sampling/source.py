"""An image made ready to be sampled many times."""

import os
from copy import copy
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from warpcli.backends.buffers import Buffer, as_batch
from warpcli.backends.cpu import CPU, CpuBackend
from warpcli.backends.interface import Backend
from warpcli.geometry.grid import Pixels, translation
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.tiles import Box, box_shape, within
from warpcli.ops.sampling.kernels import convert, sample
from warpcli.ops.sampling.packing import copy_pixels
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.prefilter import spline_coefficients, spline_margins, spline_radius, spline_type
from warpcli.ops.sampling.regions import (
    ByRegion,
    cropped,
    groups,
    held_box,
    read_region,
    region_around,
    region_read_by,
    shifted,
    widened,
)
from warpcli.options.sampling import Sampling
from warpcli.threads import thread_count

if TYPE_CHECKING:
    from warpcli.ops.sampling.resize import Resize

LEAST_SIDE = 16  # of a group's region: with smaller ones, the time goes on calls and on the margins around them


def held_bytes(shape: tuple[int, ...], stored: np.dtype, sampling: Sampling, dtype: np.dtype) -> int:
    """The most memory that a `Source` takes to hold pixels of this shape, (*spatial, channels)."""
    if sampling.interpolator.prefiltered:
        count = prod(size + 2 * spline_radius(stored, dtype) for size in shape[:-1]) * shape[-1]
        return count * (stored.itemsize + 2 * np.dtype(spline_type(dtype)).itemsize)
    if sampling.interpolator.copies and stored != dtype:
        return prod(shape) * (stored.itemsize + dtype.itemsize)
    return prod(shape) * stored.itemsize


def _within(room: int | None, pixels: Pixels, sampling: Sampling, dtype: np.dtype) -> Pixels:
    """Return the pixels, by region if they do not fit a device's `room` bytes. Each thread may then hold a region."""
    if room is None:
        return pixels
    limit = room // (2 * max(thread_count(), os.cpu_count() or 1))
    if isinstance(pixels, ByRegion):
        return ByRegion(pixels.pixels, min(pixels.limit, limit))
    return pixels if held_bytes(pixels.shape, pixels.dtype, sampling, dtype) <= room else ByRegion(pixels, limit)


class Source:
    """Holds `pixels` on the backend's device, in the form that the mode reads. Results have the type `dtype`.

    Of `ByRegion` pixels, each call reads and uploads only what its points need. The results have the same bits.
    """

    def __init__(
        self, backend: Backend, pixels: Pixels, sampling: Sampling, dtype: np.dtype, *, prefiltered: bool = False
    ) -> None:
        pixels = _within(backend.room(), pixels, sampling, dtype)
        self.backend = backend
        self.sampling = sampling
        self.dtype = dtype
        self._pixels = pixels
        self._shape = tuple(pixels.shape[:-1])  # of what kernels read: the pixels, or their coefficients
        self._filters = sampling.interpolator.prefiltered and not prefiltered
        if self._filters:
            self._margins = spline_margins(sampling, spline_type(dtype))[::-1]
            self._shift = translation(self._margins[::-1])
            self._shape = tuple(size + 2 * margin for size, margin in zip(self._shape, self._margins, strict=True))
        self._whole = None if isinstance(pixels, ByRegion) else self._load(None)

    def uncut(self) -> "Source":
        """Return the same source, in which a point beyond `fov`'s faces reads what the taps beyond them do."""
        beyond = "mirror" if self.sampling.interpolator.spline else "border"  # as in kernels/core/padding.h
        padding = tuple(beyond if name == "fov" else name for name in self.sampling.padding)
        twin = copy(self)
        twin.sampling = self.sampling._replace(padding=padding)
        return twin

    def sample(self, positions: Positions, out: Buffer) -> None:
        if self._filters:
            positions = positions._replace(mapping=positions.mapping.then(self._shift))
        if self._whole:
            return sample(self.backend, self._whole, positions, self.sampling, out)
        if (region := region_around(positions, self._shape, self.sampling)) and self._fits(box_shape(region)):
            return self._sample_region(region, positions, out)
        on_cpu = positions._replace(values=self._on_cpu(positions.values), base=self._on_cpu(positions.base))
        region = region_read_by(on_cpu, self._shape, self.sampling)
        if self._fits(box_shape(region)):
            self._sample_region(region, positions, out)
        else:
            self._sample_in_groups(on_cpu, positions, out)

    def sample_into(self, positions: Positions, pixels: np.ndarray) -> None:
        """Fill `pixels`, shaped (*positions.shape, channels)."""
        array = as_batch(pixels)
        out = self.backend.destination(array)
        self.sample(positions, out)
        self.backend.download(out, array)

    def resize_into(self, plan: "Resize", box: Box, pixels: np.ndarray) -> None:
        """Fill `pixels` with a box of a resize."""
        if plan.turns:  # the image is the larger, and is best read as it lies
            plan, order = plan.unturned()
            turned = pixels.transpose(*order, -1)
            values = np.empty(turned.shape, turned.dtype)
            self.resize_into(plan, tuple(box[axis] for axis in order), values)
            return copy_pixels(values, turned)
        plan = plan.in_mode(self.sampling.interpolator)
        self._resize_box(plan.shifted(self._margins[::-1]) if self._filters else plan, box, pixels)

    def _resize_box(self, plan: "Resize", box: Box, pixels: np.ndarray) -> None:
        from warpcli.ops.sampling.resize_job import resize

        region = None if self._whole else plan.region(box, self._shape, self.sampling)
        if region and not self._fits(box_shape(region)) and max(box_shape(box)) > 1:
            for half in plan.halves(box):
                self._resize_box(plan, half, pixels[within(half, box)])
            return
        array = as_batch(pixels)
        out = self.backend.destination(array)
        origin = tuple([side.start for side in reversed(box)])
        held = held_box(region, self._shape) if region else None
        resize(self.backend, self._whole or self._load(region), plan, self.sampling, out, origin, held)
        self.backend.download(out, array)

    def _load(self, region: Box | None) -> Buffer:
        held = region
        if self._filters and region:
            region = shifted(region, [-margin for margin in self._margins])
            held = widened(
                region, spline_radius(self._pixels.dtype, self.dtype), self._pixels.shape[:-1], self.sampling
            )
        pixels = read_region(self._pixels, held) if held else self._pixels[...]
        if self.sampling.alpha_weighted:  # a resize needs each colour beside its alpha
            pixels = np.ascontiguousarray(pixels)
        image = self.backend.upload(as_batch(pixels))
        if self._filters:
            box = held_box(held, self._pixels.shape[:-1]) if held else None
            return spline_coefficients(self.backend, image, self.sampling, spline_type(self.dtype), region, box)
        return convert(self.backend, image, self.dtype.name) if self.sampling.interpolator.copies else image

    def _on_cpu(self, buffer: Buffer | None) -> Buffer | None:
        if buffer is None or isinstance(self.backend, CpuBackend):
            return buffer
        return CPU.upload(self.backend.download(buffer))

    def _fits(self, shape: tuple[int, ...]) -> bool:
        assert isinstance(self._pixels, ByRegion)
        shape = (*shape, self._pixels.shape[-1])
        if self.sampling.interpolator.spline and not self._filters:
            return prod(shape) * self._pixels.dtype.itemsize <= self._pixels.limit
        return held_bytes(shape, self._pixels.dtype, self.sampling, self.dtype) <= self._pixels.limit

    def _sample_region(self, region: Box, positions: Positions, out: Buffer) -> None:
        sample(self.backend, self._load(region), positions, self.sampling, out, held_box(region, self._shape))

    def _sample_in_groups(self, on_cpu: Positions, positions: Positions, out: Buffer) -> None:
        """Sample points that outliers or a strong reduction spread over more of the image than may be held."""
        backend = self.backend
        side = max(*self._shape, LEAST_SIDE)
        margins = 2 * self.sampling.interpolator.radius
        while side > LEAST_SIDE and not self._fits(tuple(min(side + margins, n) for n in self._shape)):
            side -= side // 8
        result = np.empty(out.layout.shape, out.layout.dtype)
        for box, members, region in groups(on_cpu, self._shape, self.sampling, side):
            # The points keep their places, so their arithmetic is unchanged. Those of other groups are thrown away.
            part = backend.empty((*result.shape[:2], *members.shape), out.layout.dtype)
            self._sample_region(region, cropped(positions, box), part)
            np.copyto(result[:, :, *box], backend.download(part), where=members)
        ndim = len(positions.shape)
        unmoved = Positions(Mapping.identity(ndim), positions.shape)
        sample(backend, backend.upload(result), unmoved, Sampling("nearest", ("border",) * ndim), out)
