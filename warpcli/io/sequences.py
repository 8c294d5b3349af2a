"""Names such as `plate.%04d.exr` and `plate.####.exr`, which stand for one file for each frame."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from warpcli.errors import WarpError

# A word such as "100%done" or "take#2" is no placeholder.
SEQUENCE_NAME = r"(?P<before>.*)(?:%(?:0(?P<digits>[1-9]))?d|(?<!#)(?P<signs>##+))(?![^\W_]|#)(?P<after>.*)"


@dataclass(frozen=True)
class Sequence:
    name: Path  # as the user wrote it
    before: str
    digits: int  # at least
    after: str

    @classmethod
    def named(cls, path: Path) -> "Sequence | None":
        """None if the name has no placeholder, or if a file really has that name."""
        if "%" not in path.name and "#" not in path.name:  # as for nearly every file
            return None
        match = re.fullmatch(SEQUENCE_NAME, path.name)
        if match is None or os.path.lexists(path):
            return None
        digits = len(match["signs"]) if match["signs"] else int(match["digits"] or 1)
        return cls(path, match["before"], digits, match["after"])

    def path(self, number: int) -> Path:
        return self.name.with_name(f"{self.before}{number:0{self.digits}d}{self.after}")

    def number_of(self, name: str) -> int | None:
        """The frame that has this file name, if one has."""
        digits = name.removeprefix(self.before).removesuffix(self.after)
        return int(digits) if digits.isdecimal() and self.path(int(digits)).name == name else None

    def found(self) -> list[int]:
        """The numbers of the files that exist, in order."""
        with suppress(OSError), os.scandir(self.name.parent) as entries:
            numbers = (self.number_of(entry.name) for entry in entries)
            return sorted(number for number in numbers if number is not None)
        return []

    def span(self) -> range:
        """From the first number that exists to the last."""
        numbers = self.found()
        if not numbers:
            raise WarpError(f"{self.name}: no file has a name of this form, such as {self.path(1).name}.")
        return range(numbers[0], numbers[-1] + 1)

    def check_unbroken(self, numbers: range) -> None:
        found = set(self.found())
        if (missing := next((number for number in numbers if number not in found), None)) is not None:
            raise WarpError(
                f"{self.name}: {self.path(missing).name} is missing from frames {span_text(numbers)}. "
                "Restore it, or choose a part without a gap with --frames A-B."
            )


def sequence_files(path: Path) -> list[Path]:
    """The files that exist of the sequence that `path` names, if it names one."""
    sequence = Sequence.named(path)
    return [sequence.path(number) for number in sequence.found()] if sequence else []


def chosen_frames(path: Path, every: range, wanted: range | None) -> range:
    if wanted is not None and not (wanted[0] in every and wanted[-1] in every):
        raise WarpError(f"{path}: it has frames {span_text(every)}, so it does not have all of {span_text(wanted)}.")
    return wanted or every


def span_text(numbers: range) -> str:
    return f"{numbers[0]}-{numbers[-1]}"
