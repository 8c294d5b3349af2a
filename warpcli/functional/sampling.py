"""`grid_sample`, `warp` and `affine_sample`: what users pass, checked and handed to the sampling operators."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import handle_torch_function

from warpcli.backends.buffers import MAX_DIMS
from warpcli.backends.jobs import FILLS
from warpcli.errors import WarpError
from warpcli.functional.affine_op import AFFINE_SAMPLE, homography_grid
from warpcli.functional.direct.affine import AffineSampler
from warpcli.functional.direct.sampling import Sampler, sample_checked, sample_directly
from warpcli.functional.onnx_export import as_onnx_grid_sample, is_exporting_onnx
from warpcli.functional.operators import Operator
from warpcli.functional.sample_op import SAMPLE, Call
from warpcli.functional.spline_op import spline_coefficients
from warpcli.functional.tensors import TensorError, TensorTypeError, check_tensors, is_channels_last, whole_numbers
from warpcli.functional.torch_private import is_overridden, is_watched
from warpcli.ops.arguments import field_convention
from warpcli.options.choices import as_switch
from warpcli.options.conventions import DISPLACEMENT_CONVENTIONS
from warpcli.options.sampling import MODES, Fill, Sampling, differentiable_mode, plain_fill

_WHOLE = frozenset([int])
_HALVES = (torch.float16, torch.bfloat16)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool | None = None,
    *,
    fill: float | Sequence[float] = 0,
) -> Tensor:
    """A replacement for `torch.nn.functional.grid_sample`, with derivatives that are right on the boundary.

    Args:
        input: (N, C, *spatial) with 1 to 3 spatial axes, of a floating or integer type, or bool.
        grid: (N, *points, ndim): positions from -1 to 1, x first, in any shape. Either N may be 1.
        mode: `nearest` (ties go to even), `bilinear` or `linear`, `bicubic` or `cubic`, or `bspline`.
        padding_mode: `zeros`, `border`, `reflection`, `mirror`, `wrap` or `fov`; or one for each axis, x first.
        align_corners: Whether -1 and 1 are the centres of the edge pixels, not their outer faces. None means False.
        fill: The value outside the image under `zeros` and `fov`; or one for each channel.

    Returns:
        (N, C, *points) in the input's type, contiguous as torch's is. Integers are rounded and saturated.

    >>> grid_sample(torch.tensor([[[10.0, 20.0]]]), torch.tensor([[[0.0], [1.0]]]), align_corners=True)
    tensor([[[15., 20.]]])
    """
    if is_overridden(input, grid):
        arguments = (input, grid, mode, padding_mode, align_corners)
        return handle_torch_function(grid_sample, (input, grid), *arguments, fill=fill)
    options = ("grid", mode, padding_mode, fill, align_corners, True)
    result = sample_directly(grid, input, options)
    return _sample(input, grid, options) if result is None else result


def warp(
    input: Tensor,
    field: Tensor,
    *,
    convention: str | None = None,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: float | Sequence[float] = 0,
    align_corners: bool = False,
) -> Tensor:
    """Sample `input` where `field` points: under the default convention, `result[y, x] = input[y + v, x + u]`.

    Args:
        input: (N, C, *spatial) with 1 to 3 spatial axes, of a floating or integer type, or bool.
        field: (N, ndim, *points). Either N may be 1.
        convention: Displacements in pixels, with one vector for each pixel of the input: `flow` (x first; x is the
            last axis) or `voxel` (array-axis order). Absolute positions, in any shape: `map` (x first), `coords`
            (array-axis order) or `grid` (x first, normalised to -1..1). None means `flow`, but a 3D field has to
            name its convention.
        mode: `nearest` (ties go up), `linear`, `cubic` or `bspline`.
        padding: `zeros`, `border`, `reflection`, `mirror`, `wrap` or `fov`; or one for each axis, x first.
        fill: The value outside the image under `zeros` and `fov`; or one for each channel.
        align_corners: For `grid`: whether -1 and 1 are the centres of the edge pixels, not their outer faces.
            As in torch, `reflection` then turns about those centres.

    Returns:
        (N, C, *points) in the input's type, channels-last if the input is. Integers are rounded and saturated.

    >>> warp(torch.tensor([[[10.0, 20.0, 30.0]]]), torch.full((1, 1, 3), 0.5), padding="border")
    tensor([[[15., 25., 30.]]])
    """
    if is_overridden(input, field):
        named: dict[str, Any] = {"convention": convention, "mode": mode, "padding": padding, "fill": fill}
        return handle_torch_function(warp, (input, field), input, field, align_corners=align_corners, **named)
    options = (convention, mode, padding, fill, align_corners, False)
    result = sample_directly(field, input, options)
    return _sample(input, field, options) if result is None else result


def affine_sample(
    input: Tensor,
    theta: Tensor,
    size: Sequence[int] | None = None,
    mode: str = "bilinear",
    padding_mode: str | Sequence[str] = "zeros",
    align_corners: bool | None = False,
    *,
    fill: float | Sequence[float] = 0,
) -> Tensor:
    """`grid_sample(input, affine_grid(theta, size))`, without building the grid.

    Args:
        input: (N, C, H, W) or (N, C, D, H, W), of a floating or integer type, or bool.
        theta: (N, 2, 3) or (N, 3, 4): from the output's normalised coordinates to the input's. Either N may be 1.
            A square theta is a homography, whose grid is built.
        size: The result's (N, C, H, W) or (N, C, D, H, W), of which the spatial sizes count. None means the input's.

    The other arguments and the result are those of `grid_sample`.

    >>> mirror = torch.tensor([[[-1.0, 0, 0], [0, 1, 0]]])
    >>> affine_sample(torch.tensor([[[[10.0, 20.0, 30.0]]]]), mirror)
    tensor([[[[30., 20., 10.]]]])
    """
    if is_overridden(input, theta):
        arguments = (input, theta, size, mode, padding_mode, align_corners)
        return handle_torch_function(affine_sample, (input, theta), *arguments, fill=fill)
    options = ("grid", mode, padding_mode, fill, align_corners, True)
    kind = _affine_kind(input, size, options)
    if kind and (result := sample_directly(theta, input, kind)) is not None:
        return result
    _check_theta(input, theta)
    points = _affine_points(input, size)
    align_corners = as_switch("align_corners", align_corners)
    if theta.shape[1] == theta.shape[2]:
        grid = homography_grid(theta, points, align_corners)
        return grid_sample(input, grid, mode, padding_mode, align_corners, fill=fill)
    if is_exporting_onnx():
        grid = torch.nn.functional.affine_grid(theta, [theta.shape[0], 1, *points], align_corners)
        return grid_sample(input, grid, mode, padding_mode, align_corners, fill=fill)
    if _autocast_widens(input, theta):
        input = input.float()
    call = _call(input, theta, options, points)
    result = sample_checked(AffineSampler, call, kind) if kind else None
    return _apply(AFFINE_SAMPLE, call) if result is None else result


def _affine_kind(input: Tensor, size: Sequence[int] | None, options: tuple) -> tuple | None:
    """Return what a direct call of `affine_sample` is known by, if its size is given in plain whole numbers."""
    if is_watched() or not isinstance(input, Tensor) or input.is_nested:
        return None
    sizes = input.shape if size is None else size
    if not isinstance(sizes, tuple | list) or not _WHOLE.issuperset(map(type, sizes)):
        return None
    return options, len(sizes), *sizes[2:]


def _sample(input: Tensor, field: Tensor, options: tuple) -> Tensor:
    """Return the result of a call whose kind has not been checked yet, or that needs the operator."""
    convention, *others, like_torch = options
    if like_torch:
        _check_grid(input, field)
    else:
        convention = _field_convention(input, field, convention)
    if _autocast_widens(input, field):
        input = input.float()
        if (result := sample_directly(field, input, options)) is not None:
            return result
    call = _call(input, field, (convention, *others, like_torch))
    if is_exporting_onnx():
        return as_onnx_grid_sample(call)
    if field.ndim - 2 > MAX_DIMS:
        first = 1 if like_torch else 2
        last = first + field.ndim - 3
        flat = _apply(SAMPLE, call._replace(field=call.field.flatten(first, last)))
        return flat.unflatten(2, field.shape[first : last + 1])
    result = sample_checked(Sampler, call, options)
    return _apply(SAMPLE, call) if result is None else result


def _call(input: Tensor, field: Tensor, options: tuple, points: Sequence[int] = ()) -> Call:
    """Return a user's options as an operator's schema takes them."""
    convention, mode, padding, fill, align_corners, like_torch = options
    mode = differentiable_mode(str(mode))
    padding = ",".join(map(str, padding)) if isinstance(padding, tuple | list) else str(padding)
    fill = _checked_fill(fill, input.shape[1])
    fill, fills = (0, fill) if isinstance(fill, tuple) else (fill, None)
    settings = (convention, mode, padding, fill, as_switch("align_corners", align_corners), like_torch)
    return Call(_for_labels(field, input, mode), input, None, None, None, *settings, (), False, points, fills)


def _checked_fill(fill: Any, channels: int) -> Fill:
    if isinstance(fill, int | float | torch.SymInt | torch.SymFloat):
        return fill  # type: ignore[return-value]
    if isinstance(fill, Tensor):
        raise TensorTypeError(
            "fill must be a number, or a list with one for each channel. A Tensor has no derivative here."
        )
    fill = plain_fill(fill)
    if not isinstance(fill, tuple):
        return fill
    if len(fill) != channels:
        raise WarpError(f"fill has {len(fill)} values, but the input's C is {channels}. Give one, or one for each.")
    are_whole = all(isinstance(each, int) for each in fill)
    return fill if are_whole else tuple(map(float, fill))  # torch.export cannot save a mixed list


def _apply(operator: Operator, call: Call) -> Tensor:
    """Return the operator's result, from as many kernels as the mode and the fills take."""
    input = call.image
    assert input is not None
    most = 1 if torch.jit.is_tracing() else FILLS  # TorchScript cannot record a list of Scalars
    if call.fills and len(call.fills) > most:
        groups = [slice(first, first + most) for first in range(0, len(call.fills), most)]
        parts = [_apply(operator, _for_channels(call, group)) for group in groups]
        if call.like_torch or not is_channels_last(input):
            return torch.cat(parts, 1)
        return torch.cat([part.movedim(1, -1) for part in parts], -1).movedim(-1, 1)
    if MODES[call.mode].prefiltered:
        sampling = Sampling.parse(call.mode, call.padding, 0, input.ndim - 2, call.align_corners)
        coefficients = spline_coefficients(input, sampling, call.any_fill)
        call = call._replace(image=coefficients, dtype=input.dtype)
    return operator(*call)


def _for_channels(call: Call, group: slice) -> Call:
    assert call.image is not None and call.fills
    image = call.image[:, group]
    fills = call.fills[group]
    if len(fills) == 1:
        return call._replace(image=image, fill=fills[0], fills=None)
    return call._replace(image=image, fills=fills)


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
    if theta.shape[1:] not in ((ndim, ndim + 1), (ndim + 1, ndim + 1)):
        raise TensorError(
            f"An input of {tuple(input.shape)} needs a theta of (N, {ndim}, {ndim + 1}), or of "
            f"(N, {ndim + 1}, {ndim + 1}) for a homography, but it is {tuple(theta.shape)}."
        )
    _check_sizes(input, theta, "theta")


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


def _field_convention(input: Tensor, field: Tensor, convention: str | None) -> str:
    """Return the convention, once the field is seen to suit it and the input."""
    check_tensors(input=input, field=field)
    check_shapes(input, field, "field", 1)
    convention = field_convention(convention, input.ndim - 2)
    if convention in DISPLACEMENT_CONVENTIONS and field.shape[2:] != input.shape[2:]:
        raise TensorError(
            f"A displacement field needs one vector for each pixel, but it has {tuple(field.shape[2:])} for an input "
            f"of {tuple(input.shape[2:])}. For absolute positions, pass convention='map', 'coords' or 'grid'."
        )
    return convention


def check_shapes(input: Tensor, field: Tensor, name: str, component_axis: int) -> None:
    shape = input.shape
    ndim = input.ndim - 2
    if not 1 <= ndim <= MAX_DIMS:
        raise TensorError(f"The input must be (N, C, *spatial) with 1 to 3 spatial axes, but it is {tuple(shape)}.")
    if field.ndim < 2 or field.shape[component_axis] != ndim:
        expected = f"(N, {ndim}, ...)" if component_axis == 1 else f"(N, ..., {ndim})"
        raise TensorError(f"An input of {tuple(shape)} needs a {name} of {expected}, but it is {tuple(field.shape)}.")
    _check_sizes(input, field, name)


def _check_sizes(input: Tensor, field: Tensor, name: str) -> None:
    shape = input.shape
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
