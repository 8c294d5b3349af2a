"""Noticing a label map before it is blended into values that mean nothing.

Where one label meets the next, the new value usually lasts. In a photo or a scan it changes again at once, or creeps
by one level, or (if the pixels were repeated to enlarge it) always lasts equally long. So the evidence is the runs of
equal values along the rows. The background is left out of it, as anything may lie on a flat one. In a thin
structure the background cuts the runs short, so there the evidence is how seldom two values touch.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from warpcli.engine.frame_parts import PART_POINTS, boxes_of, central_box, centre_of, whole_or_centre
from warpcli.geometry.grid import Pixels
from warpcli.geometry.tiles import Box
from warpcli.io.lazy import read_box

_ROWS = 12  # of a picture
_ROW_LENGTH = 4096
_GLANCE = 1 << 12  # voxels at the centre, which show an ordinary scan for what it is
_MOST_READ = 1 << 29  # voxels of an array or a mapped file
_MOST_DECODED = 1 << 25  # voxels of a file whose chunks the warp must then decode again
_LEAST_RUNS = 4
_TELLING_RUNS = 256  # if fewer than `_RESTLESS` of so many last, the image is no label map
_RESTLESS = 0.3
_FIRST_VERDICT, _MOST_RUNS = 1 << 12, 1 << 18
_LASTING_ONE, _LASTING_TWO = 0.5, 0.3  # shares of the runs that last that many more pixels
_FEW_VALUES = 8  # labels may well be numbered in a row
_MANY_VALUES = 32  # an enlarged scan has more
_MOST_REPEATS = 6  # of each pixel in an enlarged scan
_UNRELATED = 0.25  # of the range of values. The mean jump between random labels is a third
# nibabel scales floats into int16, so that among FreeSurfer's labels 2 may come back as 2.1.
_LEAST_ROUNDING, _MOST_ROUNDING = 0.005, 0.25
_ROUNDING_STEPS = 0.6
_ROUNDING_SHARE = _ROUNDING_STEPS / 2**16  # of the largest value
_AGREEING = 0.7  # the share of neighbours within a thin structure that have the same label
_SINGLE = 0.1  # the share of its runs that are one pixel long
_COMMONEST = 0.5  # the share of such a structure that one label may have
_MOST_COLOURS = 256  # a palette


class _Runs(NamedTuple):
    values: np.ndarray
    lengths: np.ndarray  # 0 for a run that fills its row, and so shows no edge

    def are_patches(self) -> np.ndarray:
        """Return which end at an edge and are not of the background, which has the longest."""
        background = self.values[np.where(self.lengths, self.lengths, _ROW_LENGTH).argmax()]
        return (self.values != background) & (self.lengths > 0) & np.isfinite(self.values)

    def in_patches(self) -> "_Runs":
        kept = self.are_patches()
        return _Runs(self.values[kept], self.lengths[kept])

    def meetings(self) -> np.ndarray:
        """Return the jump in value wherever two patches touch."""
        kept = self.are_patches()
        touch = np.flatnonzero(kept[1:] & kept[:-1])
        return np.abs(self.values[touch + 1].astype(float) - self.values[touch])

    def neighbours_agree(self) -> bool:
        """Return whether it is mostly the background that ends them, as in a sheet of cortex."""
        agreeing = int((self.in_patches().lengths - 1).sum())
        return agreeing > _AGREEING * (agreeing + len(self.meetings()))


def looks_like_labels(frame: Pixels, byte_step: float | None = None) -> bool:
    """Return whether the frame is a label map or a mask. `byte_step` is that of its `Storage`."""
    is_volume = len(frame.shape) > 3
    return (_count_everywhere(frame, byte_step) if is_volume else count_in_picture(frame)) > 1


def count_in_scan(frame: Pixels, byte_step: float | None = None) -> int:
    """Return how many labels it holds, or 0 if it holds anything else. The smallest patch is found.

    Two values count as labels even if they lie in no patches, as a mask is read to its end and that is far quicker.
    """
    if frame.shape[-1] == 1 and _has_two_values_at_most(_parts(frame)):
        return 2
    return _count_everywhere(frame, byte_step)


def count_in_picture(frame: Pixels) -> int:
    """Return how many labels a few of its rows show, or 0 if they hold anything else."""
    is_coloured = frame.dtype == np.uint8 and frame.shape[-1] in (3, 4)
    if frame.dtype == bool or not (frame.shape[-1] == 1 or is_coloured):
        return 0
    pixels = whole_or_centre(frame)
    spread = [slice(size // (2 * _ROWS), None, -(-size // _ROWS)) for size in pixels.shape[:-2]]
    rows = pixels[(*spread, slice(_ROW_LENGTH))]
    green = rows[..., min(1, rows.shape[-1] - 1)]
    if np.count_nonzero(green[..., 1:] != green[..., :-1]) > green.size / (1 + _LASTING_ONE):
        return 0  # too few runs can last, as in most photos, and this is the quickest way to tell
    if not is_coloured:
        return _count([rows[..., 0]]) or 0
    count = _count([rows @ 256 ** np.arange(rows.shape[-1])]) or 0
    return count if count <= _MOST_COLOURS else 0


def _has_two_values_at_most(parts: Iterable[np.ndarray]) -> bool:
    seen = set()
    for part in parts:
        high = part.max().item()
        low = 0 if part.dtype.kind == "u" and high <= 1 else part.min().item()
        seen |= {low, high}
        if len(seen) > 2:
            return False
        has_room_between = low != high and (part.dtype.kind == "f" or high - low > 1)
        if has_room_between and np.count_nonzero(part == low) + np.count_nonzero(part == high) < part.size:
            return False
    return True


def _count_everywhere(frame: Pixels, byte_step: float | None = None) -> int:
    if frame.dtype == bool or frame.shape[-1] != 1:
        return 0

    def parts() -> Iterator[np.ndarray]:
        return (_as_stored(part, byte_step) if byte_step else part for part in _parts(frame))

    count = _count(parts())
    if count is None:  # such as layers, or cells that are numbered along x
        count = _count(part.swapaxes(-1, -2) for part in parts())
    return _count_slabs(frame) if count is None else count


def _as_stored(values: np.ndarray, step: float) -> np.ndarray:
    """Return the bytes behind scaled values, if those could be whole numbers. nibabel saves an atlas of floats so."""
    keeps_labels_apart = step <= 1
    return np.rint(values / step) if keeps_labels_apart and _are_whole(values, _ROUNDING_STEPS * step) else values


def _count_slabs(frame: Pixels) -> int:
    """Return how many labels it holds if it changes only from slice to slice. An even ramp is a test pattern."""
    centre = centre_of(frame, PART_POINTS)
    if centre.ndim < 4 or (centre != centre[:, :1, :1]).any():
        return 0
    column = read_box(frame, (_searched(frame)[0], slice(0, 1), slice(0, 1))).ravel()
    steps = np.diff(_runs_in(column).values.astype(float))
    is_ramp = len(steps) > 1 and abs(steps[0]) > 1 and (steps == steps[0]).all()
    return 0 if is_ramp else _count([np.tile(column, (_LEAST_RUNS, 1))]) or 0


def _searched(frame: Pixels) -> Box:
    return central_box(frame.shape[:-1], _MOST_READ if isinstance(frame, np.ndarray) else _MOST_DECODED)


def _parts(frame: Pixels) -> Iterator[np.ndarray]:
    yield centre_of(frame, _GLANCE)[..., 0]
    yield from (part[..., 0] for part in boxes_of(frame, _searched(frame)))


def _count(parts: Iterable[np.ndarray]) -> int | None:
    """Return how many whole numbers lie in flat patches, 0 for anything else, or None if the rows are flat or creep."""
    found: list[_Runs] = []
    total = 0
    next_verdict = _FIRST_VERDICT
    for part in parts:
        runs = _runs_in(part)
        if not _are_whole(runs.values, _MOST_ROUNDING) or _are_restless(runs):
            return 0
        found.append(runs)
        total += int(np.count_nonzero(runs.lengths))
        if total >= next_verdict:
            next_verdict = 2 * total
            count = _verdict(found)
            if not count:
                return count
            if total > _MOST_RUNS:
                break
    if not total:
        return None
    values = np.concatenate([runs.values for runs in found]).astype(float)
    values = values[np.isfinite(values)]
    rounding = max(_LEAST_ROUNDING, _ROUNDING_SHARE * np.abs(values).max(initial=0))
    return _verdict(found) if _are_whole(values, rounding) else 0


def _runs_in(rows: np.ndarray) -> _Runs:
    low = rows.min()
    if low == rows.max():  # most of a sparse volume, and the quickest to tell
        return _Runs(rows.flat[:1], np.zeros(1, np.intp))
    if np.isnan(low):  # which equals nothing, and so would make no runs
        return _runs_in(np.where(np.isnan(rows), -np.inf, rows))
    is_start = np.ones(rows.shape, bool)
    np.not_equal(rows[..., 1:], rows[..., :-1], out=is_start[..., 1:])
    starts = np.flatnonzero(is_start)
    lengths = np.append(starts[1:], rows.size) - starts
    lengths[lengths == rows.shape[-1]] = 0
    return _Runs(rows[is_start], lengths)


def _are_whole(values: np.ndarray, rounding: float) -> bool:
    if values.dtype.kind != "f":
        return True
    whole = np.rint(values)
    return bool(np.isclose(values, whole, rtol=0, atol=rounding * (whole != 0)).all())


def _are_restless(runs: _Runs) -> bool:
    lengths = runs.in_patches().lengths
    are_short = len(lengths) >= _TELLING_RUNS and int(np.count_nonzero(lengths > 1)) < _RESTLESS * len(lengths)
    return are_short and not runs.neighbours_agree()


def _verdict(found: list[_Runs]) -> int | None:
    runs = _Runs(*map(np.concatenate, zip(*found, strict=True)))
    if runs.values.dtype.kind == "f":
        runs = runs._replace(values=np.rint(runs.values))
    values, lengths = runs.in_patches()
    are_short = np.count_nonzero(lengths > 1) <= _LASTING_ONE * len(lengths)
    if len(lengths) < _LEAST_RUNS or (are_short and not runs.neighbours_agree()):
        return 0
    ordered = np.sort(runs.values[np.isfinite(runs.values)])  # `unique` would import NumPy's masked arrays
    distinct = np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
    count = len(distinct)
    one_level = np.diff(distinct.astype(float)).min(initial=np.inf)  # more than 1 in a quantised scan
    if are_short:
        return count if _are_thin_parcels(runs, one_level) else 0
    if count <= _FEW_VALUES:
        return count
    levels = values.astype(float)
    jumps = np.abs(np.diff(levels))
    if np.mean((jumps > 0) & (jumps < 1.5 * one_level)) > 0.5:
        return None
    usual = np.bincount(lengths).argmax()
    is_regular = usual <= _MOST_REPEATS and np.mean(np.abs(lengths - usual) <= 1) > 0.75
    is_enlarged = is_regular and count > _MANY_VALUES and jumps.mean() < _UNRELATED * np.ptp(levels)
    are_patches = np.mean(lengths > 2) > _LASTING_TWO or _are_thin_parcels(runs, one_level)
    return count if are_patches and not is_enlarged else 0


def _are_thin_parcels(runs: _Runs, one_level: float) -> bool:
    """Return whether short runs are labels all the same. Sparse counts are mostly one value, or creep by one level."""
    values, lengths = runs.in_patches()
    if np.mean(lengths == 1) < _SINGLE:  # an enlarged scan has none
        return False
    jumps = runs.meetings()
    if len(jumps) < _LEAST_RUNS or not runs.neighbours_agree() or np.mean(jumps < 1.5 * one_level) > 0.5:
        return False
    middle = np.sort(values)[len(values) // 2]  # as any value is that has over half
    return bool(np.mean(values == middle) <= _COMMONEST)
