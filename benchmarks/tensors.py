"""`warpcli.functional.grid_sample` against torch's, with the same normalised grid and border padding."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.harness import Case, agree
from benchmarks.workloads import HARD_FIELDS, pixel_centres, smooth
from warpcli.functional import grid_sample

BRAIN = (193, 229, 193)
Sampler = Callable[[Tensor, Tensor], Tensor]


def forward(sample: Sampler, image: Tensor, grid: Tensor, cotangent: Tensor) -> tuple[Tensor, ...]:
    return (sample(image, grid),)


def backward(sample: Sampler, image: Tensor, grid: Tensor, cotangent: Tensor) -> tuple[Tensor, ...]:
    inputs = image.detach().requires_grad_(), grid.detach().requires_grad_()
    result = sample(*inputs)
    return result.detach(), *torch.autograd.grad(result, inputs, cotangent)


def second_derivative(sample: Sampler, image: Tensor, grid: Tensor, cotangent: Tensor) -> tuple[Tensor, ...]:
    """All three passes: the value, the gradient in the grid, and the gradients of a penalty on that."""
    inputs = image.detach().requires_grad_(), grid.detach().requires_grad_()
    (slope,) = torch.autograd.grad(sample(*inputs), inputs[1], cotangent, create_graph=True)
    return torch.autograd.grad(slope, inputs, slope.detach())


WORK = {"forward": forward, "forward + backward": backward, "second derivative": second_derivative}


def cases(threads: int, folder: Path) -> Iterator[Case]:
    torch.set_num_threads(threads)
    flow, features = smooth(BRAIN), smooth((128, 128), 4)
    yield compare("forward", flow, target=10, rounds=21)
    yield compare("forward + backward", flow, target=6, rounds=21)
    yield compare("second derivative", smooth((64, 64, 64)), target=15, rounds=21)
    yield compare("forward + backward", features, (8, 32), target=1.5)
    yield compare("forward + backward", features, (8, 32), ", channels-last", torch.channels_last, target=1.5)
    for name, make in HARD_FIELDS.items():
        yield compare("forward + backward", make(BRAIN), remark=f", {name}")
    yield compare("forward + backward", 0 * flow, remark=", zero displacement")
    for work in ("forward", "forward + backward"):
        yield compare(work, smooth((32, 32), 2), (1, 3), calls=200)
    yield compare("forward", smooth((416, 493, 416)), remark=", ten times the size")


def compare(
    work: str,
    flow: np.ndarray,
    leading: tuple[int, int] = (1, 1),
    remark: str = "",
    layout: torch.memory_format = torch.contiguous_format,
    **options: float,
) -> Case:
    shape = (*leading, *flow.shape[:-1])
    grid = torch.from_numpy((2 * (flow + pixel_centres(shape[2:])) + 1) / np.float32(shape[:1:-1]) - 1)
    grid = grid.expand(shape[0], *grid.shape).contiguous()
    torch.manual_seed(0)
    image, cotangent = (torch.rand(shape).contiguous(memory_format=layout) for _ in range(2))
    # torch's slope on a kink is one-sided, so those points are computed but not compared.
    kinks = torch.from_numpy((np.abs(flow - np.rint(flow)) < 1e-3).any(-1, keepdims=True))
    if work == "second derivative":
        cotangent.masked_fill_(kinks[..., 0], 0)

    def contender(sample: Callable[..., Tensor]) -> Callable[[], tuple[Tensor, ...]]:
        return partial(WORK[work], partial(sample, padding_mode="border", align_corners=False), image, grid, cotangent)

    def check(ours: tuple[Tensor, ...], theirs: tuple[Tensor, ...]) -> None:
        for a, b in zip(ours, theirs, strict=True):
            if a.shape == grid.shape:
                a, b = a.masked_fill(kinks, 0), b.masked_fill(kinks, 0)
            agree(1e-3 * float(b.abs().max()), share=0.999)(a, b)

    moved = {"forward": 2 * image.nbytes + grid.nbytes, "forward + backward": 5 * image.nbytes + 3 * grid.nbytes}
    name, peer = f"{'x'.join(map(str, shape))}, {work}{remark}", contender(torch.nn.functional.grid_sample)
    return Case(name, contender(grid_sample), "torch", peer, check, nbytes=moved.get(work, 0), **options)
