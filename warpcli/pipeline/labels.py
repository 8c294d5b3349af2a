"""Noticing a label map before it is blended into values that mean nothing."""

import numpy as np

from warpcli.geometry.grid import Pixels

_ROWS = 12  # along each axis but x
_ROW_LENGTH = 4096
_LEAST_EDGES = 8


def looks_like_labels(frame: Pixels) -> bool:
    """Whether whole numbers lie in flat patches, judged from a few rows.

    Where one label meets the next, the new value usually lasts. In a photo or a scan it changes again at once, or
    creeps by one level, whatever flat background surrounds it.
    """
    if frame.shape[-1] != 1 or frame.dtype == bool:
        return False
    spread = [slice(size // (2 * _ROWS), None, -(-size // _ROWS)) for size in frame.shape[:-2]]
    rows = frame[(*spread, slice(_ROW_LENGTH))][..., 0].astype(float)
    if not (np.isfinite(rows).all() and np.array_equal(rows, np.rint(rows))):
        return False
    steps = np.abs(np.diff(rows))
    edges = steps[..., :-1] > 0
    if edges.sum() < _LEAST_EDGES:
        return False
    lasting = (steps[..., 1:][edges] == 0).mean()
    creeping = (steps[..., :-1][edges] <= 1).mean() > 0.5 and len(np.unique(rows)) > 8
    return bool(lasting > 0.7 and not creeping)
