"""What `warp points` does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.commands.field.chain import FieldRequest, Span
from warpcli.engine.inputs import parse_specs
from warpcli.errors import WarpError
from warpcli.geometry.grid import lps_flip
from warpcli.geometry.steps import Affine
from warpcli.io.files import Outputs, suffix
from warpcli.io.images.image import Image
from warpcli.io.points.table import read_points, write_points
from warpcli.notes import note
from warpcli.ops.chains.route import map_points
from warpcli.options.choices import POINT_SPACES, one_of


@dataclass(frozen=True)
class Carried:
    """`--json` prints these fields."""

    input: Path
    output: Path
    points: int
    unknown: int  # of them, written as nan
    space: str
    follow_image: bool
    conventions: tuple[str, ...]  # how each transform was read


def carry_points(
    path: Path, transforms: Sequence[str], space: str | None, follow_image: bool, request: FieldRequest
) -> Carried:
    space = space and one_of("space", space, POINT_SPACES)
    if suffix(request.output) not in (".csv", ".txt", ""):
        raise WarpError(f"{request.output}: points are written as CSV. Give a name that ends in .csv.")
    span = Span.open(request.open(parse_specs(transforms), path), request.input)
    space = space or ("lps" if span.start.anatomical or span.end.anatomical else "pixel")
    if space == "pixel" and span.start.anatomical:
        span.require_grid()
        span.require_end("map")
    ends = (span.end, span.start) if follow_image else (span.start, span.end)
    entry, exit_ = (_to_world(image, space) for image in ends)
    chain = (Affine(entry), *(span.backwards() if follow_image else span.bound.chain), Affine(np.linalg.inv(exit_)))
    landmarks = read_points(path, span.start.grid.ndim)
    points = landmarks.points
    if len(points):
        points = map_points(choose_backend(request.settings.backend), chain, points)
    unknown = ~np.isfinite(points).all(axis=1)
    points[unknown] = np.nan
    with Outputs() as outputs:
        write_points(landmarks, points, request.output, outputs)
    if unknown.any():
        note(f"{request.output}: {unknown.sum()} of {len(points)} points have no known position, and hold nan.")
    return Carried(path, request.output, len(points), int(unknown.sum()), space, follow_image, span.bound.conventions)


def _to_world(image: Image, space: str) -> np.ndarray:
    """A volume's world is RAS. A picture's is its pixels, which ITK takes for LPS."""
    if space == "pixel":
        return image.grid.affine
    return lps_flip(image.grid.ndim) if (space == "lps") == image.anatomical else np.eye(image.grid.ndim + 1)
