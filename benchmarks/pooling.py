"""`warpcli.functional`'s max pooling against torch's, in the same layout."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.harness import Case, agree
from warpcli import functional

Pool = Callable[[Tensor], Tensor]


def forward(pool: Pool, image: Tensor, cotangent: Tensor) -> tuple[Tensor, ...]:
    return (pool(image),)


def backward(pool: Pool, image: Tensor, cotangent: Tensor) -> tuple[Tensor, ...]:
    image = image.detach().requires_grad_()
    result = pool(image)
    return result.detach(), *torch.autograd.grad(result, image, cotangent)


def second_derivative(pool: Pool, image: Tensor, cotangent: Tensor) -> tuple[Tensor, ...]:
    """All three passes: the maxima, their gradient, and the gradient of that."""
    image = image.detach().requires_grad_()
    cotangent = cotangent.detach().requires_grad_()
    (gradient,) = torch.autograd.grad(pool(image), image, cotangent, create_graph=True)
    return torch.autograd.grad(gradient, cotangent, image.detach())


WORK = {"forward": forward, "forward + backward": backward, "second derivative": second_derivative}


def cases(threads: int, folder: Path) -> Iterator[Case]:
    torch.set_num_threads(threads)
    both = "forward + backward"
    features = (1, 64, 256, 256)
    volume = (1, 1, 193, 229, 193)
    yield compare(both, (1, 64, 250, 260), channels_last=True, target=1.3, output_size=100)
    yield compare(both, (1, 64, 250, 260), target=2, output_size=100)
    yield compare(both, features, channels_last=True, target=1.3, output_size=100)
    yield compare(both, features, target=2, output_size=100)
    yield compare(both, volume, target=3, kernel_size=2)
    for channels_last in (True, False):
        yield compare("second derivative", features, channels_last, output_size=100)
        yield compare(both, (8, 64, 112, 112), channels_last, kernel_size=3, stride=2, padding=1)
        yield compare(both, (8, 512, 7, 7), channels_last, output_size=1)
    yield compare("forward", volume, kernel_size=2)
    yield compare(both, (1, 3, 32, 32), calls=200, kernel_size=2)
    results: list[object] = []
    yield on_fresh_memory(compare(both, (1, 64, 250, 260), channels_last=True, target=1.3, output_size=100), results)
    yield on_fresh_memory(compare(both, (1, 64, 250, 260), target=2, output_size=100), results)


def on_fresh_memory(case: Case, results: list[object]) -> Case:
    """Every result is kept, so no call gets memory that an earlier one has used."""

    def keeping(contender: Callable[[], object]) -> object:
        results.append(contender())
        return results[-1]

    ours = partial(keeping, case.ours)
    theirs = partial(keeping, case.peer)
    return replace(case, name=f"{case.name}, fresh memory", ours=ours, peer=theirs, seconds=0, rounds=41)


def compare(
    work: str,
    shape: tuple[int, ...],
    channels_last: bool = False,
    target: float | None = None,
    calls: int = 1,
    **geometry: int,
) -> Case:
    kind = "adaptive_max" if "output_size" in geometry else "max"
    function = f"{kind}_pool{len(shape) - 2}d"
    ours, theirs = (partial(getattr(module, function), **geometry) for module in (functional, torch.nn.functional))
    torch.manual_seed(0)
    image = torch.randn(shape).contiguous(
        memory_format=torch.channels_last if channels_last else torch.contiguous_format
    )
    cotangent = torch.randn_like(theirs(image))
    settings = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in geometry.items())
    remark = ", channels-last" if channels_last else ""
    return Case(
        f"{'x'.join(map(str, shape))}, {settings}, {work}{remark}",
        partial(WORK[work], ours, image, cotangent),
        f"torch {function}",
        partial(WORK[work], theirs, image, cotangent),
        agree(1e-5),
        target,
        calls=calls,
    )
