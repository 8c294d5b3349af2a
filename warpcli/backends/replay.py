"""Working out a small call's kernels takes ten times as long as running them, so it is done once for each layout."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, NamedTuple, cast

from warpcli.backends.buffers import ITEMSIZES, Buffer, Layout
from warpcli.backends.cpu import CpuBackend, instruction_set, is_light, is_short, run_short
from warpcli.backends.interface import Backend
from warpcli.backends.jobs import Job
from warpcli.backends.pool_jobs import PoolJob

_KEPT = 256

Place = tuple[int, int]  # which of the call's arrays, and how many bytes past its first element
Step = tuple[Job | PoolJob | Layout, list[Place | None]]  # a job to run or a layout to clear, and its arrays
Addresses = Callable[[Sequence[int]], Sequence[int]]  # a step's, from where the call's arrays start
ShortStep = tuple[Job | PoolJob, Addresses]


class Script(NamedTuple):
    """All that a call asked of its backend."""

    steps: list[Step]
    short_steps: list[ShortStep]  # the same, if all are short jobs for the CPU
    is_light: bool  # and none is worth a second thread
    results: Any  # whatever the caller needs to allocate them again

    def replay(self, backend: Backend, starts: Sequence[int]) -> None:
        """On arrays at these addresses, laid out like those that it was recorded on."""
        for step, places in self.steps:
            addresses = [starts[place[0]] + place[1] if place else 0 for place in places]
            if isinstance(step, Layout):
                backend.clear(Buffer(addresses[0], step, None))
            else:
                backend.run(step, addresses)

    def replay_short(self, starts: Sequence[int], openmp: int, threads: int) -> None:
        """The same for `short_steps`, where setting up a backend would be much of the time."""
        isa = instruction_set()
        for job, addresses_from in self.short_steps:
            run_short(job, addresses_from(starts), isa, openmp, threads)


class Scripts(dict[Hashable, Script]):
    """Each key holds everything about a call but its arrays' addresses and values."""

    @contextmanager
    def recording(self, key: Hashable, backend: Backend, starts: Sequence[int], results: Any) -> Iterator[Backend]:
        """A backend to make the call on. It is kept unless its arrays coincide, or it used any other memory."""
        recorder = _Recorder(backend, starts)
        yield cast(Backend, recorder)
        if recorder.complete and len(set(starts)) == len(starts):
            if len(self) >= _KEPT:
                self.clear()
            short_steps = _short_steps(recorder.steps) if isinstance(backend, CpuBackend) else []
            light = bool(short_steps) and all(is_light(job) for job, _ in short_steps)
            self[key] = Script(recorder.steps, short_steps, light, results)


def _short_steps(steps: list[Step]) -> list[ShortStep]:
    short_steps = []
    for step, places in steps:
        if isinstance(step, Layout) or not is_short(step):
            return []
        count = max(index for index, place in enumerate(places) if place) + 1
        # A kernel knows an absent array by its type, so any address will do.
        short_steps.append((step, _addresses([place or (0, 0) for place in places[:count]])))
    return short_steps


def _addresses(places: list[Place]) -> Addresses:
    arrays, skips = zip(*places, strict=True)
    if any(skips):
        return lambda starts: [starts[array] + skip for array, skip in places]
    if len(arrays) == 1:
        return itemgetter(slice(arrays[0], arrays[0] + 1))
    return itemgetter(*arrays)


class _Recorder:
    def __init__(self, backend: Backend, starts: Sequence[int]) -> None:
        self._backend = backend
        self._starts = starts
        self.steps: list[Step] = []
        self.complete = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def clear(self, buffer: Buffer) -> None:
        self.steps.append((buffer.layout, [self._place(buffer.address, buffer.layout)]))
        self._backend.clear(buffer)

    def run(self, job: Job | PoolJob, addresses: Sequence[int]) -> None:
        arrays = zip(addresses, job.arrays, strict=False)
        self.steps.append((job, [layout and self._place(address, layout) for address, layout in arrays]))
        self._backend.run(job, addresses)

    def _place(self, address: int, layout: Layout) -> Place | None:
        """A kernel is given an array's first channel, or its last if it reads them backwards."""
        back = (1 - layout.shape[1]) * layout.strides[1] * ITEMSIZES[layout.dtype]
        places = {(self._starts.index(address - skip), skip) for skip in (0, back) if address - skip in self._starts}
        self.complete &= len(places) == 1
        return next(iter(places), None)
