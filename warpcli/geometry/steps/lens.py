"""What a lens does to a ray, which is given as the point where it meets the plane z = 1."""

import struct
from math import inf

import numpy as np
from numpy.polynomial import Polynomial

from warpcli._native import address_of, apply_lens
from warpcli.caching import cached_property
from warpcli.geometry.steps.formula import Formula
from warpcli.records import record

_NEGLIGIBLE = 1e-100  # a coefficient by which the search for roots cannot divide
_CANCELLING = 0.01  # a zero and a pole that lie this close, for their size, undo each other
_GUESSES = 2048


@record
class Lens(Formula):
    """OpenCV's radial, tangential and thin-prism terms. Past the radius where it turns back, a point is unknown."""

    numerator: tuple[float, ...]  # of the radial factor: the coefficients of r², r⁴, r⁶ and r⁸, or fewer
    denominator: tuple[float, ...] = (0.0, 0.0, 0.0)  # all of r², r⁴ and r⁶
    tangential: tuple[float, ...] = (0.0, 0.0)
    prism: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)  # of r² and r⁴, for x and then for y
    kind = "lens"
    tolerance = 1e-9  # in focal lengths

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._applied(points, self._largest_square)[:2]

    def terms(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the radial factor at each point, and what the other terms add."""
        *moved, factor = self._applied(points, inf)
        return factor, moved - points * factor

    def _applied(self, points: np.ndarray, largest_square: float) -> np.ndarray:
        """Return the new x and y, and the radial factor (kernels/cpu/lens.h)."""
        x, y = (np.ascontiguousarray(along, float) for along in points)
        p1, p2 = self.tangential
        s1, s2, s3, s4 = self.prism
        numerator = (*self.numerator, 0, 0, 0, 0)[:4]
        lens = struct.pack("14d", *numerator, *self.denominator, p2 + s1, s2, p1 + s3, s4, p1, p2, largest_square)
        rows = np.empty((3, *x.shape))
        apply_lens(lens, address_of(x), address_of(y), x.size, address_of(rows))
        return rows

    def guess_source(self, targets: np.ndarray) -> np.ndarray:
        """Return the inverse of the radial factor alone."""
        return targets / np.interp(np.hypot(*targets), *self._factor_by_radius)

    @cached_property
    def _radial_factor(self) -> tuple[Polynomial, Polynomial]:
        """The factor as a fraction in r². A fitted model often has a pole beside a zero, which is no turning point."""
        above = Polynomial([1, *self.numerator]).trim(_NEGLIGIBLE)
        below = Polynomial([1, *self.denominator]).trim(_NEGLIGIBLE)
        zeros = above.roots().astype(complex)
        poles = below.roots().astype(complex)
        close = np.abs(zeros[:, None] - poles) < _CANCELLING * np.abs(poles)
        if not close.any() or close.any(axis=0).sum() != close.any(axis=1).sum():
            return above, below
        return _with_roots(zeros[~close.any(axis=1)]), _with_roots(poles[~close.any(axis=0)])

    @cached_property
    def _largest_square(self) -> float:
        """The r² at which `r * factor` stops growing."""
        above, below = self._radial_factor
        slope = above * below + Polynomial([0, 2]) * (above.deriv() * below - above * below.deriv())
        ends = np.concatenate([slope.trim(_NEGLIGIBLE).roots(), below.roots()])
        return float(ends.real[(ends.imag == 0) & (ends.real > 0)].min(initial=inf))

    @cached_property
    def _factor_by_radius(self) -> tuple[np.ndarray, np.ndarray]:
        """Radii after the lens, and the factor that leads to each."""
        above, below = self._radial_factor
        widest = np.arctan(np.sqrt(self._largest_square))
        radii = np.tan(np.linspace(0, widest, _GUESSES, endpoint=False))
        factors = above(radii**2) / below(radii**2)
        return radii * factors, factors


@record
class Equidistant(Formula):
    """An ideal fisheye, in which a ray's distance from the centre is its angle to the axis."""

    backwards: bool = False
    kind = "fisheye"

    def __call__(self, points: np.ndarray) -> np.ndarray:
        x, y = points
        before = np.maximum(np.sqrt(x * x + y * y), 1e-100)
        if self.backwards:
            return points * (np.tan(np.where(before < np.pi / 2, before, np.nan)) / before)
        return points * (np.arctan(before) / before)

    def inverse(self) -> "Equidistant":
        return Equidistant(not self.backwards)


@record
class Unified(Formula):
    """Mei's model: a ray meets the unit sphere, which is seen from `xi` behind its centre."""

    xi: float
    backwards: bool = False
    kind = "fisheye"

    def __call__(self, points: np.ndarray) -> np.ndarray:
        x, y = points
        square = x * x + y * y
        if not self.backwards:
            return points / (1 + self.xi * np.sqrt(1 + square))
        reach = (self.xi + np.sqrt(1 + (1 - self.xi**2) * square)) / (1 + square)
        return points * (reach / np.where(reach > self.xi, reach - self.xi, np.nan))

    def inverse(self) -> "Unified":
        return Unified(self.xi, not self.backwards)


Projection = Equidistant | Unified


def _with_roots(roots: np.ndarray) -> Polynomial:
    """Return the real polynomial that is 1 at 0."""
    return Polynomial(np.atleast_1d(np.poly(1 / roots)).real)
