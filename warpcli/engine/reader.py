"""The pixels of the input and of the fields, as a budget allows them to be held: whole, or region by region."""

import threading
from collections.abc import Iterator
from math import prod

from warpcli.engine.budget import Budget, is_held_whole, source_bytes
from warpcli.engine.plan import Plan
from warpcli.geometry.grid import Pixels, bytes_of
from warpcli.geometry.steps import Chain, arrays_of
from warpcli.io.files import memory_limit
from warpcli.io.lazy import BlockCache, Regions, is_in_memory, whole_frames
from warpcli.limits import limits
from warpcli.notes import note
from warpcli.ops.sampling.regions import ByRegion
from warpcli.remedies import spelled

_SHARE_READ_AHEAD = 8  # the spare memory is so many times what frames that are still to come may take
_WASTEFUL_TIMES = 8  # past this many times the needed decoding,
_WASTEFUL_BYTES = 1 << 30  # and this many bytes, the user is told


class Reader:
    """`alone` says that its warper will compute every tile, so an input that fits is loaded whole."""

    def __init__(self, plan: Plan, budget: Budget, *, alone: bool) -> None:
        self._plan = plan
        self._budget = budget
        whole = 2 * source_bytes(plan, plan.source.grid.shape)
        worth_it = prod(plan.source.grid.size) <= limits().least_share_read * prod(plan.result.grid.size)
        self._loads_whole = alone and ((worth_it and whole <= budget.spare) or not budget.is_bounded)
        spare = budget.spare if budget.is_bounded else memory_limit()
        self._ahead = 0  # bytes of frames that are still to come
        if self._loads_whole:
            spare = max(spare - whole, 0)
            self._ahead = spare // _SHARE_READ_AHEAD
        self._cache = BlockCache(min(budget.cache, spare - self._ahead))
        self._lock = threading.Lock()
        self._points = 0
        self._told = False

    def chain(self) -> Chain:
        if not self._budget.is_bounded:
            return self._plan.chain
        return tuple(step.with_arrays(self._field) for step in self._plan.chain)

    def frames(self) -> Iterator[Pixels]:
        frames = self._plan.source.frames()
        if not self._loads_whole:
            return map(self.by_region, frames)
        return whole_frames(frames, self._ahead)

    def by_region(self, pixels: Pixels) -> Pixels:
        return ByRegion(Regions(pixels, self._cache), self._budget.region) if self._budget.is_bounded else pixels

    def _field(self, values: Pixels) -> Pixels:
        if is_in_memory(values):
            return values
        # A copy, as the mapped pages of each frame's field would stay in the process.
        return Regions(values, self._cache)[...] if is_held_whole(values) else self.by_region(values)

    def count_computed(self, points: int) -> None:
        """Note chunks that are decoded over and over. Only the run shows that: planes fit until they are tilted."""
        plan = self._plan
        once = plan.source.frame_bytes + sum(map(bytes_of, arrays_of(plan.chain)))
        with self._lock:
            self._points += points
            expected = once * self._points / prod(plan.result.grid.size)
            if not self._told and self._cache.decoded > max(_WASTEFUL_TIMES * expected, _WASTEFUL_BYTES):
                self._told = True
                note(
                    f"{plan.name}: the same chunks are being decoded many times over. It would be faster with more "
                    f"{spelled('memory')}, or from chunks of a few MiB that are near to cubes."
                )
