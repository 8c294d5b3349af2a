"""A kernel as an operator of torch's dispatcher, without derivatives.

A call on ordinary tensors goes straight to the kernel. Anything else goes through the dispatcher, which peels off one
layer at a time (tracing, torch.func, batched gradients, lazy negation, subclasses) and calls back here.
`torch.library.custom_op` would be shorter, but it gives silent zeros in forward mode and imports dynamo.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from warpcli.backends.cpu import CPU
from warpcli.backends.interface import Backend
from warpcli.backends.replay import Script, Scripts
from warpcli.functional.tensors import backend_for, check_tensors, layout_key
from warpcli.functional.torch_private import (
    TRANSFORM_KEY,
    are_ordinary,
    call_below_autograd,
    need_derivative,
    tensor_argument_names,
    torch_team,
)

_LIBRARY = torch.library.Library("warpcli", "FRAGMENT")
_HUGE_PAGES_FROM = 1 << 22  # bytes


class KernelOp(ABC):
    """Subclass it, make one instance, and call that with every argument of the schema, by position.

    Tensor arguments come first in the schema; all but the very first may be optional. They and the results have the
    batch as their first axis.
    """

    def __init__(self, schema: str) -> None:
        self.name = _LIBRARY.define(schema)
        self.op = getattr(torch.ops.warpcli, self.name).default
        self._tensor_names = tensor_argument_names(self.op)
        self.tensor_count = len(self._tensor_names)
        self._scripts = Scripts()
        _LIBRARY.impl(self.name, self._compute, "CompositeExplicitAutograd")
        _LIBRARY.impl(self.name, self.allocate, "Meta")
        _LIBRARY.impl(self.name, self._with_autograd, "Autograd")
        _LIBRARY.impl(self.name, self.transformed, TRANSFORM_KEY)

    @abstractmethod
    def allocate(self, *arguments: Any) -> Any:
        """The uninitialised result, or a tuple of them. It reads no values, and sizes may be symbolic."""

    @abstractmethod
    def run(self, backend: Backend, result: Any, *arguments: Any) -> None:
        """Fill in what `allocate` returned. What it asks of `backend` is replayed for arguments of the same layouts."""

    @abstractmethod
    def differentiably(self, *arguments: Any) -> Any:
        """The result, in a way that autograd records."""

    @abstractmethod
    def transformed(self, *arguments: Any) -> Any:
        """The result, under one of torch.func's transforms."""

    def __call__(self, *arguments: Any) -> Any:
        tensors = arguments[: self.tensor_count]
        if not are_ordinary(tensors):
            return self.op(*arguments)
        if need_derivative(tensors):
            return self.differentiably(*arguments)
        return self._compute(*arguments)

    def without_autograd(self, *arguments: Any) -> Any:
        if are_ordinary(arguments[: self.tensor_count]):
            return self._compute(*arguments)
        return call_below_autograd(self.op, arguments)

    def script_for(self, *arguments: Any) -> Script | None:
        """What an earlier call like this one did, to `replay`."""
        return self._scripts.get(self._key(arguments))

    def _with_autograd(self, *arguments: Any) -> Any:
        if need_derivative(arguments[: self.tensor_count]):
            return self.differentiably(*arguments)
        return self.without_autograd(*arguments)

    def _key(self, arguments: Sequence[Any]) -> Hashable:
        return (
            torch.are_deterministic_algorithms_enabled(),  # which changes the kernels on CUDA
            *[None if each is None else layout_key(each) for each in arguments[: self.tensor_count]],
            *[tuple(setting) if type(setting) is list else setting for setting in arguments[self.tensor_count :]],
        )

    def _compute(self, *arguments: Any) -> Any:
        tensors = [each for each in arguments[: self.tensor_count] if each is not None]
        key = self._key(arguments)
        if script := self._scripts.get(key):
            return replay(script, tensors)
        # A traced graph, or a tangent, brings tensors that no public function has seen.
        named = zip(self._tensor_names, arguments, strict=False)
        check_tensors(**{name: tensor for name, tensor in named if tensor is not None})
        with backend_for(arguments[0]) as backend:
            result = self.allocate(*arguments)
            results = as_tuple(result)
            allocations = [_Allocation.like(each, tensors[0]) for each in results]
            _prepare(allocations, results)
            starts = [each.data_ptr() for each in (*results, *tensors)]
            with self._scripts.recording(key, backend, starts, allocations) as recorder:
                self.run(recorder, result, *arguments)
        return result


class _Allocation(NamedTuple):
    """How to make a result again."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype | None  # None if it is the first argument's, since torch is slow to read a keyword
    huge_pages: bool

    @classmethod
    def like(cls, result: Tensor, first: Tensor) -> "_Allocation":
        dtype = None if result.dtype == first.dtype else result.dtype
        huge_pages = result.is_cpu and result.nbytes >= _HUGE_PAGES_FROM
        return cls(tuple(result.shape), result.stride(), dtype, huge_pages)


def replay(script: Script, tensors: Sequence[Tensor]) -> Any:
    """The result of an operator's script, on the tensor arguments that are not None."""
    new = tensors[0].new_empty_strided
    results = []
    starts = []  # comprehensions and `map` are slower on so few
    for shape, strides, dtype, _ in script.results:
        result = new(shape, strides) if dtype is None else new(shape, strides, dtype=dtype)
        results.append(result)
        starts.append(result.data_ptr())
    for tensor in tensors:
        starts.append(tensor.data_ptr())
    if script.is_light:
        script.replay_short(starts, 0, 1)
    else:
        _prepare(script.results, results)
        _replay_on_threads(script, starts, tensors[0])
    return results[0] if len(results) == 1 else tuple(results)


def _replay_on_threads(script: Script, starts: Sequence[int], first: Tensor) -> None:
    if script.short_steps and (team := torch_team()):
        return script.replay_short(starts, team.address, torch.get_num_threads())
    with backend_for(first) as backend:
        script.replay(backend, starts)


def _prepare(allocations: Sequence[_Allocation], results: Sequence[Tensor]) -> None:
    for allocation, result in zip(allocations, results, strict=True):
        if allocation.huge_pages:
            CPU.expect_writes(result.data_ptr(), result.nbytes)


def as_tuple(result: Any) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else result
