"""Compiles the CUDA kernels that the checks of sampling will need, on all cores and not one after another."""

from collections.abc import Callable, Collection
from itertools import product

import torch
from torch import Tensor

from warpcli import functional
from warpcli.commands.gradcheck.implementation import DTYPES
from warpcli.threads import parallel_map


def precompile(ndims: Collection[int], modes: Collection[str], order: int, device: str) -> None:
    """Small jobs share their kernels whatever their layout and padding, so one call of each kind is enough."""
    kinds = list(product(sorted(ndims, reverse=True), modes, DTYPES))  # the slowest first
    parallel_map(lambda kind: _differentiate(*kind, order, device), kinds)


def _differentiate(ndim: int, mode: str, dtype: str, order: int, device: str) -> None:
    def zeros(*shape: int) -> Tensor:
        return torch.zeros(shape, dtype=getattr(torch, dtype), device=device, requires_grad=True)

    image = zeros(1, 1, *[2] * ndim)
    calls: list[tuple[Callable[..., Tensor], Tensor]] = [(functional.grid_sample, zeros(1, 2, ndim))]
    if ndim > 1:
        calls.append((functional.affine_sample, zeros(1, ndim, ndim + 1)))
    with torch.autograd.set_multithreading_enabled(False):  # or one thread of torch's would run every backward pass
        for sample, positions in calls:
            result = sample(image, positions, mode=mode)
            cotangent = zeros(*result.shape)
            torch.autograd.grad(result, (image, positions), cotangent, retain_graph=True)
            _, slope = torch.autograd.grad(result, (image, positions), cotangent, create_graph=True)
            if order > 1:
                torch.autograd.grad(slope, (image, positions, cotangent), positions)
