"""The text and .mat files in which ITK and ANTs keep transforms. `itk_classes` gives their records a meaning."""

import struct
from collections.abc import Iterator
from functools import reduce
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.steps import Affine, Field
from warpcli.io.text.numbers import numbers_in
from warpcli.io.transforms.kinds.base import OpenRequest, TransformFile, is_computable
from warpcli.io.transforms.kinds.matrices import Matrices
from warpcli.io.transforms.kinds.steps import ReadySteps
from warpcli.io.transforms.readers.itk_classes import Record, record_step
from warpcli.io.transforms.readers.matrix_text import read_small, text_lines
from warpcli.io.transforms.spec import TransformSpec

_MAT_HEADER_BYTES = 20
_MAT_TYPES = {0: "f8", 10: "f4", 1000: "f8", 1010: "f4"}  # the thousands say that it is big-endian


def read_itk_text(spec: TransformSpec, request: OpenRequest) -> TransformFile:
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
    records = []
    for entry in entries:
        parameters = _numbers(spec.path, entry.get("parameters", ""))
        fixed = _numbers(spec.path, entry.get("fixedparameters", ""))
        records.append(Record(entry["name"], parameters, fixed))
    return itk_file(spec.path, "ITK text transform", records)


def _numbers(path: Path, text: str) -> np.ndarray:
    numbers = numbers_in(text)
    if numbers is None:
        raise WarpError(f"{path}: the parameters {text[:60]!r} are not a list of numbers.")
    return np.array(numbers, dtype=float)


def read_itk_mat(spec: TransformSpec, request: OpenRequest) -> TransformFile:
    """For each transform, the file has its parameters under the class's name, and then `fixed`."""
    arrays = list(_matlab4_arrays(read_small(spec.path)))
    moving = arrays[::2]
    fixed = [values for name, values in arrays[1::2] if name == "fixed"]
    if len(fixed) != len(moving):
        raise ValueError("its fixed parameters are missing")
    records = [Record(name, values, centre) for (name, values), centre in zip(moving, fixed, strict=True)]
    return itk_file(spec.path, "ITK .mat transform", records)


def _matlab4_arrays(data: bytes) -> Iterator[tuple[str, np.ndarray]]:
    position = 0
    while position < len(data):
        name_start = position + _MAT_HEADER_BYTES
        header = data[position:name_start]
        order = "<" if header[19:] == b"\0" else ">"  # a name is shorter than 256 bytes
        code, rows, columns, imaginary, name_length = struct.unpack(f"{order}5I", header.ljust(20, b"\0"))
        if code not in _MAT_TYPES or imaginary:
            raise ValueError("it holds something other than real numbers")
        dtype = np.dtype(order + _MAT_TYPES[code])
        start = name_start + name_length
        position = start + rows * columns * dtype.itemsize
        if position > len(data):
            raise EOFError("it ends inside one of its records")
        name = data[name_start:start].rstrip(b"\0").decode("latin-1")
        yield name, np.frombuffer(data, dtype, rows * columns, start)


def itk_file(path: Path, format: str, records: list[Record]) -> TransformFile:
    """What a list of records amounts to. As in a composite, the last one meets the output point first."""
    composite = bool(records) and records[0].name.startswith("CompositeTransform")
    members = records[1:] if composite else records
    if not members:
        raise WarpError(f"{path}: this {format} file lists no transform; it may be cut short.")
    with np.errstate(all="ignore"):
        ndims, steps = zip(*(record_step(path, record) for record in members), strict=True)
        if len(set(ndims)) > 1:
            raise WarpError(f"{path}: it mixes 2D and 3D transforms.")
        matrices = [step.matrix for step in steps if isinstance(step, Affine)]
        stack = np.array([reduce(np.matmul, matrices)] if composite and matrices else matrices)
    if not is_computable(stack):
        raise WarpError(f"{path}: its parameters hold NaN, or an infinite or huge value; it may be damaged.")
    classes = dict.fromkeys(record.name for record in records)
    evidence = f"ITK's {', '.join(classes)}"
    if len(matrices) < len(steps):
        chain = tuple(step.flipped() for step in reversed(steps))
        grid = next(step.grid for step in chain if isinstance(step, Field))
        return ReadySteps(path, format, evidence, "itk", ("itk",), ndims[0], steps=chain, grid=grid, inverse_grid=grid)
    return Matrices(path, format, evidence, "itk", ("itk", "ras"), ndims[0], matrices=stack, composable=True)
