"""Where a chain shrinks the image, each pixel is the mean of samples spread over it, each through the whole chain.

Along each axis there are as many as one step of the output is long in the input. Of the steps to the two neighbours
the shorter counts, so a seam stays sharp. No bit of the result depends on how the output is cut into tiles.

    ByAxes      where the axes of the output are parallel to the input's: one kernel sums the samples axis by axis
    ByBlocks    elsewhere, for the usual counts: the samples are the pixels of a finer grid
    ByPoints    for the pixels that it leaves, and under costly chains: the samples are listed
"""

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.tiles import TILE_POINTS, Box
from warpcli.ops.antialias.blocks import ByBlocks
from warpcli.ops.antialias.points import ByPoints, Onwards
from warpcli.ops.chains.footprints import is_affine
from warpcli.ops.chains.route import Route
from warpcli.ops.sampling.alpha import Sampler
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.resize import Averaging, Resize
from warpcli.options.sampling import Sampling
from warpcli.records import record


def antialias_for(
    tiles: Route, onwards: Onwards, output: Grid, input: Grid, sampling: Sampling, averaging: Averaging
) -> "Averager":
    """Return the fastest way. `tiles` leads from the output's grid to the input's pixels, as `onwards` takes any."""
    if is_affine(tiles):
        plan = Resize.if_parallel(tiles.mapping.carry_rows, output.size, input.size, sampling, averaging)
        if plan:
            return ByAxes(plan)
    way = ByPoints if tiles.has_base else ByBlocks  # blocks waste some samples, which a formula would make costly
    return way(tiles, onwards, output, input, sampling, averaging)


@record(eq=True)
class ByAxes:
    plan: Resize
    is_one_call = True  # to a kernel, for a box of any size
    falls_short = False
    most = 0
    tile_points = TILE_POINTS

    def sample_into(self, source: Sampler, box: Box, positions: Positions, pixels: np.ndarray) -> None:
        """Fill `pixels` with a box of the result. `positions` are those of its pixels' centres."""
        if self.plan.averages:
            source.resize_into(self.plan, box, pixels)
        else:
            source.sample_into(positions, pixels)


Averager = ByAxes | ByPoints
