"""Steps between a plane and angles, which are in radians."""

import numpy as np

from warpcli.geometry.steps.formula import Formula, FrontOfHomography, apply_matrix
from warpcli.records import record, replace


@record
class Polar(Formula):
    """From (radius, angle) to (x, y). Backwards, the angle runs from 0 to 2π."""

    backwards: bool = False
    kind = "polar"

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if self.backwards:
            x, y = points
            return np.stack([np.sqrt(x * x + y * y), np.arctan2(y, x) % (2 * np.pi)])
        radius, angle = points
        # A row of the output usually has one angle, and a sine takes far longer than a copy.
        starts = np.flatnonzero(np.concatenate([[True], angle[1:] != angle[:-1]])[: len(angle)])
        distinct = angle[starts]
        moved = np.stack([np.cos(distinct), np.sin(distinct)]).repeat(np.diff(starts, append=len(angle)), axis=1)
        moved *= radius
        return moved

    def inverse(self) -> "Polar":
        return Polar(not self.backwards)


@record
class PinholeView(Formula):
    """From a pinhole camera's pixels to longitude and latitude. Like x and y, those grow rightwards and downwards."""

    to_ray: np.ndarray  # (3, 3), from a pixel to its direction; z is straight ahead in the panorama
    backwards: bool = False
    kind = "view"

    def __call__(self, points: np.ndarray) -> np.ndarray:
        if self.backwards:
            return self._pixels_at(*points)
        x, y, z = apply_matrix(self.to_ray, points)
        return np.stack([np.arctan2(x, z), np.arctan2(y, np.sqrt(x * x + z * z))])

    def _pixels_at(self, longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
        level = np.cos(latitude)
        ray = np.stack([level * np.sin(longitude), np.sin(latitude), level * np.cos(longitude)])
        return FrontOfHomography(np.c_[np.linalg.inv(self.to_ray), np.zeros(3)])(ray)

    def inverse(self) -> "PinholeView":
        return replace(self, backwards=not self.backwards)
