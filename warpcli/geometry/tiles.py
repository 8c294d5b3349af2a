"""Cutting a grid into boxes, each small enough to work on at once."""

from itertools import product

Box = tuple[slice, ...]  # with a start and a stop on each axis, in NumPy's order: it indexes `Pixels`

TILE_POINTS = 1 << 18


def whole(shape: tuple[int, ...]) -> Box:
    return tuple(slice(0, size) for size in shape)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def tiles(shape: tuple[int, ...], points: int = TILE_POINTS) -> list[Box]:
    """Boxes of at most `points` that cover `shape` in C order. Rows stay whole if they can, as kernels like them."""
    cuts: list[list[slice]] = []
    for size in reversed(shape):
        step = min(size, points)
        cuts.insert(0, [slice(start, min(start + step, size)) for start in range(0, size, step)])
        points //= step
    return list(product(*cuts))
