"""Pooling's lanes hold channels, points or one window's taps, by the shape. Each finds the element that torch finds."""

import pytest
import torch
import torch.nn.functional as F

from warpcli import _native, functional


@pytest.mark.parametrize("isa", _native.instruction_sets())
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("channels", [1, 3, 5, 9, 17, 48, 70])
def test_ties_and_nans_go_as_in_torch(use_isa, isa, layout, channels):
    use_isa(isa)
    generator = torch.Generator().manual_seed(channels)
    pixels = torch.randint(0, 40, (2, channels, 9, 53), generator=generator).float()
    pixels[1][pixels[1] == 0] = torch.nan
    pixels[0, 0] = -torch.inf
    calls = [("adaptive_max_pool2d", (size,)) for size in (1, (2, 3), (4, 5), (3, 11))]
    calls += [("max_pool2d", ((3, 18), (2, 7), (1, 9))), ("max_pool2d", (9, 9))]
    for name, arguments in calls:
        found = getattr(functional, name)(pixels.contiguous(memory_format=layout), *arguments, return_indices=True)
        expected = getattr(F, name)(pixels, *arguments, return_indices=True)
        torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
