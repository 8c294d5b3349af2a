"""Transforms that have another file, or another part of one, for each frame of the input."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from warpcli.errors import WarpError
from warpcli.geometry.grid import bytes_of
from warpcli.geometry.steps import Chain, Step
from warpcli.io.images.image import Image
from warpcli.io.transforms.binding.placement import Placement
from warpcli.io.transforms.kinds.base import ONE_FRAME, BoundFile, TransformFile


@dataclass(frozen=True, eq=False, kw_only=True)
class PerFrame(TransformFile):
    first: TransformFile  # that of the first frame, which stands for all until they are needed
    kind = "series"

    @abstractmethod
    def check(self, place: Placement) -> None:
        """Refuse an input for whose frames it does not have one transform each."""

    @abstractmethod
    def frame(self, place: Placement, index: int) -> TransformFile:
        """The transform of the input's frame, counted from 0."""

    def bind(self, place: Placement) -> BoundFile:
        self.check(place)
        first = self.frame(place, 0).bind(place)
        return replace(first, steps=varying(_Frames(self, place, first).steps))

    def modifiers(self, convention: str | None) -> set[str]:
        return self.first.modifiers(convention) | set(self.heeded)

    def usual_convention(self, image: Image | None) -> str | None:
        return self.first.usual_convention(image)

    @property
    def needs_grid(self) -> bool:
        return self.first.needs_grid


@dataclass(frozen=True, eq=False, kw_only=True)
class Stacked(PerFrame):
    """One file that holds a field for each frame."""

    files: Sequence[TransformFile]
    whole: TransformFile | None = None  # the same array as one 3D field, if its shape allows that too

    def check(self, place: Placement) -> None:
        if place.source is None:
            raise self._count_error(place, "there is no series to apply them to")
        if place.source.start_among(len(self.files)) is None:
            raise self._count_error(place, f"{place.source.path} has {place.frame_count}")

    def frame(self, place: Placement, index: int) -> TransformFile:
        start = place.source.start_among(len(self.files)) if place.source else 0
        return self.files[(start or 0) + index]

    def _count_error(self, place: Placement, found: str) -> WarpError:
        return place.error(f"it holds {len(self.files)} fields, one for each frame, but {found}. {ONE_FRAME}")

    def bind(self, place: Placement) -> BoundFile:
        if self.whole and place.image and place.image.grid.ndim == 3:
            return self.whole.bind(place)
        return super().bind(place)

    def each_frame(self) -> Sequence[TransformFile]:
        return self.files

    def facts(self) -> dict[str, Any]:
        return {"count": len(self.files)}

    def looks_like_image(self) -> bool:
        return self.first.looks_like_image()


def varying(steps_of: Callable[[int], Chain]) -> Chain:
    """The chain that is `steps_of(frame)` in each frame."""
    return tuple(_FrameStep(steps_of, index, step) for index, step in enumerate(steps_of(0)))


@dataclass(frozen=True, eq=False)
class _Frames:
    file: PerFrame
    place: Placement
    first: BoundFile
    latest: dict[int, Chain] = field(default_factory=dict)  # each tile of a frame asks again

    def steps(self, frame: int) -> Chain:
        if frame == 0:
            return self.first.steps
        if steps := self.latest.get(frame):
            return steps
        self.latest.clear()
        file = self.file.frame(self.place, frame)
        bound = file.bind(self.place)
        same_grid = not (bound.grid and self.first.grid) or bound.grid.matches(self.first.grid)
        if len(bound.steps) != len(self.first.steps) or not same_grid:
            raise self.place.error(f"{file.path.name} has another size or kind than the first frame's transform.")
        self.latest[frame] = bound.steps
        return bound.steps


@dataclass(frozen=True, eq=False)
class _FrameStep(Step):
    steps_of: Callable[[int], Chain]
    index: int  # among a frame's steps
    example: Step  # the first frame's, after `changes`
    changes: tuple[Callable[[Step], Step], ...] = ()
    varies = True

    @property
    def kind(self) -> str:
        return self.example.kind

    @property
    def point_bytes(self) -> int:
        return self.example.point_bytes

    @property
    def nbytes(self) -> int:
        return 2 * (self.example.nbytes + sum(map(bytes_of, self.example.arrays)))  # the first frame's and the latest

    def inverse(self) -> Step:
        return self._changed(lambda step: step.inverse())

    def flipped(self) -> Step:
        return self._changed(lambda step: step.flipped())

    def _changed(self, change: Callable[[Step], Step]) -> Step:
        return replace(self, example=change(self.example), changes=(*self.changes, change))

    def for_frame(self, frame: int) -> Step:
        step = self.steps_of(frame)[self.index]
        for change in self.changes:
            step = change(step)
        return step
