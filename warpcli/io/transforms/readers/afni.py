"""AFNI's .aff12.1D matrices and its warps. Both are pulls in LPS millimetres, which AFNI calls DICOM order."""

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Field
from warpcli.geometry.steps.combined import Sum
from warpcli.io.transforms.readers.matrix_text import number_rows, read_matrix_text, read_small, text_lines
from warpcli.io.transforms.unread import OpenRequest
from warpcli.records import record, replace
from warpcli.transforms.content import BoundFile
from warpcli.transforms.dense_field import DenseField
from warpcli.transforms.matrix_list import Matrices, matrix_file
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec

_ATTRIBUTES = 4  # the code of AFNI's NIfTI extension
_MAX_BYTES = 2**22  # about 20,000 frames
_RAMP_WIDTHS = 3  # of its grid, by which a warp is carried on past each face
_NEGLIGIBLE_MILLIMETRES = 1e-3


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


@record(kw_only=True)
class AfniWarp(DenseField):
    """AFNI carries a warp on past its grid, where ITK would drop it to zero."""

    def as_stored(self, place: Placement) -> tuple[Field, BoundFile]:
        field, bound = super().as_stored(place)
        return replace(field, edge="repeat") if place.convention == "afni" else field, bound

    def bind(self, place: Placement) -> BoundFile:
        bound = super().bind(place)
        field = bound.steps[0]
        if place.convention != "afni" or not isinstance(field, Field):
            return bound
        ramps = _ramps(field)
        if np.abs(ramps.values[...]).max() < _NEGLIGIBLE_MILLIMETRES:  # as where 3dQwarp has left the faces alone
            return bound
        return replace(bound, steps=(Sum((field,), (ramps,)),))


def _ramps(field: Field) -> Field:
    """Return what AFNI adds to the outer vectors: zero inside the grid, and beyond a face that face's mean slope.

    That is linear between the faces, so a field whose pixels are as large as the whole grid holds it exactly.
    """
    values = field.values[...]
    nodes = np.arange(-_RAMP_WIDTHS, _RAMP_WIDTHS + 2)
    below = np.maximum(-nodes, 0)
    above = np.maximum(nodes - 1, 0)
    widths = np.maximum(np.subtract(field.grid.shape, 1), 1)
    ramps = np.zeros((len(nodes),) * 3 + (3,), np.float32)
    for axis, width in enumerate(widths):
        layers = np.moveaxis(values, axis, 0)
        along = np.outer(below, _outward_slope(layers)) + np.outer(above, _outward_slope(layers[::-1]))
        np.moveaxis(ramps, axis, -2)[...] += width * along
    to_index = homogeneous(np.diag(widths[::-1]), -_RAMP_WIDTHS * widths[::-1])
    return replace(field, values=ramps, grid=Grid(ramps.shape[:3], field.grid.affine @ to_index))


def _outward_slope(layers: np.ndarray) -> np.ndarray:
    """Return the slope of the mean vectors of the first three to five layers. A thin warp has none."""
    count = min(len(layers) // 3, 5)
    if count < 3:
        return np.zeros(3)
    offsets = (count - 1) / 2 - np.arange(count)
    return np.nan_to_num(
        offsets @ layers[:count].mean(axis=(1, 2), dtype=float) / (offsets @ offsets), posinf=0, neginf=0
    )
