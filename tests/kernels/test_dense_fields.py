"""Dense float32 fields are located by a loop of their own, which must give the bits of the general one."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from warpcli import warp

EPSILONS = [0, 1, 1.99, 2, 2.01, 3, 1000]  # from a pixel's centre; up to 2 snap


def with_gaps(field):
    return np.stack([field, field], -1)[..., 0]


def components_first(field):
    return np.moveaxis(np.moveaxis(field, -1, 0).copy(), 0, -1)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("width", [1, 2, 7, 512, 4097, 2**21 - 1, 2**21 + 1])
def test_grids_around_the_snapping_tolerance(backend, rng, width, align_corners):
    image, count = rng.random((2, width), np.float32), 1024
    for beyond in (0, 0.99, 1.01, 50):  # image widths; the loop gives up at one
        pixels = np.rint(rng.uniform(-beyond * width, (1 + beyond) * width - 1, count))
        pixels[::4] = width // 2 + rng.integers(-3, 3, count // 4)  # where float32 is finest
        x = (2 * pixels - (width - 1)) / max(width - align_corners, 1)
        x += np.finfo(np.float32).eps * rng.choice(EPSILONS, count) * rng.choice([-1, 1], count)
        grid = np.stack([x, rng.uniform(-1, 1, count)], -1).astype(np.float32)
        options = {"convention": "grid", "padding": "wrap", "align_corners": align_corners, "backend": backend}
        expected = warp(image, with_gaps(grid), **options)
        assert_array_equal(warp(image, grid, **options), expected)
        assert_array_equal(warp(image, components_first(grid), **options), expected)


@pytest.mark.parametrize(("width", "x"), [(4095, "0x1.ffe002p-12"), (1533, "0x1.000002p-22")])
def test_the_first_value_past_the_snapping_tolerance(backend, width, x):
    image, grid = np.arange(width, dtype=np.float32)[None] % 2, np.full((16, 2), [float.fromhex(x), 0], np.float32)
    options = {"convention": "grid", "backend": backend}
    assert_array_equal(warp(image, grid, **options), warp(image, with_gaps(grid), **options))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("convention", ["flow", "voxel", "map", "coords"])
def test_fields_in_pixels_on_rows_around_a_vector_and_a_block(backend, rng, convention, mode):
    for shape in [(3, 7), (3, 8), (2, 3, 15), (3, 17), (2, 2, 255), (3, 257), (2, 2, 273)]:
        image, field = rng.random(shape, np.float32), rng.normal(0, 3, (*shape, len(shape)))
        field = np.where(rng.random(field.shape) < 0.3, np.rint(2 * field) / 2, field).astype(np.float32)
        field.flat[rng.integers(field.size, size=3)] = -1e-30, 2.0**30, np.nan
        options = {"convention": convention, "mode": mode, "padding": "mirror", "backend": backend}
        expected = warp(image, with_gaps(field), **options)
        assert_array_equal(warp(image, field, **options), expected)
        assert_array_equal(warp(image, components_first(field), **options), expected)


def test_infinity_on_an_axis_of_one_pixel_is_that_pixel(backend):
    grid = np.float32([[np.inf], [-np.inf], [np.nan]])
    found = warp([3.0], grid, convention="grid", padding="border", align_corners=True, backend=backend)
    assert_array_equal(found, [3, 3, 0])
