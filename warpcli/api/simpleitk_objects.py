"""SimpleITK's images and transforms, in and out. They give what their files would. SimpleITK is the caller's import."""

import sys
from collections.abc import Iterator
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import lps_flip
from warpcli.io.images.image import Image, ReadRequest, Storage
from warpcli.io.transforms.unread import Opened, OpenRequest
from warpcli.space import AxisOrder, Name, Space, World
from warpcli.transforms.spec import TransformSpec


def _sitk() -> Any:
    return sys.modules.get("SimpleITK")


def is_image(given: Any) -> bool:
    return _sitk() is not None and isinstance(given, _sitk().Image)


def is_transform(given: Any) -> bool:
    return _sitk() is not None and isinstance(given, _sitk().Transform)


def read(given: Any, name: Name, request: ReadRequest) -> Image:
    from warpcli.io.images.headers import affine_of_axes
    from warpcli.io.images.volume import VolumeMetadata, volume_grid

    rank = given.GetDimension()
    ndim = min(rank, 3)
    values = _view(given, name)
    axes = np.reshape(given.GetDirection(), (rank, rank)) * given.GetSpacing()
    affine = lps_flip(3) @ affine_of_axes(name, axes[:ndim, :ndim], np.array(given.GetOrigin()[:ndim]))
    grid = volume_grid((*given.GetSize()[:ndim], 1)[:3], affine, request.ndim or ndim)
    channels = given.GetNumberOfComponentsPerPixel()

    def frames() -> Iterator[np.ndarray]:
        return iter(_view(given, name).reshape(-1, *grid.shape, channels))

    space = Space(name, grid, World.RAS, AxisOrder.X_FIRST, metadata=VolumeMetadata(affine))
    return Image(space, values.dtype, channels, frames, given.GetSize()[:2:-1], Storage(format="SimpleITK image"))


def blank(given: Any, result: Image) -> tuple[Any, np.ndarray]:
    """Return an image for the result, whose axes after the third are `given`'s, and its pixels to write into."""
    from warpcli.io.images.headers import lps_affine
    from warpcli.io.images.volume import world_affine

    if result.dtype == np.float16:
        raise WarpError("dtype: a SimpleITK image cannot hold float16.")
    ndim = result.grid.ndim
    is_vector = result.channels > 1
    stored = np.uint8 if result.dtype == bool else result.dtype
    pixel_id = _sitk().GetImageFromArray(np.zeros((1, 1, 1), stored), isVector=is_vector).GetPixelID()
    size = [*result.grid.size, *result.series_shape[::-1]]
    image = _sitk().Image([int(side) for side in size], pixel_id, int(result.channels))
    rank = image.GetDimension()
    affine = lps_affine(result, world_affine(result))
    steps = np.linalg.norm(affine[:-1, :ndim], axis=0)
    direction = np.eye(rank)
    direction[:ndim, :ndim] = affine[:ndim, :ndim] / steps
    image.SetDirection(direction.ravel().tolist())
    image.SetSpacing([*steps.tolist(), *given.GetSpacing()[3:]])
    image.SetOrigin([*affine[:ndim, -1].tolist(), *given.GetOrigin()[3:]])
    return image, _view(image, result.name, writable=True).view(result.dtype)


def own_copy(given: Any) -> Any:
    """Return what no later change to a transform reaches. A composite is copied on a change, or when it is read."""
    return _sitk().CompositeTransform(given) if type(given) is _sitk().CompositeTransform else deepcopy(given)


def read_transform(given: Any, spec: TransformSpec, request: OpenRequest) -> Opened:
    """Return a transform, or an image of displacements, as ITK would write it."""
    from warpcli.io.transforms.readers.itk import itk_file
    from warpcli.io.transforms.readers.itk_classes import Record

    records = [Record(*each) for each in _records(given, spec.name)]
    composite = Record("CompositeTransform", np.empty(0), np.empty(0))
    return itk_file(spec.name, "SimpleITK transform", [composite, *records])


def _records(given: Any, name: Name) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the class's name, the parameters and the fixed parameters of each transform that it is made of."""
    ndim = given.GetDimension()
    ending = f"_double_{ndim}_{ndim}"
    if is_image(given):
        if given.GetNumberOfComponentsPerPixel() != ndim:
            raise WarpError(f"{name}: a {ndim}D field has {ndim} numbers for each voxel, and this image does not.")
        fixed = [*given.GetSize(), *given.GetOrigin(), *given.GetSpacing(), *given.GetDirection()]
        yield f"DisplacementFieldTransform{ending}", _view(given, name).ravel(), np.array(fixed, float)
        return
    transform = given.Downcast() if type(given) is _sitk().Transform else given
    kind = type(transform).__name__
    if kind == "DisplacementFieldTransform":
        yield from _records(transform.GetDisplacementField(), name)
    elif kind == "CompositeTransform" and transform.GetNumberOfTransforms():
        for index in range(transform.GetNumberOfTransforms()):
            yield from _records(transform.GetNthTransform(index), name)
    elif not transform.GetNumberOfParameters():
        yield f"TranslationTransform{ending}", np.zeros(ndim), np.empty(0)
    else:
        order = f"_{transform.GetOrder()}" if kind == "BSplineTransform" else ""
        yield f"{kind}{ending}{order}", np.array(transform.GetParameters()), np.array(transform.GetFixedParameters())


def _view(given: Any, name: Name, *, writable: bool = False) -> np.ndarray:
    """Return its pixels without a copy. The array keeps the image alive, as SimpleITK's own view does not."""
    if "complex" in given.GetPixelIDTypeAsString() or "label" in given.GetPixelIDTypeAsString():
        raise WarpError(f"{name}: its pixels are {given.GetPixelIDTypeAsString()}. Cast it to plain numbers first.")
    view = _sitk().GetArrayViewFromImage(given)
    interface = view.__array_interface__ | {"data": (view.ctypes.data, not writable)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, view=view, image=given))
