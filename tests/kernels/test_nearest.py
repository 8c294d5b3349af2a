"""`nearest` on pictures estimates positions and moves whole pixels. NumPy's indexing says what each result must be."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.reference_sampler import NUMPY_PAD
from warpcli import warp, warp_matrix
from warpcli.options.sampling import PADDINGS

pytestmark = pytest.mark.usefixtures("each_instruction_set")


def picked(image, positions, padding, fill):
    """The pixels at positions in float64, x first. Ties go up."""
    cells = np.moveaxis(np.floor(2 * positions).astype(int) + 1 >> 1, -1, 0)[::-1]
    reach = int(abs(cells).max()) + 1
    rule = "edge" if padding == "zeros" else NUMPY_PAD[padding]
    y, x = (np.pad(np.arange(size), reach, rule)[cell + reach] for size, cell in zip(image.shape, cells, strict=False))
    result = image[y, x]
    if padding in ("zeros", "fov"):
        result[(y != cells[0]) | (x != cells[1])] = fill
    return result


def positions_under(matrix, shape):
    y, x = np.indices(shape)
    *scaled, weight = ((row[2] + x * row[0]) + y * row[1] for row in matrix)
    return np.stack(scaled / weight, -1)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize("channels", [1, 2, 3, 5, 8, 13, 16, 31, 32, 33])
def test_pixels_of_any_size_in_rows_of_any_length(rng, channels, padding):
    image = rng.integers(0, 256, (9, 14, channels), np.uint8)
    for width in (7, 8, 9, 16, 17, 41, 83, 263):
        positions = rng.uniform(-1, 1, (3, width, 2)) * [[[5]], [[9]], [[40]]] + (8, 4)
        positions[:, ::3] = np.rint(2 * positions[:, ::3]) / 2
        positions = positions.astype(np.float32)
        framed = np.full((3, width + 2, channels), 77, np.uint8)
        warp(image, positions, convention="map", mode="nearest", padding=padding, fill=9, out=framed[:, 1:-1])
        assert_array_equal(framed[:, 1:-1], picked(image, positions.astype(float), padding, 9))
        assert (framed[:, [0, -1]] == 77).all()


@pytest.mark.parametrize("lean", [0, 1e-4, 7e-4], ids=["affine", "homography", "steep"])
@pytest.mark.parametrize("nudge", [0, 1e-9, -1e-9, 1e-7, -1e-6, 3e-5])
def test_a_matrix_gives_the_side_of_a_tie_that_doubles_do(rng, lean, nudge):
    """Thirds and sixths put many positions within rounding of a tie, where an estimate in floats cannot tell."""
    image = rng.integers(0, 1 << 16, (90, 700), np.uint16)
    for slope in (1 / 6, 7 / 6, -10 / 3):
        matrix = np.array([[slope, 1 / 3, 350.5 + nudge], [1 / 12, 5 / 6, nudge - 3.5], [lean, -lean, 1]])
        expected = picked(image, positions_under(matrix, (40, 600)), "reflection", 0)
        assert_array_equal(warp_matrix(image, matrix, (40, 600), mode="nearest", padding="reflection"), expected)


def test_random_homographies_pick_what_doubles_do(rng):
    image = rng.integers(0, 1 << 16, (300, 400, 3), np.uint16)
    for _ in range(12):
        matrix = np.eye(3) + rng.normal(size=(3, 3)) * [[1, 1, 90], [1, 1, 90], [2e-4, 2e-4, 0]]
        expected = picked(image, positions_under(matrix, (200, 530)), "wrap", 0)
        assert_array_equal(warp_matrix(image, matrix, (200, 530), mode="nearest", padding="wrap"), expected)


@pytest.mark.parametrize("unusual", [np.nan, np.inf, 2.0**28, -(2.0**31), 0.49999997])
def test_one_unusual_vector_leaves_its_row_right(rng, unusual):
    image = rng.integers(1, 256, (2, 50), np.uint8)
    flow = np.zeros((2, 50, 2), np.float32)
    flow[1, 20, 0] = unusual
    expected = image.copy()
    expected[1, 20] *= unusual == 0.49999997
    assert_array_equal(warp(image, flow, mode="nearest"), expected)


@pytest.mark.parametrize(
    "rows", [[[0.5, 0, 0], [0, 0.5, 0]], [[1, 0, 10.5], [0.1, 1, 3]], [[0.95, 0.2, -9], [0, 1, 0]]]
)
def test_a_matrix_with_ties_all_over(rng, rows):
    image = rng.integers(0, 256, (60, 300, 3), np.uint8)
    expected = picked(image, positions_under([*rows, [0, 0, 1]], (60, 300)), "zeros", 0)
    assert_array_equal(warp_matrix(image, rows, mode="nearest"), expected)


def random_affine(rng, sides):
    """Rows that turn, flip, stretch or stay level; of any numbers, of round ones, or of round ones a little off."""
    linear = rng.normal(size=(2, 2)) * rng.choice([0, 1e-7, 0.1, 1, 1, 3], (2, 2))
    shift = np.array(sides[::-1]) * rng.uniform(-0.3, 1.3, 2) - linear @ (100, 10)
    rows = np.column_stack([linear, shift])
    steps = rng.choice([2, 10, 64, 1e9])
    rows = np.round(rows * steps) / steps + rng.choice([0, 0, 3e-9, -3e-9, 4e-6]) * np.array([0, 0, 1])
    return np.vstack([rows, [0, 0, 1]])


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection", "fov"])
def test_random_affines_pick_what_doubles_do(rng, padding):
    for _ in range(150):
        sides = rng.choice([1, 3, 40, 300], 2)
        image = rng.integers(0, 256, (*sides, rng.choice([1, 2, 3, 4, 6, 13, 32])), np.uint8)
        matrix, shape = random_affine(rng, sides), (20, rng.choice([7, 8, 45, 256, 263, 600]))
        fill = [7, 8, 9] if image.shape[-1] == 3 else 9
        framed = np.full((shape[0], shape[1] + 2, image.shape[-1]), 77, np.uint8)
        warp_matrix(image, matrix, mode="nearest", padding=padding, fill=fill, axes="yxc", out=framed[:, 1:-1])
        dense = warp(
            image, positions_under(matrix, shape), convention="map", mode="nearest", padding=padding, fill=fill
        )
        assert_array_equal(framed[:, 1:-1], dense)
        assert (framed[:, [0, -1]] == 77).all()
        if padding != "fov":
            assert_array_equal(dense, picked(image, positions_under(matrix, shape), padding, fill))
