"""The sizes by which work on a large image is cut up. No result depends on them, so tests pass tiny ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

MEBIBYTE = 1 << 20


class Limits(NamedTuple):
    store_tile_bytes: int = 4 * MEBIBYTE  # written at once: a chunk, a shard, or several small chunks
    file_tile_bytes: tuple[int, int] = (2 * MEBIBYTE, 32 * MEBIBYTE)  # the least and the most
    mapped_span_bytes: int = 4 * MEBIBYTE  # of a mapped file, read between two releases of its pages
    loaded_field_bytes: int = 8 * MEBIBYTE  # a larger field in a store is decoded as it is needed
    held_field_bytes: int = 4 * MEBIBYTE  # a larger one is read by region under a limit on memory
    copied_file_bytes: int = 0  # of an array that is copied, and not left mapped, as its file may be rewritten
    least_share_read: int = 8  # an input this many times the result's size is not worth loading whole
    pieces: tuple[int, ...] = (1 << 18, 1 << 17, 1 << 16, 1 << 15, 1 << 14)  # points sampled at once, fastest first
    stretch: int = 8  # however a piece near to a cube is turned, it reads at most this many times its own size


_USUAL = Limits()
_limits = ContextVar("limits", default=_USUAL)


def limits() -> Limits:
    return _limits.get()


@contextmanager
def limited_to(chosen: Limits) -> Iterator[None]:
    token = _limits.set(chosen)
    try:
        yield
    finally:
        _limits.reset(token)
