"""Inputs for `affine_sample` and `splat`, each with the same function written out through plain sampling."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from warpcli import functional
from warpcli.commands.gradcheck.sampling.function import GridSetting

BETWEEN = "between pixels"
CENTRES = "pixel centres"
UNKNOWN = "unknown vectors"
WIDE = "wide weights"
ROWS = (BETWEEN, CENTRES, UNKNOWN, WIDE)


class DerivedCase(NamedTuple):
    row: str
    conditions: dict[str, Any]
    function: Callable[..., Tensor]
    definition: Callable[..., Tensor]
    inputs: dict[str, np.ndarray]  # in float64, the pixels first

    @property
    def is_smooth(self) -> bool:
        """No position is within 1/32 pixel of a kink, so finite differences hold."""
        return self.row != CENTRES


def affine_cases(image: np.ndarray, settings: Sequence[GridSetting], rng: np.random.Generator) -> Iterator[DerivedCase]:
    """Every theta takes some points out of the image."""
    ndim = image.ndim - 2
    for setting in settings:
        shift = rng.choice([-1.0, 1.0], ndim)
        shear = rng.integers(-3, 4, (ndim, ndim)) / 8
        yield _affine_case(BETWEEN, image, setting, np.eye(ndim) + shear, shift + 1 / 32)
        yield _affine_case(CENTRES, image, setting, np.eye(ndim), shift)


def _affine_case(
    row: str, image: np.ndarray, setting: GridSetting, matrix: np.ndarray, shift: np.ndarray
) -> DerivedCase:
    """`matrix` and `shift` are in pixels, about the centre."""
    size = image.shape[:1:-1]
    unit = setting.unit(size)
    centre = np.subtract(size, 1) / 2
    indices = np.moveaxis(np.indices(image.shape[2:])[::-1], 0, -1)
    exact_grid = torch.from_numpy(((indices - centre) @ matrix.T + shift) / unit)
    theta = np.column_stack([matrix * unit, shift]) / unit[:, None]
    options = {"mode": setting.mode, "padding_mode": setting.padding, "align_corners": setting.align_corners}

    def definition(image: Tensor, theta: Tensor) -> Tensor:
        # affine_grid's own rounding could take a point off its kink, so it gives only the derivatives.
        moves = torch.nn.functional.affine_grid(theta - theta.detach(), list(image.shape), setting.align_corners)
        return functional.grid_sample(image, exact_grid + moves, **options)  # type: ignore[arg-type]

    function = partial(functional.affine_sample, **options)  # type: ignore[arg-type]
    return DerivedCase(row, setting._asdict(), function, definition, {"u": image, "theta": theta[None]})


def splat_cases(values: np.ndarray, rng: np.random.Generator) -> Iterator[DerivedCase]:
    """Every flow has collisions, leaves holes and runs out of the frame."""
    spatial = values.shape[2:]
    whole = rng.integers(-2, 3, (1, len(spatial), *spatial)).astype(float)
    between = whole + rng.uniform(0.2, 0.8, whole.shape)
    unknown = np.where(rng.random(whole.shape) < 0.1, np.nan, between)
    weights = rng.uniform(0.5, 2, (1, 1, *spatial))

    def case(row: str, reduce: str, flow: np.ndarray, weights: np.ndarray) -> DerivedCase:
        inputs = {"u": values, "field": flow, "weights": weights}
        return DerivedCase(row, {"reduce": reduce}, partial(_splat, reduce), partial(_splat_by_matrix, reduce), inputs)

    for reduce in ("sum", "mean", "softmax"):
        for row, flow in {BETWEEN: between, CENTRES: whole, UNKNOWN: unknown}.items():
            yield case(row, reduce, flow, weights)
    yield case(WIDE, "softmax", between, weights + 100 * rng.integers(0, 2, weights.shape))


def _splat(reduce: str, values: Tensor, flow: Tensor, weights: Tensor) -> Tensor:
    return functional.splat(values, flow, reduce=reduce, weights=weights)


def _splat_by_matrix(reduce: str, values: Tensor, flow: Tensor, weights: Tensor) -> Tensor:
    """A point gives each pixel the share that it would read from it."""
    spatial = values.shape[2:]
    one_pixel_each = torch.eye(prod(spatial), dtype=values.dtype).view(1, -1, *spatial)
    shares = functional.warp(one_pixel_each, flow.nan_to_num(1e9))[0].flatten(1)  # (pixels, points)
    if reduce == "softmax":
        weights = weights.exp()
    shares = shares * weights.flatten()
    sums = values.flatten(2) @ shares.T
    if reduce != "sum":
        totals = shares.sum(1)
        sums = sums / torch.where(totals > 0, totals, torch.inf)
    return sums.view(values.shape)
