"""Random jobs: values and every first and second derivative, against the rules written in plain torch."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from support import reference_derivatives
from support.tensors import PADDINGS, channels_last
from warpcli import _native
from warpcli.backends.cpu import using_instruction_set
from warpcli.functional import warp
from warpcli.options.conventions import ARRAY_CONVENTIONS

ROWS = (1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 255, 256, 257, 273)  # around a vector and around a block


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_positions(rng, batch, size, points):
    """In pixels, x first: inside or not, with none, a few or most of them on kinks."""
    shape, sizes = (batch, len(size), *points), np.reshape(size, (-1, *[1] * len(points)))
    inside = np.minimum(2, (sizes - 1) / 2)
    margin = pick(rng, -inside, -inside, 2.5, 3 * sizes)
    x = rng.uniform(-margin, sizes - 1 + margin, shape)
    x = np.where(rng.random(shape) < pick(rng, 0, 0.01, 0.1, 0.7), np.rint(x), x)
    edges = rng.integers(-2, 2, shape) + sizes * rng.integers(0, 2, shape)
    return np.where(rng.random(shape) < pick(rng, 0, 0.01, 0.3), edges, x)


def random_job(rng):
    ndim, convention = pick(rng, 1, 2, 2, 3, 3), pick(rng, "grid", *ARRAY_CONVENTIONS)
    size = (pick(rng, *ROWS), *[pick(rng, 1, 2, 3, 6, 7) for _ in range(ndim - 1)])
    options = {
        "convention": convention,
        "mode": pick(rng, "nearest", "linear", "linear", "cubic", "cubic"),
        "padding": [pick(rng, *PADDINGS) for _ in size],
        "fill": pick(rng, 0, 1.5),
        "align_corners": pick(rng, False, True),
    }
    relative = convention in ("flow", "voxel")
    points = size[::-1] if relative else (*rng.integers(1, 4, rng.integers(3)), pick(rng, *ROWS))
    images, fields = pick(rng, (1, 1), (2, 2), (1, 3), (2, 1))
    values = random_positions(rng, fields, size, points)
    if relative:
        values = values - np.indices(points)[::-1]
    if convention == "grid":
        sizes = np.reshape(size, (-1, *[1] * len(points)))
        values = (2 * values - (sizes - 1)) / np.maximum(sizes - options["align_corners"], 1)
    if convention in ("voxel", "coords"):
        values = values[:, ::-1].copy()
    types = pick(rng, "ff", "ff", "ff", "dd", "fd", "df")
    image = rng.uniform(-1, 1, (images, pick(rng, 1, 1, 2, 3, 4, 5, 8, 9, 17), *size[::-1]))
    image, field = torch.from_numpy(image.astype(types[0])), torch.from_numpy(values.astype(types[1]))
    return rearranged(rng, image), rearranged(rng, field), options


def rearranged(rng, tensor):
    """The same values, elsewhere in memory."""
    layout = pick(rng, "contiguous", "contiguous", "last", "last", "crop", "crop last", "gaps", "permuted")
    if layout == "permuted":
        order = rng.permutation(tensor.ndim).tolist()
        return tensor.permute(order).contiguous().permute(np.argsort(order).tolist())
    if layout == "gaps":
        return torch.stack([tensor, torch.full_like(tensor, torch.nan)], -1)[..., 0]
    if "crop" not in layout:
        return channels_last(tensor) if layout == "last" else tensor.contiguous()
    framed = torch.nn.functional.pad(tensor, (1, 1) * tensor.ndim, value=torch.nan)
    return (channels_last(framed) if "last" in layout else framed)[(slice(1, -1),) * tensor.ndim]


def noise_like(rng, tensor):
    """Constant along some axes at times, as the gradient of a sum is."""
    shape = np.where(rng.random(tensor.ndim) < pick(rng, 0, 0, 0.5, 1), 1, tensor.shape)
    noise = torch.from_numpy(rng.uniform(-1, 1, shape).astype("f")).to(tensor.dtype)
    return rearranged(rng, noise).expand(tensor.shape)


def derivatives(function, image, field, options, seed):
    rng = np.random.default_rng(seed)
    image, field = image.detach().requires_grad_(), field.detach().requires_grad_()
    value = function(image, field, **options)
    cotangent = noise_like(rng, value).detach().requires_grad_()
    first = torch.autograd.grad(value, (image, field), cotangent, create_graph=True)
    along = [noise_like(rng, each) for each in first]
    second = torch.autograd.grad(first, (image, field, cotangent), along)
    names = "value", "d/d image", "d/d field", "second, to image", "second, to field", "second, to cotangent"
    return {name: each.detach().double() for name, each in zip(names, (value, *first, *second), strict=True)}


@pytest.mark.parametrize("seed", range(80))
def test_random_jobs_follow_the_rules_on_every_instruction_set(seed):
    image, field, options = random_job(np.random.default_rng(seed))
    expected = derivatives(reference_derivatives.warp, image.double(), field, options, seed)
    results = []
    for instruction_set in _native.instruction_sets():
        with using_instruction_set(instruction_set):
            results.append(derivatives(warp, image, field, options, seed))
        assert_close(results[-1], results[0], rtol=0, atol=0)

    scale = max(image.shape[2:]) if options["convention"] == "grid" else 1
    accuracy = 1e-5 if torch.float32 in (image.dtype, field.dtype) else 1e-11
    for (name, wanted), order in zip(expected.items(), (0, 0, 1, 1, 2, 1), strict=True):
        tolerance = accuracy * (scale**order + float(wanted.abs().max()))
        assert_close({name: results[0][name]}, {name: wanted}, rtol=0, atol=tolerance)
