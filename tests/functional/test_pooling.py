"""The pooling functions against torch's: values, indices, derivatives and transforms."""

import inspect
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close

from support.reference_pooling import random_geometry, torch_pool
from support.tensors import channels_last, needs_torchscript
from warpcli import functional
from warpcli.functional import adaptive_max_pool2d, max_pool1d, max_pool2d

assert_equal = partial(assert_close, rtol=0, atol=0, equal_nan=True)
LAYOUTS = [torch.Tensor.contiguous, channels_last]


def our_pool(image, **geometry):
    name = f"{'adaptive_' * ('output_size' in geometry)}max_pool{image.ndim - 2}d"
    return getattr(functional, name)(image, **geometry, return_indices=True)


def noise(*shape, dtype=torch.float64, seed=0):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(seed))


def derivatives(pool, image):
    """The maxima, the gradient of a weighted sum of them, and the gradient of that in the weights."""
    image = image.detach().requires_grad_()
    maxima = pool(image)
    weights = noise(*maxima.shape, dtype=image.dtype, seed=1).requires_grad_()
    (gradient,) = torch.autograd.grad(maxima, image, weights, create_graph=True)
    return maxima, gradient, *torch.autograd.grad(gradient, weights, noise(*image.shape, dtype=image.dtype, seed=2))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_random_geometries_match_torch_to_the_second_derivative(rng, ndim, layout):
    for seed in range(30):
        shape = rng.integers(1, 12, ndim).tolist()
        image, geometry = noise(2, int(rng.choice([1, 3, 33])), *shape, seed=seed), random_geometry(rng, shape)
        image = image.round() if seed % 2 else image  # ties
        assert_equal(our_pool(layout(image), **geometry), torch_pool(image, **geometry))
        ours, theirs = (lambda x, f=f, g=geometry: f(x, **g)[0] for f in (our_pool, torch_pool))
        assert_close(derivatives(ours, layout(image)), derivatives(theirs, image))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_match_torch_in_float32(rng, dtype, layout):
    image = noise(1, 20, 6, 40, dtype=dtype)
    special = torch.tensor([torch.nan, -torch.nan, torch.inf, -torch.inf, 0, -0.0], dtype=dtype)
    image.view(-1)[rng.integers(image.numel(), size=900)] = special.repeat(150)
    maxima, indices = adaptive_max_pool2d(layout(image), (4, 17), True)
    assert_equal((maxima.float(), indices), F.adaptive_max_pool2d(image.float(), (4, 17), True))
    ours = derivatives(partial(adaptive_max_pool2d, output_size=(4, 17)), layout(image))
    assert_equal(ours, derivatives(lambda x: F.adaptive_max_pool2d(x.float(), (4, 17)).to(dtype), image))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_last_bit_decides_and_the_second_derivative_keeps_every_bit(dtype, layout):
    image = torch.ones(1, 64, 2, 2, dtype=dtype)
    image[:, :, 1, 0] += torch.finfo(dtype).eps
    second = derivatives(partial(max_pool2d, kernel_size=2), layout(image))[2]
    assert_equal(second.flatten(), noise(*image.shape, dtype=dtype, seed=2)[0, :, 1, 0])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_results_and_gradients_keep_the_layout(ndim, layout):
    image = layout(noise(2, 3, *[6] * ndim)).requires_grad_()
    maxima, indices = our_pool(image, kernel_size=2)
    for result in (maxima, indices, *torch.autograd.grad(maxima.sum(), image)):
        assert result.stride() == layout(result).stride()
    assert not indices.requires_grad


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "pads"), [(5, 2, 2, (0, 1)), (6, 4, 1, (1, 2)), (9, 1, 5, (0, 0))]
)
def test_same_padding_puts_the_odd_pixel_last_and_valid_adds_none(size, kernel, stride, pads):
    image = -noise(1, 2, size).abs()
    padded = F.pad(image, pads, value=-torch.inf)
    assert_equal(max_pool1d(image, kernel, stride, "same"), F.max_pool1d(padded, kernel, stride))
    assert_equal(max_pool1d(image, kernel, stride, "VALID"), F.max_pool1d(image, kernel, stride))


@pytest.mark.parametrize("name", [name for name in functional.__all__ if "pool" in name])
def test_signatures_are_those_of_torch(name):
    def parameters(function):
        return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]

    assert parameters(getattr(functional, name)) == parameters(getattr(F, f"{name}_with_indices"))


def test_arguments_take_every_form_that_torch_takes():
    image = noise(2, 3, 8, 9)
    for arguments in [(2,), ([3], []), ((2, 3), None, [1]), (np.int64(3), np.int32(2)), (torch.Size([2, 2]), 1, 0, 2)]:
        assert_equal(max_pool2d(image, *arguments), F.max_pool2d(image, *arguments))
    for size in [3, (None, 4), [2, None], (0, 2)]:
        assert_equal(adaptive_max_pool2d(image, size, True), F.adaptive_max_pool2d(image, size, True))
    for other in [image[0], image[:0], (9 * image).long()]:
        assert_equal(max_pool2d(other, 2, return_indices=True), F.max_pool2d(other, 2, return_indices=True))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_empty_result_has_a_gradient_of_zero(layout):
    image = layout(noise(1, 64, 4, 4)).requires_grad_()
    for size in [(0, 2), (2, 0)]:
        assert_equal(torch.autograd.grad(adaptive_max_pool2d(image, size).sum(), image)[0], torch.zeros_like(image))


def test_the_result_can_be_changed_in_place():
    for image in (noise(2, 3, 6, 6), noise(3, 6, 6)):
        ours, theirs = (lambda x, f=f: f(x, 2).relu_() for f in (max_pool2d, F.max_pool2d))
        assert_equal(derivatives(ours, image), derivatives(theirs, image))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((5,), "does not fit"),
        ((0,), "kernel must be"),
        ((2, 0), "stride must be"),
        ((2, 2, -1), "padding must be"),
        ((2, 2, 2), "only padding"),
        ((2, 2, "full"), "same, valid"),
        ((2, 2, "same", 1, True), "ceil mode"),
        (((2, 2, 2),), "3 numbers for 2D"),
    ],
)
def test_impossible_geometry_is_a_runtime_error_that_says_why(arguments, cause):
    with pytest.raises(RuntimeError, match=cause):
        max_pool2d(noise(1, 1, 4, 4), *arguments)


def test_wrong_inputs_are_refused():
    with pytest.raises(RuntimeError, match=r"\(N, C, H, W\)"):
        max_pool2d(noise(4, 4), 2)
    with pytest.raises(RuntimeError, match="length must be"):
        adaptive_max_pool2d(noise(1, 1, 0, 4), 2)
    with pytest.raises(TypeError, match="whole numbers"):
        max_pool2d(noise(1, 4, 4), 2.0)


def test_indices_changed_behind_autograd_are_not_followed_out_of_the_image():
    maxima, indices = max_pool2d(noise(1, 1, 4, 4).requires_grad_(), 2, return_indices=True)
    indices.data.fill_(16)
    with pytest.raises(ValueError, match="out of range"):
        maxima.sum().backward()


def ours(image):
    return adaptive_max_pool2d(max_pool2d(image, (2, 3), (1, 2), 1), (4, 2)).sin().sum()


def plain(image):
    padded = F.pad(image, (1, 1, 1, 1), value=-torch.inf).unfold(2, 2, 1).unfold(3, 3, 2)
    return F.adaptive_max_pool2d(padded.flatten(-2).max(-1).values, (4, 2)).sin().sum()


TRANSFORMS = {
    "grad": grad,
    "jvp": lambda f: lambda x: jvp(f, (x,), (x.cos(),)),
    "hessian": hessian,
    "jacfwd of jacfwd": lambda f: jacfwd(jacfwd(f)),
    "jacrev of jacfwd": lambda f: jacrev(jacfwd(f)),
    "jacrev of jacrev": lambda f: jacrev(jacrev(f)),
    "third derivative": lambda f: grad(lambda x: grad(lambda y: grad(f)(y).square().sum())(x).square().sum()),
    "vmap of grad": lambda f: lambda x: vmap(grad(f), 2)(torch.stack([x, -x, 2 * x], 2)),
    "vectorised hessian": lambda f: partial(torch.autograd.functional.hessian, f, vectorize=True),
}


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_plain_torch(name):
    image = noise(2, 2, 4, 5)
    assert_close(TRANSFORMS[name](ours)(image), TRANSFORMS[name](plain)(image))


def test_both_modes_agree_with_finite_differences():
    image, pool = noise(1, 2, 4, 5).requires_grad_(), partial(max_pool2d, kernel_size=(2, 3), stride=1, padding="same")
    assert torch.autograd.gradcheck(pool, image, check_forward_ad=True, check_batched_forward_grad=True)
    assert torch.autograd.gradgradcheck(pool, image, check_fwd_over_rev=True, check_batched_grad=True)


def test_meta_tensors_give_shapes():
    maxima, indices = max_pool2d(torch.empty(2, 3, 7, 9, device="meta"), 2, ceil_mode=True, return_indices=True)
    assert (maxima.is_meta, maxima.shape, indices.dtype) == (True, (2, 3, 4, 5), torch.int64)


def test_one_compiled_graph_serves_every_size():
    def model(image):
        image = max_pool2d(max_pool2d(image, 3, 2, "same"), 2, ceil_mode=True)
        return adaptive_max_pool2d(image, (None, 3))

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for stance, shape in [("default", (15, 18)), ("fail_on_recompile", (22, 29))]:
        image = noise(4, 3, *shape).requires_grad_()
        with torch.compiler.set_stance(stance):
            results = [f(image) for f in (compiled, model)]
        assert_equal(*[(result, *torch.autograd.grad(result.square().sum(), image)) for result in results])


def test_a_gradient_transform_compiles():
    image = channels_last(noise(2, 2, 4, 5))
    assert_close(torch.compile(grad(ours), fullgraph=True, backend="aot_eager")(image), grad(plain)(image))


@needs_torchscript
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
def test_a_trace_serves_any_batch_and_refuses_another_size():
    def layers(module, image):
        return module.adaptive_max_pool2d(module.max_pool2d(image, 2), (None, 3))

    traced = torch.jit.trace(lambda image: layers(functional, image), torch.zeros(1, 2, 8, 10))
    image = torch.randn(3, 2, 8, 10, generator=torch.Generator().manual_seed(0))
    assert torch.equal(traced(image), layers(torch.nn.functional, image))
    with pytest.raises((RuntimeError, ValueError), match="cannot be pooled"):
        traced(image[..., :6])
