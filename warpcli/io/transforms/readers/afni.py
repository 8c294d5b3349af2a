"""AFNI's .aff12.1D matrices and its warps. Both are pulls in LPS millimetres, which AFNI calls DICOM order."""

from dataclasses import dataclass, replace

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.steps import Field
from warpcli.io.transforms.binding.placement import Placement
from warpcli.io.transforms.kinds.base import BoundFile, OpenRequest
from warpcli.io.transforms.kinds.field import DenseField
from warpcli.io.transforms.kinds.matrices import Matrices, matrix_file
from warpcli.io.transforms.readers.matrix_text import number_rows, read_matrix_text, read_small, text_lines
from warpcli.io.transforms.spec import TransformSpec

_ATTRIBUTES = 4  # the code of AFNI's NIfTI extension
_MAX_BYTES = 2**22  # about 20,000 frames


def read_1d(spec: TransformSpec, request: OpenRequest) -> Matrices:
    """A row of 12 numbers for each frame, or the three rows of four that cat_matvec prints."""
    path = spec.path
    name = path.name.lower()
    start = read_small(path)[:200]
    if b"3dAllineate parameters" in start or name.endswith(".param.1d"):
        raise WarpError(f"{path}: these are 3dAllineate's parameters. Give the file from -1Dmatrix_save.")
    rows = number_rows(path, text_lines(path, _MAX_BYTES))
    widths = {len(row) for row in rows}
    if widths == {6}:
        raise WarpError(f"{path}: rows of 6 numbers are motion parameters. Give the file from -1Dmatrix_save.")
    if widths == {12}:
        file = replace(matrix_file(path, "AFNI matrix", np.reshape(rows, (-1, 3, 4))), bare=False)
    elif 12 in widths:
        raise WarpError(f"{path}: some of its rows have 12 numbers, and some do not; it may be cut short.")
    else:
        file = read_matrix_text(spec, request)
    if file.ndim != 3 or not (widths == {12} or ".aff12." in name):
        return file
    return replace(file, format="AFNI matrix", evidence="its name or its rows of 12 numbers", convention="afni")


def is_warp(extensions: list[tuple[int, bytes]]) -> bool:
    return any(code == _ATTRIBUTES and b"x_delta~y_delta~z_delta" in body for code, body in extensions)


@dataclass(frozen=True, eq=False, kw_only=True)
class AfniWarp(DenseField):
    """AFNI carries a warp on past its grid, where ITK would drop it to zero."""

    def as_stored(self, place: Placement) -> tuple[Field, BoundFile]:
        field, bound = super().as_stored(place)
        return replace(field, edge="repeat") if place.convention == "afni" else field, bound
