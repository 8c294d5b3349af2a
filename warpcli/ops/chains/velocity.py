"""Integrate a stationary velocity by scaling and squaring."""

from collections.abc import Callable

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Field
from warpcli.geometry.steps.combined import Velocity
from warpcli.geometry.tiles import Box, tiles
from warpcli.ops.sampling.kernels import sample
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import Sampling
from warpcli.threads import parallel_map


def integrated(step: Velocity, reached: Callable[[Box], np.ndarray]) -> Field:
    """The step as a dense field. `reached` tells where its chain takes a box of its grid, in that grid's pixels."""
    grid = step.grid
    share = (-1 if step.backwards else 1) * 0.5**step.squarings
    vectors = np.empty((1, grid.ndim, *grid.shape), np.float32)

    def scale(box: Box) -> None:
        with np.errstate(all="ignore"):
            vectors[0][:, *box] = share * (reached(box) - np.mgrid[box][::-1])

    parallel_map(scale, tiles(grid.shape, 1 << 16))
    flow = CPU.upload(vectors)
    further = np.empty_like(vectors)
    moved = Positions(Mapping.of(np.eye(grid.ndim + 1), np.eye(grid.ndim)), grid.shape, values=flow)
    for _ in range(step.squarings):
        sample(CPU, flow, moved, Sampling("linear", (step.edge,) * grid.ndim), CPU.upload(further))
        with np.errstate(all="ignore"):
            vectors += further
    return Field(np.moveaxis(vectors[0], 0, -1), grid, np.eye(grid.ndim + 1), grid.affine[:-1, :-1])
