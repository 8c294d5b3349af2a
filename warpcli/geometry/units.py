"""Units of length and time, and how large an image's pixels are in space."""

from math import isfinite

import numpy as np

from warpcli.geometry.grid import homogeneous
from warpcli.records import record, replace

MILLIMETRE = "millimeter"
MICROMETRE = "micrometer"
SECOND = "second"
# By OME-Zarr's name: the symbol that ImageJ and OME-TIFF use, and the size in millimetres or seconds.
_LENGTHS = {
    "kilometer": ("km", 1e6),
    "meter": ("m", 1e3),
    "decimeter": ("dm", 1e2),
    "inch": ("in", 25.4),
    "centimeter": ("cm", 10.0),
    MILLIMETRE: ("mm", 1.0),
    MICROMETRE: ("\N{MICRO SIGN}m", 1e-3),
    "nanometer": ("nm", 1e-6),
    "angstrom": ("\N{LATIN CAPITAL LETTER A WITH RING ABOVE}", 1e-7),
    "picometer": ("pm", 1e-9),
}
_TIMES = {
    "day": ("d", 86400.0),
    "hour": ("h", 3600.0),
    "minute": ("min", 60.0),
    SECOND: ("s", 1.0),
    "millisecond": ("ms", 1e-3),
    "microsecond": ("\N{MICRO SIGN}s", 1e-6),
    "nanosecond": ("ns", 1e-9),
}
_NAMES = {symbol.casefold(): name for name, (symbol, _) in (_LENGTHS | _TIMES).items()}
_NAMES |= {name: name for name in _LENGTHS | _TIMES}
_NAMES |= {"um": MICROMETRE, "micron": MICROMETRE, "inches": "inch"}
_NAMES |= {"hr": "hour", "sec": SECOND, "msec": "millisecond", "us": "microsecond", "usec": "microsecond"}


def unit_name(unit: object) -> str | None:
    """Return OME-Zarr's name for a unit of length or time, however it is spelled, if it is known."""
    spelling = str(unit).strip().casefold().replace("metre", "meter")
    return _NAMES.get(spelling) or _NAMES.get(spelling.removesuffix("s"))


def length_symbol(unit: str | None) -> str | None:
    name = unit_name(unit)
    return _LENGTHS[name][0] if name in _LENGTHS else None


def millimetres(unit: str | None) -> float | None:
    """Return the length of a unit, if it is known."""
    name = unit_name(unit)
    return _LENGTHS[name][1] if name in _LENGTHS else None


def seconds(step: object, unit: object) -> float | None:
    """Return the time between frames, if a header gives a usable number in a known unit."""
    name = unit_name(unit)
    if name in _TIMES and isinstance(step, int | float) and isfinite(step) and step > 0:
        return step * _TIMES[name][1]
    return None


def ratio(unit: str | None, other: str | None) -> float:
    """Return how many `other`s make a `unit`; 1 unless both are known."""
    ours = millimetres(unit)
    theirs = millimetres(other)
    return ours / theirs if ours and theirs else 1.0


@record(eq=True)
class PhysicalScale:
    """A point `p` of a grid's world lies at `origin + scale * p` in space, which is LPS as in ITK.

    Both have x, y and z. For a 2D grid, z is that of the slices in its series. A scan whose axes do not run along
    LPS has a `turn` as well, which is applied last.
    """

    unit: str | None
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)
    turn: tuple[float, ...] | None = None  # a 4x4 matrix, row by row

    def affine(self, ndim: int) -> np.ndarray:
        stated = homogeneous(np.diag(self.scale[:ndim]), np.array(self.origin[:ndim]))
        kept = [*range(ndim), 3]
        return self._turn_in(ndim)[np.ix_(kept, kept)] @ stated

    def _turn_in(self, ndim: int) -> np.ndarray:
        """Return the 4x4 share of the turn that a grid of `ndim` axes can take: a picture stays in x and y."""
        share = np.eye(4)
        if self.turn is None:
            return share
        turn = np.reshape(self.turn, (4, 4))
        if np.allclose(turn[ndim:3, :ndim], 0):
            kept = np.ix_([*range(ndim), 3], [*range(ndim), 3])
            share[kept] = turn[kept]
        return share

    def turned_onto(self, affine: np.ndarray) -> "PhysicalScale":
        """Return it with the turn that makes `affine` (4x4) its matrix."""
        turn = affine @ np.linalg.inv(replace(self, turn=None).affine(3))
        return replace(self, turn=_entries(turn))

    def in_unit(self, unit: str | None) -> "PhysicalScale":
        factor = ratio(self.unit, unit)
        scale = tuple(step * factor for step in self.scale)
        origin = tuple(start * factor for start in self.origin)
        if self.turn is None:
            return PhysicalScale(unit, scale, origin)
        turn = np.reshape(self.turn, (4, 4))
        return PhysicalScale(unit, scale, origin, _entries(homogeneous(turn[:3, :3], turn[:3, 3] * factor)))

    def applied(self, ndim: int) -> "PhysicalScale":
        """Return what is left to say once a grid of `ndim` axes has been moved by `affine`."""
        left = PhysicalScale(self.unit, (1.0,) * ndim + self.scale[ndim:], (0.0,) * ndim + self.origin[ndim:])
        if self.turn is None or ndim == 3:
            return left
        return replace(left, turn=_entries(np.reshape(self.turn, (4, 4)) @ np.linalg.inv(self._turn_in(ndim))))


def _entries(matrix: np.ndarray) -> tuple[float, ...]:
    return tuple((matrix.ravel() + 0.0).tolist())  # which has no negative zeros
