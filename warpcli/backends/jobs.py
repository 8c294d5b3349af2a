"""A call to a sampling kernel, as `warp::Job` (kernels/core/job.h). Every backend runs the same bytes.

A job has three parts. Its `Recipe` holds every choice, and no shape affects it. Its mapping says where to sample. The
binding reads the arrays, checks that they fit, and joins the three in about a microsecond, so no job is kept for reuse.
"""

import struct
from functools import lru_cache
from itertools import cycle, islice
from math import isnan, nan
from typing import NamedTuple

import numpy as np

from warpcli import _native
from warpcli.backends.buffers import ITEMSIZES, MAX_DIMS, TYPE_CODES
from warpcli.errors import WarpError
from warpcli.options.sampling import MODES, PADDINGS, Sampling

FILLS = 4  # the most channels of one job whose fills can differ
# In the time that it takes to read one tap.
_COST_OF_LOCATING = 4  # a point, along one axis
_COST_OF_WRITING = 4  # a value
_BYTES_CLEARED_PER_COST = 8
_RECIPE = struct.Struct(f"=q {MAX_DIMS}q 4q 6q {'d2Q' * FILLS} q")  # a `RecipeHead`, and a `Job` from `mode` on


class HeldBox(NamedTuple):
    """Says that a buffer holds only a box of a larger image. The box continues at 0 where it passes `size`."""

    size: tuple[int, ...]
    start: tuple[int, ...]


class Recipe(NamedTuple):
    kernel: str  # place, reach, sample, pick, derive, scatter or prefilter
    packed: bytes
    sampling: Sampling
    real: str  # the type of weights and sums
    order: int  # of the derivative in the positions
    filter_axis: int


@lru_cache(maxsize=256)
def recipe_for(
    kernel: str,
    sampling: Sampling,
    image: str | None,
    out: str | None,
    order: int = 0,
    filter_axis: int = 0,
    components_last: bool = False,
) -> Recipe:
    """Return the recipe for arrays of these types. With `components_last`, tensors of vectors are laid out as grids."""
    if kernel in ("derive", "scatter") and not sampling.interpolator.differentiable:
        raise WarpError(f"Mode {sampling.mode!r} has no derivatives.")
    if kernel == "derive" and len(sampling.fill_values) > FILLS:
        raise WarpError(f"Derivatives take {FILLS} different fills at most.")
    ndim = len(sampling.padding)
    real = _real_type(kernel, image, out)
    packed = _RECIPE.pack(
        ndim,
        *map(PADDINGS.index, sampling.padding),
        *[0] * (MAX_DIMS - ndim),
        _COST_OF_LOCATING * ndim,
        sampling.interpolator.taps**ndim + _COST_OF_WRITING,
        _BYTES_CLEARED_PER_COST,
        components_last,
        mode_number(sampling),
        TYPE_CODES[real],
        order,
        sampling.alpha_weighted,
        sampling.ties_to_even,
        sampling.keeps_nan,
        *_fills(sampling, image or "float64"),
        filter_axis,
    )
    return Recipe(kernel, packed, sampling, real, order, filter_axis)


def sampling_recipe(sampling: Sampling, image: str, out: str, components_last: bool = False) -> Recipe:
    """Return the recipe that gives the image's values."""
    kernel = "pick" if sampling.interpolator.copies else "sample"
    return recipe_for(kernel, sampling, image, out, 0, 0, components_last)


# `Job(recipe, mapping.packed, arrays, shape, origin, held)` refuses arrays that do not fit each other. `arrays` are the
# image, out, values, base, cotangent, two directions and the image's gradient, as far as the job has them. Each is
# None, a `Buffer`, a tensor, or a NumPy array with its channels last. The caller keeps them alive.
Job = _native.BoundJob


def mode_number(sampling: Sampling) -> int:
    return list(MODES).index(sampling.mode)


def _real_type(kernel: str, image: str | None, out: str | None) -> str:
    """Return float32, unless that would lose digits of the image or the result."""
    wide_out = out is not None and ITEMSIZES[out] >= 4 and out != "float32"
    return "float64" if (wide_out or image == "float64") and kernel != "pick" else "float32"


def _fills(sampling: Sampling, dtype: str) -> list[float]:
    numbers: list[float] = []
    for fill in islice(cycle(sampling.fill_values), FILLS):
        unknown = nan if sampling.keeps_nan else fill
        numbers += [fill, element_bits(fill, dtype), element_bits(unknown, dtype)]
    return numbers


@lru_cache(maxsize=256)
def element_bits(value: float, dtype: str) -> int:
    """Return the bits of `value` as an element. A double cannot carry every 64-bit label to a kernel."""
    if dtype == "bfloat16":
        bits = element_bits(value, "float32")
        return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    if not dtype.startswith("float"):
        lowest, highest = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        value = 0 if isnan(value) else round(min(max(value, lowest), highest))
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(value, dtype).tobytes(), "little")
