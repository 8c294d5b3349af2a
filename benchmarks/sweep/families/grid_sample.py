"""`grid_sample` against torch's, on flows, scattered points and identities."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.sweep import tensor_trials
from benchmarks.sweep.tensor_trials import PADDINGS, described, draw_gradients, draw_input, tensor_trial
from benchmarks.sweep.trials import Target, Trial, any_size, pick
from benchmarks.tensors import anywhere, grid_of
from benchmarks.workloads import smooth
from warpcli import functional

TARGET = Target(3, 0.03)


def draw(rng: np.random.Generator, threads: int, folder: Path) -> Trial:
    ndim = pick(rng, [2, 2, 3])
    input = draw_input(rng, threads, ndim)
    batch, channels, *sides = input.shape
    kind = pick(rng, ["flow", "points", "identity"])
    if kind == "points":
        count = any_size(rng, 64, max(64, tensor_trials.device.most_values // (batch * channels * 4)))
        grid = 1.05 * anywhere(batch, *[1] * (ndim - 1), count, ndim)
        kind = f"{count} points"
    else:
        grid = grid_of(smooth(tuple(sides), 3) * (kind == "flow"), batch)
    return sampling_trial(rng, input, [grid], kind)


def sampling_trial(rng: np.random.Generator, input: Tensor, grids: list[Tensor], kind: str) -> Trial:
    """Return a trial in any mode and padding, with any choice of gradients."""
    mode = pick(rng, ["nearest", "bilinear", "bilinear", "bicubic" if input.ndim == 4 else "bilinear"])
    options = {"mode": mode, "padding_mode": pick(rng, PADDINGS), "align_corners": False}
    name = f"{described(input)}, {mode}, {options['padding_mode']}, {kind}"
    ours, peer = (partial(module.grid_sample, **options) for module in (functional, F))
    calls = [{"input": input, "grid": grid.to(torch.float32)} for grid in grids]
    compared = ["input"] if kind == "identity" else ["input", "grid"]  # torch's slope on a kink is one-sided
    return tensor_trial(name, ours, peer, calls, draw_gradients(rng, ["input", "grid"]), compared)
