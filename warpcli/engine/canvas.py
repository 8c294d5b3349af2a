"""The output's grid under `--size` and `--spacing`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous, size_text
from warpcli.io.images.image import Image, World, no_frames
from warpcli.io.images.nifti.header import millimetres_per_unit
from warpcli.io.images.nifti.image import nifti_header
from warpcli.io.transforms import BoundChain
from warpcli.ops.chains.route import Route, coordinates
from warpcli.ops.matrices import determinant
from warpcli.options.choices import MAX_SIDE

_OUTLINE_POINTS = 1 << 16  # of the input, which are carried to the output to see where it ends
_SLIVER = 1e-3  # of a pixel, for which the canvas does not grow


def is_placed(image: Image) -> bool:
    """Whether its grid lies in a world, and does not just count its pixels."""
    return image.world is World.RAS or not np.array_equal(image.grid.affine, np.eye(image.grid.ndim + 1))


def blank(size: tuple[int, ...], source: Image | None) -> Image:
    """A reference of that many pixels, which lie where the input's own do."""
    if source is None:
        return Image(Path("--size"), "canvas", Grid.of_pixels(size), np.dtype(np.uint8), 1, no_frames)
    _check_axes("--size", size, source.grid)
    return replace(source, grid=Grid.of_pixels(size), frames=no_frames, with_overscan=None)


def resized(bound: BoundChain, size: tuple[int, ...]) -> BoundChain:
    _check_axes("--size", size, bound.grid)
    return replace(bound, grid=bound.grid.resized(size))


def respaced(bound: BoundChain, spacing: tuple[float, ...], source: Image | None) -> BoundChain:
    """The same field of view, to within a voxel, about the same centre."""
    grid = bound.grid
    if len(spacing) > 1:
        _check_axes("--spacing", spacing, grid)
    lender = bound.space or source
    measured = replace(lender, grid=grid).in_unit(lender.unit).grid if lender else grid
    steps = np.array(spacing) * _own_unit(lender) / measured.spacing
    size = np.maximum(np.floor(grid.size / steps + 0.5), 1)
    return _around(bound, (np.array(grid.size) - 1) / 2, size, steps, "--spacing")


def _own_unit(image: Image | None) -> float:
    """The length of the file's unit, in that of its grid. A NIfTI's grid is in millimetres whatever its header uses."""
    header = nifti_header(image) if image else None
    return 1.0 if header is None else millimetres_per_unit(header)


def fitted(bound: BoundChain, source: Image | None) -> BoundChain:
    """The smallest grid, with the same axes and pixels, that holds all of the input."""
    if source is None:
        raise WarpError("--size fit needs the input image. Give it with --input.")
    if any(step.varies for step in bound.chain):
        raise WarpError("--size fit needs the same transforms for every frame. Give the size in pixels.")
    try:
        inverse = tuple(step.inverse() for step in reversed(bound.chain))
    except np.linalg.LinAlgError:
        raise WarpError("--size fit needs transforms that have an inverse. Give the size in pixels.") from None
    ndim = source.grid.ndim
    route = Route.from_pixels(CPU, source.grid).through(inverse).into(bound.grid)
    along = [np.linspace(-0.5, side - 0.5, int(_OUTLINE_POINTS ** (1 / ndim))) for side in source.grid.size]
    found = coordinates(CPU, route.at(np.stack(np.meshgrid(*along, indexing="ij"))))
    known = found[:, ~np.isnan(found).any(axis=0)]
    if not known.size or not np.isfinite(known).all() or (not route.stages and _turns_over(found)):
        raise WarpError(
            f"{source.path}: its result has no bounds, so --size fit cannot hold it. Give a size in pixels."
        )
    low = known.min(axis=1)
    high = known.max(axis=1)
    size = np.maximum(np.ceil(high - low - _SLIVER), 1)
    return _around(bound, (low + high) / 2, size, np.ones(ndim), "--size fit")


def _turns_over(found: np.ndarray) -> bool:
    """As a homography does at its horizon."""
    volumes = determinant([np.gradient(part) for part in found])
    return bool(volumes.min() < 0 < volumes.max())


def _around(bound: BoundChain, centre: np.ndarray, size: np.ndarray, steps: np.ndarray, flag: str) -> BoundChain:
    """`centre` and `steps` count the pixels of the grid so far."""
    if size.max() > MAX_SIDE:
        raise WarpError(f"{flag} gives a side of {size.max():.3g} pixels, which is past the limit of {MAX_SIDE}.")
    to_former = homogeneous(np.diag(steps), centre - steps * (size - 1) / 2)
    return replace(bound, grid=Grid(tuple(map(int, size)), bound.grid.affine @ to_former))


def _check_axes(flag: str, numbers: tuple[float, ...], grid: Grid) -> None:
    if len(numbers) != grid.ndim:
        raise WarpError(f"{flag} has {len(numbers)} numbers, but the image is {grid.ndim}D: {size_text(grid.size)}.")
