"""What every reader of points returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.io.files import Outputs

DECIMALS = 6  # of a coordinate that is written as text
_LEADING_BYTES = 1 << 16


@dataclass(frozen=True, eq=False)
class PointFile(ABC):
    """A file's points, and all that is needed to write it again with others."""

    points: np.ndarray  # floats (count, 2 or 3), NaN where one has no position
    space: str | None  # "ras" or "lps", if the file says

    unknown_points: ClassVar[str] = "hold nan"  # what becomes of them
    must_have_space: ClassVar[bool] = False  # such files come in either space, so none is assumed

    @abstractmethod
    def write(self, points: np.ndarray, grid: Grid | None, path: Path, outputs: Outputs) -> None:
        """`grid` is that of the image on which the new points lie, if it is known."""


def leading_text(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_LEADING_BYTES).decode("utf-8-sig", errors="replace")
