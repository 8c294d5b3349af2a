"""A fill for each channel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from warpcli import WarpError, warp
from warpcli.backends.buffers import as_batch
from warpcli.backends.choice import choose_backend
from warpcli.ops.sampling.alpha import WeightedSpline
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import IMAGE_MODES, Sampling


@pytest.mark.parametrize("mode", IMAGE_MODES)
@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint8", 19), ("float32", 8), ("float64", 5)])
def test_each_channel_comes_out_as_it_would_alone(backend, rng, mode, dtype, channels):
    image = rng.uniform(0, 200, (7, 9, channels)).astype(dtype)
    points = rng.uniform(-4, 12, (50, 2))
    points[3] = np.nan
    fills = rng.integers(0, 255, channels)
    options = {"convention": "map", "mode": mode, "padding": ("zeros", "fov"), "backend": backend}
    alone = [warp(image[..., c], points, fill=fill, **options) for c, fill in enumerate(fills)]
    assert_array_equal(warp(image, points, fill=fills, **options), np.stack(alone, -1))


def test_large_labels_are_filled_exactly(backend):
    fills = [2**63 + 1, 2**64 - 1]
    found = warp(np.zeros((3, 2), np.uint64), [[9]], convention="map", mode="nearest", fill=fills, backend=backend)
    assert found.tolist() == [fills]


@pytest.mark.parametrize("mode", ["linear", "bspline"])
def test_a_transparent_fill_lends_no_colour_to_the_edge(backend, mode):
    device = choose_backend(backend)
    picture = np.tile(np.uint8([10, 20, 30, 200]), (6, 6, 1))
    sampling = Sampling(mode, ("zeros", "zeros"), (255, 128, 0, 0), alpha_weighted=True)
    if mode == "bspline":
        source = WeightedSpline(device, picture, sampling)
    else:
        source = Source(device, picture, sampling, picture.dtype)
    points = device.upload(as_batch(np.float32([[-0.5, 3], [-50, 3]])))
    found = np.empty((2, 4), np.uint8)
    source.sample_into(Positions.from_field(points, "map", (6, 6), False), found)
    assert_allclose(found, [[10, 20, 30, 100], [255, 128, 0, 0]])


@pytest.mark.parametrize("mode", ["linear", "bspline"])
@pytest.mark.parametrize(
    ("fill", "message"),
    [((1, 2), "2 values, but the image has 3 channels"), ((), "0 values"), ([1, "red", 3], "one for each channel")],
)
def test_a_fill_that_does_not_fit_is_refused(mode, fill, message):
    with pytest.raises(WarpError, match=message):
        warp(np.zeros((4, 4, 3)), np.zeros((4, 4, 2)), mode=mode, fill=fill)
