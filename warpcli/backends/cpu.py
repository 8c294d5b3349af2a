"""The CPU backend: chooses an instruction set and shares each job out among threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise, product
from posix import environ  # what os.environ wraps, which would take a tenth of a small call to miss a name

import numpy as np

from warpcli import _native
from warpcli.backends.buffers import Buffer, Layout, is_addressable, layout_of
from warpcli.backends.jobs import Job
from warpcli.backends.pool_jobs import PoolJob
from warpcli.errors import WarpError
from warpcli.threads import parallel_map, thread_count

_LEAST_SHARE = 1 << 20  # in `Job.cost`: below this, waking a thread takes longer than the work
_LARGEST_SHARE = 1 << 27  # so that Ctrl-C is never far away
_SHARES_PER_THREAD = 8
_CHANNEL_GROUP = 16
_ALL = (0, 1 << 30)
_SUPPORTED = _native.instruction_sets()
_chosen_set: ContextVar[str | None] = ContextVar("instruction_set", default=None)


def instruction_set() -> str:
    """The fastest that this processor has, unless `using_instruction_set` or else WARP_ISA names another."""
    name = _chosen_set.get() or environ.get(b"WARP_ISA", b"").decode("latin-1").lower() or _SUPPORTED[-1]
    if name not in _SUPPORTED:
        raise WarpError(f"WARP_ISA is {name!r}, but this processor offers only: {', '.join(_SUPPORTED)}.")
    return name


@contextmanager
def using_instruction_set(name: str | None) -> Iterator[None]:
    """For calls that cannot be handed a `CpuBackend`, such as torch's. None changes nothing."""
    token = _chosen_set.set(name or _chosen_set.get())
    try:
        yield
    finally:
        _chosen_set.reset(token)


def split_evenly(count: int, parts: int) -> list[tuple[int, int]]:
    parts = max(1, min(parts, count))
    return list(pairwise(count * part // parts for part in range(parts + 1)))


def block_count(job: Job) -> int:
    width, height, depth = job.points
    return job.batches * depth * height * -(-width // _native.BLOCK)


class CpuBackend:
    name = "cpu"
    fuses_gradients = False

    def __init__(self, isa: str | None = None) -> None:
        """Without `isa`, each job runs on the `instruction_set` of its moment."""
        self._isa = isa

    @property
    def isa(self) -> str:
        return self._isa or instruction_set()

    def room(self) -> None:
        return None

    def trim(self) -> None:
        pass

    def upload(self, array: np.ndarray) -> Buffer:
        return self.destination(array if is_addressable(array) else array.astype(array.dtype.newbyteorder("=")))

    def empty(self, shape: tuple[int, ...], dtype: str) -> Buffer:
        return self.destination(np.empty(shape, dtype))

    def destination(self, array: np.ndarray) -> Buffer:
        layout = layout_of(array.dtype, array.shape, array.strides)
        return Buffer(_native.address_of(array), layout, array)

    def download(self, buffer: Buffer, into: np.ndarray | None = None) -> np.ndarray:
        return buffer.owner

    def expect_writes(self, address: int, size: int) -> None:
        """Call on large fresh memory from another allocator, where page faults would cost more than the kernel."""
        _native.prefer_huge_pages(address, size)

    def clear(self, buffer: Buffer) -> None:
        size = buffer.layout.nbytes
        parts = split_evenly(size, min(thread_count(), size // _LEAST_SHARE))
        parallel_map(lambda part: _native.clear(buffer.address + part[0], part[1] - part[0]), parts)

    def run(self, job: Job | PoolJob, addresses: Sequence[int], channels: tuple[int, int] | None = None) -> None:
        if job.cost == 0:
            return
        if isinstance(job, PoolJob):
            return _run_shares(self.isa, job, addresses, _pool_shares(job, thread_count()))
        blocks = block_count(job)
        channels = channels or (0, job.channels)
        if job.cost < 2 * _LEAST_SHARE:
            return _native.run(self.isa, job.kernel, job.packed, addresses, (0, blocks, *channels, *_ALL))
        if job.kernel == "scatter":
            return self._scatter(job, addresses)
        _run_shares(self.isa, job, addresses, [(*part, *channels, *_ALL) for part in _split_for_threads(blocks, job)])

    def reach(self, job: Job, addresses: Sequence[int], axes: tuple[int, int]) -> np.ndarray:
        """For each block of the job's points and each of `axes`, the range of the image that it reads."""
        ranges = self.empty((1, block_count(job), axes[1] - axes[0], 2), "int64")
        reach = replace(job, kernel="reach", arrays=job.arrays._replace(out=ranges.layout))
        self.run(reach, [addresses[0], ranges.address, *addresses[2:]], axes)
        return ranges.owner[0]

    def _scatter(self, job: Job, addresses: Sequence[int]) -> None:
        """No two threads may add to one pixel: each owns some images of the batch, or a slab of them all."""
        assert job.arrays.image
        threads = thread_count()
        blocks = block_count(job)
        shape = job.arrays.image.shape
        if threads == 1 or shape[0] >= 2 * threads or shape[0] == threads:
            each = blocks // shape[0]
            shares = [(a * each, b * each, 0, job.channels, *_ALL) for a, b in split_evenly(shape[0], 4 * threads)]
            return _run_shares(self.isa, job, addresses, shares)
        ranges = self.upload(self.reach(job, addresses, (job.mapping.ndim - 1, job.mapping.ndim))[None])
        culled = replace(job, arrays=job.arrays._replace(out=ranges.layout))
        shares = [(0, blocks, 0, job.channels, *slab) for slab in split_evenly(shape[2], threads)]
        _run_shares(self.isa, culled, [addresses[0], ranges.address, *addresses[2:]], shares)


def light_call(step: Job | PoolJob | Layout) -> Callable[[str, Sequence[int]], None] | None:
    """A job or a clearing that is too small to share out, as a function of the instruction set and the addresses."""
    if isinstance(step, Layout):
        size = step.nbytes
        return None if size >= 2 * _LEAST_SHARE else lambda _, addresses: _native.clear(addresses[0], size)
    if not 0 < step.cost < 2 * _LEAST_SHARE:
        return None
    share = _pool_shares(step, 1)[0] if isinstance(step, PoolJob) else (0, block_count(step), 0, step.channels, *_ALL)
    kernel, packed = step.kernel, step.packed
    return lambda isa, addresses: _native.run(isa, kernel, packed, addresses, share)


def _share_count(job: Job | PoolJob, threads: int) -> int:
    return max(min(threads * _SHARES_PER_THREAD, job.cost // _LEAST_SHARE), job.cost // _LARGEST_SHARE)


def _split_for_threads(count: int, job: Job) -> list[tuple[int, int]]:
    """Long ranges first, as each starts with a cold cache, and then shorter ones so that threads finish together."""
    threads = thread_count()
    parts = _share_count(job, threads)
    if parts != threads * _SHARES_PER_THREAD or count < parts:
        return split_evenly(count, parts)
    cuts = [count * part // parts for part in range(parts + 1)]
    firsts = range(0, parts, _SHARES_PER_THREAD)
    return [(cuts[first + a], cuts[first + b]) for a, b in pairwise((0, 5, 7, _SHARES_PER_THREAD)) for first in firsts]


@lru_cache(maxsize=256)
def _pool_shares(job: PoolJob, threads: int) -> list[tuple[int, ...]]:
    """Boxes of what the job writes: images, channels, and slabs of its slowest axis that is longer than 1."""
    parts = _share_count(job, threads)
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


def _run_shares(isa: str, job: Job | PoolJob, addresses: Sequence[int], shares: Sequence[tuple[int, ...]]) -> None:
    packed = job.packed
    parallel_map(lambda share: _native.run(isa, job.kernel, packed, addresses, share), shares)


CPU = CpuBackend()
