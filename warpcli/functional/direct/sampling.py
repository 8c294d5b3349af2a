"""`grid_sample` and `warp`. Nothing that is settled depends on sizes, and the binding checks the shapes."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from warpcli._native import PackedMapping, TensorMaker, is_tensor
from warpcli.backends.buffers import Buffer
from warpcli.backends.interface import Backend
from warpcli.backends.jobs import recipe_for, sampling_recipe
from warpcli.errors import WarpError
from warpcli.functional.direct import Callers, is_plain
from warpcli.functional.operators import are_cheap_leaves, is_plain_backward
from warpcli.functional.sample_op import SAMPLE, Call, SampleOperator, parse_sampling
from warpcli.functional.tensors import DTYPE_NAMES, allocator_for, backend_for, is_channels_last
from warpcli.functional.torch_private import are_ordinary, bare_apply, is_wanted, is_watched, kind_guard
from warpcli.ops.sampling.positions import array_mapping
from warpcli.options.conventions import DISPLACEMENT_CONVENTIONS
from warpcli.options.sampling import MODES

_samplers = Callers["Sampler"]()


def sample_directly(field: Tensor, input: Tensor, options: tuple) -> Tensor | None:
    """Return the result, if a call of this kind has been checked before and these shapes fit."""
    if is_watched():
        return None
    try:
        samplers = _samplers.get(options, ())
    except TypeError:  # a list among the options
        return None
    for sampler in samplers:
        if sampler.suits(field, input):
            try:
                if sampler.requires_grad and torch.is_grad_enabled():
                    return sampler.with_gradients(field, input)
                return sampler.values(field, input)
            except WarpError:  # which the caller's checks word better
                return None
    return None


def sample_checked(kind: type["Sampler"], call: Call, options: tuple) -> Tensor | None:
    """Return the result of a call that has been checked, unless it needs the operator."""
    field, input = call.field, call.image
    assert input is not None
    if not are_ordinary(call[:2]) or is_watched() or MODES[call.mode].prefiltered or not is_tensor(input):
        return None
    if not is_plain(options) or call.fills or not input.is_floating_point():
        return None
    if field is input:  # a guard never passes one tensor twice, so this would only push out other samplers
        return None
    if not any(sampler.suits(field, input) for sampler in _samplers.get(options, ())):
        _samplers.keep(options, kind(call))
    return sample_directly(field, input, options)


class Sampler:
    """The kernels for one set of options, on tensors of one type, device and number of axes."""

    operator: SampleOperator = SAMPLE
    _takes_grids = True  # whether vectors have their components last, in a call like torch's
    node_name = "Sample"

    def __init__(self, call: Call) -> None:
        field, input = call.field, call.image
        assert input is not None
        self.suits = kind_guard((field, input))
        self.others = call[2:]  # the operator's arguments after the field and the input
        self.suits_backward: Callable[..., bool] = lambda *_: False
        self.requires_grad = field.requires_grad or input.requires_grad
        self._like_torch = call.like_torch
        self._new = TensorMaker(allocator_for(input), input.dtype, torch.empty_like)
        self._mapping = packed_mapping(call.convention, call.align_corners, input.ndim - 2)
        self._align_corners = call.align_corners
        self._is_displacement = call.convention in DISPLACEMENT_CONVENTIONS
        self._type = DTYPE_NAMES[input.dtype]
        field_type = DTYPE_NAMES[field.dtype]
        settings = (call.mode, call.padding, call.fill, input.ndim - 2, call.align_corners, call.like_torch)
        sampling = parse_sampling(*settings, input.dtype)
        components_last = call.like_torch and self._takes_grids
        self._sample = sampling_recipe(sampling, self._type, self._type, components_last)
        self._derive = recipe_for("derive", sampling, self._type, field_type, 1, 0, components_last)
        self._scatter = recipe_for("scatter", sampling, self._type, None, 0, 0, components_last)
        self._sums_in_its_type = self._type == field_type == self._derive.real
        if self.requires_grad:
            self.with_gradients = _function_of(self)

    def values(self, field: Tensor, input: Tensor) -> Tensor:
        if self._is_displacement and field.shape[2:] != input.shape[2:]:
            raise WarpError("A displacement field needs one vector for each pixel.")
        channels_last = not self._like_torch and is_channels_last(input)
        result = self._new.sampled(input, field, self._like_torch, channels_last)
        backend_for(input).launch(self._sample, self._mapping, (input, result, field))
        return result

    def learns(self, *tensors: Tensor) -> bool:
        """Return whether `gradients` takes such tensors. Hooks may have changed anything about saved ones."""
        kinds = {(DTYPE_NAMES.get(each.dtype), each.device) for each in tensors}
        if not (self._sums_in_its_type and kinds == {(self._type, tensors[1].device)} and are_ordinary(tensors)):
            return False
        self.suits_backward = kind_guard(tensors)
        return True

    def gradients(
        self, field: Tensor, input: Tensor, cotangent: Tensor, needs_field: bool, needs_input: bool
    ) -> tuple[Tensor | None, Tensor | None]:
        """Return those in the field and in the input, or raise if that takes the operator."""
        to_field = self._new.like(field) if needs_field else None
        backend = backend_for(input)
        to_input = self._run_backward(backend, self._mapping, input, to_field, field, None, cotangent, needs_input)
        return to_field, to_input

    def _run_backward(
        self,
        backend: Backend,
        mapping: PackedMapping,
        input: Tensor,
        slopes: Tensor | None,
        values: Tensor | Buffer,
        base: Buffer | None,
        cotangent: Tensor,
        needs_input: bool,
    ) -> Tensor | None:
        """Fill `slopes` and return the input's gradient, in one pass over the points where the backend can."""
        to_input = fused = None
        if needs_input:
            to_input = self._new.like(input)
            is_alike = slopes is not None and (input.is_contiguous() or to_input.stride() == input.stride())
            if is_alike and backend.fuses_gradients(input.shape, input.itemsize):
                fused = to_input
            else:
                backend.launch(self._scatter, mapping, (to_input, None, values, base, cotangent))
        if slopes is not None:
            backend.launch(self._derive, mapping, (input, slopes, values, base, cotangent, None, None, fused))
        return to_input


def _function_of(sampler: Sampler) -> Callable[[Tensor, Tensor], Tensor]:
    """Return the operator's Function, cut down to reverse mode and two tensors, as autograd charges by the argument."""

    def forward(ctx: Any, field: Tensor, input: Tensor) -> Tensor:
        ctx.materialize_grads = False  # here and below, what the methods of `ctx` do
        ctx.to_save = field, input
        return sampler.values(field, input)

    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, Tensor | None]:
        if cotangent is None:
            return None, None
        field, input = ctx.saved_tensors
        needs_field, needs_input = ctx.needs_input_grad
        plain = is_plain_backward()
        if needs_field and needs_input and not (plain and are_cheap_leaves((field, input), cotangent)):
            needs_field, needs_input = (is_wanted(node) for node, _ in ctx.next_functions)
        if plain and (sampler.suits_backward(field, input, cotangent) or sampler.learns(field, input, cotangent)):
            try:
                return sampler.gradients(field, input, cotangent, needs_field, needs_input)
            except WarpError:  # as for a field that the batch shares. The operator sums that, or raises again.
                pass
        wanted = [index for index, needed in enumerate((needs_field, needs_input)) if needed]
        found = sampler.operator.gradients(wanted, cotangent, field, input, *sampler.others)
        gradients = dict(zip(wanted, found, strict=True))
        return gradients.get(0), gradients.get(1)

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return bare_apply(type(sampler.node_name, (Function,), methods))


@cache
def packed_mapping(convention: str, align_corners: bool, ndim: int) -> PackedMapping:
    """Return a field's mapping for an input of any size."""
    for_one, for_two = (array_mapping(convention, (side,) * ndim, align_corners).packed for side in (1, 2))
    return for_one.for_any_size(for_two)
