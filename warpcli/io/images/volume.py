"""What the formats of medical volumes share: a 4x4 matrix into RAS millimetres, even for one slice."""

from dataclasses import dataclass

import numpy as np

from warpcli.geometry.grid import Grid, homogeneous, lps_flip
from warpcli.io.images.calibration import MILLIMETRE, Calibration
from warpcli.io.images.image import Image, Metadata, World
from warpcli.notes import note

_PLANE = np.ix_([0, 1, 3], [0, 1, 3])


@dataclass(frozen=True, eq=False)
class VolumeMetadata(Metadata):
    affine: np.ndarray  # 4x4, even where the grid is 2D


def is_invertible(affine: np.ndarray) -> bool:
    return bool(np.isfinite(affine).all() and np.linalg.cond(affine[:-1, :-1]) < 1e9)


def plane_affine(affine: np.ndarray) -> np.ndarray:
    """The 3x3 matrix of a slice in the world's x and y, keeping its spacing, as in ITK."""
    linear = affine[:2, :2]
    spacing = np.linalg.norm(affine[:3, :2], axis=0)
    if abs(np.linalg.det(linear / spacing)) < 1e-3:  # a coronal or sagittal slice has no extent in x and y
        return homogeneous(np.diag(-spacing), affine[:2, 3])
    return homogeneous(linear / np.linalg.norm(linear, axis=0) * spacing, affine[:2, 3])


def volume_grid(size: tuple[int, ...], affine: np.ndarray, ndim: int | None) -> Grid:
    """The grid of three `size`s, which is 2D only if it has one slice and `ndim` asks for that."""
    if ndim == 2 and size[2] == 1:
        return Grid(size[:2], plane_affine(affine))
    return Grid(size, affine)


def volume_affine(image: Image) -> np.ndarray | None:
    """The 4x4 matrix in a volume's header, even where its grid is 2D."""
    metadata = image.metadata_as(VolumeMetadata)
    return metadata.affine if metadata else None


def world_affine(image: Image) -> np.ndarray:
    """The 4x4 matrix of a result, into RAS millimetres. A 2D one stays in the plane of the slice that lent its grid."""
    grid = image.grid
    if calibration := image.lender.calibration:
        return lps_flip(3) @ calibration.in_unit(MILLIMETRE).affine(3) @ _in_3d(grid.affine)
    lent = volume_affine(image.lender)
    if grid.ndim == 3 or lent is None:
        return _in_3d(grid.affine)
    return lent @ _in_3d(np.linalg.solve(plane_affine(lent), grid.affine))


def _in_3d(affine: np.ndarray) -> np.ndarray:
    if len(affine) == 4:
        return affine
    in_plane = np.eye(4)
    in_plane[_PLANE] = affine
    return in_plane


def placement(image: Image, format: str) -> Calibration | None:
    """Where a result's pixels lie, if anywhere, for a `format` that holds a size and an origin but no orientation."""
    lender = image.lender
    if lender.world is World.RAS:
        affine = lps_flip(3) @ world_affine(image)
    elif lender.calibration:
        affine = lender.calibration.affine(3) @ _in_3d(image.grid.affine)
    else:
        return None
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    if not np.allclose(affine.diagonal()[: image.grid.ndim], spacing[: image.grid.ndim], atol=0):
        note(f"{lender.path}: {format} holds no orientation. The result keeps only its voxel size and origin.")
    return Calibration(lender.unit, tuple(spacing.tolist()), tuple(affine[:3, 3].tolist()))
