"""Numbers that plainly are not what the usual convention takes them for.

Each function returns the cause and the cure, or None. They look at a lattice of probes, never at a whole field.
"""

from itertools import product
from typing import Literal

import numpy as np

from warpcli.geometry.grid import Pixels
from warpcli.transforms.spec import TransformSpec

_PROBES = 8  # along each axis
_PROBES_IN_CHUNKS = 3  # as each may cost the decoding of a chunk
_LEAST_ZOOMED = 0.1  # the share of the input's side that a map may cover
_LEAST_SIDE = 6  # a smaller field shows too little to judge by


def misread_displacements(
    spec: TransformSpec, vectors: Pixels, input_shape: tuple[int, ...], convention: str, *, like_torch: bool
) -> str | None:
    """Tell positions from displacements. Both shapes are in the order of the user's arrays, with components last.

    `like_torch` says that the array was saved in the layout of torch's grids, which flows seldom have.
    """
    shape = vectors.shape[:-1]
    if len(shape) < 2 or len(shape) != len(input_shape) or min(shape) < _LEAST_SIDE:
        return None
    indices, probes = _probed(vectors)
    if len(shape) == 2 and _is_grid((2 * probes[..., ::-1] - 1) * (-1, 1), indices, shape, "upright"):
        advice, what = spec.advice("stmap"), "run from 0 to 1 across the image, as an ST map does"
    elif _is_grid(probes[..., ::-1], indices, shape, "affine" if like_torch else "turned"):
        advice, what = spec.advice("grid"), "run from -1 to 1 across the image, as a grid for torch's grid_sample does"
    elif _is_map(probes, input_shape) or _is_map(probes[..., ::-1], input_shape):
        advice, what = _advice_on_map(spec, probes), "are positions in the input, as cv2.remap and SciPy take them"
    else:
        return None
    return f"its values {what}. {advice}, or {spec.spelled(convention)} if they really are displacements."


def misread_map(spec: TransformSpec, vectors: Pixels, input_shape: tuple[int, ...]) -> str | None:
    """Tell displacements from positions, x first. They are small, and are often negative or all alike."""
    shape = vectors.shape[:-1]
    if len(shape) != len(input_shape) or min(shape) < _LEAST_SIDE:
        return None
    probes = _probed(vectors)[1][..., ::-1]
    drawn = probes[probes.any(axis=-1) & (probes != -1).any(axis=-1)]  # both mark a pixel that has no source
    sides = np.array(input_shape)
    if not len(drawn) or (np.abs(drawn) > sides / 4).any():
        return None
    if _share_within(drawn, -1, sides) > 0.9 and np.ptp(drawn, axis=0).max() > 2:
        return None
    return (
        f"its values lie around 0, as displacements do. {spec.advice('flow')}, or {spec.spelled('map')} if they "
        "really are positions in the input."
    )


def misread_st_map(spec: TransformSpec, vectors: Pixels) -> str | None:
    """Tell motion vectors and positions in pixels from an ST map. Zeros say nothing, as a render's background is 0."""
    if min(vectors.shape[:-1]) < _LEAST_SIDE:
        return None
    _, probes = _probed(vectors)
    drawn = probes[probes.any(axis=-1)]
    if len(drawn) < _PROBES or (_share_within(drawn, 0, 1) > 1 / 3 and np.ptp(drawn, axis=0).any()):
        return None
    return (
        f"an ST map runs from 0 to 1, and its values do not. {spec.advice('flow')} if they are motion vectors in "
        f"pixels, {spec.spelled('map')} if they are positions in pixels, or {spec.spelled('stmap')} if it is an "
        "ST map all the same."
    )


def misread_matrix(spec: TransformSpec, matrices: np.ndarray, size: tuple[int, ...]) -> str | None:
    """Tell an affine matrix for row vectors from a homography with no shift, whose last row is tiny."""
    if matrices[:, :-1, -1].any() or (matrices[:, -1, -1] != 1).any():
        return None
    tilt = np.abs(matrices[:, -1, :-1]).max()
    if tilt < 1 and tilt * max(size) < 10:
        return None
    return (
        f"its shift is in its last row, as in a matrix for row vectors such as MATLAB's. {spec.advice('transpose')}, "
        f"or {spec.spelled('map')} if it really is a homography."
    )


def _probed(vectors: Pixels) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the probes' indices along each axis, and their values, with 0 for unknown ones."""
    count = _PROBES if isinstance(vectors, np.ndarray) else _PROBES_IN_CHUNKS
    indices = [_spread(min(count, side), side) for side in vectors.shape[:-1]]
    if isinstance(vectors, np.ndarray):
        probes = vectors[np.ix_(*indices)]
    else:
        boxes = (tuple(slice(index, index + 1) for index in point) for point in product(*indices))
        probes = np.reshape([vectors[box] for box in boxes], (*map(len, indices), -1))
    return indices, np.where(np.isfinite(probes), probes, 0).astype(float)


def _spread(count: int, side: int) -> np.ndarray:
    return (2 * np.arange(count) + 1) * side // (2 * count)


def _share_within(points: np.ndarray, low: float, high: np.ndarray | float) -> float:
    return float(((points >= low) & (points <= high)).all(axis=-1).mean())


def _is_map(probes: np.ndarray, input_shape: tuple[int, ...]) -> bool:
    """Return whether the values lie inside the input and sweep steadily over it, as no motion does."""
    sides = np.array(input_shape)
    if probes[..., 0].max() < sides[0] / 4:  # spares most flows the rest
        return False
    lower, middle, upper = _quartiles(probes) / sides
    if (np.abs(middle - 0.5) < 0.2).all():  # as of any zoom about the centre
        return _sweeps(probes / sides, _LEAST_ZOOMED)
    is_spread = bool((upper - lower > 0.2).all()) and _share_within(probes, -0.5, sides - 0.5) >= 0.6
    return is_spread and _sweeps(probes / sides, 0.25)


def _quartiles(probes: np.ndarray) -> np.ndarray:
    ordered = np.sort(probes.reshape(-1, probes.shape[-1]), axis=0)
    return ordered[np.arange(1, 4) * len(ordered) // 4]


def _sweeps(shares: np.ndarray, least_slope: float) -> bool:
    """Return whether most steps between probes are long, unlike those of moving objects, and alike, unlike noise."""
    for axis, count in enumerate(shares.shape[:-1]):
        steps = np.linalg.norm(np.diff(shares, axis=axis), axis=-1)
        bends = np.linalg.norm(np.diff(shares, 2, axis=axis), axis=-1)
        if np.mean(steps > least_slope / count) < 0.6 or bends.mean() > steps.mean():
            return False
    return True


def _advice_on_map(spec: TransformSpec, probes: np.ndarray) -> str:
    """Name one order if the map is then both upright and unmirrored. A turn in one order is a mirror in the other."""
    ndim = probes.shape[-1]
    slopes = np.array([np.diff(probes, axis=axis).reshape(-1, ndim).mean(axis=0) for axis in range(ndim)])
    is_upright_in_coords = abs(slopes[0, 0]) > abs(slopes[0, -1])
    if is_upright_in_coords == (np.linalg.det(slopes) > 0):
        return spec.advice("coords" if is_upright_in_coords else "map")
    return (
        f"{spec.advice('map')} if x comes first, {spec.spelled('coords')} if they are in the order of the array's axes"
    )


def _is_grid(
    probes: np.ndarray,
    indices: list[np.ndarray],
    shape: tuple[int, ...],
    at_most: Literal["upright", "turned", "affine"],
) -> bool:
    """Return whether the values, in the order of the axes, are near the identity grid, or one so changed."""
    if np.abs(probes).max() > 2.5 or np.ptp(probes[..., 0]) < 0.4:  # spares most flows the fit
        return False
    ndim = len(shape)
    along = [(2 * index + 1) / side - 1 for index, side in zip(indices, shape, strict=True)]
    identity = np.stack(np.meshgrid(*along, indexing="ij"), axis=-1).reshape(-1, ndim)
    terms = np.c_[identity, np.ones(len(identity))]
    values = probes.reshape(-1, ndim)
    fit = np.linalg.lstsq(terms, values, rcond=None)[0]
    roughness = np.std(values - terms @ fit)
    slopes = fit.diagonal()
    # A slight zoom or turn is a ramp too, but as a flow it grows as fast in pixels along each axis.
    is_near_identity = slopes.min() >= 0.7 and slopes.max() <= 1.5 and roughness <= 0.2
    if is_near_identity and np.ptp(np.log(slopes)) <= np.ptp(np.log(slopes / shape)) + 1e-9:
        return True
    if at_most == "upright" or roughness > 0.01 or np.linalg.svd(fit[:-1], compute_uv=False).min() < 0.2:
        return False
    if at_most == "turned" and (np.abs(fit[-1]).max() > 0.3 or not _is_similarity(fit[:-1])):
        return False
    return np.linalg.det(fit[:-1]) < 0 or not _is_similarity(fit[:-1] / np.c_[list(shape)])


def _is_similarity(matrix: np.ndarray) -> bool:
    gains = np.linalg.svd(matrix, compute_uv=False)
    return bool(gains.min() > 0.98 * gains.max())
