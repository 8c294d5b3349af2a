"""Keeping what is costly to make."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached_property(Generic[Value]):
    """As in Python 3.12: threads that ask at once may each work the value out, and all get the same one.

    Python 3.11's holds one lock for all instances, which a child that is forked meanwhile inherits held.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


class Cache(Generic[Value]):
    """The values that were used last, whose sizes add up to `limit` at most. Threads that want one make it once."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._held = 0
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._making: set[Hashable] = set()
        self._changed = threading.Condition()

    def get(self, key: Hashable, make: Callable[[], Value], size: int = 1) -> Value:
        with self._changed:
            self._changed.wait_for(lambda: key not in self._making)
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
            self._making.add(key)
            self._shrink_to(self.limit - size)
        try:
            value = make()
            with self._changed:
                self._entries[key] = value, size
                self._held += size
                self._shrink_to(self.limit)
            return value
        finally:
            with self._changed:
                self._making.remove(key)
                self._changed.notify_all()

    def _shrink_to(self, total: int) -> None:
        while self._entries and self._held > total:
            _, (_, size) = self._entries.popitem(last=False)
            self._held -= size
