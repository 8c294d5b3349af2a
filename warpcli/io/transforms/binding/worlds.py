"""Where each tool takes an image to lie. A transform is applied in the world that its tool saw.

A tool's row gives the matrix from an image's plain world to the tool's, or None where the two agree. A file is bound
to images as its tool sees them, and the chain changes worlds before and after it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.orientation import aligned_axes
from warpcli.io.images.image import Image, World
from warpcli.io.images.nifti.header import millimetres_per_unit, usable_form
from warpcli.io.images.nifti.image import nifti_header
from warpcli.io.images.picture import itk_world, picture_metadata
from warpcli.io.images.volume import plane_affine, volume_affine
from warpcli.io.transforms.binding.conventions import has_no_form
from warpcli.options.conventions import Tool

_SCANNER_CODE = 1
_MOST_SHEAR = 1e-4  # the cosine between two axes that ITK still takes for a right angle
_QUATERNION_ROUNDING = 1e-3  # a float32 quaternion near a half turn is no better than this, in radians


class WorldChange(NamedTuple):
    matrix: np.ndarray
    reason: str  # for a note that names the image first


def _itk(image: Image) -> WorldChange | None:
    return _itk_volume(image) if image.world is World.RAS else _itk_picture(image)


def _itk_picture(image: Image) -> WorldChange | None:
    matrix = itk_world(image)
    if matrix is None:
        return None
    reasons = []
    if image.itk_spacing:
        sizes = " x ".join(f"{step:.4g}" for step in image.itk_spacing[: image.grid.ndim])
        reasons.append(f"a resolution, by which ITK makes its pixels {sizes} mm")
    if picture_metadata(image).orientation > 1:
        reasons.append("an EXIF orientation, which ITK ignores")
    cure = "The transform is applied as ITK would. To count the pixels as you see them, add ,plain"
    return WorldChange(matrix, f"has {', and '.join(reasons)}. {cure}")


def _itk_volume(image: Image) -> WorldChange | None:
    header = nifti_header(image)
    if header is None or header["qform_code"] <= 0 or header["sform_code"] <= 0:
        return None
    sform = usable_form(header, "sform")
    qform = usable_form(header, "qform")
    if sform is None or qform is None or (header["sform_code"] == _SCANNER_CODE and not _is_sheared(sform)):
        return None
    matrix = _to_form(image, np.diag([*[millimetres_per_unit(header)] * 3, 1]) @ qform)
    corners = image.grid.corners
    moved = np.linalg.solve(image.grid.affine, matrix @ image.grid.affine @ corners) - corners
    if np.abs(moved).max() <= 0.01 + _QUATERNION_ROUNDING * max(image.grid.size):
        return None
    which = "a sheared sform" if _is_sheared(sform) else f"an sform of code {header['sform_code']}"
    return WorldChange(
        matrix,
        f"has {which}, which ITK passes over, so the transform is applied by its qform. For the sform, add ,plain",
    )


def _niftyreg(image: Image) -> WorldChange | None:
    header = nifti_header(image)
    if header is None or not has_no_form(image):
        return None
    reason = "has no sform or qform, so it is placed as NiftyReg does, along RAS axes. For LPS axes, add ,plain"
    return WorldChange(_to_form(image, homogeneous(np.diag(header["pixdim"][1:4].astype(float)))), reason)


def _afni(image: Image) -> WorldChange | None:
    affine = volume_affine(image)
    if affine is None or image.world is not World.RAS:
        return None
    grid = Grid((1, 1, 1), affine)
    nearest = np.eye(3)[:, np.argsort(aligned_axes(grid)[1])]
    cardinal = homogeneous(nearest * np.sign(affine[:3, :3]) * grid.spacing, affine[:3, 3])
    if np.allclose(cardinal, affine, rtol=0, atol=1e-6):
        return None
    reason = "is oblique, which AFNI ignores, so its axes are turned onto the world's. To keep them, add ,plain"
    return WorldChange(_to_form(image, cardinal), reason)


# FSL has no world but each image's scaled indices: see `fsl_coordinates`.
_ROWS: dict[Tool, Callable[[Image], WorldChange | None]] = {Tool.ITK: _itk, Tool.NIFTYREG: _niftyreg, Tool.AFNI: _afni}
TOOLS_WITH_WORLDS = tuple(_ROWS)


def _is_sheared(affine: np.ndarray) -> bool:
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(axes.T @ axes - np.eye(3)).max() > _MOST_SHEAR)


def _to_form(image: Image, form: np.ndarray) -> np.ndarray:
    """From a volume's world to the one in which `form` (4x4) is its header's matrix."""
    own = volume_affine(image)
    assert own is not None
    if image.grid.ndim == 2:
        return plane_affine(form) @ np.linalg.inv(plane_affine(own))
    return form @ np.linalg.inv(own)


def world_change(tool: Tool, image: Image | None) -> WorldChange | None:
    return _ROWS[tool](image) if image and tool in _ROWS else None


def as_seen(tool: Tool, image: Image) -> Image:
    change = world_change(tool, image)
    return replace(image, grid=image.grid.moved(change.matrix)) if change else image
