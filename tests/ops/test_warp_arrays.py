"""What `warpcli.warp` accepts and refuses."""

import doctest
import multiprocessing
import re
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from warpcli import WarpError, warp
from warpcli.ops import warp as arrays

IMAGE = np.arange(12, dtype=np.float32).reshape(3, 4)
STILL = np.zeros((3, 4, 2), np.float32)


def test_the_docstring_example_runs():
    result = doctest.testmod(arrays)
    assert result.attempted and not result.failed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"field": np.zeros((3, 4, 4))}, "1 to 3 components"),
        ({"field": np.zeros((3, 4, 3)), "convention": "map"}, "needs an image with 3 axes"),
        ({"field": np.zeros((4, 3, 2))}, r"\(4, 3\) for an image of \(3, 4\)"),
        ({"image": IMAGE.astype(complex)}, "complex128"),
        ({"image": IMAGE.astype(object)}, "object"),
        ({"image": IMAGE.astype("datetime64[s]")}, "datetime64"),
        ({"image": IMAGE[:0], "convention": "map"}, "length 0"),
        ({"image": np.broadcast_to(np.uint8(1), (1, 2**29 + 1)), "convention": "map"}, "limit"),
        ({"image": IMAGE.astype(np.uint8), "fill": np.nan}, "cannot hold"),
        ({"mode": "sinc"}, "Unknown mode"),
        ({"padding": "wrap,wrap,wrap"}, "3 paddings"),
        ({"convention": "itk"}, "Unknown convention"),
        ({"backend": "tpu"}, "Unknown backend"),
        ({"threads": 0}, "threads"),
        ({"out": np.empty((4, 3))}, "shape"),
        ({"out": np.broadcast_to(0.0, (3, 4))}, "writable"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(WarpError, match=message):
        warp(**{"image": IMAGE, "field": STILL} | change)


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("WARP_ISA", "mmx")
    script = "import warpcli; warpcli.warp([[1]], [[[0, 0]]])"  # in a new process, as the variable is read once
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert re.search("WarpError: .* offers only", done.stderr)


@pytest.mark.parametrize("points", [(), (0,), (5,), (5, 1), (2, 0, 3), (2, 1, 3, 2, 2)])
def test_points_may_have_any_shape(rng, points):
    coords = rng.integers(0, 3, (*points, 2))
    assert_array_equal(warp(IMAGE, coords, convention="coords"), IMAGE[coords[..., 0], coords[..., 1]], strict=True)


def test_out_may_be_the_image_itself():
    image = IMAGE.copy()
    assert warp(image, STILL - [1, 0], padding="wrap", out=image) is image
    assert_array_equal(image, np.roll(IMAGE, 1, axis=1))


def test_nearest_into_another_type_takes_a_fill_of_that_type():
    found = warp(np.uint8([1, 2]), np.ones((2, 1)), mode="nearest", fill=np.nan, out=np.empty(2, np.float32))
    assert_array_equal(found, [2, np.nan])


def test_a_large_label_can_be_the_fill():
    assert warp(np.zeros(1, np.int64), [[5]], mode="label", fill=2**62 + 1).item() == 2**62 + 1


def threaded_sum():
    return warp(np.ones((600, 600), np.float32), np.zeros((600, 600, 2), np.float32), threads=2).sum()


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_work_after_a_fork():
    threaded_sum()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(threaded_sum).get(30) == 600 * 600


@pytest.mark.parametrize("convention", ["flow", "voxel"])
@pytest.mark.parametrize("stored", ["<f4", ">f4"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "bspline"])
def test_a_repeated_call_reads_its_own_arrays(rng, convention, stored, mode):
    for shift in range(4):
        image, field = rng.random((6, 7, 2)).astype(stored), np.zeros((6, 7, 2), stored)
        field[..., 0] = shift
        result = warp(image, field, convention=convention, mode=mode, padding="wrap")
        np.testing.assert_allclose(result, np.roll(image, -shift, 1 if convention == "flow" else 0), atol=1e-5)


def test_a_call_whose_image_is_its_field_does_not_confuse_the_next(rng):
    still, image = np.zeros((9, 4, 2)), rng.random((9, 4, 2))
    assert not warp(still, still).any()
    np.testing.assert_array_equal(warp(image, still), image)


@pytest.mark.parametrize("option", [{"fill": ("red", 2, 3)}, {"fill": None}, {"padding": None}])
def test_options_of_the_wrong_type_are_named(option):
    with pytest.raises(WarpError, match=next(iter(option))):
        warp(np.ones((2, 2, 3)), np.zeros((2, 2, 2)), **option)
