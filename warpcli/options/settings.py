"""What a user chooses about a warp, apart from its files."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import isnan, nan
from numbers import Integral
from typing import Any

from warpcli.errors import WarpError
from warpcli.options.canvas import Size, SizeLike, SpacingLike, parse_orientation, parse_size, parse_spacing
from warpcli.options.choices import (
    AXES,
    BACKENDS,
    COMPONENT_LAYOUTS,
    DTYPES,
    HEADER_FORMS,
    REORIENTED,
    as_switch,
    one_of,
)
from warpcli.options.conventions import SELECTABLE_CONVENTIONS
from warpcli.options.sampling import MODE_NAMES, Fill, Sampling, plain_fill
from warpcli.records import field_names, record
from warpcli.remedies import spelled

_SWITCHES = ("align_corners", "resize_field", "antialias", "modulate", "straight_alpha", "strip")
_CHOICES = {
    "mode": MODE_NAMES,
    "convention": SELECTABLE_CONVENTIONS,
    "header_form": HEADER_FORMS,
    "dtype": DTYPES,
    "backend": BACKENDS,
    "axes": AXES,
}


@record(eq=True, kw_only=True)
class Settings:
    """Each field is the flag of the same name. Making one refuses what is wrong for any input.

    None leaves the choice to the files and the job.
    """

    convention: str | None = None
    align_corners: bool = False
    resize_field: bool = False
    header_form: str | None = None
    layer: str | None = None
    axes: str | None = None
    size: SizeLike | None = None
    spacing: SpacingLike | None = None
    orient: str | None = None
    mode: str | None = None
    padding: str | Sequence[str] | None = None
    fill: float | Sequence[float] | str | None = None
    nodata: float | str | None = None
    antialias: bool | None = None
    modulate: bool = False
    reorient: str | None = None
    quality: int | None = None
    dtype: str | None = None
    straight_alpha: bool = False
    strip: bool = False
    frames: str | range | None = None
    backend: str = "auto"

    def __post_init__(self) -> None:
        self._check_types()
        self._any_sampling()
        _frame_range(self.frames)
        if self.size is not None and self.spacing is not None and not self.fits:
            raise WarpError(f"{spelled('size')} and {spelled('spacing')} each settle the other. Give one of them.")
        _ = self.sides, self.lengths, self.directions, self.reorientation, self.missing
        if self.quality is not None and not (isinstance(self.quality, Integral) and self.quality in range(1, 101)):
            raise WarpError(f"quality must be a whole number from 1 to 100, not {self.quality!r}.")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, one_of(name.replace("_", " "), value, choices))

    def _check_types(self) -> None:
        for name in _SWITCHES:
            if getattr(self, name) is not None:
                object.__setattr__(self, name, as_switch(name, getattr(self, name)))
        if not isinstance(self.padding, str | Sequence | None):
            raise WarpError(f"padding must be a name, or one for each axis, not {self.padding!r:.60}.")
        if not isinstance(self.dtype, str | None):
            import numpy as np

            with suppress(TypeError, ValueError):  # it is then refused among the choices
                object.__setattr__(self, "dtype", np.dtype(self.dtype).name)

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Settings":
        """Return the settings among a command's arguments."""
        return cls(**{name: arguments[name] for name in field_names(cls) if name in arguments})

    @property
    def copies(self) -> bool:
        """Whether the mode copies the input's values and never blends them."""
        return self._any_sampling().interpolator.copies

    @property
    def wraps(self) -> tuple[bool, ...]:
        """Whether the input repeats, for each padding that is given."""
        return tuple(name == "wrap" for name in self._any_sampling().padding)

    @property
    def fills_with_least(self) -> bool:
        """Whether the fill is the input's smallest value."""
        return isinstance(self.fill, str) and self.fill.strip().lower() == "min"

    @property
    def fill_numbers(self) -> Fill:
        """The numbers that `fill` gives, or else 0."""
        return 0 if self.fill is None or self.fills_with_least else plain_fill(self.fill)

    @property
    def missing(self) -> float | None:
        """The value that marks a pixel of the input as missing: NaN by default, and None if no value does."""
        if self.nodata is None:
            return nan
        if str(self.nodata).strip().lower() == "none":
            return None
        try:
            return float(self.nodata)
        except (TypeError, ValueError):
            raise WarpError(f"nodata must be a number, or none, not {self.nodata!r:.60}.") from None

    @property
    def marker(self) -> float | None:
        """The number that marks missing pixels, unless only NaN does."""
        return None if self.missing is None or isnan(self.missing) else self.missing

    @property
    def frame_range(self) -> range | None:
        return _frame_range(self.frames)

    @property
    def wanted_size(self) -> Size:
        return Size() if self.size is None else parse_size(self.size)

    @property
    def sides(self) -> tuple[int, ...]:
        """The sides that `size` gives, if it gives them all."""
        return self.wanted_size.sides

    @property
    def fits(self) -> bool:
        return self.wanted_size.fits

    @property
    def rescales(self) -> bool:
        """Whether the whole result is cut into other pixels, whatever the chain. `sides` may be a canvas instead."""
        return self.spacing is not None or self.wanted_size.is_relative

    @property
    def changes_grid(self) -> bool:
        return not (self.size is None and self.spacing is None and self.orient is None)

    @property
    def lengths(self) -> tuple[float | None, ...]:
        """The lengths that `spacing` gives."""
        return () if self.spacing is None else parse_spacing(self.spacing)

    @property
    def directions(self) -> tuple[tuple[int, int], ...]:
        """The axes' directions that `orient` gives."""
        return () if self.orient is None else parse_orientation(self.orient)

    @property
    def turns(self) -> bool:
        """Whether `reorient` asks for the values to be turned."""
        return self.reorientation[0] not in ("", "none")

    @property
    def reorientation(self) -> tuple[str, str]:
        """What `reorient` says is to be turned, and the tool that stored it. Either may be empty."""
        if self.reorient is None:
            return "", ""
        kind, _, tool = str(self.reorient).partition(",")
        return one_of("reorientation", kind, REORIENTED), tool and one_of("layout", tool, COMPONENT_LAYOUTS)

    def _any_sampling(self) -> Sampling:
        padding = self.padding or "zeros"
        names = padding.split(",") if isinstance(padding, str) else padding
        mode = "linear" if self.mode is None else self.mode
        return Sampling.parse(mode, names, self.fill_numbers, min(len(names), 3))


def _frame_range(frames: str | range | None) -> range | None:
    if frames is None:
        return None
    match = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:[-\u2013]\s*([0-9]{1,18})\s*)?", str(frames))
    numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else frames
    if not (isinstance(numbers, range) and numbers and numbers.step == 1):
        raise WarpError(f"frames must be the first and the last frame's number, such as 1001-1100, not {frames!r:.60}.")
    return numbers
