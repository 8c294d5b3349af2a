"""Files of points: landmarks, surfaces and streamlines. A format's module has `read(path, ndim) -> PointFile`."""

import re
from importlib import import_module
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.files import reading, suffix
from warpcli.io.points.file import PointFile, leading_text
from warpcli.records import record


@record(eq=True)
class PointFormat:
    name: str
    module: str
    signature: str  # a pattern that the start of such a file holds
    suffixes: tuple[str, ...]  # of an output; the first is the usual one

    def check_output(self, path: Path) -> None:
        if suffix(path) not in self.suffixes and not path.name.lower().endswith(tuple(filter(None, self.suffixes))):
            raise WarpError(
                f"{path}: the points stay in their format, {self.name}. Give a name that ends in {self.suffixes[0]}."
            )

    def read(self, path: Path, ndim: int) -> PointFile:
        with reading(path, self.name):
            file: PointFile = import_module(f"{__name__}.{self.module}").read(path, ndim)
        return file


_SLICER_COMMENT = r'(?im)^[\s"]*#\s*(Markups fiducial file|CoordinateSystem\s*=|columns\s*=)'
_GIFTI = PointFormat("GIFTI", "gifti", r"(?s)\A\s*<.*GIFTI", (".gii", ".gii.gz"))
# How other files of points start, and what to do with them.
_NOT_READ = (
    (r"\ufffd{3}.{0,9}created by", "a FreeSurfer surface. Convert it to GIFTI with mris_convert"),
    (r"# vtk DataFile|\s*(<\?xml[^>]*>\s*)?<VTKFile", "a VTK file. Convert it to GIFTI, or with tckconvert to .tck"),
    (r"ply\r?\n|OFF\r?\n|solid\b[^\n]*\n\s*facet", "a mesh in PLY, OFF or STL. Convert it to GIFTI"),
    (r"(?!\ufffd{2}.\0|\ufffd{2}\0)[^\n]{0,999}\0", "not text. Give a CSV, .fcsv, .mrk.json, .gii, .tck or .trk"),
)
# The first that fits is taken.
_FORMATS = (
    PointFormat("MRtrix streamlines", "tck", r"\Amrtrix tracks", (".tck",)),
    PointFormat("TrackVis streamlines", "trk", r"\ATRACK\0", (".trk",)),
    _GIFTI,
    PointFormat("Slicer markups", "markups", r"\A\s*\{", (".mrk.json", ".json")),
    PointFormat("Slicer fiducials", "fiducials", _SLICER_COMMENT, (".fcsv", ".csv", ".txt", "")),
    PointFormat("CSV", "table", "", (".csv", ".tsv", ".txt", "")),
)


def recognise_points(path: Path) -> PointFormat:
    """Return the format that the file's content shows."""
    with reading(path, "a file of points"):
        start = leading_text(path)
    if path.name.lower().endswith(".gii.gz"):
        return _GIFTI
    format = next(format for format in _FORMATS if re.search(format.signature, start))
    for pattern, what in () if format.signature else _NOT_READ:
        if re.match(pattern, start, re.DOTALL):
            raise WarpError(f"{path}: warp does not read points from it, as it is {what}.")
    return format
