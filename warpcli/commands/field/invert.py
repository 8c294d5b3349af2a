"""`warp field invert`."""

from warpcli.backends.choice import choose_backend
from warpcli.backends.interface import Backend
from warpcli.commands.field.compose import Composed, checked_convention, write_field
from warpcli.commands.field.matrix import WrittenMatrix, write_matrix
from warpcli.engine.opening import open_transforms
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.io.transforms.writing import holds_matrix, writable_conventions
from warpcli.notes import note
from warpcli.ops.fields.compose import drift
from warpcli.ops.fields.jacobian import Folds, jacobian_determinants
from warpcli.options.conventions import CONVENTIONS
from warpcli.records import record, replace
from warpcli.remedies import Remedy
from warpcli.transforms.bound import BoundChain
from warpcli.transforms.spec import TransformSpec


@record(eq=True)
class Inverted(Composed):
    """`unknown` counts the pixels that have no inverse, and the residuals are over the others."""

    max_residual: float | None  # pixels by which the new field and then the old one miss their starting point
    mean_residual: float | None
    folded: int  # pixels of the old field


def invert(request: Request, to: str | None) -> Inverted | WrittenMatrix:
    to = checked_convention(to, request.output)
    spec = request.specs[-1]
    with request.outputs() as outputs:
        transforms = open_transforms(replace(request, specs=_undone(request.specs)))
        if holds_matrix(request.output):
            return write_matrix(transforms, to, request, outputs, offset_first=-spec.offset)
        placed = transforms.place_before(request.input).after_offset(-spec.offset)
        own = placed.conventions[0]
        if to is None and len(request.specs) == 1 and own in writable_conventions(request.output):
            to = own
        result, field = write_field(placed, to, request, outputs)
        backend = choose_backend(request.settings.backend)
        residuals = drift(backend, (field, *placed.backwards()), field.grid, in_pixels=True)
        folded = _count_folded(backend, placed)
    if CONVENTIONS[own].absolute and not (request.reference or spec.src or spec.inverse):
        other_grid = Remedy("reference", "name the image that it warps, if that has another")
        note(f"{spec.path}: the inverse covers its own grid.", remedies=[other_grid])
    if folded:
        note(
            f"{spec.path}: it folds at {folded} pixels. Where several points land on one, the inverse leads back to "
            "just one of them. `warp field jacobian` shows where."
        )
    return Inverted(**vars(result), max_residual=residuals.largest, mean_residual=residuals.mean, folded=folded)


def _undone(specs: tuple[TransformSpec, ...]) -> tuple[TransformSpec, ...]:
    """Return the chain that leads back, without the last one's offset, which the caller must undo first."""
    for spec in specs[:-1]:
        if spec.offset:
            raise WarpError(f"{spec.path}: only the last offset= of a chain can be undone. Compose the chain first.")
    return tuple(replace(spec.inverted(), offset=0.0) for spec in reversed(specs))


def _count_folded(backend: Backend, placed: BoundChain) -> int:
    """Count the folds of the fields that are solved for. One that is mirrored throughout has a good inverse."""
    count = 0
    for field in (step.inverse() for step in placed.chain if step.kind == "inverse field"):
        folds = Folds.of(jacobian_determinants(backend, (field,), field.vector_grid or placed.source.grid))
        if folds.maximum is not None and folds.maximum >= 0:
            count += folds.folded
    return count
