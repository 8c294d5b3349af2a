"""A call to a sampling kernel, packed as `warp::Job` (kernels/core/job.h). Every backend runs the same bytes."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import cycle, islice
from math import isnan, nan, prod
from typing import NamedTuple

import numpy as np

from warpcli.backends.buffers import ITEMSIZES, MAX_DIMS, TYPE_CODES, Buffer, Layout, pack_array, x_first
from warpcli.caching import cached_property
from warpcli.geometry.mapping import Mapping
from warpcli.options.sampling import MODES, PADDINGS, Sampling

FORMS = ("displacement", "absolute", "scaled", "affine", "projective")
FILLS = 4  # the most channels of one job whose fills can differ
_MATRIX_SIZE = (MAX_DIMS + 1) * (2 * MAX_DIMS + 1)
_SETTINGS = struct.Struct(
    f"={3 + 3 * MAX_DIMS}q {4 * MAX_DIMS}q q {_MATRIX_SIZE}d d {6 * MAX_DIMS}f 6q {'d2Q' * FILLS} q"
)

# A normalised coordinate within two machine epsilons of a pixel centre is that centre.
_SNAP = {"float32": 2 * 2.0**-23, "float64": 2 * 2.0**-52}
_SHORTEST_ROW = 8  # points, that are worth walking along in another order
_FLOAT_LIMIT = 3  # the largest normalised coordinate that is located in float32


class Arrays(NamedTuple):
    """A job's arrays, in the order of the struct and of their addresses."""

    image: Layout | None = None
    out: Layout | None = None
    values: Layout | None = None
    base: Layout | None = None
    cotangent: Layout | None = None
    first_direction: Layout | None = None
    second_direction: Layout | None = None
    image_gradient: Layout | None = None


class HeldBox(NamedTuple):
    """Says that a buffer holds only a box of a larger image. The box continues at 0 where it passes `size`."""

    size: tuple[int, ...]
    start: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Job:
    kernel: str  # place, reach, sample, pick, derive, scatter or prefilter
    arrays: Arrays
    batches: int
    shape: tuple[int, ...]  # of the points
    origin: tuple[int, ...]  # x first
    mapping: Mapping
    sampling: Sampling
    held: HeldBox | None = None
    order: int = 0
    filter_axis: int = 0

    @cached_property
    def channels(self) -> int:
        return self.arrays.image.shape[1] if self.arrays.image else self.mapping.ndim

    @cached_property
    def points(self) -> tuple[int, int, int]:
        return x_first(self.shape, 1)

    @cached_property
    def walk(self) -> tuple[int, ...]:
        """The axes of the points, x first, from the one that a CPU steps along fastest. Most of the arrays decide.

        A scatter's sums depend on the order of the points, so derivatives always start with x.
        """
        voters = [layout for layout in self.arrays[:3] if layout and len(layout.shape) == len(self.shape) + 2]
        in_fortran_order = 2 * sum(layout.is_in_fortran_order for layout in voters) > len(voters)
        if self.kernel in ("sample", "pick", "place") and in_fortran_order and self.shape[0] >= _SHORTEST_ROW:
            return *reversed(range(len(self.shape))), *range(len(self.shape), MAX_DIMS)
        return tuple(range(MAX_DIMS))

    @cached_property
    def sums(self) -> Layout | None:
        """The image that the job clears and then adds to, if it scatters."""
        return self.arrays.image if self.kernel == "scatter" else self.arrays.image_gradient

    def sums_at(self, addresses: Sequence[int]) -> Buffer:
        assert self.sums
        return Buffer(addresses[0 if self.kernel == "scatter" else -1], self.sums, None)

    @cached_property
    def cost(self) -> int:
        """Roughly how many elements the job touches."""
        taps = self.sampling.interpolator.taps**self.mapping.ndim
        return self.batches * prod(self.shape) * self.channels * (taps + 4)

    @property
    def mode_number(self) -> int:
        return list(MODES).index(self.sampling.mode)

    @property
    def form(self) -> str:
        form = self.mapping.form
        return "affine" if self.arrays.base and form != "projective" else form

    @property
    def real(self) -> str:
        """The type of weights and sums: float32, unless that would lose digits of the image or the result."""
        image = self.arrays.image
        out = self.arrays.out if self.kernel not in ("scatter", "reach") else None
        wide_out = out is not None and ITEMSIZES[out.dtype] >= 4 and out.dtype != "float32"
        wide = wide_out or (image is not None and image.dtype == "float64")
        return "float64" if wide and self.kernel != "pick" else "float32"

    @property
    def snap(self) -> float:
        values = self.arrays.values
        return _SNAP.get(values.dtype, 0) if values and self.mapping.normalised else 0

    @cached_property
    def packed(self) -> bytes:
        sampling = self.sampling
        return b"".join(map(pack_array, self.arrays)) + _SETTINGS.pack(
            self.mapping.ndim,
            self.batches,
            self.channels,
            *self.points,
            *x_first(self.origin[::-1], 0),
            *self.walk,
            *self._axes(),
            FORMS.index(self.form),
            *self._matrix(),
            self.snap,
            *self._float_scales(),
            self.mode_number,
            TYPE_CODES[self.real],
            self.order,
            sampling.alpha_weighted,
            sampling.ties_to_even,
            sampling.keeps_nan,
            *self._fills(),
            self.filter_axis,
        )

    def _fills(self) -> list[float]:
        dtype = self.arrays.image.dtype if self.arrays.image else "float64"
        numbers: list[float] = []
        for fill in islice(cycle(self.sampling.fill_values), FILLS):
            unknown = nan if self.sampling.keeps_nan else fill
            numbers += [fill, element_bits(fill, dtype), element_bits(unknown, dtype)]
        return numbers

    def _axes(self) -> list[int]:
        ndim = self.mapping.ndim
        extent = self.arrays.image.shape[:1:-1] if self.arrays.image else (1,) * ndim
        size, start = self.held or HeldBox(extent, (0,) * ndim)
        axes = zip(size, map(PADDINGS.index, self.sampling.padding), start, extent, strict=True)
        return [number for axis in axes for number in axis] + [0] * 4 * (MAX_DIMS - ndim)

    def _float_scales(self) -> list[float]:
        """A `FloatScale` for each axis. One that floats cannot locate exactly keeps a limit of 0.

        With no finer bits than `coarse` has, a distance near the tolerance fits in a float. Below `limit`, a position
        is rounded by less than the tolerance.
        """
        numbers = [0.0] * 6 * MAX_DIMS
        if self.form == "scaled" and self.mapping.normalised:
            for axis in range(self.mapping.ndim):
                scale = self.mapping.gain_rows[axis][axis]
                shift = self.mapping.carry_rows[axis][-1]
                if scale % 0.5 == shift % 0.5 == 0 and abs(shift) <= scale and 0 < scale < 2**20:
                    coarse = 2.0 ** (int(scale).bit_length() - 22)
                    numbers[6 * axis : 6 * axis + 5] = scale, shift, self.snap * scale, coarse, _FLOAT_LIMIT
        return numbers

    def _matrix(self) -> list[float]:
        absent = [0.0] * (MAX_DIMS - self.mapping.ndim)
        numbers: list[float] = []
        for gain, (*linear, shift) in zip(self.mapping.gain_rows, self.mapping.carry_rows, strict=True):
            numbers += [*gain, *absent, *linear, *absent, shift]
        return numbers + [0.0] * (_MATRIX_SIZE - len(numbers))


@lru_cache(maxsize=256)
def element_bits(value: float, dtype: str) -> int:
    """The bits of `value` as an element. Done here because a double cannot carry every 64-bit label to a kernel."""
    if dtype == "bfloat16":
        bits = element_bits(value, "float32")
        return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    if not dtype.startswith("float"):
        lowest, highest = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        value = 0 if isnan(value) else round(min(max(value, lowest), highest))
    with np.errstate(over="ignore"):
        return int.from_bytes(np.array(value, dtype).tobytes(), "little")
