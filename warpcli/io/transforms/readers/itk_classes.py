"""What the parameters of each of ITK's transform classes mean. All of it is in LPS."""

import re
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine, Field, Step
from warpcli.io.images.nifti.header import is_invertible
from warpcli.io.transforms.kinds.base import is_computable


class Record(NamedTuple):
    """One transform as ITK stores it."""

    name: str  # such as AffineTransform_double_3_3
    parameters: np.ndarray
    fixed: np.ndarray


def record_step(path: Path, record: Record) -> tuple[int, Step]:
    """The record's dimension, and its step."""
    match = re.fullmatch(r"(\w{1,60}?)_(?:double|float)_([23])_\2", record.name)
    if not match:
        raise WarpError(f"{path}: {record.name[:60]!r} is not the name of a 2D or 3D ITK transform.")
    kind = match[1].removesuffix("Transform")
    ndim = int(match[2])
    if kind.endswith("DisplacementField"):
        return ndim, _field(path, record, ndim)
    if ndim not in _PARAMETER_COUNTS.get(kind, {}):
        raise WarpError(
            f"{path}: ITK's {record.name} is not supported. Make a field of it with: "
            "antsApplyTransforms -r REFERENCE -t FILE -o [field.nii.gz,1]"
        )
    return ndim, _linear_step(path, record, kind, ndim)


def _linear_step(path: Path, record: Record, kind: str, ndim: int) -> Affine:
    count = _PARAMETER_COUNTS[kind][ndim]
    fixed_counts = _fixed_counts(kind, ndim)
    if len(record.parameters) != count or len(record.fixed) not in fixed_counts:
        raise WarpError(
            f"{path}: {record.name} has {count} parameters and {fixed_counts[0]} fixed ones, but the file gives "
            f"{len(record.parameters)} and {len(record.fixed)}; it may be cut short."
        )
    linear, shift = _linear_and_shift(kind, ndim, record.parameters.astype(float), record.fixed)
    centre = record.fixed[:ndim].astype(float) if len(record.fixed) else np.zeros(ndim)
    return Affine(homogeneous(linear, shift + centre - linear @ centre))


def _fixed_counts(kind: str, ndim: int) -> tuple[int, ...]:
    """How many fixed parameters a linear class may have. They are the centre that it turns about."""
    if kind in ("Identity", "Translation"):
        return 0, ndim
    if kind == "Euler3D":
        return 3, 4  # a fourth chooses the order of the turns
    return (ndim,)


_PARAMETER_COUNTS = {  # by dimension
    "Affine": {2: 6, 3: 12},
    "MatrixOffsetTransformBase": {2: 6, 3: 12},
    "Identity": {2: 0, 3: 0},
    "Translation": {2: 2, 3: 3},
    "Scale": {2: 2, 3: 3},
    "Euler2D": {2: 3},
    "Rigid2D": {2: 3},
    "Similarity2D": {2: 4},
    "Euler3D": {3: 6},
    "Versor": {3: 3},
    "VersorRigid3D": {3: 6},
    "Similarity3D": {3: 7},
}


def _linear_and_shift(kind: str, ndim: int, values: np.ndarray, fixed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    still = np.zeros(ndim)
    match kind:
        case "Identity":
            return np.eye(ndim), still
        case "Translation":
            return np.eye(ndim), values
        case "Scale":
            return np.diag(values), still
        case "Euler2D" | "Rigid2D":
            return _rotation(2, values[0])[:2, :2], values[1:]
        case "Similarity2D":
            return values[0] * _rotation(2, values[1])[:2, :2], values[2:]
        case "Euler3D":
            x, y, z = (_rotation(axis, values[axis]) for axis in range(3))
            rotation = z @ y @ x if fixed[3:].any() else z @ x @ y
            return rotation, values[3:]
        case "Versor":
            return _versor(values), still
        case "VersorRigid3D":
            return _versor(values[:3]), values[3:]
        case "Similarity3D":
            return values[6] * _versor(values[:3]), values[3:6]
    return values[:-ndim].reshape(ndim, ndim), values[-ndim:]


def _rotation(axis: int, angle: float) -> np.ndarray:
    cross = np.cross(np.eye(3), np.eye(3)[axis])
    return np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross


def _versor(vector: np.ndarray) -> np.ndarray:
    """The rotation of the unit quaternion with this vector part and a positive scalar part."""
    vector = vector / max(1.0, float(np.linalg.norm(vector)))
    cross = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * np.sqrt(max(0.0, 1 - vector @ vector)) * cross + 2 * cross @ cross


def _field(path: Path, record: Record, ndim: int) -> Field:
    fixed = record.fixed.astype(float)
    if len(fixed) == ndim * (3 + ndim) and is_computable(fixed):
        size, origin, spacing, direction = np.split(fixed, [ndim, 2 * ndim, 3 * ndim])
        grid = Grid(tuple(map(int, size)), homogeneous(direction.reshape(ndim, ndim) * spacing, origin))
        if min(size) >= 1 and prod(grid.size) * ndim == len(record.parameters) and is_invertible(grid.affine):
            return Field(record.parameters.reshape(*grid.shape, ndim), grid, np.eye(ndim + 1), np.eye(ndim))
    raise WarpError(f"{path}: the grid of its displacement field is damaged, or does not fit the field's values.")
