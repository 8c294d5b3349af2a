"""Files of points: landmarks, surfaces and streamlines. A format's module has `read(path, ndim) -> PointFile`."""

import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.files import reading, suffix
from warpcli.io.points.file import PointFile, leading_text


@dataclass(frozen=True)
class PointFormat:
    name: str
    module: str
    signature: str  # a pattern that the start of such a file holds
    suffixes: tuple[str, ...]  # of an output; the first is the usual one

    def check_output(self, path: Path) -> None:
        if suffix(path) not in self.suffixes:
            raise WarpError(
                f"{path}: the points stay in their format, {self.name}. Give a name that ends in {self.suffixes[0]}."
            )

    def read(self, path: Path, ndim: int) -> PointFile:
        with reading(path, self.name):
            file: PointFile = import_module(f"{__name__}.{self.module}").read(path, ndim)
        return file


_SLICER_COMMENT = r'(?im)^[\s"]*#\s*(Markups fiducial file|CoordinateSystem\s*=|columns\s*=)'
# The first that fits is taken.
_FORMATS = (
    PointFormat("MRtrix streamlines", "tck", r"\Amrtrix tracks", (".tck",)),
    PointFormat("TrackVis streamlines", "trk", r"\ATRACK\0", (".trk",)),
    PointFormat("GIFTI", "gifti", r"(?s)\A\s*<.*GIFTI", (".gii",)),
    PointFormat("Slicer markups", "markups", r"\A\s*\{", (".mrk.json", ".json")),
    PointFormat("Slicer fiducials", "fiducials", _SLICER_COMMENT, (".fcsv", ".csv", ".txt", "")),
    PointFormat("CSV", "table", "", (".csv", ".txt", "")),
)


def recognise_points(path: Path) -> PointFormat:
    """By the file's content."""
    with reading(path, "a file of points"):
        start = leading_text(path)
    return next(format for format in _FORMATS if re.search(format.signature, start))
