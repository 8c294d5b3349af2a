"""Splatting a picture in memory, against the same sum by torch's index_put_."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import Case, agree
from benchmarks.workloads import pixel_centres, smooth
from warpcli.backends.buffers import as_batch
from warpcli.backends.cpu import CPU
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.splat import Splatter

SHAPE = (1080, 1920)


def ours(picture: np.ndarray, flow: np.ndarray) -> np.ndarray:
    positions = Positions.from_field(CPU.upload(as_batch(flow)), "flow", SHAPE, align_corners=False)
    return Splatter(CPU, positions, SHAPE, picture.dtype, "sum")(picture)


def by_index_put(picture: torch.Tensor, flow: torch.Tensor, centres: torch.Tensor) -> np.ndarray:
    """Shares that fall outside go to a margin, which is quicker than masking them."""
    height, width = SHAPE
    x, y = (centres + flow).reshape(-1, 2).unbind(1)
    values = picture.reshape(-1, 3)
    sums = torch.zeros((height + 2) * (width + 2), 3)
    left = x.floor()
    top = y.floor()
    for column, row in product((left, left + 1), (top, top + 1)):
        shares = (1 - (x - column).abs()) * (1 - (y - row).abs())
        index = (row.clamp(-1, height).long() + 1) * (width + 2) + column.clamp(-1, width).long() + 1
        sums.index_put_((index,), values * shares[:, None], accumulate=True)
    return sums.reshape(height + 2, width + 2, 3)[1:-1, 1:-1].numpy()


def cases(threads: int, folder: Path) -> Iterator[Case]:
    torch.set_num_threads(threads)
    picture = np.random.default_rng(0).random((*SHAPE, 3), np.float32)
    flow = smooth(SHAPE).astype(np.float32)
    yield Case(
        "Splat 1920x1080 RGB float32, sum",
        partial(ours, picture, flow),
        "torch index_put_",
        partial(by_index_put, *map(torch.from_numpy, (picture, flow, pixel_centres(SHAPE)))),
        agree(2e-3),
        target=5,
    )
