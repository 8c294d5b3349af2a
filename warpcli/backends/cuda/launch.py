"""How threads share out a job's points: `Launch` and `first_point` in kernels/cuda/threads.cuh."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from warpcli.errors import WarpError

THREADS = 128  # in a block
LANES = 32  # threads that run in step
ALONE, NEIGHBOURS, APART = range(3)  # how the threads that share a point's channels lie

_SUMMING_SLOTS = 8  # in kernels/cuda/derive.cu
_LEAST_SUMMED_GROUPS = 3  # with fewer, locating a point on every thread that shares it costs more than it saves
SLOTS_TO_PLANES = 4  # from an interleaved image: a warp then reads and writes whole sectors of memory
_MAX_BLOCKS = 2**31 - 1
_MAX_ROWS = 4
_ENOUGH_THREADS = 1 << 20  # to fill a large GPU a few times over
_FEW_POINTS = 1 << 16  # too few to fill it once
_FOLD_WIDTHS = range(LANES, 1 << 16)


class ThreadLayout(NamedTuple):
    total: int
    width: int = 1
    strips: int = 1
    rows: int = 1
    slots: int = 1
    folded: bool = False
    spread: int = ALONE

    @property
    def blocks(self) -> int:
        blocks = _parts(self.total, THREADS)
        if blocks > _MAX_BLOCKS:
            raise WarpError("The job has more points than one CUDA launch can cover. Split the batch.")
        return blocks


@lru_cache(maxsize=256)
def share_out(
    points: tuple[int, ...],
    batches: int,
    groups: int = 1,
    interleaved: bool = False,
    image_width: int = 0,
    summed: bool = False,
    most_slots: int = LANES,
) -> ThreadLayout:
    """Lay threads over (x, y, z) `points`, each with `groups` of channels that may go to different threads.

    Neighbouring threads take neighbours in memory: channels if those are `interleaved`, and otherwise columns.
    Channels that are `summed` can only be shared by neighbours, which exchange their terms.
    """
    count = batches * prod(points)
    if count * groups == 0:
        return ThreadLayout(0)
    if summed:
        shared = groups > 1 if count < _FEW_POINTS else interleaved and groups >= _LEAST_SUMMED_GROUPS
        slots = _SUMMING_SLOTS if shared else 1
    elif interleaved:
        slots = min(groups, LANES if count < _FEW_POINTS else most_slots)
    else:
        slots = min(groups, _parts(_ENOUGH_THREADS, count))
    width, height, depth = points
    folded = height == 1
    if folded:
        # One long row is most often a grid of the image's own size. Walking down it then finds the taps in cache.
        fits = image_width in _FOLD_WIDTHS and width % image_width == 0
        width = image_width if fits else min(width, THREADS)
        height = _parts(points[0], width)
    rows = max(1, min(_MAX_ROWS, height, count * slots // _ENOUGH_THREADS))
    strips = _parts(height, rows)
    spread = ALONE
    if slots > 1:
        spread = NEIGHBOURS if interleaved or summed else APART
    return ThreadLayout(batches * depth * strips * width * slots, width, strips, rows, slots, folded, spread)


def _parts(count: int, size: int) -> int:
    return -(-count // size)
