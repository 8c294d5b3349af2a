"""Letting a JPEG's decoder do the first part of a strong reduction, which spares most of the decoding."""

import numpy as np

from warpcli.engine.defaults import Choices, Situation
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.io.images.image import Image
from warpcli.io.images.picture import ReducibleFrames, mirrors, picture_metadata
from warpcli.records import replace

_FACTORS = (8, 4, 2)
_LEFT_TO_FILTER = 2  # times smaller, so that the shape of the decoder's own filter hardly shows
_SLACK = 1e-9


def sampled_source(job: Situation, choices: Choices) -> Image:
    """Return the input at the smallest size that serves the job, in the same world."""
    source = choices.source
    frames = job.source.frames
    if not isinstance(frames, ReducibleFrames) or not _only_averages(job, choices) or (matrix := job.matrix) is None:
        return source
    shortest_step = np.linalg.svd(matrix[:-1, :-1], compute_uv=False).min()
    # A reduced picture's edge is known only to within a block, so no pixel's centre may lie that near it.
    centres = matrix[:-1] @ job.bound.grid.corners + 0.5
    clearance = np.minimum(centres, np.array(source.grid.size)[:, None] - centres).min()
    most = min(shortest_step / _LEFT_TO_FILTER, clearance) + _SLACK
    factor = next((factor for factor in _FACTORS if factor <= most), None)
    if factor is None:
        return source
    small = frames.reduced_by(factor)
    overhang = factor * np.array(small.grid.size) - source.grid.size  # of the last stored blocks, past the edge
    first_centre = (factor - 1) / 2 - overhang * mirrors(picture_metadata(small).orientation)
    grid = Grid(small.grid.size, homogeneous(factor * np.eye(2), first_centre)).moved(source.grid.affine)
    reduced = replace(source.placed(grid=grid), frames=small.frames)
    return reduced.stored(decoding_bytes=small.storage.decoding_bytes)


def _only_averages(job: Situation, choices: Choices) -> bool:
    """Return whether the job needs no more of the pixels than their means, to the nearest grey level."""
    sampling = choices.sampling
    if choices.least_averaged_step is None or sampling.interpolator.copies or choices.dtype != job.source.dtype:
        return False
    return set(sampling.padding) <= {"fov", "border"} and not job.settings.modulate and job.settings.marker is None
