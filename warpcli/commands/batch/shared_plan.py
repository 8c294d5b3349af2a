"""Planning a small job takes longer than doing it. So inputs with equal headers share a plan, as frames do."""

import os
from collections.abc import Hashable
from itertools import count
from math import prod
from pathlib import Path

import numpy as np

from warpcli.caching import cached_property
from warpcli.engine.budget import Budget
from warpcli.engine.plan import Plan
from warpcli.engine.warper import Warper
from warpcli.geometry.grid import Pixels
from warpcli.geometry.steps import varies
from warpcli.geometry.tiles import TILE_POINTS, whole
from warpcli.io.commit import is_write_protected
from warpcli.io.files import Outputs
from warpcli.io.images.image import Image
from warpcli.io.images.save import write_file
from warpcli.io.stamps import Stamps
from warpcli.ops.chains.cache import PositionCache
from warpcli.records import replace


def can_share(plan: Plan, opened: Image) -> bool:
    """Return whether a plan is for one small picture, and follows from the header of its `opened` input alone."""
    is_small = max(prod(opened.grid.size), prod(plan.result.grid.size)) <= TILE_POINTS
    is_one_picture = opened.frame_count == 1 and not (opened.numbers or opened.storage.companions)
    # It is not if its decoder reduces it, if it has overscan, or if line art becomes grey.
    is_read_as_opened = plan.source.grid is opened.grid and plan.source.dtype == opened.dtype
    is_particular = plan.has_found_fill or opened.name == plan.transforms.reference_path
    return is_small and is_one_picture and is_read_as_opened and not (is_particular or varies(plan.chain))


class SharedPlan:
    """Does the job of a plan for other inputs, on one thread. `stamps` are of the chain's files as they were read."""

    def __init__(self, plan: Plan, opened: Image, stamps: Stamps, cache: PositionCache | None) -> None:
        self._plan = plan
        self._header = _header(opened)
        self._stamps = stamps
        self._cache = cache
        self._coming: list[Pixels] = []
        self._count = 0

    def write(self, input: Path, output: Path, locked_name: Path | None) -> bool:
        """Warp an input, and return True. Return False, with nothing written, if it needs a plan of its own."""
        plan = self._plan
        if is_write_protected(output) or os.path.isdir(output):  # noqa: PTH112 (Path raises on a long name)
            return False
        with Outputs([input], locked_name) as outputs:
            outputs.inputs.include(self._stamps)
            source = plan.transforms.open_input(input)
            if _header(source) != self._header:
                return False
            pixels = self._warped(next(plan.checked(source).frames()))
            write_file(replace(plan.result.placed(name=input), frames=lambda: iter([pixels])), output, outputs)
        return True

    def _warped(self, frame: Pixels) -> np.ndarray:
        result = self._plan.result
        pixels = np.empty((*result.grid.shape, result.channels), result.dtype)
        self._coming.append(frame)
        self._warper.fill(self._count, whole(result.grid.shape), pixels)
        self._count += 1
        return pixels

    @cached_property
    def _warper(self) -> Warper:
        coming = self._coming  # holding `self` would make a cycle, and keep the fields in memory
        endless = replace(self._plan.source, frames=lambda: (coming.pop() for _ in count()))
        return Warper(replace(self._plan, source=endless), Budget.unbounded(), self._cache)


def _header(image: Image) -> Hashable:
    """Return all that a file says besides its name and pixels. Any field that is not named here counts."""
    header = (
        image.grid.key,
        type(image.frames),
        type(image.metadata),
        *vars(image.metadata).values(),
        *_fields(image, but=("space", "storage", "frames")),
        *_fields(image.space, but=("name", "grid", "metadata")),
        *_fields(image.storage, but=("decoding_bytes",)),
    )
    try:
        hash(header)
    except TypeError:  # it holds an array, such as a palette, and so equals no other
        return object()
    return header


def _fields(part: object, but: tuple[str, ...]) -> list[object]:
    return [value for name, value in vars(part).items() if name not in but]
