"""How values are read between and beyond pixels: the modes and the paddings."""

from collections.abc import Iterable, Sequence
from math import isfinite
from numbers import Integral
from typing import Any, NamedTuple

from warpcli.errors import WarpError
from warpcli.options.choices import one_of
from warpcli.records import record


@record(eq=True)
class Mode:
    """Its weights are a `Filter` in kernels/core/filters.h."""

    taps: int  # pixels read along each axis
    copies: bool = False  # values pass unchanged, so any type is exact
    spline: bool = False  # the taps are coefficients, which `fov` mirrors
    prefiltered: bool = False  # those coefficients are worked out from the pixels first
    differentiable: bool = False
    internal: bool = False  # serves transforms, and is not offered for images

    @property
    def radius(self) -> int:
        """The furthest that a tap lies from a point's nearest pixel."""
        return (self.taps + 1) // 2


@record(eq=True)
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
    "bspline": Mode(4, spline=True, prefiltered=True, differentiable=True),
    "label": Mode(2, copies=True),
    "lanczos": Mode(6),
    "quadratic": Mode(4, spline=True, internal=True),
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
_PADDINGS_ELSEWHERE = {
    "constant": "zeros here, and the fill is its value",
    "edge": "border here",
    "replicate": "border here",
    "nearest": "border here",
    "symmetric": "reflection here",
    "reflect": "reflection here if the edge pixel repeats, as in OpenCV and SciPy, and mirror if not, as in NumPy",
}
MODE_ALIASES = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic", "tricubic": "cubic"}
IMAGE_MODES = tuple(name for name, mode in MODES.items() if not mode.internal)
MODE_NAMES = (*IMAGE_MODES, *MODE_ALIASES)
DIFFERENTIABLE_MODES = tuple(name for name, mode in MODES.items() if mode.differentiable)


def differentiable_mode(name: str) -> str:
    """Return the name in `DIFFERENTIABLE_MODES` of a mode that a user chose for tensors."""
    if name in IMAGE_MODES and not MODES[name].differentiable:
        raise WarpError(
            f"Mode {name!r} has no derivatives, so it is not offered for tensors. "
            f"Choose from: {', '.join(DIFFERENTIABLE_MODES)}."
        )
    name = one_of("mode", name, (*DIFFERENTIABLE_MODES, *MODE_ALIASES))
    return MODE_ALIASES.get(name, name)


def _padding_named(name: str) -> str:
    if ours := _PADDINGS_ELSEWHERE.get(str(name).strip().lower()):
        raise WarpError(f"The padding that other tools call {name!r} is called {ours}.")
    return one_of("padding", name, PADDINGS)


Fill = float | tuple[float, ...]  # one number for every channel, or one for each


def plain_fill(fill: float | Iterable[float] | str) -> Fill:
    """Return a number, a sequence or an array in Python's own numbers."""
    try:
        if isinstance(fill, str) or not isinstance(fill, Iterable) or getattr(fill, "ndim", 1) == 0:
            return _plain_number(fill)
        numbers = tuple(map(_plain_number, fill))
    except (TypeError, ValueError):
        raise WarpError(f"fill must be one number, or one for each channel, not {fill!r}.") from None
    return numbers[0] if len(numbers) == 1 else numbers


def _plain_number(number: Any) -> float:
    """A whole one stays an int, because a float cannot hold every 64-bit label. Caches take -0 for 0, so it is 0."""
    return int(number) if isinstance(number, Integral) else float(number) + 0.0


class Sampling(NamedTuple):
    """How values are read between and beyond pixels."""

    mode: str
    padding: tuple[str, ...]  # one per axis, x first
    fill: Fill = 0
    alpha_weighted: bool = False  # a picture's last channel, of 2 or 4, is alpha and weighs the others
    ties_to_even: bool = False  # in nearest mode, as in torch; otherwise they go up
    keeps_nan: bool = False  # a NaN position gives NaN instead of the fill

    @classmethod
    def parse(
        cls,
        mode: str,
        padding: str | Sequence[str],
        fill: float | Iterable[float],
        ndim: int,
        align_corners: bool = False,
    ) -> "Sampling":
        """Check what a user typed. `padding` is one name, or one per axis (x first) as a sequence or with commas."""
        mode = one_of("mode", mode, MODE_NAMES)
        names = padding.split(",") if isinstance(padding, str) else padding
        if not isinstance(names, Sequence):
            names = [padding]
        if len(names) not in (1, ndim):
            raise WarpError(f"{len(names)} paddings were given for {ndim}D data. Give one, or one per axis, x first.")
        paddings = tuple(map(_padding_named, names))
        if align_corners:
            paddings = tuple(PADDING_RULES[name].with_aligned_corners or name for name in paddings)
        return cls(MODE_ALIASES.get(mode, mode), paddings * (ndim // len(paddings)), plain_fill(fill))

    @property
    def interpolator(self) -> Mode:
        return MODES[self.mode]

    @property
    def padding_rules(self) -> tuple[Padding, ...]:
        return tuple(PADDING_RULES[name] for name in self.padding)

    @property
    def fill_values(self) -> tuple[float, ...]:
        """The one number, or those of the channels."""
        return self.fill if isinstance(self.fill, tuple) else (self.fill,)

    def fills(self, channels: int) -> tuple[float, ...]:
        """One for each channel."""
        if not isinstance(self.fill, tuple):
            return (self.fill,) * channels
        if len(self.fill) != channels:
            held = "1 channel" if channels == 1 else f"{channels} channels"
            raise WarpError(
                f"The fill has {len(self.fill)} values, but the image has {held}. Give one, or one for each."
            )
        return self.fill

    def check_fill(self, dtype: str) -> None:
        for fill in self.fill_values:
            if not isfinite(fill) and "float" not in dtype:
                raise WarpError(f"A result of type {dtype} cannot hold the fill {fill}. Ask for a floating type.")
