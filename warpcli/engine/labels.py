"""Noticing a label map before it is blended into values that mean nothing."""

from functools import reduce

import numpy as np

from warpcli.geometry.grid import Pixels

_ROWS = 12  # along each axis but x
_ROW_LENGTH = 4096
_LEAST_EDGES = 8
_LASTING_ONE, _LASTING_TWO = 0.7, 0.4  # shares of the edges after which the new value lasts that many more pixels
_FEW_VALUES = 8  # labels may well be numbered in a row
_MOST_COLOURS = 256  # a palette


def looks_like_labels(frame: Pixels) -> bool:
    """Whether whole numbers lie in flat patches, judged from a few rows.

    Where one label meets the next, the new value usually lasts. In a photo or a scan it changes again at once (or,
    if the pixels were doubled, after one more), or creeps by one level, whatever flat background surrounds it.
    """
    coloured = frame.dtype == np.uint8 and frame.shape[-1] in (3, 4)
    if not (frame.shape[-1] == 1 or coloured) or frame.dtype == bool:
        return False
    spread = [slice(size // (2 * _ROWS), None, -(-size // _ROWS)) for size in frame.shape[:-2]]
    rows = frame[(*spread, slice(_ROW_LENGTH))]
    if frame.dtype.kind == "f" and not (np.isfinite(rows).all() and np.array_equal(rows, np.rint(rows))):
        return False
    differs = rows[..., 1:, :] != rows[..., :-1, :]
    changes = reduce(np.logical_or, np.moveaxis(differs, -1, 0))  # NumPy is slow to reduce a short last axis
    at_edges = changes[..., :-2]
    lasts_one = at_edges & ~changes[..., 1:-1]
    lasts_two = lasts_one & ~changes[..., 2:]
    edges, ones, twos = map(np.count_nonzero, (at_edges, lasts_one, lasts_two))
    if edges < _LEAST_EDGES or ones <= _LASTING_ONE * edges or twos <= _LASTING_TWO * edges:
        return False
    rows = rows.astype(float)
    jumps = np.abs(np.diff(rows, axis=-2)[..., :-2, :][at_edges]).max(axis=-1)
    count = len(np.unique(rows @ 256.0 ** np.arange(rows.shape[-1])))
    creeping = (jumps <= 1).mean() > 0.5 and count > _FEW_VALUES
    return not (creeping or (coloured and count > _MOST_COLOURS))
