"""Transforms that have another file, or another part of one, for each frame of the input."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any, Self

from warpcli.geometry.grid import Pixels
from warpcli.geometry.steps import Chain, Step
from warpcli.records import field, record, replace
from warpcli.space import Space
from warpcli.transforms.content import BoundFile, TransformFile
from warpcli.transforms.pairing import paired
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec


@record(kw_only=True)
class PerFrame(TransformFile):
    first: TransformFile  # that of the first frame, which stands for all until they are needed
    kind = "series"

    @abstractmethod
    def indices(self, place: Placement) -> list[int]:
        """Return which of `each_frame` every frame of the input takes, or refuse an input that they do not fit."""

    def bind(self, place: Placement) -> BoundFile:
        indices = self.indices(place)
        first = self.each_frame()[indices[0]].bind(place)
        return replace(first, steps=varying(_StepsByFrame(self.each_frame(), indices, place, first).steps))

    def modifiers(self, convention: str | None) -> set[str]:
        return self.first.modifiers(convention) | {"lag", *self.used_modifiers}

    def usual_convention(self, image: Space | None) -> str | None:
        return self.first.usual_convention(image)

    def facts(self) -> dict[str, Any]:
        return {"count": len(self.each_frame())}

    def looks_like_image(self, channels: int) -> bool:
        return self.first.looks_like_image(channels)

    def frames_result(self, spec: TransformSpec, size: tuple[int, ...]) -> bool:
        return self.first.frames_result(spec, size)

    @property
    def field_shapes(self) -> tuple[tuple[int, ...], ...]:
        return self.first.field_shapes

    @property
    def needs_grid(self) -> bool:
        return self.first.needs_grid


@record(kw_only=True)
class Stacked(PerFrame):
    """One file that holds a field for each frame."""

    files: Sequence[TransformFile]
    whole: TransformFile | None = None  # the same array as one 3D field, if its shape allows that too

    def indices(self, place: Placement) -> list[int]:
        return paired(place, len(self.files), f"it holds {len(self.files)} fields")

    def bind(self, place: Placement) -> BoundFile:
        if self.whole and place.image and place.image.grid.ndim == 3:
            return self.whole.bind(place)
        return super().bind(place)

    def each_frame(self) -> Sequence[TransformFile]:
        return self.files


@record(eq=True)
class MadeOnDemand(Sequence[TransformFile]):
    """The transforms of many frames, of which none is read until it is asked for, and none is kept."""

    length: int
    make: Callable[[int], TransformFile]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Any) -> Any:
        return self.make(range(self.length)[index])


def varying(steps_of: Callable[[int], Chain]) -> Chain:
    """Return the chain that is `steps_of(frame)` in each frame."""
    return tuple(_FrameStep(steps_of, index, step) for index, step in enumerate(steps_of(0)))


@record
class _StepsByFrame:
    files: Sequence[TransformFile]
    indices: list[int]
    place: Placement
    first: BoundFile
    latest: dict[int, Chain] = field(default_factory=dict)  # each tile of a frame asks again

    def steps(self, frame: int) -> Chain:
        index = self.indices[frame]
        if index == self.indices[0]:
            return self.first.steps
        if steps := self.latest.get(index):
            return steps
        self.latest.clear()
        file = self.files[index]
        bound = file.bind(self.place)
        same_grid = not (bound.grid and self.first.grid) or bound.grid.matches(self.first.grid)
        if len(bound.steps) != len(self.first.steps) or not same_grid:
            raise self.place.error(f"{Path(file.name).name} has another size or kind than the first frame's transform.")
        self.latest[index] = bound.steps
        return bound.steps


@record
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
        return 2 * self.example.nbytes  # the first frame's and the latest

    @property
    def arrays(self) -> tuple[Pixels, ...]:
        return 2 * self.example.arrays

    def with_arrays(self, change: Callable[[Pixels], Pixels]) -> Self:
        return self._changed(methodcaller("with_arrays", change))

    def inverse(self) -> Step:
        return self._changed(methodcaller("inverse"))

    def flipped(self) -> Step:
        return self._changed(methodcaller("flipped"))

    def _changed(self, change: Callable[[Step], Step]) -> Self:
        return replace(self, example=change(self.example), changes=(*self.changes, change))

    def for_frame(self, frame: int) -> Step:
        step = self.steps_of(frame)[self.index]
        for change in self.changes:
            step = change(step)
        return step
