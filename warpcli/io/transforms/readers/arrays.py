"""Bare arrays, from a .npy file or any other source. They say nothing about themselves."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.files import check_size
from warpcli.io.images.npy import load_npy, read_npy_header
from warpcli.io.lazy import copy_out, is_in_memory
from warpcli.io.transforms.unread import Opened, OpenRequest, Unread
from warpcli.notes import note
from warpcli.records import replace
from warpcli.transforms.content import MATRIX_SHAPES, TransformFile
from warpcli.transforms.dense_field import DenseField, disparity_plane, field_conventions, without_infinities
from warpcli.transforms.spec import TransformSpec

_USUAL_KEYS = ("flow", "vol", "field", "warp", "disparity")  # `vol` is VoxelMorph's
_MAP_KEYS = (("map_x", "map_y"), ("mapx", "mapy"))  # as OpenCV's users name them
MOST_LISTED = 12


def read_npy(spec: TransformSpec, request: OpenRequest) -> Opened:
    with spec.path.open("rb") as file:
        shape, _, dtype = read_npy_header(spec.path, file)

    def read() -> TransformFile:
        return array_file(spec, "NumPy .npy", load_npy(spec.path))

    is_mapped = dtype.isnative
    return read() if is_mapped else Unread(2 * prod(shape) * dtype.itemsize, read)


def keyed(file: TransformFile) -> TransformFile:
    """Marks a file whose reader has used `key=`."""
    return replace(file, used_modifiers=(*file.used_modifiers, "key"))


def choose_keys(spec: TransformSpec, names: Sequence[str]) -> list[str]:
    """Return which of a file's arrays is the transform, or which are its components, x first."""
    if spec.key and "+" in spec.key and spec.key not in names:
        return [choose_key(replace(spec, key=key.strip() or spec.key), names) for key in spec.key.split("+")]
    if not spec.key and (pair := _map_keys(names)):
        return pair
    return [choose_key(spec, names)]


def names_a_field(names: Sequence[str]) -> bool:
    return bool(_map_keys(names) or set(names).intersection(_USUAL_KEYS))


def _map_keys(names: Sequence[str]) -> list[str]:
    by_lower_case = {name.lower(): name for name in names}
    pair = next((pair for pair in _MAP_KEYS if set(pair) <= set(by_lower_case)), ())
    return [by_lower_case[key] for key in pair]


def keyed_file(spec: TransformSpec, format: str, arrays: Mapping[str, np.ndarray]) -> TransformFile:
    """Return what the arrays of `choose_keys` amount to."""
    planes = [real_array(spec, array) for array in arrays.values()]
    if len(planes) == 1:
        file = array_file(spec, format, planes[0])
        if file.candidates == ("disparity",) and spec.convention not in (None, "disparity"):
            raise WarpError(
                f"{spec.name}: {next(iter(arrays))!r} has one number a pixel, and a {spec.convention} has two. "
                "Name the arrays of x and y, as in FILE,key=A+B."
            )
        return keyed(file)
    if len({plane.shape for plane in planes}) > 1 or planes[0].ndim < len(planes):
        shapes = " and ".join(f"{key!r} is {array.shape}" for key, array in arrays.items())
        raise WarpError(f"{spec.name}: each component needs one number for each pixel, but {shapes}.")
    default = "map" if tuple(key.lower() for key in arrays) in _MAP_KEYS else "flow"
    file = array_file(spec, format, np.stack(planes, axis=-1), default=default)
    return keyed(replace(file, evidence=f"the arrays {' and '.join(map(repr, arrays))}"))


def choose_key(spec: TransformSpec, names: Sequence[str]) -> str:
    """Return which of a file's arrays is the transform."""
    if not names:
        raise WarpError(f"{spec.path}: it holds no arrays.")
    if spec.key in names or (len(names) == 1 and not spec.key):
        return spec.key or names[0]
    usual = [name for name in names if name in _USUAL_KEYS]
    if len(usual) == 1 and not spec.key:
        note(f"{spec.path}: using {usual[0]!r} of its {len(names)} arrays. Add ,key=NAME for another.")
        return usual[0]
    listed = ", ".join(repr(name) for name in names[:MOST_LISTED])
    if len(names) > MOST_LISTED:
        listed += ", ..."
    problem = f"it has no array named {spec.key!r}" if spec.key else "it holds several arrays"
    raise WarpError(f"{spec.path}: {problem}. Choose one of {listed} with FILE,key=NAME, or x and y with key=A+B.")


def array_file(spec: TransformSpec, format: str, array: np.ndarray, default: str | None = None) -> TransformFile:
    """Matrices, a field, a disparity map, or one of those for each frame, according to the array's shape."""
    array = real_array(spec, array)
    rows = array.swapaxes(-1, -2) if spec.transpose and array.ndim > 1 else array
    if _holds_matrices(rows):
        from warpcli.transforms.matrix_list import matrix_file

        return matrix_file(spec.name, format, rows.reshape(-1, *rows.shape[-2:]))
    whole = _field(spec, format, array, default)
    if not _is_stack(spec, array.shape):
        return whole
    first = _field(spec, format, array[0], default)
    if first.ndim is None:
        first = replace(first, ndim=array.ndim - 2)
    from warpcli.transforms.per_frame import MadeOnDemand, Stacked

    files = MadeOnDemand(len(array), partial(_frame_of, first, array))
    return Stacked(
        spec.name,
        format,
        whole.evidence,
        None,
        tuple(dict.fromkeys(first.candidates + whole.candidates if whole.ndim == 3 else first.candidates)),
        first.ndim,
        default=default,
        held_bytes=array.nbytes if is_in_memory(array) and any(array.strides) else 0,
        first=files[0],
        files=files,
        whole=whole if whole.ndim == 3 else None,
    )


def _frame_of(first: DenseField, stack: np.ndarray, index: int) -> DenseField:
    frame = stack[index]
    return replace(first, values=without_infinities(copy_out(frame)) if frame.ndim == 2 else frame)


def _is_stack(spec: TransformSpec, shape: tuple[int, ...]) -> bool:
    """Return whether the first axis counts frames. (3, H, W, 2) does, unless it is said to be in array order."""
    if len(shape) < 3 or shape[0] == 1:
        return False
    if spec.convention == "disparity":
        return len(shape) == 3 and shape[-1] > 1
    if len(shape) == 4 and (shape[-1] == 3 or (shape[0] == 3 and spec.convention in ("voxel", "coords"))):
        return False
    return len(shape) in (4, 5) and len(shape) - 2 in (shape[1], shape[-1])


def _field(spec: TransformSpec, format: str, array: np.ndarray, default: str | None) -> DenseField:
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
    evidence = f"a bare array, {shape}"
    return DenseField(spec.name, format, evidence, None, candidates, ndim, default=default, values=array, bare=True)


def real_array(spec: TransformSpec, array: np.ndarray) -> np.ndarray:
    """The array in native byte order, if it holds numbers that a transform can be made of."""
    if array.dtype.kind not in "iuf" or array.itemsize > 8 or not array.ndim:
        raise WarpError(
            f"{spec.name}: a transform is an array of real numbers, but this is {array.dtype} {array.shape}."
        )
    check_size(spec.name, array.shape, 0)  # it is loaded already, or mapped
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
