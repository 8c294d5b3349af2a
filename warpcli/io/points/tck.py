"""MRtrix's streamlines: rows of RAS millimetres, with a row of NaN after each streamline and of infinity at the end.

nibabel reads the header. Its writer would lose repeated keys and empty streamlines, so the file's own bytes are kept.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.streamlines import Field, TckFile
from nibabel.streamlines.tractogram_file import HeaderWarning

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.io.files import CheckedFile, Outputs
from warpcli.io.points.file import PointFile


@dataclass(frozen=True, eq=False)
class Tracks(PointFile):
    header: bytes
    rows: np.ndarray  # (count, 3), as stored
    is_point: np.ndarray
    unknown_points = "are left out of their streamlines"

    def write(self, points: np.ndarray, grid: Grid | None, path: Path, outputs: Outputs) -> None:
        self.rows[self.is_point] = points
        unknown = self.is_point & np.isnan(self.rows[:, 0])
        with outputs.writing(path) as temporary, CheckedFile(temporary) as file:
            file.write(self.header)
            file.write(self.rows[~unknown].data if unknown.any() else self.rows.data)


def read(path: Path, ndim: int) -> Tracks:
    with path.open("rb") as file, warnings.catch_warnings(action="error", category=HeaderWarning):  # or it would guess
        fields = TckFile.load(file, lazy_load=True).header
        file.seek(0)
        header = file.read(int(fields["file"].split()[1]))
        rows = np.fromfile(file, fields[Field.ENDIANNESS] + "f4")
    if rows.size % 3 or not rows.size or not np.isinf(rows[-3:]).all():
        raise WarpError(f"{path}: it has no mark at its end; it may be cut short, or still being written.")
    rows = rows.reshape(-1, 3)
    is_point = np.isfinite(rows[:, 0])
    return Tracks(rows[is_point].astype(np.float32, copy=False), "ras", header, rows, is_point)
