"""Arrays saved from NumPy or PyTorch. They say nothing about themselves, and they are never allowed to run code."""

import pickle
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.files import check_size, reading
from warpcli.io.images.npy import load_npy, read_npy_header
from warpcli.io.transforms.kinds.base import OpenRequest, TransformFile
from warpcli.io.transforms.kinds.field import DenseField, disparity_plane, field_conventions, without_infinities
from warpcli.io.transforms.kinds.matrices import MATRIX_SHAPES, matrix_file
from warpcli.io.transforms.spec import TransformSpec
from warpcli.notes import note

_USUAL_KEYS = ("flow", "vol", "field", "warp", "disparity")  # `vol` is VoxelMorph's
_TORCH_BYTES = 512 << 20  # what importing it takes
_MOST_LISTED = 12


def read_npy(spec: TransformSpec, request: OpenRequest) -> TransformFile:
    with spec.path.open("rb") as file:
        shape, _, dtype = read_npy_header(spec.path, file)
    if not dtype.isnative:  # any other is mapped
        request.admit(spec.path, 2 * prod(shape) * dtype.itemsize)
    return array_file(spec, "NumPy .npy", load_npy(spec.path))


def read_zip(spec: TransformSpec, request: OpenRequest) -> TransformFile:
    with reading(spec.path, "a .npz or .pt file"), zipfile.ZipFile(spec.path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_size(spec.path, (1,), unpacked)
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            return _read_tensors(spec, request, unpacked)
        key = choose_key(spec, [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")])
        with archive.open(f"{key}.npy") as member:
            shape, _, dtype = read_npy_header(spec.path, member)
            check_size(spec.path, shape, dtype.itemsize)
            if prod(shape) * dtype.itemsize > archive.getinfo(member.name).file_size:
                raise EOFError("it holds fewer values than its header describes")
            copies = 1 if dtype.isnative else 2
            request.admit(spec.path, copies * prod(shape) * dtype.itemsize)
            member.seek(0)
            return keyed(array_file(spec, "NumPy .npz", np.lib.format.read_array(member, allow_pickle=False)))


def read_pt(spec: TransformSpec, request: OpenRequest) -> TransformFile:
    return _read_tensors(spec, request, spec.path.stat().st_size)


def _read_tensors(spec: TransformSpec, request: OpenRequest, stored_bytes: int) -> TransformFile:
    request.admit(spec.path, _TORCH_BYTES + stored_bytes)
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(spec.path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise WarpError(
            f"{spec.path}: it is damaged or holds Python objects other than tensors, which are never loaded. "
            "Save the tensor alone."
        ) from error
    named: Mapping[Any, Any] = {"tensor": content}
    if isinstance(content, Mapping):
        named = content
    elif isinstance(content, list | tuple):
        named = dict(enumerate(content))
    tensors = {str(name): value for name, value in named.items() if isinstance(value, torch.Tensor)}
    if isinstance(content, list) and len(tensors) > 1 and not spec.key:  # RAFT's estimates, each better than the last
        key = list(tensors)[-1]
        note(f"{spec.path}: using the last of its {len(tensors)} tensors. Add ,key=0 for the first.")
    else:
        key = choose_key(spec, list(tensors))
    tensor = tensors[key]
    if tensor.dtype == torch.bfloat16:  # which NumPy lacks
        request.admit(spec.path, _TORCH_BYTES + stored_bytes + 2 * tensor.nbytes)
        tensor = tensor.float()
    file = array_file(spec, "PyTorch tensor", tensor.numpy(force=True))
    return replace(keyed(file), held_bytes=_TORCH_BYTES)


def keyed(file: TransformFile) -> TransformFile:
    """Marks a file whose reader has heeded `key=`."""
    return replace(file, heeded=(*file.heeded, "key"))


def choose_key(spec: TransformSpec, names: Sequence[str]) -> str:
    """Which of a file's arrays is the transform."""
    if not names:
        raise WarpError(f"{spec.path}: it holds no arrays.")
    if spec.key in names or (len(names) == 1 and not spec.key):
        return spec.key or names[0]
    usual = [name for name in names if name in _USUAL_KEYS]
    if len(usual) == 1 and not spec.key:
        note(f"{spec.path}: using {usual[0]!r} of its {len(names)} arrays. Add ,key=NAME for another.")
        return usual[0]
    listed = ", ".join(repr(name) for name in names[:_MOST_LISTED])
    if len(names) > _MOST_LISTED:
        listed += ", ..."
    problem = f"it has no array named {spec.key!r}" if spec.key else "it holds several arrays"
    raise WarpError(f"{spec.path}: {problem}. Choose one of {listed} with FILE,key=NAME.")


def array_file(spec: TransformSpec, format: str, array: np.ndarray) -> TransformFile:
    """A field, a disparity map or matrices, according to the array's shape."""
    array = real_array(spec, array)
    if _holds_matrices(array):
        return matrix_file(spec.path, format, array.reshape(-1, *array.shape[-2:]))
    shape = array.shape
    fitting = [ndim for ndim in (1, 2, 3) if _could_be_field(shape, ndim)]
    ndim = fitting[0] if len(fitting) == 1 else None
    candidates = field_conventions(ndim) if fitting or len(shape) > 2 else ()
    if disparity_plane(array) is not None:
        candidates += ("disparity",)
        if not fitting:
            array = without_infinities(array)
            ndim = 2
        elif ndim != 2:
            ndim = None
    return DenseField(spec.path, format, f"a bare array, {shape}", None, candidates, ndim, values=array, bare=True)


def real_array(spec: TransformSpec, array: np.ndarray) -> np.ndarray:
    """The array in native byte order, if it holds numbers that a transform can be made of."""
    if array.dtype.kind not in "iuf" or array.itemsize > 8 or not array.ndim:
        raise WarpError(
            f"{spec.path}: a transform is an array of real numbers, but this is {array.dtype} {array.shape}."
        )
    check_size(spec.path, array.shape, 0)  # it is loaded already, or mapped
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _holds_matrices(array: np.ndarray) -> bool:
    if array.ndim not in (2, 3) or array.shape[-2:] not in MATRIX_SHAPES:
        return False
    # Two matrices have the shape of a tiny components-first field, which would not end in rows of 0 0 1.
    return array.ndim == 2 or len(array) != 2 or bool((array[:, -1] == np.eye(array.shape[-1])[-1]).all())


def _could_be_field(shape: tuple[int, ...], ndim: int) -> bool:
    if len(shape) == ndim + 2 and shape[0] == 1:
        shape = shape[1:]
    return len(shape) == ndim == 1 or (len(shape) == ndim + 1 and ndim in (shape[0], shape[-1]))
