"""Max pooling with torch's signatures: what users pass, checked and handed to the pooling operator."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from torch import Tensor
from torch.overrides import handle_torch_function

from warpcli.errors import WarpError
from warpcli.functional.direct import is_plain
from warpcli.functional.direct.pooling import pool_checked, pool_directly
from warpcli.functional.pool_op import POOL
from warpcli.functional.tensors import TensorError, TensorTypeError, check_tensors, whole_numbers
from warpcli.functional.torch_private import are_ordinary, is_overridden
from warpcli.geometry.pool_windows import Windows, adaptive, fixed
from warpcli.options.choices import as_switch

Sizes = int | Sequence[int]
OutputSizes = int | Sequence[int | None]


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` for (N, C, L) or (C, L).

    >>> import torch
    >>> max_pool1d(torch.tensor([[1.0, 5.0, 2.0, 0.0, 3.0]]), 2, padding="same")
    tensor([[5., 2., 3.]])
    """
    return _pool(input, 1, return_indices, _fixed, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """A replacement for `torch.nn.functional.max_pool2d`. The first maximum of a window wins, or its last NaN.

    Args:
        input: (N, C, H, W) or (C, H, W), of a floating or integer type, or bool.
        kernel_size: The taps of a window. Like the next three, one number or one for each axis, in the input's order.
        stride: From one window to the next. None means `kernel_size`.
        padding: Added on both sides, and never chosen. Or "valid" or "same", as in TensorFlow.
        dilation: From one tap to the next.
        ceil_mode: Whether to keep a last window that overhangs the padding.
        return_indices: Whether to return too where each maximum lies, counting the pixels of its channel.

    Returns:
        The maxima, or the maxima and their int64 indices; channels-last if the input is.
    """
    return _pool(input, 2, return_indices, _fixed, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` for (N, C, D, H, W) or (C, D, H, W)."""
    return _pool(input, 3, return_indices, _fixed, kernel_size, stride, padding, dilation, ceil_mode)


def adaptive_max_pool1d(input: Tensor, output_size: OutputSizes, return_indices: bool = False) -> Any:
    """`adaptive_max_pool2d` for (N, C, L) or (C, L).

    >>> import torch
    >>> adaptive_max_pool1d(torch.tensor([[1.0, 2.0, 9.0, 4.0, 3.0]]), 2, return_indices=True)
    (tensor([[9., 9.]]), tensor([[2, 2]]))
    """
    return _pool(input, 1, return_indices, _adaptive, output_size)


def adaptive_max_pool2d(input: Tensor, output_size: OutputSizes, return_indices: bool = False) -> Any:
    """A replacement for `torch.nn.functional.adaptive_max_pool2d`. Windows overlap where sizes do not divide.

    Args:
        input: (N, C, H, W) or (C, H, W), of a floating or integer type, or bool.
        output_size: One number, or one for each axis in the input's order, where None keeps an axis as it is.
        return_indices: As in `max_pool2d`.
    """
    return _pool(input, 2, return_indices, _adaptive, output_size)


def adaptive_max_pool3d(input: Tensor, output_size: OutputSizes, return_indices: bool = False) -> Any:
    """`adaptive_max_pool2d` for (N, C, D, H, W) or (C, D, H, W)."""
    return _pool(input, 3, return_indices, _adaptive, output_size)


def _pool(input: Tensor, ndim: int, return_indices: bool, windows: Callable[..., list[Windows]], *options: Any) -> Any:
    if is_overridden(input):
        return handle_torch_function(_pool, (input,), input, ndim, return_indices, windows, *options)
    kind = (ndim, *options)  # the two kinds of windows differ in their number of options
    if return_indices is False and (maxima := pool_directly(input, kind)) is not None:
        return maxima
    sizes = _spatial_shape(ndim, input)
    return_indices = as_switch("return_indices", return_indices)
    is_batched = input.ndim == ndim + 2
    batch = input if is_batched else input[None]
    try:
        if are_ordinary([batch]) and is_plain(options):
            numbers = _kept_numbers(repr(options), windows, sizes, *options)
        else:
            numbers = _numbers(windows, sizes, *options)
    except (TensorError, TensorTypeError):
        raise
    except WarpError as error:
        raise TensorError(f"Cannot pool an input of {tuple(input.shape)}. {error}") from None
    if not return_indices and (maxima := pool_checked(batch, numbers, kind)) is not None:
        return maxima if is_batched else maxima.squeeze(0)
    maxima, indices = POOL(batch, numbers)
    if not is_batched:
        maxima, indices = maxima.squeeze(0), indices.squeeze(0)
    return (maxima, indices) if return_indices else maxima


def _numbers(windows: Callable[..., list[Windows]], sizes: Sequence[int], *options: Any) -> list[int]:
    """Return the numbers of each axis's windows end to end, as the operators take them."""
    return [number for axis in windows(sizes, *options) for number in axis]


@lru_cache(maxsize=256)
def _kept_numbers(spelling: str, *arguments: Any) -> list[int]:
    """The `spelling` of the options keeps 2.0 apart from 2."""
    return _numbers(*arguments)


def _fixed(
    sizes: Sequence[int],
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes | str,
    dilation: Sizes,
    ceil_mode: bool,
) -> list[Windows]:
    ndim = len(sizes)
    kernels = _per_axis("kernel_size", kernel_size, ndim)
    no_stride = stride is None or (isinstance(stride, Sequence) and len(stride) == 0)
    strides = kernels if no_stride else _per_axis("stride", stride, ndim)
    paddings = [padding] * ndim if isinstance(padding, str) else _per_axis("padding", padding, ndim)
    axes = zip(sizes, kernels, strides, paddings, _per_axis("dilation", dilation, ndim), strict=True)
    return [fixed(*axis, as_switch("ceil_mode", ceil_mode)) for axis in axes]


def _adaptive(sizes: Sequence[int], output_size: OutputSizes) -> list[Windows]:
    if isinstance(output_size, Sequence) and len(output_size) == len(sizes):
        output_size = [size if wanted is None else wanted for size, wanted in zip(sizes, output_size, strict=True)]
    return [adaptive(*axis) for axis in zip(sizes, _per_axis("output_size", output_size, len(sizes)), strict=True)]


def _spatial_shape(ndim: int, input: Tensor) -> Sequence[int]:
    check_tensors(input=input)
    if input.ndim not in (ndim + 1, ndim + 2):
        axes = ("L", "H, W", "D, H, W")[ndim - 1]
        raise TensorError(f"The input must be (N, C, {axes}) or (C, {axes}), but it is {tuple(input.shape)}.")
    sizes = input.shape[-ndim:]
    return tuple(map(int, sizes)) if isinstance(sizes[0], Tensor) else sizes  # as they are under torch.jit.trace


def _per_axis(name: str, given: Any, ndim: int) -> list[Any]:
    numbers = whole_numbers(name, given)
    if len(numbers) not in (1, ndim):
        raise TensorError(f"{name} has {len(numbers)} numbers for {ndim}D pooling. Give one, or one for each axis.")
    return numbers * (ndim // len(numbers))
