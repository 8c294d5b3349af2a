"""Which finishes a job needs, and what its files say of their values."""

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.engine.defaults import Choices, Situation, turned_kind
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Chain, for_frame
from warpcli.io.images.image import LOWER_ROWS, ChannelMeaning, Image, Metadata
from warpcli.notes import note
from warpcli.ops.chains.footprints import lattice
from warpcli.ops.chains.route import Route
from warpcli.ops.finishes import Finish
from warpcli.records import replace
from warpcli.remedies import Remedy

_PROBES = 8  # along each axis, to which a matrix is fitted


def finishes_for(job: Situation, choices: Choices, result: Image) -> tuple[Finish, ...]:
    source = job.source
    settings = job.settings
    kind = turned_kind(source, settings)
    if choices.sampling.mode == "label" and (settings.modulate or kind):
        remedies = [Remedy("mode", "blend the values", "linear")]
        raise WarpError(
            f"{source.name}: labels are neither amounts to modulate nor directions to turn.", remedies=remedies
        )
    finishes: list[Finish] = []
    is_flat = source.grid.ndim == 2 or source.channels < len(LOWER_ROWS)  # such tensors can only be resliced
    if kind and (settings.turns or job.has_transforms or not is_flat):
        from warpcli.engine.turning import reorientation

        blends = not choices.sampling.interpolator.copies
        finishes.append(reorientation(source, _grids_in_space(source, result), kind, settings, blends=blends))
    elif source.channel_meaning is ChannelMeaning.VECTOR and settings.reorient is None:
        note(
            f"{source.name}: its vectors are moved but not turned.",
            remedies=[Remedy("reorient", "turn them", "vector")],
        )
    if settings.modulate:
        from warpcli.ops.finishes.modulation import Modulation

        if source.palette is not None:
            raise WarpError(f"{source.name}: its values are a palette's indices, which modulating would garble.")
        unchosen_type = result.dtype if settings.dtype is None else None
        finishes.append(Modulation(_voxel_ratio(source, result), source.channels - source.alpha, unchosen_type))
    return tuple(finishes)


def turned_metadata(job: Situation) -> Metadata:
    """Return the input's metadata, with the directions of a diffusion scan turned as the anatomy is."""
    source = job.source
    if not source.metadata.has_gradients or job.settings.reorientation[0] == "none" or not job.has_transforms:
        return source.metadata
    moves = job.bound.varies
    frames = range(source.frame_count if moves else 1)
    rotations = [_overall_rotation(for_frame(job.bound.chain, frame), job.bound.grid) for frame in frames]
    return source.metadata.with_gradients_turned(np.array(rotations) if moves else rotations[0])


def _overall_rotation(chain: Chain, grid: Grid) -> np.ndarray:
    """Return the rotation, from the input's world to the output's, in the matrix that fits the chain best."""
    ndim = grid.ndim
    # From face to face, so that even a single slice shows how the third axis turns.
    indices = (lattice((_PROBES,) * ndim, _PROBES**ndim) + 0.5) * np.array(grid.size)[:, None] / _PROBES - 0.5
    targets = grid.affine[:-1, :-1] @ indices + grid.affine[:-1, -1:]
    sources = Route.from_points(CPU, ndim).function_of(chain)(targets)
    known = np.isfinite(sources).all(axis=0)
    fitted = np.linalg.lstsq(np.c_[sources.T, np.ones(sources.shape[1])][known], targets.T[known], rcond=None)[0]
    left, _, right = np.linalg.svd(fitted[:-1].T)
    rotation = np.eye(3)
    rotation[:ndim, :ndim] = left @ right
    return rotation


def _voxel_ratio(source: Image, result: Image) -> float:
    """Return an input voxel's volume over an output voxel's, or 1 where either has no size in space."""
    if not (source.unit and result.world_space.unit):
        return 1.0
    before, after = (abs(np.linalg.det(grid.affine)) for grid in _grids_in_space(source, result))
    return float(before / after)


def _grids_in_space(source: Image, result: Image) -> tuple[Grid, Grid]:
    output = replace(result.world_space, grid=result.grid)
    return source.space.in_unit(source.unit).grid, output.in_unit(source.unit).grid
