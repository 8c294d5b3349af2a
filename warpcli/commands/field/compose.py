"""`warp field compose` and `convert`: write a chain as one field."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path

from warpcli.backends.choice import choose_backend
from warpcli.commands.field.chain import FieldRequest, Span
from warpcli.engine.inputs import parse_specs
from warpcli.errors import WarpError
from warpcli.geometry.grid import size_text
from warpcli.geometry.steps import Field
from warpcli.geometry.tiles import tiles
from warpcli.io.files import Outputs
from warpcli.io.transforms import TransformSpec
from warpcli.io.transforms.binding.conventions import ABSOLUTE_CONVENTIONS, NORMALISED_CONVENTIONS, PIXEL_CONVENTIONS
from warpcli.io.transforms.writing import FieldFile, check_holds, usual_convention, writable_conventions
from warpcli.notes import note
from warpcli.ops.fields.compose import compose_into
from warpcli.options.choices import one_of
from warpcli.options.conventions import WRITTEN_CONVENTIONS
from warpcli.progress import Progress


@dataclass(frozen=True)
class Composed:
    """A field that was written. `--json` prints these fields."""

    output: Path
    convention: str
    transform: str  # what to give -t, with any modifier that the file needs
    size: tuple[int, ...]  # x first
    unknown: int  # vectors


def compose(transforms: Sequence[str], to: str | None, request: FieldRequest) -> Composed:
    to = checked_convention(to, request.output)
    with Outputs() as outputs:
        span = Span.open(request.open(parse_specs(transforms)), request.input)
        result, _ = write_field(span, to, request, outputs)
    if result.unknown:
        note(f"{result.output}: {result.unknown} of its {prod(result.size)} vectors are unknown.")
    return result


def checked_convention(to: str | None, output: Path) -> str | None:
    to = one_of("convention to write", to, WRITTEN_CONVENTIONS) if to else None
    check_holds(output, to or writable_conventions(output)[0])
    return to


def write_field(span: Span, to: str | None, request: FieldRequest, outputs: Outputs) -> tuple[Composed, Field]:
    output, settings, grid = request.output, request.settings, span.start.grid
    span.require_grid()
    to = to or usual_convention(output, grid.ndim, span.indexed_xyz)
    corners = settings.align_corners and to in NORMALISED_CONVENTIONS
    file = FieldFile(output, to, span.start, span.end, span.indexed_xyz, corners)
    placed = span.start.anatomical or request.reference or request.input
    if to not in PIXEL_CONVENTIONS and grid.ndim == 3 and not placed:
        raise WarpError(f"{span.name}: {to} counts in millimetres, and this field has no grid. Give --reference.")
    if corners and 1 in span.end.grid.size:
        raise WarpError(f"{output}: with --align-corners, an input one pixel wide has no extent. Leave the flag out.")
    span.require_end(to)
    field = file.blank()
    with Progress(len(tiles(grid.shape)), "tile", output.name) as progress:
        unknown = compose_into(field, choose_backend(settings.backend), span.bound.chain, progress.advance)
    file.write(field.values[...], outputs)
    spec = TransformSpec(output, None if file.is_self_explaining else to, align_corners=corners)
    if spec != TransformSpec(output):
        note(f"{output}: the file cannot say how it is to be read. Give it as {spec}")
    in_steps = to in PIXEL_CONVENTIONS and to not in ABSOLUTE_CONVENTIONS
    if in_steps and grid.size != span.end.grid.size and not span.end_is_assumed:
        note(f"{output}: it has another size than the input, so a warp needs a --reference of {size_text(grid.size)}.")
    if unknown and to == "itk":
        note(f"{output}: ITK and ANTs read its unknown vectors, which are NaN, as no displacement.")
    return Composed(output, to, str(spec), tuple(map(int, grid.size)), unknown), field
