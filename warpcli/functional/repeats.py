"""A small call costs less than checking it. So one that repeats an earlier call goes straight to the same kernels.

Only a call on ordinary tensors is remembered. Whatever is unusual goes the long way each time.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function

from warpcli.backends.replay import Script
from warpcli.functional.kernel_op import replay
from warpcli.functional.layout_cache import LayoutCache
from warpcli.functional.sample_op import SAMPLE, SAMPLE_BACKWARD
from warpcli.functional.torch_private import are_ordinary, bare_apply, in_forward_mode, is_wanted

_PLAIN_TYPES = frozenset([str, int, float, bool, type(None)])
_CHEAP = {"cpu": 1 << 13, "cuda": 1 << 21}  # values, whose gradient takes some tens of microseconds


class _Repeat(NamedTuple):
    script: Script
    others: tuple  # the operator's arguments after the field and the input
    is_cheap: bool  # a gradient that nobody wants costs less than asking torch which ones are wanted
    backward: LayoutCache[Script]  # for both gradients at once


_REPEATS: LayoutCache[_Repeat] = LayoutCache()


def repeat_call(field: Tensor, input: Tensor, options: tuple) -> Tensor | None:
    """The result, if a call like this one has been remembered."""
    if torch.compiler.is_compiling() or in_forward_mode():
        return None
    try:
        repeat = _REPEATS.find(_key(field, input, options), (field, input))
    except (AttributeError, TypeError, RuntimeError):  # no plain tensor, or a list among the options
        return None
    if repeat is None:
        return None
    if (field.requires_grad or input.requires_grad) and torch.is_grad_enabled():
        return _sample_with_gradients(field, input, repeat)
    return replay(repeat.script, (field, input))


def remember_call(result: Tensor, field: Tensor, input: Tensor, options: tuple, others: tuple) -> None:
    """That for a user's `options`, SAMPLE gave `result` when it was called with `others`."""
    if not are_ordinary((field, input)) or in_forward_mode():
        return
    if not input.is_floating_point() or not _PLAIN_TYPES.issuperset(map(type, options)):
        return
    if script := SAMPLE.script_for(field, input, *others):
        is_cheap = result.numel() + input.numel() < _CHEAP[result.device.type]
        _REPEATS.keep(_key(field, input, options), (field, input), _Repeat(script, others, is_cheap, LayoutCache()))


def _key(field: Tensor, input: Tensor, options: tuple) -> Hashable:
    return options, field.shape, input.shape


class Sample(Function):
    """SAMPLE's own Function, cut down to two tensors and reverse mode, as autograd charges for every argument."""

    @staticmethod
    def forward(ctx: Any, field: Tensor, input: Tensor, repeat: _Repeat) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(field, input)
        ctx.repeat = repeat
        return replay(repeat.script, (field, input))

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        (cotangent,) = cotangents
        if cotangent is None:
            return None, None, None
        repeat = ctx.repeat
        field, input = ctx.saved_tensors
        needs_field, needs_input, _ = ctx.needs_input_grad
        # A graph would keep a spare gradient, and anomaly mode would complain of its NaNs.
        is_plain = not (torch.is_grad_enabled() or torch.is_anomaly_enabled() or in_forward_mode())
        if needs_field and needs_input and not (is_plain and repeat.is_cheap):
            needs_field, needs_input = (is_wanted(node) for node, _ in ctx.next_functions[:2])
        if needs_field and needs_input and is_plain and input.shape[1]:
            return *_both_gradients(repeat, (field, input, cotangent)), None
        wanted = [index for index, needed in enumerate((needs_field, needs_input)) if needed]
        gradients = dict(zip(wanted, SAMPLE.gradients(wanted, cotangent, field, input, *repeat.others), strict=True))
        return gradients.get(0), gradients.get(1), None


def _both_gradients(repeat: _Repeat, tensors: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    repeatable = torch.are_deterministic_algorithms_enabled()
    if not torch.compiler.is_compiling() and (script := repeat.backward.find(repeatable, tensors)):
        return replay(script, tensors)
    arguments = SAMPLE_BACKWARD.arguments(tensors[2], *tensors[:2], *repeat.others)
    gradients = SAMPLE_BACKWARD(*arguments)
    if are_ordinary(tensors) and (script := SAMPLE_BACKWARD.script_for(*arguments)):
        repeat.backward.keep(repeatable, tensors, script)
    return gradients


_sample_with_gradients = bare_apply(Sample)
