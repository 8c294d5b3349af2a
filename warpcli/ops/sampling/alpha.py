"""B-spline sampling of colour weighted by alpha. Other modes weigh each tap in the kernel, but a prefilter cannot."""

from collections.abc import Callable
from copy import copy
from functools import partial
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.geometry.grid import Pixels
from warpcli.geometry.tiles import Box
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.regions import derived
from warpcli.ops.sampling.rounding import rounded
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import Sampling

if TYPE_CHECKING:
    from warpcli.ops.sampling.resize import Resize

LEAST_ALPHA = 1e-6  # so that a transparent region keeps its own colour


class WeightedSpline:
    """Stands in for a `Source`. It samples premultiplied colour in float64, and divides by the sampled alpha."""

    dtype: np.dtype = np.dtype(float)

    def __init__(self, backend: Backend, pixels: Pixels, sampling: Sampling) -> None:
        self.sampling = sampling
        *colours, alpha = sampling.fills(pixels.shape[-1])
        self._unit = alpha + LEAST_ALPHA if 0 < alpha < inf else 1.0  # the alpha whose weight is 1
        if alpha == 0:
            sampling = sampling._replace(fill=(*[colour * LEAST_ALPHA for colour in colours], alpha))
        weighted = derived(pixels, partial(_premultiplied, unit=self._unit))
        self._source = Source(backend, weighted, sampling._replace(alpha_weighted=False), self.dtype)

    def uncut(self) -> "WeightedSpline":
        twin = copy(self)
        twin._source = self._source.uncut()
        return twin

    def sample_into(self, positions: Positions, pixels: np.ndarray) -> None:
        self._fill(pixels, partial(self._source.sample_into, positions))

    def resize_into(self, plan: "Resize", box: Box, pixels: np.ndarray) -> None:
        self._fill(pixels, partial(self._source.resize_into, plan, box))

    def _fill(self, pixels: np.ndarray, sample: Callable[[np.ndarray], None]) -> None:
        values = np.empty(pixels.shape, self.dtype)
        sample(values)
        with np.errstate(all="ignore"):
            values[..., :-1] /= _weight(values, self._unit)
        pixels[...] = rounded(values, pixels.dtype)


Sampler = Source | WeightedSpline


def _premultiplied(pixels: np.ndarray, unit: float) -> np.ndarray:
    values = pixels.astype(float)
    with np.errstate(all="ignore"):
        values[..., :-1] *= _weight(values, unit)
    return values


def _weight(values: np.ndarray, unit: float) -> np.ndarray:
    return (values[..., -1:] + LEAST_ALPHA) / unit
