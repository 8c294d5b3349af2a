"""Numbered files as one series, and a series as numbered files."""

from collections.abc import Callable, Generator
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, Pixels, homogeneous, size_text
from warpcli.io.files import suffix
from warpcli.io.images.image import Image, Metadata
from warpcli.io.images.numbering import one_frame, output_numbers
from warpcli.io.overlap import ahead, behind
from warpcli.io.sequences import Sequence, chosen_frames
from warpcli.notes import quietly
from warpcli.records import record, replace

_HELD_METADATA = 4  # frames between the reader and the writer


@record
class _Frames:
    sequence: Sequence
    numbers: range
    open_frame: Callable[[Path], Image]
    first: Image
    recent: dict[int, Metadata]

    def pixels(self, window: Grid | None = None) -> Generator[Pixels, None, None]:
        """Yield each frame, or with a `window` all that each stores."""
        for index in range(len(self.numbers)):
            frame = self._open(index)
            self.recent[index] = frame.metadata
            self.recent.pop(index - _HELD_METADATA, None)
            yield next(frame.frames()) if window is None else _in_window(frame.storage.with_overscan or frame, window)

    def overscan(self) -> Grid | None:
        """Return a window that holds what every frame stores, if any stores pixels outside the picture."""
        if suffix(self.first.name) != ".exr":
            return None
        wider = (self._open(index).storage.with_overscan for index in range(len(self.numbers)))
        grids = [each.grid for each in wider if each]
        if not grids:
            return None
        start = np.min([grid.affine[:-1, -1] for grid in grids], axis=0)
        end = np.max([grid.affine[:-1, -1] + grid.size for grid in grids], axis=0)
        return Grid(tuple(map(int, end - start)), homogeneous(np.eye(2), start))

    def metadata(self, index: int) -> Metadata:
        return self.recent.get(index) or self._open(index).metadata

    def _open(self, index: int) -> Image:
        with quietly():  # the first frame has given the notes
            frame = self.open_frame(self.sequence.path(self.numbers[index]))
        if difference := _difference(frame, self.first):
            raise WarpError(f"{frame.name}: {difference}. For files that differ, use warp batch.")
        return frame


def _in_window(image: Image, window: Grid) -> Pixels:
    """Return an EXR's pixels in a window around them. As the format has it, what is not stored is zero."""
    pixels = next(image.frames())[...]
    before = (image.grid.affine - window.affine)[1::-1, -1].astype(int)
    after = np.subtract(window.shape, image.grid.shape) - before
    return np.pad(pixels, [*zip(before, after, strict=True), (0, 0)]) if before.any() or after.any() else pixels


def read_sequence(sequence: Sequence, wanted: range | None, open_frame: Callable[[Path], Image]) -> Image:
    every = sequence.span()
    numbers = chosen_frames(sequence.name, every, wanted)
    sequence.check_unbroken(numbers)
    first = open_frame(sequence.path(numbers[0]))
    if first.frame_count > 1:
        raise WarpError(f"{first.name}: it holds {first.frame_count} frames, but each file of a sequence holds one.")
    frames = _Frames(sequence, numbers, open_frame, first, {})
    series = replace(
        first.placed(name=sequence.name).stored(
            frame_metadata=frames.metadata,
            companions=(*map(sequence.path, numbers), *first.storage.companions),
            with_overscan=None,
            decoding_bytes=first.loading_bytes and first.loading_bytes + 2 * first.frame_bytes,
        ),
        frames=lambda: ahead(frames.pixels()),
        series_shape=(len(numbers),),
        numbers=numbers,
        all_numbers=every if wanted else None,
    )
    window = frames.overscan()
    if window is None:
        return series
    whole = replace(series.placed(grid=window), frames=lambda: ahead(frames.pixels(window)))
    return series.stored(with_overscan=whole.stored(decoding_bytes=series.loading_bytes + 3 * whole.frame_bytes))


def _difference(frame: Image, first: Image) -> str | None:
    if _description(frame) != _description(first):
        return f"it holds {_description(frame)}, but {Path(first.name).name} holds {_description(first)}"
    if not frame.grid.matches(first.grid):
        return f"it lies elsewhere in space than {Path(first.name).name}"
    if not np.array_equal(np.asarray(frame.palette), np.asarray(first.palette)):
        return f"it has another palette than {Path(first.name).name}"
    return None


def _description(image: Image) -> str:
    return f"{size_text((*image.series_shape, *image.grid.size))} pixels with {image.channels} of {image.dtype.name}"


def write_sequence(image: Image, sequence: Sequence, write_frame: Callable[[Image, Path], None]) -> None:
    described = one_frame(image)

    def write(item: tuple[int, Pixels]) -> None:
        index, pixels = item
        metadata = image.storage.frame_metadata(index) if image.storage.frame_metadata else image.metadata
        frame = replace(described.placed(metadata=metadata), frames=lambda: iter([pixels]))
        with quietly(index > 0):
            write_frame(frame, sequence.path(output_numbers(image)[index]))

    behind(write, enumerate(image.frames()))
