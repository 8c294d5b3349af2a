"""A whole array under a matrix, with antialiasing."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from warpcli._native import address_of
from warpcli.backends.blueprints import AddressedJob, Blueprint
from warpcli.backends.buffers import Layout, layout_of
from warpcli.backends.cpu import CPU
from warpcli.backends.interface import Backend
from warpcli.backends.jobs import FILLS
from warpcli.geometry.grid import Grid
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Affine
from warpcli.geometry.tiles import tiles, whole
from warpcli.ops.antialias import ByAxes, antialias_for
from warpcli.ops.chains.route import Route
from warpcli.ops.sampling.packing import packed_for
from warpcli.ops.sampling.resize import Averaging, Resize
from warpcli.ops.sampling.resize_job import resize_blueprint
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import Sampling
from warpcli.threads import parallel_map

_Form = tuple[np.dtype, tuple[int, ...], tuple[int, ...]]  # an array's type, shape and strides


class _Way(NamedTuple):
    is_needless: bool = False  # one sample to a pixel is enough
    blueprint: Blueprint | None = None  # of one kernel that does it all


def shrink(backend: Backend, image: np.ndarray, sampling: Sampling, matrix: np.ndarray, result: np.ndarray) -> bool:
    """Fill a whole result, from a square matrix that leads from its pixels to the image's. Any channels come last.

    Return False instead for a resize that shrinks nothing, which is plain sampling.
    """
    if not image.flags.c_contiguous:
        ndim = len(matrix) - 1
        image = packed_for(image, ndim, prod(result.shape[:ndim]) * abs(np.linalg.det(matrix[:-1, :-1])))
    is_needless, blueprint = _way(matrix.tobytes(), len(matrix) - 1, sampling, _form_of(image), _form_of(result))
    if is_needless:
        return False
    if blueprint and backend is CPU and image.flags.aligned:
        CPU.run(AddressedJob(blueprint, address_of(image), address_of(result)))
    else:
        _in_steps(backend, image, sampling, matrix, result)
        backend.trim()
    return True


def _in_steps(backend: Backend, image: np.ndarray, sampling: Sampling, matrix: np.ndarray, result: np.ndarray) -> None:
    if image.ndim < len(matrix):
        image, result = image[..., None], result[..., None]
    source = Source(backend, image, sampling, result.dtype)
    shape = result.shape[:-1]
    grid = Grid.of_pixels(shape[::-1])
    input = Grid.of_pixels(image.shape[-2::-1])

    def onwards(start: Route) -> Route:
        return start.through((Affine(matrix),)).into(input)

    of_tiles = onwards(Route.from_grid(backend, grid))
    antialias = antialias_for(of_tiles, onwards, grid, input, sampling, Averaging())
    if isinstance(antialias, ByAxes):  # whose kernel shares out its own work
        return antialias.sample_into(source, whole(shape), of_tiles.tile(whole(shape)), result)
    boxes = tiles(shape, antialias.tile_points)
    parallel_map(lambda box: antialias.sample_into(source, box, of_tiles.tile(box), result[box]), boxes)


def _form_of(array: np.ndarray) -> _Form:
    return array.dtype, array.shape, array.strides


@lru_cache(maxsize=256)
def _way(matrix: bytes, ndim: int, sampling: Sampling, image: _Form, result: _Form) -> _Way:
    """A small picture takes longest to plan."""
    rows = Mapping.of(np.frombuffer(matrix).reshape(ndim + 1, -1)).carry_rows
    plan = Resize.if_parallel(rows, result[1][:ndim][::-1], image[1][:ndim][::-1], sampling, Averaging())
    if plan and not plan.averages:
        return _Way(is_needless=True)
    needs_copy = sampling.interpolator.prefiltered or not image[0].isnative
    if not plan or plan.turns or needs_copy or len(sampling.fill_values) > FILLS:
        return _Way()
    return _Way(blueprint=resize_blueprint(plan, sampling, _layout(ndim, *image), _layout(ndim, *result)))


def _layout(ndim: int, dtype: np.dtype, shape: tuple[int, ...], strides: tuple[int, ...]) -> Layout:
    channels, step = (shape[ndim], strides[ndim]) if len(shape) > ndim else (1, 0)
    return layout_of(dtype, (1, channels, *shape[:ndim]), (0, step, *strides[:ndim]))
