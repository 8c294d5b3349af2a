"""`affine_sample`, for one size of result."""

from collections.abc import Sequence

from torch import Tensor

from warpcli.errors import WarpError
from warpcli.functional.affine_op import AFFINE_SAMPLE, AffinePlan, affine_plan
from warpcli.functional.direct.sampling import Sampler
from warpcli.functional.operators import batch_size
from warpcli.functional.sample_op import Call
from warpcli.functional.tensors import backend_for


class AffineSampler(Sampler):
    """Its `field` is theta."""

    operator = AFFINE_SAMPLE
    _takes_grids = False
    node_name = "AffineSample"

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        self._points = tuple(call.points)
        self._margins = (0,) * len(call.points)

    def values(self, field: Tensor, input: Tensor) -> Tensor:
        batch, channels, *sides = input.shape
        plan = self._plan(field, sides)
        result = input.new_empty(batch_size(batch, field.shape[0]), channels, *self._points)
        backend = backend_for(input)
        values, base = plan.positions(backend, field)  # named, as a job does not keep its arrays alive
        backend.launch(self._sample, plan.mapping.packed, (input, result, values, base))
        return result

    def gradients(
        self, field: Tensor, input: Tensor, cotangent: Tensor, needs_field: bool, needs_input: bool
    ) -> tuple[Tensor | None, Tensor | None]:
        plan = self._plan(field, input.shape[2:])
        backend = backend_for(input)
        batch = input.shape[0]
        if batch != field.shape[0] or not cotangent.numel() or len(plan.slabs(backend, batch)) > 1:
            raise WarpError("These gradients are summed by the operator.")
        values, base = plan.positions(backend, field)
        slopes = field.new_empty(*field.shape[:2], *self._points) if needs_field else None
        to_input = self._run_backward(backend, plan.mapping.packed, input, slopes, values, base, cotangent, needs_input)
        if slopes is None:
            return None, to_input
        terms = plan.new_terms(field)
        plan.sum_rows(backend, slopes, range(self._points[0]), terms)
        return terms.sum(-1).to(field.dtype), to_input

    def _plan(self, theta: Tensor, sides: Sequence[int]) -> AffinePlan:
        settings = (self._points, tuple(sides), self._margins, self._align_corners)
        return affine_plan(theta.dtype, theta.shape, theta.stride(), *settings)
