"""Coordinates in the cells of a table, and cells that stay text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.files import Outputs
from warpcli.io.points.file import DECIMALS
from warpcli.io.text.numbers import check_commas, parse_number
from warpcli.io.text.tables import Row
from warpcli.notes import note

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


def read_coordinates(path: Path, rows: Sequence[Row], columns: Mapping[str, int], separator: str) -> np.ndarray:
    """Float64 (rows, columns), with NaN for a row that has no position."""
    points = [_point(path, row, columns) for row in rows]
    cells = [(row.line, row.cells[column].strip()) for row in rows for column in columns.values()]
    check_commas(path, cells, separator)
    return np.array(points, float).reshape(-1, len(columns))


def _point(path: Path, row: Row, columns: Mapping[str, int]) -> list[float]:
    texts = {name: row.cells[column].strip() for name, column in columns.items()}
    if any(text.lower() in _UNKNOWN for text in texts.values()):
        return [np.nan] * len(texts)
    point = []
    for name, text in texts.items():
        number = parse_number(text)
        if number is None or not isfinite(number):
            raise WarpError(
                f"{path}: line {row.line} has {text[:40]!r} for {name}. Write a plain number, with no unit and no "
                "mark between thousands."
            )
        point.append(number)
    return point


def with_coordinates(rows: Sequence[Row], columns: Mapping[str, int], points: np.ndarray) -> list[list[str]]:
    table = [list(row.cells) for row in rows]
    for cells, point in zip(table, points.tolist(), strict=True):
        for column, number in zip(columns.values(), point, strict=True):
            cells[column] = f"{round(number, DECIMALS) + 0.0:.15g}"
    return table


def quote_formulas(table: list[list[str]], path: Path) -> None:
    formulas = [(cells, column) for cells in table for column, cell in enumerate(cells) if _is_formula(cell)]
    for cells, column in formulas:
        cells[column] = "'" + cells[column]
    if formulas:
        note(f"{path}: cells that a spreadsheet would run as formulas ({len(formulas)}) now start with an apostrophe.")


def _is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell) or _EXPRESSION.fullmatch(cell))


def write_rows(table: Iterable[list[str]], path: Path, outputs: Outputs) -> None:
    """As plain CSV with commas and decimal points, which ANTs and Slicer read too."""
    with (
        outputs.writing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        file.writelines(map(_line, table))


def _line(cells: list[str]) -> str:
    """Python quotes a carriage return in a cell only where lines end in one, so that is taken off afterwards."""
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().removesuffix("\r\n") + "\n"
