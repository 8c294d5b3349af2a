"""TrackVis streamlines. They count from the corner of the image that the header describes; nibabel gives RAS."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.orientations import aff2axcodes
from nibabel.streamlines import Field, Tractogram, TrkFile

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.io.files import CheckedFile, Outputs
from warpcli.io.points.file import PointFile
from warpcli.notes import note


@dataclass(frozen=True, eq=False)
class TrackVis(PointFile):
    header: dict[str, Any]
    tractogram: Tractogram
    unknown_points = "are left out, as is any streamline that has no others"

    @np.errstate(all="ignore")  # nibabel computes in float32, which a damaged point may overflow
    def write(self, points: np.ndarray, grid: Grid | None, path: Path, outputs: Outputs) -> None:
        header = self.header
        if grid is None:
            note(f"{path}: its header still describes the old image. For the new one's, give --input and --reference.")
        else:
            header = header | _placement(grid)
        with outputs.writing(path) as temporary, CheckedFile(temporary) as file:
            TrkFile(self._with_points(points), header).save(file)

    def _with_points(self, points: np.ndarray) -> Tractogram:
        old = self.tractogram
        cuts = np.cumsum([len(line) for line in old.streamlines], dtype=int)[:-1]
        known = ~np.isnan(points[:, 0])
        kept = [index for index, line in enumerate(np.split(known, cuts)) if line.any()]
        known_cuts = np.cumsum(known)[cuts - 1]

        def by_streamline(values: np.ndarray) -> list[np.ndarray]:
            lines = np.split(values[known], known_cuts)
            return [lines[index] for index in kept]

        if not kept:
            return Tractogram(affine_to_rasmm=np.eye(4))
        return Tractogram(
            by_streamline(points),
            {name: values[kept] for name, values in old.data_per_streamline.items()},
            {name: by_streamline(values.get_data()) for name, values in old.data_per_point.items()},
            affine_to_rasmm=np.eye(4),
        )


def _placement(grid: Grid) -> dict[str, Any]:
    return {
        Field.DIMENSIONS: grid.size,
        Field.VOXEL_SIZES: grid.spacing,
        Field.VOXEL_TO_RASMM: grid.affine,
        Field.VOXEL_ORDER: "".join(aff2axcodes(grid.affine)).encode(),
        "image_orientation_patient": np.zeros(6),  # not recorded
    }


class _BoundedReader(io.BufferedReader):
    """A read takes the memory for as many bytes as a streamline claims, before it finds that they are not there."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._size = path.stat().st_size

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, self._size))


def read(path: Path, ndim: int) -> TrackVis:
    with _BoundedReader(path) as file, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        claimed = TrkFile.load(file, lazy_load=True).header[Field.NB_STREAMLINES]
        file.seek(0)
        loaded = TrkFile.load(file)
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        if "vox_to_ras" in message:
            raise WarpError(f"{path}: its header has no vox_to_ras, so it does not say where its streamlines lie.")
        note(f"{path}: {message}")
    if not (loaded.header[Field.VOXEL_SIZES] > 1e-30).all():
        raise WarpError(f"{path}: its header has no voxel sizes, so it does not say where its streamlines lie.")
    count = loaded.header[Field.NB_STREAMLINES]
    if count < claimed:
        raise WarpError(f"{path}: it holds {count} of its {claimed} streamlines; it may be cut short.")
    points = loaded.streamlines.get_data().reshape(-1, 3).astype(np.float32, copy=False)
    return TrackVis(points, "ras", loaded.header, loaded.tractogram)
