"""`--compare`: how far the result is from the reference image, where it shows the input."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat

import numpy as np

from warpcli.commands.scores.tally import Figures, Tally
from warpcli.engine.budget import Budget, fitted, memory_for
from warpcli.engine.frame_parts import centre_of
from warpcli.engine.labels import looks_like_labels
from warpcli.engine.plan import Plan
from warpcli.engine.warper import Warper
from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels, size_text
from warpcli.geometry.tiles import TILE_POINTS, Box, box_shape, compact, cut, whole
from warpcli.io.images.image import ChannelMeaning, Image, World
from warpcli.io.images.picture import colours
from warpcli.io.sequences import span_text
from warpcli.notes import quietly
from warpcli.threads import parallel_map, thread_count, thread_limit

_TILE_POINTS = 1 << 16  # so that a tile's arrays stay in the processor's cache
_BYTES_A_VALUE = 32  # of the budget's tile, which has room for the tallies too
_TILES_AT_ONCE = 4  # for each thread
_FEW_VALUES = 16


@dataclass(frozen=True)
class FrameFigures(Figures):
    frame: int  # its number in a sequence or a video, or else its index


@dataclass(frozen=True)
class Likeness(Figures):
    """The figures over the pixels that came from inside the input, in all frames together."""

    peak: float  # for the PSNR: an integer type's largest value, or else 1 or the reference's largest if that is more
    frames: tuple[FrameFigures, ...]


def check_comparable(result: Image, reference: Image) -> None:
    """Refuse a reference whose pixels are not those of the result."""
    _check_beside(result, reference)
    if _colour_count(reference) != _colour_count(result):
        raise WarpError(
            f"{reference.name}: it has {_colour_count(reference)} channel(s), so it cannot be compared with a result "
            f"of {_colour_count(result)}."
        )


def measure_likeness(plan: Plan, reference: Image, within: Image | None, memory: int | None) -> Likeness:
    """Compute the result again tile by tile, so that neither image is held whole and no lossy format comes between."""
    result = plan.result
    check_comparable(result, reference)
    if within:
        _check_beside(result, within)
    budget = _budget(plan, reference, within, memory_for(plan) if memory is None else memory)
    warper = Warper(plan, budget, alone=False)

    def tally_tile(index: int, truth: Pixels, mask: Pixels | None, box: Box) -> Tally:
        pixels = np.empty((*box_shape(box), result.channels), result.dtype)
        warper.fill(index, box, pixels)
        counted = warper.mask(box, [index]).ravel()
        if within and mask is not None:
            counted &= _is_marked(within, mask[box]).ravel()
        if labels and result.palette is not None and reference.palette is not None:
            both = pixels, _indices_in(result.palette, reference.palette)[truth[box]]
        else:
            both = colours(pixels, result.palette), colours(truth[box], reference.palette)
        for values in both:
            if values.dtype.kind == "f":
                counted &= ~np.isnan(values).any(axis=-1).ravel()
        channels = min(_colour_count(result), *(values.shape[-1] for values in both))
        rows = (values[..., :channels].reshape(-1, channels).compress(counted, axis=0) for values in both)
        return Tally.of(*rows, labels=labels)

    total = Tally()
    frames = []
    with quietly(), thread_limit(budget.threads):
        truths = map(warper.reader.by_region, frames_beside(result, reference))
        masks = map(warper.reader.by_region, frames_beside(result, within)) if within else repeat(None)
        for index, number in enumerate(result.series.chosen):
            truth = next(truths)
            if index == 0:
                labels = plan.sampling.interpolator.copies and holds_labels(reference, truth)
            tally = _tally_frame(partial(tally_tile, index, truth, next(masks)), result.grid.shape)
            total.add(tally)
            frames.append(FrameFigures(**vars(tally.figures(_peak(reference, tally))), frame=number))
    peak = _peak(reference, total)
    figures = total.figures(peak) if len(frames) > 1 else frames[0]
    return Likeness(**{name: getattr(figures, name) for name in Figures.__annotations__}, peak=peak, frames=(*frames,))


def holds_labels(image: Image, frame: Pixels) -> bool:
    """Return whether an image is a label map or a mask. A scan that an atlas is laid on is neither."""
    if image.channel_meaning is ChannelMeaning.LABELS or looks_like_labels(frame):
        return True
    return image.channels == 1 and len(np.unique(centre_of(frame, TILE_POINTS))) <= _FEW_VALUES


def _first_beside(result: Image, other: Image) -> int | None:
    """Return the index of the frame of `other` that goes with the result's first, if it has a frame for each.

    As with transforms, the pairs do not depend on which frames were chosen: in order if the whole input has as many
    frames, and otherwise by number.
    """
    chosen = result.series.chosen
    every = result.series.whole
    if other.frame_count == 1:
        return 0
    if other.frame_count == len(every):
        return chosen[0] - every[0]
    if result.numbers and other.numbers:
        return chosen[0] - other.numbers[0] if chosen[0] in other.numbers and chosen[-1] in other.numbers else None
    return 0 if other.frame_count == len(chosen) else None


def frames_beside(result: Image, other: Image) -> Iterator[Pixels]:
    """Return the frames of `other` that go with the result's, or else all of them."""
    if other.frame_count == 1:
        return repeat(next(other.frames()))
    return islice(other.frames(), _first_beside(result, other), None)


def _check_beside(result: Image, other: Image) -> None:
    if other.grid.size != result.grid.size:
        sizes = f"it is {size_text(other.grid.size)}, but the result is {size_text(result.grid.size)}"
        raise WarpError(f"{other.name}: {sizes}, so they cannot be compared.")
    if other.world is result.world_space.world is World.RAS and not other.grid.matches(result.grid):
        raise WarpError(f"{other.name}: its voxels lie elsewhere in space than the result's. Reslice it first.")
    if _first_beside(result, other) is None:
        raise WarpError(f"{other.name}: it has {_frames_text(other)}, but the result has {_frames_text(result)}.")


def _frames_text(image: Image) -> str:
    return f"frames {span_text(image.numbers)}" if image.numbers else f"{image.frame_count} frame(s)"


def _colour_count(image: Image) -> int:
    """Return how many channels it has besides alpha."""
    return image.channels - image.alpha if image.palette is None else 3


def _peak(reference: Image, tally: Tally) -> float:
    if reference.dtype.kind in "iu":
        return np.iinfo(reference.dtype).max
    return tally.largest if 1 < tally.largest < np.inf else 1.0


def _budget(plan: Plan, reference: Image, within: Image | None, memory: int | None) -> Budget:
    if memory is None:
        return Budget.unbounded()
    besides = reference.loading_bytes + thread_count() * TILE_POINTS * reference.channels * _BYTES_A_VALUE
    if within:
        besides += within.loading_bytes
    return fitted(
        lambda limit: Budget.within(plan, limit, TILE_POINTS, thread_count(), besides, "comparing it"), memory
    )


def _tally_frame(tally_tile: Callable[[Box], Tally], shape: tuple[int, ...]) -> Tally:
    boxes = iter(cut(whole(shape), compact(shape, _TILE_POINTS, (*[1] * (len(shape) - 1), 128))))
    total = Tally()
    while some := list(islice(boxes, _TILES_AT_ONCE * thread_count())):
        for tally in parallel_map(tally_tile, some):
            total.add(tally)
    return total


def _is_marked(mask: Image, pixels: np.ndarray) -> np.ndarray:
    """Return where a mask's pixels are neither zero nor transparent."""
    nonzero = np.nan_to_num(pixels) != 0
    return nonzero[..., :-1].any(axis=-1) & nonzero[..., -1] if mask.alpha else nonzero.any(axis=-1)


def _indices_in(palette: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return for each index of `other` that of `palette`: the same, unless an editor has only reordered the colours."""
    indices = np.arange(256, dtype=np.uint8)
    is_same = (other[:, None, :3] == palette[:, :3]).all(axis=-1)
    if is_same.any(axis=1).all():
        moved = [index for index, row in enumerate(is_same) if not row[index : index + 1].any()]
        indices[moved] = is_same[moved].argmax(axis=1)
    return indices
