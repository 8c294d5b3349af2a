"""`warpcli.Transform`, and everything else that can stand for a transform."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.api.arguments import HasSource
from warpcli.errors import WarpError
from warpcli.io.transforms.readers.arrays import array_file, keyed_file
from warpcli.io.transforms.unread import OpenRequest, Reader
from warpcli.ops.arguments import as_any_array
from warpcli.options.choices import one_of
from warpcli.options.conventions import SELECTABLE_CONVENTIONS
from warpcli.records import replace
from warpcli.transforms.content import TransformFile
from warpcli.transforms.spec import MODIFIERS, TransformSpec

_OPENCV_STEPS = 32  # into which a fixed-point map cuts a pixel
_TAKES = "a path, text such as 'rotate:12', an array, (map_x, map_y), a function, a Chain or a list of those"


class Transform:
    """A transform that needs a convention or a modifier, as `FILE,map,inverse` does on the command line.

    Args:
        source: Any one transform that `resample` takes.
        convention: What its numbers mean, such as "map" or "itk".
        **modifiers: Such as `inverse=True` or `scale=0.5`. See `warp help transforms`.
    """

    def __init__(self, source: Any, convention: str | None = None, **modifiers: Any) -> None:
        self.source = source
        self.convention = None if convention is None else one_of("convention", convention, SELECTABLE_CONVENTIONS)
        self.modifiers = modifiers
        self.applied_to(TransformSpec("Transform"))  # so that a wrong one is refused here

    def applied_to(self, spec: TransformSpec) -> TransformSpec:
        """Return the spec with this convention and these modifiers."""
        words = [self.convention] if self.convention else []
        words += filter(None, (_modifier_text(name, value) for name, value in self.modifiers.items()))
        for word in words:
            spec = spec.with_modifier(word)
        return spec

    def __repr__(self) -> str:
        source = repr(self.source) if isinstance(self.source, str | os.PathLike) else type(self.source).__name__
        given = {"convention": self.convention, **self.modifiers}
        keywords = [f"{name}={value!r}" for name, value in given.items() if value is not None]
        return f"Transform({', '.join([source, *keywords])})"


def _modifier_text(name: str, value: Any) -> str | None:
    modifier = MODIFIERS.get(name.replace("_", "-"))
    if modifier is None:
        known = ", ".join(each.attribute for each in MODIFIERS.values())
        raise WarpError(f"Transform has no modifier {name!r}. Choose from: {known}.")
    if value is None:
        return None
    if not modifier.value:
        if not isinstance(value, bool | np.bool_):
            raise WarpError(f"{name} must be True or False, not {value!r:.60}.")
        return modifier.word if value else None
    if not isinstance(value, str | os.PathLike | Real):
        raise WarpError(f"{name} must be {modifier.expected or 'a name or a path'}, not {type(value).__name__}.")
    return f"{modifier.word}={os.fspath(value) if isinstance(value, os.PathLike) else value}"


class HasContent(ABC):
    """The base of a class whose objects are transforms in their own right."""

    @property
    @abstractmethod
    def files(self) -> tuple[Path, ...]:
        """Those that it was made from, which no output may replace."""

    @abstractmethod
    def as_content(self, name: str) -> TransformFile: ...


def as_specs(transforms: Any, *, copies: bool = False) -> tuple[TransformSpec, ...]:
    """Return a chain's transforms. With `copies`, a later change to the caller's arrays does not reach them."""
    if transforms is None:
        return ()
    if not _is_chain(transforms):
        return (_as_spec(transforms, "transforms", copies),)
    return tuple(_as_spec(each, f"transforms[{index}]", copies) for index, each in enumerate(transforms))


def _is_chain(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return not (_is_rows_of_numbers(given) or _is_maps(given) or _is_opencv_pair(given))
    return hasattr(given, "__next__")  # such as the paths from a glob


def _is_rows_of_numbers(given: Sequence[Any]) -> bool:
    return bool(given) and all(isinstance(row, list | tuple) and row and isinstance(row[0], Real) for row in given)


def _is_maps(given: Any) -> bool:
    """Return whether it is a tuple with an array for each coordinate. Two matrices are a chain."""
    if not (isinstance(given, tuple) and len(given) in (2, 3) and all(hasattr(each, "__array__") for each in given)):
        return False
    shapes = [tuple(getattr(each, "shape", ())) for each in given]
    return all(len(shape) == len(given) and max(shape) > 4 for shape in shapes)


def _is_opencv_pair(given: Any) -> bool:
    """Return whether it is what OpenCV returns for CV_16SC2 or CV_32FC2: both coordinates, then fractions or None."""
    if not (isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], np.ndarray)):
        return False
    positions, fractions = given
    is_fixed_point = isinstance(fractions, np.ndarray) and fractions.dtype == np.uint16
    return (*fractions.shape, 2) == positions.shape if is_fixed_point else fractions is None and positions.ndim == 3


def _unpacked(positions: np.ndarray, fractions: np.ndarray | None) -> np.ndarray:
    if fractions is None:
        return positions
    y, x = np.divmod(fractions, _OPENCV_STEPS)
    return positions + np.stack([x, y], axis=-1).astype(np.float32) / _OPENCV_STEPS


def _as_spec(given: Any, name: str, copies: bool) -> TransformSpec:
    if isinstance(given, TransformSpec):
        return given
    if _is_opencv_pair(given):
        given = Transform(_unpacked(*given), "map")
    if isinstance(given, Transform):
        return given.applied_to(_as_spec(given.source, name, copies))
    if isinstance(given, str | os.PathLike):
        return TransformSpec.parse(given)
    files = _files_of(given)
    if isinstance(given, HasSource):
        given = given.as_field(name)
    if isinstance(given, Path):
        return TransformSpec.parse(given)
    return TransformSpec(name, reader=_reader_of(given, name, copies), files=files)


def _files_of(given: Any) -> tuple[Path, ...]:
    from warpcli.api import nibabel_objects

    if isinstance(given, HasContent | HasSource):
        return given.files
    return nibabel_objects.files_of(given) if nibabel_objects.is_image(given) else ()


def _reader_of(given: Any, name: str, copies: bool) -> Reader:
    from warpcli.api import nibabel_objects, simpleitk_objects

    if isinstance(given, HasContent):
        return partial(_given_content, given.as_content(name))
    if nibabel_objects.is_image(given):
        return partial(nibabel_objects.read_field, deepcopy(given) if copies else given)
    if simpleitk_objects.is_transform(given) or simpleitk_objects.is_image(given):
        return partial(simpleitk_objects.read_transform, simpleitk_objects.own_copy(given) if copies else given)
    if _is_maps(given):
        return partial(_read_maps, [_as_array(each, name, copies=False) for each in given])  # which are stacked anew
    if hasattr(given, "__array__") or (isinstance(given, list | tuple) and _is_rows_of_numbers(given)):
        return partial(_read_array, _as_array(given, name, copies))
    if callable(given):
        return partial(_read_function, given)
    raise WarpError(f"{name} must be {_TAKES}, not {type(given).__name__}.")


def _as_array(given: Any, name: str, copies: bool) -> np.ndarray:
    if hasattr(given, "detach"):  # a tensor, perhaps on a GPU or with a gradient
        given = given.detach().cpu()
        given = given.float() if str(given.dtype) == "torch.bfloat16" else given  # which NumPy lacks
    array = as_any_array(name, given)
    return array.copy(order="K") if copies else array


def _read_array(array: np.ndarray, spec: TransformSpec, request: OpenRequest) -> TransformFile:
    return array_file(spec, "array", array)


def _read_maps(maps: list[np.ndarray], spec: TransformSpec, request: OpenRequest) -> TransformFile:
    file = keyed_file(spec, "arrays", dict(zip(("map_x", "map_y", "map_z"), maps, strict=False)))
    return replace(file, default="map")


def _read_function(function: Callable[..., Any], spec: TransformSpec, request: OpenRequest) -> TransformFile:
    from warpcli.transforms.function import function_file

    return function_file(spec.name, function)


def _given_content(content: TransformFile, spec: TransformSpec, request: OpenRequest) -> TransformFile:
    return content
