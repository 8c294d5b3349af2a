"""Cutting a grid into boxes, each small enough to work on at once."""

from collections.abc import Iterable, Iterator
from itertools import product
from math import prod
from typing import Any

Box = tuple[slice, ...]  # with a start and a stop on each axis, in NumPy's order: it indexes `Pixels`

CHUNK = 1 << 14  # points whose working arrays fit a processor's cache
TILE_POINTS = 1 << 18


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, size) for size in shape)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def box_around(indices: Iterable[Any]) -> Box:
    """Return the smallest box that holds some pixels, given as an array of indices for each axis."""
    return tuple(slice(int(along.min()), int(along.max()) + 1) for along in indices)


def tiles(shape: tuple[int, ...], points: int = TILE_POINTS) -> list[Box]:
    """Cover `shape` with boxes of at most `points`, in C order. Rows stay whole if they can, as kernels like them."""
    cuts: list[list[slice]] = []
    for size in reversed(shape):
        step = min(size, points)
        cuts.insert(0, [slice(start, min(start + step, size)) for start in range(0, size, step)])
        points //= step
    return list(product(*cuts))


def compact(shape: tuple[int, ...], points: int, unit: tuple[int, ...]) -> tuple[int, ...]:
    """Return a tile of whole `unit`s with up to `points` of `shape`. Near to a cube, it reads little when turned."""
    tile = list(unit)
    while growing := [axis for axis in reversed(range(len(shape))) if tile[axis] < shape[axis]]:
        larger = tile.copy()
        larger[min(growing, key=tile.__getitem__)] *= 2
        if prod(map(min, larger, shape)) > points:
            break
        tile = larger
    return tuple(tile)


def tile_count(shape: tuple[int, ...], tile: tuple[int, ...]) -> int:
    return prod(-(-size // step) for size, step in zip(shape, tile, strict=True))


def cut(box: Box, tile: tuple[int, ...]) -> Iterator[Box]:
    """Cut the box into tiles, one half after the other, so that those close in order are close in space."""
    shape = box_shape(box)
    too_long = [axis for axis in range(len(box)) if shape[axis] > tile[axis]]
    if not too_long:
        yield box
        return
    axis = max(too_long, key=shape.__getitem__)
    side = box[axis]
    count = -(-shape[axis] // tile[axis])
    middle = side.start + count // 2 * tile[axis]
    for half in (slice(side.start, middle), slice(middle, side.stop)):
        yield from cut((*box[:axis], half, *box[axis + 1 :]), tile)


def within(box: Box, outer: Box) -> Box:
    """Return the box as an index into an array that holds `outer`."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, outer, strict=True))
