"""`warp field compare` and `occlusion`: two transforms, each judged by the other."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.commands.field.chain import PlacedChain, open_input, write_map
from warpcli.commands.field.stand_in import own_image, place_with_stand_in, stated_conventions
from warpcli.engine.inputs import Transforms
from warpcli.engine.names import job_outputs
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.io.images import format_named
from warpcli.io.images.image import Image
from warpcli.io.transforms.kinds.steps import ReadySteps
from warpcli.notes import note
from warpcli.ops.fields.compare import endpoint_errors, occlusions
from warpcli.options.conventions import MEANINGS


@dataclass(frozen=True)
class Compared:
    """`--json` prints these fields. The measures are over the known pixels, and None if there are none."""

    epe: float | None  # the mean distance between the two
    max: float | None
    outliers: float | None  # a share
    known: int  # pixels that both know
    units: str
    size: tuple[int, ...]
    conventions: tuple[str, ...]
    output: Path | None


def compare(request: Request, output: Path | None) -> Compared:
    """The request's transforms are the estimate and then the truth."""
    with job_outputs([output], [request.input, request.reference], request.specs) as outputs:
        transforms = request.open_transforms()
        source = open_input(transforms, request.input)
        pair = _each_alone(transforms)
        reference = transforms.reference(source) or _first_own_image(pair[::-1])
        estimate, truth = (_place(replace(each, given_reference=reference), source) for each in pair)
        truth.require_grid()
        if estimate.grid.ndim != truth.grid.ndim:
            raise WarpError(f"{estimate.name}: it is {estimate.grid.ndim}D, but {truth.name} is {truth.grid.ndim}D.")
        image = truth.map_image(np.dtype(np.float32), output) if output else None
        errors = endpoint_errors(choose_backend(request.settings.backend), estimate.steps, truth.steps, truth.grid)
        if output and image:
            write_map(image, errors.lengths, output, outputs)
    if errors.unanswered:
        note(
            f"{estimate.name}: it is unknown at {errors.unanswered} pixels that {truth.name} knows. They do not count."
        )
    known = errors.lengths[~np.isnan(errors.lengths)]
    return Compared(
        epe=float(known.mean(dtype=float)) if known.size else None,
        max=float(known.max()) if known.size else None,
        outliers=errors.outliers / known.size if known.size else None,
        known=known.size,
        units=truth.units,
        size=tuple(map(int, truth.grid.size)),
        conventions=estimate.bound.conventions + truth.bound.conventions,
        output=output,
    )


@dataclass(frozen=True)
class Occluded:
    """`--json` prints these fields."""

    output: Path
    size: tuple[int, ...]
    occluded: int
    occluded_share: float  # of the pixels that could be tested
    unknown: int  # those that could not. The mask marks them too
    conventions: tuple[str, ...]


def occlusion(request: Request) -> Occluded:
    """The request's transforms are the forward one and then the backward one."""
    with request.outputs() as outputs:
        forward, backward = _place_there_and_back(request)
        image = forward.map_image(np.dtype(np.uint8), request.output)
        backend = choose_backend(request.settings.backend)
        found = occlusions(backend, forward.steps, backward.steps, forward.grid, backward.grid)
        value = np.uint8(format_named(request.output).mask_value)
        write_map(image, (found.occluded | found.unknown) * value, request.output, outputs)
    occluded = int(found.occluded.sum())
    unknown = int(found.unknown.sum())
    if unknown:
        note(f"{request.output}: {unknown} pixels have an unknown vector, so they are marked without being tested.")
    share = occluded / max(1, found.unknown.size - unknown)
    conventions = forward.bound.conventions + backward.bound.conventions
    return Occluded(request.output, tuple(map(int, forward.grid.size)), occluded, share, unknown, conventions)


def _place_there_and_back(request: Request) -> tuple[PlacedChain, PlacedChain]:
    """Each transform lies on the image that the other points into."""
    transforms = request.open_transforms()
    forward, backward = _each_alone(transforms)
    second = open_input(transforms, request.input)
    given = transforms.reference(second)
    first = given or own_image(forward) or second or own_image(backward)
    if first is None:
        alone = _place(forward, None)
        alone.require_grid()
        first = alone.reference
    if second is None and (given is None or backward.files[0].image):
        second = own_image(backward)
    second = second or first
    there = PlacedChain.of(replace(forward, given_reference=first), second)
    back = PlacedChain.of(replace(backward, given_reference=second), first)
    return there, back


def _place(transforms: Transforms, source: Image | None) -> PlacedChain:
    """Two frames are most often of one size. No such guess serves for FSL's volumes."""
    (convention,) = stated_conventions(transforms)
    if source is None and convention and MEANINGS[convention].normalised:
        return place_with_stand_in(transforms, None)
    return PlacedChain.of(transforms, source)


def _each_alone(transforms: Transforms) -> list[Transforms]:
    pairs = zip(transforms.specs, transforms.files, strict=True)
    return [replace(transforms, specs=(spec,), files=(file,)) for spec, file in pairs]


def _first_own_image(candidates: list[Transforms]) -> Image | None:
    """One that a header places comes first, then a spline's box of control points, and then a bare array's."""

    def rank(transforms: Transforms) -> tuple[bool, bool]:
        (file,) = transforms.files
        return file.needs_grid, isinstance(file, ReadySteps) and file.grid is None

    return next(filter(None, map(own_image, sorted(candidates, key=rank))), None)
