"""What `warp field compose`, `convert`, `invert` and `jacobian` do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.errors import WarpError, note
from warpcli.geometry.tiles import tiles
from warpcli.geometry.transforms import Field
from warpcli.io.files import Outputs, check_size
from warpcli.io.images import check_writable, write_image
from warpcli.io.transforms import TransformSpec
from warpcli.io.transforms.meanings import NORMALISED_CONVENTIONS, PIXEL_CONVENTIONS
from warpcli.io.transforms.writing import FieldFile, check_holds, usual_convention, writable_conventions
from warpcli.ops.compose import compose_into, drift
from warpcli.ops.jacobian import Folds, jacobian_determinants
from warpcli.options import WRITTEN_CONVENTIONS, one_of
from warpcli.pipeline.inputs import parse_specs
from warpcli.pipeline.progress import Progress
from warpcli.pipeline.span import Request, Span, outline


@dataclass(frozen=True)
class Composed:
    """A field that was written. `--json` prints these fields, and those of the other results here."""

    output: Path
    convention: str
    transform: str  # what to give -t, with any modifier that the file needs
    size: tuple[int, ...]  # x first
    unknown: int  # vectors


@dataclass(frozen=True)
class Inverted(Composed):
    """`unknown` counts the pixels that have no inverse, and the residuals are over the others."""

    max_residual: float | None  # pixels by which the new field and then the old one miss their starting point
    mean_residual: float | None


@dataclass(frozen=True)
class Jacobian:
    output: Path
    size: tuple[int, ...]
    log: bool
    min: float | None  # of the determinant itself, even with `log`
    max: float | None
    folded: int  # pixels whose determinant is zero or less
    folded_share: float  # of those that are known
    unknown: int


def compose(transforms: Sequence[str], to: str | None, request: Request) -> Composed:
    to = _checked(to, request.output)
    with Outputs() as outputs:
        span = Span.open(request.open(parse_specs(transforms)), request.input)
        result, _ = _write(span, to, request, outputs)
    if result.unknown:
        note(f"{result.output}: {result.unknown} of its {prod(result.size)} vectors are unknown.")
    return result


def invert(transform: str, to: str | None, request: Request) -> Inverted:
    to, spec = _checked(to, request.output), TransformSpec.parse(transform)
    if spec.offset:
        raise WarpError(f"{spec.path}: apply its offset first, with warp field convert, and invert the result.")
    with Outputs() as outputs:
        span = Span.open(request.open((replace(spec, inverse=not spec.inverse),)), request.input)
        own = span.bound.conventions[0]
        if to is None and own in writable_conventions(request.output):
            to = own
        result, field = _write(span, to, request, outputs)
        residuals = drift(choose_backend(request.settings.backend), (field, *span.backwards()), field.grid)
    return Inverted(**vars(result), max_residual=residuals.largest, mean_residual=residuals.mean)


def _checked(to: str | None, output: Path) -> str | None:
    to = one_of("convention to write", to, WRITTEN_CONVENTIONS) if to else None
    check_holds(output, to or writable_conventions(output)[0])
    return to


def _write(span: Span, to: str | None, request: Request, outputs: Outputs) -> tuple[Composed, Field]:
    output, settings, grid = request.output, request.settings, span.start.grid
    span.require_grid()
    to = to or usual_convention(output, grid.ndim, span.indexed_xyz)
    corners = settings.align_corners and to in NORMALISED_CONVENTIONS
    file = FieldFile(output, to, span.start, span.end, span.indexed_xyz, corners)
    if to not in PIXEL_CONVENTIONS and grid.ndim == 3 and not (span.start.anatomical or request.reference):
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
    return Composed(output, to, str(spec), tuple(map(int, grid.size)), unknown), field


def jacobian(transform: str, log: bool, request: Request) -> Jacobian:
    transforms = request.open(parse_specs(transform))
    (spec,), (file,) = transforms.specs, transforms.files
    is_fsl = (spec.convention or file.convention or request.settings.convention or "").lower().startswith("fsl")
    if is_fsl and not request.input:  # FSL's millimetres are left-handed in any image, so any can stand in
        span = Span.of(transforms, transforms.reference() or file.image)
    else:
        span = Span.open(transforms, request.input)
    span.require_grid()
    grid = span.start.grid
    check_size(request.output, grid.size, 4)
    image = replace(outline(grid, span.indexed_xyz), space=span.start)
    check_writable(image, request.output)
    values = jacobian_determinants(choose_backend(request.settings.backend), span.bound.chain, grid)
    folds = Folds.of(values)
    if log:
        np.log(np.where(values > 0, values, np.float32(np.nan)), out=values)
        if folds.folded:
            note(f"{request.output}: a fold has no logarithm, so {folds.folded} folded pixels hold NaN.")
    with Outputs() as outputs:
        write_image(replace(image, frames=lambda: iter([values[..., None]])), request.output, outputs)
    size = tuple(map(int, grid.size))
    return Jacobian(request.output, size, log, folds.minimum, folds.maximum, folds.folded, folds.share, folds.unknown)
