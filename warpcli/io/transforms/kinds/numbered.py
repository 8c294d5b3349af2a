"""A transform file for each frame, named as in `flow.%04d.flo`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from warpcli.io.sequences import Sequence, span_text
from warpcli.io.transforms.binding.placement import Placement
from warpcli.io.transforms.kinds.base import TransformFile
from warpcli.io.transforms.kinds.series import PerFrame
from warpcli.notes import quietly


@dataclass(frozen=True, eq=False, kw_only=True)
class Numbered(PerFrame):
    sequence: Sequence
    numbers: range  # from the first file's to the last one's
    open_file: Callable[[Path], TransformFile]

    def check(self, place: Placement) -> None:
        used = self._used(place)
        self.sequence.check_unbroken(used)
        source = place.source
        if source and source.numbers and source.frame_metadata and used != source.numbers:
            self.note(f"its files {span_text(used)} are applied to frames {span_text(source.numbers)}, in order.")

    def _used(self, place: Placement) -> range:
        """As many files as frames go together in order. Otherwise, chosen frames take the files of their numbers."""
        source = place.source
        held = f"it has {len(self.numbers)} files, {span_text(self.numbers)}, one for each frame"
        if source is None:
            raise place.error(f"{held}, but there is no series to apply them to. Name one of the files.")
        start = source.start_among(len(self.numbers))
        if start is not None:
            return self.numbers[start : start + source.frame_count]
        chosen = source.numbers
        if chosen and source.all_numbers and chosen[0] in self.numbers and chosen[-1] in self.numbers:
            return chosen
        self.sequence.check_unbroken(self.numbers)
        remedy = " Choose frames with --frames A-B." if chosen else ""
        raise place.error(f"{held}, but {source.path} has {source.frame_count}.{remedy}")

    def frame(self, place: Placement, index: int) -> TransformFile:
        number = self._used(place)[index]
        if number == self.numbers[0]:
            return self.first
        with quietly():  # the first file has given the notes
            file = self.open_file(self.sequence.path(number))
        if (file.kind, file.format, file.convention) != (self.first.kind, self.first.format, self.first.convention):
            raise place.error(f"{file.path.name} is another kind of transform than {self.first.path.name}.")
        file.told.update(self.first.told)
        return file

    def facts(self) -> dict[str, Any]:
        return {"count": len(self.numbers)}

    def looks_like_image(self) -> bool:
        return self.first.looks_like_image()


def read_numbered(sequence: Sequence, open_file: Callable[[Path], TransformFile]) -> Numbered:
    numbers = sequence.span()
    first = open_file(sequence.path(numbers[0]))
    return Numbered(
        sequence.name,
        f"sequence of {first.format}",
        f"files {span_text(numbers)}, the first {first.evidence}",
        first.convention,
        first.candidates,
        first.ndim,
        default=first.default,
        image=first.image,
        held_bytes=2 * first.held_bytes,
        first=first,
        sequence=sequence,
        numbers=numbers,
        open_file=open_file,
    )
