"""`warp field compare` and `occlusion`: two transforms, each judged by the other."""

from pathlib import Path

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.commands.field.frames import Frames
from warpcli.commands.field.maps import map_image, write_map
from warpcli.engine.inputs import Transforms
from warpcli.engine.names import job_outputs
from warpcli.engine.opening import open_transforms
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.io.images import format_named
from warpcli.notes import note, quietly
from warpcli.ops.fields.compare import endpoint_errors, occlusions
from warpcli.options.conventions import CONVENTIONS
from warpcli.records import record, replace
from warpcli.space import Space
from warpcli.transforms.bound import BoundChain
from warpcli.transforms.ready_steps import ReadySteps


@record(eq=True)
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
    frames: tuple["FrameErrors", ...] = ()  # of a sequence


@record(eq=True)
class FrameErrors:
    frame: int
    epe: float | None
    max: float | None
    outliers: float | None
    known: int


def compare(request: Request, output: Path | None) -> Compared:
    """Measure the request's first transform, the estimate, against its second, the truth."""
    each: list[FrameErrors] = []
    unanswered = 0
    backend = choose_backend(request.settings.backend)
    with job_outputs([output], [request.input, request.reference], request.specs) as outputs:
        frames = Frames.of(open_transforms(request), output)
        source = frames.transforms.input_space(request.input)
        for (transforms, path), number in zip(frames.each(outputs), frames.numbers or [0], strict=True):
            estimate, truth = _place_side_by_side(transforms, source)
            image = map_image(truth, np.dtype(np.float32), path) if output else None
            errors = endpoint_errors(backend, estimate.chain, truth.chain, truth.grid)
            if image:
                write_map(image, errors.lengths, path, outputs)
            unanswered += errors.unanswered
            each.append(_figures(number, errors.lengths[~np.isnan(errors.lengths)], errors.outliers))
    if unanswered:
        note(f"{estimate.name}: it is unknown at {unanswered} pixels that {truth.name} knows. They do not count.")
    return Compared(
        epe=_mean_over_pixels(each, "epe"),
        max=max((frame.max for frame in each if frame.max is not None), default=None),
        outliers=_mean_over_pixels(each, "outliers"),
        known=sum(frame.known for frame in each),
        units=truth.units,
        size=tuple(map(int, truth.grid.size)),
        conventions=estimate.conventions + truth.conventions,
        output=output,
        frames=tuple(each) if frames.numbers else (),
    )


def _place_side_by_side(transforms: Transforms, source: Space | None) -> tuple[BoundChain, BoundChain]:
    pair = _each_alone(transforms)
    given = transforms.reference(source)
    reference = given.space if given else _first_own_space(pair[::-1])
    estimate, truth = (_place(each, source, reference) for each in pair)
    truth.require_grid()
    if estimate.grid.ndim != truth.grid.ndim:
        raise WarpError(f"{estimate.name}: it is {estimate.grid.ndim}D, but {truth.name} is {truth.grid.ndim}D.")
    return estimate, truth


def _figures(frame: int, lengths: np.ndarray, outliers: int) -> FrameErrors:
    if not lengths.size:
        return FrameErrors(frame, None, None, None, 0)
    return FrameErrors(
        frame, float(lengths.mean(dtype=float)), float(lengths.max()), outliers / lengths.size, lengths.size
    )


def _mean_over_pixels(frames: list[FrameErrors], figure: str) -> float | None:
    total = sum(frame.known for frame in frames)
    return sum(getattr(frame, figure) * (frame.known / total) for frame in frames if frame.known) if total else None


@record(eq=True)
class Occluded:
    """`--json` prints these fields."""

    output: Path
    size: tuple[int, ...]
    occluded: int
    occluded_share: float  # of the pixels that could be tested
    unknown: int  # those that could not. The mask marks them too
    conventions: tuple[str, ...]
    frames: int = 1  # the counts are over all of them


def occlusion(request: Request) -> Occluded:
    """Mark where the request's second transform, the backward one, does not undo its first."""
    occluded = unknown = pixels = 0
    backend = choose_backend(request.settings.backend)
    with request.outputs() as outputs:
        frames = Frames.of(open_transforms(request), request.output)
        second = frames.transforms.input_space(request.input)
        for transforms, path in frames.each(outputs):
            forward, backward = _place_there_and_back(transforms, second)
            image = map_image(forward, np.dtype(np.uint8), path)
            found = occlusions(backend, forward.chain, backward.chain, forward.grid, backward.grid)
            write_map(image, (found.occluded | found.unknown) * np.uint8(format_named(path).mask_value), path, outputs)
            occluded += int(found.occluded.sum())
            unknown += int(found.unknown.sum())
            pixels += found.unknown.size
    if unknown:
        note(f"{request.output}: {unknown} pixels have an unknown vector, so they are marked without being tested.")
    size = tuple(map(int, forward.grid.size))
    share = occluded / max(1, pixels - unknown)
    conventions = forward.conventions + backward.conventions
    return Occluded(request.output, size, occluded, share, unknown, conventions, len(frames.numbers or [0]))


def _place_there_and_back(transforms: Transforms, second: Space | None) -> tuple[BoundChain, BoundChain]:
    """Return both chains, each of which lies on the image that the other points into."""
    forward, backward = _each_alone(transforms)
    given = transforms.reference(second)
    first = given.space if given else _own_space(forward) or second or _own_space(backward)
    if first is None:
        alone = _place(forward, None, None)
        alone.require_grid()
        first = alone.reference
    if second is None and (given is None or backward.files[0].space):
        second = _own_space(backward)
    second = second or first
    return forward.place(second, first), backward.place(first, second)


def _place(transforms: Transforms, source: Space | None, reference: Space | None) -> BoundChain:
    """Return the chain, taking two frames to be of one size. No such guess serves for FSL's volumes."""
    (convention,) = transforms.stated_conventions
    placed = transforms.place(source, reference, stands_in=bool(convention and CONVENTIONS[convention].normalised))
    placed.note_stand_in()
    return placed


def _own_space(transforms: Transforms) -> Space | None:
    """Return the space on which a chain lies by itself, if any. Its faults and notes are left for when it is used."""
    files = tuple(replace(file, given_notes=set()) for file in transforms.files)
    try:
        with quietly():
            placed = replace(transforms, files=files).place(None, stands_in=True)
    except WarpError:
        return None
    if not placed.has_grid:
        return None
    if placed.apparent_world is not placed.reference.world:
        return Space.of_grid(Grid.of_pixels(placed.grid.size))
    return placed.reference


def _each_alone(transforms: Transforms) -> list[Transforms]:
    pairs = zip(transforms.specs, transforms.files, strict=True)
    return [replace(transforms, specs=(spec,), files=(file,)) for spec, file in pairs]


def _first_own_space(candidates: list[Transforms]) -> Space | None:
    """Return a space that a header places, or else a spline's box of control points, or else a bare array's."""

    def rank(transforms: Transforms) -> tuple[bool, bool]:
        (file,) = transforms.files
        return file.needs_grid, isinstance(file, ReadySteps) and file.grid is None

    return next(filter(None, map(_own_space, sorted(candidates, key=rank))), None)
