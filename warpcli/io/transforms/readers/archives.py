"""Several arrays in one file: NumPy's .npz and PyTorch's .pt. They are never allowed to run code."""

import pickle
import warnings
import zipfile
from collections.abc import Mapping
from functools import partial
from math import prod
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.files import check_size, reading
from warpcli.io.images.npy import read_npy_header
from warpcli.io.transforms.readers.arrays import choose_keys, keyed_file, names_a_field
from warpcli.io.transforms.unread import Opened, OpenRequest, Unread
from warpcli.notes import note
from warpcli.records import replace
from warpcli.transforms.content import TransformFile
from warpcli.transforms.spec import TransformSpec

_TORCH_BYTES = 512 << 20  # what importing it takes


def read_zip(spec: TransformSpec, request: OpenRequest) -> Opened:
    with reading(spec.path, "a .npz or .pt file"), zipfile.ZipFile(spec.path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_size(spec.path, (1,), unpacked)
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            return Unread(_TORCH_BYTES + unpacked, partial(_read_tensors, spec, unpacked))
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if calibration := _calibration(spec, archive, names):
            return calibration
        keys = choose_keys(spec, names)
        cost = sum(_member_bytes(spec, archive, key) for key in keys) * min(len(keys), 2)
    return Unread(cost, partial(_read_members, spec, keys))


def _read_members(spec: TransformSpec, keys: list[str]) -> TransformFile:
    arrays = {}
    with reading(spec.path, "a .npz file"), zipfile.ZipFile(spec.path) as archive:
        for key in keys:
            with archive.open(f"{key}.npy") as member:
                arrays[key] = np.lib.format.read_array(member, allow_pickle=False)
    return keyed_file(spec, "NumPy .npz", arrays)


def _calibration(spec: TransformSpec, archive: zipfile.ZipFile, names: list[str]) -> TransformFile | None:
    """Return a calibration as OpenCV's tutorial saves one. A field or maps in the same file come first."""
    if spec.key or len(names) < 2 or names_a_field(names):
        return None
    from warpcli.io.transforms.readers.calibration import documents, opencv

    if not opencv.names_a_camera(names):
        return None
    return opencv.calibration_in(spec, "NumPy .npz", documents.small_arrays(archive, names))


def _member_bytes(spec: TransformSpec, archive: zipfile.ZipFile, key: str) -> int:
    """Return what one array of an .npz takes to read."""
    with archive.open(f"{key}.npy") as member:
        shape, _, dtype = read_npy_header(spec.path, member)
    check_size(spec.path, shape, dtype.itemsize)
    nbytes = prod(shape) * dtype.itemsize
    if nbytes > archive.getinfo(f"{key}.npy").file_size:
        raise EOFError("it holds fewer values than its header describes")
    return nbytes if dtype.isnative else 2 * nbytes


def read_pt(spec: TransformSpec, request: OpenRequest) -> Opened:
    stored_bytes = spec.path.stat().st_size
    return Unread(_TORCH_BYTES + stored_bytes, partial(_read_tensors, spec, stored_bytes))


def _read_tensors(spec: TransformSpec, stored_bytes: int) -> Opened:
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
        keys = list(tensors)[-1:]
        note(f"{spec.path}: using the last of its {len(tensors)} tensors. Add ,key=0 for the first.")
    else:
        keys = choose_keys(spec, list(tensors))
    chosen = {key: tensors[key] for key in keys}

    def converted() -> TransformFile:
        arrays = {
            key: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
            for key, tensor in chosen.items()
        }
        file = keyed_file(spec, "PyTorch tensor", arrays)
        return replace(file, held_bytes=file.held_bytes + _TORCH_BYTES)

    if len(keys) > 1 or chosen[keys[0]].dtype == torch.bfloat16:  # they are stacked, or NumPy lacks the type
        return Unread(_TORCH_BYTES + stored_bytes + 4 * sum(tensor.nbytes for tensor in chosen.values()), converted)
    return converted()
