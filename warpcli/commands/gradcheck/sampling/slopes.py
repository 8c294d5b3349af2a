"""Values and derivatives in the positions, on real pixels, against the judge."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from warpcli.commands.gradcheck.comparison import Expected, SectionBuilder
from warpcli.commands.gradcheck.implementation import Implementation, TensorVariant, gradients, to_numpy
from warpcli.commands.gradcheck.report import VALUE
from warpcli.commands.gradcheck.sampling.case import Case
from warpcli.commands.gradcheck.sampling.function import SampleFunction

SLOPE = "first derivative"
FLAT_SIDE = "flat side"
OTHER_VALUES = f"{VALUE}, against grid_sample's"


class Measured(NamedTuple):
    check: str
    quantities: list[str]
    found: np.ndarray  # (probes, quantities)
    expected: Expected


def laid_out(pixels: np.ndarray, variant: TensorVariant) -> Tensor:
    """A batch of one. A single channel has no layout, so for channels-last it gains a second, twice as bright."""
    if len(pixels) == 1 and variant.layout != "contiguous":
        pixels = np.concatenate([pixels, 2 * pixels])
    return variant.image(pixels[None])


def weights_for(image: Tensor, case: Case) -> np.ndarray:
    """Those that give the same mean from what `laid_out` made."""
    return case.weights if len(case.weights) == image.shape[1] else case.weights * [[1 / 2], [1 / 4]]


def gains(count: int) -> np.ndarray:
    """A factor of either sign for each probe's cotangent, so that ignoring or misplacing one shows."""
    return np.resize([1, -0.5, 2, -1, 0.75, -1.5, 1.25], count)


def measure(function: SampleFunction, image: Tensor, case: Case) -> Iterator[Measured]:
    """One result at a time, so that those before a refusal still count."""
    count, ndim = case.grid.shape
    verdict = case.verdict
    variant = function.variant
    axes = "xyz"[:ndim]
    unit = function.setting.unit(tuple(image.shape[:1:-1]))
    weights = weights_for(image, case)
    gain = gains(count)[:, None]
    grid = variant.tensor(case.grid[None]).requires_grad_()
    cotangent = variant.image((weights * gain.T)[None]).requires_grad_()

    def mean(channels: Tensor) -> np.ndarray:
        return (to_numpy(channels)[0] * weights).sum(0)

    output = function(image, grid)
    yield Measured(VALUE, ["value"], mean(output)[:, None], verdict.value)
    (first,) = gradients(output, [grid], cotangent)
    yield Measured(SLOPE, [f"d/d{a}" for a in axes], to_numpy(first)[0] / gain / unit, verdict.slope)
    if verdict.curvature is None:
        return
    (first,) = gradients(output, [grid], cotangent, record=True)
    along = gain[::-1]
    rows = [gradients(first, [grid, cotangent], variant.tensor((along * axis)[None]), 2) for axis in np.eye(ndim)]
    hessian = np.stack([to_numpy(row)[0] / (gain * along) / unit for row, _ in rows], 1) / unit[:, None]
    names = [f"d2/d{a}d{b}" for a in axes for b in axes]
    yield Measured("second derivative", names, hessian.reshape(count, -1), verdict.curvature)
    tangents = np.stack([mean(tangent) for _, tangent in rows], 1) / along / unit
    yield Measured("second derivative, grid then cotangent", [f"d2/d{a}dc" for a in axes], tangents, verdict.slope)


def blame_other_values(
    builder: SectionBuilder, function: SampleFunction, image: Tensor, case: Case, wrong: np.ndarray
) -> None:
    """The judge takes the positions to be grid_sample's. Where a slope is `wrong`, other values may be why."""
    ours = SampleFunction(Implementation.load("warp"), function.setting, function.variant._replace(backend="cpu"))
    usual = (ours.values(image.cpu(), case.grid) * weights_for(image, case)).sum(0)[:, None]
    low, high, tolerance = case.verdict.value
    found = np.where(wrong[:, None], usual.clip(low, high), usual)  # on a jump, the side that is nearer
    builder.compare(OTHER_VALUES, ["value"], case.places, found, Expected(usual, usual, 2 * tolerance))


def warn_of_flat_side(builder: SectionBuilder, case: Case, slope: Measured) -> None:
    """Other code may give no slope at the border. That is within its rights, but a fit learns nothing there."""
    inner = case.verdict.inner_slope
    tolerance = slope.expected.tolerance
    stalled = (np.abs(slope.found) <= tolerance) & (np.abs(inner) > 4 * tolerance)
    if stalled.any():
        wanted = np.where(stalled, inner, slope.found)
        builder.compare(
            FLAT_SIDE, slope.quantities, case.places, slope.found, Expected(wanted, wanted, tolerance), "warning"
        )
