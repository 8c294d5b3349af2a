"""The CPU has many ways through a job, chosen by layout, channels and threads. Each must give the plain way's bits."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from warpcli import warp, warp_matrix
from warpcli.backends import shares
from warpcli.backends.cpu import CPU
from warpcli.ops.sampling import kernels
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import PADDINGS, Sampling
from warpcli.threads import thread_limit

pytestmark = pytest.mark.usefixtures("each_instruction_set")


def awkward_points(rng, shape, size):
    """Runs inside and outside an image of that size, and points on its edges, on kinks and at no place. x first."""
    sides = np.array(size[::-1])
    points = np.linspace(-1, 2, np.prod(shape)).reshape(*shape, 1) * sides
    points = np.where(rng.random((*shape[:-1], 1, 1)) < 0.5, points, rng.uniform(-0.2, 1.2, points.shape) * sides)
    points = np.where(rng.random(points.shape) < 0.03, np.rint(points), points)
    points.flat[rng.integers(points.size, size=3)] = np.nan, np.inf, -1e12
    return points.astype(np.float32)


def channels_last(array):
    return np.moveaxis(np.moveaxis(array, 1, -1).copy(), -1, 1)


def both_passes(image, points, cotangent, sampling):
    """The result, and the gradients in the points and the image, for arrays shaped (batch, channels, *spatial)."""
    result, to_points, to_image = np.empty_like(cotangent), np.empty_like(points), np.empty_like(image)
    positions = Positions.from_field(CPU.upload(points), "map", image.shape[2:], False)
    kernels.sample(CPU, CPU.upload(image), positions, sampling, CPU.upload(result))
    kernels.gradients(CPU, CPU.upload(image), positions, sampling, *map(CPU.upload, (cotangent, to_points, to_image)))
    return result, to_points, to_image


def channel_by_channel(image, points, cotangent, sampling):
    """The same from separate kernels in vectors of points. Pixels with gaps between them take the general edge."""
    positions = Positions.from_field(CPU.upload(points), "map", image.shape[2:], False)
    result, to_points, to_image = np.empty_like(cotangent), np.zeros_like(points), np.empty(image.shape, image.dtype)
    for channel in range(image.shape[1]):
        one = np.s_[:, channel : channel + 1]
        pixels = CPU.upload(np.stack([image[one]] * 2, -1)[..., 0])
        slopes, sums = np.empty_like(points), np.empty(image[one].shape, image.dtype)
        kernels.sample(CPU, pixels, positions, sampling, CPU.upload(result[one]))
        kernels.gradient(CPU, pixels, positions, sampling, CPU.upload(cotangent[one]), [], CPU.upload(slopes))
        kernels.scatter(CPU, positions, sampling, CPU.upload(cotangent[one]), [], CPU.upload(sums))
        to_points += slopes
        to_image[one] = sums
    return result, to_points, to_image


@pytest.mark.parametrize("padding", ["zeros", "border", "fov", "wrap"])
@pytest.mark.parametrize(
    ("image_shape", "batch"),
    [((1, 1, 9, 11), 1), ((3, 3, 4, 2), 3), ((1, 19, 5, 6), 2), ((3, 32, 1, 3), 3), ((4, 16, 3, 4, 5), 4)],
)
def test_both_passes_in_any_layout_on_any_threads(rng, monkeypatch, image_shape, batch, padding):
    monkeypatch.setattr(shares, "LEAST_SHARE", 64)
    size = image_shape[2:]
    image = rng.standard_normal(image_shape, np.float32)
    image.flat[5] = np.inf
    points = np.moveaxis(awkward_points(rng, (batch, 7, 43), size), -1, 1)
    cotangent = rng.standard_normal((batch, image_shape[1], 7, 43), np.float32)
    sampling = Sampling.parse("linear", padding, 2.5, len(size))._replace(keeps_nan=True)
    with thread_limit(1), np.errstate(invalid="ignore"):
        expected = channel_by_channel(image, points, cotangent, sampling)
    for threads, lay_image, lay_cotangent in itertools.product((1, 2), *[(np.asarray, channels_last)] * 2):
        with thread_limit(threads):
            found = both_passes(lay_image(image), points, lay_cotangent(cotangent), sampling)
        for ours, plain in zip(found, expected, strict=True):
            assert_array_equal(ours, plain)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("size", [(6, 7), (3, 4, 5)])
def test_every_count_of_channels_is_packed_and_unpacked(rng, size, mode):
    points = np.moveaxis(awkward_points(rng, (2, 5, 27), size), -1, 1)
    sampling = Sampling.parse(mode, "zeros", 2.5, len(size))._replace(keeps_nan=True)
    for channels in (*range(2, 14), 70):
        image = rng.standard_normal((2, channels, *size), np.float32)
        cotangent = rng.standard_normal((2, channels, 5, 27), np.float32)
        cotangent.flat[40] = np.inf
        with np.errstate(invalid="ignore"):
            expected = channel_by_channel(image, points, cotangent, sampling)
        for lay_image, lay_cotangent in itertools.product(*[(np.asarray, channels_last)] * 2):
            found = both_passes(lay_image(image), points, lay_cotangent(cotangent), sampling)
            for ours, plain in zip(found, expected, strict=True):
                assert_array_equal(ours, plain)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("image_shape", [(2, 1, 5, 37), (1, 6, 1, 40), (1, 19, 9, 11), (2, 3, 3, 4, 21)])
@pytest.mark.parametrize("shift", [0, -2])
def test_rows_on_pixel_centres_give_the_bits_that_they_have_among_other_points(rng, image_shape, mode, padding, shift):
    """A row goes the plain way if one more point, with no cotangent, lies off the centres."""
    batch, channels, *size = image_shape
    image = rng.standard_normal(image_shape, np.float32)
    image.flat[7] = np.inf
    centres = np.indices(size, np.float32)[::-1].reshape(len(size), -1)[:, :250] + shift
    points = np.tile(np.pad(centres, [(0, 0), (0, 1)], constant_values=0.5), (batch, 1, 1))
    cotangent = rng.standard_normal((batch, channels, points.shape[-1]), np.float32)
    cotangent[..., -1] = 0
    sampling = Sampling.parse(mode, padding, 2.5, len(size))
    for lay in (np.asarray, channels_last):
        values, to_points, to_image = both_passes(lay(image), points, cotangent, sampling)
        found = both_passes(lay(image), points[..., :-1], cotangent[..., :-1], sampling)
        for ours, plain in zip(found, (values[..., :-1], to_points[..., :-1], to_image), strict=True):
            assert_array_equal(ours, plain)


def test_a_gradient_keeps_what_still_rows_added_before_moving_ones(rng):
    """Rows on centres add to the planes themselves, and later rows to a packed copy."""
    points = np.indices((1, 20, 64), np.float32)[:0:-1].swapaxes(0, 1).copy()
    points[:, 0, 12:] += 0.25
    image, cotangent = rng.standard_normal((2, 1, 5, 20, 64), np.float32)
    sampling = Sampling.parse("linear", "border", 0, 2)
    with thread_limit(1):
        *_, found = both_passes(image, points, cotangent, sampling)
    assert_array_equal(found[:, :, :12], cotangent[:, :, :12])
    assert_array_equal(found, channel_by_channel(image, points, cotangent, sampling)[2])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic", "label"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
@pytest.mark.parametrize("size", [(270, 9), (21, 10, 9)])
def test_fortran_order_gives_the_same_values_in_fortran_order(rng, size, dtype, mode):
    image = rng.integers(0, 3, size).astype(dtype) * 100
    matrix = np.eye(len(size), len(size) + 1) + rng.normal(0, 0.01, (len(size), len(size) + 1))
    for convention, field_type in itertools.product(("flow", "voxel"), (np.float32, np.float64)):
        field = rng.normal(0, 0.6, (*size, len(size))).astype(field_type)
        found = warp(np.asfortranarray(image), np.asfortranarray(field), convention=convention, mode=mode)
        assert found.flags.f_contiguous
        assert_array_equal(found, warp(image, field, convention=convention, mode=mode))
    found = warp_matrix(np.asfortranarray(image), matrix, mode=mode)
    assert found.flags.f_contiguous
    assert_array_equal(found, warp_matrix(image, matrix, mode=mode))


def test_a_picture_in_c_order_stays_so_under_a_field_in_fortran_order(rng):
    assert warp(rng.random((20, 30, 3)), np.zeros((20, 30, 2), order="F")).flags.c_contiguous


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("divisor", [(0, 0), (-1 / 256, 1 / 1024)], ids=["affine", "homography"])
@pytest.mark.parametrize("stretch", [1, 2**23])
def test_a_matrix_samples_where_its_positions_do(rng, mode, divisor, stretch):
    """The numbers are short binary fractions, so NumPy's sums are exact. Rows span several blocks and bands."""
    image = rng.integers(0, 256, (140, 500, 3), np.uint8)
    matrix = np.array([[0.875 * stretch, 0.25, -20.5], [-0.125, 1.0625, 30.25], [*divisor, 1]])
    y, x = np.indices((131, 523))
    *scaled, weight = np.tensordot(matrix, [x, y, np.ones_like(x)], 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        points = np.stack(scaled / weight, -1)
    for padding in ("zeros", "mirror"):
        options = {"mode": mode, "padding": padding, "fill": (1, 2, 3)}
        expected = warp(image, points, convention="map", **options)
        assert_array_equal(warp_matrix(image, matrix, x.shape, threads=3, **options), expected)


@pytest.mark.parametrize("channels", [3, 4])
def test_8_bit_pixels_are_rounded_and_saturated_in_rows_of_any_length(rng, channels):
    for width in (1, 3, 4, 7, 8, 15, 16, 17, 257):
        values = rng.integers(-20, 540, (2, width, channels)).astype(np.float32) / 2
        values[0, 0] = [np.nan, np.inf, -np.inf, 255.5][:channels]
        padded = np.full((2, width + 1, channels), 77, np.uint8)
        warp(values, np.zeros((2, width, 2), np.float32), out=padded[:, :-1])
        assert_array_equal(padded[:, :-1], np.rint(np.nan_to_num(values).clip(0, 255)))
        assert (padded[:, -1] == 77).all()


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("batch_axis", [0, 3], ids=["batch first", "batch last"])
@pytest.mark.parametrize(("images", "batch", "count"), [(1, 1, 40), (1, 3, 40), (2, 2, 300), (7, 7, 300), (3, 3, 0)])
def test_a_scatter_starts_from_zero_however_it_is_shared(rng, monkeypatch, images, batch, count, batch_axis, threads):
    monkeypatch.setattr(shares, "LEAST_SHARE", 64)
    points = rng.integers(0, 5, (batch, 2, count))
    cotangent = rng.integers(1, 9, (batch, 2, count)).astype(np.float32)
    expected = np.zeros((images, 2, 5, 6), np.float32)
    for item, channel in np.ndindex(batch, 2):
        np.add.at(expected[item % images, channel], tuple(points[item, ::-1]), cotangent[item, channel])
    sums = np.moveaxis(np.moveaxis(np.full_like(expected, np.nan), 0, batch_axis).copy(), batch_axis, 0)
    positions = Positions.from_field(CPU.upload(points.astype(np.float32)), "map", (5, 6), False)
    sampling = Sampling.parse("linear", "zeros", 0, 2)
    with thread_limit(threads):
        kernels.scatter(CPU, positions, sampling, CPU.upload(cotangent), [], CPU.upload(sums))
    assert_array_equal(sums, expected)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("width", [9, 17, 31])
def test_a_run_of_pixels_that_crosses_slabs_is_added_once(rng, monkeypatch, mode, width):
    monkeypatch.setattr(shares, "LEAST_SHARE", 64)
    size = 400, width
    cotangent = rng.random((1, 1, *size), np.float32)
    pixels = np.indices(size, np.float32)[None, ::-1].copy()
    positions = Positions.from_field(CPU.upload(pixels), "map", size, False)
    for threads in (2, 3, 5):
        sums = np.full_like(cotangent, np.nan)
        with thread_limit(threads):
            kernels.scatter(
                CPU, positions, Sampling.parse(mode, "zeros", 0, 2), CPU.upload(cotangent), [], CPU.upload(sums)
            )
        assert_array_equal(sums, cotangent)
