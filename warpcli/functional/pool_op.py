"""Max pooling and its derivatives as three operators.

Once the maxima are found, pooling is the linear map `image[indices]`. Its transpose scatters, and the transpose of
that is the map again, so derivatives of any order go through the saved indices and never compare values twice.
Each operator takes the numbers of its `Windows` end to end, since a schema holds only simple values.
"""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from warpcli.backends.interface import Backend
from warpcli.functional.operators import Operator
from warpcli.functional.tensors import as_buffer, is_channels_last, new_result
from warpcli.geometry.pool_windows import Windows
from warpcli.ops import pooling as kernels

_FIELDS = len(Windows._fields)
_SIZES, _POINTS = (slice(Windows._fields.index(name), None, _FIELDS) for name in ("size", "points"))


@lru_cache(maxsize=256)
def windows_of(*numbers: int) -> kernels.Axes:
    return tuple(Windows(*numbers[start : start + _FIELDS]) for start in range(0, len(numbers), _FIELDS))


def _new_pooled(image: Tensor, windows: list[int], dtype: torch.dtype, channels_last: bool) -> Tensor:
    return new_result(image, (image.shape[0], image.shape[1], *windows[_POINTS]), dtype, channels_last)


class _Pool(Operator):
    def allocate(self, *arguments: Any) -> tuple[Tensor, ...]:
        image, windows = arguments
        channels_last = is_channels_last(image)
        return tuple([_new_pooled(image, windows, dtype, channels_last) for dtype in (image.dtype, torch.int64)])

    def run(self, backend: Backend, result: tuple[Tensor, Tensor], *arguments: Any) -> None:
        image, windows = arguments
        kernels.pool(backend, windows_of(*windows), as_buffer(image), *map(as_buffer, result))

    def backward(self, index: int, cotangent: Tensor, *arguments: Any) -> Tensor:
        image, windows, indices = arguments
        return SCATTER(cotangent, indices, windows, is_channels_last(image))

    def jvp(self, index: int, tangent: Tensor, *arguments: Any) -> Tensor:
        _, windows, indices = arguments
        return GATHER(tangent, indices, windows)


class _Gather(Operator):
    def allocate(self, *arguments: Any) -> Tensor:
        image, indices, windows = arguments
        return _new_pooled(image, windows, image.dtype, is_channels_last(indices))

    def run(self, backend: Backend, result: Tensor, *arguments: Any) -> None:
        image, indices, windows = arguments
        kernels.gather(
            backend, windows_of(*windows), as_buffer(image), as_buffer(indices), as_buffer(result), result.is_cpu
        )

    def backward(self, index: int, cotangent: Tensor, *arguments: Any) -> Tensor:
        image, indices, windows = arguments
        return SCATTER(cotangent, indices, windows, is_channels_last(image))

    def jvp(self, index: int, tangent: Tensor, *arguments: Any) -> Tensor:
        return self(tangent, *arguments[1:])


class _Scatter(Operator):
    def allocate(self, *arguments: Any) -> Tensor:
        cotangent, _, windows, channels_last = arguments
        shape = (*cotangent.shape[:2], *windows[_SIZES])
        return new_result(cotangent, shape, torch.promote_types(cotangent.dtype, torch.float32), channels_last)

    def run(self, backend: Backend, result: Tensor, *arguments: Any) -> None:
        cotangent, indices, windows, _ = arguments
        kernels.scatter(
            backend, windows_of(*windows), as_buffer(cotangent), as_buffer(indices), as_buffer(result), result.is_cpu
        )

    def backward(self, index: int, cotangent: Tensor, *arguments: Any) -> Tensor:
        _, indices, windows, _ = arguments
        return GATHER(cotangent, indices, windows)

    def jvp(self, index: int, tangent: Tensor, *arguments: Any) -> Tensor:
        return self(tangent, *arguments[1:])


POOL = _Pool("max_pool(Tensor image, SymInt[] windows) -> (Tensor, Tensor)")
GATHER = _Gather("pool_gather(Tensor image, Tensor indices, SymInt[] windows) -> Tensor")
SCATTER = _Scatter("pool_scatter(Tensor cotangent, Tensor indices, SymInt[] windows, bool channels_last) -> Tensor")
