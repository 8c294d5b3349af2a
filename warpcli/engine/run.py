"""Carry out a plan: tile by tile on the thread pool, and frame by frame through the writer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from warpcli.engine.labels import looks_like_labels
from warpcli.engine.plan import Plan
from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels, size_text
from warpcli.geometry.steps import Field, for_frame
from warpcli.geometry.tiles import Box, tiles
from warpcli.io.files import Outputs, memory_limit, suffix
from warpcli.io.images import write_image
from warpcli.io.stores import STORE_SUFFIXES
from warpcli.notes import note
from warpcli.ops.chains.coverage import count_unknown, inside
from warpcli.ops.chains.route import Route
from warpcli.ops.sampling.alpha import WeightedSpline
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.source import Source, held_bytes
from warpcli.options.sampling import COPYING_MODES
from warpcli.progress import Progress
from warpcli.threads import parallel_map

# A mask in one of these formats is multiplied with data, so it holds 1. In any other it is looked at, and holds 255.
_ARRAY_SUFFIXES = (".nii", ".nii.gz", ".hdr", ".img", ".mgz", ".mgh", ".npy", *STORE_SUFFIXES)


class Warper:
    """Computes any box of any frame of a plan's result. Threads may share one."""

    def __init__(self, plan: Plan, *, keep_positions: bool = False) -> None:
        self.plan = plan
        first = next((i for i, step in enumerate(plan.chain) if step.varies), len(plan.chain))
        shared, self._per_frame = plan.chain[:first], plan.chain[first:]
        self._shared = Route.from_grid(plan.backend, plan.result.grid).through(shared)
        self._latest = 0, self._frame_route(0)

    @property
    def moves(self) -> bool:
        """Whether positions differ from frame to frame."""
        return bool(self._per_frame)

    def source(self, frame: Pixels) -> Source:
        if self.plan.sampling.alpha_weighted and self.plan.sampling.mode == "bspline":
            return WeightedSpline(self.plan.backend, frame, self.plan.sampling)
        return Source(self.plan.backend, frame, self.plan.sampling, self.plan.result.dtype)

    def positions(self, box: Box, frame: int = 0) -> Positions:
        """Where a box of the output samples the input, in the input's pixels."""
        number, route = self._latest
        if self.moves and number != frame:
            self._latest = _, route = frame, self._frame_route(frame)
        return route.follow(self._shared.tile(box))

    def compute(self, source: Source, box: Box, frame: int, pixels: np.ndarray) -> Positions:
        """Fill `pixels` with this box of this frame, and tell where they came from."""
        positions = self.positions(box, frame)
        source.sample_into(positions, pixels)
        return positions

    def _frame_route(self, frame: int) -> Route:
        return self._shared.onward().through(for_frame(self._per_frame, frame)).into(self.plan.source.grid)


class _Frames:
    """The result's frames, computed as the writer asks for them, and what their positions show."""

    def __init__(self, plan: Plan) -> None:
        grid, count = plan.result.grid, plan.source.frame_count
        self.plan, self.warper, self.boxes = plan, Warper(plan, keep_positions=count > 1), tiles(grid.shape)
        self.progress = Progress(count * len(self.boxes), "tile", plan.output.name)
        self.mask = np.ones(grid.shape, np.uint8) if plan.mask else None  # in a series: inside in every frame
        self.unknown = 0  # in the frame that has most

    def __call__(self) -> Iterator[np.ndarray]:
        for number, frame in enumerate(self.plan.source.frames()):
            if number == 0:
                hint_at_labels(self.plan, frame)
            yield self._warp(number, frame)

    def _warp(self, number: int, frame: Pixels) -> np.ndarray:
        result = self.plan.result
        pixels = np.empty((*result.grid.shape, result.channels), result.dtype)
        counts = parallel_map(partial(self._tile, self.warper.source(frame), number, pixels), self.boxes)
        self.unknown = max(self.unknown, sum(counts))
        return pixels

    def _tile(self, source: Source, number: int, pixels: np.ndarray, box: Box) -> int:
        plan, positions = self.plan, self.warper.compute(source, box, number, pixels[box])
        self.progress.advance()
        if number > 0 and not self.warper.moves:
            return 0
        if self.mask is not None:
            self.mask[box] &= inside(plan.backend, positions, plan.source.grid, plan.sampling)
        return count_unknown(plan.backend, positions)


def run_plan(plan: Plan, outputs: Outputs, memory: int | None = None, scheduler: str | None = None) -> int:
    """Write the result and its mask among `outputs`. Returns how many output pixels have no known position."""
    try:
        if memory is None and scheduler is None and not _is_for_tiles(plan):
            unknown = _run_in_memory(plan, outputs)
        else:
            from warpcli.engine.tiled import run_in_tiles

            unknown = run_in_tiles(plan, outputs, memory, scheduler)
    except MemoryError as error:
        raise _too_large(plan) from error
    plan.backend.trim()
    if unknown:
        total = prod(plan.result.grid.size)
        note(f"{plan.output}: {unknown} of {total} pixels have an unknown position, and hold the fill.")
    return unknown


def _is_for_tiles(plan: Plan) -> bool:
    """Whether the result is a store, or the job would fill half the machine and need not."""
    source, written = plan.source, suffix(plan.output)
    if written in STORE_SUFFIXES:
        return True
    fields = [step.values for step in plan.chain if isinstance(step, Field)]
    held = held_bytes((*source.grid.shape, source.channels), source.dtype, plan.sampling, plan.result.dtype)
    held += plan.result.frame_bytes + sum(prod(values.shape) * values.dtype.itemsize for values in fields)
    chunked = any(hasattr(values, "chunks") for values in fields)  # thin tiles would decode each chunk many times
    crowded = source.by_region and held > memory_limit() // 2
    return (chunked or crowded) and written in (*_ARRAY_SUFFIXES, ".tif", ".tiff", ".btf")


def _run_in_memory(plan: Plan, outputs: Outputs) -> int:
    if plan.result.frame_bytes > memory_limit():
        raise _too_large(plan)
    frames = _Frames(plan)
    with frames.progress:
        write_image(replace(plan.result, frames=frames), plan.output, outputs)
    if plan.mask and frames.mask is not None:
        mask = frames.mask[..., None] * mask_value(plan)
        write_image(replace(plan.mask_image, frames=lambda: iter([mask])), plan.mask, outputs)
    return frames.unknown


def mask_value(plan: Plan) -> np.uint8:
    return np.uint8(1 if plan.mask and suffix(plan.mask) in _ARRAY_SUFFIXES else 255)


def hint_at_labels(plan: Plan, frame: Pixels) -> None:
    if plan.sampling.mode not in COPYING_MODES and looks_like_labels(frame):
        note(
            f"{plan.source.path}: this looks like a label map, and {plan.sampling.mode} interpolation blends labels. "
            "To keep them, use --mode label or --mode nearest."
        )


def _too_large(plan: Plan) -> WarpError:
    return WarpError(
        f"{plan.output}: there is not enough memory for a result of {size_text(plan.result.grid.size)} pixels "
        f"({plan.result.frame_bytes / 2**30:.1f} GiB). Give a smaller --reference."
    )
