"""The size, spacing and orientation of the output, as typed or as numbers."""

import re
from collections.abc import Iterable, Sequence
from math import inf
from numbers import Integral
from typing import NamedTuple

from warpcli.errors import WarpError
from warpcli.options.choices import MAX_SIDE

FIT = "fit"
KEEP = "keep"
_PERCENT = r"([0-9]{0,9}\.?[0-9]{1,9}) *%"
_DIRECTIONS = {"R": (0, 1), "L": (0, -1), "A": (1, 1), "P": (1, -1), "S": (2, 1), "I": (2, -1)}

SizeLike = str | Sequence[int]
SpacingLike = str | float | Sequence[float | str]


class Size(NamedTuple):
    """The output's size as it was asked for. Only one of these is set."""

    sides: tuple[int, ...] = ()  # x first
    fits: bool = False
    share: float | None = None  # of the size that the result would otherwise have
    one_side: tuple[int, int] | None = None  # an axis and its pixels. The other axes keep their proportions

    @property
    def is_relative(self) -> bool:
        return self.share is not None or self.one_side is not None


def parse_size(size: SizeLike) -> Size:
    text = size.strip().lower() if isinstance(size, str) else ""
    if text == FIT:
        return Size(fits=True)
    if (percent := re.fullmatch(_PERCENT, text)) and float(percent[1]) > 0:
        return Size(share=float(percent[1]) / 100)
    words = _words(size)
    given = [word for word in words if word != ""]
    is_complete = len(words) in (2, 3) and len(given) in (1, len(words))
    if not is_complete or not all(isinstance(word, Integral) or _is_count(word) for word in given):
        raise WarpError(f"size must be WIDTHxHEIGHT, XxYxZ, 256x, x256, 50% or fit, not {size!r:.60}.")
    sides = tuple(map(int, given))
    if not all(1 <= side <= MAX_SIDE for side in sides):
        raise WarpError(f"Each side of the size must be from 1 to {MAX_SIDE}, which {size!r:.60} is not.")
    if len(given) == 1:
        return Size(one_side=(words.index(given[0]), sides[0]))
    return Size(sides)


def parse_spacing(spacing: SpacingLike) -> tuple[float | None, ...]:
    """Return one length for every axis, or one for each, x first. None stands for `keep`."""
    try:
        lengths = tuple(None if str(word).lower() == KEEP else float(word) for word in _words(spacing))
    except (TypeError, ValueError):
        lengths = ()
    if len(lengths) not in (1, 2, 3) or not all(length is None or 0 < length < inf for length in lengths):
        raise WarpError(
            f"spacing must be a positive number, or one for each axis as in 1,1,2.5 or 1,1,keep, not {spacing!r:.60}."
        )
    return lengths


def parse_orientation(letters: str) -> tuple[tuple[int, int], ...]:
    """Return the axis of RAS space that each of the output's axes runs along, and its sign."""
    directions = tuple(_DIRECTIONS.get(letter, (-1, 0)) for letter in str(letters).strip().upper())
    if sorted(axis for axis, _ in directions) != [0, 1, 2]:
        raise WarpError(f"orient must have one each of R or L, A or P, and S or I, such as RAS, not {letters!r:.60}.")
    return directions


def _words(given: SizeLike | SpacingLike) -> list:
    if isinstance(given, str):
        return re.split(r"\s*[xX\u00d7,]\s*", given.strip())
    return list(given) if isinstance(given, Iterable) else [given]


def _is_count(word: object) -> bool:
    return isinstance(word, str) and re.fullmatch(r"[0-9]{1,18}", word) is not None
