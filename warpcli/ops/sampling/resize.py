"""Antialiasing where each axis of the result follows one axis of the image, so that they can be summed one by one."""

from collections.abc import Iterable, Sequence
from math import ceil, floor, prod
from typing import NamedTuple

from warpcli.geometry.grid import translation
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.tiles import Box, box_shape, cut
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.regions import region_read_by
from warpcli.options.choices import MAX_SIDE
from warpcli.options.sampling import Mode, Sampling

SLACK = 0.999  # so that rounding does not add a sample to a step of exactly 2
STRETCHED = 0  # in place of a number of samples (kernels/core/resize_job.h)
_WIDEST_WINDOW = 1 << 13  # pixels along one axis, whose sum keeps its digits in float32
_LARGEST_WINDOW = 1 << 21  # pixels in all, which must be held at once under any limit on memory
_MOST_PASSES = 8  # over an image that is padded with its own pixels


class Averaging(NamedTuple):
    """The rules of antialiasing that differ between jobs."""

    least_step: float = 1.0  # of the result, in the image's pixels. An axis with a shorter one takes one sample
    stretches: bool = False  # where axes are parallel, a filter with negative lobes is widened and not averaged
    keeps_rim: bool = False  # under `fov`, a pixel's centre decides whether it is the fill, and not each of its samples


class ResizedAxis(NamedTuple):
    """Along this axis of the result, pixel i lies at `shift + step * i` along the image's axis `follows`."""

    follows: int
    step: float
    shift: float
    samples: int

    def width(self, mode: Mode) -> int:
        """Return the most pixels that one pixel of the result reads, with the fill."""
        if self.samples == STRETCHED:
            return ceil(abs(self.step) * mode.taps) + 2
        return mode.taps if self.samples == 1 else ceil(abs(self.step)) + mode.taps + 2


class Resize(NamedTuple):
    """How a whole result is made. Axes are numbered x first."""

    axes: tuple[ResizedAxis, ...]
    keeps_rim: bool

    @classmethod
    def if_parallel(
        cls,
        matrix: Sequence[Sequence[float]],
        size: Sequence[int],
        image_size: Sequence[int],
        sampling: Sampling,
        averaging: Averaging,
    ) -> "Resize | None":
        """Return the resize that a square matrix is. Return None if it turns, or is better sampled point by point."""
        mode = sampling.interpolator
        *divisor_slopes, divisor = matrix[-1]
        if mode.copies or any(divisor_slopes) or divisor != 1:
            return None
        axes = []
        for along, rule in enumerate(sampling.padding_rules):
            *slopes, shift = matrix[along]
            moving = [axis for axis, slope in enumerate(slopes) if slope]
            if len(moving) != 1:
                return None
            step = slopes[moving[0]]
            reach = abs(step) * (size[moving[0]] - 1)
            samples = ceil(SLACK * abs(step)) if abs(step) >= averaging.least_step else 1
            is_endless = not rule.fills and samples > _MOST_PASSES and reach > _MOST_PASSES * image_size[along]
            if is_endless or abs(shift) + reach > MAX_SIDE // 2:
                return None
            axes.append((moving[0], ResizedAxis(along, step, shift, samples)))
        by_result = dict(axes)
        if len(by_result) != len(axes):
            return None
        averaged = cls(tuple(by_result[axis] for axis in range(len(axes))), averaging.keeps_rim)
        if averaging.stretches and _has_lobes(mode) and (stretched := averaged._stretched())._fits(mode):
            return stretched
        return averaged if averaged._fits(mode) else None

    @property
    def averages(self) -> bool:
        return any(axis.samples != 1 for axis in self.axes)

    @property
    def turns(self) -> bool:
        """Whether the result has its axes in another order than the image."""
        return any(axis.follows != number for number, axis in enumerate(self.axes))

    def unturned(self) -> tuple["Resize", list[int]]:
        """Return the resize whose axes are in the image's order, and which array axis of this result each one is."""
        order = sorted(range(len(self.axes)), key=lambda number: self.axes[number].follows)
        return self._with(self.axes[number] for number in order), [len(order) - 1 - number for number in order[::-1]]

    def in_mode(self, mode: Mode) -> "Resize":
        """Return the same resize for a mode that may not be the planned one, as missing data needs."""
        if _has_lobes(mode):
            return self
        return self._with(axis._replace(samples=axis.samples or ceil(SLACK * abs(axis.step))) for axis in self.axes)

    def shifted(self, margins: Sequence[int]) -> "Resize":
        """Return the same resize of an image that has these margins before it."""
        return self._with(axis._replace(shift=axis.shift + margins[axis.follows]) for axis in self.axes)

    def region(self, box: Box, shape: tuple[int, ...], sampling: Sampling) -> Box:
        """Return a region that holds all that a box of the result reads, in an image of that spatial shape."""
        sides = {}
        for axis, side in zip(self.axes, reversed(box), strict=True):
            size = shape[-1 - axis.follows]
            ends = [axis.shift + axis.step * index for index in (side.start, side.stop - 1)]
            reach = axis.width(sampling.interpolator) / 2
            ends = [min(ends) - reach, max(ends) + reach]
            if not sampling.padding_rules[axis.follows].repeats:
                ends = [min(max(end, 0), size - 1) for end in ends]
            first = floor(ends[0])
            pixels = Positions(Mapping.of(translation([first])), (ceil(ends[1]) - first + 1,))
            padded = Sampling("linear", (sampling.padding[axis.follows],))
            (sides[axis.follows],) = region_read_by(pixels, (size,), padded)
        return tuple(sides[along] for along in reversed(range(len(shape))))

    def halves(self, box: Box) -> Iterable[Box]:
        """Return a box of several pixels in two parts, cut where it spans most of the image."""
        shape = box_shape(box)
        spans = [(size - 1) * abs(axis.step) for size, axis in zip(shape, reversed(self.axes), strict=True)]
        longest = spans.index(max(spans))
        return cut(box, tuple(-(-size // 2) if at == longest else size for at, size in enumerate(shape)))

    def _stretched(self) -> "Resize":
        return self._with(axis._replace(samples=STRETCHED) if axis.samples > 1 else axis for axis in self.axes)

    def _fits(self, mode: Mode) -> bool:
        widths = [axis.width(mode) for axis in self.axes]
        return max(widths) <= _WIDEST_WINDOW and prod(widths) <= _LARGEST_WINDOW

    def _with(self, axes: Iterable[ResizedAxis]) -> "Resize":
        return Resize(tuple(axes), self.keeps_rim)


def _has_lobes(mode: Mode) -> bool:
    return mode.taps > 2 and not mode.spline
