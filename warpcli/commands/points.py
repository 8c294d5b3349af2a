"""What `warp points` does."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.engine.opening import open_chain
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, lps_flip
from warpcli.geometry.steps import Affine, Chain
from warpcli.io.points import recognise_points
from warpcli.io.points.file import PointFile
from warpcli.notes import note
from warpcli.ops.chains.points import carry_points
from warpcli.ops.chains.route import Route
from warpcli.options.choices import POINT_SPACES, one_of
from warpcli.options.conventions import CONVENTIONS, Tool
from warpcli.records import record
from warpcli.remedies import Remedy, spelled
from warpcli.space import Space, World
from warpcli.transforms.bound import BoundChain

_MIRROR_PROBES = 256
_NUDGE = 0.1  # millimetres, over which a chain's slopes are taken


@record(eq=True)
class Carried:
    """`--json` prints these fields."""

    input: Path
    output: Path
    points: int
    unknown: int  # of them, with no position at the end
    space: str
    follow_image: bool
    conventions: tuple[str, ...]  # how each transform was read


@dataclass(eq=False)
class _Mover:
    """Takes points along a route, and counts them."""

    route: Route
    grid: Grid | None
    count: int = 0
    unknown: int = 0

    def __call__(self, points: np.ndarray) -> np.ndarray:
        moved = carry_points(self.route, points)
        self.count += len(moved)
        self.unknown += int(np.isnan(moved[:, 0]).sum())
        return moved

    @np.errstate(all="ignore")
    def mirrors(self, points: np.ndarray) -> bool:
        probes = points[:: len(points) // _MIRROR_PROBES + 1].astype(float)
        move = partial(carry_points, self.route)
        slopes = [move(probes + nudge) - move(probes - nudge) for nudge in _NUDGE * np.eye(3)]
        volumes = np.linalg.det(np.stack(slopes, axis=1))
        return bool((volumes < 0).sum() > (volumes > 0).sum())


def carry_file(path: Path, request: Request, space: str | None, follow_image: bool | None) -> Carried:
    space = space and one_of("space", space, POINT_SPACES)
    with request.outputs(path) as outputs:
        format = recognise_points(path)
        bound = open_chain(request)
        if request.settings.changes_grid and not bound.has_images and not bound.lent:
            raise WarpError(f"{bound.name}: it has no grid to resize or reorient.", remedies=[Remedy("input")])
        file = format.read(path, bound.grid.ndim)
        format.check_output(request.output)
        if follow_image is None:
            follow_image = _usual_direction(bound)
        space = _choose_space(path, file, space, bound)
        route = Route.from_points(choose_backend(request.settings.backend), bound.grid.ndim)
        move = _Mover(route.through(_chain_in_space(bound, space, follow_image)), _grid_at_end(bound, follow_image))
        file.write(move, request.output, outputs)
    if move.unknown:
        lost = f"{move.unknown} of {move.count} points have no known position"
        note(f"{request.output}: {lost}, and {file.unknown_points}.")
    return Carried(path, request.output, move.count, move.unknown, space, follow_image, bound.conventions)


def _usual_direction(bound: BoundChain) -> bool:
    """Return whether points follow the picture. They go the way in which the transforms themselves are written."""
    name_of = {link.file.moves_picture: link.spec.name for link in bound.links}
    if len(name_of) > 1:
        raise WarpError(
            f"{name_of[True]} says what happens to the picture, but {name_of[False]} leads against the picture.",
            remedies=[Remedy("follow_image", "carry points with it", True), Remedy("against_image", "go back", True)],
        )
    return False not in name_of


def _choose_space(path: Path, file: PointFile, wanted: str | None, bound: BoundChain) -> str:
    in_body = World.RAS in (bound.reference.world, bound.source.world)
    if file.space and wanted not in (None, file.space):
        stated = f"it says that its points are {file.space.upper()} millimetres"
        raise WarpError(f"{path}: {stated}. Leave {spelled('space', wanted)} out.")
    if file.space and not in_body and bound.grid.ndim == 3 and bound.source_is_assumed:
        mismatch = f"{bound.name}: it counts in voxels, and {path} in millimetres."
        raise WarpError(mismatch, remedies=[Remedy("reference", "place the voxels")])
    space = file.space or wanted or _usual_space(path, file, bound, in_body)
    if space == "pixel" and bound.reference.world is World.RAS:
        bound.require_grid()
        bound.require_source("map")
    return space


def _usual_space(path: Path, file: PointFile, bound: BoundChain, in_body: bool) -> str:
    worlds = [Remedy("space", "read NIfTI's millimetres", "ras"), Remedy("space", "read ITK's", "lps")]
    if file.must_have_space:
        raise WarpError(f"{path}: it has no CoordinateSystem line.", remedies=worlds)
    if not in_body:
        return "pixel"
    if all(CONVENTIONS[name].world is Tool.ITK for name in bound.conventions):
        return "lps"
    voxels = Remedy("space", "read voxel indices", "pixel")
    raise WarpError(f"{path}: it does not say what its coordinates count in.", remedies=[*worlds, voxels])


def _chain_in_space(bound: BoundChain, space: str, follow_image: bool) -> Chain:
    start = bound.source if follow_image else bound.reference
    end = bound.reference if follow_image else bound.source
    steps = bound.backwards() if follow_image else bound.chain
    return Affine(_to_world(start, space)), *steps, Affine(np.linalg.inv(_to_world(end, space)))


def _to_world(image: Space, space: str) -> np.ndarray:
    """Return the matrix to its world: RAS for a volume, and for a picture its pixels, which ITK takes for LPS."""
    if space == "pixel":
        return image.grid.affine
    own_space = "ras" if image.world is World.RAS else "lps"
    return np.eye(image.grid.ndim + 1) if space == own_space else lps_flip(image.grid.ndim)


def _grid_at_end(bound: BoundChain, follow_image: bool) -> Grid | None:
    """Return the grid of the volume on which the points come to lie, if it is known."""
    image = bound.reference if follow_image else bound.source
    known = bound.reference_is_known if follow_image else not bound.source_is_assumed
    return image.grid if known and image.world is World.RAS and image.grid.ndim == 3 else None
