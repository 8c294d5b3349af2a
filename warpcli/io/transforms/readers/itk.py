"""ITK and ANTs transforms: the meaning of each class's parameters, and the text and .mat files that hold them."""

import re
import struct
from functools import reduce
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine, Field
from warpcli.io.images.nifti.header import is_invertible
from warpcli.io.transforms.file import TransformFile, is_computable
from warpcli.io.transforms.readers.matrix_text import numbers_in, read_small, text_lines
from warpcli.io.transforms.spec import TransformSpec


class Record(NamedTuple):
    """One transform as ITK stores it."""

    name: str  # such as AffineTransform_double_3_3
    parameters: np.ndarray
    fixed: np.ndarray


def read_itk_text(spec: TransformSpec) -> TransformFile:
    entries: list[dict[str, str]] = []
    for number, line in text_lines(spec.path):
        key, colon, value = (part.strip() for part in line.partition(":"))
        key = key.lower()
        if key == "transform" and colon:
            entries.append({"name": value})
        elif entries and key in ("parameters", "fixedparameters") and key not in entries[-1]:
            entries[-1][key] = value
        elif entries:
            raise WarpError(f"{spec.path}: line {number}, {line[:40]!r}, does not belong in an ITK transform.")
    records = [
        Record(entry["name"], *(_numbers(spec.path, entry.get(key, "")) for key in ("parameters", "fixedparameters")))
        for entry in entries
    ]
    return itk_file(spec.path, "ITK text transform", records)


def _numbers(path: Path, text: str) -> np.ndarray:
    numbers = numbers_in(text)
    if numbers is None:
        raise WarpError(f"{path}: the parameters {text[:60]!r} are not a list of numbers.")
    return np.array(numbers, dtype=float)


def read_itk_mat(spec: TransformSpec) -> TransformFile:
    """MATLAB version 4: for each transform, its parameters under the class's name and then `fixed`."""
    data, position, arrays = read_small(spec.path), 0, []
    while position < len(data):
        order = "<" if data[position + 19 : position + 20] == b"\0" else ">"  # a name is shorter than 256 bytes
        header = data[position : position + 20].ljust(20, b"\0")
        code, rows, columns, imaginary, name_length = struct.unpack(f"{order}5I", header)
        if code not in (0, 10, 1000, 1010) or imaginary:
            raise ValueError("it holds something other than real numbers")
        start, dtype = position + 20 + name_length, np.dtype(f"{order}f{4 if code % 1000 else 8}")
        if start + rows * columns * dtype.itemsize > len(data):
            raise EOFError("it ends inside one of its records")
        name = data[position + 20 : start].rstrip(b"\0").decode("latin-1")
        values = np.frombuffer(data, dtype, rows * columns, start)
        arrays.append((name, values))
        position = start + values.nbytes
    if [name for name, _ in arrays[1::2]] != ["fixed"] * len(arrays[::2]):
        raise ValueError("its fixed parameters are missing")
    records = [Record(*named, fixed) for named, (_, fixed) in zip(arrays[::2], arrays[1::2], strict=True)]
    return itk_file(spec.path, "ITK .mat transform", records)


def itk_file(path: Path, format: str, records: list[Record]) -> TransformFile:
    """What a list of records amounts to. As in a composite, the last one meets the output point first."""
    composite = bool(records) and records[0].name.startswith("CompositeTransform")
    if not records[composite:]:
        raise WarpError(f"{path}: this {format} file lists no transform; it may be cut short.")
    with np.errstate(all="ignore"):
        ndims, steps = zip(*(_step(path, record) for record in records[composite:]), strict=True)
        matrices = [step.matrix for step in steps if isinstance(step, Affine)]
        if len(set(ndims)) > 1:
            raise WarpError(f"{path}: it mixes 2D and 3D transforms.")
        stack = np.array([reduce(np.matmul, matrices)] if composite and matrices else matrices)
    if not is_computable(stack):
        raise WarpError(f"{path}: its parameters hold NaN, or an infinite or huge value; it may be damaged.")
    about = path, format, f"ITK's {', '.join(dict.fromkeys(record.name for record in records))}", "itk"
    if len(matrices) < len(steps):
        return TransformFile(*about, ("itk",), ndims[0], chain=tuple(step.flipped() for step in reversed(steps)))
    return TransformFile(*about, ("itk", "ras"), ndims[0], matrices=stack, composable=True)


def _step(path: Path, record: Record) -> tuple[int, Affine | Field]:
    """The record's dimension, and its step in LPS."""
    match = re.fullmatch(r"(\w{1,60}?)_(?:double|float)_([23])_\2", record.name)
    if not match:
        raise WarpError(f"{path}: {record.name[:60]!r} is not the name of a 2D or 3D ITK transform.")
    kind, ndim = match[1].removesuffix("Transform"), int(match[2])
    if kind.endswith("DisplacementField"):
        return ndim, _field(path, record, ndim)
    counts = _PARAMETER_COUNTS.get(kind, {})
    if ndim not in counts:
        raise WarpError(
            f"{path}: ITK's {record.name} is not supported. Make a field of it with: "
            "antsApplyTransforms -r REFERENCE -t FILE -o [field.nii.gz,1]"
        )
    centres = (0, ndim) if kind in ("Identity", "Translation") else (3, 4) if kind == "Euler3D" else (ndim,)
    if len(record.parameters) != counts[ndim] or len(record.fixed) not in centres:
        raise WarpError(
            f"{path}: {record.name} has {counts[ndim]} parameters and {centres[0]} fixed ones, but the file gives "
            f"{len(record.parameters)} and {len(record.fixed)}; it may be cut short."
        )
    linear, shift = _linear_and_shift(kind, ndim, record.parameters.astype(float), record.fixed)
    centre = record.fixed[:ndim].astype(float) if len(record.fixed) else np.zeros(ndim)
    return ndim, Affine(homogeneous(linear, shift + centre - linear @ centre))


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
        case "Identity" | "Translation":
            return np.eye(ndim), values if len(values) else still
        case "Scale":
            return np.diag(values), still
        case "Euler2D" | "Rigid2D":
            return _rotation(2, values[0])[:2, :2], values[1:]
        case "Similarity2D":
            return values[0] * _rotation(2, values[1])[:2, :2], values[2:]
        case "Euler3D":
            x, y, z = (_rotation(axis, values[axis]) for axis in range(3))
            return z @ y @ x if fixed[3:].any() else z @ x @ y, values[3:]
        case "Versor":
            return _versor(values), still
        case "VersorRigid3D" | "Similarity3D":
            return values[6:].prod() * _versor(values[:3]), values[3:6]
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
