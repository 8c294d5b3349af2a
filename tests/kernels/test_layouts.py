"""The CPU has other loops for each type, layout and number of channels. All give the bits of one plain channel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from warpcli import warp
from warpcli.options.sampling import PADDINGS

SHAPE = (11, 21)

pytestmark = pytest.mark.usefixtures("each_instruction_set")


def positions_all_over(rng):
    """Rows of points that are inside, around every edge, far away, in the last pixel, on centres and unknown."""
    last = np.array(SHAPE[::-1]) - 1
    positions = rng.uniform(2, last - 3, (6, 43, 2))
    positions[1] = rng.uniform(-4, last + 4, (43, 2))
    positions[2] = rng.uniform(-90, 90, (43, 2))
    positions[3] = last - rng.uniform(0, 2, (43, 2))
    positions[4] = rng.integers(-1, last + 2, (43, 2))
    positions[5, ::7, 0] = np.nan
    return positions.astype(np.float32)


def layouts_of(image):
    yield image
    yield np.asfortranarray(image)
    yield np.moveaxis(np.moveaxis(image, -1, 0).copy(), 0, -1)
    yield np.concatenate([image, image], -1)[..., : image.shape[-1]]
    yield image[::-1, ::-1].copy()[::-1, ::-1]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "float64"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_channels_in_any_layout_give_the_bits_of_each_alone(rng, dtype, mode):
    positions = positions_all_over(rng)
    pixels = rng.uniform(0, 250, (*SHAPE, 37)).astype(dtype)
    for padding, fill in [*[(padding, 7) for padding in PADDINGS], ("zeros", 7.25)]:
        options = {"convention": "map", "mode": mode, "padding": padding, "fill": fill}
        expected = np.stack([warp(pixels[..., c].copy(), positions, **options) for c in range(37)], -1)
        for channels in (1, 2, 3, 4, 5, 6, 9, 13, 17, 37):
            for image in layouts_of(pixels[..., :channels].copy()):
                assert_array_equal(warp(image, positions, **options), expected[..., :channels], strict=True)


@pytest.mark.parametrize("channels", [2, 6, 13, 300])
@pytest.mark.parametrize(("mode", "order"), [("nearest", 0), ("linear", 1)])
def test_wide_pixels_match_scipy(rng, channels, mode, order):
    image = rng.random((*SHAPE, channels))
    positions = positions_all_over(rng)[:5]
    rows_first = np.moveaxis(positions, -1, 0)[::-1]
    planes = [
        ndimage.map_coordinates(plane, rows_first, order=order, mode="grid-constant", cval=2)
        for plane in np.moveaxis(image, -1, 0)
    ]
    found = warp(image, positions, convention="map", mode=mode, padding="zeros", fill=2)
    assert_allclose(found, np.stack(planes, -1), atol=1e-12)


@pytest.mark.parametrize("channels", [1, 3, 6, 13, 40])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_beyond_the_border_a_point_has_exactly_the_value_on_it(rng, mode, channels):
    image = rng.integers(0, 1 << 16, (*SHAPE, channels), np.uint16)
    positions = np.repeat(rng.uniform(0, 20, (1, 200, 2)).astype(np.float32), 2, 0)
    positions[0, :, 1] = 0
    positions[1, :, 1] = rng.uniform(-9, -3, 200)
    found = np.empty((2, 200, channels), np.float32)
    on_border, beyond = warp(image, positions, convention="map", mode=mode, padding="border", out=found)
    assert_array_equal(beyond, on_border)
