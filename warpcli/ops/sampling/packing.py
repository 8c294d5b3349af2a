"""Copying a view that kernels read slowly, such as `image[..., ::-1]`, where that takes less time than it saves."""

from math import prod

import numpy as np

_FEWEST_POINTS = 1 << 12
_PIXELS_A_POINT = 2  # with fewer points, most of the copy would never be read
_MOST_BYTES = 1 << 28
_FEW_CHANNELS = 4


def packed_for(image: np.ndarray, ndim: int, points: int) -> np.ndarray:
    """Return the image, or a copy in C order for sampling so many points. Any channels come last."""
    if points < _FEWEST_POINTS or image.nbytes > _MOST_BYTES or prod(image.shape[:ndim]) > _PIXELS_A_POINT * points:
        return image
    channels = image.shape[ndim] if image.ndim > ndim else 1
    if channels > _FEW_CHANNELS or _has_runs(image, ndim, channels):
        return image
    packed = np.empty(image.shape, image.dtype)
    for channel in np.ndindex(image.shape[ndim:]):  # NumPy is slow along a short axis
        packed[..., *channel] = image[..., *channel]
    return packed


def _has_runs(image: np.ndarray, ndim: int, channels: int) -> bool:
    """Return whether neighbouring pixels follow each other in memory, whole or plane by plane."""
    steps = image.strides[:ndim]
    is_interleaved = image.strides[-1] == image.itemsize and channels * image.itemsize in steps
    return is_interleaved or image.itemsize in steps or not any(steps)
