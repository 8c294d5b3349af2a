"""Matrices as people and programs print them."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.text.decoding import read_bytes, read_text
from warpcli.io.text.numbers import check_commas, number_cells, parse_number
from warpcli.io.transforms.unread import OpenRequest
from warpcli.records import record
from warpcli.transforms.content import MATRIX_SHAPES, BoundFile
from warpcli.transforms.matrix_list import Matrices, matrix_file
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec

MAX_TEXT_BYTES = 2**24  # about 50,000 ITK affines
MAX_MATRIX_BYTES = 2**16
_LIMITED = "matrices. Save fields as .npy or NIfTI"
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|(?<![0-9])%|//|```")  # a spreadsheet's #DIV/0! is not one
_READ = "Text is read as a matrix, a registration tool's transform, a camera's calibration or pairs of landmarks."
_SAVE = "Save the matrix alone, as rows of numbers."
# How other texts start, once their comments are gone, and what to say of them.
_OTHER_TEXTS = (
    (r"version https:", "a Git LFS pointer, not the file itself. Fetch that with git lfs pull."),
    (r"<!doctype html|<html", "a web page, not a transform. Its download may have failed."),
    (r"<", f"XML, but no calibration from OpenCV. {_SAVE}"),
    (r"MNI Transform File", "an MNI .xfm with a grid or several steps, and only a single linear one is read."),
    (r"\{|\[\s*\{", f"JSON, but no calibration from OpenCV. {_SAVE}"),
    (r".*\nround\Z", "a FreeSurfer register.dat, which is not read. Convert it with lta_convert."),
    (r"p .*\ni .*w\d", "a Hugin project, which is not read. Write its maps with nona -c."),
    (r"Landmarks|point\n\d+\n|index\n\d+\n", "a list of points, not a transform. warp points moves points."),
    (r"[^\n]*\bx\W+y\b", "a table of points. A spline needs the columns x,y,to_x,to_y, and warp points moves points."),
    (r"(---\n)?(\w[\w ]*:[^\n]*\n){3}", f"YAML or a list of settings, but no camera's calibration. {_SAVE}"),
)


def read_small(path: Path) -> bytes:
    return read_bytes(path, MAX_TEXT_BYTES, _LIMITED)


def text_lines(path: Path, limit: int = MAX_TEXT_BYTES) -> list[tuple[int, str]]:
    """Return the numbered lines of a file, without comments and blank lines."""
    text = read_text(path, limit, _LIMITED).replace("\N{MINUS SIGN}", "-")
    lines = (_COMMENT.split(line, maxsplit=1)[0].strip() for line in text.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def read_matrix_text(spec: TransformSpec, request: OpenRequest) -> Matrices:
    path = spec.path
    lines = text_lines(path, MAX_MATRIX_BYTES)
    if lines and {"dx", "dy"} <= set(re.findall(r"\w+", lines[0][1].lower())):  # three rows would pass for a matrix
        raise WarpError(f"{path}: it is a table of shifts. To move each frame by its row, add ,shifts")
    rows = number_rows(path, lines)
    if spec.transpose and len(set(map(len, rows))) == 1:
        rows = [list(column) for column in zip(*rows, strict=True)]
    if not _is_matrix(rows):
        _refuse_other_text(path, lines)
        raise _shape_error(path, rows)
    file = matrix_file(path, "text matrix", np.array([rows]))
    if lines[0][1] != "MNI Transform File":
        return file
    about = path, "MNI .xfm", "its title", "ras", ("ras",), file.ndim
    return _MniMatrix(*about, used_modifiers=("plain",), matrices=file.matrices, directed=spec.inverse or spec.plain)


@record(kw_only=True)
class _MniMatrix(Matrices):
    directed: bool  # the user has said which way to apply it

    def bind(self, place: Placement) -> BoundFile:
        if not (self.directed or place.spec.inverse):
            raise place.error(
                "an MNI .xfm leads from the moving image to the template. Add ,ras,inverse to its name to warp onto "
                "the template, or ,ras,plain to warp back from it."
            )
        return super().bind(place)


def number_rows(path: Path, lines: list[tuple[int, str]]) -> list[list[Any]]:
    rows: list[list[str]] = []
    cells: list[tuple[int, str]] = []
    for number, line in lines:
        found = _rows(line)
        if found is None and (rows or not _is_title(line)):
            _refuse_other_text(path, lines)
            raise WarpError(
                f"{path}: line {number}, {line[:40]!r}, is not a row of numbers with one kind of separator."
            )
        for row in found or []:
            rows.append(row)
            cells += [(number, cell) for cell in row]
    check_commas(path, cells)
    return [list(map(parse_number, row)) for row in rows]


def _refuse_other_text(path: Path, lines: list[tuple[int, str]]) -> None:
    """Name a text that was never meant to be a matrix."""
    text = "\n".join(line for _, line in lines)
    for pattern, what in _OTHER_TEXTS:
        if re.match(pattern, text, re.IGNORECASE | re.DOTALL):
            raise WarpError(f"{path}: it is {what}")
    if lines and not any(_rows(line) or not _is_title(line) for _, line in lines):
        raise WarpError(f"{path}: it is text with no rows of numbers, and starts with {lines[0][1][:40]!r}. {_READ}")


def _rows(line: str) -> list[list[str]] | None:
    """Return the rows on a line. NumPy ends each with a bracket, and MATLAB with a semicolon."""
    if "[" in line or "]" in line:
        line = re.sub(r"^[^\[\]]*[=:(]\s*(?=\[)|(?<=\])\s*(?:,\s*\w+=.*|\);?)$", "", line)
    rows: list[list[str] | None] = []
    for part in re.split(r"[\[\]]", line):
        cells = number_cells(part)
        rows += [cells] if cells is not None else [number_cells(row) for row in part.split(";")]
    return None if None in rows else [row for row in rows if row]


def _is_title(line: str) -> bool:
    """Return whether a line is mostly words. A damaged first row must not pass, since the rest may look whole."""
    words = re.findall(r"[^\s,;|\"\[\]]+", line)
    numeric = [bool(re.match(r"[-+]?\.?[0-9]", word)) for word in words]
    return "#" not in line and 2 * sum(numeric) <= len(words)


def _is_matrix(rows: list[list[str]]) -> bool:
    widths = set(map(len, rows))
    return len(widths) == 1 and (len(rows), *widths) in MATRIX_SHAPES


def _shape_error(path: Path, rows: list[list[str]]) -> WarpError:
    widths = sorted({len(row) for row in rows})
    if widths == [12]:
        return WarpError(f"{path}: it has rows of 12 numbers. If they are AFNI's, add ,afni. If not, add ,matrices")
    found = f"{len(rows)} rows of {' or '.join(map(str, widths[:5]))} numbers" if rows else "no rows of numbers"
    hint = " If it is for row vectors, add ,transpose" if (*widths, len(rows)) in MATRIX_SHAPES else ""
    if not hint and widths in ([2], [3], [6], [9], [16]):
        hint = " If it has a row for each frame, add " + (",shifts" if widths[0] < 6 else ",matrices")
    return WarpError(f"{path}: a text matrix is 2x3, 3x3, 3x4 or 4x4, but this file has {found}.{hint}")
