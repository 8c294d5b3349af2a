"""Tables with a row for each frame: how far its picture moves (`,shifts`), or its flattened matrix (`,matrices`)."""

import re
from itertools import takewhile
from math import prod
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.text.decoding import read_text
from warpcli.io.text.numbers import number_cells
from warpcli.io.transforms.readers.matrix_text import MAX_TEXT_BYTES, number_rows, text_lines
from warpcli.io.transforms.unread import OpenRequest
from warpcli.records import replace
from warpcli.transforms.content import MATRIX_SHAPES
from warpcli.transforms.matrix_list import Matrices, matrix_file
from warpcli.transforms.spec import TransformSpec

_FLAT_SHAPES = {prod(shape): shape for shape in MATRIX_SHAPES}
# Names are compared in lower case, with nothing but their letters and digits.
_SHIFT = re.compile(r"(?:d|t|shift|drift|delta|offset|trans)?([xyz])(?:shift|drift|offset)?(?:px|pixels?)?")
_COUNTERS = ("", "frame", "t", "time", "timepoint", "index", "slice")  # pandas leaves its index unnamed


def read_frame_table(spec: TransformSpec, request: OpenRequest) -> Matrices:
    path = spec.path
    if spec.shifts and spec.matrices:
        raise WarpError(f"{path}: its rows are either ,shifts or ,matrices. Give one.")
    rows = number_rows(path, text_lines(path))
    if len(set(map(len, rows))) != 1:
        raise WarpError(f"{path}: it needs a row of numbers for each frame, all of one length, with no empty cell.")
    table = np.array(rows)
    names = _column_names(path, table.shape[1])
    counters = [index for index, name in enumerate(names) if name in _COUNTERS]
    for index in reversed(counters):
        _check_counter(path, names.pop(index), table[:, index])
    table = np.delete(table, counters, axis=1)
    file = _shifts(path, table, names) if spec.shifts else _matrices(spec, table)
    return replace(file, used_modifiers=(*file.used_modifiers, "shifts", "matrices"), from_folder=True)


def _column_names(path: Path, width: int) -> list[str]:
    """Return the names in the header, if a line above the numbers is more than a title. It may start with #."""
    lines = read_text(path, MAX_TEXT_BYTES, "a table").splitlines()
    above = takewhile(lambda line: not number_cells(line.partition("#")[0]), lines)
    header: list[str] = []
    for line in above:
        text = line.lower().lstrip("# ").rstrip(" ,;\t|")
        separated = re.split(r"[,;\t|]", text)
        cells = separated if len(separated) > 1 else re.sub(r"[(\[].*?[)\]]", "", text).split()
        names = [re.sub("[^a-z0-9]", "", cell) for cell in cells]
        if sum(bool(_SHIFT.fullmatch(name)) for name in names) > 1:
            if len(names) != width:
                raise WarpError(f"{path}: its header has {len(names)} names, but its rows have {width} numbers.")
            return names
        if len(separated) == width > 1:
            header = names
    return header


def _check_counter(path: Path, name: str, values: np.ndarray) -> None:
    steps = np.diff(values)
    if not (steps > 0 if name in ("t", "time") else steps == 1).all():
        raise WarpError(
            f"{path}: its {name or 'unnamed'} column does not count up, so a frame is missing or out of order."
        )


def _shifts(path: Path, table: np.ndarray, names: list[str]) -> Matrices:
    count, ndim = table.shape
    axes = [match[1] if (match := _SHIFT.fullmatch(name)) else name for name in names] or list("xyz"[:ndim])
    if ndim not in (2, 3) or sorted(axes) != list("xyz"[:ndim]):
        found = ", ".join(names) or f"{ndim} numbers in a row"
        raise WarpError(f"{path}: shifts are dx, dy and in 3D dz, beside any frame column, but it has {found:.100}.")
    rows = np.tile(np.eye(ndim, ndim + 1), (count, 1, 1))
    rows[:, :, -1] = -table[:, np.argsort(axes)]
    convention = "map" if ndim == 2 else "ras"  # as `shift:` counts
    file = matrix_file(path, "table of shifts", rows)
    file = replace(file, evidence=f"{count} rows", convention=convention, candidates=("map", "ras", "itk"))
    return replace(file, used_modifiers=(), bare=False, moves_picture=True, counts_lengths=ndim == 3)


def _matrices(spec: TransformSpec, table: np.ndarray) -> Matrices:
    if table.shape[1] not in _FLAT_SHAPES:
        raise WarpError(f"{spec.path}: a flattened matrix has 6, 9, 12 or 16 numbers, but a row has {table.shape[1]}.")
    height, width = _FLAT_SHAPES[table.shape[1]]
    rows = table.reshape(-1, width, height).swapaxes(1, 2) if spec.transpose else table.reshape(-1, height, width)
    return matrix_file(spec.path, "table of matrices", rows)
