"""Views that are copied before they are sampled give the bits of their contiguous twins."""

import numpy as np
import pytest

from warpcli import bind, resample, warp, warp_matrix
from warpcli.ops.sampling.packing import packed_for

TURN = [[1.9, 0.3, -4], [-0.3, 1.9, 6]]
VIEWS = {
    "BGR": lambda image: image[..., 2::-1],
    "without alpha": lambda image: image[..., :3],
    "one channel": lambda image: image[..., 1],
    "mirrored": lambda image: image[:, ::-1],
    "every other column": lambda image: image[:, ::2, 0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("dtype", ["uint8", ">f4"])
def test_a_view_gives_what_its_copy_does(rng, view, dtype):
    image = view((255 * rng.random((90, 120, 4))).astype(dtype))
    flow = rng.normal(0, 2, (*image.shape[:2], 2)).astype(np.float32)
    chain = bind("rotate:9", image)
    assert packed_for(image, 2, image.size).flags.c_contiguous
    for job in (
        lambda each: warp(each, flow),
        lambda each: warp_matrix(each, TURN, antialias=True),
        lambda each: resample(each, "rotate:9", size="50%"),
        lambda each: resample(each, chain),
        lambda each: resample(each, chain),
    ):
        np.testing.assert_array_equal(job(image), job(image.copy()))


def test_nothing_is_copied_that_kernels_read_well_or_that_few_points_read():
    image = np.zeros((200, 300, 3), np.uint8)
    planes = np.zeros((3, 200, 300), np.uint8).transpose(1, 2, 0)
    for view in (image[10:150, 20:200], image[::-1], np.asfortranarray(image), planes):
        assert packed_for(view, 2, image.size) is view
    mirrored = image[:, ::-1]
    assert packed_for(mirrored, 2, 5000) is mirrored
