"""GIFTI surfaces. Their vertices are RAS millimetres, but FreeSurfer counts them from the middle of its volume."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from nibabel.gifti import GiftiCoordSystem, GiftiImage
from nibabel.gifti.util import array_index_order_codes
from nibabel.nifti1 import xform_codes

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.io.files import Outputs
from warpcli.io.points.file import PointFile
from warpcli.notes import note

_UNKNOWN = xform_codes.code["unknown"]
_SCANNER = xform_codes.code["scanner"]
_CENTRE_KEYS = ("VolGeomC_R", "VolGeomC_A", "VolGeomC_S")
_SURFACE_AXES = np.array([[-1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # FreeSurfer's "tkregister" frame is always LIA


@dataclass(frozen=True, eq=False)
class Surface(PointFile):
    image: GiftiImage

    def write(self, points: np.ndarray, grid: Grid | None, path: Path, outputs: Outputs) -> None:
        arrays = _vertex_arrays(self.image)
        ends = np.cumsum([len(array.data) for array in arrays])
        for array, vertices in zip(arrays, np.split(points, ends[:-1]), strict=True):
            if _to_scanner(array) is not None:  # or other programs would apply the offset a second time
                array.coordsys = GiftiCoordSystem(_SCANNER, _SCANNER)
                array.meta.update({key: "0.000000" for key in _CENTRE_KEYS if key in array.meta})
            array.data = vertices
        for array in self.image.darrays:  # nibabel writes text by rows, whatever the array says
            array.ind_ord = array_index_order_codes.code["C"]
        with outputs.writing(path) as temporary:
            temporary.write_bytes(self.image.to_bytes(mode="force"))


@np.errstate(all="ignore")  # an infinite vertex is an unknown one
def read(path: Path, ndim: int) -> Surface:
    data = path.read_bytes()
    if re.search(rb"""Encoding\s*=\s*["']External""", data):
        raise WarpError(f"{path}: its arrays lie in another file. Save it as one, as wb_command -gifti-convert does.")
    if re.search(rb"""Dimensionality\s*=\s*["'](?!\s*[0-6]\s*["'])""", data):  # nibabel would count up to it
        raise WarpError(f"{path}: the Dimensionality of one of its arrays is not a number up to 6; it is damaged.")
    image = GiftiImage.from_bytes(data)
    arrays = _vertex_arrays(image)
    if not arrays:
        raise WarpError(f"{path}: it holds values but no vertices. Give the surface itself, such as a .surf.gii.")
    parts = []
    for array in arrays:
        if array.data.shape[1:] != (3,) or array.data.dtype.kind != "f":
            raise WarpError(f"{path}: its vertices are {array.data.dtype} {array.data.shape}, not rows of 3 floats.")
        matrix = _to_scanner(array)
        if matrix is not None:
            note(f"{path}: its vertices count from the middle of a FreeSurfer volume. The result is in scanner RAS.")
        parts.append(array.data if matrix is None else apply_affine(matrix, array.data))
    return Surface(np.concatenate(parts, dtype=float), "ras", image)


def _vertex_arrays(image: GiftiImage) -> list[Any]:
    return list(image.get_arrays_from_intent("pointset"))


def _to_scanner(array: Any) -> np.ndarray | None:
    """The matrix from its vertices to the scanner's RAS. None if they are there already."""
    system = array.coordsys
    meta = array.meta
    if system.dataspace != _UNKNOWN:
        return None
    if all(key in meta for key in _CENTRE_KEYS):
        axes = _SURFACE_AXES
        if "VolGeomX_R" in meta:
            axes = np.array([[float(meta[f"VolGeom{column}_{row}"]) for column in "XYZ"] for row in "RAS"])
        matrix = homogeneous(axes @ _SURFACE_AXES.T, np.array([float(meta[key]) for key in _CENTRE_KEYS]))
    elif system.xformspace == _SCANNER:
        matrix = np.reshape(system.xform, (4, 4))
    else:
        return None
    if not np.isfinite(matrix).all():
        raise ValueError("the place of its volume holds NaN or an infinite value")
    return None if np.allclose(matrix, np.eye(4)) else matrix
