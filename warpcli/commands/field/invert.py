"""`warp field invert`."""

from dataclasses import dataclass, replace

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.backends.interface import Backend
from warpcli.commands.field.chain import FieldRequest, Span
from warpcli.commands.field.compose import Composed, checked_convention, write_field
from warpcli.geometry.grid import homogeneous
from warpcli.geometry.steps import Affine, InverseField
from warpcli.io.files import Outputs
from warpcli.io.transforms import TransformSpec
from warpcli.io.transforms.binding.conventions import ABSOLUTE_CONVENTIONS
from warpcli.io.transforms.writing import writable_conventions
from warpcli.notes import note
from warpcli.ops.fields.compose import drift
from warpcli.ops.fields.jacobian import Folds, jacobian_determinants


@dataclass(frozen=True)
class Inverted(Composed):
    """`unknown` counts the pixels that have no inverse, and the residuals are over the others."""

    max_residual: float | None  # pixels by which the new field and then the old one miss their starting point
    mean_residual: float | None
    folded: int  # pixels of the old field


def invert(transform: str, to: str | None, request: FieldRequest) -> Inverted:
    to, spec = checked_convention(to, request.output), TransformSpec.parse(transform)
    span, backend = _undoing(spec, request), choose_backend(request.settings.backend)
    (own,) = span.bound.conventions
    if to is None and own in writable_conventions(request.output):
        to = own
    with Outputs() as outputs:
        result, field = write_field(span, to, request, outputs)
        residuals = drift(backend, (field, *span.backwards()), field.grid, in_pixels=True)
        folded = _folded(backend, span)
    if own in ABSOLUTE_CONVENTIONS and not (request.reference or spec.src or spec.inverse):
        note(f"{spec.path}: the inverse covers its own grid. If the image that it warps has another, give --reference.")
    if folded:
        note(
            f"{spec.path}: it folds at {folded} pixels. Where several points land on one, the inverse leads back to "
            "just one of them. `warp field jacobian` shows where."
        )
    return Inverted(**vars(result), max_residual=residuals.largest, mean_residual=residuals.mean, folded=folded)


def _undoing(spec: TransformSpec, request: FieldRequest) -> Span:
    """An offset is the last thing that a file does, so it is the first to be undone."""
    span = Span.open(request.open((replace(spec, inverse=not spec.inverse, offset=0.0),)), request.input)
    if not spec.offset:
        return span
    grid = span.start.grid
    back = Affine(homogeneous(np.eye(grid.ndim), -spec.offset * grid.affine[:-1, :-1].sum(axis=1)))
    return replace(span, bound=replace(span.bound, chain=(back, *span.bound.chain)))


def _folded(backend: Backend, span: Span) -> int:
    """Over the fields that are solved for. One that is mirrored throughout has a perfectly good inverse."""
    fields = [step.field for step in span.bound.chain if isinstance(step, InverseField)]
    found = [Folds.of(jacobian_determinants(backend, (f,), span.end.grid if f.spline else f.grid)) for f in fields]
    return sum(folds.folded for folds in found if folds.maximum is not None and folds.maximum >= 0)
