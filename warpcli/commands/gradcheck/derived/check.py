"""The derivatives of `affine_sample` and `splat` along random directions, one for each input.

Where the function is smooth, they must equal finite differences of its forward pass in float64. On kinks they must
equal the derivatives of its definition, which rests on the sampling that has its own check.
"""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from warpcli.commands.gradcheck.comparison import Expected, Places, SectionBuilder
from warpcli.commands.gradcheck.derived.cases import ROWS, DerivedCase, affine_cases, splat_cases
from warpcli.commands.gradcheck.implementation import DTYPES, LAYOUTS, TensorVariant, gradients, refusing, to_numpy
from warpcli.commands.gradcheck.inputs import CheckInput
from warpcli.commands.gradcheck.report import VALUE, Section
from warpcli.commands.gradcheck.sampling.function import GridSetting

_CROPS = {1: (24,), 2: (9, 7), 3: (6, 5, 4)}
_CHECKS = (VALUE, "first derivative", "second derivative")
_REFERENCE = TensorVariant("float64", "contiguous", "cpu")
_STEP = 1e-4
_STEP_ERROR = 1e-6  # of a finite difference, as a share of its terms
_ROUNDINGS = 256


class _Probe(NamedTuple):
    """The number that is differentiated is <cotangent, result>."""

    cotangent: np.ndarray
    directions: list[np.ndarray]


def check_derived(
    op: str, data: CheckInput, settings: Sequence[GridSetting], backends: Sequence[str], order: int, seed: int
) -> Section:
    rng = np.random.default_rng(seed)
    crop = data.busiest(_CROPS[data.ndim], rng)
    spread = float(np.ptp(crop.pixels))
    pixels = (crop.pixels[None].astype(float) - crop.pixels.min()) / (spread or 1)
    builder = SectionBuilder(op, crop, ROWS, _CHECKS[1])
    # The kernels are sampling's, which is checked in every form. One form for each type and device is enough here.
    on_each_device = {name.partition("/")[0]: name for name in reversed(backends)}.values()
    variants = [TensorVariant(*form, name) for form in zip(DTYPES, LAYOUTS, strict=True) for name in on_each_device]
    for case in splat_cases(pixels, rng) if op == "splat" else affine_cases(pixels, settings, rng):
        places = Places(np.empty((1, 0)), {case.row: slice(None)})
        builder.count(places, not case.is_smooth, spread > 0)
        directions = [rng.uniform(-1, 1, each.shape) for each in case.inputs.values()]
        with builder.under(case.conditions):
            _check(builder, case, places, _Probe(rng.uniform(-1, 1, pixels.shape), directions), variants, order)
    return builder.finish()


def _check(
    builder: SectionBuilder,
    case: DerivedCase,
    places: Places,
    probe: _Probe,
    variants: Sequence[TensorVariant],
    order: int,
) -> None:
    quantities = [
        ["<c, result>"],
        [f"d/d{name}" for name in case.inputs],
        [f"d2/d{first} d{second}" for first, second in product(case.inputs, repeat=2)],
    ]
    wanted, magnitudes = _derivatives(case.definition, case, probe, _REFERENCE, order)
    if case.is_smooth:
        wanted[1:] = _finite_differences(case, probe, order)
    for variant in variants:
        with variant.running(), builder.under(case.conditions | variant._asdict()):
            found, _ = _derivatives(case.function, case, probe, variant, order)
            for degree in range(order + 1):
                floor = max(magnitudes[degree].max(), probe.cotangent.size)
                tolerance = (_ROUNDINGS * variant.eps + _STEP_ERROR) * floor
                expected = Expected(wanted[degree], wanted[degree], tolerance)
                builder.compare(_CHECKS[degree], quantities[degree], places, found[degree][None], expected)


def _derivatives(
    function: Callable[..., Tensor], case: DerivedCase, probe: _Probe, variant: TensorVariant, order: int
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """By autograd, for each order from 0: the derivatives along the directions, and their summed absolute terms."""
    pixels, *others = case.inputs.values()
    inputs = [each.requires_grad_() for each in (variant.image(pixels), *map(variant.tensor, others))]
    cotangent = variant.image(probe.cotangent).requires_grad_()

    def along_directions(tensors: Sequence[Tensor]) -> list[np.ndarray]:
        return [to_numpy(each) * direction for each, direction in zip(tensors, probe.directions, strict=True)]

    with refusing("forward pass"):
        result = function(*inputs)
    slopes = gradients(result, inputs, cotangent, record=order == 2)
    terms = [[to_numpy(result) * probe.cotangent], along_directions(slopes)]
    if order == 2:
        terms.append([])
        for slope, direction in zip(slopes, probe.directions, strict=True):
            curvatures = gradients(slope, [*inputs, cotangent], variant.tensor(direction), 2)
            terms[2] += along_directions(curvatures[:-1])
    sums = [np.array([each.sum() for each in of_order]) for of_order in terms]
    magnitudes = [np.array([np.abs(each).sum() for each in of_order]) for of_order in terms]
    return sums, magnitudes


def _finite_differences(case: DerivedCase, probe: _Probe, order: int) -> list[np.ndarray]:
    """Central ones of orders 1 to `order`."""
    count = len(case.inputs)

    def number(steps: np.ndarray) -> float:
        moves = zip(case.inputs.values(), steps * _STEP, probe.directions, strict=True)
        with refusing("forward pass"):
            result = case.function(*[torch.from_numpy(start + step * direction) for start, step, direction in moves])
        return float((to_numpy(result) * probe.cotangent).sum())

    def slope(along: np.ndarray, at: np.ndarray) -> float:
        return (number(at + along) - number(at - along)) / (2 * _STEP)

    axes = np.eye(count)
    differences = [np.array([slope(axis, np.zeros(count)) for axis in axes])]
    if order == 2:
        curvatures = np.zeros((count, count))
        for a, b in zip(*np.triu_indices(count), strict=True):
            curvatures[a, b] = curvatures[b, a] = (slope(axes[a], axes[b]) - slope(axes[a], -axes[b])) / (2 * _STEP)
        differences.append(curvatures.ravel())
    return differences
