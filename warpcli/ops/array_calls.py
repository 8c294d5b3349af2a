"""What `warp` and `warp_matrix` share: a call's sampling and result, which its options and shapes settle."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from warpcli.backends.buffers import MAX_DIMS, TYPE_NAMES, as_batch, is_addressable
from warpcli.backends.cpu import CPU
from warpcli.backends.interface import Backend
from warpcli.backends.jobs import FILLS, Recipe, sampling_recipe
from warpcli.errors import WarpError
from warpcli.geometry.mapping import Mapping
from warpcli.ops.arguments import as_array
from warpcli.ops.sampling.packing import packed_for
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import Fill, Sampling, plain_fill
from warpcli.threads import thread_limit

Shape = tuple[int, ...]
Options = tuple[str, str | tuple[str, ...], Fill]  # the mode, the padding and the fill
Outline = tuple[Shape, np.dtype]  # of an array


def plain_options(mode: str, padding: str | Sequence[str], fill: float | Sequence[float]) -> Options:
    """Return a user's options in a form that can be a key."""
    if not isinstance(padding, str):
        padding = tuple(map(str, padding)) if isinstance(padding, tuple | list | np.ndarray) else str(padding)
    return str(mode), padding, fill if type(fill) is int else plain_fill(fill)


def outline_of(out: np.ndarray) -> Outline:
    if not isinstance(out, np.ndarray) or not out.flags.writeable:
        raise WarpError("out must be a writable NumPy array.")
    return out.shape, as_array("out", out).dtype


class ArrayCall(NamedTuple):
    """Images and results have their channels last, or have none."""

    sampling: Sampling
    recipe: Recipe | None  # if one kernel does it all
    shape: Shape  # of the result
    dtype: np.dtype

    @classmethod
    def of(
        cls, options: Options, ndim: int, align_corners: bool, image: Outline, shape: Shape, out: Outline | None
    ) -> "ArrayCall":
        """Return the call, once `out` and the fills are seen to suit a result of this shape."""
        if out and out[0] != shape:
            raise WarpError(f"The result's shape is {shape}, but out's is {out[0]}.")
        sides, stored = image
        sampling, recipe, dtype = _for_types(options, ndim, align_corners, stored, out[1] if out else stored)
        sampling.fills(sides[-1] if len(sides) > ndim else 1)  # refuses another number of them
        return cls(sampling, recipe, shape, dtype)

    def result_for(self, out: np.ndarray | None, image: np.ndarray, field: np.ndarray | None) -> np.ndarray:
        """Return `out` if a kernel can write to it, or else a new array."""
        if out is None:
            if image.flags.c_contiguous or not _is_in_fortran_order(image, len(self.sampling.padding)):
                return np.empty(self.shape, self.dtype)
            turned = field is None or _is_in_fortran_order(field, field.ndim - 1)
            return np.empty(self.shape, self.dtype, "F" if turned else "C")
        flattens = field is None or field.ndim <= MAX_DIMS + 1 or out.flags.c_contiguous
        overlaps = np.may_share_memory(out, image) or (field is not None and np.may_share_memory(out, field))
        is_writable = is_addressable(out) and flattens and not overlaps
        return out if is_writable else np.empty(self.shape, self.dtype)

    def run(
        self,
        device: Backend,
        threads: int | None,
        image: np.ndarray,
        mapping: Mapping,
        field: np.ndarray | None,
        result: np.ndarray,
    ) -> None:
        """Fill `result`."""
        if threads is not None:  # entering even an empty limit would slow a small call
            with thread_limit(threads):
                return self.run(device, None, image, mapping, field, result)
        if not image.flags.c_contiguous:
            image = packed_for(image, mapping.ndim, result.size // max(prod(image.shape[mapping.ndim :]), 1))
        if self.recipe and device is CPU and image.flags.aligned and (field is None or is_addressable(field)):
            return CPU.launch(self.recipe, mapping.packed, (image, result, field))
        if image.ndim == mapping.ndim:
            image, result = image[..., None], result[..., None]
        values = None if field is None else device.upload(as_batch(field))
        positions = Positions(mapping, result.shape[:-1], (), values)
        Source(device, image, self.sampling, result.dtype).sample_into(positions, result)
        del positions, values
        device.trim()


def delivered(result: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """Return the result, in `out` if the user gave one."""
    if out is None or out is result:
        return result
    out[...] = result
    return out


@lru_cache(maxsize=256)
def _for_types(
    options: Options, ndim: int, align_corners: bool, stored: np.dtype, written: np.dtype
) -> tuple[Sampling, Recipe | None, np.dtype]:
    dtype = np.dtype(TYPE_NAMES[written])
    sampling = Sampling.parse(*options, ndim, align_corners)
    sampling.check_fill(dtype.name)
    needs_copy = sampling.interpolator.prefiltered or (sampling.interpolator.copies and stored != dtype)
    if needs_copy or not stored.isnative or not 1 <= len(sampling.fill_values) <= FILLS:
        return sampling, None, dtype
    return sampling, sampling_recipe(sampling, stored.name, dtype.name), dtype


def _is_in_fortran_order(array: np.ndarray, axes: int) -> bool:
    """Return whether the first spatial axis is faster in memory than the last, as from nibabel, even in a crop."""
    steps = [abs(stride) for size, stride in zip(array.shape[:axes], array.strides, strict=False) if size > 1]
    return axes <= MAX_DIMS and len(steps) > 1 and 0 < steps[0] < steps[-1]
