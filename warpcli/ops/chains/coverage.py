"""Which output pixels have a known position, and which have one inside the input."""

import numpy as np

from warpcli.backends.buffers import Buffer
from warpcli.backends.interface import Backend
from warpcli.geometry.grid import Grid
from warpcli.ops.chains.route import coordinates
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import Sampling


def count_unknown(backend: Backend, positions: Positions) -> int:
    if positions.value_range is not None:
        return 0
    buffers = filter(None, (positions.values, positions.base))
    unchecked = (buffer for buffer in buffers if not any(buffer is each for each in positions.finite))
    # Most fields are finite, which is quick to see. An infinity gives NaN too, where a matrix multiplies it by 0.
    if all(is_finite(backend, buffer) for buffer in unchecked):
        return 0
    return int(np.isnan(coordinates(backend, positions)).any(axis=0).sum())


def is_finite(backend: Backend, buffer: Buffer) -> bool:
    array = backend.download(buffer)
    return bool(np.isfinite(array.min()) and np.isfinite(array.max()))


def inside(backend: Backend, positions: Positions, grid: Grid, sampling: Sampling) -> np.ndarray:
    """Whether each position is known and takes its value from `grid` itself, with no share of padding."""
    found = np.ones(positions.shape, bool)
    for along, size, padding in zip(coordinates(backend, positions), grid.size, sampling.padding, strict=True):
        if padding == "fov" or sampling.mode == "nearest":
            found &= (along >= -0.5) & (along < size - 0.5)
        else:
            found &= (along >= 0) & (along <= size - 1)
    return found


def beyond(backend: Backend, positions: Positions, grid: Grid, sampling: Sampling) -> np.ndarray:
    """Whether each position is unknown, or past an outer face where the padding is the fill."""
    found = np.zeros(positions.shape, bool)
    for along, size, padding in zip(coordinates(backend, positions), grid.size, sampling.padding_rules, strict=True):
        found |= ~((along >= -0.5) & (along < size - 0.5)) if padding.fills else np.isnan(along)
    return found
