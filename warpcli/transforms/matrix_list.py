"""Files that hold one matrix, or one for each frame."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Affine, AffineSeries, Chain
from warpcli.geometry.steps.formula import FrontOfHomography
from warpcli.options.conventions import CONVENTIONS, Tool
from warpcli.records import record, replace
from warpcli.space import AxisOrder, Name, Space, World
from warpcli.transforms.content import BoundFile, TransformFile, is_computable
from warpcli.transforms.conventions import matrix_frame
from warpcli.transforms.misreadings import misread_matrix
from warpcli.transforms.pairing import paired
from warpcli.transforms.per_frame import varying
from warpcli.transforms.placement import NAME_INPUT, Placement
from warpcli.transforms.spec import TransformSpec

_PIXEL_CONVENTIONS = ("map", "coords", "grid")
SINGULAR_CONDITION = 1e14


@record(kw_only=True)
class Matrices(TransformFile):
    matrices: np.ndarray  # (count, n, n), as written; more than one means one for each frame
    composable: bool = False  # ... or, for a single frame, all of them from last to first
    from_folder: bool = False  # then even a lone matrix is that of one frame
    bare: bool = False  # as a user saved them, so the image settles the order of axes and the usual convention
    kind = "matrix"
    linear = True

    def usual_convention(self, image: Space | None) -> str | None:
        on_volume = image is not None and image.world is World.RAS
        if self.bare and self.ndim == 2 and not on_volume:
            return self.default or "map"
        return self.default

    def modifiers(self, convention: str | None) -> set[str]:
        names = super().modifiers(convention)
        if convention == "itk":
            names.add("swap")
        if convention and CONVENTIONS[convention].in_pixels and self.ndim == 2:
            names.add("front")
        if self._is_for_each_frame:
            names.add("lag")
        return names

    def tool(self, spec: TransformSpec, convention: str) -> Tool:
        if spec.swap:  # ANTsPy saw an array, and no header
            return Tool.NONE
        return super().tool(spec, convention)

    def each_frame(self) -> Sequence[TransformFile]:
        return [replace(self, matrices=matrix[None], from_folder=False) for matrix in self.matrices]

    def facts(self) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            determinant = float(np.linalg.det(self.matrices[0, :-1, :-1]))
        finite = determinant if np.isfinite(determinant) else None
        return {"count": len(self.matrices), "matrix": self.matrices[0].tolist(), "determinant": finite}

    @np.errstate(all="ignore")
    def bind(self, place: Placement) -> BoundFile:
        matrices = _computable(place, _normalised(place, self._for_frames(place)))
        if place.spec.swap:
            order = [*reversed(range(matrices.shape[-1] - 1)), -1]
            matrices = matrices[:, order][:, :, order]
        near, far = _grids(place, matrices)
        if place.guessed and not place.spec.front and (mistake := misread_matrix(place.spec, matrices, near.size)):
            raise place.error(mistake)
        pushes = place.meaning.world is Tool.FSL  # FLIRT's matrices lead from its input to its reference
        if place.spec.inverse != pushes:
            matrices = inverse_matrices(place, matrices)
        axis_order = place.axis_order if self.bare else AxisOrder.X_LAST
        start = matrix_frame(place.convention, near, align_corners=place.align_corners, axis_order=axis_order)
        end = matrix_frame(place.convention, far, align_corners=place.align_corners, axis_order=axis_order)
        matrices = _computable(place, end @ matrices @ np.linalg.inv(start))
        counts_pixels = place.meaning.in_pixels and (place.target or place.image)
        return BoundFile(self._steps(place, matrices, near), pixels=near if counts_pixels else None, inverted=True)

    def _steps(self, place: Placement, matrices: np.ndarray, near: Grid) -> Chain:
        divisors = matrices[:, -1] @ near.affine @ near.corners
        if place.spec.front:
            if place.image and (divisors <= 0).all():
                self.note(
                    "its divisor is nowhere positive in the output, so with ,front all is fill. Negate the matrix."
                )
            if len(matrices) == 1:
                return (FrontOfHomography(matrices[0]),)
            return varying([(FrontOfHomography(matrix),) for matrix in matrices].__getitem__)
        if ((divisors.min(axis=1) <= 0) & (divisors.max(axis=1) > 0)).any():
            self._note_horizon(matrices[0], place.spec.spelled("front"))
        # A homography's scale is free. Choose the sign that makes its divisor positive in the middle of the output.
        matrices[divisors.mean(axis=1) < 0] *= -1
        return (Affine(matrices[0]) if len(matrices) == 1 else AffineSeries(matrices),)

    def _note_horizon(self, matrix: np.ndarray, front: str) -> None:
        cure = f"Add {front} to leave that part empty."
        if np.linalg.det(matrix) < 0:  # then the mirrored side is that of the positive divisor, which ,front keeps
            cure = f"To leave that part empty, negate every number of the matrix and add {front}."
        self.note(
            f"its horizon crosses the output, and beyond it is a mirrored ghost of what is behind the camera. {cure}"
        )

    def _for_frames(self, place: Placement) -> np.ndarray:
        """Return one matrix, or one for each of the input's frames."""
        if not self._is_for_each_frame:
            return self.matrices
        if self.composable and place.series and place.series.count == 1:
            return reduce(np.matmul, self.matrices)[None]
        return self.matrices[paired(place, len(self.matrices), f"it holds {len(self.matrices)} matrices")]

    @property
    def _is_for_each_frame(self) -> bool:
        return len(self.matrices) > 1 or self.from_folder


def matrix_file(path: Name, format: str, rows: np.ndarray) -> Matrices:
    """Return matrices (count, rows, columns) that say nothing about themselves. The last row may be left out.

    The reader has used `,transpose`.
    """
    count, height, width = rows.shape
    if not np.isfinite(rows).all():
        raise WarpError(f"{path}: the matrix holds NaN or an infinite value.")
    matrices = np.tile(np.eye(width), (count, 1, 1))
    matrices[:, :height] = rows
    world = ("fsl", "ras", "itk", "afni") if width == 4 else ("ras", "itk")
    evidence = f"a bare {height}x{width} matrix" if count == 1 else f"{count} bare {height}x{width} matrices"
    candidates = world + _PIXEL_CONVENTIONS
    return Matrices(
        path, format, evidence, None, candidates, width - 1, used_modifiers=("transpose",), matrices=matrices, bare=True
    )


def inverse_matrices(place: Placement, matrices: np.ndarray) -> np.ndarray:
    affine = not matrices[..., -1, :-1].any()  # then a long shift is no sign of trouble
    if np.max(np.linalg.cond(matrices[..., :-1, :-1] if affine else matrices)) > SINGULAR_CONDITION:
        raise place.error("its matrix is singular, so it has no inverse.")
    inverse = _computable(place, np.linalg.inv(matrices))
    if affine:
        inverse[..., -1, :] = np.eye(matrices.shape[-1])[-1]
    return inverse


def _computable(place: Placement, matrices: np.ndarray) -> np.ndarray:
    if not is_computable(matrices):
        raise place.error("its matrix holds numbers too large or too small to compute with; it may be damaged.")
    return matrices


def _normalised(place: Placement, matrices: np.ndarray) -> np.ndarray:
    """Return the matrices with a last row of (0, ..., 0, s) scaled to end in 1. Only pixel matrices have another."""
    ndim = matrices.shape[-1] - 1
    last = matrices[:, -1]
    if place.meaning.in_pixels and ndim == 2:
        if not last.any(axis=1).all():
            raise place.error("the last row of its matrix is all zeros. An affine matrix ends in 0 0 1.")
        return matrices / np.where(last[:, :-1].any(axis=1), 1, last[:, -1])[:, None, None]
    if np.abs(last - np.eye(ndim + 1)[-1]).max() > 1e-6:
        transpose = place.spec.spelled("transpose")
        raise place.error(f"the last row of its matrix is not {'0 ' * ndim}1. If it is transposed, add {transpose}")
    return np.concatenate([matrices[:, :-1], last.round()[:, None] + 0.0], axis=1)


def _grids(place: Placement, matrices: np.ndarray) -> tuple[Grid, Grid]:
    """Return the grids on the output's side of a matrix and on the input's."""
    outer, inner = place.output_role, place.input_role
    near = place.neighbour(outer)
    if place.meaning.world is Tool.FSL:
        series = place.fsl_grid(inner)
        if len(matrices) > 1 and not place.named(outer) and not (place.first and near):
            return series, series  # motion correction stays on the series' own grid
        return place.fsl_grid(outer), series
    far = place.neighbour(inner)
    if far is None and place.image:
        far = place.image.grid
    if place.meaning.normalised and not (near or far):
        raise place.error("a normalised matrix needs the input image's size, as from FILE,src=IMAGE.", NAME_INPUT)
    far = far or near or Grid.of_pixels((1,) * (matrices.shape[-1] - 1))
    return near or far, far
