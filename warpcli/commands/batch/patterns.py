"""Names with placeholders. In an input, `{name}` and `{name:**}` match text, which then fills the job's other names."""

import fnmatch
import glob
import os
import re
from collections.abc import Iterator, Mapping
from itertools import filterfalse
from pathlib import Path

from warpcli.caching import cached_property
from warpcli.errors import WarpError
from warpcli.io.sequences import Sequence
from warpcli.records import record, replace
from warpcli.system import IS_WINDOWS

# ruff: noqa: PTH111, PTH207 (a Path would tidy a transform's modifiers, and globs only below itself)

_BRACES = re.compile(r"\{([^{}/]*)\}")
_SPECIAL = re.compile(r"[{*?[]")
_PLACEHOLDER = re.compile(r"([^\W\d]\w*)(:\*\*)?")
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_WILDCARD = re.compile(r"(\*\*/?|\*|\?|\[[^/]+?\])")
_FRAME = "_frame_number"  # the group that matches a sequence's digits


@record(eq=True)
class Template:
    """A name in pieces. Every second piece is what stood between two braces."""

    text: str
    root: str  # the start that exists, and so is taken as it is spelt, even with braces or brackets in it
    pieces: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> "Template":
        if not _SPECIAL.search(text):
            return cls(text, "", (text,))
        text = os.path.expanduser(text)  # the shell does not, between quotes
        ends = (mark.start() for mark in re.finditer(r"[/\\,]|$", text))
        end = max((end for end in ends if os.path.lexists(text[:end])), default=0)
        return cls(text, text[:end], tuple(_BRACES.split(text[end:])))

    @cached_property
    def names(self) -> list[str]:
        return [piece.removesuffix(":**") for piece in self.pieces[1::2]]

    def check(self, known: list[str]) -> None:
        """Refuse a placeholder that is not among those known."""
        if unknown := [name for name in self.names if name not in known]:
            has = ", ".join(f"{{{name}}}" for name in dict.fromkeys(known)) or "none"
            raise WarpError(f"{self.text}: {{{unknown[0]}}} is not a placeholder of the input, which has {has}.")

    def filled(self, values: Mapping[str, str]) -> str:
        return self._format.format_map(values)

    @cached_property
    def _format(self) -> str:
        pieces = [piece.replace("{", "{{").replace("}", "}}") for piece in (self.root, *self.pieces)]
        pieces[2::2] = (f"{{{name}}}" for name in self.names)
        return "".join(pieces)


class Pattern:
    """An input with placeholders or the shell's wildcards. It may end in a sequence such as `%04d.png`.

    A glob finds the candidates, and a regular expression then picks among them and reads the placeholders.
    """

    def __init__(self, template: Template) -> None:
        self.names = template.names
        self.root = template.root
        expression = re.escape(_with_slashes(self.root))
        wildcards = ""
        for index, piece in enumerate(template.pieces):
            if index % 2:
                expression += _group(piece, is_repeat=self.names[index // 2] in self.names[: index // 2])
                wildcards += "{**}" if piece.endswith(":**") else "{}"
            else:
                expression += _expression(_with_slashes(piece))
                wildcards += _with_slashes(piece)
        self._numbering = ""  # as in %04d
        if sequence := Sequence.spelt(Path(template.text)):
            self._numbering = sequence.name.name[len(sequence.before) :].removesuffix(sequence.after)
            before, _, after = expression.rpartition(re.escape(self._numbering))
            expression = f"{before}(?P<{_FRAME}>[0-9]+|{re.escape(self._numbering)}){after}"
            wildcards = "{}".join(wildcards.rsplit(self._numbering, 1))
        self._glob = glob.escape(self.root) + _widened(wildcards)
        self._expression = re.compile(expression, re.DOTALL | (re.IGNORECASE if IS_WINDOWS else 0))

    @classmethod
    def of(cls, text: str) -> "Pattern | None":
        """Return the pattern, unless the text is one name."""
        template = Template.of(re.sub("(?<=.)//+", "/", text))  # as from "$FOLDER/{name}.png"
        if (odd := next(filterfalse(_PLACEHOLDER.fullmatch, template.pieces[1::2]), None)) is not None:
            if not glob.glob(text):
                raise WarpError(f"{text}: {{{odd}}} is no placeholder. Write a word, as in {{name}} or {{name:**}}.")
            template = replace(template, pieces=(template.text.removeprefix(template.root),))
        return cls(template) if template.names or _WILDCARD.search(template.pieces[0]) else None

    def matches(self) -> Iterator[str]:
        """Yield each name that it matches. A sequence's comes once for each of its frames."""
        for name in glob.iglob(self._glob, recursive=True):
            if match := self._expression.fullmatch(_with_slashes(name)):
                if self._numbering:
                    name = name[: match.start(_FRAME)] + self._numbering + name[match.end(_FRAME) :]
                yield name

    def values(self, name: str) -> dict[str, str]:
        """Return the text that each placeholder has in a name that it matches."""
        match = self._expression.fullmatch(_with_slashes(name))
        assert match
        return match.groupdict()


def _group(placeholder: str, *, is_repeat: bool) -> str:
    name = placeholder.removesuffix(":**")
    if is_repeat:
        return f"(?P={name})"
    return f"(?P<{name}>[^/]+)" if name == placeholder else f"(?P<{name}>.+)"


def _expression(text: str) -> str:
    """Return the regular expression for text with wildcards."""
    parts = _WILDCARD.split(text)
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = (_WILDCARDS.get(part) or fnmatch.translate(part)[: -len(r"\Z")] for part in parts[1::2])
    return "".join(parts)


def _widened(text: str) -> str:
    """Return a glob that finds at least what `text` matches, where {} and {**} are placeholders."""
    before, deep, _ = text.partition("{**}")
    if deep:
        before = before[: before.rfind("/") + 1] + "**/*"
    return re.sub(r"\*?(\{\}\*?)+", "*", before)


def _with_slashes(name: str) -> str:
    return name.replace(os.sep, "/")
