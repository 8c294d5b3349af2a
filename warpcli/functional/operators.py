"""Turns a kernel and its derivative rules into an operator that every part of torch can use.

A call on ordinary tensors goes straight to the kernel, through an autograd.Function only if it needs a derivative.
Anything else goes through torch's dispatcher, which peels off one layer at a time (tracing, torch.func, batched
gradients, lazy negation, subclasses) and calls back here. `torch.library.custom_op` would be shorter, but it gives
silent zeros in forward mode and imports dynamo.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function, forward_ad

from warpcli.backends.interface import Backend
from warpcli.backends.scripts import Scripts
from warpcli.functional.tensors import TensorError, backend_for, expect_writes

_LIBRARY = torch.library.Library("warpcli", "FRAGMENT")


class Operator(ABC):
    """Subclass it, make one instance, and call that with every argument of the schema, by position.

    Tensor arguments come first in the schema; all but the very first may be optional. They and the results have the
    batch as their first axis. Only the first result is differentiable. Any others, such as indices, are appended to
    the `arguments` of `backward` and `jvp`.
    """

    broadcasts = False  # whether `run` lets a tensor with a batch of 1 stand for the whole batch

    def __init__(self, schema: str) -> None:
        name = _LIBRARY.define(schema)
        self.op = getattr(torch.ops.warpcli, name).default
        self.tensor_count = sum("Tensor" in str(argument.type) for argument in self.op._schema.arguments)
        self._scripts = Scripts()
        self._function, transformable = _functions(self, name)
        _LIBRARY.impl(name, self._compute, "CompositeExplicitAutograd")
        _LIBRARY.impl(name, self.allocate, "Meta")
        _LIBRARY.impl(name, self._with_autograd, "Autograd")
        _LIBRARY.impl(name, transformable.apply, "FuncTorchDynamicLayerFrontMode")

    @abstractmethod
    def allocate(self, *arguments: Any) -> Any:
        """The uninitialised result, or a tuple of them. It reads no values, and sizes may be symbolic."""

    @abstractmethod
    def run(self, backend: Backend, result: Any, *arguments: Any) -> None:
        """Fill in what `allocate` returned. What it asks of `backend` is replayed for arguments of the same layouts."""

    @abstractmethod
    def backward(self, index: int, cotangent: Tensor, *arguments: Any) -> Tensor | None:
        """The gradient of argument `index`. Autograd casts it to that argument's type and sums it to its shape."""

    @abstractmethod
    def jvp(self, index: int, tangent: Tensor, *arguments: Any) -> Tensor:
        """The result's tangent due to argument `index`.

        Return an operator's result as it is: nested forward mode does not see plain torch operations made here.
        """

    def vmap(self, size: int, dims: Sequence[int | None], *arguments: Any) -> Any:
        """The results with a mapped axis in front. It is folded into the batch, so one kernel call does it all."""
        tensors, batch = self.fold(size, dims, arguments)
        result = self(*tensors, *arguments[self.tensor_count :])
        if isinstance(result, Tensor):
            return result.unflatten(0, (size, batch))
        return tuple(each.unflatten(0, (size, batch)) for each in result)

    def fold(self, size: int, dims: Sequence[int | None], arguments: Sequence[Any]) -> tuple[list[Any], int]:
        """The tensor arguments with their mapped axis merged into the batch, and the batch size before that."""
        pairs = zip(arguments[: self.tensor_count], dims, strict=False)
        stacks = [each if each is None else each[None] if dim is None else each.movedim(dim, 0) for each, dim in pairs]
        batch = batch_size(*[stack.shape[1] for stack in stacks if stack is not None])

        def merged(stack: Tensor) -> Tensor:
            shared = self.broadcasts and stack.shape[:2] == (1, 1)
            return (stack if shared else stack.expand(size, batch, *stack.shape[2:])).flatten(0, 1)

        return [stack if stack is None else merged(stack) for stack in stacks], batch

    def __call__(self, *arguments: Any) -> Any:
        if torch.compiler.is_compiling() or not _are_ordinary(arguments[: self.tensor_count]):
            return self.op(*arguments)
        if _need_derivative(arguments[: self.tensor_count]):
            return self._function.apply(*arguments)
        return self._compute(*arguments)

    def _with_autograd(self, *arguments: Any) -> Any:
        if _need_derivative(arguments[: self.tensor_count]):
            return self._function.apply(*arguments)
        return self._without_autograd(*arguments)

    def _without_autograd(self, *arguments: Any) -> Any:
        if _are_ordinary(arguments[: self.tensor_count]):
            return self._compute(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return self.op(*arguments)

    def _compute(self, *arguments: Any) -> Any:
        tensors, first = arguments[: self.tensor_count], arguments[0]
        key = (
            *[None if each is None else (each.dtype, each.shape, each.stride(), each.device) for each in tensors],
            *[tuple(setting) if type(setting) is list else setting for setting in arguments[self.tensor_count :]],
        )
        with backend_for(first) as backend:
            if script := self._scripts.get(key):
                results = [
                    first.new_empty_strided(shape, strides, dtype=dtype) for shape, strides, dtype in script.results
                ]
                script.replay(backend, _ready(results, tensors))
                return results[0] if len(results) == 1 else tuple(results)
            result = self.allocate(*arguments)
            layouts = [(each.shape, each.stride(), each.dtype) for each in _as_tuple(result)]
            with self._scripts.recording(key, backend, _ready(_as_tuple(result), tensors), layouts) as recorder:
                self.run(recorder, result, *arguments)
        return result


def _ready(results: Sequence[Tensor], tensors: Sequence[Tensor | None]) -> list[int]:
    """Prepares the results' memory, and gives the address of every array."""
    for result in results:
        expect_writes(result)
    return [tensor.data_ptr() for tensor in (*results, *tensors) if tensor is not None]


def batch_size(*sizes: int) -> int:
    """What batches of these sizes broadcast to."""
    for size in sizes:
        if size != 1:
            return size
    return 1


def _as_tuple(result: Any) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else result


# The dispatch keys of a dense tensor whose memory holds its values, on a thread that is not tracing or transforming.
_ORDINARY_KEYS = "CPU CUDA AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA ADInplaceOrView BackendSelect"
_UNUSUAL = ~reduce(
    int.__or__, [torch.DispatchKeySet(getattr(torch.DispatchKey, key)).raw_repr() for key in _ORDINARY_KEYS.split()]
)


def _are_ordinary(tensors: Sequence[Tensor | None]) -> bool:
    keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        if tensor is not None:
            keys |= torch._C._dispatch_keys(tensor).raw_repr()
    return not keys & _UNUSUAL


def _need_derivative(tensors: Sequence[Tensor | None]) -> bool:
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors):
        return True
    return forward_ad._current_level >= 0 and any(
        tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors
    )


def _is_wanted(node: Any) -> bool:
    """Whether this backward pass uses what flows to `node`. `needs_input_grad` only says that some pass might."""
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # torch will not say for the leaves that autograd.grad was asked about
        return True


def _functions(operator: Operator, name: str) -> tuple[Any, Any]:
    """The operator as two autograd.Functions. torch.func needs the second form, which is much slower to call."""
    count = operator.tensor_count

    def save(ctx: Any, inputs: tuple, output: Any) -> None:
        first, *others = _as_tuple(output)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*others)
        ctx.save_for_backward(*inputs[:count], *others)
        ctx.save_for_forward(*inputs[:count], *others)
        ctx.settings, ctx.dtype = inputs[count:], first.dtype
        if any(ctx.needs_input_grad):
            check_differentiable(ctx)

    def check_differentiable(ctx: Any) -> None:
        if not ctx.dtype.is_floating_point:
            raise TensorError(
                f"A {ctx.dtype} result cannot carry a derivative. "
                "Convert the input with .float(), or detach the other arguments."
            )

    def saved(ctx: Any) -> tuple:
        tensors = ctx.saved_tensors
        return (*tensors[:count], *ctx.settings, *tensors[count:])

    class Rules(Function):
        @staticmethod
        def backward(ctx: Any, cotangent: Tensor | None, *_: Any) -> tuple:
            gradients: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
            if cotangent is not None:
                arguments = saved(ctx)
                given = [index for index in range(count) if arguments[index] is not None]
                only_one = sum(ctx.needs_input_grad) == 1  # then it is why this was called, and asking is slow
                for index, (node, _number) in zip(given, ctx.next_functions, strict=True):
                    if node is not None and (only_one or _is_wanted(node)):
                        gradients[index] = operator.backward(index, cotangent, *arguments)
            return tuple(gradients)

        @staticmethod
        def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
            check_differentiable(ctx)
            arguments = saved(ctx)
            terms = [operator.jvp(index, each, *arguments) for index, each in enumerate(tangents) if each is not None]
            total, others = reduce(_add, terms), len(arguments) - len(tangents)
            return (total, *[None] * others) if others else total

    class Eager(Rules):
        @staticmethod
        def forward(ctx: Any, *arguments: Any) -> Any:
            result = operator._without_autograd(*arguments)
            save(ctx, arguments, result)
            return result

    class Transformable(Rules):
        setup_context = staticmethod(save)

        @staticmethod
        def forward(*arguments: Any) -> Any:
            return operator._without_autograd(*arguments)

        @staticmethod
        def vmap(info: Any, dims: Sequence[int | None], *arguments: Any) -> tuple[Any, int]:
            return operator.vmap(info.batch_size, dims, *arguments), 0

    # The class names the graph's nodes, which users see as `grad_fn` and in profiles.
    title = name.title().replace("_", "")
    return type(title, (Eager,), {}), type(title, (Transformable,), {})


def _add(first: Tensor, second: Tensor) -> Tensor:
    return _Add.apply(first, second) if torch._C._are_functorch_transforms_active() else first + second


class _Add(Function):
    """A sum that an outer forward-mode transform can see from inside a `jvp`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(first: Tensor, second: Tensor) -> Tensor:
        return first + second

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor, ...]:
        return cotangents * 2

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _add(*tangents)
