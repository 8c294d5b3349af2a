"""No array reaches a kernel unless it fits the job."""

import numpy as np
import pytest

from warpcli import WarpError
from warpcli.backends.cpu import CPU
from warpcli.geometry.pool_windows import fixed
from warpcli.ops import pooling
from warpcli.ops.sampling import kernels as sampling
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import Sampling

SHAPES = {"image": (2, 3, 4, 5), "field": (2, 2, 6, 7), "channels": (2, 3, 6, 7), "vectors": (2, 2, 6, 7)}
LINEAR = Sampling("linear", ("zeros",) * 2)
# With the arrays that each takes after the field.
CALLS = {
    ("image", "channels"): lambda at, image, out: sampling.sample(CPU, image, at, LINEAR, out),
    ("image", "vectors", "channels"): lambda at, image, u, out: sampling.tangent(CPU, image, at, LINEAR, [u], out),
    ("image", "channels", "vectors"): lambda at, image, c, out: sampling.gradient(CPU, image, at, LINEAR, c, [], out),
    ("channels", "vectors", "image"): lambda at, c, u, out: sampling.scatter(CPU, at, LINEAR, c, [u], out),
}


def zeros(shape, dtype="float32"):
    return CPU.upload(np.zeros(shape, dtype))


def positions():
    return Positions.from_field(zeros(SHAPES["field"]), "map", SHAPES["image"][2:], False)


@pytest.mark.parametrize("names", CALLS)
def test_any_size_that_differs_is_refused(names):
    shapes = [SHAPES[name] for name in names]
    CALLS[names](positions(), *map(zeros, shapes))
    for index, name in enumerate(names):
        for axis in range(2 if name == "image" else 4):  # an image may have any size
            larger = [list(shape) for shape in shapes]
            larger[index][axis] += 1
            with pytest.raises(WarpError, match="do not fit"):
                CALLS[names](positions(), *map(zeros, larger))


def test_a_type_that_a_kernel_cannot_convert_is_refused():
    image, out = zeros(SHAPES["image"], "float64"), zeros(SHAPES["channels"], "uint8")
    with pytest.raises(WarpError, match="cannot be copied"):
        sampling.sample(CPU, image, positions(), LINEAR._replace(mode="nearest"), out)
    with pytest.raises(WarpError, match="cannot be summed"):
        sampling.scatter(CPU, positions(), LINEAR, out, [], zeros(SHAPES["image"], "float16"))


def test_an_array_on_another_device_is_refused():
    elsewhere = zeros(SHAPES["image"])._replace(device="cuda")
    with pytest.raises(WarpError, match="lies on cuda"):
        sampling.sample(CPU, elsewhere, positions(), LINEAR, zeros(SHAPES["channels"]))
    with pytest.raises(WarpError, match="lies on cuda"):
        pooling.pool(CPU, (fixed(4, 2, 2), fixed(5, 2, 2)), elsewhere, zeros((2, 3, 2, 2)))
