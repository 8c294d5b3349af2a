"""A sampler for `warp gradcheck` to find fault with, so that its report holds every kind of entry."""

import torch


def grid_sample(input, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    too_steep = 2 * grid - grid.detach()
    return torch.nn.functional.grid_sample(input, too_steep, mode, padding_mode, align_corners)
