"""Landmarks in a CSV file: columns x, y and z among any others, or r, a, s or l, p, s as Slicer exports them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.io.files import Outputs
from warpcli.io.points.cells import quote_formulas, read_coordinates, with_coordinates, write_rows
from warpcli.io.points.file import PointFile, leading_text
from warpcli.io.text.tables import SEPARATORS, Table, read_table


@dataclass(frozen=True, eq=False)
class Landmarks(PointFile):
    table: Table
    columns: dict[str, int]

    def write(self, points: np.ndarray, grid: Grid | None, path: Path, outputs: Outputs) -> None:
        rows = [list(self.table.header.cells), *with_coordinates(self.table.rows, self.columns, points)]
        quote_formulas(rows, path)
        write_rows(rows, path, outputs)


def read(path: Path, ndim: int) -> Landmarks:
    space = _space_of_columns(leading_text(path))
    names = tuple((space or "xyz")[:ndim])
    table = read_table(path, names)
    columns = {name: column for name in names if (column := table.column(name)) is not None}
    return Landmarks(read_coordinates(path, table.rows, columns, table.separator), space, table, columns)


def _space_of_columns(start: str) -> str | None:
    """A space's letters are also the names of its columns."""
    for line in start.lower().splitlines():
        names = {cell.strip('"# ') for cell in re.split(f"[{SEPARATORS}]", line)}
        if names.issuperset("xy"):
            return None
        for space in ("ras", "lps"):
            if names.issuperset(space):
                return space
    return None
