"""The CPU backend: chooses an instruction set and shares each job out among threads."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from warpcli import _native
from warpcli.backends import shares
from warpcli.backends.buffers import Buffer, is_addressable, layout_of
from warpcli.backends.interface import Launchable
from warpcli.backends.jobs import Job, Recipe
from warpcli.errors import WarpError
from warpcli.threads import check_interrupt, thread_count

_LEAST_SHARED_WORK = 2 * shares.LEAST_SHARE
_LEAST_SHARED_CLEAR = 1 << 20  # bytes
_LEAST_COST_TO_REACH = 1 << 21  # of a scatter by slabs, for which it pays to find the blocks that reach each slab
_LARGEST_FUSED_SLICE = 1 << 16  # bytes


def _default_instruction_set() -> str:
    supported = _native.instruction_sets()
    name = os.environ.get("WARP_ISA", "").lower() or supported[-1]
    if name not in supported:
        raise WarpError(f"WARP_ISA is {name!r}, but this processor offers only: {', '.join(supported)}.")
    return name


_DEFAULT_SET = _default_instruction_set()
_chosen_set = ContextVar("instruction_set", default=_DEFAULT_SET)
# Returns the fastest that this processor has, unless `using_instruction_set` or else WARP_ISA names another.
instruction_set = _chosen_set.get


@contextmanager
def using_instruction_set(name: str | None) -> Iterator[None]:
    """Choose one for calls that cannot be handed a `CpuBackend`, such as torch's. None changes nothing."""
    token = _chosen_set.set(name or _chosen_set.get())
    try:
        yield
    finally:
        _chosen_set.reset(token)


class CpuBackend:
    name = "cpu"

    def __init__(self, isa: str | None = None) -> None:
        """Run each job on `isa`, or else on the `instruction_set` of its moment."""
        self._isa = isa

    @property
    def isa(self) -> str:
        return self._isa or instruction_set()

    def fuses_gradients(self, shape: tuple[int, ...], itemsize: int) -> bool:
        """Return False if the cache would then lose each slice of a volume before the next points read it again."""
        return len(shape) < 5 or shape[1] * shape[3] * shape[4] * itemsize <= _LARGEST_FUSED_SLICE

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

    def workers(self) -> tuple[int, int]:
        """Return the address of a `Team` (kernels/cpu/turns.h), or 0 for the kernels' own, and its size."""
        return 0, thread_count()

    def prepare_results(self, job: Job) -> None:
        """Prepare the memory of a large job that is launched. NumPy's needs nothing."""

    def clear(self, buffer: Buffer) -> None:
        self._clear(buffer.address, buffer.layout.nbytes)

    def run(self, job: Launchable) -> None:
        isa = self._isa or instruction_set()
        if isinstance(job, Job):
            if not job.run_if_below(_LEAST_SHARED_WORK, isa):
                self._share_out(job, isa)
        elif job.cost:
            team, threads = self.workers()
            _native.run(isa, job.kernel, job.packed, job.shares(threads), team, threads, _check_for(job.cost))

    def launch(self, recipe: Recipe, mapping: _native.PackedMapping, arrays: tuple) -> None:
        isa = self._isa or instruction_set()
        if job := _native.launch_if_below(recipe, mapping, arrays, _LEAST_SHARED_WORK, isa):
            self.prepare_results(job)
            self._share_out(job, isa)

    def reach(self, job: Job, axes: shares.Range) -> np.ndarray:
        """Return, for each block of the job's points and each of `axes`, the range of the image that it reads."""
        team, threads = self.workers()
        ranges = np.empty((job.block_count, axes[1] - axes[0], 2), np.int64)
        if ranges.size:
            parts = shares.block_shares(job.block_count, axes, shares.part_count(job.cost, threads), threads)
            packed = job.packed_for_reach(_native.address_of(ranges))
            _native.run(self.isa, "reach", packed, parts, team, threads, _check_for(job.cost))
        return ranges

    def _share_out(self, job: Job, isa: str) -> None:
        if sums := job.sums:
            return self._scatter(job, isa, *sums)
        team, threads = self.workers()
        cost = job.cost
        parts = shares.block_shares(job.block_count, (0, job.channels), shares.part_count(cost, threads), threads)
        _native.run(isa, job.kernel, job.packed, parts, team, threads, _check_for(cost))

    def _scatter(self, job: Job, isa: str, address: int, size: int, each_image: int) -> None:
        work = job.work
        if not job.cost:
            return self._clear(address, size)
        team, threads = self.workers()
        sizes, _ = job.image_layout
        parts = shares.scatter_shares(job.block_count, sizes, each_image, shares.part_count(work, threads), threads)
        if not shares.clears_its_images(parts[0]):
            self._clear(address, size)
        if job.cost >= _LEAST_COST_TO_REACH and shares.has_slab(parts[0]):
            ndim = len(job.recipe.sampling.padding)
            ranges = self.reach(job, (ndim - 1, ndim))
            parts = [(*part, _native.address_of(ranges)) for part in parts]
        _native.run(isa, job.kernel, job.packed, parts, team, threads, _check_for(work))

    def _clear(self, address: int, size: int) -> None:
        team, threads = self.workers()
        _native.clear(address, size, team, threads if size >= _LEAST_SHARED_CLEAR else 1)


def _check_for(cost: int) -> Callable[[], None] | None:
    """Return what lets Ctrl-C end a long job between its shares."""
    return check_interrupt if cost > shares.LARGEST_SHARE else None


CPU = CpuBackend()
