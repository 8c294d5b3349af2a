"""PyTorch operators on warp's kernels."""

from warpcli.functional.patching import patch
from warpcli.functional.pooling import (
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from warpcli.functional.sampling import affine_sample, grid_sample, warp
from warpcli.functional.splatting import splat

__all__ = [
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "affine_sample",
    "grid_sample",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "patch",
    "splat",
    "warp",
]
