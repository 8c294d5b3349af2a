"""How values are read between and beyond pixels: the modes and the paddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Integral
from typing import NamedTuple

from warpcli.errors import WarpError
from warpcli.options.choices import one_of


@dataclass(frozen=True)
class Mode:
    """Its weights are a `Filter` in kernels/core/filters.h."""

    taps: int  # pixels read along each axis
    copies: bool = False  # values pass unchanged, so any type is exact
    spline: bool = False  # the taps are coefficients, which `fov` mirrors
    prefiltered: bool = False  # those coefficients are worked out from the pixels first
    differentiable: bool = False

    @property
    def radius(self) -> int:
        """No tap lies further than this from a point's nearest pixel."""
        return (self.taps + 1) // 2


@dataclass(frozen=True)
class Padding:
    """Its map from taps to pixels is in kernels/core/padding.h."""

    fills: bool = False  # far from the image, the result is the fill
    repeats: bool = False  # copies of the image go on for ever
    wraps: bool = False  # the last pixel is next to the first
    cuts_off: bool = False  # a point beyond the outer faces is the fill, and reads nothing
    with_aligned_corners: str | None = None  # the padding that it then means, as in torch


# The kernels number modes and paddings in this order (kernels/core/job.h).
MODES = {
    "nearest": Mode(1, copies=True, differentiable=True),
    "linear": Mode(2, differentiable=True),
    "cubic": Mode(4, differentiable=True),
    "bspline": Mode(4, spline=True, prefiltered=True),
    "label": Mode(2, copies=True),
}
PADDING_RULES = {
    "zeros": Padding(fills=True),
    "border": Padding(),
    "reflection": Padding(repeats=True, with_aligned_corners="mirror"),
    "mirror": Padding(repeats=True),
    "wrap": Padding(repeats=True, wraps=True),
    "fov": Padding(fills=True, cuts_off=True),
}
PADDINGS = tuple(PADDING_RULES)
MODE_ALIASES = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic", "tricubic": "cubic"}
MODE_NAMES = (*MODES, *MODE_ALIASES)
COPYING_MODES = tuple(name for name, mode in MODES.items() if mode.copies)
DIFFERENTIABLE_MODES = tuple(name for name, mode in MODES.items() if mode.differentiable)


def plain_fill(fill: float) -> float:
    """As Python's own number. A whole one stays an int, because a float cannot hold every 64-bit label."""
    try:
        return int(fill) if isinstance(fill, Integral) else float(fill)
    except (TypeError, ValueError):
        raise WarpError(f"fill must be one number, which every channel takes, not {fill!r}.") from None


class Sampling(NamedTuple):
    """How values are read between and beyond pixels."""

    mode: str
    padding: tuple[str, ...]  # one per axis, x first
    fill: float = 0
    alpha_weighted: bool = False  # a picture's last channel, of 2 or 4, is alpha and weighs the others
    ties_to_even: bool = False  # in nearest mode, as in torch; otherwise they go up
    keeps_nan: bool = False  # a NaN position gives NaN instead of the fill

    @classmethod
    def parse(
        cls, mode: str, padding: str | Sequence[str], fill: float, ndim: int, align_corners: bool = False
    ) -> "Sampling":
        """Check what a user typed. `padding` is one name, or one per axis (x first) as a sequence or with commas."""
        mode = one_of("mode", mode, MODE_NAMES)
        names = padding.split(",") if isinstance(padding, str) else padding
        if not isinstance(names, Sequence):
            names = [padding]
        if len(names) not in (1, ndim):
            raise WarpError(f"{len(names)} paddings were given for {ndim}D data. Give one, or one per axis, x first.")
        paddings = tuple(one_of("padding", name, PADDINGS) for name in names)
        if align_corners:
            paddings = tuple(PADDING_RULES[name].with_aligned_corners or name for name in paddings)
        return cls(MODE_ALIASES.get(mode, mode), paddings * (ndim // len(paddings)), plain_fill(fill))

    @property
    def interpolator(self) -> Mode:
        return MODES[self.mode]

    @property
    def padding_rules(self) -> tuple[Padding, ...]:
        return tuple(PADDING_RULES[name] for name in self.padding)

    def check_fill(self, dtype: str) -> None:
        if not isfinite(self.fill) and "float" not in dtype:
            raise WarpError(f"A result of type {dtype} cannot hold the fill {self.fill}. Ask for a floating type.")
