"""The commonest of a pixel's samples, for modes that blend nothing."""

import numpy as np


def majority(votes: np.ndarray) -> np.ndarray:
    """Return the commonest of each pixel's values (samples, pixels, channels); of equals, the smallest."""
    winners = votes[len(votes) // 2].copy()
    support = _are_equal(votes, winners).sum(axis=0, dtype=np.min_scalar_type(len(votes)))
    split = np.flatnonzero(support <= len(votes) // 2)
    ballots = _sorted(votes.take(split, axis=1).swapaxes(0, 1))
    places = np.arange(len(votes), dtype=support.dtype)
    starts_run = np.ones(ballots.shape[:2], bool)
    starts_run[:, 1:] = ~_are_equal(ballots[:, 1:], ballots[:, :-1])
    run_lengths = places - np.maximum.accumulate(places * starts_run, axis=1)
    winners[split] = ballots[np.arange(len(split)), run_lengths.argmax(axis=1)]
    return winners


def _are_equal(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare pixels a channel at a time, as NumPy is slow along a short axis."""
    equal = first[..., 0] == second[..., 0]
    for channel in range(1, first.shape[-1]):
        equal &= first[..., channel] == second[..., channel]
    return equal


def _sorted(ballots: np.ndarray) -> np.ndarray:
    if ballots.shape[-1] == 1:
        return np.sort(ballots, axis=1)
    order = np.lexsort(np.moveaxis(ballots, -1, 0)[::-1])
    return np.take_along_axis(ballots, order[..., None], axis=1)
