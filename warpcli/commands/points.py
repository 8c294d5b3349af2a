"""What `warp points` does."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.commands.field.chain import PlacedChain
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.grid import lps_flip
from warpcli.geometry.steps import Affine
from warpcli.io.files import Outputs, suffix
from warpcli.io.images.image import Image, World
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


def carry_points(path: Path, request: Request, space: str | None, follow_image: bool) -> Carried:
    space = space and one_of("space", space, POINT_SPACES)
    if suffix(request.output) not in (".csv", ".txt", ""):
        raise WarpError(f"{request.output}: points are written as CSV. Give a name that ends in .csv.")
    request.check_names(path)
    placed = PlacedChain.open(request.open_transforms(), request.input)
    if not space:
        space = "lps" if World.RAS in (placed.reference.world, placed.source.world) else "pixel"
    if space == "pixel" and placed.reference.world is World.RAS:
        placed.require_grid()
        placed.require_source("map")
    start, end = (placed.source, placed.reference) if follow_image else (placed.reference, placed.source)
    steps = placed.backwards() if follow_image else placed.steps
    chain = (Affine(_to_world(start, space)), *steps, Affine(np.linalg.inv(_to_world(end, space))))
    landmarks = read_points(path, placed.grid.ndim)
    points = landmarks.points
    if len(points):
        points = map_points(choose_backend(request.settings.backend), chain, points)
    unknown = ~np.isfinite(points).all(axis=1)
    points[unknown] = np.nan
    with Outputs() as outputs:
        write_points(landmarks, points, request.output, outputs)
    if unknown.any():
        note(f"{request.output}: {unknown.sum()} of {len(points)} points have no known position, and hold nan.")
    return Carried(path, request.output, len(points), int(unknown.sum()), space, follow_image, placed.bound.conventions)


def _to_world(image: Image, space: str) -> np.ndarray:
    """A volume's world is RAS. A picture's is its pixels, which ITK takes for LPS."""
    if space == "pixel":
        return image.grid.affine
    own_space = "ras" if image.world is World.RAS else "lps"
    return np.eye(image.grid.ndim + 1) if space == own_space else lps_flip(image.grid.ndim)
