"""Calling a sampler at any points, whether it takes a grid, a map or a flow."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from warpcli.functional.gradchecker.implementation import Implementation
from warpcli.functional.gradchecker.reference import GridSetting
from warpcli.functional.gradchecker.variants import TensorVariant, to_numpy
from warpcli.options.conventions import DISPLACEMENT_CONVENTIONS
from warpcli.records import field, record

_TORCH_MODES = {"linear": "bilinear", "cubic": "bicubic"}
_IN_ARRAY_ORDER = ("voxel", "coords")


class Coordinates(NamedTuple):
    """What a sampler's numbers mean: position = number * scale + origin, in pixels, x first."""

    scale: np.ndarray
    origin: np.ndarray

    @property
    def unit(self) -> np.ndarray:
        """The scale, or 1 on an axis of one pixel with aligned corners, where a grid moves nothing."""
        return np.where(self.scale > 0, self.scale, 1)

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        return (positions - self.origin) / self.unit

    def positions(self, numbers: np.ndarray) -> np.ndarray:
        return numbers * self.scale + self.origin


@record
class SampleFunction:
    implementation: Implementation
    setting: GridSetting
    variant: TensorVariant
    fills_image: bool = False  # it needs a point for each pixel, as a flow does
    extras: dict[str, Any] = field(default_factory=dict)  # further keywords

    @property
    def described(self) -> dict[str, Any]:
        """Return the parts of its setting that mean something. In pixels, only a reflection has a corner rule."""
        parts = self.setting._asdict()
        if self.implementation.takes != "grid" and self.setting.padding != "reflection":
            del parts["align_corners"]
        return parts

    @property
    def conditions(self) -> dict[str, Any]:
        return self.described | self.variant._asdict()

    def coordinates(self, size: tuple[int, ...], count: int) -> Coordinates:
        """Return those of `count` points on an image of `size`."""
        takes = self.implementation.takes
        if takes == "grid":
            return Coordinates(self.setting.scale(size), np.subtract(size, 1) / 2)
        origin = np.zeros(len(size))
        if takes in DISPLACEMENT_CONVENTIONS:
            pixels = _slots(count, prod(size)) % prod(size)
            origin = np.stack(np.unravel_index(pixels, size[::-1])[::-1], 1)
        return Coordinates(np.ones(len(size)), origin)

    def __call__(self, image: Tensor, points: Tensor) -> Tensor:
        """Return (batch, channels, *shape), for points (batch, *shape, ndim) with as many axes as the image."""
        if not self.fills_image or points.shape[1:-1] == image.shape[2:]:
            return self._call(image, points)
        batch, channels, *spatial = image.shape
        slots = torch.from_numpy(_slots(prod(points.shape[1:-1]), prod(spatial))).to(image.device)
        copies = int(slots[-1]) // prod(spatial) + 1
        everywhere = points.new_zeros(batch, copies * prod(spatial), len(spatial))
        everywhere = everywhere.index_copy(1, slots, points.flatten(1, -2))
        images = image.repeat_interleave(copies, 0) if copies > 1 else image
        result = self._call(images, everywhere.view(batch * copies, *spatial, -1))
        result = result.reshape(batch, copies, channels, -1).transpose(1, 2).flatten(2)
        return result[..., slots].view(batch, channels, *points.shape[1:-1])

    def in_a_row(self, image: Tensor, points: Tensor) -> Tensor:
        """Return (batch, channels, count), for points (batch, count, ndim)."""
        batch, count, ndim = points.shape
        return self(image, points.view(batch, *[1] * (ndim - 1), count, ndim)).flatten(2)

    def values(self, image: Tensor, numbers: np.ndarray) -> np.ndarray:
        """Return (channels, count), for a batch of one image and numbers (count, ndim)."""
        return to_numpy(self.in_a_row(image, self.variant.tensor(numbers[None])))[0]

    def _call(self, image: Tensor, points: Tensor) -> Tensor:
        takes = self.implementation.takes
        field = points
        if takes != "grid":
            field = (points.flip(-1) if takes in _IN_ARRAY_ORDER else points).movedim(-1, 1)
            if points.is_contiguous() and self.variant.layout == "contiguous":
                field = field.contiguous()
        shape = (*image.shape[:2], *points.shape[1:-1])
        result = self.implementation.call("grid_sample", shape, image, field, **self._options(), **self.extras)
        if self.setting.mode == "nearest" and not (image.requires_grad or result.requires_grad):
            return result + 0 * points.sum()  # code that only indexes leaves no record, which means slopes of 0
        return result

    def _options(self) -> dict[str, Any]:
        keywords = self.implementation.keywords
        values = self.setting._asdict()
        if "mode" in keywords and keywords["mode"].default not in _TORCH_MODES:
            values["mode"] = _TORCH_MODES.get(self.setting.mode, self.setting.mode)
        return {keyword.name: values[part] for part, keyword in keywords.items()}


def _slots(count: int, pixels: int) -> np.ndarray:
    """Return where `count` points are put among the pixels of as few copies of an image as hold them."""
    copies = -(-count // pixels)
    return np.linspace(0, copies * pixels - 1, count).round().astype(int)
