"""Matrices as people and programs print them."""

import csv
import re
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.transforms.file import MATRIX_SHAPES, TransformFile, matrix_file
from warpcli.io.transforms.spec import TransformSpec

MAX_TEXT_BYTES = 2**24  # about 50,000 ITK affines
MAX_MATRIX_BYTES = 2**16
_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|nan|inf)", re.IGNORECASE)
_HEX_NUMBER = re.compile(r"[-+]?0x[0-9a-f](?:\.[0-9a-f]*)?p[-+]?[0-9]{1,3}")  # some FSL releases print these
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)|(?<![0-9])%|//|```")  # a spreadsheet's #DIV/0! is not one
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


def read_small(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    if path.stat().st_size > limit:
        raise WarpError(
            f"{path}: it is past the limit of {limit >> 10} KiB for matrices. Save fields as .npy or NIfTI."
        )
    return path.read_bytes()


def text_lines(path: Path, limit: int = MAX_TEXT_BYTES) -> list[tuple[int, str]]:
    """The numbered lines of a file, without comments and blank lines."""
    text = read_small(path, limit).decode("utf-8-sig", errors="replace").replace("\N{MINUS SIGN}", "-")
    lines = (_COMMENT.split(line, maxsplit=1)[0].strip() for line in text.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def numbers_in(text: str) -> list[float] | None:
    """The numbers of one row, if one separator divides it into nothing else."""
    cells = _cells(text)
    return None if cells is None else [_value(cell) for cell in cells]


def _cells(text: str) -> list[str] | None:
    spaced = " ".join(text.split()).strip(" ,;|")
    for separator in ",;| ":
        if '"' in spaced:
            cells = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))
        else:
            cells = spaced.split(separator) if spaced else []
        cells = [cell.strip() for cell in cells]
        if all(_NUMBER.fullmatch(cell.replace(",", ".")) or _HEX_NUMBER.fullmatch(cell) for cell in cells):
            return cells
    return None


def _value(cell: str) -> float:
    return float.fromhex(cell) if "x" in cell else float(cell.replace(",", "."))


def read_matrix_text(spec: TransformSpec) -> TransformFile:
    path = spec.path
    rows: list[list[str]] = []
    for number, line in text_lines(path, MAX_MATRIX_BYTES):
        found = _rows(line)
        if found is None and (rows or not _is_title(line)):
            raise WarpError(
                f"{path}: line {number}, {line[:40]!r}, is not a row of numbers with one kind of separator."
            )
        rows += found or []
    _check_shape(path, rows)
    _check_commas(path, [cell for row in rows for cell in row])
    return matrix_file(path, "text matrix", np.array([[[_value(cell) for cell in row] for row in rows]]))


def _rows(line: str) -> list[list[str]] | None:
    """The rows on a line. NumPy ends each with a bracket and MATLAB with a semicolon, which may also part cells."""
    if "[" in line or "]" in line:
        line = re.sub(r"^[^\[\]]*[=:(]\s*(?=\[)|(?<=\])\s*(?:,\s*\w+=.*|\);?)$", "", line)
    rows: list[list[str] | None] = []
    for part in re.split(r"[\[\]]", line):
        cells = _cells(part)
        rows += [cells] if cells is not None else [_cells(row) for row in part.split(";")]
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


def _check_commas(path: Path, cells: list[str]) -> None:
    commas = [cell for cell in cells if "," in cell]
    if commas and (any("." in cell for cell in cells) or all(map(_THOUSANDS.fullmatch, commas))):
        raise WarpError(
            f"{path}: the comma in {commas[0]!r} could mark decimals or thousands. "
            "Write numbers with a decimal point and no thousands separator."
        )
