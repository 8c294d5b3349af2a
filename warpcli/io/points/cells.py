"""Coordinates in the cells of a table, and cells that stay text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from math import isfinite
from pathlib import Path
from typing import TextIO

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.files import Outputs
from warpcli.io.points.file import DECIMALS, Mover
from warpcli.io.text.numbers import decimal_texts, parse_number, telling_cells
from warpcli.notes import note

_PLAIN = re.compile(r"[-+.0-9eE ]*")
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


def move_cells(
    path: Path, lines: Sequence[int], columns: Mapping[str, list[str]], move: Mover
) -> list[tuple[int, str]]:
    """Replace the coordinates in these named columns. Return the cells that `check_commas` must see."""
    rows = zip(lines, *columns.values(), strict=True)
    points = _plain_numbers(list(columns.values()))
    if points is None:
        cells = [(line, text.strip()) for line, *texts in rows for text in texts]
        by_row = zip(lines, zip(*columns.values(), strict=True), strict=True)
        points = np.array([_point(path, line, dict(zip(columns, texts, strict=True))) for line, texts in by_row])
    else:
        cells = list(islice(((line, text) for line, *texts in rows for text in texts if "." in text), 1))
    for column, numbers in zip(columns.values(), move(points).T, strict=True):
        column[:] = decimal_texts(numbers, DECIMALS)
    return telling_cells(cells)


def _plain_numbers(columns: list[list[str]]) -> np.ndarray | None:
    """Return the points at once, if every cell is as a program writes it."""
    if not all(_PLAIN.fullmatch("".join(column)) for column in columns):
        return None
    try:
        points = np.array(columns, float).T
    except ValueError:
        return None
    return points if np.isfinite(points).all() else None


def _point(path: Path, line: int, texts: Mapping[str, str]) -> list[float]:
    point = []
    for name, text in texts.items():
        if text.strip().lower() in _UNKNOWN:
            continue
        number = parse_number(text)
        if number is None or not isfinite(number):
            raise WarpError(
                f"{path}: line {line} has {text.strip()[:40]!r} for {name}. Write a plain number, with no unit and no "
                "mark between thousands."
            )
        point.append(number)
    return point if len(point) == len(texts) else [np.nan] * len(texts)


def quote_formulas(cells: list[str]) -> int:
    """Put an apostrophe before each cell that a spreadsheet would run. Return how many there are."""
    formulas = set(filter(_is_formula, set(cells)))
    count = sum(map(formulas.__contains__, cells))
    if count:
        cells[:] = ["'" + cell if cell in formulas else cell for cell in cells]
    return count


def note_formulas(path: Path, count: int) -> None:
    if count:
        note(f"{path}: cells that a spreadsheet would run as formulas ({count}) now start with an apostrophe.")


def _is_formula(cell: str) -> bool:
    return cell.lstrip()[:1] in "=+-@" and bool(_FORMULA.match(cell) or _EXPRESSION.fullmatch(cell))


@contextmanager
def writing_text(path: Path, outputs: Outputs) -> Iterator[TextIO]:
    with (
        outputs.writing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        yield file


def csv_lines(columns: Sequence[list[str]], separator: str) -> str:
    rows = zip(*columns, strict=True)
    text = "".join(map("".join, columns))
    if not text or any(mark in text for mark in f'{separator}"\r\n'):
        return "".join(csv_line(row, separator) for row in rows)
    return "\n".join(map(separator.join, rows)) + "\n"


def csv_line(cells: Sequence[str], separator: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerow(cells)  # it quotes a carriage return only where lines end in one
    return text.getvalue().removesuffix("\r\n") + "\n"
