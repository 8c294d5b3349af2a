"""The checks of `affine_sample` and `splat`, which are defined by sampling."""
