"""`warpcli.warp`: one NumPy array warped by another."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from warpcli.backends.buffers import MAX_DIMS
from warpcli.backends.choice import choose_backend
from warpcli.errors import WarpError
from warpcli.geometry.mapping import Mapping
from warpcli.ops.arguments import as_array, field_convention
from warpcli.ops.array_calls import ArrayCall, Options, Outline, Shape, delivered, outline_of, plain_options
from warpcli.ops.sampling.positions import array_mapping
from warpcli.options.choices import as_switch
from warpcli.options.conventions import DISPLACEMENT_CONVENTIONS


def warp(
    image: ArrayLike,
    field: ArrayLike,
    *,
    convention: str | None = None,
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: float | Sequence[float] = 0,
    align_corners: bool = False,
    backend: str = "auto",
    threads: int | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Sample `image` where `field` points: under the default convention, `result[y, x] = image[y + v, x + u]`.

    Args:
        image: (*spatial) or (*spatial, channels), of any integer or floating type, or bool.
        field: (*points, ndim) with ndim from 1 to 3. NaN marks an unknown vector, which gives the fill.
        convention: Displacements in pixels, with one vector for each pixel of the image: `flow` (x first; x is the
            last spatial axis) or `voxel` (array-axis order). Absolute positions, in any shape: `map` (x first),
            `coords` (array-axis order) or `grid` (x first, normalised to -1..1). None means `flow`, but a 3D field
            has to name its convention.
        mode: `nearest`, `linear`, `cubic`, `lanczos`, `bspline` or `label`.
        padding: `zeros`, `border`, `reflection`, `mirror`, `wrap` or `fov`; or one for each axis, x first.
        fill: The value outside the image under `zeros` and `fov`; or one for each channel.
        align_corners: For `grid`: whether -1 and 1 are the centres of the edge pixels, not their outer faces.
            As in torch, `reflection` then turns about those centres.
        backend: `auto`, `cpu` or `cuda`.
        threads: How many to use; all cores by default.
        out: An array to hold the result. Its type may differ from the image's.

    Returns:
        (*points) or (*points, channels), in the image's type. Integers are rounded and saturated. It is in
        Fortran order if the image and the field both are.

    >>> warp(np.array([10, 20, 30]), np.full((3, 1), 0.5), padding="border")
    array([15, 25, 30])
    """
    image = as_array("image", image)
    field = as_array("field", field)
    call, mapping = _settled(
        (image.shape, image.dtype),
        field.shape,
        None if convention is None else str(convention),
        plain_options(mode, padding, fill),
        as_switch("align_corners", align_corners),
        None if out is None else outline_of(out),
    )
    written = result = call.result_for(out, image, field)
    if field.ndim > MAX_DIMS + 1:
        written = result.reshape(field.size // mapping.ndim, *image.shape[mapping.ndim :])
        field = field.reshape(-1, mapping.ndim)
    call.run(choose_backend(backend), threads, image, mapping, field, written)
    return delivered(result, out)


@lru_cache(maxsize=256)
def _settled(
    image: Outline, field: Shape, convention: str | None, options: Options, align_corners: bool, out: Outline | None
) -> tuple[ArrayCall, Mapping]:
    """Check all but the arrays' values, which takes longer than warping a small image."""
    sides, _ = image
    ndim, convention = _check_shapes(sides, field, convention)
    call = ArrayCall.of(options, ndim, align_corners, image, field[:-1] + sides[ndim:], out)
    return call, array_mapping(convention, sides[:ndim], align_corners)


def _check_shapes(image: Shape, field: Shape, convention: str | None) -> tuple[int, str]:
    """Return the number of dimensions and the convention, once the shapes are seen to suit them."""
    if not field or not 1 <= field[-1] <= MAX_DIMS:
        raise WarpError(f"The field's last axis must hold 1 to 3 components, but its shape is {field}.")
    ndim = field[-1]
    if len(image) not in (ndim, ndim + 1):
        raise WarpError(
            f"A field with {ndim} components needs an image with {ndim} axes, or {ndim + 1} with channels last, "
            f"but the image's shape is {image}."
        )
    convention = field_convention(convention, ndim)
    if convention in DISPLACEMENT_CONVENTIONS and field[:-1] != image[:ndim]:
        raise WarpError(
            f"A displacement field needs one vector for each pixel, but it has {field[:-1]} for an image of "
            f"{image[:ndim]}. For absolute positions, pass convention='map', 'coords' or 'grid'."
        )
    return ndim, convention
