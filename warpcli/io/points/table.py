"""Landmarks in a CSV file: columns x, y and z, among any others."""

import csv
import io
import re
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.files import Outputs
from warpcli.io.text.tables import Table, read_table
from warpcli.notes import note

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_LIKE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_UNKNOWN = ("", "nan", "na", "n/a", "#n/a")
# A spreadsheet also reads on from a sign or @, but then only these can reach anything. `-left (ventral)` is data.
_FORMULA = re.compile(
    r"""\s*(=. | [-+@].*(
        [a-z]\d*(\( | \s+\(\s*(["$(] | [a-z]+\d | [a-z]+\s*\())  # a call: SUM(A1), or SUM (A1)
        | \|[^|]*! | !\$?[a-z]+\$?\d  # another program, cmd|x!A1, or another sheet
    ))""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
# It would also replace a cell that is nothing but a reference or a sum, such as +A1 or -2*B7, by its value.
_REFERENCE = r"\$?[a-z]{1,3}\$?\d+"
_OPERAND = rf'[\s(]*({_REFERENCE}|[\d.]+|"[^"]*")[\s)%]*'
_EXPRESSION = re.compile(rf"\s*[-+]([\s(]*{_REFERENCE}[\s)%]*|{_OPERAND}([-+*/^&]{_OPERAND})+)", re.IGNORECASE)
_DECIMALS = 6


@dataclass(frozen=True, eq=False)
class Landmarks:
    table: Table
    columns: tuple[int, ...]  # of x, y and perhaps z
    points: np.ndarray  # float64 (rows, ndim), NaN where a row has no position


def read_points(path: Path, ndim: int) -> Landmarks:
    names = ("x", "y", "z")[:ndim]
    table = read_table(path, names)
    columns = tuple(column for column in map(table.column, names) if column is not None)
    rows = [(line, [cells[column].strip().replace("\u2212", "-") for column in columns]) for line, cells in table.rows]
    points = [_point(path, line, dict(zip(names, texts, strict=True))) for line, texts in rows]
    _check_commas(table, [(line, text) for line, texts in rows for text in texts])
    return Landmarks(table, columns, np.array(points, float).reshape(-1, ndim))


def _point(path: Path, line: int, texts: dict[str, str]) -> list[float]:
    if any(text.lower() in _UNKNOWN for text in texts.values()):
        return [np.nan] * len(texts)
    point = [float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else np.nan for text in texts.values()]
    for (name, text), number in zip(texts.items(), point, strict=True):
        if not isfinite(number):
            raise WarpError(
                f"{path}: line {line} has {text[:40]!r} for {name}. Write a plain number, with no unit and no mark "
                "between thousands."
            )
    return point


def _check_commas(table: Table, numbers: list[tuple[int, str]]) -> None:
    """A comma has been read as a decimal mark. Refuse that where it could as well mark thousands."""
    commas = [(line, text) for line, text in numbers if "," in text]
    if not commas:
        return
    line, text = commas[0]
    if dotted := next(((line, text) for line, text in numbers if "." in text), None):
        raise WarpError(
            f"{table.path}: line {line} has {text} and line {dotted[0]} has {dotted[1]}. Use one decimal mark, and "
            "none between thousands."
        )
    # Spreadsheets divide cells with semicolons just where the comma is the decimal mark.
    if table.separator != ";" and all(_LIKE_THOUSANDS.fullmatch(text) for _, text in commas):
        raise WarpError(
            f"{table.path}: in {text} on line {line}, the comma could mark decimals or thousands. Use decimal points, "
            "or save it with semicolons between cells."
        )


def write_points(landmarks: Landmarks, points: np.ndarray, path: Path, outputs: Outputs) -> None:
    """The table with new coordinates, as plain CSV with commas and decimal points, which ANTs reads too."""
    rows = [list(row.cells) for row in (landmarks.table.header, *landmarks.table.rows)]
    for cells, point in zip(rows[1:], points.tolist(), strict=True):
        for column, number in zip(landmarks.columns, point, strict=True):
            cells[column] = f"{round(number, _DECIMALS) + 0.0:.15g}"
    formulas = [(cells, column) for cells in rows for column, cell in enumerate(cells) if _is_formula(cell)]
    for cells, column in formulas:
        cells[column] = "'" + cells[column]
    if formulas:
        note(f"{path}: cells that a spreadsheet would run as formulas ({len(formulas)}) now start with an apostrophe.")
    with (
        outputs.writing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        file.writelines(map(_line, rows))


def _is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell) or _EXPRESSION.fullmatch(cell))


def _line(cells: list[str]) -> str:
    """Python quotes a carriage return in a cell only where lines end in one, so that is taken off afterwards."""
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"
