"""Probes on an image under one setting, with the judge's answers for them."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from torch import Tensor

from warpcli.commands.gradcheck.comparison import Places
from warpcli.commands.gradcheck.implementation import Implementation, TensorVariant
from warpcli.commands.gradcheck.sampling.function import SampleFunction
from warpcli.commands.gradcheck.sampling.judge import Verdict, judge, locate, tolerances

_FLAT = 1e-9  # of the largest pixel nearby


@dataclass(frozen=True, eq=False)
class Case:
    """Channels are judged as one weighted mean, so a derivative reads as the image's units per pixel."""

    places: Places  # as they lie after rounding to the grid's type
    grid: np.ndarray  # (probes, ndim), in that type
    weights: np.ndarray  # (channels, probes); each column sums to 1
    verdict: Verdict
    informative: np.ndarray  # (probes,): the image is not flat there

    @classmethod
    def judged(
        cls,
        reference: SampleFunction,
        image: Tensor,
        places: Places,
        weights: np.ndarray,
        dtype: str,
        order: int,
        exact: bool,
    ) -> "Case":
        """For code that is given a grid of `dtype`. `reference` is the forward pass, and `image` is in float64."""
        size = tuple(image.shape[:1:-1])
        setting = reference.setting
        grid = setting.normalise(places.positions, size).astype(dtype)
        located = locate(grid, size, setting, exact)
        around = _pixels_around(reference, image, located.positions)
        largest = np.abs(around).max((0, 2))
        spread = np.ptp(around, axis=2).max(0)
        informative = spread > _FLAT * largest
        if setting.padding in ("zeros", "fov"):  # the fill is a neighbour too
            near_edge = ((located.positions < 2) | (located.positions > np.subtract(size, 3))).any(1)
            spread = np.where(near_edge, np.maximum(spread, largest), spread)
        limits = tolerances(located, size, largest, spread, float(np.finfo(dtype).eps))

        def forward(points: np.ndarray) -> np.ndarray:
            # The pixels are finite. A NaN that the forward pass makes of them must not become the expected answer.
            values = np.nan_to_num(reference.values(image, points), nan=0, posinf=0, neginf=0)
            return np.einsum("cp...,cp->p...", values, weights)

        verdict = judge(forward, located, size, setting, limits, order, exact)
        # A probe aimed a hair outside the border counts as on it for other code, but a slope of 0 is right there.
        verdict = replace(verdict, inner_slope=np.where(places.positions % 1 == 0, verdict.inner_slope, 0))
        return cls(places._replace(positions=located.positions), grid, weights, verdict, informative)


def reference_for(function: SampleFunction, ndim: int) -> SampleFunction:
    """The float64 forward pass that judges `function`: its own, or warp's if it has none."""
    own = replace(function, variant=TensorVariant("float64", "contiguous", function.variant.backend))
    if function.implementation.is_ours or own.feels_float64(ndim):
        return own
    return replace(own, implementation=Implementation.load("warp"), variant=own.variant._replace(backend="cpu"))


def channel_weights(channels: int, count: int, rng: np.random.Generator) -> np.ndarray:
    weights = rng.uniform(0.25, 1, (channels, count))
    return weights / weights.sum(0)


def _pixels_around(reference: SampleFunction, image: Tensor, positions: np.ndarray) -> np.ndarray:
    """(channels, probes, taps): all that a probe can read. They set tolerances, and never an expected value."""
    size = tuple(image.shape[:1:-1])
    setting = reference.setting
    reach = max(setting.interpolator.taps // 2, 1)
    taps = np.rint(positions)[:, None] + list(product(range(-reach, reach + 1), repeat=len(size)))
    padding = "border" if setting.padding in ("zeros", "fov") else setting.padding
    copying = setting._replace(mode="nearest", padding=padding)
    copier = SampleFunction(Implementation.load("warp"), copying, reference.variant._replace(backend="cpu"))
    return copier.values(image.cpu(), setting.normalise(taps, size))
