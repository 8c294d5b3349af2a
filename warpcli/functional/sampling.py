"""`grid_sample` and `warp`: what users pass, checked and handed to the sampling operator."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from warpcli.backends.buffers import MAX_DIMS
from warpcli.backends.scripts import Script
from warpcli.functional.dispatch import are_ordinary, need_derivative
from warpcli.functional.kernel_op import replay
from warpcli.functional.sampler import SAMPLER
from warpcli.functional.tensors import TensorError, backend_for, check_tensors, layout_key
from warpcli.options import ARRAY_CONVENTIONS, DISPLACEMENT_CONVENTIONS, MODE_NAMES, one_of

Check = Callable[[Tensor, Tensor, str], str]  # of an input, a field and its convention, which it returns as spelt


class _Settings(NamedTuple):
    """The operator's arguments after its tensors."""

    convention: str
    mode: str
    padding: str
    fill: float
    align_corners: bool
    like_torch: bool
    image_shape: Sequence[int] = ()
    channels_last: bool = False


class _Repeat(NamedTuple):
    settings: _Settings
    script: Script


_HALVES = (torch.float16, torch.bfloat16)
_PLAIN_TYPES = frozenset([str, int, float, bool, type(None)])
_REPEATS: dict[Hashable, _Repeat] = {}
_REPEATS_KEPT = 256


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool | None = None,
    *,
    fill: float = 0,
) -> Tensor:
    """A replacement for `torch.nn.functional.grid_sample`, with derivatives that are right on the boundary.

    Args:
        input: (N, C, *spatial) with 1 to 3 spatial axes, of a floating or integer type, or bool.
        grid: (N, *points, ndim): positions from -1 to 1, x first, in any shape. Either N may be 1.
        mode: `nearest` (ties go to even), `bilinear` or `bicubic`, in any dimension; also `linear` and `cubic`.
        padding_mode: `zeros`, `border`, `reflection`, `mirror`, `wrap` or `fov`; or one for each axis, x first.
        align_corners: Whether -1 and 1 are the centres of the edge pixels, not their outer faces. None means False.
        fill: The value outside the image under `zeros` and `fov`.

    Returns:
        (N, C, *points) in the input's type, channels-last if the input is. Integers are rounded and saturated.

    >>> grid_sample(torch.tensor([[[10.0, 20.0]]]), torch.tensor([[[0.0], [1.0]]]), align_corners=True)
    tensor([[[15., 20.]]])
    """
    return _sample(_check_grid, input, grid, "grid", mode, padding_mode, fill, align_corners)


def warp(
    input: Tensor,
    field: Tensor,
    *,
    convention: str = "flow",
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: float = 0,
    align_corners: bool = False,
) -> Tensor:
    """Sample `input` where `field` points: under the default convention, `result[y, x] = input[y + v, x + u]`.

    Args:
        input: (N, C, *spatial) with 1 to 3 spatial axes, of a floating or integer type, or bool.
        field: (N, ndim, *points). Either N may be 1.
        convention: Displacements in pixels, with one vector for each pixel of the input: `flow` (x first; x is the
            last axis) or `voxel` (array-axis order). Absolute positions, in any shape: `map` (x first), `coords`
            (array-axis order) or `grid` (x first, normalised to -1..1).
        mode: `nearest` (ties go up), `linear` or `cubic`.
        padding: `zeros`, `border`, `reflection`, `mirror`, `wrap` or `fov`; or one for each axis, x first.
        fill: The value outside the image under `zeros` and `fov`.
        align_corners: For `grid`: whether -1 and 1 are the centres of the edge pixels, not their outer faces.
            As in torch, `reflection` then turns about those centres.

    Returns:
        (N, C, *points) in the input's type, channels-last if the input is. Integers are rounded and saturated.

    >>> warp(torch.tensor([[[10.0, 20.0, 30.0]]]), torch.full((1, 1, 3), 0.5), padding="border")
    tensor([[[15., 25., 30.]]])
    """
    return _sample(_check_field, input, field, convention, mode, padding, fill, align_corners)


def _check_grid(input: Tensor, grid: Tensor, convention: str) -> str:
    check_tensors(input=input, grid=grid)
    if not grid.is_floating_point():
        raise TensorError(f"The grid holds positions from -1 to 1, so it needs a floating type, not {grid.dtype}.")
    _check_shapes(input, grid, "grid", -1)
    return convention


def _check_field(input: Tensor, field: Tensor, convention: str) -> str:
    check_tensors(input=input, field=field)
    convention = one_of("convention", convention, ARRAY_CONVENTIONS)
    _check_shapes(input, field, "field", 1)
    if convention in DISPLACEMENT_CONVENTIONS and field.shape[2:] != input.shape[2:]:
        raise TensorError(
            f"A displacement field needs one vector for each pixel, but it has {tuple(field.shape[2:])} for an input "
            f"of {tuple(input.shape[2:])}. For absolute positions, pass convention='map', 'coords' or 'grid'."
        )
    return convention


def _check_shapes(input: Tensor, field: Tensor, name: str, component_axis: int) -> None:
    shape, ndim = input.shape, input.ndim - 2
    if not 1 <= ndim <= MAX_DIMS:
        raise TensorError(f"The input must be (N, C, *spatial) with 1 to 3 spatial axes, but it is {tuple(shape)}.")
    if field.ndim < 2 or field.shape[component_axis] != ndim:
        expected = f"(N, {ndim}, ...)" if component_axis == 1 else f"(N, ..., {ndim})"
        raise TensorError(f"An input of {tuple(shape)} needs a {name} of {expected}, but it is {tuple(field.shape)}.")
    if shape[0] != field.shape[0] and shape[0] != 1 and field.shape[0] != 1:
        raise TensorError(
            f"The input and the {name} need the same batch size, or 1, but they have {shape[0]} and {field.shape[0]}."
        )
    for size in shape[2:]:
        if size == 0:
            raise TensorError(f"The input, {tuple(shape)}, has an empty spatial axis, so there is nothing to sample.")


def _sample(check: Check, input: Tensor, field: Tensor, *options: Any) -> Tensor:
    """A small call costs less than checking it, so one that repeats an earlier call goes straight to its kernels."""
    tensors = (field, input)
    key = _repeat_key(check, tensors, options)
    if key is not None and (repeat := _REPEATS.get(key)):
        if need_derivative(tensors):
            return SAMPLER.differentiably(field, input, None, None, None, *repeat.settings)
        with backend_for(field) as backend:
            return replay(repeat.script, backend, tensors)

    settings = _checked_settings(check, input, field, *options)
    if _autocast_widens(input, field):
        input = input.float()
    if not input.is_floating_point() and settings.mode == "nearest":
        field = field.detach()  # so that labels can follow a field that is being trained
    if field.ndim - 2 > MAX_DIMS:
        first, last = (1, field.ndim - 2) if settings.like_torch else (2, field.ndim - 1)
        flat = SAMPLER(field.flatten(first, last), input, None, None, None, *settings)
        return flat.unflatten(2, field.shape[first : last + 1])

    arguments = (field, input, None, None, None, *settings)
    result = SAMPLER(*arguments)
    if key is not None and field is tensors[0] and (script := SAMPLER.script_for(*arguments)):
        if len(_REPEATS) >= _REPEATS_KEPT:
            _REPEATS.clear()
        _REPEATS[key] = _Repeat(settings, script)
    return result


def _repeat_key(check: Check, tensors: tuple[Tensor, Tensor], options: tuple) -> Hashable:
    """All that the checks and the kernels depend on. None for a call that must go the long way each time."""
    field, input = tensors
    if not (isinstance(field, Tensor) and isinstance(input, Tensor) and are_ordinary(tensors)):
        return None
    if not _PLAIN_TYPES.issuperset(map(type, options)) or _autocast_widens(input, field):
        return None
    return check, options, layout_key(field), layout_key(input)


def _checked_settings(
    check: Check,
    input: Tensor,
    field: Tensor,
    convention: str,
    mode: str,
    padding: str | Sequence[str],
    fill: float,
    align_corners: bool | None,
) -> _Settings:
    convention = check(input, field, convention)
    if isinstance(fill, Tensor):
        raise TypeError("fill must be a number, not a Tensor: it has no derivative.")
    mode = one_of("mode", mode, MODE_NAMES)
    padding = ",".join(map(str, padding)) if isinstance(padding, tuple | list) else str(padding)
    return _Settings(convention, mode, padding, fill, bool(align_corners), like_torch=check is _check_grid)


def _autocast_widens(input: Tensor, field: Tensor) -> bool:
    """Autocast gives torch's sampler a 16-bit input as float32, or on CUDA in the wider type of the two."""
    if input.dtype not in _HALVES:
        return False
    device = input.device.type
    if device not in ("cpu", "cuda") or not torch.is_autocast_enabled(device):
        return False
    return device == "cpu" or field.dtype != input.dtype
