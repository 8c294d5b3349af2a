"""What must hold bit for bit: the identity, and that inf and NaN stay where they are."""

import numpy as np
import torch
from torch import Tensor

from warpcli.commands.gradcheck.comparison import Expected, Places, SectionBuilder
from warpcli.commands.gradcheck.implementation import gradients, to_numpy
from warpcli.commands.gradcheck.sampling.case import Case
from warpcli.commands.gradcheck.sampling.function import SampleFunction

IDENTITY = "identity"
NON_FINITE = "inf/NaN"
_MAX_IDENTITY_PROBES = 1 << 12


def identity_probes(size: tuple[int, ...], rng: np.random.Generator) -> Places:
    """Rounding acts on each axis alone, so every index of each axis stands for the whole grid."""
    count = min(2 * max(size), _MAX_IDENTITY_PROBES)
    indices = [rng.permutation(np.linspace(0, n - 1, count).round()) for n in size]
    return Places(np.stack(indices, 1), {IDENTITY: slice(None)})


def check_identity(builder: SectionBuilder, function: SampleFunction, image: Tensor, places: Places) -> None:
    size = tuple(image.shape[:1:-1])
    indices = places.positions.astype(function.variant.dtype)
    n = np.array(size, indices.dtype)
    # As people write it, in the grid's own precision.
    grid = 2 * indices / np.maximum(n - 1, 1) - 1 if function.setting.align_corners else (2 * indices + 1) / n - 1
    pixels = to_numpy(image[0][:, *torch.from_numpy(places.positions.astype(int)).T.flip(0)]).T
    found = function.values(image, grid).T
    builder.compare(
        "exact identity", ["value"] * len(found.T), places, found, Expected(pixels, pixels), _lapse(function)
    )


def check_non_finite_pixels(builder: SectionBuilder, function: SampleFunction, pattern: Tensor, case: Case) -> None:
    """An inf, -inf or NaN pixel must reach exactly the probes that give it some weight."""
    variant = function.variant
    clean = to_numpy(pattern).repeat(3, 0)
    last = np.subtract(clean.shape[2:], 1)
    marked = np.zeros_like(clean)
    for item, pixel in enumerate((0 * last, last, last // 2)):
        marked[item][:, *pixel] = 1
    spoilt = np.where(marked, np.reshape([np.inf, -np.inf, np.nan], (3, *[1] * (clean.ndim - 1))), clean)
    grid = variant.tensor(case.grid[None].repeat(3, 0))
    weight, before, after = (to_numpy(function(variant.image(each), grid))[:, 0].T for each in (marked, clean, spoilt))

    places = case.places._replace(row=NON_FINITE)
    names = ["value"] * 3
    wanted = np.where(weight == 0, before, after)
    builder.compare("spread of inf and NaN", names, places, after, Expected(wanted, wanted), _lapse(function))
    wanted = np.where((weight != 0) & np.isfinite(after), np.nan, after)
    builder.compare("loss of inf and NaN", names, places, after, Expected(wanted, wanted), _lapse(function))


def check_unknown_positions(builder: SectionBuilder, function: SampleFunction, pattern: Tensor) -> None:
    """A NaN position gives NaN and adds nothing to the image's gradient. Only for our own code: torch crashes."""
    ndim = pattern.ndim - 2
    positions = np.where(np.eye(ndim), np.nan, 0)
    image = pattern.detach().requires_grad_()
    grid = function.variant.tensor(function.setting.normalise(positions, tuple(image.shape[:1:-1]))[None])
    output = function(image, grid.requires_grad_())
    to_image, to_grid = gradients(output, [image, grid], torch.ones_like(output))
    added = np.full(ndim, np.abs(to_numpy(to_image)).max())
    found = np.stack([to_numpy(output)[0, 0], to_numpy(to_grid)[0].diagonal(), added], 1)
    wanted = np.array([np.nan, np.nan, 0])
    places = Places(positions, {"NaN position": slice(None)}, NON_FINITE)
    builder.compare("unknown position", ["value", "slope", "d/du"], places, found, Expected(wanted, wanted))


def _lapse(function: SampleFunction) -> str:
    """Only warp promises these."""
    return "failed" if function.implementation.is_ours else "warning"
