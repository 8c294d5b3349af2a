"""Landmarks in a CSV file: columns x, y and z among any others, or r, a, s or l, p, s as Slicer exports them."""

import re
from pathlib import Path

from warpcli.io.files import Outputs, suffix
from warpcli.io.points.cells import csv_line, csv_lines, move_cells, note_formulas, quote_formulas, writing_text
from warpcli.io.points.file import Mover, PointFile, leading_text
from warpcli.io.text.numbers import check_commas, telling_cells
from warpcli.io.text.tables import SEPARATORS, Table, table_parts
from warpcli.records import record


@record
class PointTable(PointFile):
    table: Table  # with no rows
    columns: dict[str, int]

    def write(self, move: Mover, path: Path, outputs: Outputs) -> None:
        source = self.table.path
        separator = "\t" if suffix(path) == ".tsv" else ","  # ANTs and Slicer read only commas
        header = list(self.table.header.cells)
        formulas = quote_formulas(header)
        telling: list[tuple[int, str]] = []
        with writing_text(path, outputs) as file:
            file.write(csv_line(header, separator))
            for part in table_parts(source, self.columns):
                others = (cells for index, cells in enumerate(part.columns) if index not in self.columns.values())
                formulas += sum(map(quote_formulas, others))
                coordinates = {name: part.columns[index] for name, index in self.columns.items()}
                telling = telling_cells(telling + move_cells(source, part.lines, coordinates, move))
                file.write(csv_lines(part.columns, separator))
        check_commas(source, telling, self.table.separator)
        note_formulas(path, formulas)


def read(path: Path, ndim: int) -> PointTable:
    space = _space_of_columns(leading_text(path))
    names = tuple((space or "xyz")[:ndim])
    table = next(table_parts(path, names))
    return PointTable(space, table, {name: column for name in names if (column := table.column(name)) is not None})


def _space_of_columns(start: str) -> str | None:
    """Return the space whose letters are the names of the columns, if there is one."""
    for line in start.lower().splitlines():
        names = {cell.strip('"# ') for cell in re.split(f"[{SEPARATORS}]", line)}
        if names.issuperset("xy"):
            return None
        for space in ("ras", "lps"):
            if names.issuperset(space):
                return space
    return None
