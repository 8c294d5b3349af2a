"""PyTorch operators on warp's kernels."""

from warpcli.functional.sampling import grid_sample, warp

__all__ = ["grid_sample", "warp"]
