"""Every derivative of a sampling function, on the CUDA kernels against the CPU's."""

from functools import partial

import torch
from torch.autograd import forward_ad
from torch.testing import assert_close

SUMMED = 3  # of the `derivatives`, the last are sums over points

same = partial(assert_close, rtol=0, atol=0, equal_nan=True)


def noise(like, seed):
    values = torch.randn(like.shape, generator=torch.Generator().manual_seed(seed))
    return values.to(like.device, like.dtype)


def derivatives(function, image, field):
    image, field = image.detach().requires_grad_(), field.detach().requires_grad_()
    result = function(image, field)
    cotangent = noise(result, 1).requires_grad_()
    fused_to_image, fused_to_field = torch.autograd.grad(result, (image, field), cotangent, retain_graph=True)
    to_image, to_field = torch.autograd.grad(result, (image, field), cotangent, create_graph=True)
    mixed, *second = torch.autograd.grad(to_field, (image, field, cotangent), noise(field, 2))
    with forward_ad.dual_level():
        dual = function(image.detach(), forward_ad.make_dual(field.detach(), noise(field, 3)))
        tangent = forward_ad.unpack_dual(dual).tangent
    return [
        each.detach() for each in (result, to_field, fused_to_field, *second, tangent, to_image, fused_to_image, mixed)
    ]


def assert_matches_cpu(on_cuda, function, image, field):
    found, expected = on_cuda(partial(derivatives, function), image, field), derivatives(function, image, field)
    same(found[:-SUMMED], expected[:-SUMMED])
    for ours, theirs in zip(found[-SUMMED:], expected[-SUMMED:], strict=True):  # summed in another order
        scale = 1 + theirs.square().mean().sqrt().nan_to_num(0, 0)
        assert_close(ours / scale, theirs / scale, equal_nan=True)
