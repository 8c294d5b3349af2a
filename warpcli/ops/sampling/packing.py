"""Copying a view that kernels read slowly, such as `image[..., ::-1]`, where that takes less time than it saves."""

from math import prod

import numpy as np

_FEWEST_READS = 1 << 12
_PIXELS_A_READ = 2  # with fewer reads, most of the copy would never be read
_MOST_BYTES = 1 << 28
_FEW_CHANNELS = 4


def packed_for(image: np.ndarray, ndim: int, reads: float) -> np.ndarray:
    """Return the image, or a copy in C order for so many reads of a pixel. Any channels come last."""
    if reads < _FEWEST_READS or image.nbytes > _MOST_BYTES or prod(image.shape[:ndim]) > _PIXELS_A_READ * reads:
        return image
    channels = image.shape[ndim] if image.ndim > ndim else 1
    steps = image.strides[:ndim]
    is_interleaved = image.strides[-1] == image.itemsize and channels * image.itemsize in steps
    if channels > _FEW_CHANNELS or is_interleaved or image.itemsize in steps or not any(steps):
        return image
    packed = np.empty(image.shape, image.dtype)
    copy_pixels(*(each if each.ndim > ndim else each[..., None] for each in (image, packed)))
    return packed


def copy_pixels(source: np.ndarray, target: np.ndarray) -> None:
    """Copy between layouts, a channel at a time if there are few, as NumPy is slow along a short axis."""
    for channel in range(source.shape[-1]) if source.shape[-1] <= _FEW_CHANNELS else [slice(None)]:
        target[..., channel] = source[..., channel]
