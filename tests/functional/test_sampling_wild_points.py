"""Kernels treat a vector of points alike. No point may feel that its neighbour is on a kink, unknown or far away."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from support.tensors import PADDINGS
from warpcli.functional import warp

WILD = [np.nan, np.inf, -np.inf, 1e30, -3e38, 2.0**31, -(2.0**30), 5e8, 0, 1, -1, 0.5]


def per_point(image, field, **options):
    """The value and its first and second derivatives in the field, stacked as channels."""
    field = field.detach().requires_grad_()
    value = warp(image, field, **options)
    (slope,) = torch.autograd.grad(value.sum(), field, create_graph=True)
    return torch.cat([value, slope, *torch.autograd.grad(slope.sum(), field)], 1).detach()


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("convention", ["grid", "map"])
def test_a_point_has_the_same_bits_in_any_company(rng, convention, ndim, mode, padding):
    image = rng.normal(size=(1, 2, *[9] * ndim))
    image.flat[rng.integers(image.size, size=2)] = np.inf, np.nan
    tame = rng.uniform(*{"grid": (-0.5, 0.5), "map": (2, 6)}[convention], (1, ndim, 300))
    mixed = np.where(rng.random(tame.shape) < 0.03, rng.choice(WILD, tame.shape), tame)
    image, tame, mixed = (torch.from_numpy(each).float() for each in (image, tame, mixed))
    options = {"convention": convention, "mode": mode, "padding": padding, "align_corners": True}

    found, untouched = per_point(image, mixed, **options), (mixed == tame).all(1)[0]
    assert_close(
        found[..., untouched], per_point(image, tame, **options)[..., untouched], rtol=0, atol=0, equal_nan=True
    )
    assert_close(
        found[..., ~untouched], per_point(image, mixed[..., ~untouched], **options), rtol=0, atol=0, equal_nan=True
    )
