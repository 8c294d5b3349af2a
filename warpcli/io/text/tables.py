"""CSV files as spreadsheets save them and people type them."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, repeat, takewhile
from pathlib import Path
from typing import NamedTuple

from warpcli.errors import WarpError
from warpcli.io.files import reading
from warpcli.io.text.decoding import open_text, past_limit
from warpcli.io.text.numbers import parse_number
from warpcli.records import record, replace

MAX_TABLE_BYTES = 2**28
MAX_TITLE_LINES = 100
PART_LINES = 1 << 13
SEPARATORS = ",;\t"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)  # Excel's way to name the separator
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|sum):?\s*", re.IGNORECASE)


class Row(NamedTuple):
    line: int  # where it starts in the file, from 1
    cells: list[str]  # as written, one for each column


@record(eq=True)
class Table:
    """Bytes that are not UTF-8 stay in the cells as surrogates: write them back with errors="surrogateescape"."""

    path: Path
    separator: str
    header: Row
    lines: Sequence[int]  # where each row starts. Blank rows and repeats of the header are left out
    columns: list[list[str]]

    @property
    def rows(self) -> list[Row]:
        return [Row(line, cells) for line, *cells in zip(self.lines, *self.columns, strict=True)]

    @property
    def names(self) -> list[str]:
        """The header's cells in lower case, without the spaces around them."""
        return _names(self.header.cells)

    def column(self, name: str) -> int | None:
        """Return the index of the column with this lower-case name, if there is one."""
        names = self.names
        if names.count(name) > 1:
            raise WarpError(f"{self.path}: line {self.header.line} names the column {name!r} twice. Rename one.")
        return names.index(name) if name in names else None


def read_table(path: Path, required: Collection[str]) -> Table:
    """Return the table under the first line that has every `required` name, given in lower case."""
    parts = table_parts(path, required)
    table = next(parts)
    lines: list[int] = []
    size = sum(len(cell) + 1 for cell in table.header.cells)
    for part in parts:
        lines += part.lines
        for column, more in zip(table.columns, part.columns, strict=True):
            column += more
            size += sum(map(len, more)) + len(more)
        if size > MAX_TABLE_BYTES:
            raise past_limit(path, MAX_TABLE_BYTES, "a table. Split it")
    return replace(table, lines=lines)


def table_parts(path: Path, required: Collection[str]) -> Iterator[Table]:
    """Yield the same table some rows at a time, so that one of any length takes little memory. The first has none."""
    with reading(path, "a CSV file"), open_text(path) as file:
        unread = iter(partial(file.readline, MAX_TABLE_BYTES + 1), "")
        head = list(islice(unread, max(PART_LINES, 2 * MAX_TITLE_LINES)))
        start, separator = _find_header(path, head, required)
        # In `a, "b"` the space belongs to the separator. Elsewhere it is kept, as part of the cell.
        spaced = bool(re.search(f'(?:^|[\r\n{re.escape(separator)}]) +"', "".join(head[start:])))
        lines = chain(head[start:], unread)
        (header,), line = _rows(path, lines, range(start + 1, start + 2), separator, spaced)
        if _has_row_names(path, header, head[line - 1 : line + 2], separator, required):
            header.cells.insert(0, "")
        last = table = Table(path, separator, header, (), [[] for _ in header.cells])
        yield replace(table, columns=[[] for _ in header.cells])
        while block := list(islice(lines, PART_LINES)):
            numbers = range(line, line + len(block))
            if not spaced and (columns := _plain_columns(table, block, next(iter(required)))):
                part, line = replace(table, lines=numbers, columns=columns), numbers.stop
            else:
                rows, line = _rows(path, chain(block, lines), numbers, separator, spaced)
                part = _under_header(table, rows)
            last = part if part.lines else last
            yield part
    if last.lines and _is_total([column[-1] for column in last.columns]):
        raise WarpError(
            f"{path}: line {last.lines[-1]} is a total of the rows above. Delete it, or rename it if it is not."
        )


def _has_row_names(path: Path, header: Row, first_lines: list[str], separator: str, required: Collection[str]) -> bool:
    """Return whether R wrote the table: each row starts with a name in quotes, for which the header has no cell."""
    short_lines = takewhile(lambda line: len(line) <= csv.field_size_limit(), first_lines)
    rows = [row for row in csv.reader(short_lines, delimiter=separator) if row]
    if not rows or len(rows[0]) != len(header.cells) + 1:
        return False
    is_quoted = bool(re.match(rf'"[^"]*"{re.escape(separator)}', first_lines[0]))
    if rows[0][-1].strip():
        return is_quoted
    if is_quoted:  # R does not quote numbers
        could_be_names = rows[0][0].isdigit() and bool(re.search(rf"{re.escape(separator)}[-+.\d]", first_lines[0]))
    else:
        names = _names(header.cells)
        are_numbered = all(row[0] == str(number) for number, row in enumerate(rows, 1))
        shifted = [rows[0][1 + names.index(name)] for name in required]
        could_be_names = are_numbered and names[0] in required and None not in map(parse_number, shifted)
    if could_be_names:
        raise WarpError(
            f"{path}: its first row has one cell more than its header: a row name first, or an empty cell last. "
            "Name that column in the header."
        )
    return False


def _plain_columns(table: Table, lines: list[str], name: str) -> list[list[str]] | None:
    """Return the columns at once, if the lines are as a program writes them. The column `name` shows any other row."""
    width = len(table.columns)
    text = "".join(lines).replace("\r\n", "\n").removesuffix("\n")
    if '"' in text or "\r" in text or set(map(str.count, lines, repeat(table.separator))) != {width - 1}:
        return None
    if max(map(len, lines)) > csv.field_size_limit():
        return None
    cells = text.replace("\n", table.separator).split(table.separator)
    telling = cells[table.names.index(name) :: width]
    if not all(map(str.strip, telling)) or name in "".join(telling).lower():
        return None
    return [cells[column::width] for column in range(width)]


def _under_header(table: Table, rows: list[Row]) -> Table:
    """Return the table of these rows, with a cell for each column, and without repeats of the header."""
    names = table.names
    width = len(names)
    for line, cells in (row for row in rows if len(row.cells) != width):
        if "".join(cells[width:]).strip():
            raise WarpError(
                f"{table.path}: line {line} has {len(cells)} cells, but the header has {width}. "
                f"Put double quotes around a cell that holds {table.separator!r}, or name the column of row names."
            )
        cells[:] = cells[:width] + [""] * (width - len(cells))
    rows = [row for row in rows if _names(row.cells[-1:]) != names[-1:] or _names(row.cells) != names]
    columns = [[row.cells[column] for row in rows] for column in range(width)]
    return replace(table, lines=[row.line for row in rows], columns=columns)


def _is_total(cells: list[str]) -> bool:
    words = (cell for cell in cells if parse_number(cell) is None)
    return bool(_TOTAL.fullmatch("".join(words)))


def _names(cells: list[str]) -> list[str]:
    # numpy.savetxt starts its header with #, and a file joined to the end of another keeps its byte order mark.
    return [" ".join(cell.lstrip("#\ufeff").split()).lower() for cell in cells]


def _find_header(path: Path, lines: list[str], required: Collection[str]) -> tuple[int, str]:
    """Return the index of the header's line, and the separator that divides it."""
    separators = SEPARATORS
    closest = set[str]()
    for index, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
        if declared := _SEPARATOR_LINE.fullmatch(line):
            separators = declared[1].strip('"\r\n') + SEPARATORS
        for separator in separators:
            try:  # a quoted name may run over a few lines
                cells = next(
                    csv.reader(lines[index : index + 8], delimiter=separator, skipinitialspace=separator != " ")
                )
            except csv.Error:
                continue
            found = set(_names(cells)).intersection(required)
            if len(found) == len(required):
                return index, separator
            closest = max(closest, found, key=len)
    missing = [name for name in required if name not in closest]
    noun = "column" if len(missing) == 1 else "columns"
    raise WarpError(
        f"{path}: no header line names the {noun} {', '.join(missing)}. "
        f"Save it as CSV in UTF-8, with a header such as: {','.join(required)}"
    )


def _rows(path: Path, lines: Iterable[str], numbers: range, separator: str, spaced: bool) -> tuple[list[Row], int]:
    """Return the rows that start on the lines with these numbers, and the number of the line after them."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    rows = []
    line = numbers.start
    try:
        while line in numbers:
            cells = next(reader)
            if "".join(cells).strip():
                rows.append(Row(line, cells))
            line = numbers.start + reader.line_num
    except csv.Error as error:
        raise WarpError(
            f"{path}: line {line} is not CSV. Check that its double quotes pair up, and that no cell has more than "
            f"{csv.field_size_limit():,} characters."
        ) from error
    return rows, line
