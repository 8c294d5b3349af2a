"""Calling a function that has grid_sample's signature, with lists of points."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from warpcli.commands.gradcheck.implementation import Implementation, Refused, TensorVariant, to_numpy
from warpcli.options.sampling import MODES, Mode

_TORCH_MODES = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}


class GridSetting(NamedTuple):
    mode: str
    padding: str
    align_corners: bool

    @property
    def interpolator(self) -> Mode:
        return MODES[self.mode]

    def scale(self, size: tuple[int, ...]) -> np.ndarray:
        """Pixels for each unit of the grid, x first."""
        return np.subtract(size, self.align_corners) / 2

    def unit(self, size: tuple[int, ...]) -> np.ndarray:
        """The scale, or 1 on an axis of one pixel with aligned corners, where the grid moves nothing."""
        return np.where(self.scale(size) > 0, self.scale(size), 1)

    def normalise(self, positions: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        return (positions - np.subtract(size, 1) / 2) / self.unit(size)


@dataclass(frozen=True)
class SampleFunction:
    implementation: Implementation
    setting: GridSetting
    variant: TensorVariant

    @property
    def conditions(self) -> dict[str, Any]:
        return self.setting._asdict() | self.variant._asdict()

    def __call__(self, image: Tensor, points: Tensor) -> Tensor:
        """(batch, channels, count), from an image (batch, channels, *spatial) and a grid (batch, count, ndim)."""
        batch, count, ndim = points.shape
        mode, padding, align_corners = self.setting
        shape = (*[1] * (ndim - 1), count)
        options = {"mode": _TORCH_MODES[mode], "padding_mode": padding, "align_corners": align_corners}
        grid = points.reshape(batch, *shape, ndim)
        return self.implementation.call("grid_sample", (*image.shape[:2], *shape), image, grid, **options).flatten(2)

    def values(self, image: Tensor, grid: np.ndarray) -> np.ndarray:
        """(channels, ...) for a batch of one image and a grid (..., ndim)."""
        points = self.variant.tensor(grid.reshape(1, -1, grid.shape[-1]))
        return to_numpy(self(image, points)).reshape(-1, *grid.shape[:-1])

    def feels_float64(self, ndim: int) -> bool:
        """Whether it sees changes that float32 would round away. Many kernels refuse float64, and some cast it."""
        image = np.arange(1.0, 4**ndim + 1).reshape(1, 1, *[4] * ndim)
        grid = np.full((1, ndim), 0.125)
        try:
            plain, brighter, moved = (
                self.values(self.variant.image(image + a), grid + b) for a, b in ((0, 0), (2**-35, 0), (0, 2**-35))
            )
        except Refused:
            return False
        return bool(plain != brighter and (plain != moved or self.setting.interpolator.copies))
