"""What torch is doing to a call: tracing it, transforming it or differentiating it. Only private names can tell."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import has_torch_function

# The dispatch keys of a dense tensor whose memory holds its values, on a thread that is not tracing or transforming.
_ORDINARY_KEYS = "CPU CUDA AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA ADInplaceOrView BackendSelect"
_UNUSUAL = ~reduce(
    int.__or__, [torch.DispatchKeySet(getattr(torch.DispatchKey, key)).raw_repr() for key in _ORDINARY_KEYS.split()]
)


def are_ordinary(tensors: Sequence[Tensor | None]) -> bool:
    """Whether a kernel may read their memory, with nothing for torch's dispatcher to do first."""
    if torch.compiler.is_compiling():
        return False
    keys = torch._C._dispatch_tls_local_include_set().raw_repr()
    for tensor in tensors:
        if tensor is not None:
            keys |= torch._C._dispatch_keys(tensor).raw_repr()
    return not keys & _UNUSUAL


def is_overridden(*tensors: Tensor) -> bool:
    """Whether a subclass or a mode has to see the call first. The compiler shows it the operator instead."""
    return has_torch_function(tensors) and not torch.compiler.is_compiling()


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def need_derivative(tensors: Sequence[Tensor | None]) -> bool:
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors):
        return True
    return in_forward_mode() and any(
        tensor is not None and forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors
    )


def is_wanted(node: Any) -> bool:
    """Whether this backward pass uses what flows to `node`. `needs_input_grad` only says that some pass might."""
    try:
        return torch._C._will_engine_execute_node(node)
    except RuntimeError:  # torch will not say for the leaves that autograd.grad was asked about
        return True
