"""Turn one file, at its place in a chain, into steps."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine, AffineSeries, Chain, Field, InverseField, Step
from warpcli.io.images.image import Image
from warpcli.io.transforms.binding.conventions import (
    ABSOLUTE_CONVENTIONS,
    NORMALISED_CONVENTIONS,
    PIXEL_CONVENTIONS,
    coefficient_field,
    field_map,
    fsl_grid,
    matrix_frame,
)
from warpcli.io.transforms.binding.placement import Link
from warpcli.io.transforms.file import is_computable


@dataclass(frozen=True, eq=False)
class Bound:
    steps: Chain
    grid: Grid | None = None  # the output grid that this file suggests
    space: Image | None = None  # the header that describes `grid`
    pixels: Grid | None = None  # the grid in whose pixels the steps take their points, if they count in pixels


def bind_link(link: Link) -> Bound:
    _check_modifiers(link)
    if link.file.matrices is not None:
        with np.errstate(all="ignore"):
            bound = _bind_matrices(link, link.file.matrices)
    else:
        bound = _bind_field(link) if link.file.chain is None else _bind_composite(link.file.chain)
        if link.spec.inverse:
            bound = replace(bound, steps=tuple(_inverse(link, step) for step in reversed(bound.steps)))
    if link.convention == "itk" and link.on_pictures:  # to ITK, a picture's pixels are LPS millimetres
        grid = bound.grid.flipped() if bound.grid and (link.file.image or link.file.chain) else bound.grid
        bound = Bound(tuple(step.flipped() for step in bound.steps), grid)
    named = link.named("src" if link.spec.inverse else "ref")
    if named and link.first:
        bound = replace(bound, grid=named.grid, space=named)
    if link.spec.offset:
        bound = replace(bound, steps=(*bound.steps, _offset(link, bound)))
    return bound


def _check_modifiers(link: Link) -> None:
    spec, values = link.spec, link.file.values
    if spec.negate and (values is None or link.convention in ABSOLUTE_CONVENTIONS):
        raise link.error(",negate is for a field of displacements, which this is not. Did you mean ,inverse?")
    if spec.swap and (values is None or _is_disparity(link)):
        raise link.error(",swap reorders the components of a field of vectors, which this is not.")


def _is_disparity(link: Link) -> bool:
    return "disparity" in (link.convention, link.file.convention)


def _offset(link: Link, bound: Bound) -> Affine:
    grid = link.target or (link.source.grid if link.source else bound.pixels)
    if grid is None:
        raise link.error("offset= counts pixels of the input image, so that image is needed.")
    return Affine(homogeneous(np.eye(grid.ndim), grid.affine[:-1, :-1].sum(axis=1) * link.spec.offset))


def _inverse(link: Link, step: Step) -> Step:
    if isinstance(step, Field):
        return InverseField(step)
    assert isinstance(step, Affine)
    return Affine(_inverse_matrices(link, step.matrix))


def _inverse_matrices(link: Link, matrices: np.ndarray) -> np.ndarray:
    affine = not matrices[..., -1, :-1].any()  # then a long shift is no sign of trouble
    if np.max(np.linalg.cond(matrices[..., :-1, :-1] if affine else matrices)) > 1e14:
        raise link.error("its matrix is singular, so it has no inverse.")
    inverse = _finite(link, np.linalg.inv(matrices))
    if affine:
        inverse[..., -1, :] = np.eye(matrices.shape[-1])[-1]
    return inverse


def _finite(link: Link, matrices: np.ndarray) -> np.ndarray:
    if not is_computable(matrices):
        raise link.error("its matrix holds numbers too large or too small to compute with; it may be damaged.")
    return matrices


def _bind_composite(chain: Chain) -> Bound:
    return Bound(chain, next(step.grid for step in chain if isinstance(step, Field)))


def _bind_matrices(link: Link, matrices: np.ndarray) -> Bound:
    matrices = _finite(link, _normalised(link, _for_frames(link, matrices)))
    in_pixels = link.convention in PIXEL_CONVENTIONS
    near, far = _matrix_grids(link, matrices)
    if link.spec.inverse != (link.convention == "fsl"):  # FLIRT's matrices push, from its input to its reference
        matrices = _inverse_matrices(link, matrices)
    start, end = (
        matrix_frame(link.convention, grid, align_corners=link.align_corners, anatomical=link.anatomical)
        for grid in (near, far)
    )
    matrices = _finite(link, end @ matrices @ np.linalg.inv(start))
    # A homography's scale is free. Choose the sign that makes its divisor positive in the middle of the output.
    matrices[matrices[:, -1] @ near.affine @ near.corners.mean(axis=1) < 0] *= -1
    step = Affine(matrices[0]) if len(matrices) == 1 else AffineSeries(matrices)
    return Bound((step,), pixels=near if in_pixels and (link.target or link.source or link.reference) else None)


def _for_frames(link: Link, matrices: np.ndarray) -> np.ndarray:
    """One matrix, or one for each of the input's frames."""
    frames = link.source.frame_count if link.source else 1
    if frames == 1 and link.file.composable:
        return reduce(np.matmul, matrices)[None]
    if len(matrices) != frames and (len(matrices) > 1 or link.file.path.is_dir()):
        found = f"{link.source.path} has {frames}" if link.source else "there is no series to apply them to"
        raise link.error(f"it holds {len(matrices)} matrices, one for each frame, but {found}.")
    return matrices


def _normalised(link: Link, matrices: np.ndarray) -> np.ndarray:
    """The matrices with any last row of (0, ..., 0, s) scaled to end in 1. Only pixel matrices may have another."""
    ndim, last = matrices.shape[-1] - 1, matrices[:, -1]
    if link.convention in PIXEL_CONVENTIONS and ndim == 2:
        if not last.any(axis=1).all():
            raise link.error("the last row of its matrix is all zeros. An affine matrix ends in 0 0 1.")
        return matrices / np.where(last[:, :-1].any(axis=1), 1, last[:, -1])[:, None, None]
    if np.abs(last - np.eye(ndim + 1)[-1]).max() > 1e-6:
        raise link.error(f"the last row of its matrix is not {'0 ' * ndim}1. It may be transposed.")
    return np.concatenate([matrices[:, :-1], last.round()[:, None] + 0.0], axis=1)


def _matrix_grids(link: Link, matrices: np.ndarray) -> tuple[Grid, Grid]:
    """The grids on the output's side of a matrix and on the input's."""
    outer, inner = ("src", "ref") if link.spec.inverse else ("ref", "src")
    if link.convention == "fsl":
        far = link.required(inner)
        motion = len(matrices) > 1 and not link.named(outer) and not (link.first and link.neighbour(outer))
        return far if motion else link.required(outer), far  # motion correction stays on the series' own grid
    image = link.source or link.reference
    near, far_grid = link.neighbour(outer), link.neighbour(inner) or (image.grid if image else None)
    if link.convention == "grid" and not (near or far_grid):
        raise link.error("a normalised matrix needs the input image's size. Give it with --input or FILE,src=IMAGE.")
    far = far_grid or near or Grid.of_pixels((1,) * (matrices.shape[-1] - 1))
    return near or far, far


def _bind_field(link: Link) -> Bound:
    values, knots = link.vectors(), link.file.knots
    if knots:
        reference, source = link.required("ref"), link.required("src")
        field = coefficient_field(values, knots, reference, source)
        bound = Bound((), source if link.spec.inverse else reference)
    elif placed := link.placed:
        field, bound = _placed_field(link, values, placed)
    else:
        field, bound = (_pixel_field if link.convention in PIXEL_CONVENTIONS else _world_field)(link, values)
    gain = (field.gain[:, ::-1] if link.spec.swap else field.gain) * (-1 if link.spec.negate else 1)
    return replace(bound, steps=(replace(field, gain=gain),))


def _placed_field(link: Link, values: np.ndarray, placed: Image) -> tuple[Field, Bound]:
    """An OME-Zarr field lies where it says, and displacements in pixels count its own."""
    convention, grid = link.convention, placed.grid
    counted = link.neighbour("src") or grid if convention in ABSOLUTE_CONVENTIONS else grid
    if convention == link.file.default and not link.spec.convention:
        link.file.note(f"its vectors are read as {convention}, in its own pixels. For its units, x first, add ,itk")
    carry, gain = field_map(convention, grid, counted, align_corners=link.align_corners)
    normalised = convention in NORMALISED_CONVENTIONS and values.dtype in (np.float32, np.float64)
    seen = grid.flipped() if convention == "itk" else grid  # `bind_link` turns it back
    return Field(values, seen, carry, gain, normalised=normalised), Bound((), grid, placed)


def _world_field(link: Link, values: np.ndarray) -> tuple[Field, Bound]:
    own = link.file.image
    values, grid, covered = (values, own.grid, own.grid) if own else link.place(values)
    if link.convention.startswith("fsl"):
        source = link.required("src")
        field = Field(values, grid, *field_map(link.convention, fsl_grid(own) if own else grid, source))
        return field, Bound((), source) if link.spec.inverse else Bound((), covered, own)
    if link.convention == "itk" and link.on_pictures and not own:  # `bind_link` turns it back
        grid = grid.flipped()
    return Field(values, grid, *field_map(link.convention, grid, grid)), Bound((), covered, own)


def _pixel_field(link: Link, values: np.ndarray) -> tuple[Field, Bound]:
    values, grid, covered = link.place(values)
    convention = "disparity" if _is_disparity(link) else link.convention
    normalised = convention in NORMALISED_CONVENTIONS
    source = link.neighbour("src")
    if source is None and normalised and not (link.source or link.spec.inverse):
        raise link.error(f"a {convention} field needs the input image's size. Give it with --input or FILE,src=IMAGE.")
    source = counted = source or covered
    if not normalised and grid is not covered:  # resized: the field counts in pixels as large as its own
        counted = Grid(source.size, source.affine @ Grid.of_pixels(covered.size).resized(grid.size).affine)
    carry, gain = field_map(convention, grid, counted, align_corners=link.align_corners, anatomical=link.anatomical)
    field = Field(values, grid, carry, gain, normalised=normalised and values.dtype in (np.float32, np.float64))
    outer = source if link.spec.inverse else covered
    return field, Bound((), outer, link.file.image if outer is link.file.grid else None, pixels=outer)
