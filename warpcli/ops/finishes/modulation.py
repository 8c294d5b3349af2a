"""`--modulate`: an amount that is spread thinner where the chain stretches it, so that its total is kept."""

from dataclasses import dataclass

import numpy as np

from warpcli.ops.finishes import Finish
from warpcli.ops.matrices import determinant


@dataclass(frozen=True)
class Modulation(Finish):
    voxel_ratio: float  # the volume of an input voxel over that of an output voxel
    channels: int  # the first so many hold amounts; alpha is none

    def __call__(self, values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        values[: self.channels] *= np.abs(determinant(slopes)) * self.voxel_ratio  # a mirror takes nothing away
        return values
