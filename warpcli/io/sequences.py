"""Names such as `plate.%04d.exr` and `plate.####.exr`, which stand for one file for each frame."""

import os
import re
from contextlib import suppress
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.identities import answers_to
from warpcli.records import record, replace
from warpcli.remedies import Remedy

# A word such as "100%done" or "take#2" is no placeholder.
SEQUENCE_NAME = r"(?P<before>.*)(?:%(?:0(?P<digits>[1-9]))?d|(?<!#)(?P<signs>##+))(?![^\W_]|#)(?P<after>.*)"


@record(eq=True)
class Sequence:
    name: Path  # as the user wrote it
    before: str
    digits: int  # at least
    after: str

    @classmethod
    def named(cls, path: Path) -> "Sequence | None":
        """Return the sequence that a name stands for: none if it has no placeholder, or a file really has it."""
        sequence = cls.spelt(path)
        return None if sequence is None or os.path.lexists(path) else sequence

    @classmethod
    def spelt(cls, path: Path) -> "Sequence | None":
        """Return the sequence that a name spells, whatever is on the disk."""
        if "%" not in path.name and "#" not in path.name:  # as for nearly every file
            return None
        match = re.fullmatch(SEQUENCE_NAME, path.name)
        if match is None:
            return None
        digits = len(match["signs"]) if match["signs"] else int(match["digits"] or 1)
        return cls(path, match["before"], digits, match["after"])

    def path(self, number: int) -> Path:
        return self.name.with_name(f"{self.before}{number:0{self.digits}d}{self.after}")

    def number_of(self, name: str) -> int | None:
        """Return the frame that has this file name, if one has."""
        digits = name[len(self.before) : len(name) - len(self.after)]
        return int(digits) if digits.isdecimal() and answers_to(self.path(int(digits)), name) else None

    def found(self) -> list[int]:
        """Return the numbers of the files that exist, in order."""
        return sorted(set(self._among(self._similar_names()).values()))

    def _similar_names(self) -> list[str]:
        """Return the names in its folder that it would match with some count of digits."""
        form = re.compile(rf"{re.escape(self.before)}[0-9]+{re.escape(self.after)}", re.IGNORECASE)
        with suppress(OSError), os.scandir(self.name.parent) as entries:
            return [entry.name for entry in entries if form.fullmatch(entry.name)]
        return []

    def _among(self, names: list[str]) -> dict[str, int]:
        return {name: number for name in names if (number := self.number_of(name)) is not None}

    def span(self) -> range:
        """Return the numbers from the first that exists to the last.

        `f_%d.png` matches `f_100.png` but not `f_099.png`, so a name that matches only a part of a sequence is refused.
        """
        names = self._similar_names()
        own = self._among(names)
        for digits in sorted({len(name) - len(self.before + self.after) for name in names if name not in own}):
            wider = replace(self, digits=digits)._among(names)
            is_one_run = bool(wider) and max(wider.values()) - min(wider.values()) < 2 * len(wider)
            if wider.keys() > own.keys() and is_one_run:
                placeholder = f"%0{digits}d" if digits > 1 else "%d"
                raise WarpError(
                    f"{self.name}: it matches {len(own)} of {len(wider)} frames, as {min(wider.keys() - own.keys())} "
                    f"has another count of digits. Write {self.before}{placeholder}{self.after}."
                )
        if not own:
            raise WarpError(f"{self.name}: no file has a name of this form, such as {self.path(1).name}.")
        return range(min(own.values()), max(own.values()) + 1)

    def check_unbroken(self, numbers: range) -> None:
        found = set(self.found())
        if (missing := next((number for number in numbers if number not in found), None)) is not None:
            raise WarpError(
                f"{self.name}: {self.path(missing).name} is missing from frames {span_text(numbers)}.",
                remedies=[Remedy("frames", "choose a part without a gap")],
            )


def sequence_files(path: Path) -> list[Path]:
    """Return the files that exist of the sequence that `path` names, if it names one."""
    sequence = Sequence.named(path)
    return [sequence.path(number) for number in sequence.found()] if sequence else []


def chosen_frames(path: Path, every: range, wanted: range | None) -> range:
    if wanted is not None and not (wanted[0] in every and wanted[-1] in every):
        raise WarpError(f"{path}: it has frames {span_text(every)}, so it does not have all of {span_text(wanted)}.")
    return wanted or every


def span_text(numbers: range) -> str:
    return f"{numbers[0]}-{numbers[-1]}"
