"""Jobs from the rows of a CSV file."""

import os
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

from warpcli.commands.batch.files import is_missing
from warpcli.commands.batch.form import Form
from warpcli.commands.batch.job import BatchJob
from warpcli.errors import WarpError, prefixing_errors
from warpcli.io.text.tables import Table, read_table
from warpcli.notes import note
from warpcli.options.settings import Settings
from warpcli.records import field_names, replace
from warpcli.remedies import Remedy
from warpcli.transforms.spec import TransformSpec

# ruff: noqa: PTH111, PTH118, PTH120 (a job's names are text, and a Path would tidy the modifiers too)

ReadSetting = Callable[[str, str], Any]  # a setting's value, from its name and the text that its flag would take

_FILES = ("input", "output", "reference", "within", "mask", "preview")
_SETTINGS = field_names(Settings)
_FIELD = re.compile(r"field_?([0-9]{0,9})")
# A column with one of these names is meant to change the result, so passing over it would be a misreading.
_MEANT = {
    "field": ("affine", "fields", "flow", "matrix", "t", "transform", "transforms", "warp"),
    "field, as in rotate:12": ("angle", "crop", "rotate", "rotation", "scale", "shift"),
    "field, as in FILE,inverse": ("inverse", "invert", "negate", "offset", "swap", "transpose", "velocity"),
    "reference": ("fixed", "r", "ref", "target"),
    "mode": ("interp", "interpolation", "interpolator", "order"),
    "size": ("height", "resize", "resolution", "width"),
    "padding": ("border", "pad"),
    "antialias": ("no_antialias",),
    "frames": ("frame",),
    "output": ("ext", "out_dir"),
}
_LEAST_MISSPELT = 6  # letters. Shorter names are too like other words, as size is like site
_STREAMS = ("/dev", "/dev/fd", "/proc/self/fd")  # where the shell's pipes appear to lie
_NOT_A_NAME = re.compile("[\0-\x1f\udc80-\udcff]")  # control characters, and bytes that are not UTF-8


def read_manifest(path: Path, form: Form, read_setting: ReadSetting) -> list[BatchJob]:
    """Return a job for each row. Names are relative to the manifest, and an empty cell takes its flag's value."""
    form.check_placeholders([])
    table = read_table(path, ("input", "output"))
    folder = "" if str(path.parent) in _STREAMS else os.path.dirname(path)
    columns = _columns(table)

    @lru_cache(maxsize=1024)  # so that rows share what they have in common
    def settings_with(*cells: tuple[str, str]) -> Settings:
        for name, text in cells:
            if table.separator != "," and name in ("fill", "spacing") and re.fullmatch(r"-?\d+,\d+", text):
                one, two = text.replace(",", "."), text.replace(",", ".0,")
                raise WarpError(f"its {name} {text} may have a decimal comma. Write {one}, or {two} for two numbers.")
        return replace(form.settings, **{name: read_setting(name, text) for name, text in cells})

    jobs = []
    for line, row in table.rows:
        cells = {name: text for name, column in columns.items() if (text := row[column].strip())}
        if row[0].lstrip().startswith("#") and not ("input" in cells and "output" in cells):
            continue
        with prefixing_errors(f"{path}, line {line}:"):
            settings = settings_with(*(cell for cell in cells.items() if cell[0] in _SETTINGS))
            jobs.append(_job(cells, folder, form, settings, line))
    if not jobs:
        raise WarpError(f"{path}: there are no jobs under its header.")
    return jobs


def _job(cells: Mapping[str, str], folder: str, form: Form, settings: Settings, line: int) -> BatchJob:
    for name in ("input", "output"):
        if name not in cells:
            raise WarpError(f"it has no {name}. Fill that in, or remove the row.")
    own: dict[str, Any] = {name: os.path.join(folder, _name(cells[name])) for name in _FILES if name in cells}
    if chain := [text for name, text in cells.items() if name.startswith("field")]:
        own["transforms"] = tuple(_transform(_name(text), folder) for text in chain)
    job = form.job(values={}, settings=settings, line=line, **own)
    if "mask" in own and os.path.lexists(own["mask"]) and is_missing(job.output):  # so no earlier run wrote it
        raise WarpError(
            f"its mask, {own['mask']}, would be replaced: that column names an output, which marks the pixels that "
            "come from inside the input. Remove it if an earlier run wrote it. A segmentation needs a row of its own."
        )
    if not (job.transforms or job.request().has_work):
        raise WarpError("it has no field in a column of that name.", remedies=[Remedy("transforms", "serve every row")])
    return job


def _transform(text: str, folder: str) -> str:
    """Return what `-t` would take, with the files that it names lying in `folder`."""
    has_modifiers = "," in text or "[" in text
    return str(TransformSpec.parse(text, Path(folder))) if has_modifiers else os.path.join(folder, text)


def _columns(table: Table) -> dict[str, int]:
    """Return the columns that count, by name. Fields come in the order of their numbers, and a bare one is first."""
    known: dict[str, int] = {}
    chain: dict[int, int] = {}
    unused = []
    for column, heading in enumerate(table.names):
        name = re.sub("[ -]", "_", heading.lstrip("-"))  # as in --align-corners
        if match := _FIELD.fullmatch(name):
            if chain.setdefault(int(match[1] or 1), column) != column:
                raise WarpError(f"{table.path}: two columns are field {match[1] or 1}. Name them field1, field2, ...")
        elif name in (*_FILES, *_SETTINGS):
            if known.setdefault(name, column) != column:
                raise WarpError(f"{table.path}: line {table.header.line} names the column {name!r} twice. Rename one.")
        elif any(row.cells[column].strip() for row in table.rows):
            if meant := _meant_column(name):
                raise WarpError(
                    f"{table.path}: a manifest cannot have the column {heading!r:.40}. Use the column {meant}, or "
                    "rename this one if it is only a remark."
                )
            unused.append(heading or f"number {column + 1}")
    if unused:
        note(f"{table.path}: these columns are not used: {', '.join(map(repr, unused))}.")
    return known | {f"field{number}": chain[number] for number in sorted(chain)}


def _meant_column(name: str) -> str | None:
    """Return the column that one of this name seems meant to be."""
    name = name.rstrip("_0123456789")
    own = ("field", *_FILES[2:], *_SETTINGS)
    if name in own:
        return name
    close = get_close_matches(name, own, n=1, cutoff=0.85) if len(name) >= _LEAST_MISSPELT else []
    return next((column for column, names in _MEANT.items() if name in names), close[0] if close else None)


def _name(cell: str) -> str:
    """Return a file's name as this system spells it."""
    if _NOT_A_NAME.search(cell):
        raise WarpError(
            f"{cell!a:.200} is not a file name in UTF-8. Save the manifest as CSV UTF-8, with a job on each line."
        )
    if os.name != "nt" and re.match(r"[A-Za-z]:[\\/]|\\\\|\w+://", cell):
        raise WarpError(f"{cell:.200} is not a path on this machine. Give paths relative to the manifest.")
    return os.path.expanduser(os.fsdecode(cell.replace("\\", "/").encode()))
