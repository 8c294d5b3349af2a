"""Decoding the next frame, and encoding the last, while the caller works on this one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, TypeVar

from warpcli.threads import thread_count

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Item = TypeVar("Item")


def ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Return the same items, each made on another thread while the one before is in use. The first starts at once."""
    if thread_count() == 1:
        return items
    started = _none_and_then(items)
    next(started)
    return started


def _none_and_then(items: Generator[Item, None, None]) -> Generator[Any, None, None]:
    context = copy_context()

    def make() -> Item | None:
        return context.run(lambda: next(items, None))

    with closing(items), _helper_thread() as helper:
        coming = helper.submit(make)
        yield None
        while (item := coming.result()) is not None:
            coming = helper.submit(make)
            yield item


def behind(use: Callable[[Item], None], items: Iterable[Item], most_waiting: int = 1) -> None:
    """Call `use` with each item in order, on another thread, while the next items are made."""
    if thread_count() == 1:
        for item in items:
            use(item)
        return
    context = copy_context()
    is_sound = True

    def use_if_sound(item: Item) -> None:
        nonlocal is_sound
        if is_sound:  # an encoder that has failed is given nothing more
            is_sound = False
            use(item)
            is_sound = True

    uses: deque[Future[None]] = deque()
    with _helper_thread() as helper:
        for item in items:
            if len(uses) == most_waiting:
                uses.popleft().result()
            uses.append(helper.submit(context.run, use_if_sound, item))
        for waiting in uses:
            waiting.result()


def _helper_thread() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor  # slow, and a single picture needs none

    return ThreadPoolExecutor(1)
