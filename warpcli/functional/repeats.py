"""A small call costs less than checking it. So one that repeats an earlier call goes straight to the same kernels.

A key holds everything that the checks and the kernels depend on. Whatever is unusual has none, and goes the long way.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function

from warpcli.backends.replay import Script
from warpcli.functional.kernel_op import replay
from warpcli.functional.sample_op import SAMPLE
from warpcli.functional.tensors import backend_for, layout_key
from warpcli.functional.torch_private import are_ordinary, in_forward_mode, is_wanted

_KEPT = 256
_PLAIN_TYPES = frozenset([str, int, float, bool, type(None)])
_CHEAP = {"cpu": 1 << 13, "cuda": 1 << 21}  # values, whose gradient takes some tens of microseconds


class Repeat(NamedTuple):
    script: Script
    others: tuple  # the operator's arguments after the field and the input
    is_cheap: bool  # a gradient that nobody wants costs less than asking torch which ones are wanted

    def __call__(self, field: Tensor, input: Tensor) -> Tensor:
        if (field.requires_grad or input.requires_grad) and torch.is_grad_enabled():
            return Sample.apply(field, input, self)
        with backend_for(field) as backend:
            return replay(self.script, backend, (field, input))


class Sample(Function):
    """SAMPLE's own Function, cut down to two tensors and reverse mode, as autograd charges for every argument."""

    @staticmethod
    def forward(ctx: Any, field: Tensor, input: Tensor, repeat: Repeat) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(field, input)
        ctx.repeat = repeat
        return repeat(field, input)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        (cotangent,) = cotangents
        if cotangent is None:
            return None, None, None
        wanted = [index for index in (0, 1) if ctx.needs_input_grad[index]]
        # A graph would keep a spare gradient, and anomaly mode would complain of its NaNs.
        may_waste = ctx.repeat.is_cheap and not (torch.is_grad_enabled() or torch.is_anomaly_enabled())
        if len(wanted) > 1 and not may_waste:
            wanted = [index for index in wanted if is_wanted(ctx.next_functions[index][0])]
        found = SAMPLE.gradients(wanted, cotangent, *ctx.saved_tensors, *ctx.repeat.others)
        gradients = dict(zip(wanted, found, strict=True))
        return gradients.get(0), gradients.get(1), None


class Repeats(dict[Hashable, Repeat]):
    def remember(self, key: Hashable, result: Tensor, field: Tensor, input: Tensor, *others: Any) -> None:
        """That SAMPLE gave `result` for these arguments."""
        script = SAMPLE.script_for(field, input, *others)
        if script is None:
            return
        if len(self) >= _KEPT:
            self.clear()
        self[key] = Repeat(script, others, result.numel() + input.numel() < _CHEAP[result.device.type])


def key_of(field: Tensor, input: Tensor, options: tuple) -> Hashable:
    """None if the call cannot be repeated."""
    if not (isinstance(field, Tensor) and isinstance(input, Tensor) and are_ordinary((field, input))):
        return None
    if in_forward_mode() or not input.is_floating_point() or not _PLAIN_TYPES.issuperset(map(type, options)):
        return None
    return options, layout_key(field), layout_key(input)
