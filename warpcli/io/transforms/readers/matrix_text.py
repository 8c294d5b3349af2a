"""Matrices as people and programs print them."""

import re
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.text.decoding import read_bytes, read_text
from warpcli.io.text.numbers import check_commas, number_cells, parse_number
from warpcli.io.transforms.kinds.base import OpenRequest
from warpcli.io.transforms.kinds.matrices import MATRIX_SHAPES, Matrices, matrix_file
from warpcli.io.transforms.spec import TransformSpec

MAX_TEXT_BYTES = 2**24  # about 50,000 ITK affines
MAX_MATRIX_BYTES = 2**16
_LIMITED = "matrices. Save fields as .npy or NIfTI"
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|(?<![0-9])%|//|```")  # a spreadsheet's #DIV/0! is not one


def read_small(path: Path) -> bytes:
    return read_bytes(path, MAX_TEXT_BYTES, _LIMITED)


def text_lines(path: Path, limit: int = MAX_TEXT_BYTES) -> list[tuple[int, str]]:
    """The numbered lines of a file, without comments and blank lines."""
    text = read_text(path, limit, _LIMITED).replace("\N{MINUS SIGN}", "-")
    lines = (_COMMENT.split(line, maxsplit=1)[0].strip() for line in text.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def read_matrix_text(spec: TransformSpec, request: OpenRequest) -> Matrices:
    path = spec.path
    rows: list[list[str]] = []
    cells: list[tuple[int, str]] = []
    for number, line in text_lines(path, MAX_MATRIX_BYTES):
        found = _rows(line)
        if found is None and (rows or not _is_title(line)):
            raise WarpError(
                f"{path}: line {number}, {line[:40]!r}, is not a row of numbers with one kind of separator."
            )
        for row in found or []:
            rows.append(row)
            cells += [(number, cell) for cell in row]
    _check_shape(path, rows)
    check_commas(path, cells)
    return matrix_file(path, "text matrix", np.array([[list(map(parse_number, row)) for row in rows]]))


def _rows(line: str) -> list[list[str]] | None:
    """The rows on a line. NumPy ends each with a bracket and MATLAB with a semicolon, which may also part cells."""
    if "[" in line or "]" in line:
        line = re.sub(r"^[^\[\]]*[=:(]\s*(?=\[)|(?<=\])\s*(?:,\s*\w+=.*|\);?)$", "", line)
    rows: list[list[str] | None] = []
    for part in re.split(r"[\[\]]", line):
        cells = number_cells(part)
        rows += [cells] if cells is not None else [number_cells(row) for row in part.split(";")]
    return None if None in rows else [row for row in rows if row]


def _is_title(line: str) -> bool:
    """Whether a line is mostly words. A damaged first row must not pass for one, since the rest may look whole."""
    words = re.findall(r"[^\s,;|\"\[\]]+", line)
    numeric = [bool(re.match(r"[-+]?\.?[0-9]", word)) for word in words]
    return "#" not in line and 2 * sum(numeric) <= len(words)


def _check_shape(path: Path, rows: list[list[str]]) -> None:
    widths = sorted({len(row) for row in rows})
    if widths == [12]:
        raise WarpError(f"{path}: rows of 12 numbers, as in AFNI's .aff12.1D, are not supported. Give 3 rows of 4.")
    if len(widths) != 1 or (len(rows), widths[0]) not in MATRIX_SHAPES:
        found = f"{len(rows)} rows of {' or '.join(map(str, widths[:5]))} numbers" if rows else "no rows of numbers"
        raise WarpError(f"{path}: a text matrix is 2x3, 3x3, 3x4 or 4x4, but this file has {found}.")
