"""Which output pixels have a known position, and which have one inside the input."""

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.geometry.grid import Grid
from warpcli.ops.chains.route import coordinates
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import Sampling


def count_unknown(backend: Backend, positions: Positions) -> int:
    if positions.value_range is not None:
        return 0
    arrays = (backend.download(buffer) for buffer in (positions.values, positions.base) if buffer)
    # Most fields are finite, which is quick to see. An infinity gives NaN too, where a matrix multiplies it by 0.
    if all(np.isfinite(array.min()) and np.isfinite(array.max()) for array in arrays):
        return 0
    return int(np.isnan(coordinates(backend, positions)).any(axis=0).sum())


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
