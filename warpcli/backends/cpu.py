"""The CPU backend: chooses an instruction set and shares each job out among threads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from posix import environ  # what os.environ wraps, which would take a tenth of a small call to miss a name

import numpy as np

from warpcli import _native
from warpcli.backends.buffers import Buffer, Layout, is_addressable, layout_of
from warpcli.backends.jobs import Job
from warpcli.backends.pool_jobs import PoolJob
from warpcli.backends.shares import (
    LARGEST_SHARE,
    Range,
    block_count,
    has_slab,
    shares_of,
    split_evenly,
    uncleared_sums,
    work_of,
)
from warpcli.errors import WarpError
from warpcli.threads import openmp_address, parallel_map, thread_count

# In `Job.cost`, or in bytes to clear. Below this, handing work to a thread takes longer than the work.
_LEAST_SHARE = 1 << 20
_LEAST_OPENMP_SHARE = 1 << 16
_LARGEST_FUSED_SLICE = 1 << 16  # bytes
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


class CpuBackend:
    name = "cpu"

    def __init__(self, isa: str | None = None) -> None:
        """Without `isa`, each job runs on the `instruction_set` of its moment."""
        self._isa = isa

    @property
    def isa(self) -> str:
        return self._isa or instruction_set()

    def fuses_gradients(self, image: Layout) -> bool:
        """Not where the cache would then lose each slice of a volume before the next slice of points reads it again."""
        return len(image.shape) < 5 or image.nbytes <= _LARGEST_FUSED_SLICE * image.shape[0] * image.shape[2]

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
        if openmp := openmp_address():
            return _native.clear(buffer.address, size, openmp, thread_count() if size >= _LEAST_SHARE else 1)
        parts = split_evenly(size, min(thread_count(), size // _LEAST_SHARE))
        parallel_map(lambda part: _native.clear(buffer.address + part[0], part[1] - part[0], 0, 1), parts)

    def run(self, job: Job | PoolJob, addresses: Sequence[int], channels: Range | None = None) -> None:
        isa = self.isa
        threads = thread_count()
        openmp = openmp_address() if job.cost <= threads * LARGEST_SHARE else 0
        shares = shares_of(job, threads, _LEAST_OPENMP_SHARE if openmp else _LEAST_SHARE, channels)
        if sums := uncleared_sums(job, shares, addresses):
            self.clear(sums)
        if not shares:
            return
        if isinstance(job, Job) and has_slab(shares[0]) and job.cost >= 2 * _LEAST_SHARE:
            ranges = self.reach(job, addresses, (job.mapping.ndim - 1, job.mapping.ndim))
            shares = [(*share, _native.address_of(ranges)) for share in shares]
        if openmp or len(shares) == 1:
            return _native.run(isa, job.kernel, job.packed, addresses, shares, openmp, threads)
        packed = job.packed
        parallel_map(lambda share: _native.run(isa, job.kernel, packed, addresses, [share], 0, 1), shares)

    def reach(self, job: Job, addresses: Sequence[int], axes: Range) -> np.ndarray:
        """For each block of the job's points and each of `axes`, the range of the image that it reads."""
        ranges = self.empty((1, block_count(job), axes[1] - axes[0], 2), "int64")
        self.run(_reach_job(job, ranges.layout), [addresses[0], ranges.address, *addresses[2:]], axes)
        return ranges.owner[0]


@lru_cache(maxsize=256)
def _reach_job(job: Job, ranges: Layout) -> Job:
    return replace(job, kernel="reach", arrays=job.arrays._replace(out=ranges, image_gradient=None))


def is_short(job: Job | PoolJob) -> bool:
    """Whether `run_short` can do it."""
    return job.cost > 0 and work_of(job) < 2 * _LEAST_SHARE


def is_light(job: Job | PoolJob) -> bool:
    """Whether it is short, and not even worth a second thread."""
    return job.cost > 0 and work_of(job) < 2 * _LEAST_OPENMP_SHARE


def run_short(job: Job | PoolJob, addresses: Sequence[int], isa: str, openmp: int, threads: int) -> None:
    """`CpuBackend.run` with the least Python, on OpenMP's threads or on this one."""
    shares = shares_of(job, threads, _LEAST_OPENMP_SHARE)
    if sums := uncleared_sums(job, shares, addresses):
        _native.clear(sums.address, sums.layout.nbytes, openmp, threads)
    _native.run(isa, job.kernel, job.packed, addresses, shares, openmp, threads)


CPU = CpuBackend()
