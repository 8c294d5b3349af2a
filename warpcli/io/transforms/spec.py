"""The text after `-t`: a file and its modifiers."""

import os
import re
from dataclasses import dataclass, replace
from math import isfinite, nan
from pathlib import Path
from typing import Any

from warpcli.errors import WarpError
from warpcli.io.files import partner, suffix
from warpcli.io.stores import is_store
from warpcli.options.conventions import CONVENTIONS

_SWITCHES = ("inverse", "negate", "swap", "align-corners")
_SETTINGS = ("src", "ref", "key", "offset")
_WORDS = "|".join((*_SWITCHES, *CONVENTIONS))
# A value may hold commas, so it runs to the next comma that starts a modifier.
_NEXT_MODIFIER = re.compile(rf",\s*(?=(?:{_WORDS})\s*(?:,|$)|(?:{'|'.join(_SETTINGS)})=)", re.IGNORECASE)


@dataclass(frozen=True)
class TransformSpec:
    """One `-t` argument. `TransformSpec.parse(str(spec)) == spec`."""

    path: Path
    convention: str | None = None
    inverse: bool = False
    negate: bool = False  # reverse a displacement's sign
    swap: bool = False  # reverse the order of a field's components
    align_corners: bool = False
    offset: float = 0.0  # pixels added to the sampled position on every axis
    key: str | None = None  # which array, in a file that holds several
    src: Path | None = None  # the image that the transform was made to sample
    ref: Path | None = None  # the image on whose grid it was made

    @classmethod
    def parse(cls, text: "str | os.PathLike[str]", folder: Path = Path()) -> "TransformSpec":
        """Read `FILE[,MODIFIER...]` or ANTs' `[FILE,1]`. A Path is a file name and nothing more.

        Relative names start from `folder`.
        """
        if not isinstance(text, str):
            return cls(folder / text)
        name, modifiers = _split(text, folder)
        if not os.path.lexists(folder / name) and text.strip().startswith("[") and text.strip().endswith("]"):
            name, modifiers = _split(re.sub(r"\s*,\s*(?=[01]$)", ",", text.strip()[1:-1].strip()), folder)
        if not name:
            raise WarpError(f"The transform {text!r} names no file. Write FILE or FILE,MODIFIER.")
        spec = cls(Path(name))
        for part in _NEXT_MODIFIER.split(modifiers) if modifiers else ():
            for modifier in [part] if "=" in part else part.split(","):
                spec = spec._with(modifier.strip())
        return spec.under(folder)

    def under(self, folder: Path) -> "TransformSpec":
        """With its relative names starting from `folder`."""
        src, ref = (path and folder / path for path in (self.src, self.ref))
        return replace(self, path=folder / self.path, src=src, ref=ref)

    def _with(self, modifier: str) -> "TransformSpec":
        word, _, value = modifier.partition("=")
        word = word.strip().lower()
        change: Any
        if word in ("", "0") and not value:
            return self
        if word in (*_SWITCHES, "1") and not value:
            name, change = "inverse" if word == "1" else word.replace("-", "_"), True
        elif word in CONVENTIONS and not value:
            name, change = "convention", word
        elif word in _SETTINGS and value:
            name, change = word, self._number(value) if word == "offset" else value if word == "key" else Path(value)
        else:
            raise WarpError(
                f"{self.path}: unknown modifier {modifier!r:.60}. Choose from: {', '.join(_SWITCHES)}, offset=NUMBER, "
                f"key=NAME, src=IMAGE, ref=IMAGE, or a convention ({', '.join(CONVENTIONS)})."
            )
        if getattr(self, name):
            raise WarpError(f"{self.path}: its {name.replace('_', '-')} is given twice. Give it once.")
        return replace(self, **{name: change})

    def _number(self, text: str) -> float:
        try:
            number = float(text)
        except ValueError:
            number = nan
        if not isfinite(number):
            raise WarpError(f"{self.path}: offset={text} is not a number of pixels, such as offset=-0.5.")
        return number

    def __str__(self) -> str:
        switches = [word for word in _SWITCHES if getattr(self, word.replace("-", "_"))]
        settings = [f"{word}={getattr(self, word)}" for word in _SETTINGS if getattr(self, word)]
        return ",".join(filter(None, [str(self.path), self.convention, *switches, *settings]))

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every file that opening this reads."""
        own = folder_files(self.path) if os.path.isdir(self.path) and not is_store(self.path) else []  # noqa: PTH112 (Path raises on a long name)
        named = [path for path in (self.path, self.src, self.ref) if path]
        return (*named, *own, *(partner(path) for path in named if suffix(path) in (".hdr", ".img")))


def _split(text: str, folder: Path) -> tuple[str, str]:
    """The file's name and the modifiers after it: the longest name that exists, else up to the first modifier."""
    for end in [len(text), *(comma.start() for comma in reversed(list(re.finditer(",", text))))]:
        if end and os.path.lexists(folder / text[:end]):
            return text[:end], text[end + 1 :]
    first = _NEXT_MODIFIER.search(text) or re.search(",(?=[01]$)", text)
    return (text[: first.start()], text[first.end() :]) if first else (text, "")


def folder_files(folder: Path) -> list[Path]:
    """A folder's visible files, with 2 before 10."""
    files = (path for path in sorted(folder.glob("[!.]*")) if path.is_file())
    return sorted(files, key=lambda path: natural_order(path.name))


def natural_order(name: str) -> list[Any]:
    return [int(part) if odd % 2 else part.lower() for odd, part in enumerate(re.split(r"([0-9]+)", name))]
