"""The output's grid under the settings `size`, `spacing` and `orient`."""

from collections.abc import Sized

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous, size_text
from warpcli.geometry.orientation import aligned_axes
from warpcli.geometry.steps import inverted
from warpcli.ops.chains.footprints import is_affine
from warpcli.ops.chains.route import Route, coordinates
from warpcli.ops.matrices import determinant
from warpcli.options.canvas import FIT, Size
from warpcli.options.choices import MAX_SIDE
from warpcli.options.settings import Settings
from warpcli.records import replace
from warpcli.remedies import Remedy, spelled
from warpcli.space import Space, World
from warpcli.transforms.bound import BoundChain

_OUTLINE_POINTS = 1 << 16  # of the input, which are carried to the output to see where it ends
_SLIVER = 1e-3  # of a pixel, for which the canvas does not grow
_ROUNDS_HALVES_UP = 1 + 1e-6  # or the float32 in an oblique scan's header would decide the size


def blank(size: tuple[int, ...], source: Space | None) -> Space:
    """Return a reference of that many pixels, which lie where the input's own do."""
    if source is None:
        return Space.of_grid(Grid.of_pixels(size))
    _check_axes("size", size, source.grid)
    return replace(source, grid=Grid.of_pixels(size))


def recut(bound: BoundChain, source: Space | None, settings: Settings, *, even: bool = False) -> BoundChain:
    """Return the chain on the grid that the settings ask for. `even` makes even each side that they leave open."""
    unit = 2 if even else 1
    wanted = settings.wanted_size
    if wanted.fits:
        bound = fitted(bound, source, unit)
    if not bound.has_grid:
        return bound
    if settings.directions:
        bound = oriented(bound, settings.directions, bound.lent or source)
    if wanted.sides or wanted.is_relative:
        bound = resized(bound, wanted.sides or _in_proportion(wanted, bound.grid, unit))
    if settings.lengths:
        bound = respaced(bound, settings.lengths, source, unit)
    return bound


def resized(bound: BoundChain, size: tuple[int, ...]) -> BoundChain:
    _check_axes("size", size, bound.grid)
    return replace(bound, grid=bound.grid.resized(size))


def _in_proportion(wanted: Size, grid: Grid, unit: int) -> tuple[int, ...]:
    if wanted.one_side is None:
        assert wanted.share
        return _checked(_nearest(np.multiply(grid.size, wanted.share), unit), "size")
    axis, side = wanted.one_side
    if axis >= grid.ndim:
        raise WarpError(f"{spelled('size')} gives a third side, but the image is 2D: {size_text(grid.size)}.")
    size = _nearest(np.multiply(grid.size, side) / grid.size[axis], unit)
    size[axis] = side
    return _checked(size, "size")


def _nearest(size: np.ndarray, unit: int) -> np.ndarray:
    return unit * np.maximum(np.floor(size / unit + 0.5), 1)


def oriented(bound: BoundChain, directions: tuple[tuple[int, int], ...], world_space: Space | None) -> BoundChain:
    """Return the same voxels, with their axes reordered and flipped to run as near as they can to `directions`."""
    grid = bound.grid
    if world_space is None or world_space.world is not World.RAS or grid.ndim != 3:
        raise WarpError(f"{spelled('orient')} is for a 3D scan whose header says which way its axes point.")
    _, along_world = aligned_axes(grid)
    order = [along_world[axis] for axis, _ in directions]
    to_former = np.diag([0.0, 0, 0, 1])
    for new, (axis, sign) in enumerate(directions):
        former = order[new]
        is_flipped = sign * grid.affine[axis, former] < 0
        to_former[former, new] = -1 if is_flipped else 1
        to_former[former, 3] = grid.size[former] - 1 if is_flipped else 0
    return replace(bound, grid=Grid(tuple(grid.size[former] for former in order), grid.affine @ to_former))


def respaced(bound: BoundChain, spacing: tuple[float | None, ...], source: Space | None, unit: int = 1) -> BoundChain:
    """Return the same field of view, to within a voxel, about the same centre. None keeps an axis as it is."""
    grid = bound.grid
    if len(spacing) > 1:
        _check_axes("spacing", spacing, grid)
    world_space = bound.lent or source
    measured = replace(world_space, grid=grid).in_unit(world_space.unit).grid if world_space else grid
    if world_space and grid.ndim == 2 and (to_map := world_space.metadata.to_map) is not None:
        measured = grid.moved(to_map)
    own_unit = world_space.metadata.millimetres_per_unit if world_space else 1.0
    steps = np.array(spacing, float) * own_unit / measured.spacing
    is_kept = np.isnan(steps)
    steps[is_kept] = 1
    size = np.where(is_kept, grid.size, _nearest(grid.size / steps * _ROUNDS_HALVES_UP, unit))
    return _around(bound, (np.array(grid.size) - 1) / 2, _checked(size, "spacing"), steps)


def fitted(bound: BoundChain, source: Space | None, unit: int = 1) -> BoundChain:
    """Return the chain on the smallest grid, with the same axes and pixels, that holds all of the input."""
    fit = spelled("size", FIT)
    if source is None:
        raise WarpError(f"{fit} needs the input image.", remedies=[Remedy("input", "name it")])
    if bound.varies:
        raise WarpError(f"{fit} needs the same transforms for every frame. Give the size in pixels.")
    try:
        inverse = inverted(bound.chain)
    except np.linalg.LinAlgError:
        raise WarpError(f"{fit} needs transforms that have an inverse. Give the size in pixels.") from None
    ndim = source.grid.ndim
    route = Route.from_pixels(CPU, source.grid).through(inverse).into(bound.grid)
    count = 2 if is_affine(route) else int(_OUTLINE_POINTS ** (1 / ndim))
    along = [np.linspace(-0.5, side - 0.5, count) for side in source.grid.size]
    found = coordinates(CPU, route.at(np.stack(np.meshgrid(*along, indexing="ij"))))
    known = found[:, ~np.isnan(found).any(axis=0)]
    if not known.size or not np.isfinite(known).all() or (not route.stages and _turns_over(found)):
        raise WarpError(f"{source.name}: its result has no bounds, so {fit} cannot hold it. Give a size in pixels.")
    low = known.min(axis=1)
    high = known.max(axis=1)
    size = unit * np.maximum(np.ceil((high - low - _SLIVER) / unit), 1)
    return _around(bound, (low + high) / 2, _checked(size, "size"), np.ones(ndim))


def _turns_over(found: np.ndarray) -> bool:
    """Return whether the positions fold, as a homography's do at its horizon."""
    volumes = determinant([np.gradient(part) for part in found])
    return bool(volumes.min() < 0 < volumes.max())


def _around(bound: BoundChain, centre: np.ndarray, size: tuple[int, ...], steps: np.ndarray) -> BoundChain:
    """Return the chain on a new grid. `centre` and `steps` count the pixels of the grid so far."""
    to_former = homogeneous(np.diag(steps), centre - steps * (np.array(size) - 1) / 2)
    return replace(bound, grid=Grid(size, bound.grid.affine @ to_former))


def _checked(size: np.ndarray, setting: str) -> tuple[int, ...]:
    if size.max() > MAX_SIDE:
        raise WarpError(
            f"{spelled(setting)} gives a side of {size.max():.3g} pixels, which is past the limit of {MAX_SIDE}."
        )
    return tuple(map(int, size))


def _check_axes(setting: str, numbers: Sized, grid: Grid) -> None:
    if len(numbers) != grid.ndim:
        raise WarpError(
            f"{spelled(setting)} has {len(numbers)} numbers, but the image is {grid.ndim}D: {size_text(grid.size)}."
        )
