"""Computing tiles of a plan's result within a memory budget."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import prod

import numpy as np

from warpcli.engine.budget import Budget, is_held_whole, source_bytes
from warpcli.engine.plan import Plan
from warpcli.engine.run import Warper
from warpcli.geometry.grid import Pixels, bytes_of
from warpcli.geometry.steps import Chain, Field, Step
from warpcli.geometry.tiles import TILE_POINTS, Box, box_shape, compact, cut, within
from warpcli.io.images.image import Image
from warpcli.io.lazy import BlockCache, Regions
from warpcli.notes import note
from warpcli.ops.chains.coverage import count_unknown, inside
from warpcli.ops.sampling.regions import ByRegion
from warpcli.ops.sampling.source import Source

_ROW = 128  # kernels slow down on shorter rows
_MIDDLE_POINTS = 1 << 19
_LEAST_SHARE_READ = 8  # an input this many times the result's size is not worth loading whole
_WASTEFUL_TIMES, _WASTEFUL_BYTES = 8, 1 << 30  # of decoding, past both of which the user is told


def _chain_by_region(chain: Chain, cache: BlockCache, budget: Budget) -> Chain:
    def by_region(step: Step) -> Step:
        if not isinstance(step, Field):
            return step
        held = is_held_whole(step.values)
        return replace(step, values=step.values[...] if held else ByRegion(Regions(step.values, cache), budget.region))

    return tuple(map(by_region, chain))


def for_preview(plan: Plan, reference: Image | None, memory: int, drawing: int) -> tuple[Plan, Image | None]:
    """The same, with pixels that are read only where they are sampled, leaving `drawing` bytes for the picture."""
    copy = 2 * reference.frame_bytes if reference and not reference.by_region else 0
    budget = Budget.of(plan, memory, TILE_POINTS, 1, drawing + copy, "drawing its preview")
    cache = BlockCache(budget.cache // 4)

    def by_region(image: Image) -> Image:
        return replace(image, frames=lambda: (ByRegion(Regions(each, cache), budget.region) for each in image.frames()))

    chain = _chain_by_region(plan.chain, cache, budget)
    return replace(plan, source=by_region(plan.source), chain=chain), reference and by_region(reference)


class BoundedWarper:
    """Threads may share one. `alone` says that it will compute every tile, so an input that fits is loaded whole."""

    def __init__(self, plan: Plan, budget: Budget, *, alone: bool) -> None:
        self.plan, self._budget = plan, budget
        whole = source_bytes(plan, plan.source.grid.shape)
        worth_it = prod(plan.source.grid.size) <= _LEAST_SHARE_READ * prod(plan.result.grid.size)
        self._loads_whole = alone and worth_it and 2 * whole <= budget.spare
        self._cache = BlockCache(min(budget.cache, budget.spare - self._loads_whole * 2 * whole))
        self._warper = Warper(replace(plan, chain=_chain_by_region(plan.chain, self._cache, budget)))
        self._lock = threading.Lock()
        self._number = -1
        self._frames: Iterator[Pixels] = iter(())
        self._current: tuple[Pixels, Source] | None = None
        self._points, self._told = 0, False

    def _frame(self, number: int) -> tuple[Pixels, Source]:
        with self._lock:
            if self._current is None or number != self._number:
                if number <= self._number or self._current is None:
                    self._frames, self._number = self.plan.source.frames(), -1
                self._current = None
                frame: Pixels = next(islice(self._frames, number - self._number - 1, None))
                by_region = ByRegion(Regions(frame, self._cache), self._budget.region)
                frame = frame[...] if self._loads_whole else by_region
                self._number, self._current = number, (frame, self._warper.source(frame))
            return self._current

    def middle(self) -> np.ndarray:
        """A box at the centre of the input's first frame, to judge it by."""
        shape = self.plan.source.grid.shape
        sides = map(min, compact(shape, _MIDDLE_POINTS, (1,) * len(shape)), shape)
        box = tuple(slice((n - side) // 2, (n + side) // 2) for n, side in zip(shape, sides, strict=True))
        values = self._frame(0)[0][box]
        self._cache.decoded = 0  # that was for no tile
        return values

    def _pieces(self, box: Box) -> Iterator[Box]:
        row = 1 if self.plan.sampling.mode == "bspline" else _ROW  # a cube needs the fewest coefficients around it
        return cut(box, compact(box_shape(box), self._budget.piece, (*[1] * (len(box) - 1), row)))

    def result(self, frame: int, box: Box) -> tuple[np.ndarray, int]:
        """A box of the result, and how many of its pixels have no known position."""
        plan, (_, source) = self.plan, self._frame(frame)
        pixels, unknown = np.empty((*box_shape(box), plan.result.channels), plan.result.dtype), 0
        for piece in self._pieces(box):
            positions = self._warper.compute(source, piece, frame, pixels[within(piece, box)])
            if frame == 0 or self._warper.moves:
                unknown += count_unknown(plan.backend, positions)
        self._watch_decoding(box)
        return pixels, unknown

    def _watch_decoding(self, box: Box) -> None:
        """Only the run shows whether the chunks that a tile needs fit the cache: planes do, until they are tilted."""
        plan = self.plan
        once = plan.source.frame_bytes + sum(bytes_of(step.values) for step in plan.chain if isinstance(step, Field))
        with self._lock:
            self._points += prod(box_shape(box))
            expected = once * self._points / prod(plan.result.grid.size)
            if not self._told and self._cache.decoded > max(_WASTEFUL_TIMES * expected, _WASTEFUL_BYTES):
                self._told = True
                note(
                    f"{plan.output}: the same chunks are being decoded many times over. It would be faster with more "
                    "--memory, or from chunks of a few MiB that are near to cubes."
                )

    def mask(self, box: Box) -> np.ndarray:
        """Which pixels of a box have a known position inside the input, in every frame."""
        plan, found = self.plan, np.ones(box_shape(box), bool)
        for frame in range(plan.source.frame_count if self._warper.moves else 1):
            for piece in self._pieces(box):
                positions = self._warper.positions(piece, frame)
                found[within(piece, box)] &= inside(plan.backend, positions, plan.source.grid, plan.sampling)
        return found
