"""Derivatives in the image. Sampling S is linear in it, so they follow from <S' c, u> = <c, S u> for any image u."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from warpcli.commands.gradcheck.comparison import Expected, Places, SectionBuilder
from warpcli.commands.gradcheck.implementation import gradients, to_numpy
from warpcli.commands.gradcheck.inputs import CheckInput
from warpcli.commands.gradcheck.sampling.case import Case
from warpcli.commands.gradcheck.sampling.function import SampleFunction
from warpcli.commands.gradcheck.sampling.slopes import Measured, gains, weights_for

ROW = "adjoint"
IMAGE_GRADIENT = "image gradient"
JOINT_IMAGE_GRADIENT = "image gradient, both at once"
JOINT_SLOPE = "first derivative, both at once"
PATTERN_SIZE = (7, 6, 5)


def pattern_like(data: CheckInput, rng: np.random.Generator) -> CheckInput:
    """Noise, since a gradient in the image does not depend on its pixels. It is small, so each probe gets a copy."""
    shape = np.minimum(PATTERN_SIZE[: data.ndim], data.size)[::-1]
    return CheckInput("pattern", rng.uniform(1, 9, (len(data.pixels), *shape)).astype(np.float32))


def measure_adjoint(function: SampleFunction, pattern: Tensor, case: Case) -> Iterator[Measured]:
    """Each probe is an item of the batch, so the identity holds for each alone. It samples twice, to test the sum."""
    count, ndim = case.grid.shape
    verdict = case.verdict
    variant = function.variant
    unit = function.setting.unit(tuple(pattern.shape[:1:-1]))
    gain = gains(count)[:, None]
    pixels = to_numpy(pattern)
    test = variant.image(pixels.repeat(count, 0))
    image = (10 - test).requires_grad_()  # not the test image, or code that confuses the two would pass
    grid = variant.tensor(case.grid[:, None].repeat(2, 1)).requires_grad_()
    cotangent = variant.image((weights_for(pattern, case).T * gain)[..., None] * [0.25, 0.75]).requires_grad_()

    def against_test(gradient: Tensor) -> np.ndarray:
        return (to_numpy(gradient) * pixels).reshape(count, -1).sum(1, keepdims=True) / gain

    output = function(image, grid)
    (scattered,) = gradients(output, [image], cotangent)
    yield Measured(IMAGE_GRADIENT, ["<S'c, u>"], against_test(scattered), verdict.value)
    axes = "xyz"[:ndim]
    # Both at once may have a kernel of their own. The test image's slope is the one that is known.
    leaf = test.detach().requires_grad_()
    to_image, to_grid = gradients(function(leaf, grid), [leaf, grid], cotangent)
    yield Measured(JOINT_IMAGE_GRADIENT, ["<S'c, u>"], against_test(to_image), verdict.value)
    yield Measured(JOINT_SLOPE, [f"d/d{a}" for a in axes], to_numpy(to_grid).sum(1) / gain / unit, verdict.slope)
    if verdict.curvature is None:
        return
    (scattered,) = gradients(output, [image], cotangent, record=True)
    moved, _ = gradients(scattered, [grid, cotangent], test, 2)
    found = to_numpy(moved).sum(1) / gain / unit
    yield Measured("second derivative, image then grid", [f"d2/dud{a}" for a in axes], found, verdict.slope)
    (first,) = gradients(output, [grid], cotangent, record=True)
    directions = [variant.tensor(np.broadcast_to(-2 * axis, grid.shape)) for axis in np.eye(ndim)]
    found = np.hstack([against_test(gradients(first, [image, cotangent], each, 2)[0]) for each in directions])
    yield Measured("second derivative, grid then image", [f"d2/d{a}du" for a in axes], found / -2 / unit, verdict.slope)


def check_whole_adjoint(builder: SectionBuilder, function: SampleFunction, image: Tensor, case: Case) -> None:
    """Once for all the probes together, at the image's real size, with the image itself as u."""
    weights = weights_for(image, case)
    leaf = image.detach().requires_grad_()
    output = function(leaf, function.variant.tensor(case.grid[None]))
    (scattered,) = gradients(output, [leaf], function.variant.image(weights[None]))
    touched = torch.nonzero(scattered.detach(), as_tuple=True)
    terms = to_numpy(scattered[touched]) * to_numpy(image[touched])
    wanted = (to_numpy(output)[0] * weights).sum()
    tolerance = case.verdict.value.tolerance.sum()
    places = Places(np.empty((1, 0)), {"whole image": slice(None)}, ROW)
    builder.compare(
        IMAGE_GRADIENT, ["<S'c, u>"], places, terms.sum().reshape(1, 1), Expected(wanted, wanted, tolerance)
    )
