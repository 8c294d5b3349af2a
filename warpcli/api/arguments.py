"""What users pass to the library, as the engine takes it. Each refusal names its argument."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.commands.inspection import Inspection
from warpcli.engine.inputs import open_source
from warpcli.errors import WarpError
from warpcli.io.files import check_size
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.in_memory import ImageSource, InMemory
from warpcli.io.images.npy import array_image
from warpcli.notes import quietly
from warpcli.ops.arguments import as_array
from warpcli.options.choices import as_switch
from warpcli.options.settings import Settings
from warpcli.records import field_names, replace
from warpcli.space import AxisOrder
from warpcli.threads import thread_limit

_SETTINGS = field_names(Settings)
_RUNNING = ("threads", "quiet")
_OF_SAVING = ("output", "mask", "preview", "compare", "within", "report", "memory", "scheduler")


class HasSource(ABC):
    """The base of a class whose objects are images in their own right."""

    @property
    @abstractmethod
    def files(self) -> tuple[Path, ...]:
        """Those that it is read or computed from, which no output may replace."""

    @abstractmethod
    def as_source(self, name: str) -> ImageSource: ...

    @abstractmethod
    def as_field(self, name: str) -> Path | np.ndarray: ...


def as_path(name: str, given: Any) -> Path:
    if not isinstance(given, str | os.PathLike) or "\0" in str(given):
        raise WarpError(f"{name} must be a path, not {type(given).__name__}.")
    return Path(given)


def as_source(name: str, given: Any) -> ImageSource:
    if isinstance(given, str | os.PathLike):
        return as_path(name, given)
    if isinstance(given, HasSource):
        return given.as_source(name)
    from warpcli.api import nibabel_objects, simpleitk_objects

    if nibabel_objects.is_image(given):
        return InMemory(name, partial(nibabel_objects.read, given, name), nibabel_objects.files_of(given))
    if simpleitk_objects.is_image(given):
        return InMemory(name, partial(simpleitk_objects.read, given, name))
    if not (hasattr(given, "__array__") or hasattr(given, "__array_interface__")) or np.isscalar(given):
        kinds = "a path, an Image, a NumPy array, a nibabel image or a SimpleITK image"
        raise WarpError(f"{name} must be {kinds}, not {type(given).__name__}.")
    if type(given).__module__.startswith("PIL."):
        return InMemory(name, partial(_pillow_image, name, given))
    return InMemory(name, partial(array_image, name, as_array(name, given)))


def _pillow_image(name: str, given: Any, request: ReadRequest) -> Image:
    """Return its array, but with alpha as such, and with a palette's colours unless the mode copies."""
    if given.mode == "PA" or (given.mode == "P" and not request.keep_palette):
        given = given.convert("RGBA" if given.has_transparency_data else "RGB")
    array = as_array(name, given)
    image = array_image(name, array, replace(request, axes="yxc" if array.ndim == 3 else None))
    return replace(image, alpha=given.mode in ("LA", "RGBA"))


def as_image_or_shape(name: str, given: Any) -> ImageSource:
    """Return an image of which only the grid counts. A shape stands for an array of that shape."""
    if not isinstance(given, tuple | list):
        return as_source(name, given)
    if not (given and all(isinstance(side, Integral) and int(side) > 0 for side in given)):
        raise WarpError(
            f"{name} must be an image or a shape of whole numbers. For a shape and an affine, give "
            "Image.from_array(numpy.empty(shape), affine)."
        )
    return InMemory(name, partial(_blank, name, tuple(map(int, given))))


def _blank(name: str, shape: tuple[int, ...], request: ReadRequest) -> Image:
    check_size(name, shape[::-1], 0)
    if len(shape) == request.ndim:  # it has no channels, whatever the input has
        request = replace(request, axes=None)
    return array_image(name, np.broadcast_to(np.uint8(0), shape), request)


def as_reference(given: Any, source: ImageSource | None, settings: Settings) -> tuple[ImageSource | None, Settings]:
    """Return the reference, and the settings that go with it. A shape is a canvas, but it resizes a scan."""
    reference = None if given is None else as_image_or_shape("reference", given)
    if source is None or not isinstance(given, tuple | list):
        return reference, settings
    with quietly():
        space = open_source(source, min(len(given), 3), settings).space
    if not space.is_placed:
        return reference, settings
    ndim = space.grid.ndim
    shape = tuple(map(int, given))
    size = shape[:ndim] if space.axis_order is AxisOrder.X_FIRST else shape[::-1]  # a scan's frames come last
    if len(size) != ndim:
        raise WarpError(f"reference has {len(size)} sides, but the image is {ndim}D.")
    return None, replace(settings, size=size)


def as_settings(function: str, flags: Mapping[str, Any], base: Settings | None = None) -> Settings:
    for name in flags:
        if name in _OF_SAVING:
            raise WarpError(f"{function} has no {name}=. That goes to the result's save(), or to warp_file.")
        if name not in (*_SETTINGS, *_RUNNING):
            raise WarpError(f"{function} has no keyword {name!r}. Choose from: {', '.join((*_SETTINGS, *_RUNNING))}.")
    chosen = {name: value for name, value in flags.items() if name in _SETTINGS}
    return replace(base, **chosen) if base else Settings(**chosen)


def as_inspection(flags: Mapping[str, Any]) -> Inspection:
    names = [name for name in ("preview", "within", "report") if flags.get(name) is not None]
    paths = {name: as_path(name, flags[name]) for name in names}
    return Inspection(compare=as_switch("compare", flags.get("compare")), **paths)


@contextmanager
def running(flags: Mapping[str, Any]) -> Iterator[None]:
    """Apply the flags that say how to work, and not what to compute."""
    with quietly(as_switch("quiet", flags.get("quiet"))), thread_limit(flags.get("threads")):
        yield
