"""Checks of a sampler on noise. Neither the gradient in the image nor a fault of shape depends on the pixels."""

from contextlib import suppress
from math import prod

import numpy as np
import torch
from torch import Tensor

from warpcli.functional.gradchecker.findings import CALLS, VALUE, Places, SectionBuilder
from warpcli.functional.gradchecker.reference import matrices, pull
from warpcli.functional.gradchecker.sampling.function import SampleFunction
from warpcli.functional.gradchecker.sampling.judge import judge
from warpcli.functional.gradchecker.sampling.probes import pattern_positions
from warpcli.functional.gradchecker.shapes import IDENTITY, INSIDE, OUTSIDE, SHIFT, WHOLE_GRIDS, Shape
from warpcli.functional.gradchecker.trials import Argument, Trial
from warpcli.functional.gradchecker.variants import Refused
from warpcli.geometry.grid import size_text

_FEW_PIXELS = 512
_PROBES = 64
_HUGE = {2: (4201, 4099), 3: (263, 257, 259)}  # over 2^24 pixels, which float32 cannot count


def sampling_trial(function: SampleFunction, shape: Shape, order: int, rng: np.random.Generator) -> Trial:
    """Return a trial that serves every variant of the function."""
    size = shape.size
    if function.fills_image:  # then the grid's shape is the image's
        size = tuple(max(n, 2) for n in shape.points) if shape.row == "grid shape" else size
        shape = shape._replace(size=size, points=size if prod(size) <= _FEW_PIXELS else Shape.plain(len(size)).points)
    count = prod(shape.points)
    coordinates = function.coordinates(size, count)
    aimed = shape.repeated("field", _positions(shape, rng).reshape(shape.batch, count, -1))
    numbers = coordinates.numbers(aimed)
    positions = np.where(coordinates.scale > 0, aimed, 0)

    def definition(image: Tensor, points: Tensor) -> Tensor:
        moves = (points - points.detach()).flatten(1, -2) * torch.from_numpy(coordinates.scale)
        weights = matrices(positions, size, function.setting, moves)
        return pull(image, weights, function.extras.get("fill", 0)).unflatten(2, shape.points[::-1])

    as_given = (shape.batch, *reversed(shape.points), len(size))
    pixels = shape.noise(rng)
    on_kink = positions % 1 == 0
    if shape.label == IDENTITY:  # on a ramp, the slope has kinks only at the edges
        pixels = np.tensordot(rng.uniform(-1, 1, (1, shape.channels, len(size))), np.indices(size[::-1]) / 4, 1)
        on_kink = (positions == 0) | (positions == np.subtract(size, 1))
        order = 1
    unsettled = np.broadcast_to(on_kink.any(2, keepdims=True) & (not function.implementation.is_ours), positions.shape)
    image = Argument("u", pixels, shape.brightness)
    step = 1 / coordinates.unit.max()
    field = Argument(function.implementation.takes, numbers.reshape(as_given), step, unsettled.reshape(as_given))
    return Trial(shape, [image, field], definition, order, rng, np.abs(positions).max() + max(size))


def _positions(shape: Shape, rng: np.random.Generator) -> np.ndarray:
    anywhere = pattern_positions(shape.size, shape.batch * prod(shape.points), rng)
    if shape.row != WHOLE_GRIDS:
        return anywhere
    centres = np.indices(shape.size[::-1]).reshape(len(shape.size), -1).T[:, ::-1].astype(float)
    offsets = rng.uniform(0.05, 0.45, centres.shape) * rng.choice([-1, 1], centres.shape)
    inside = rng.permutation(centres) + offsets
    return {IDENTITY: centres, SHIFT: centres + offsets[0], INSIDE: inside, OUTSIDE: inside + shape.size}[shape.label]


def check_huge_image(function: SampleFunction, ndim: int, rng: np.random.Generator, builder: SectionBuilder) -> None:
    """Check the values around the last pixels of an image that is too large for a trial."""
    size = _HUGE[ndim]
    corner = Shape.plain(ndim).size
    pixels = np.zeros((1, *reversed(size)), np.float32)  # whose memory is not touched until it is written
    pixels[:, -8:] = rng.random(pixels[:, -8:].shape)
    places = Places(pattern_positions(corner, _PROBES, rng) + size - corner, {"image size": slice(None)})
    case = judge(function, pixels, places, np.ones((1, _PROBES)))
    image = torch.from_numpy(pixels[None]).to(function.variant.device)
    with builder.under(function.conditions | {"shape": f"an image of {size_text(size)}"}):
        builder.compare(VALUE, ["value"], case.places, function.values(image, case.numbers).T, case.value)


def check_half_image(function: SampleFunction, ndim: int, rng: np.random.Generator, builder: SectionBuilder) -> None:
    """Warn if a float16 image, as mixed precision gives, is read at other positions than one in float32."""
    size = (4099, 3, 3)[:ndim]  # up to 2,048, float16 still counts whole pixels
    image = function.variant.image(rng.integers(0, 2, (1, 1, *reversed(size))))
    numbers = function.coordinates(size, _PROBES).numbers(pattern_positions(size, _PROBES, rng))
    with suppress(Refused):  # as torch refuses two types
        if np.abs(function.values(image.half(), numbers) - function.values(image, numbers)).max() > 0.02:
            builder.conditions = function.conditions
            cause = "it rounds float32 positions to a float16 image's type, which moves them by a share of a pixel"
            builder.record(CALLS, "half precision", "warning", cause)
