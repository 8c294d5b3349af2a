"""What each convention means, as matrices between world points. Readers apply these, and writers invert them."""

from dataclasses import dataclass

import numpy as np

from warpcli.geometry.conventions import pixel_map
from warpcli.geometry.grid import Grid, homogeneous, lps_flip
from warpcli.geometry.steps import Field
from warpcli.io.images.image import Image
from warpcli.io.transforms.file import Knots
from warpcli.options.conventions import ARRAY_CONVENTIONS, PICTURE_CONVENTIONS

PIXEL_CONVENTIONS = ARRAY_CONVENTIONS + PICTURE_CONVENTIONS
ABSOLUTE_CONVENTIONS = ("map", "coords", "grid", "stmap", "fsl-absolute", "ras-absolute")
NORMALISED_CONVENTIONS = ("grid", "stmap")


def field_map(
    convention: str, grid: Grid, source: Grid, *, align_corners: bool = False, anatomical: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A Field's `(carry, gain)` for vectors that lie on `grid` and point into `source`.

    Only the pixel and FSL conventions look at the grids. FSL's take them from `fsl_grid`.
    With `anatomical`, the user's array axes are (i, j, k). `disparity` is the first of two components.
    """
    identity = np.eye(grid.ndim)
    if convention in PIXEL_CONVENTIONS:
        carry, gain = _in_pixels(convention, source.size, align_corners, anatomical)
        if convention not in ABSOLUTE_CONVENTIONS and np.array_equal(grid.affine, source.affine):
            return carry, source.affine[:-1, :-1] @ gain  # exactly, with no rounding from an inverse
        return source.affine @ carry @ np.linalg.inv(grid.affine), source.affine[:-1, :-1] @ gain
    carry = homogeneous(identity * (convention not in ABSOLUTE_CONVENTIONS))
    if convention.startswith("fsl"):
        to_world = np.linalg.inv(fsl_coordinates(source))
        return to_world @ carry @ fsl_coordinates(grid), to_world[:-1, :-1]
    return carry, lps_flip(grid.ndim)[:-1, :-1] if convention == "itk" else identity


def _in_pixels(
    convention: str, size: tuple[int, ...], align_corners: bool, anatomical: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    if convention == "disparity":
        return np.eye(3), np.diag([-1.0, 0.0])
    if convention == "stmap":  # a torch grid of (2s - 1, 1 - 2t)
        carry, gain = pixel_map("grid", size, align_corners)
        return homogeneous(carry[:-1, :-1], carry[:-1, -1] + gain @ [-1, 1]), gain @ np.diag([2, -2])
    if not anatomical:
        return pixel_map("flow" if convention == "kitti" else convention, size, align_corners)
    carry, gain = pixel_map(convention, size[::-1], align_corners)
    return homogeneous(carry[:-1, :-1], carry[-2::-1, -1]), gain[::-1]


def matrix_frame(convention: str, grid: Grid, *, align_corners: bool = False, anatomical: bool = False) -> np.ndarray:
    """The matrix from the coordinates that a convention's matrices act on, for an image on `grid`, to the world."""
    if convention == "fsl":
        return np.linalg.inv(fsl_coordinates(grid))
    if convention in PIXEL_CONVENTIONS:
        carry, gain = _in_pixels(convention, grid.size, align_corners, anatomical)
        # With align-corners an axis of one pixel has no extent, and any scale that can be inverted will do.
        gain = np.where(gain.any(axis=1, keepdims=True), gain, _in_pixels("map", grid.size, False, anatomical)[1])
        return grid.affine @ homogeneous(gain, carry[:-1, -1])
    return lps_flip(grid.ndim) if convention == "itk" else np.eye(grid.ndim + 1)


@dataclass(frozen=True, eq=False)
class _HeaderGrid(Grid):
    pixdim: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        return self.pixdim


def fsl_grid(image: Image) -> Grid:
    """An image's grid with the spacing that FSL gives it: `pixdim`, even where the sform's scale is another."""
    header = getattr(image.metadata, "header", None) if image.anatomical else None
    if header is None:
        return image.grid
    return _HeaderGrid(image.grid.size, image.grid.affine, header["pixdim"][1:4].astype(float))


def fsl_coordinates(grid: Grid) -> np.ndarray:
    """The matrix from the world to FSL's millimetres: scaled indices, with i reversed in a right-handed grid."""
    scaled = homogeneous(np.diag(grid.spacing))
    if np.linalg.det(grid.affine) > 0:
        scaled[0] = np.array([-1, 0, 0, grid.size[0] - 1]) * grid.spacing[0]
    return scaled @ np.linalg.inv(grid.affine)


def coefficient_field(values: np.ndarray, knots: Knots, reference: Grid, source: Grid) -> Field:
    """FNIRT's cubic spline, whose second knot lies at the reference's FSL origin."""
    to_fsl, to_world = fsl_coordinates(reference), np.linalg.inv(fsl_coordinates(source))
    grid = Grid(values.shape[2::-1], np.linalg.solve(to_fsl, homogeneous(np.diag(knots.spacing), -knots.spacing)))
    return Field(values, grid, to_world @ np.linalg.solve(knots.initial, to_fsl), to_world[:-1, :-1], spline=True)
