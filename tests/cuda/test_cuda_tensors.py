"""The tensor operators give the CPU's results on the CUDA kernels. Other tests hold the CPU's to its peers."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from support.cuda_comparisons import SUMMED, assert_matches_cpu, derivatives, noise, same
from support.tensors import PADDINGS, SHAPES, channels_last
from warpcli import functional
from warpcli.backends.cuda import launch as geometry
from warpcli.backends.cuda import variants


def boundary_case(ndim, dtype, channels=2, batch=2):
    """A third of the displacements are whole, so many points lie on kinks, and a few lie nowhere."""
    torch.manual_seed(ndim)
    image, field = torch.randn(batch, channels, *SHAPES[ndim]), 1.2 * torch.randn(batch, ndim, *SHAPES[ndim])
    field = torch.where(torch.rand_like(field) < 0.3, field.round(), field)
    field.view(-1)[:3] = torch.tensor([torch.nan, torch.inf, -1e30])
    return image.to(dtype), field.to(dtype)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_derivatives_on_kinks_and_edges(on_cuda, ndim, mode):
    for first in range(0, len(PADDINGS), ndim):
        function = partial(
            functional.warp, convention="flow", mode=mode, padding=PADDINGS[first : first + ndim], fill=0.5
        )
        assert_matches_cpu(on_cuda, function, *boundary_case(ndim, torch.float32))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_other_floating_types(on_cuda, dtype):
    assert_matches_cpu(on_cuda, functional.warp, *boundary_case(2, dtype))


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("width", [1, 7, 3840, 2**21 + 3])
def test_a_float32_grid_finds_the_places_that_doubles_do(on_cuda, width, align_corners):
    torch.manual_seed(0)
    image, pixels = torch.randn(1, 1, 2, width), torch.randint(-2, width + 2, (60, 1))
    centres = 2 * pixels / max(width - 1, 1) - 1 if align_corners else (2 * pixels + 1) / width - 1
    about_centres = (centres + torch.arange(-6, 7) * 2.0**-24).flatten()
    x = torch.cat([about_centres, 8 * torch.rand(200) - 4, torch.tensor([3, -3, 1e9, torch.inf, torch.nan])])
    grid = torch.stack([x, x[torch.randperm(len(x))]], -1)[None, None]
    function = partial(functional.grid_sample, padding_mode="wrap", align_corners=align_corners)
    same(on_cuda(partial(derivatives, function), image, grid)[:-SUMMED], derivatives(function, image, grid)[:-SUMMED])


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_grid_value_finds_the_place_that_doubles_do(on_cuda, dtype, mode):
    grid = torch.arange(-(2**15), 2**15).short().view(dtype).view(1, -1, 1)
    for width, align_corners in [(7, False), (3840, False), (40_001, True), (2**21 - 1, False)]:
        image = noise(torch.empty(1, 1, width), 0)
        function = partial(functional.grid_sample, mode=mode, padding_mode="reflection", align_corners=align_corners)
        found = on_cuda(lambda *both, function=function: [function(*both)], image, grid)
        same(found[0], function(image, grid))


@pytest.mark.parametrize("padding", ["border", "reflection"])
@pytest.mark.parametrize("width", [2, 7, 3840])
def test_nearest_tells_a_tie_from_a_position_that_only_rounds_to_one(on_cuda, width, padding):
    faces = 2 * torch.arange(-width, 2 * width) / width - 1
    about_faces = faces[:, None] + torch.arange(-2, 3) * 2.0**-24
    tiny = torch.tensor([1.0, -1.0])[:, None] * 2.0 ** -torch.arange(10, 60)
    image, x = torch.arange(float(width)).view(1, 1, -1), torch.cat([about_faces.flatten(), tiny.flatten()])
    function = partial(functional.grid_sample, mode="nearest", padding_mode=padding)
    (found,) = on_cuda(lambda *both: [function(*both)], image, x.view(1, -1, 1))
    same(found, function(image, x.view(1, -1, 1)))


def interior_case(ndim, kind, channels):
    """Rows long enough for whole warps to lie inside the image, with a field of that kind."""
    torch.manual_seed(0)
    shape = (5, 6, 150)[-ndim:]
    waves = 0.7 * (torch.arange(150) / 9 + torch.rand(2, ndim, *shape[:-1], 1) * 6).sin()
    field = {"smooth": waves, "centres": waves.round(), "some kinks": (4 * waves).round() / 4}[kind]
    return torch.randn(2, channels, *shape), field


@pytest.mark.parametrize("kind", ["smooth", "centres", "some kinks"])
@pytest.mark.parametrize(("ndim", "channels", "mode"), [(1, 1, "cubic"), (2, 3, "linear"), (3, 1, "linear")])
def test_warps_inside_the_image(on_cuda, specialised, ndim, channels, mode, kind):
    image, field = interior_case(ndim, kind, channels)
    image.view(-1)[[77, 230]] = torch.tensor([torch.inf, torch.nan])
    assert_matches_cpu(on_cuda, partial(functional.warp, convention="flow", mode=mode), image, field)


@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize("kind", ["smooth", "some kinks"])
def test_threads_that_share_a_point_inside_the_image(on_cuda, specialised, kind, layout):
    image, field = interior_case(2, kind, 11)
    assert_matches_cpu(on_cuda, functional.warp, layout(image[:1]), field)


def test_neighbours_hand_on_inf_and_nan_only_to_pixels_with_weight(on_cuda, specialised):
    image, field = interior_case(2, "some kinks", 1)
    cotangent = torch.randint(-8, 9, image.shape).float()  # with quarters for weights, every sum is exact
    cotangent.view(-1)[::37], cotangent.view(-1)[5::91] = torch.inf, torch.nan

    def gradients(image, field, cotangent):
        leaves = image.detach().requires_grad_(), field.detach().requires_grad_()
        return torch.autograd.grad(functional.warp(*leaves), leaves, cotangent)

    same(on_cuda(gradients, image, field, cotangent), list(gradients(image, field, cotangent)))


def test_a_crop_or_a_wider_field_gets_both_gradients_too(on_cuda):
    image, field = boundary_case(2, torch.float32)
    assert_matches_cpu(on_cuda, lambda image, field: functional.warp(image[..., 1:], field[..., 1:]), image, field)
    assert_matches_cpu(on_cuda, functional.warp, image, field.double())


def test_second_derivative_in_forward_mode(on_cuda):
    def curvature(image, field):
        def slope(field):
            return torch.func.jvp(partial(functional.warp, image, mode="cubic"), (field,), (noise(field, 1),))[1]

        return torch.func.jvp(slope, (field,), (noise(field, 2),))

    case = boundary_case(2, torch.float32)
    same(on_cuda(curvature, *case), list(curvature(*case)))


@pytest.mark.parametrize("enough_threads", [1, 100, 1 << 20])
@pytest.mark.parametrize("channels", [3, 5, 37])
def test_every_way_of_sharing_out_points(on_cuda, specialised, monkeypatch, enough_threads, channels):
    monkeypatch.setattr(geometry, "_ENOUGH_THREADS", enough_threads)
    monkeypatch.setattr(geometry, "_FEW_POINTS", enough_threads)
    torch.manual_seed(0)
    image = torch.randn(1, channels, 5, 33)
    for layout, points in [(torch.clone, (11, 33)), (channels_last, (131, 1)), (channels_last, (3, 10, 4))]:
        grid = 2.2 * torch.rand(2, *points, 2) - 1.1
        assert_matches_cpu(
            on_cuda, functional.grid_sample, layout(image), grid.transpose(1, 2) if grid.ndim > 4 else grid
        )


def test_a_kept_launch_serves_only_jobs_of_its_own_outline(on_cuda, rng):
    for _ in range(12):
        image = torch.from_numpy(rng.normal(size=(2, rng.choice([3, 9]), 5, rng.integers(6, 8)))).float()
        image = channels_last(image) if rng.random() < 0.5 else image
        grid = torch.from_numpy(rng.uniform(-1, 1, (2, 3, rng.choice([4, 40]), 2))).float()
        assert_close_to_cpu(on_cuda, partial(functional.grid_sample, align_corners=bool(rng.integers(2))), image, grid)


def test_64_bit_offsets(on_cuda, cuda, monkeypatch):
    monkeypatch.setattr(variants, "SHORT_REACH", 0)
    assert_matches_cpu(on_cuda, partial(functional.warp, convention="flow"), *boundary_case(3, torch.float32))
    assert cuda is None or {variant.arguments[0] for variant, _ in cuda.launches} == {"warp::i64"}


def test_empty_batches_and_channels(on_cuda):
    for batch, channels in [(0, 2), (2, 0)]:
        assert_matches_cpu(on_cuda, functional.warp, torch.ones(batch, channels, 4, 5), torch.ones(batch, 2, 4, 5))


def first_derivatives(function, *tensors):
    leaves = [each.detach().requires_grad_() for each in tensors]
    result = function(*leaves)
    return [result.detach(), *torch.autograd.grad(result, leaves, noise(result, 1))]


def assert_close_to_cpu(on_cuda, function, *tensors):
    """For calls that sum over points, or that use torch's own operators too."""
    found = on_cuda(partial(first_derivatives, function), *tensors)
    assert_close(found, first_derivatives(function, *tensors), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("padding", ["zeros", "fov", "wrap"])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_splines_with_a_fill_for_each_channel(on_cuda, ndim, padding):
    function = partial(functional.warp, convention="flow", mode="bspline", padding=padding, fill=(0.5, -1))
    assert_matches_cpu(on_cuda, function, *boundary_case(ndim, torch.float32))


@pytest.mark.parametrize("mode", ["nearest", "linear", "bspline"])
@pytest.mark.parametrize(("ndim", "rows"), [(2, 2), (2, 3), (3, 3)], ids=["affine", "homography", "3D"])
def test_affine_sample(on_cuda, ndim, rows, mode):
    image, _ = boundary_case(ndim, torch.float32)
    theta = torch.eye(rows, ndim + 1) + 0.1 * torch.randn(2, rows, ndim + 1)
    assert_close_to_cpu(on_cuda, partial(functional.affine_sample, mode=mode), image, theta)


@pytest.mark.parametrize(("reduce", "scale"), [("sum", 1), ("mean", 1), ("softmax", 1), ("softmax", 100)])
def test_splat(on_cuda, reduce, scale):
    def pushed(values, field, weights):
        return functional.splat(values, field, reduce=reduce, weights=weights)

    values, field = boundary_case(2, torch.float64)
    assert_close_to_cpu(on_cuda, pushed, values, field, scale * torch.rand_like(values[:, :1]))


def image_gradient(image, field, cotangent, mode="linear"):
    image = image.detach().requires_grad_()
    return torch.autograd.grad(functional.warp(image, field, convention="map", mode=mode), image, cotangent)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 1e-14)])
def test_the_deterministic_gradient_ignores_the_order_of_points(on_cuda, deterministic, dtype, tolerance):
    torch.manual_seed(0)
    # Magnitudes differ by 10^60 between channels, and each keeps its own digits.
    image, field = channels_last(torch.zeros(1, 3, 4, 4, dtype=dtype)), 3 * torch.rand(2, 2, 3000)
    cotangent = torch.rand(2, 3, 3000, dtype=dtype) * torch.tensor([1e-30, 1, 1e30])[:, None]
    order = torch.randperm(3000)
    (found,) = on_cuda(image_gradient, image, field, cotangent)
    same(on_cuda(image_gradient, image, field[..., order], cotangent[..., order])[0], found)
    assert_close(found.double(), image_gradient(image.double(), field, cotangent.double())[0], rtol=tolerance, atol=0)


def test_plain_atomics_do_depend_on_that_order(on_cuda):
    torch.manual_seed(0)
    image, field, cotangent = torch.zeros(1, 1, 4, 4), 3 * torch.rand(1, 2, 3000), torch.randn(1, 1, 3000)
    orders = torch.arange(3000), torch.randperm(3000)
    results = [on_cuda(image_gradient, image, field[..., order], cotangent[..., order])[0] for order in orders]
    assert not torch.equal(*results)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_deterministic_gradient_keeps_inf_and_nan_where_they_land(on_cuda, deterministic, dtype):
    inf, nan, tiny, huge = torch.inf, torch.nan, torch.finfo(dtype).smallest_normal / 8, torch.finfo(dtype).max
    terms = [(inf, 1), (-inf, 1), (inf, -inf), (nan, inf), (1, nan), (tiny, tiny), (huge, huge), (huge, -huge), (0, 0)]
    cotangent = torch.tensor(terms, dtype=dtype)
    field = torch.arange(9.0).repeat_interleave(2).view(1, 1, -1)
    (found,) = on_cuda(image_gradient, torch.zeros(1, 1, 9, dtype=dtype), field, cotangent.view(1, 1, -1))
    same(found[0, 0], cotangent.sum(1))


def pooled(pool, image):
    image = image.detach().requires_grad_()
    result, indices = pool(image, return_indices=True)
    cotangent = noise(result, 1).round().requires_grad_()  # whole numbers, whose sums are exact
    (gradient,) = torch.autograd.grad(result, image, cotangent, create_graph=True)
    return result.detach(), indices, gradient.detach(), *torch.autograd.grad(gradient, cotangent, noise(image, 2))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_pooling_matches_torch(on_cuda, specialised, ndim, dtype):
    torch.manual_seed(0)
    values = torch.tensor([-torch.inf, -1, 0, 0, 1, 1, 2, 3, 3, torch.nan], dtype=dtype)
    image = values[torch.randint(10, (2, 6, *(7, 8, 9)[-ndim:]))]
    for name, options in [
        ("max_pool", {"kernel_size": 2}),
        ("max_pool", {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
        ("max_pool", {"kernel_size": 2, "stride": 3, "dilation": 2}),
        ("max_pool", {"kernel_size": 6, "stride": 1, "padding": 2}),
        ("adaptive_max_pool", {"output_size": 5}),
        ("adaptive_max_pool", {"output_size": (1, 4, 3)[-ndim:]}),
        ("adaptive_max_pool", {"output_size": 10}),
    ]:
        ours, theirs = (partial(getattr(module, f"{name}{ndim}d"), **options) for module in (functional, F))
        expected = pooled(theirs, image)
        same(on_cuda(partial(pooled, ours), channels_last(image) if "stride" in options else image), list(expected))
