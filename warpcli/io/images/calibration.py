"""Units of length and time, and how large an image's pixels are in space."""

from dataclasses import dataclass

import numpy as np

from warpcli.geometry.grid import homogeneous

MILLIMETRE = "millimeter"
MICROMETRE = "micrometer"
_MICRO = ("u", "\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}")
_POWERS = {"kilo": 6, "": 3, "deci": 2, "centi": 1, "milli": 0, "micro": -3, "nano": -6, "pico": -9}
_MILLIMETRES = {f"{prefix}meter": 10.0**power for prefix, power in _POWERS.items()}
_MILLIMETRES |= {"angstrom": 1e-7, "inch": 25.4, "cm": 10.0, "mm": 1.0, "nm": 1e-6, "micron": 1e-3}
_MILLIMETRES |= {f"{micro}m": 1e-3 for micro in _MICRO}


def millimetres(unit: str | None) -> float | None:
    """The length of a unit, if it is known."""
    return _MILLIMETRES.get(str(unit).lower().replace("metre", "meter").removesuffix("s"))


def ratio(unit: str | None, other: str | None) -> float:
    """How many `other`s make a `unit`; 1 unless both are known."""
    ours = millimetres(unit)
    theirs = millimetres(other)
    return ours / theirs if ours and theirs else 1.0


@dataclass(frozen=True)
class Calibration:
    """A point `p` of a grid's world lies at `origin + scale * p` in space, which is LPS as in ITK.

    Both have x, y and z. For a 2D grid, z is that of the slices in its series.
    """

    unit: str | None
    scale: tuple[float, ...] = (1.0, 1.0, 1.0)
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)

    def affine(self, ndim: int) -> np.ndarray:
        return homogeneous(np.diag(self.scale[:ndim]), np.array(self.origin[:ndim]))

    def in_unit(self, unit: str | None) -> "Calibration":
        factor = ratio(self.unit, unit)
        scale = tuple(step * factor for step in self.scale)
        return Calibration(unit, scale, tuple(start * factor for start in self.origin))

    def applied(self, ndim: int) -> "Calibration":
        """What is left to say once a grid of `ndim` axes has been moved by `affine`."""
        return Calibration(self.unit, (1.0,) * ndim + self.scale[ndim:], (0.0,) * ndim + self.origin[ndim:])
