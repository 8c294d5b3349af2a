"""What was worked out for one call, kept for later calls on tensors that differ only in their values."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from torch import Tensor

from warpcli.functional.torch_private import layout_guard

Kept = TypeVar("Kept")
_KEYS = 256
_LAYOUTS_PER_KEY = 16


class LayoutCache(Generic[Kept]):
    """A key holds the call's settings and some shapes. The rest is left to a guard, which is quicker than a hash."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, list[tuple[Callable[..., bool], Kept]]] = {}

    def find(self, key: Hashable, tensors: Sequence[Tensor]) -> Kept | None:
        for fits, kept in self._entries.get(key, ()):
            if fits(*tensors):
                return kept
        return None

    def keep(self, key: Hashable, tensors: Sequence[Tensor], kept: Kept) -> None:
        if len(self._entries) >= _KEYS:
            self._entries.clear()
        earlier = self._entries.get(key, [])[: _LAYOUTS_PER_KEY - 1]
        self._entries[key] = [(layout_guard(tensors), kept), *earlier]
