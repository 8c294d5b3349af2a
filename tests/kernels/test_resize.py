"""Resizing one axis at a time, against samples that are taken one by one."""

from itertools import product

import numpy as np
import pytest

from warpcli import _native, warp, warp_matrix
from warpcli.backends.cpu import CPU, using_instruction_set
from warpcli.geometry.tiles import cut
from warpcli.ops.sampling import resize_job
from warpcli.ops.sampling.regions import ByRegion
from warpcli.ops.sampling.resize import Averaging, Resize
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import PADDINGS, Sampling

BLENDING = ("linear", "cubic", "lanczos", "bspline")
TYPES = ("uint8", "int8", "uint16", "int16", "int32", "float16", "float32", "float64")


def random_job(rng, ndim, longest_step, side):
    """An image, a matrix in array order whose axes are parallel to the image's, a result's shape, and options."""
    channels = rng.choice([1, 2, 3, 4, 5])
    image = (100 * rng.random((*rng.integers(1, 2 * side, ndim), channels))).astype(rng.choice(TYPES))
    if rng.random() < 0.2:
        image = np.moveaxis(np.moveaxis(image, -1, 0).copy(), 0, -1)
    steps = [rng.choice([0.5, 1, 2, *rng.uniform(-longest_step, longest_step, 3)]) for _ in range(ndim)]
    shifts = [rng.choice([0, -3, rng.uniform(-4, side)]) for _ in range(ndim)]
    options = {"mode": rng.choice(BLENDING), "padding": list(rng.choice(PADDINGS, ndim)), "convention": "coords"}
    options["fill"] = tuple(rng.uniform(0, 9, channels))
    return image, np.c_[np.diag(steps), shifts], tuple(rng.integers(side // 2, side, ndim)), options


def by_matrix(image, matrix, shape, **options):
    return warp_matrix(image, matrix, shape, axes="yxc" if len(shape) == 2 else None, **options)


def positions(matrix, shape, offsets=0):
    return (np.moveaxis(np.indices(shape), 0, -1) + offsets) @ matrix[:, :-1].T + matrix[:, -1]


def mean_of_samples(image, matrix, shape, options):
    counts = np.ceil(0.999 * np.abs(matrix[:, :-1]).sum(axis=0)).astype(int)
    offsets = product(*[(np.arange(count) + 0.5) / count - 0.5 for count in counts])
    return np.mean([warp(image.astype(float), positions(matrix, shape, each), **options) for each in offsets], axis=0)


@pytest.mark.parametrize("isa", _native.instruction_sets())
@pytest.mark.parametrize(("ndim", "side"), [(2, 60), (3, 18)])
def test_one_sample_a_pixel_has_the_bits_of_a_dense_field(rng, use_isa, isa, ndim, side):
    use_isa(isa)
    for _ in range(25):
        image, matrix, shape, options = random_job(rng, ndim, 3, side)
        matrix = np.round(matrix * 1024) / 1024  # so that both work out the same positions
        if image.dtype.kind == "f":
            image[rng.random(image.shape) < 0.01] = np.inf
        expected = warp(image, positions(matrix, shape), **options)
        np.testing.assert_array_equal(by_matrix(image, matrix, shape, **options), expected)


@pytest.mark.parametrize(("ndim", "side"), [(1, 40), (2, 20), (3, 6)])
def test_a_shrunk_pixel_is_the_mean_of_its_samples_with_the_same_bits_everywhere(rng, backend, ndim, side):
    for _ in range(20 if backend == "cpu" else 3):
        image, matrix, shape, options = random_job(rng, ndim, 3.5, side)
        matrix[:, :-1] = matrix[:, rng.permutation(ndim)]
        found = by_matrix(image, matrix, shape, antialias=True, backend=backend, **options)
        expected = mean_of_samples(image, matrix, shape, options)
        if image.dtype.kind != "f":
            expected = expected.clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
        tolerance = {"float16": 0.07, "float32": 2e-4, "float64": 1e-10}.get(image.dtype.name, 0.501)
        np.testing.assert_allclose(found, expected, atol=tolerance, rtol=0)
        with using_instruction_set(_native.instruction_sets()[0]):
            assert (
                found.tobytes()
                == by_matrix(np.asfortranarray(image), matrix, shape, antialias=True, **options).tobytes()
            )


@pytest.mark.parametrize("factor", [2, 3, 6, 10])
def test_a_whole_factor_rounds_the_exact_mean_of_each_block(rng, factor):
    image = rng.integers(0, 256, (30 * factor, 40 * factor, 3), np.uint8)
    matrix = np.c_[factor * np.eye(2), [(factor - 1) / 2] * 2]
    means = image.reshape(30, factor, 40, factor, 3).mean(axis=(1, 3))
    np.testing.assert_array_equal(warp_matrix(image, matrix, (30, 40), antialias=True), np.rint(means))


@pytest.mark.parametrize("isa", _native.instruction_sets())
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_halving_any_width_and_crop_gives_the_mean_of_each_block(rng, isa, dtype, channels):
    for width in [*range(1, 40), 64, 97]:
        left, top = rng.integers(0, 3, 2)
        highest = 255 if dtype == "uint8" else 65535
        image = rng.integers(0, highest + 1, (top + 6, left + 2 * width, channels)).astype(dtype)
        if rng.random() < 0.2:
            image = np.moveaxis(np.moveaxis(image, -1, 0).copy(), 0, -1)
        means = image[top:, left:].reshape(3, 2, width, 2, channels).mean(axis=(1, 3), dtype=float)
        with using_instruction_set(isa):
            halved = by_matrix(image, [[2, 0, left + 0.5], [0, 2, top + 0.5]], (3, width), antialias=True)
        np.testing.assert_array_equal(halved, means if dtype == "float32" else np.rint(means))


@pytest.mark.parametrize("mode", ["linear", "cubic", "lanczos"])
@pytest.mark.parametrize("channels", [1, 7])
def test_whole_positions_keep_every_bit_when_enlarged(rng, mode, channels):
    bits = rng.integers(0, 1 << 32, (12, 40, channels), np.uint32)
    bits[::3, ::2] = np.reshape([0x7F800001, 0x80000000, 0xFF800000, 0xFFA00000], (4, 1, 1))
    found = by_matrix(bits.view(np.float32), np.diag([0.25, 0.25, 1]), (48, 160), mode=mode)
    np.testing.assert_array_equal(found[::4, ::4].view(np.uint32), bits)


@pytest.mark.parametrize(("step", "shape"), [(0.7, (300, 6000)), (1.7, (150, 4000))])
def test_threads_change_no_bit_of_rows_that_are_cut_into_panels(rng, monkeypatch, step, shape):
    monkeypatch.setattr(resize_job, "_LEAST_ROWS", 1)
    image = rng.random((200, 7000, 3), np.float32)
    matrix = [[step, 0, -3.3], [0, step, 0.2]]
    whole = warp_matrix(image, matrix, shape, antialias=step > 1, threads=1)
    np.testing.assert_array_equal(warp_matrix(image, matrix, shape, antialias=step > 1, threads=5), whole)
    strip = np.c_[np.diag([step, step]), [0.2, step * (shape[1] - 300) - 3.3]]
    options = {"convention": "coords"}
    np.testing.assert_allclose(whole[:20, -300:], mean_of_samples(image, strip, (20, 300), options), atol=1e-5)


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_boxes_read_by_region_have_the_bits_of_the_whole(rng, ndim):
    for _ in range(12):
        image, matrix, shape, options = random_job(rng, ndim, 4, (60, 16, 6)[ndim - 1])
        sampling = Sampling.parse(options["mode"], options["padding"], options["fill"], ndim)
        square = np.r_[matrix[:, [*rng.permutation(ndim), -1]], [[*[0] * ndim, 1]]].tolist()
        plan = Resize.if_parallel(
            square, shape[::-1], image.shape[-2::-1], sampling, Averaging(1, *(rng.random(2) < 0.5).tolist())
        )
        whole, parts = np.empty((2, *shape, image.shape[-1]), image.dtype)
        Source(CPU, image, sampling, image.dtype).resize_into(plan, tuple(slice(0, n) for n in shape), whole)
        by_region = Source(
            CPU, ByRegion(image, image.nbytes * (3000 if sampling.mode == "bspline" else 3) // 4), sampling, image.dtype
        )
        for box in cut(tuple(slice(0, n) for n in shape), (4,) * ndim):
            by_region.resize_into(plan, box, parts[box])
        np.testing.assert_array_equal(parts, whole)
