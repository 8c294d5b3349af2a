"""Max pooling's derivatives on real pixels.

A window's derivative is a set of weights on its pixels. They must be non-negative, lie on its maxima and sum to 1: that
is the finite difference where the maximum is single, and all that can be said at a tie. A cotangent on windows that
share no pixel shows each one's weights. The gradient for any other cotangent, and the second derivatives, follow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch

from warpcli.commands.gradcheck.comparison import Expected, Places, SectionBuilder
from warpcli.commands.gradcheck.implementation import (
    DTYPES,
    LAYOUTS,
    Implementation,
    TensorVariant,
    gradients,
    to_numpy,
)
from warpcli.commands.gradcheck.inputs import CheckInput
from warpcli.commands.gradcheck.pooling.windows import ABSENT, PoolSetting, adaptive_settings, fixed_settings
from warpcli.commands.gradcheck.report import VALUE, Section

ROWS = ("interior", "edges", "ties", "near ties", "overlap", "other pixels")
WEIGHT_SUM = "sum of weights"
_CROPS = {1: (256,), 2: (45, 32), 3: (13, 10, 9)}
_NEAR = 2.0**-8  # two values that are closer than this can be equal in their top 16 bits


def check_pooling(
    op: str, implementation: Implementation, data: CheckInput, backends: Sequence[str], order: int, seed: int
) -> Section:
    rng = np.random.default_rng(seed)
    crop = data.busiest(_CROPS[data.ndim], rng)
    builder = SectionBuilder(op, crop, ROWS, WEIGHT_SUM)
    name = f"{op.replace('-', '_')}{crop.ndim}d"
    is_fixed = op == "max-pool"
    settings = fixed_settings(crop.size, implementation.is_ours) if is_fixed else adaptive_settings(crop.size)
    for setting, dtype in product(settings, DTYPES):
        windows = _WindowFacts.of(setting, _with_near_ties(crop.pixels.astype(dtype), rng), rng)
        uncounted = dtype == DTYPES[0]
        for variant in map(TensorVariant._make, product([dtype], LAYOUTS, backends)):
            with variant.running(), builder.under({"window": setting.label} | variant._asdict()):
                _check(builder, implementation, name, variant, windows, order, uncounted)
                uncounted = False
    return builder.finish()


def _with_near_ties(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The channels as they are, then a copy in a few shades, whose many ties are partly broken in the last bit.

    The copy is negative, so that padding with 0 would win, and its shades need every bit of the type.
    """
    shades = np.rint((pixels - pixels.min()) / (np.ptp(pixels) or 1) * 7)
    negative = (shades - 8) * 0.777
    return np.concatenate([pixels, np.where(rng.random(pixels.shape) < 0.3, np.nextafter(negative, 0), negative)])


@dataclass(frozen=True, eq=False)
class _WindowFacts:
    """What brute force says of each window. Probes are the windows of the first channel, then of the next."""

    setting: PoolSetting
    image: np.ndarray  # (channels, *spatial)
    taps: np.ndarray  # (probes, taps): indices into the flattened image, or ABSENT
    maximum: np.ndarray  # (probes, 1)
    is_maximum: np.ndarray  # (probes, taps)
    informative: np.ndarray
    places: Places
    pixel_places: Places
    groups: np.ndarray  # (groups, probes)
    cotangent: np.ndarray  # (probes,)
    direction: np.ndarray  # (pixels,)

    @classmethod
    def of(cls, setting: PoolSetting, image: np.ndarray, rng: np.random.Generator) -> "_WindowFacts":
        channels = len(image)
        shape = image.shape[1:]
        table = setting.pixels(shape)
        taps = np.concatenate([np.where(table == ABSENT, ABSENT, table + c * image[0].size) for c in range(channels)])
        values = np.where(taps == ABSENT, -np.inf, image.ravel().astype(float)[taps])
        maximum = values.max(1, keepdims=True)
        is_maximum = values == maximum
        runner_up = np.where(is_maximum, -np.inf, values).max(1, keepdims=True)

        where = np.tile(np.indices(shape).reshape(len(shape), -1).T[:, ::-1], (channels, 1))
        on_edge = ((where == 0) | (where == np.subtract(shape, 1)[::-1])).any(1)
        shared = np.bincount(taps[is_maximum], minlength=image.size) > 1
        kinds = {  # a window is of the first kind that fits it
            "near ties": (maximum - runner_up <= _NEAR * np.abs(maximum))[:, 0],
            "ties": is_maximum.sum(1) > 1,
            "overlap": (shared[taps] & is_maximum).any(1),
            "edges": (on_edge[taps] & (taps != ABSENT)).any(1),
            "interior": np.ones(len(taps), bool),
        }
        kind = np.argmax(list(kinds.values()), 0)
        first_maximum = taps[np.arange(len(taps)), is_maximum.argmax(1)]
        places = Places(where[first_maximum], {name: np.flatnonzero(kind == i) for i, name in enumerate(kinds)})
        pixel_places = Places(where, {"overlap": np.flatnonzero(shared), "other pixels": np.flatnonzero(~shared)})

        def draw(count: int) -> np.ndarray:  # with every bit of the type in use
            return (rng.uniform(0.5, 2, count) * rng.choice([-1, 1], count)).astype(image.dtype).astype(float)

        informative = np.isfinite(runner_up[:, 0])
        groups = np.tile(setting.groups(), channels)
        found = (taps, maximum, is_maximum, informative, places, pixel_places)
        return cls(setting, image, *found, groups, draw(len(taps)), draw(image.size))


def _check(
    builder: SectionBuilder,
    implementation: Implementation,
    name: str,
    variant: TensorVariant,
    w: _WindowFacts,
    order: int,
    count: bool,
) -> None:
    setting = w.setting
    places = w.places
    tolerance = 8 * variant.eps
    cotangents = np.concatenate([w.groups, w.cotangent[None]])  # one item of the batch for each
    shape = (len(cotangents), len(w.image), *setting.shape)
    image = variant.image(w.image[None].repeat(len(cotangents), 0)).requires_grad_()
    cotangent = variant.image(cotangents.reshape(shape)).requires_grad_()

    def flat(tensor: torch.Tensor) -> np.ndarray:
        return to_numpy(tensor).reshape(len(cotangents), -1)

    output = implementation.call(name, shape, image, *setting.arguments, **setting.options)
    builder.compare(VALUE, ["maximum"], places, flat(output)[-1, :, None], Expected(w.maximum, w.maximum))
    (first,) = gradients(output, [image], cotangent)
    if count:
        builder.count(places, w.is_maximum.sum(1) > 1, w.informative)
        builder.count(w.pixel_places)
    found = flat(first)
    weights = np.where(w.taps == ABSENT, 0, found[w.groups.argmax(0)[:, None], w.taps])
    allowed = Expected(0, w.is_maximum.astype(float), tolerance)
    if implementation.is_ours:  # the first maximum takes all
        chosen = (np.arange(w.taps.shape[1]) == w.is_maximum.argmax(1)[:, None]).astype(float)
        allowed = Expected(chosen, chosen)
    builder.compare(WEIGHT_SUM, ["weights"], places, weights.sum(1, keepdims=True), Expected(1, 1, tolerance))
    builder.compare("weight of a pixel", ["weight"] * w.taps.shape[1], places, weights, allowed)

    def scatter(per_window: np.ndarray) -> np.ndarray:
        return np.bincount(w.taps.clip(0).ravel(), per_window.ravel(), w.image.size)[:, None]

    terms = weights * w.cotangent[:, None]
    summed = Expected(scatter(terms), scatter(terms), tolerance * scatter(np.abs(terms)))
    builder.compare("sum over windows", ["gradient"], w.pixel_places, found[-1, :, None], summed)
    if order == 2:
        direction = variant.image(np.broadcast_to(w.direction.reshape(w.image.shape), image.shape))
        (first,) = gradients(output, [image], cotangent, record=True)
        to_image, to_cotangent = gradients(first, [image, cotangent], direction, 2)
        picked = (weights * w.direction[w.taps]).sum(1, keepdims=True)
        expected = Expected(picked, picked, 2 * tolerance)
        builder.compare("second derivative", ["d2/dudc"], places, flat(to_cotangent)[-1, :, None], expected)
        builder.compare("second derivative", ["d2/du2"], w.pixel_places, flat(to_image)[-1, :, None], Expected(0, 0))
