"""What the families on tensors share."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from benchmarks.sweep.trials import MARGIN, MARGIN_WITH_BACKWARD, Trial, any_size, pick

PADDINGS = ("zeros", "border", "reflection")


class Device(NamedTuple):
    """Where tensors lie, and the sizes that people use there."""

    name: str
    most_values: int  # in one tensor
    longest_sides: dict[int, int]  # by the number of axes


DEVICES = {"cpu": Device("cpu", 1 << 21, {2: 512, 3: 128}), "cuda": Device("cuda", 1 << 26, {2: 2048, 3: 256})}
device = DEVICES["cpu"]


def draw_input(rng: np.random.Generator, threads: int, ndim: int, most_channels: int = 256) -> Tensor:
    """Return float32 noise, contiguous or channels-last. torch is set to these threads, and seeded."""
    torch.set_num_threads(threads)
    torch.manual_seed(int(rng.integers(1 << 31)))
    while True:
        sides = [any_size(rng, 8, device.longest_sides[ndim]) for _ in range(ndim)]
        shape = (any_size(rng, 1, 32), any_size(rng, 1, most_channels), *sides)
        if np.prod(shape) <= device.most_values:
            break
    values = torch.rand(shape, device=device.name)
    return pick(rng, [values, values.movedim(1, -1).contiguous().movedim(-1, 1)])


def described(input: Tensor) -> str:
    return "x".join(map(str, input.shape)) + ("" if input.is_contiguous() else " channels-last")


def draw_gradients(rng: np.random.Generator, names: Sequence[str]) -> list[str]:
    """Return the names of the arguments to differentiate in: any choice of them, or none."""
    return [name for name in names if rng.random() < 0.5]


def tensor_trial(
    name: str,
    ours: Callable[..., Tensor],
    peer: Callable[..., Tensor],
    calls: Sequence[dict[str, Tensor]],
    gradients: Sequence[str],
    compared: Iterable[str] = (),
) -> Trial:
    """Return a trial in which each side takes `calls` in turn. The values and the `compared` gradients must agree."""
    prepared = []
    for call in calls:
        tensors = {key: tensor.to(device.name) for key, tensor in call.items()}
        with torch.no_grad():
            cotangent = torch.rand_like(peer(*tensors.values())) if gradients else None
        leaves = {key: tensor.detach().requires_grad_(key in gradients) for key, tensor in tensors.items()}
        prepared.append((list(leaves.values()), [leaves[key] for key in gradients], cotangent))

    def run(function: Callable[..., Tensor], turns: Any) -> tuple[Tensor, ...]:
        arguments, wanted, cotangent = next(turns)
        result = function(*arguments)
        return (result, *torch.autograd.grad(result, wanted, cotangent)) if wanted else (result,)

    def check(found: tuple[Tensor, ...], expected: tuple[Tensor, ...]) -> None:
        for index in [0, *[1 + place for place, key in enumerate(gradients) if key in compared]]:
            tolerance = 1e-3 * float(expected[index].detach().abs().max())
            close = float(((found[index] - expected[index]).abs() <= tolerance).float().mean())
            assert close >= 0.98, f"only {close:.4%} of the results agree within {tolerance}"

    work = f"gradients in {' and '.join(gradients)}" if gradients else "forward"
    sides = [partial(run, function, cycle(prepared)) for function in (ours, peer)]
    margin = MARGIN_WITH_BACKWARD if gradients else MARGIN
    wait = torch.cuda.synchronize if device.name == "cuda" else None
    return Trial(f"{name}, {work}", sides[0], sides[1], check, margin, wait)
