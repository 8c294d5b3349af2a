"""How the CPU cuts a job into shares, each the numbers of a `warp::Share` (kernels/cpu/kernels.h)."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, product
from math import prod

from warpcli import _native
from warpcli.backends.buffers import Buffer, Layout
from warpcli.backends.jobs import Job
from warpcli.backends.pool_jobs import PoolJob

Range = tuple[int, int]
Share = tuple[int, ...]

LARGEST_SHARE = 1 << 27  # in `Job.cost`, so that Ctrl-C is never far away
_SHARES_PER_THREAD = 8
_CHANNEL_GROUP = 16
_BYTES_CLEARED_PER_COST = 8
_ALL = (0, 1 << 30)


def split_evenly(count: int, parts: int) -> list[Range]:
    parts = max(1, min(parts, count))
    return list(pairwise(count * part // parts for part in range(parts + 1)))


def block_count(job: Job) -> int:
    length, rows, slices = (job.points[axis] for axis in job.walk)
    return job.batches * slices * rows * -(-length // _native.BLOCK)


def work_of(job: Job | PoolJob) -> int:
    """Its cost, with the clearing that a scatter begins with."""
    if isinstance(job, Job) and job.sums:
        return job.cost + job.sums.nbytes // _BYTES_CLEARED_PER_COST
    return job.cost


@lru_cache(maxsize=256)
def shares_of(job: Job | PoolJob, threads: int, least: int, channels: Range | None = None) -> list[Share]:
    """None costs much less than `least`."""
    if job.cost == 0:
        return []
    parts = max(min(threads * _SHARES_PER_THREAD, work_of(job) // least), job.cost // LARGEST_SHARE, 1)
    if isinstance(job, PoolJob):
        return _pool_shares(job, parts)
    if job.sums:
        return _scatter_shares(job, min(threads, parts), parts)
    channels = channels or (0, job.channels)
    return [(*part, *channels, *_ALL, *part) for part in _split_for_threads(block_count(job), parts, threads)]


def has_slab(share: Share) -> bool:
    """Whether a share of a scatter owns only part of the image's last axis."""
    return share[4:6] != _ALL


def uncleared_sums(job: Job | PoolJob, shares: list[Share], addresses: Sequence[int]) -> Buffer | None:
    """The image of a scatter, unless these shares clear it themselves, just before they add to it."""
    if not (isinstance(job, Job) and job.sums) or (shares and shares[0][8]):
        return None
    return job.sums_at(addresses)


def _split_for_threads(count: int, parts: int, threads: int) -> list[Range]:
    """Long ranges first, as each starts with a cold cache, and then shorter ones so that threads finish together."""
    if parts != threads * _SHARES_PER_THREAD or count < parts:
        return split_evenly(count, parts)
    cuts = [count * part // parts for part in range(parts + 1)]
    firsts = range(0, parts, _SHARES_PER_THREAD)
    return [(cuts[first + a], cuts[first + b]) for a, b in pairwise((0, 5, 7, _SHARES_PER_THREAD)) for first in firsts]


def _scatter_shares(job: Job, threads: int, parts: int) -> list[Share]:
    """No two threads may add to one pixel: each owns some images of the batch, or some channels or a slab of all."""
    assert job.sums
    images, channels, slices, *_ = job.sums.shape
    blocks = block_count(job)
    if threads == 1 or images >= 2 * threads or images == threads:
        each = blocks // images
        ranges = [(first * each, end * each) for first, end in split_evenly(images, min(4 * threads, parts))]
        cleared = _bytes_to_clear(job.sums)
        return [(*part, 0, channels, *_ALL, *part, cleared) for part in ranges]
    if channels % (_CHANNEL_GROUP * threads) == 0:
        owned = [(*group, *_ALL) for group in split_evenly(channels, threads)]
    else:
        owned = [(0, channels, *slab) for slab in split_evenly(slices, threads)]
    # Each walks over all the points, and where the field's gradient is wanted too, works it out for some of them.
    cuts = [blocks * part // len(owned) for part in range(len(owned) + 1)]
    return [(0, blocks, *part, *derived, 0) for part, derived in zip(owned, pairwise(cuts), strict=True)]


def _bytes_to_clear(layout: Layout) -> int:
    """Those of one image that is scattered to, or 0 if the batch is not its slowest axis in memory."""
    images, *shape = layout.shape
    return layout.nbytes // images if images == 1 or layout.strides[0] == prod(shape) else 0


def _pool_shares(job: PoolJob, parts: int) -> list[Share]:
    """Boxes of what the job writes: images, channels, and slabs of its slowest axis that is longer than 1."""
    images, channels, *spatial = job.written.shape
    length = next((size for size in spatial if size > 1), 1)
    if parts < 2:
        return [(0, images, 0, channels, 0, length)]
    # Channels that are neighbours in memory are vector lanes, and stay together as far as they can.
    group = _CHANNEL_GROUP if job.arrays.image.strides[1] == 1 else 1
    by_image = split_evenly(images, parts)
    left = parts // len(by_image)
    by_group = split_evenly(-(-channels // group), left if group == 1 else left // length)
    by_channel = [(first * group, min(end * group, channels)) for first, end in by_group]
    by_slab = split_evenly(length, left // len(by_channel))
    return [(*image, *channel, *slab) for image, channel, slab in product(by_image, by_channel, by_slab)]
