"""`warp field compose` and `convert`: write a chain as one field, or as one matrix."""

from math import prod
from pathlib import Path

from warpcli.backends.choice import choose_backend
from warpcli.commands.field.frames import Frames
from warpcli.commands.field.matrix import WrittenMatrix, write_matrix, write_placed_matrix
from warpcli.engine.inputs import Transforms
from warpcli.engine.opening import open_transforms
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.grid import size_text
from warpcli.geometry.steps import Field
from warpcli.geometry.tiles import tiles
from warpcli.io.files import Outputs
from warpcli.io.transforms.writing import check_holds, holds_matrix, writable_conventions
from warpcli.io.transforms.writing.fields import FieldFile, usual_convention
from warpcli.notes import note
from warpcli.ops.fields.compose import compose_into
from warpcli.options.choices import one_of
from warpcli.options.conventions import CONVENTIONS, TARGET_CONVENTIONS
from warpcli.options.settings import Settings
from warpcli.progress import Progress
from warpcli.records import record, replace
from warpcli.remedies import Remedy, spelled
from warpcli.space import World
from warpcli.transforms.bound import BoundChain
from warpcli.transforms.spec import TransformSpec


@record(eq=True)
class Composed:
    """A field that was written. `--json` prints these fields."""

    output: Path
    convention: str
    transform: str  # what to give -t, with any modifier that the file needs
    size: tuple[int, ...]  # x first
    unknown: int  # vectors


def compose(request: Request, to: str | None) -> Composed | WrittenMatrix:
    to = checked_convention(to, request.output)
    with request.outputs() as outputs:
        frames = Frames.of(open_transforms(request), request.output)
        written = [_write(each, to, replace(request, output=path), outputs) for each, path in frames.each(outputs)]
    first = written[0]
    named = first.transform.replace(str(first.output), str(request.output), 1)
    if isinstance(first, WrittenMatrix):
        return replace(first, output=request.output, transform=named)
    unknown = sum(each.unknown for each in written if isinstance(each, Composed))
    if unknown:
        note(f"{request.output}: {unknown} of its {prod(first.size) * len(written)} vectors are unknown.")
    return replace(first, output=request.output, transform=named, unknown=unknown)


def _write(transforms: Transforms, to: str | None, request: Request, outputs: Outputs) -> Composed | WrittenMatrix:
    if holds_matrix(request.output):
        return write_matrix(transforms, to, request, outputs)
    result, _ = write_field(transforms.place_before(request.input), to, request, outputs)
    return result


def write_chain(placed: BoundChain, output: Path, to: str | None, settings: Settings, read: tuple[Path, ...]) -> None:
    """Write a chain that is bound already. `read` are the files that it came from."""
    request = Request(output=output, settings=settings)
    to = checked_convention(to, output)
    with request.outputs(*read) as outputs:
        write = write_placed_matrix if holds_matrix(output) else write_field
        write(placed, to, request, outputs)


def checked_convention(to: str | None, output: Path) -> str | None:
    if to is not None:
        to = one_of("convention to write", to, TARGET_CONVENTIONS)
    if to == "lta":
        to = "freesurfer"
    check_holds(output, to or writable_conventions(output)[0])
    return to


def write_field(placed: BoundChain, to: str | None, request: Request, outputs: Outputs) -> tuple[Composed, Field]:
    file = _field_file(placed, to, request)
    field = file.blank()
    backend = choose_backend(request.settings.backend)
    with Progress(len(tiles(placed.grid.shape)), "tile", file.path.name) as progress:
        unknown = compose_into(field, backend, placed.chain, progress.advance)
    file.write(field.values[...], outputs)
    modifier = None if file.is_self_explaining else file.convention
    spec = TransformSpec(file.path, modifier, align_corners=file.align_corners)
    result = Composed(file.path, file.convention, str(spec), tuple(map(int, placed.grid.size)), unknown)
    _note_how_to_apply(result, placed)
    return result, field


def _field_file(placed: BoundChain, to: str | None, request: Request) -> FieldFile:
    output = request.output
    placed.require_grid()
    to = to or usual_convention(output, placed.grid.ndim, placed.axis_order)
    corners = request.settings.align_corners and CONVENTIONS[to].normalised
    file = FieldFile(output, to, placed.reference, placed.source, placed.axis_order, corners)
    has_place = placed.reference.world is World.RAS or placed.has_images
    if not CONVENTIONS[to].in_pixels and placed.grid.ndim == 3 and not has_place:
        raise WarpError(
            f"{placed.name}: {to} counts in millimetres, and this field has no grid.",
            remedies=[Remedy("reference", "lend it one")],
        )
    if corners and 1 in placed.source.grid.size:
        raise WarpError(
            f"{output}: with {spelled('align_corners', True)}, an input one pixel wide has no extent. Leave it out."
        )
    placed.require_source(to)
    return file


def _note_how_to_apply(result: Composed, placed: BoundChain) -> None:
    output = result.output
    if result.transform != str(output):
        note(f"{output}: the file cannot say how it is to be read. Give it as {result.transform}")
    meaning = CONVENTIONS[result.convention]
    pixel_displacements = meaning.in_pixels and not meaning.absolute
    if pixel_displacements and result.size != placed.source.grid.size and not placed.source_is_assumed:
        size = size_text(result.size)
        note(f"{output}: it has another size than the input, so a warp needs a {spelled('reference')} of {size}.")
    if result.unknown and result.convention == "itk":
        note(f"{output}: ITK and ANTs read its unknown vectors, which are NaN, as no displacement.")
