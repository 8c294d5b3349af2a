"""`splat` against the gradient of torch's `grid_sample` in its input, which is torch's fastest way to that sum."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.sweep.tensor_trials import described, draw_input, tensor_trial
from benchmarks.sweep.trials import Target, Trial, pick
from benchmarks.tensors import grid_of
from benchmarks.workloads import smooth
from warpcli import functional

TARGET = Target(2, 0.03)


def draw(rng: np.random.Generator, threads: int, folder: Path) -> Trial:
    ndim = pick(rng, [2, 2, 3])
    values = draw_input(rng, threads, ndim, most_channels=64)
    flow = smooth(tuple(values.shape[2:]), 3)
    grid = grid_of(flow, len(values)).to(values.device)
    field = torch.from_numpy(flow).to(values.device).movedim(-1, 0)
    field = field.expand(len(values), *field.shape).contiguous()
    transpose = getattr(torch.ops.aten, f"grid_sampler_{ndim}d_backward")
    reduce = pick(rng, ["sum", "mean"])

    def push(values: Tensor) -> Tensor:
        return transpose(values, values, grid, 0, 0, False, [True, False])[0]

    def peer(values: Tensor) -> Tensor:
        if reduce == "sum":
            return push(values)
        return push(values) / push(torch.ones_like(values[:, :1])).clamp(min=1e-30)

    def ours(values: Tensor) -> Tensor:
        return functional.splat(values, field, convention="flow", reduce=reduce)

    return tensor_trial(f"{described(values)}, {reduce}", ours, peer, [{"values": values}], [])
