"""B-spline sampling of colour weighted by alpha. Other modes weigh each tap in the kernel, but a prefilter cannot."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from warpcli.backends.buffers import as_batch
from warpcli.backends.cpu import CPU
from warpcli.backends.interface import Backend
from warpcli.geometry.grid import Pixels
from warpcli.ops.sampling.kernels import convert
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.regions import ByRegion
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import Sampling

_LEAST_WEIGHT = 1e-6  # so that a transparent region keeps its own colour


class WeightedSpline(Source):
    """Samples premultiplied colour in float64, and divides by the sampled alpha."""

    def __init__(self, backend: Backend, pixels: Pixels, sampling: Sampling) -> None:
        *colours, alpha = sampling.fills(pixels.shape[-1])
        self._unit = alpha + _LEAST_WEIGHT if 0 < alpha < inf else 1.0  # the alpha whose weight is 1
        if alpha == 0:
            sampling = sampling._replace(fill=(*[colour * _LEAST_WEIGHT for colour in colours], alpha))
        weighted: Pixels = _Premultiplied(pixels, self._unit)
        if isinstance(pixels, ByRegion):
            weighted = replace(pixels, pixels=weighted)
        super().__init__(backend, weighted, sampling._replace(alpha_weighted=False), weighted.dtype)

    def sample_into(self, positions: Positions, pixels: np.ndarray) -> None:
        values = np.empty(pixels.shape, self.dtype)
        super().sample_into(positions, values)
        with np.errstate(all="ignore"):
            values[..., :-1] /= _weight(values, self._unit)
        as_batch(pixels)[...] = CPU.download(convert(CPU, CPU.upload(as_batch(values)), pixels.dtype.name))


@dataclass(frozen=True, eq=False)
class _Premultiplied:
    pixels: Pixels
    unit: float
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.pixels.shape

    def __getitem__(self, box: Any, /) -> np.ndarray:
        values = self.pixels[box].astype(self.dtype)
        with np.errstate(all="ignore"):
            values[..., :-1] *= _weight(values, self.unit)
        return values


def _weight(values: np.ndarray, unit: float) -> np.ndarray:
    return (values[..., -1:] + _LEAST_WEIGHT) / unit
