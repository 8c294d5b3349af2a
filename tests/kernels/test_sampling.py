"""Values, on every instruction set, against the rules written out in NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal

from support import reference_sampler as reference
from warpcli import _native, warp
from warpcli.options.sampling import IMAGE_MODES, PADDINGS

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]
FLOATS = ["float16", "float32", "float64"]
SHAPES = {1: (300,), 2: (13, 43), 3: (6, 7, 29)}


def scattered(rng, shape, count=400, beyond=6):
    """Points in and around an image, after enough inside it to fill whole vectors."""
    size = np.array(shape)
    inside = rng.uniform(
        np.minimum(1, size - 1), np.maximum(size - 3, np.minimum(1, size - 1)), (count // 4, len(size))
    )
    return np.concatenate([inside, rng.uniform(-beyond, size + beyond, (count, len(size)))]).astype(np.float32)


def layouts(array):
    """The same values (*spatial, C), in every order and direction in memory."""
    yield array
    yield np.moveaxis(np.ascontiguousarray(np.moveaxis(array, -1, 0)), 0, -1)
    yield np.asfortranarray(array)
    yield np.flip(np.flip(array).copy())
    yield np.flip(np.flip(array, 0).copy(), 0)
    yield np.repeat(array, 2, axis=-2)[..., ::2, :]
    yield array.astype(array.dtype.newbyteorder())


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic", "lanczos"])
@pytest.mark.parametrize("padding", PADDINGS)
def test_each_padding_follows_numpy_pad(backend, rng, mode, padding):
    for shape in [*SHAPES.values(), (1,), (2,), (1, 5), (2, 1), (3, 1, 2)]:
        image, points = rng.random((*shape, 2)), scattered(rng, shape, beyond=40)
        expected = reference.sample(image, points, mode, [padding] * len(shape), 0.25)
        for dtype, tolerance in (("float64", 1e-13), ("float32", 2e-6)):
            options = {"convention": "coords", "mode": mode, "padding": padding, "fill": 0.25, "backend": backend}
            assert_allclose(warp(image.astype(dtype), points, **options), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(30))
def test_random_jobs_follow_the_rules(backend, seed):
    rng = np.random.default_rng(seed)
    ndim = seed % 3 + 1
    shape = tuple(rng.integers(1, size + 1) for size in SHAPES[ndim])
    paddings, mode = list(rng.choice(PADDINGS, ndim)), rng.choice(["nearest", "linear", "cubic"])
    image = rng.random((*shape, rng.choice([1, 2, 3, 4, 5, 8])), np.float32)
    moves = np.round(rng.normal(0, 2, (*shape, ndim)) * 8).astype(rng.choice(FLOATS)) / 8
    coords = np.stack(np.indices(shape), -1) + moves
    expected = reference.sample(image, coords, mode, paddings, -1)
    fields = {"voxel": moves, "flow": moves[..., ::-1], "coords": coords, "map": coords[..., ::-1]}
    for convention, field in fields.items():
        found = warp(image, field, convention=convention, mode=mode, padding=paddings[::-1], fill=-1, backend=backend)
        assert_allclose(found, expected, rtol=0, atol=2e-6)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_integers_round_to_even_and_saturate(backend, rng, dtype, channels):
    low, high = max(np.iinfo(dtype).min, -(2**40)), min(np.iinfo(dtype).max, 2**40)
    image = rng.choice(np.array([low, low + 1, 2, 7, high - 1, high], dtype), (*SHAPES[2], channels))
    # At halves, the weights and so the sums are exact.
    points = np.round(scattered(rng, SHAPES[2]) * [1, 2]) / [1, 2]
    for mode in ("linear", "cubic"):
        exact = reference.sample(image, points, mode, ["border"] * 2)
        found = warp(image, points, convention="coords", mode=mode, padding="border", backend=backend)
        assert found.dtype == dtype
        assert_array_equal(found, np.clip(np.rint(exact), np.iinfo(dtype).min, np.iinfo(dtype).max))


@pytest.mark.parametrize("dtype", ["uint64", "int64"])
def test_the_largest_integers_saturate(backend, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    image = np.array([low, low, low, high, high, high], dtype)
    found = warp(image, [[1.5], [3.5]], convention="map", mode="cubic", backend=backend)
    assert found.tolist() == [low, high]


def test_half_precision_rounds_as_numpy_does(backend, rng):
    values = np.concatenate([rng.normal(size=2000) * 10.0 ** rng.integers(-9, 6, 2000), [65519.9, 65520, np.inf]])
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    values = np.concatenate([values.astype(np.float32), (finite[1:] + finite[:-1]) / 2])
    found = warp(values, np.zeros((len(values), 1)), out=np.empty(len(values), np.float16), backend=backend)
    with np.errstate(over="ignore"):
        assert_array_equal(found, values.astype(np.float16))
    widened = warp(halves, np.zeros((2**16, 1)), out=np.empty(2**16, np.float32), backend=backend)
    assert_array_equal(widened, halves.astype(np.float32))


def test_a_mask_stays_a_mask(backend):
    found = warp(np.array([False, True]), [[0.4], [0.5], [0.6], [5]], convention="map", backend=backend)
    assert found.tolist() == [False, False, True, False]


@pytest.mark.parametrize("mode", IMAGE_MODES)
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "float64"])
def test_results_do_not_depend_on_memory_layout(backend, rng, mode, dtype):
    for ndim, channels in [(1, 1), (2, 1), (2, 3), (2, 4), (2, 8), (3, 1), (3, 4)]:
        image = rng.uniform(0, 200, (*SHAPES[ndim], channels)).astype(dtype)
        field = rng.normal(0, 0.4, (*SHAPES[ndim], ndim)).astype(np.float32)
        options = {"convention": "flow", "mode": mode, "backend": backend}
        expected = warp(image, field, **options)
        for pixels, vectors, out in zip(layouts(image), layouts(field), layouts(np.zeros_like(image)), strict=True):
            assert_array_equal(warp(pixels, vectors, out=out, **options), expected)


@pytest.mark.parametrize("mode", IMAGE_MODES)
def test_every_backend_and_thread_count_gives_the_same_bits(backend, rng, mode, use_isa):
    image, field = rng.random((300, 517, 3), np.float32), rng.normal(0, 3, (300, 517, 2)).astype(np.float32)
    found = warp(image, field, mode=mode, threads=3, backend=backend)
    use_isa(_native.instruction_sets()[0])
    assert_array_equal(found, warp(image, field, mode=mode, threads=1, backend="cpu"))


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_label_takes_the_heaviest_label_and_the_smallest_on_a_tie(backend, rng, padding, ndim):
    points = np.round(scattered(rng, SHAPES[ndim]) * 4) / 4
    for labels in (np.array([-5, 0, 3, 2**62 + 1, 2**62 + 2]), np.float32([-1.5, 0, 2]), np.uint8([0, 9, 255])):
        image = rng.choice(labels, (*SHAPES[ndim], 1))
        found = warp(image, points, convention="coords", mode="label", padding=padding, fill=3, backend=backend)
        assert_array_equal(found, reference.vote(image, points, [padding] * ndim, 3))


@pytest.mark.parametrize("mode", IMAGE_MODES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_wild_positions_give_the_limit_or_the_fill(backend, mode, dtype):
    image = np.float32([10, 20, 30, 40, 50])
    huge = [2.0**24, 2.0**30, 2.0**31, 2.0**32, 1e30, np.finfo(dtype).max]
    points = np.array([np.nan, np.inf, -np.inf, *huge, *np.negative(huge)], dtype)[:, None]
    finite = [int(x) for x in points[3:, 0]]
    expected = {"zeros": [7] * 15, "fov": [7] * 15, "border": [7, 50, 10] + [50] * 6 + [10] * 6}
    for padding, period in (("wrap", 5), ("mirror", 8), ("reflection", 10)):
        repeated = np.pad(image, (0, 5), reference.NUMPY_PAD[padding])
        expected[padding] = [7, 7, 7] + [repeated[x % period] for x in finite]
    for padding, values in expected.items():
        found = warp(image, points, convention="map", mode=mode, padding=padding, fill=7, backend=backend)
        assert_allclose(found, values, rtol=1e-6 if mode == "bspline" else 0)


@pytest.mark.parametrize("padding", PADDINGS)
def test_garbage_fields_read_nothing_but_the_image(backend, rng, padding):
    """Run under the sanitizers, this also shows that no read leaves the buffer."""
    for shape in [(9,), (5, 12), (3, 4, 11)]:
        field = rng.integers(0, 2**32, (*shape, len(shape)), dtype=np.uint32).view(np.float32)
        for mode in ("nearest", "linear", "cubic", "label"):
            for convention in ("flow", "map", "grid"):
                options = {"convention": convention, "mode": mode, "padding": padding, "backend": backend}
                assert (warp(np.full((*shape, 3), 9, np.uint8), field, fill=9, **options) == 9).all()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_whole_vectors_in_the_last_cell_stay_in_the_buffer(backend, rng, dtype, channels):
    image = rng.uniform(0, 255, (6, 20, channels)).astype(dtype)
    for mode, y in (("linear", 4.5), ("cubic", 3.5), ("lanczos", 2.5)):
        for x in np.arange(8.5, 19):
            points = np.tile(np.float32([y, x]), (32, 1))
            found = warp(
                image, points, convention="coords", mode=mode, out=np.empty((32, channels), "f4"), backend=backend
            )
            assert_allclose(found, reference.sample(image, points, mode, ["zeros"] * 2), atol=1e-4)


def test_a_fraction_keeps_its_accuracy_far_along_a_wide_image(backend):
    image = np.tile(np.float32([0, 1]), (2, 35000))
    found = warp(image, np.broadcast_to(np.float32([0.001, 0]), (2, 70000, 2)), backend=backend)
    assert_allclose(found[:, ::2], 0.001, rtol=1e-6)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_an_image_of_more_than_two_billion_elements(backend, mode):
    if backend != "cpu":
        pytest.skip("would copy 4 GB")
    side = 2**16 + 8
    memory = np.zeros(side * side, np.uint8)  # pages that are never touched cost nothing
    image = as_strided(memory, (side, side), (side, 1))
    image[-8:, -8:], image[:8, :8] = 200, 100
    points = np.repeat([[side - 4.5, side - 4.25], [3.5, 3.5]], 16, axis=0)
    assert warp(image, points, convention="map", mode=mode, backend=backend).tolist() == [200] * 16 + [100] * 16
