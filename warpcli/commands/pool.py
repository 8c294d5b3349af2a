"""All that `warp pool` does: shrink an image file by the maximum of each window, frame by frame."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.backends.interface import Backend
from warpcli.engine.by_frame import open_whole_frames, save_by_frame
from warpcli.engine.request import Request
from warpcli.errors import WarpError, prefixing_errors
from warpcli.geometry.grid import Grid, homogeneous, size_text
from warpcli.geometry.pool_windows import Windows, adaptive, fixed
from warpcli.io.files import memory_limit
from warpcli.io.images.image import ChannelMeaning, Image
from warpcli.notes import note
from warpcli.ops.pooling import pool_pixels
from warpcli.ops.sampling.rounding import rounded
from warpcli.records import record, replace
from warpcli.remedies import spelled

Sizes = tuple[int, ...]  # one for all axes, or one for each, x first


@record(eq=True, kw_only=True)
class WindowFlags:
    """Each field is the flag of the same name."""

    size: Sizes | None = None
    kernel: Sizes | None = None
    stride: Sizes | None = None
    pad: Sizes | str | None = None

    def __post_init__(self) -> None:
        if (self.size is None) == (self.kernel is None):
            raise WarpError(
                f"Give either {spelled('size', '64x64')} or {spelled('kernel', 2)}, with numbers of your own."
            )
        if self.size and (self.stride or self.pad):
            raise WarpError(
                f"{spelled('stride')} and {spelled('pad')} go with {spelled('kernel')}. A size settles the windows."
            )
        if self.size and min(self.size) < 1:
            raise WarpError(f"{spelled('size', size_text(self.size))} holds no pixels. Each side must be 1 or more.")

    @property
    def per_axis(self) -> dict[str, Sizes]:
        """The flags that have a number for each axis."""
        return {name: sizes for name, sizes in vars(self).items() if isinstance(sizes, tuple) and len(sizes) > 1}

    @property
    def ndim(self) -> int | None:
        return max(map(len, self.per_axis.values()), default=None)

    def windows(self, source: Image) -> tuple[Windows, ...]:
        """Return the windows of each axis, x first."""
        size = source.grid.size
        for name, sizes in self.per_axis.items():
            if len(sizes) != len(size):
                raise WarpError(
                    f"{source.name}: it is {len(size)}D ({size_text(size)}), but {spelled(name)} has "
                    f"{len(sizes)} numbers. Give one for all axes, or one for each, x first."
                )
        return tuple(self._along(source, axis) for axis in range(len(size)))

    def _along(self, source: Image, axis: int) -> Windows:
        def own(sizes: Any) -> Any:
            return sizes[axis % len(sizes)] if isinstance(sizes, tuple) else sizes

        length = source.grid.size[axis]
        if length == 1 and source.grid.ndim == 3 and self.ndim is None:  # one slice, in any plane, is a picture
            return adaptive(1, 1)
        with prefixing_errors(f"{source.name}, along {'xyz'[axis]}:"):
            if self.size:
                return adaptive(length, own(self.size))
            return fixed(length, own(self.kernel), own(self.stride or self.kernel), own(self.pad or 0))


@record(eq=True)
class Pooled:
    """What pooling wrote. `--json` prints these fields."""

    input: Path
    output: Path
    size: tuple[int, ...]  # x first
    channels: int
    frames: int
    dtype: str
    backend: str
    seconds: float


def pool_file(request: Request, window_flags: WindowFlags) -> Pooled:
    start = perf_counter()
    device = choose_backend(request.settings.backend)
    with request.outputs() as outputs:
        source = _open(request, window_flags.ndim)
        result = pooled(source, window_flags.windows(source), np.dtype(request.settings.dtype or source.dtype), device)
        save_by_frame(result, None, request, outputs)
    seconds = round(perf_counter() - start, 3)
    counts = int(source.channels), int(source.frame_count)
    return Pooled(Path(source.name), request.output, result.grid.size, *counts, result.dtype.name, device.name, seconds)


def pooled(source: Image, windows: tuple[Windows, ...], dtype: np.dtype, device: Backend) -> Image:
    """Return the result, whose frames are computed as they are read."""
    grid = _pooled_grid(source.grid, windows)
    if source.frame_bytes > memory_limit():
        raise WarpError(f"{source.name}: there is not enough memory for a whole frame, which pooling holds. Crop it.")
    if prod(grid.size) * source.channels * max(source.dtype.itemsize, dtype.itemsize) > memory_limit():
        raise WarpError(f"{source.name}: there is not enough memory for {size_text(grid.size)} pixels. Ask for fewer.")

    def frames() -> Iterator[np.ndarray]:
        return (_maxima(frame[...], source.metadata.nodata, windows[::-1], dtype, device) for frame in source.frames())

    return replace(source.placed(grid=grid), dtype=dtype, frames=frames)


def _maxima(
    pixels: np.ndarray, marker: float | None, windows: tuple[Windows, ...], dtype: np.dtype, device: Backend
) -> np.ndarray:
    """Return each window's maximum. It is the file's marker of missing pixels only if the window holds nothing else."""
    if marker is None:
        return pool_pixels(device, windows, pixels, dtype.name)
    is_there = ~np.isnan(pixels) if np.isnan(marker) else pixels != marker
    lowest = np.fmin.reduce(pixels, axis=None)
    maxima = pool_pixels(device, windows, np.where(is_there, pixels, lowest), dtype.name)
    return np.where(pool_pixels(device, windows, is_there, "bool"), maxima, rounded(np.array([marker]), dtype))


def _open(request: Request, ndim: int | None) -> Image:
    assert request.input
    image = open_whole_frames(request.input, ndim, replace(request.settings, mode="nearest"))  # which keeps a palette
    if image.channel_meaning is ChannelMeaning.COMPLEX:
        raise WarpError(f"{image.name}: it holds complex values, which have no maximum. Pool their magnitude.")
    if image.palette is None or image.channel_meaning is ChannelMeaning.LABELS:
        return image
    note(f"{image.name}: its colours are pooled, not its palette's indices. To pool labels, save them as grey.")
    return open_whole_frames(request.input, ndim, request.settings)


def _pooled_grid(grid: Grid, windows: tuple[Windows, ...]) -> Grid:
    """Return the grid whose pixels lie at the centres of their windows, so that the result overlays the original."""
    steps, firsts = np.transpose([axis.centres for axis in windows])
    return Grid(tuple(int(axis.points) for axis in windows), grid.affine @ homogeneous(np.diag(steps), firsts))
