"""Small random cases for the tensor operators."""

import pytest
import torch

SHAPES = {1: (7,), 2: (5, 6), 3: (4, 5, 6)}
PADDINGS = ("zeros", "border", "reflection", "mirror", "wrap", "fov")
needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no TorchScript")


def random_case(ndim, batch=2, channels=2, points=(3,), dtype=torch.float64, reach=1.3):
    """An image and a grid that runs past its edges."""
    generator = torch.Generator().manual_seed(0)
    image = torch.randn(batch, channels, *SHAPES[ndim], dtype=dtype, generator=generator)
    return image, reach * (2 * torch.rand(batch, *points, ndim, dtype=dtype, generator=generator) - 1)


def channels_last(image):
    return image.movedim(1, -1).contiguous().movedim(-1, 1)


def identity_grid(shape, align_corners, dtype=torch.float64):
    axes = [torch.linspace(-1, 1, n, dtype=dtype) * (1 if align_corners else (n - 1) / n) for n in shape]
    return torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)[None]


def gradients(function, image, field, *options, cotangent=None):
    """The result, and the gradients in the image and the field of a fixed weighted sum of it."""
    image, field = image.detach().requires_grad_(), field.detach().requires_grad_()
    result = function(image, field, *options)
    if cotangent is None:
        cotangent = torch.randn(result.shape, dtype=result.dtype, generator=torch.Generator().manual_seed(1))
    return result.detach(), *torch.autograd.grad(result, (image, field), cotangent)


def on_threads(count, function, *arguments, **options):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        return function(*arguments, **options)
    finally:
        torch.set_num_threads(before)
