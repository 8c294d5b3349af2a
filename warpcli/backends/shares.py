"""How the CPU cuts a job into shares, each the numbers of a `warp::Share` (kernels/cpu/kernels.h)."""

from functools import lru_cache
from itertools import pairwise

Range = tuple[int, int]
Share = tuple[int, ...]

# In a job's `cost`.
LEAST_SHARE = 1 << 16  # below this, handing work to a thread takes longer than the work
LARGEST_SHARE = 1 << 27  # so that Ctrl-C is never far away
CHANNEL_GROUP = 16  # channels that are lanes of one vector
_SHARES_PER_THREAD = 8
_ALL = (0, 1 << 30)


def part_count(cost: int, threads: int) -> int:
    """Return how many shares a job of that cost is worth."""
    parts = cost // LEAST_SHARE
    if parts < 2:
        return 1
    if parts > threads:
        parts = threads * min(parts // threads, _SHARES_PER_THREAD) if threads > 1 else 1
    return max(parts, cost // LARGEST_SHARE)


def split_evenly(count: int, parts: int) -> list[Range]:
    parts = max(1, min(parts, count))
    return [(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


@lru_cache(maxsize=256)
def block_shares(blocks: int, channels: Range, parts: int, threads: int) -> list[Share]:
    """Return shares that each take a range of the blocks of points."""
    return [(*part, *channels, *_ALL, *part) for part in _split_for_threads(blocks, parts, threads)]


def _split_for_threads(count: int, parts: int, threads: int) -> list[Range]:
    """Return for each thread a long range, as a range starts with a cold cache, then short ones to end together."""
    if parts != threads * _SHARES_PER_THREAD or count < parts:
        return split_evenly(count, parts)
    firsts = range(0, parts, _SHARES_PER_THREAD)
    steps = ((0, 5), (5, 7), (7, _SHARES_PER_THREAD))
    return [(count * (first + a) // parts, count * (first + b) // parts) for first in firsts for a, b in steps]


@lru_cache(maxsize=256)
def scatter_shares(blocks: int, sizes: tuple[int, ...], cleared: int, parts: int, threads: int) -> list[Share]:
    """Return shares that never add to one pixel: each owns some images of the batch, or some channels or a slab of all.

    `sizes` are those of `Job.image_layout`. A share that owns images clears `cleared` bytes of each before it adds.
    """
    images, channels, _, slices = sizes
    threads = min(threads, parts)
    if images >= threads:
        each = blocks // images
        ranges = [(first * each, end * each) for first, end in split_evenly(images, min(4 * threads, parts))]
        return [(*part, 0, channels, *_ALL, *part, cleared) for part in ranges]
    if channels % (CHANNEL_GROUP * threads) == 0:
        owned = [(*group, *_ALL) for group in split_evenly(channels, threads)]
    else:
        owned = [(0, channels, *slab) for slab in split_evenly(slices, threads)]
    # Each walks over all the points, and where the field's gradient is wanted too, works it out for some of them.
    cuts = [blocks * part // len(owned) for part in range(len(owned) + 1)]
    return [(0, blocks, *part, *derived, 0) for part, derived in zip(owned, pairwise(cuts), strict=True)]


def has_slab(share: Share) -> bool:
    """Return whether a share of a scatter owns only part of the image's last axis."""
    return share[4:6] != _ALL


def clears_its_images(share: Share) -> bool:
    return share[8] > 0
