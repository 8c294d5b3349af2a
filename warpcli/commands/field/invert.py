"""`warp field invert`."""

from dataclasses import dataclass, replace

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.backends.interface import Backend
from warpcli.commands.field.chain import PlacedChain, vector_grid
from warpcli.commands.field.compose import Composed, checked_convention, write_field
from warpcli.engine.request import Request
from warpcli.geometry.grid import homogeneous
from warpcli.geometry.steps import Affine
from warpcli.io.files import Outputs
from warpcli.io.transforms.writing import writable_conventions
from warpcli.notes import note
from warpcli.ops.fields.compose import drift
from warpcli.ops.fields.jacobian import Folds, jacobian_determinants
from warpcli.options.conventions import ABSOLUTE_CONVENTIONS


@dataclass(frozen=True)
class Inverted(Composed):
    """`unknown` counts the pixels that have no inverse, and the residuals are over the others."""

    max_residual: float | None  # pixels by which the new field and then the old one miss their starting point
    mean_residual: float | None
    folded: int  # pixels of the old field


def invert(request: Request, to: str | None) -> Inverted:
    to = checked_convention(to, request.output)
    request.check_names()
    (spec,) = request.specs
    placed = _place_inverse(request)
    backend = choose_backend(request.settings.backend)
    (own,) = placed.bound.conventions
    if to is None and own in writable_conventions(request.output):
        to = own
    with Outputs() as outputs:
        result, field = write_field(placed, to, request, outputs)
        residuals = drift(backend, (field, *placed.backwards()), field.grid, in_pixels=True)
        folded = _count_folded(backend, placed)
    if own in ABSOLUTE_CONVENTIONS and not (request.reference or spec.src or spec.inverse):
        note(f"{spec.path}: the inverse covers its own grid. If the image that it warps has another, give --reference.")
    if folded:
        note(
            f"{spec.path}: it folds at {folded} pixels. Where several points land on one, the inverse leads back to "
            "just one of them. `warp field jacobian` shows where."
        )
    return Inverted(**vars(result), max_residual=residuals.largest, mean_residual=residuals.mean, folded=folded)


def _place_inverse(request: Request) -> PlacedChain:
    """An offset is the last thing that a file does, so it is the first to be undone."""
    (spec,) = request.specs
    inverse = replace(request, specs=(replace(spec, inverse=not spec.inverse, offset=0.0),))
    placed = PlacedChain.open(inverse.open_transforms(), request.input)
    if not spec.offset:
        return placed
    grid = placed.grid
    back = Affine(homogeneous(np.eye(grid.ndim), -spec.offset * grid.affine[:-1, :-1].sum(axis=1)))
    return replace(placed, bound=replace(placed.bound, chain=(back, *placed.steps)))


def _count_folded(backend: Backend, placed: PlacedChain) -> int:
    """Over the fields that are solved for. One that is mirrored throughout has a perfectly good inverse."""
    count = 0
    for field in (step.inverse() for step in placed.steps if step.kind == "inverse field"):
        folds = Folds.of(jacobian_determinants(backend, (field,), vector_grid(field) or placed.source.grid))
        if folds.maximum is not None and folds.maximum >= 0:
            count += folds.folded
    return count
