"""A call of a kind that has been checked skips the checks. In any later shape and layout, it still gives torch's."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from support.tensors import channels_last
from warpcli import WarpError, functional
from warpcli.functional.tensors import maker_of

LAYOUTS = [torch.Tensor.contiguous, channels_last, lambda image: image.mT.contiguous().mT]


def noise(rng, *shape, dtype=torch.float64):
    return torch.from_numpy(rng.normal(size=shape)).to(dtype)


def in_any_layout(rng, tensor):
    return LAYOUTS[rng.integers(len(LAYOUTS))](tensor)


def with_gradients(function, tensors, wanted, cotangent):
    leaves = [tensor.detach().requires_grad_(each) for tensor, each in zip(tensors, wanted, strict=True)]
    result = function(*leaves)
    inputs = [leaf for leaf in leaves if leaf.requires_grad]
    return result, *(torch.autograd.grad(result, inputs, cotangent) if inputs else ())


@pytest.mark.parametrize("ndim", [2, 3])
def test_affine_sample_on_changing_images(rng, ndim):
    points = (3, 5, 37)[-ndim:]

    def by_grid(image, theta):
        grid = F.affine_grid(theta, (len(theta), 1, *points), False)
        batch = max(len(image), len(theta))
        return F.grid_sample(*(each.expand(batch, *each.shape[1:]) for each in (image, grid)), align_corners=False)

    ours = partial(functional.affine_sample, size=(1, 1, *points))
    for _ in range(40):
        images, thetas = [(3, 3), (1, 1), (1, 2), (2, 1)][rng.integers(4)]
        image = in_any_layout(rng, noise(rng, images, rng.integers(1, 6), *rng.integers(1, 9, ndim)))
        theta = torch.eye(ndim, ndim + 1) + 0.3 * noise(rng, thetas, ndim + 1, ndim).mT
        call = (image, theta), (rng.random(2) < 0.6).tolist(), torch.randn_like(by_grid(image, theta))
        assert_close(with_gradients(ours, *call), with_gradients(by_grid, *call))


@pytest.mark.parametrize(
    ("image", "theta"),
    [((2, 1, 4, 4), (2, 3, 4)), ((2, 1, 4, 4), (3, 2, 3)), ((2, 1, 0, 4), (2, 2, 3)), ((2, 1, 4, 4), (2, 2, 2))],
)
def test_affine_sample_still_refuses_shapes_that_do_not_fit(image, theta):
    functional.affine_sample(torch.ones(2, 1, 4, 4), torch.ones(2, 2, 3), (2, 1, 4, 4))
    with pytest.raises(WarpError, match=r"theta|empty"):
        functional.affine_sample(torch.ones(image), torch.ones(theta), (2, 1, 4, 4))


@pytest.mark.parametrize(("name", "options"), [("max_pool2d", (3, 2, 1)), ("adaptive_max_pool2d", ((3, 2),))])
def test_pooling_with_changing_layouts_and_cotangents(rng, name, options):
    ours, theirs = (lambda image, module=module: getattr(module, name)(image, *options) for module in (functional, F))
    for _ in range(60):
        dtype = [torch.float32, torch.float64][rng.integers(2)]
        image = in_any_layout(rng, noise(rng, 2, 3, 7, rng.integers(6, 8), dtype=dtype))
        cotangent = in_any_layout(rng, torch.randn_like(theirs(image)))
        if rng.random() < 0.3:
            cotangent = cotangent[:1, :1].expand_as(cotangent)
        call = [image], [rng.random() < 0.8], cotangent
        assert_close(with_gradients(ours, *call), with_gradients(theirs, *call))


@pytest.mark.parametrize("channels", [4, 5, 8, 9, 19])
def test_nearest_from_channels_last_with_a_fill_for_points_outside(rng, channels):
    for count in (3, 8, 37, 261):
        image = channels_last(noise(rng, 2, channels, 6, 7, dtype=torch.float32))
        grid = noise(rng, 2, 1, count, 2, dtype=torch.float32)
        inside = F.grid_sample(torch.ones_like(image), grid, "nearest", align_corners=False) > 0
        expected = torch.where(inside, F.grid_sample(image, grid, "nearest", align_corners=False), 7)
        assert torch.equal(functional.grid_sample(image, grid, "nearest", fill=7), expected)


def test_nearest_is_flat_whatever_the_cotangent_holds(rng):
    image, grid = noise(rng, 1, 6, 4, 4), noise(rng, 1, 3, 9, 2)
    grid[0, 0, 0, 0] = torch.nan
    cotangent = torch.full((1, 6, 3, 9), torch.inf, dtype=torch.float64)
    _, slopes = with_gradients(partial(functional.grid_sample, mode="nearest"), (image, grid), (False, True), cotangent)
    expected = torch.zeros_like(grid)
    expected[0, 0, 0] = torch.nan
    assert_close(slopes, expected, equal_nan=True)


@pytest.mark.parametrize("convention", ["grid", "map", "voxel"])
@pytest.mark.parametrize("components_last", [False, True])
def test_nearest_is_flat_in_a_long_field_but_where_a_position_is_unknown(rng, convention, components_last):
    image, field = noise(rng, 2, 1, 9, 70).float(), noise(rng, 2, 2, 9, 70).float()
    field = field.contiguous(memory_format=torch.channels_last) if components_last else field
    expected = torch.zeros_like(field)
    for batch, component, y, x in [(0, 0, 0, 0), (0, 1, 8, 69), (1, 1, 4, 33)]:
        field[batch, component, y, x] = torch.nan
        expected[batch, :, y, x] = torch.nan
    field[1, 0, 0, 5] = 1e30
    sample = partial(functional.warp, mode="nearest", convention=convention)
    _, slopes = with_gradients(sample, (image, field), (False, True), torch.ones_like(image))
    assert_close(slopes, expected, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "whole", "fractional"),
    [
        ("max_pool2d", [2], [2.0]),
        ("max_pool2d", [(2, 2)], [(2.0, 2)]),
        ("adaptive_max_pool2d", [3], [9 / 3]),
        ("affine_sample", [torch.eye(2, 3)[None], (1, 1, 4, 4)], [torch.eye(2, 3)[None], (1, 1, 8 / 2, 4)]),
    ],
)
def test_a_float_for_a_size_is_refused_after_the_whole_number_too(name, whole, fractional):
    function = partial(getattr(functional, name), torch.ones(1, 1, 6, 6))
    function(*whole)
    with pytest.raises(WarpError, match="whole numbers"):
        function(*fractional)


def test_pooling_by_a_list_is_not_taken_for_another_call(rng):
    image = noise(rng, 2, 3, 2)
    functional.max_pool1d(image, [1])
    assert_close(functional.max_pool2d(image, 2, 1, 1), F.max_pool2d(image, 2, 1, 1))


def test_a_checkpoint_may_recompute_pooling_through_the_operator(rng):
    image = noise(rng, 2, 4, 9, 10).requires_grad_()
    maxima = checkpoint(functional.max_pool2d, image, 3, use_reentrant=False)
    with FlopCounterMode(display=False):
        found = torch.autograd.grad(maxima.sum(), image)
    assert_close(found, torch.autograd.grad(F.max_pool2d(image, 3).sum(), image))


@pytest.mark.parametrize("reduce", ["sum", "mean"])
@pytest.mark.parametrize(("images", "fields"), [(3, 1), (1, 3), (0, 1)])
def test_a_splat_that_shares_its_values_or_its_field(rng, reduce, images, fields):
    values = noise(rng, images, 2, 5, 6)
    right_by_one = torch.tensor([1.0, 0]).view(2, 1, 1).expand(fields, 2, 5, 6)
    expected = F.pad(values, (1, -1)).expand(images * fields, -1, -1, -1)
    assert_close(functional.splat(values, right_by_one, reduce=reduce), expected)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("ndim", [2, 3])
def test_grid_sample_on_images_whose_sides_change(rng, ndim, align_corners):
    ours, theirs = (partial(module.grid_sample, align_corners=align_corners) for module in (functional, F))
    for _ in range(40):
        image = in_any_layout(rng, noise(rng, 2, 3, *rng.choice([1, 2, 5, 23], ndim)))
        grid = 0.6 * noise(rng, 2, *rng.integers(1, 5, ndim), ndim)
        call = (image, grid), (True, True), torch.randn_like(theirs(image, grid))
        assert_close(with_gradients(ours, *call), with_gradients(theirs, *call))


@pytest.mark.parametrize(
    "view",
    [
        lambda image: image.permute(3, 0, 2, 1),
        lambda image: image[:, :, ::2, 1:],
        lambda image: image[:1].expand(4, -1, -1, -1),
        lambda image: image.as_strided((1, 1, 2, 2), (1, 1, 0, 3)),  # it spans as many elements as it has
    ],
    ids=["permuted", "gaps", "expanded", "overlaps and gaps"],
)
def test_a_gradient_has_the_strides_of_a_new_tensor_like_its_argument(rng, view):
    image = view(noise(rng, 4, 3, 6, 5))
    grid = 0.6 * noise(rng, len(image), 2, 7, 3).permute(0, 2, 3, 1)
    call = (image, grid), (True, True), noise(rng, len(image), image.shape[1], 7, 3)
    found = with_gradients(functional.grid_sample, *call)
    assert_close(found, with_gradients(partial(F.grid_sample, align_corners=False), *call))
    assert [each.stride() for each in found[1:]] == [torch.empty_like(each).stride() for each in (image, grid)]


@pytest.mark.parametrize("inference", [False, True])
def test_results_are_ordinary_tensors(rng, inference):
    image, grid = noise(rng, 2, 3, 6, 5), noise(rng, 2, 4, 4, 2)
    with torch.inference_mode(inference):
        for result in (functional.grid_sample(image, grid), functional.max_pool2d(image, 2)):
            assert result.is_inference() == inference
            assert result.is_contiguous()
            assert result.resize_(1000).share_memory_().is_shared()


def test_results_on_another_device_are_made_there():
    like = channels_last(torch.empty(2, 3, 4, 5, dtype=torch.int64))
    made = maker_of(like, beside=torch.empty(0, device="meta"))()
    assert (made.shape, made.stride(), made.dtype, made.device.type) == (like.shape, like.stride(), like.dtype, "meta")
