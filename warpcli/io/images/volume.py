"""What the formats of medical volumes share: a 4x4 matrix into RAS millimetres, even for one slice."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous, lps_flip
from warpcli.geometry.orientation import aligned_axes
from warpcli.geometry.units import MILLIMETRE, PhysicalScale
from warpcli.io.images.image import Image, Metadata, ReadRequest, Storage, series_indices
from warpcli.options.conventions import Tool
from warpcli.records import record, replace
from warpcli.space import AxisOrder, Name, Space, World, WorldChange

TURN_NAME = "to_lps"  # under which TIFF and OME-Zarr, which have no field for it, hold `PhysicalScale.turn`
_PLANE = np.ix_([0, 1, 3], [0, 1, 3])


@record
class VolumeMetadata(Metadata):
    affine: np.ndarray  # 4x4, even where the grid is 2D

    def seen_by(self, tool: Tool, space: Space) -> WorldChange | None:
        return _seen_by_afni(space) if tool is Tool.AFNI else None

    def once_saved(self, result: Image) -> Self:
        return replace(self, affine=world_affine(result))


def is_invertible(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.cond(affine[:-1, :-1]) < 1e9)


def plane_affine(affine: np.ndarray) -> np.ndarray:
    """Return the 3x3 matrix of a slice in the world's x and y, keeping its spacing, as in ITK."""
    linear = affine[:2, :2]
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    if abs(np.linalg.det(linear / spacing)) < 1e-3:  # a coronal or sagittal slice has no extent in x and y
        return homogeneous(np.diag(-spacing), affine[:2, 3])
    return homogeneous(linear / np.linalg.norm(linear, axis=0) * spacing, affine[:2, 3])


def volume_grid(size: tuple[int, ...], affine: np.ndarray, ndim: int | None) -> Grid:
    """Return the grid of three `size`s, which is 2D only if it has one slice and `ndim` asks for that."""
    if ndim == 2 and size[2] == 1:
        return Grid(size[:2], plane_affine(affine))
    return Grid(size, affine)


def placed_array(name: Name, array: np.ndarray, affine: np.ndarray, request: ReadRequest) -> Image:
    """Return a scan whose values are indexed [x, y, z, ...], and lie where a 4x4 matrix into RAS puts them."""
    if affine.shape != (4, 4) or not is_invertible(affine.astype(float)) or affine[3].tolist() != [0, 0, 0, 1]:
        raise WarpError("affine must be a 4x4 matrix that ends in the row 0 0 0 1 and can be inverted.")
    if array.ndim < 2 or not array.size:
        raise WarpError(f"{name}: a scan is indexed [x, y, z, ...], but its shape is {array.shape}.")
    matrix = affine.astype(float)
    grid = volume_grid((*array.shape, 1)[:3], matrix, request.ndim or min(array.ndim, 3))
    values = array.astype(array.dtype.newbyteorder("="), copy=False).T
    series_shape = array.shape[:2:-1]

    def frames() -> Iterator[np.ndarray]:
        return (values[index].reshape(*grid.shape, 1) for index in series_indices(series_shape))

    space = Space(name, grid, World.RAS, AxisOrder.X_FIRST, metadata=VolumeMetadata(matrix))
    return Image(space, values.dtype, 1, frames, series_shape, Storage(format="array", decoding_bytes=0))


def volume_affine(image: Image | Space) -> np.ndarray | None:
    """Return the 4x4 matrix in a volume's header, even where its grid is 2D."""
    metadata = image.metadata_as(VolumeMetadata)
    return metadata.affine if metadata else None


def world_affine(image: Image) -> np.ndarray:
    return place_affine(image.grid, image.world_space)


def place_affine(grid: Grid, world_space: Space) -> np.ndarray:
    """Return a grid's 4x4 matrix into RAS millimetres. A 2D one stays in the plane of the slice that lent it."""
    if physical_scale := world_space.physical_scale:
        return lps_flip(3) @ physical_scale.in_unit(MILLIMETRE).affine(3) @ in_3d(grid.affine)
    lent = volume_affine(world_space)
    if grid.ndim == 3 or lent is None:
        return in_3d(grid.affine)
    return lent @ in_3d(np.linalg.solve(plane_affine(lent), grid.affine))


def in_3d(affine: np.ndarray) -> np.ndarray:
    if len(affine) == 4:
        return affine
    in_plane = np.eye(4)
    in_plane[_PLANE] = affine
    return in_plane


def lps_place(image: Image) -> np.ndarray | None:
    """Return a result's 4x4 matrix into LPS, in the unit of the image that lent its grid, if that lies in space."""
    world_space = image.world_space
    if world_space.world is World.RAS:
        return lps_flip(3) @ world_affine(image)
    return world_space.physical_scale.affine(3) @ in_3d(image.grid.affine) if world_space.physical_scale else None


def placement(image: Image) -> PhysicalScale | None:
    """Return where a result's pixels lie, if anywhere, as a size, an origin and, if it needs one, a turn."""
    affine = lps_place(image)
    if affine is None:
        return None
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    place = PhysicalScale(image.world_space.unit, tuple(spacing.tolist()), tuple(affine[:3, 3].tolist()))
    return place if np.allclose(affine[:3, :3] / spacing, np.eye(3)) else place.turned_onto(affine)


def checked_turn(numbers: Any) -> tuple[float, ...] | None:
    """Return the turn that a file holds under `TURN_NAME`, if it holds one."""
    if numbers is None:
        return None
    turn = np.array(numbers, float).reshape(4, 4)
    if not is_invertible(turn):
        raise ValueError(f"its {TURN_NAME} matrix cannot be inverted")
    return tuple(turn.ravel().tolist())


def _seen_by_afni(image: Space) -> WorldChange | None:
    affine = volume_affine(image)
    if affine is None or image.world is not World.RAS:
        return None
    grid = Grid((1, 1, 1), affine)
    nearest = np.eye(3)[:, np.argsort(aligned_axes(grid)[1])]
    cardinal = homogeneous(nearest * np.sign(affine[:3, :3]) * grid.spacing, affine[:3, 3])
    if np.allclose(cardinal, affine, rtol=0, atol=1e-6):
        return None
    reason = "is oblique, which AFNI ignores, so its axes are turned onto the world's. To keep them, add ,plain"
    return WorldChange(to_form(image, cardinal), reason)


def to_form(image: Space, form: np.ndarray) -> np.ndarray:
    """Return the matrix from a volume's world to the one in which `form` (4x4) is its header's matrix."""
    own = volume_affine(image)
    assert own is not None
    if image.grid.ndim == 2:
        return plane_affine(form) @ np.linalg.inv(plane_affine(own))
    return form @ np.linalg.inv(own)
