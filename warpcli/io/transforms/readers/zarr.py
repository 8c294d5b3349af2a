"""Fields in Zarr stores. A plain array is read as a .npy is; an OME-Zarr image also says where its vectors lie."""

from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import bytes_of
from warpcli.io.files import check_size
from warpcli.io.images.zarr.array import KIND, ZarrView
from warpcli.io.images.zarr.image import find_array, image_of
from warpcli.io.transforms.readers.arrays import array_file, keyed, keyed_file
from warpcli.io.transforms.unread import Opened, OpenRequest, Unread, then
from warpcli.limits import limits
from warpcli.options.conventions import CONVENTIONS, Tool
from warpcli.records import replace
from warpcli.transforms.content import TransformFile
from warpcli.transforms.conventions import usual_for_arrays
from warpcli.transforms.dense_field import DenseField, field_conventions
from warpcli.transforms.per_frame import Stacked
from warpcli.transforms.spec import TransformSpec


def read_zarr_field(spec: TransformSpec, request: OpenRequest) -> Opened:
    if spec.key and "+" in spec.key and not (spec.path / spec.key).exists():
        arrays = {key: find_array(spec.path / key)[0] for key in spec.key.split("+")}
        for array in arrays.values():
            check_size(spec.path, array.shape, array.dtype.itemsize)
        cost = 2 * sum(array.nbytes for array in arrays.values())
        return Unread(cost, lambda: keyed_file(spec, KIND, {key: array[...] for key, array in arrays.items()}))
    return then(_read(spec), keyed)


def _read(spec: TransformSpec) -> Opened:
    array, axes, details = find_array(spec.path / spec.key if spec.key else spec.path)
    if details:
        return _placed_field(spec, array, axes, details)
    view = ZarrView(spec.path, array, tuple(range(array.ndim)))
    whole = Unread(2 * bytes_of(view), lambda: array_file(spec, KIND, view[...]))
    if _is_small(view) or view.ndim < 3 or not {2, 3} & {*view.shape[:2], view.shape[-1]}:
        check_size(spec.path, view.shape, view.dtype.itemsize)
        return whole
    file = array_file(spec, KIND, np.broadcast_to(np.zeros((), view.dtype), view.shape))  # only the shape matters
    if isinstance(file, Stacked) and isinstance(first := file.first, DenseField) and not file.whole:
        frames: list[Any] = [replace(view, axes=view.axes[1:], at=(index,)) for index in range(view.shape[0])]
        files = [replace(first, values=frame) for frame in frames]
        return replace(file, first=files[0], files=files)
    if not isinstance(file, DenseField):  # a long series of matrices, or three frames
        return whole
    values: Any = replace(view, axes=view.axes[1:], at=(0,)) if file.ndim == view.ndim - 2 else view
    return replace(file, values=values)


def _is_small(view: ZarrView) -> bool:
    return bytes_of(view) <= limits().loaded_field_bytes


def _placed_field(spec: TransformSpec, array: Any, axes: list[Any], details: dict[str, Any]) -> TransformFile:
    components = image_of(spec.path, array, axes, details, None).channels
    image = image_of(spec.path, array, axes, details, components)
    ndim = image.grid.ndim
    if components != ndim or image.frame_count > 1 or image.dtype == bool:
        raise WarpError(
            f"{spec.path}: a {ndim}D field in OME-Zarr has {ndim} channels of numbers and one time point, but this is "
            f"{array.shape}. If it is an image, give it as the input or the reference."
        )
    view: Any = next(image.frames())
    values = view[...] if _is_small(view) else view
    evidence = f"an OME-Zarr image of {ndim} channels"
    default = usual_for_arrays(ndim)
    candidates = tuple(name for name in field_conventions(ndim) if CONVENTIONS[name].world is not Tool.FSL)
    return DenseField(
        spec.path, "OME-Zarr", evidence, None, candidates, ndim, default=default, values=values, calibrated=image.space
    )
