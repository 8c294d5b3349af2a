"""`grid_sample`, `warp` and `affine_sample`: what users pass, checked and handed to the sampling operators."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from warpcli.backends.buffers import MAX_DIMS
from warpcli.errors import WarpError
from warpcli.functional.affine_op import AFFINE_SAMPLE
from warpcli.functional.onnx_export import as_onnx_grid_sample, is_exporting_onnx
from warpcli.functional.repeats import remember_call, repeat_call
from warpcli.functional.sample_op import SAMPLE
from warpcli.functional.tensors import TensorError, check_tensors, whole_numbers
from warpcli.functional.torch_private import is_overridden
from warpcli.options.choices import one_of
from warpcli.options.conventions import ARRAY_CONVENTIONS, DISPLACEMENT_CONVENTIONS
from warpcli.options.sampling import MODES, differentiable_mode

_HALVES = (torch.float16, torch.bfloat16)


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
    if is_overridden(input, grid):
        arguments = (input, grid, mode, padding_mode, align_corners)
        return handle_torch_function(grid_sample, (input, grid), *arguments, fill=fill)
    return _sample(input, grid, ("grid", mode, padding_mode, fill, align_corners, True))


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
    if is_overridden(input, field):
        options: dict[str, Any] = {"convention": convention, "mode": mode, "padding": padding, "fill": fill}
        return handle_torch_function(warp, (input, field), input, field, align_corners=align_corners, **options)
    return _sample(input, field, (convention, mode, padding, fill, align_corners, False))


def affine_sample(
    input: Tensor,
    theta: Tensor,
    size: Sequence[int] | None = None,
    mode: str = "bilinear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool | None = False,
    *,
    fill: float = 0,
) -> Tensor:
    """`grid_sample(input, affine_grid(theta, size))`, without building the grid.

    Args:
        input: (N, C, H, W) or (N, C, D, H, W), of a floating or integer type, or bool.
        theta: (N, 2, 3) or (N, 3, 4): from the output's normalised coordinates to the input's. Either N may be 1.
        size: The result's (N, C, H, W) or (N, C, D, H, W), of which the spatial sizes count. None means the input's.

    The other arguments and the result are those of `grid_sample`.

    >>> mirror = torch.tensor([[[-1.0, 0, 0], [0, 1, 0]]])
    >>> affine_sample(torch.tensor([[[[10.0, 20.0, 30.0]]]]), mirror)
    tensor([[[[30., 20., 10.]]]])
    """
    if is_overridden(input, theta):
        arguments = (input, theta, size, mode, padding_mode, align_corners)
        return handle_torch_function(affine_sample, (input, theta), *arguments, fill=fill)
    _check_theta(input, theta)
    points = _affine_points(input, size)
    if is_exporting_onnx():
        grid = torch.nn.functional.affine_grid(theta, [theta.shape[0], 1, *points], bool(align_corners))
        return grid_sample(input, grid, mode, padding_mode, align_corners, fill=fill)
    if _autocast_widens(input, theta):
        input = input.float()
    mode, padding = _names(mode, padding_mode, fill)
    settings = ("grid", mode, padding, fill, bool(align_corners), True)
    return AFFINE_SAMPLE(_for_labels(theta, input, mode), input, None, None, None, *settings, (), False, points)


def _sample(input: Tensor, field: Tensor, options: tuple) -> Tensor:
    if (repeated := repeat_call(field, input, options)) is not None:
        return repeated

    convention, mode, padding, fill, align_corners, like_torch = options
    if like_torch:
        _check_grid(input, field)
    else:
        convention = one_of("convention", convention, ARRAY_CONVENTIONS)
        _check_field(input, field, convention)
    mode, padding = _names(mode, padding, fill)
    if _autocast_widens(input, field):
        return _sample(input.float(), field, options)
    if is_exporting_onnx():
        return as_onnx_grid_sample(input, field, mode, padding, fill, bool(align_corners), like_torch)
    field = _for_labels(field, input, mode)
    others = (None, None, None, convention, mode, padding, fill, bool(align_corners), like_torch, (), False, ())
    if field.ndim - 2 > MAX_DIMS:
        first = 1 if like_torch else 2
        last = first + field.ndim - 3
        return SAMPLE(field.flatten(first, last), input, *others).unflatten(2, field.shape[first : last + 1])
    result = SAMPLE(field, input, *others)
    remember_call(result, field, input, options, others)
    return result


def _names(mode: str, padding: str | Sequence[str], fill: float) -> tuple[str, str]:
    """The mode and the padding as an operator's schema takes them."""
    if isinstance(fill, Tensor):
        raise TypeError("fill must be a number, not a Tensor: it has no derivative.")
    if isinstance(fill, list | tuple) or getattr(fill, "ndim", 0) > 0:
        raise WarpError("On tensors, fill must be one number, which every channel takes.")
    mode = differentiable_mode(mode)
    if isinstance(padding, tuple | list):
        return mode, ",".join(map(str, padding))
    return mode, str(padding)


def _for_labels(field: Tensor, input: Tensor, mode: str) -> Tensor:
    """Labels can follow a field that is being trained, though an integer result carries no derivative."""
    if not input.is_floating_point() and MODES[mode].copies:
        return field.detach()
    return field


def _check_theta(input: Tensor, theta: Tensor) -> None:
    check_tensors(input=input, theta=theta)
    ndim = input.ndim - 2
    if ndim not in (2, 3):
        raise TensorError(f"The input must be (N, C, H, W) or (N, C, D, H, W), but it is {tuple(input.shape)}.")
    if not theta.is_floating_point():
        raise TensorError(f"theta needs a floating type, not {theta.dtype}.")
    if theta.shape[1:] != (ndim, ndim + 1):
        raise TensorError(
            f"An input of {tuple(input.shape)} needs a theta of (N, {ndim}, {ndim + 1}), "
            f"but it is {tuple(theta.shape)}."
        )
    check_shapes(input, theta, "theta", 1)


def _affine_points(input: Tensor, size: Sequence[int] | None) -> list[int]:
    sizes = whole_numbers("size", input.shape if size is None else size)
    if len(sizes) != input.ndim or any(each < 1 for each in sizes[2:]):
        axes = "H, W" if input.ndim == 4 else "D, H, W"
        raise TensorError(f"size must be (N, C, {axes}) with no empty spatial axis, but it is {tuple(sizes)}.")
    return sizes[2:]


def _check_grid(input: Tensor, grid: Tensor) -> None:
    check_tensors(input=input, grid=grid)
    if not grid.is_floating_point():
        raise TensorError(f"The grid holds positions from -1 to 1, so it needs a floating type, not {grid.dtype}.")
    check_shapes(input, grid, "grid", -1)


def _check_field(input: Tensor, field: Tensor, convention: str) -> None:
    check_tensors(input=input, field=field)
    check_shapes(input, field, "field", 1)
    if convention in DISPLACEMENT_CONVENTIONS and field.shape[2:] != input.shape[2:]:
        raise TensorError(
            f"A displacement field needs one vector for each pixel, but it has {tuple(field.shape[2:])} for an input "
            f"of {tuple(input.shape[2:])}. For absolute positions, pass convention='map', 'coords' or 'grid'."
        )


def check_shapes(input: Tensor, field: Tensor, name: str, component_axis: int) -> None:
    shape = input.shape
    ndim = input.ndim - 2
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


def _autocast_widens(input: Tensor, field: Tensor) -> bool:
    """Autocast gives torch's sampler a 16-bit input as float32, or on CUDA in the wider type of the two."""
    if input.dtype not in _HALVES:
        return False
    device = input.device.type
    if device not in ("cpu", "cuda") or not torch.is_autocast_enabled(device):
        return False
    return device == "cpu" or field.dtype != input.dtype
