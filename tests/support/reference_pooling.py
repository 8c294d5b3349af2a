"""Max pooling by torch, and by a plain loop for the types and paddings that torch lacks."""

import itertools

import numpy as np
import torch


def torch_pool(image, **geometry):
    """The maxima and indices of an (N, C, *spatial) tensor, in contiguous layout."""
    name = f"{'adaptive_' * ('output_size' in geometry)}max_pool{image.ndim - 2}d"
    return getattr(torch.nn.functional, name)(image.contiguous(), **geometry, return_indices=True)


def random_geometry(rng, shape):
    """Arguments that torch takes for an image of this spatial shape, with no window of padding only."""
    if rng.random() < 0.4:
        return {"output_size": [int(rng.integers(1, size + 4)) for size in shape]}
    axes = []
    for size in shape:
        dilation = int(rng.choice([1, 1, 2, 3])) if size > 2 else 1
        kernel = int(rng.integers(1, min(5, (size - 1) // dilation + 1) + 1))
        axes.append((kernel, int(rng.integers(1, 4)), int(rng.integers(0, kernel // 2 + 1)), dilation))
    names = ("kernel_size", "stride", "padding", "dilation")
    return dict(zip(names, zip(*axes, strict=True), strict=True), ceil_mode=bool(rng.integers(2)))


def loop_pool(image, taps):
    """`taps[axis][point]` lists the pixels of a window. Indices count the pixels of a channel."""
    shape = (*image.shape[:2], *map(len, taps))
    maxima, indices = np.empty(shape, image.dtype), np.empty(shape, np.int64)
    flat = image.reshape(*image.shape[:2], -1)
    for point in np.ndindex(shape[2:]):
        pixels = itertools.product(*[axis[at] for axis, at in zip(taps, point, strict=True)])
        window = np.ravel_multi_index(np.transpose(list(pixels)), image.shape[2:])
        indices[(..., *point)] = chosen = window[flat[..., window].argmax(-1)]
        maxima[(..., *point)] = np.take_along_axis(flat, chosen[..., None], -1)[..., 0]
    return maxima, indices


def fixed_taps(size, points, kernel, stride, before=0, dilation=1):
    starts = [point * stride - before for point in range(points)]
    return [[at for at in range(start, start + kernel * dilation, dilation) if 0 <= at < size] for start in starts]
