"""A source that is read by region gives the bits of one that is held whole, and reads little."""

from math import prod

import numpy as np
import pytest

from warpcli.backends.buffers import as_batch
from warpcli.backends.cpu import CPU
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine, Field
from warpcli.geometry.tiles import box_shape, cut, whole
from warpcli.ops.chains.route import Route
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.regions import ByRegion, cropped
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import MODES, PADDINGS, Sampling


class Watched:
    """An array that records the shape of every box taken from it."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.reads = array, array.shape, array.dtype, []

    def __getitem__(self, box):
        self.reads.append(self.array[box].shape)
        return self.array[box].copy()


def sampled(pixels, field, sampling, box, dtype, convention="flow"):
    positions = Positions.from_field(CPU.upload(as_batch(field)), convention, pixels.shape[:-1], False)
    result = np.empty((*field[box].shape[:-1], pixels.shape[-1]), dtype)
    Source(CPU, pixels, sampling, np.dtype(dtype)).sample_into(cropped(positions, box), result)
    return result


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shape", [(300,), (70, 90), (1, 80), (36, 20, 44)])
def test_regions_give_the_same_bits_as_the_whole_image(rng, shape, mode, padding):
    ndim = len(shape)
    for trial in range(8):
        stored, dtype = rng.choice(["uint8", "int16", "float32", "float64"], 2)
        image = (rng.random((*shape, rng.integers(1, 4))) * 100).astype(stored)
        shift = rng.uniform(-1.3, 1.3, ndim) * shape[::-1] * (trial % 4 > 0)
        field = (shift + rng.normal(0, 1, (*shape, ndim))).astype(rng.choice(["float32", "float64"]))
        if trial % 2:
            strays = rng.random(field.shape) < 0.03
            field[strays] = rng.choice([np.nan, np.inf, -1e30, 1e-20, 0, -37.5, 61.25, 3e9], strays.sum())
        starts = [rng.choice([0, rng.integers(size), max(size - 9, 0)]) for size in shape]
        box = tuple(slice(int(start), int(min(start + 9, size))) for start, size in zip(starts, shape, strict=True))
        others = rng.choice(PADDINGS, ndim - 1).tolist() if trial > 5 else [padding] * (ndim - 1)
        sampling = Sampling(mode, (padding, *others), fill=7)
        convention = "flow" if trial != 3 else "map"
        expected = sampled(image, field, sampling, box, dtype, convention)
        for limit in (1, 2**30):
            found = sampled(ByRegion(Watched(image), limit), field, sampling, box, dtype, convention)
            assert found.tobytes() == expected.tobytes(), (trial, limit)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "bspline"])
def test_a_region_that_is_told_from_a_tiles_corners_holds_every_tap(rng, mode, padding):
    image = rng.random((60, 70, 1))
    grid = Grid((200, 150), homogeneous(np.eye(2), -45))
    coarse = Field(rng.normal(9, 3, (9, 12, 2)), Grid((12, 9), homogeneous(12 * np.eye(2), -30)), np.eye(3), np.eye(2))
    turn = Affine(homogeneous(np.array([[0.8, 0.3], [-0.4, 0.9]]), 3))
    sources = [
        Source(CPU, pixels, Sampling(mode, (padding,) * 2, 7), image.dtype)
        for pixels in (image, ByRegion(image, 2**30))
    ]
    for chain in ((turn,), (coarse, turn)):
        route = Route.from_grid(CPU, grid).through(chain)
        for box in cut(whole(grid.shape), (30, 40)):
            expected, found = np.empty((2, *box_shape(box), 1))
            sources[0].sample_into(route.tile(box), expected)
            sources[1].sample_into(route.tile(box), found)
            np.testing.assert_array_equal(found, expected)
    assert route.tile(box).value_range is not None


def test_points_across_a_seam_read_only_the_corners(rng):
    image = Watched(rng.random((200, 300, 1)))
    field = np.full((200, 300, 2), -4.5)
    found = sampled(ByRegion(image, 2**30), field, Sampling("linear", ("wrap",) * 2), (slice(0, 10),) * 2, "float64")
    rolled = [np.roll(image.array, (down, right), (0, 1))[:10, :10] for down in (4, 5) for right in (4, 5)]
    np.testing.assert_allclose(found, np.mean(rolled, axis=0))
    assert sum(map(prod, image.reads)) <= 14 * 14


def test_an_outlier_does_not_stretch_the_region_past_the_limit(rng):
    image = Watched(rng.random((400, 400, 1)))
    field = np.zeros((400, 400, 2))
    field[3, 4] = 380, 390
    found = sampled(ByRegion(image, 2**15), field, Sampling("linear", ("zeros",) * 2), (slice(0, 20),) * 2, "float64")
    expected = image.array[:20, :20].copy()
    expected[3, 4] = image.array[393, 384]
    np.testing.assert_array_equal(found, expected)
    assert sum(map(prod, image.reads)) <= 24 * 24 + 5 * 5
