"""`warpcli.warp_matrix`: a NumPy array warped by an affine matrix or a homography."""

from collections.abc import Sequence
from functools import lru_cache
from operator import index

import numpy as np
from numpy.typing import ArrayLike

from warpcli._native import is_finite
from warpcli.backends.buffers import MAX_DIMS
from warpcli.backends.choice import choose_backend
from warpcli.errors import WarpError
from warpcli.geometry.bare_axes import has_channels_last
from warpcli.geometry.mapping import Mapping, at_unit_scale
from warpcli.ops.arguments import as_array
from warpcli.ops.array_calls import ArrayCall, Options, Outline, Shape, delivered, outline_of, plain_options
from warpcli.ops.shrink import shrink
from warpcli.options.choices import MAX_SIDE, as_switch, one_of
from warpcli.remedies import Remedy
from warpcli.threads import thread_limit


def warp_matrix(
    image: ArrayLike,
    matrix: ArrayLike,
    shape: Sequence[int] | None = None,
    *,
    convention: str = "map",
    mode: str = "linear",
    padding: str | Sequence[str] = "zeros",
    fill: float | Sequence[float] = 0,
    antialias: bool = False,
    inverse: bool = False,
    axes: str | None = None,
    backend: str = "auto",
    threads: int | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Sample `image` at `matrix @ (x, y, 1)` for each pixel (x, y) of the result. No field is built.

    The matrix leads from the result to the image, as OpenCV's does under `WARP_INVERSE_MAP`.

    Args:
        image: (*spatial) or (*spatial, channels), of any integer or floating type, or bool.
        matrix: (ndim, ndim + 1) for an affine, or (ndim + 1, ndim + 1), which may be a homography. ndim is 1 to 3.
        shape: The result's spatial shape, in array order. By default that of `out`, or else the image's.
        convention: `map` (x first, as in OpenCV) or `coords` (array-axis order, as in SciPy).
        antialias: Where the matrix shrinks the image, give each pixel the mean of all that it covers.
        inverse: Whether the matrix leads from the image to the result instead, as OpenCV's does by default.
        axes: What three axes are: `yxc`, or with a 2D matrix `cyx`, `tyx` or `zyx` to warp each plane of the first
            axis. It is needed unless the last axis has 4 entries at most, or a third as many as the others.

    The other arguments are those of `warp`.

    >>> warp_matrix(np.array([[10, 20, 30]]), [[1, 0, 0.5], [0, 1, 0]], padding="border")
    array([[15, 25, 30]])
    """
    image = as_array("image", image)
    matrix = _x_first(matrix, convention)
    if as_switch("inverse", inverse):
        matrix = _inverted(matrix)
    matrix = at_unit_scale(matrix)
    ndim = len(matrix) - 1
    call, planes_first = _settled(
        (image.shape, image.dtype),
        ndim,
        None if shape is None else _sides(shape, ndim),
        None if axes is None else str(axes),
        plain_options(mode, padding, fill),
        None if out is None else outline_of(out),
    )
    written = result = call.result_for(out, image, None)
    if planes_first:
        image, written = image.transpose(1, 2, 0), result.transpose(1, 2, 0)
    device = choose_backend(backend)
    if as_switch("antialias", antialias) and image.size and result.size:
        with thread_limit(threads):
            if shrink(device, image, call.sampling, matrix, written):
                return delivered(result, out)
    call.run(device, threads, image, Mapping(matrix, Mapping.identity(ndim).gain), None, written)
    return delivered(result, out)


@lru_cache(maxsize=256)
def _settled(
    image: Outline, ndim: int, sides: Shape | None, axes: str | None, options: Options, out: Outline | None
) -> tuple[ArrayCall, bool]:
    """Check all but the arrays' values. Return the call, and whether the image has its planes first."""
    shape, dtype = image
    if len(shape) not in (ndim, ndim + 1):
        raise WarpError(
            f"This matrix needs an image with {ndim} axes, or {ndim + 1} with channels last, "
            f"but the image's shape is {shape}."
        )
    like = out[0] if out and len(out[0]) == len(shape) else shape
    if _has_planes_first(shape, ndim, axes):
        result = shape[:1] + (sides or _sides(like[1 : 1 + ndim], ndim))
        return ArrayCall.of(options, ndim, False, ((*shape[1:], shape[0]), dtype), result, out), True
    result = (sides or _sides(like[:ndim], ndim)) + shape[ndim:]
    return ArrayCall.of(options, ndim, False, image, result, out), False


def _x_first(matrix: ArrayLike, convention: str) -> np.ndarray:
    """Return the matrix as a square one of float64."""
    given = as_array("matrix", matrix)
    square = _identity_for(given.shape).copy()
    square[: len(given)] = given
    if given.dtype.kind == "b" or not is_finite(square):
        raise WarpError("The matrix must hold finite, real numbers.")
    if one_of("convention", convention, ("map", "coords")) == "map":
        return square
    order = [*reversed(range(len(square) - 1)), len(square) - 1]
    return square[np.ix_(order, order)]


@lru_cache(maxsize=8)
def _identity_for(shape: Shape) -> np.ndarray:
    rows, columns = shape if len(shape) == 2 else (0, 0)
    if not (1 <= columns - 1 <= MAX_DIMS and rows in (columns - 1, columns)):
        raise WarpError(f"The matrix must be 2x3 or 3x3 for a picture and 3x4 or 4x4 for a volume, not {shape}.")
    return np.eye(columns)


def _inverted(matrix: np.ndarray) -> np.ndarray:
    try:
        inverse = np.linalg.inv(matrix)
    except np.linalg.LinAlgError:
        inverse = None
    if inverse is None or not is_finite(inverse):
        raise WarpError("The matrix flattens the image, so it has no inverse.")
    return inverse


def _has_planes_first(shape: Shape, ndim: int, axes: str | None) -> bool:
    """Return whether the first of three axes counts pictures or channels. Refuse a shape that does not tell."""
    if axes is None:
        if (len(shape), ndim) == (3, 2) and not has_channels_last(shape):
            remedies = [
                Remedy("axes", "warp each plane of the first axis", "cyx"),
                Remedy("axes", "take the last axis for channels", "yxc"),
            ]
            raise WarpError(
                f"An image of {shape} could have its channels first or last, or be a stack.", remedies=remedies
            )
        return False
    axes = one_of("axes", axes, ("yxc", "cyx", "tyx", "zyx"))
    if len(shape) != 3 or (ndim != 2 and axes != "zyx"):
        raise WarpError(f"axes={axes!r} does not describe an image of {shape} under a {ndim}D matrix.")
    return ndim == 2 and axes != "yxc"


def _sides(shape: Sequence[int], ndim: int) -> Shape:
    try:
        sides = tuple(map(index, shape))
    except TypeError:
        sides = ()
    if len(sides) != ndim or min(sides) < 0 or max(sides) > MAX_SIDE:
        raise WarpError(f"shape must be {ndim} whole numbers of up to {MAX_SIDE}, in array order, not {shape!r:.60}.")
    return sides
