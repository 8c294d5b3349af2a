"""Jobs whose shapes seldom change from call to call, as in resizing and pooling. All but their addresses is kept."""

from abc import ABC, abstractmethod
from array import array as Words
from collections.abc import Sequence

from warpcli import _native
from warpcli.backends.buffers import Layout
from warpcli.backends.shares import Share

_ARRAY_WORDS = 7  # of an `Array` in kernels/core/job.h, which begins with its address


class Blueprint(ABC):
    """A kernel's struct begins with its arrays, of which None is an absent one, and ends with its `settings`."""

    def __init__(self, kernel: str, layouts: Sequence[Layout | None], settings: bytes, cost: int) -> None:
        self.kernel = kernel
        self.layouts = layouts
        self.cost = cost
        self._packed = _native.pack_arrays(tuple([layout and (0, layout) for layout in layouts])) + settings
        self._shares: dict[int, list[Share]] = {}

    @abstractmethod
    def split(self, threads: int) -> list[Share]:
        """Return its parts, for that many threads of a CPU."""

    def shares(self, threads: int) -> list[Share]:
        return self._shares.get(threads) or self._shares.setdefault(threads, self.split(threads))

    def packed_with(self, addresses: tuple[int, ...]) -> bytes:
        words = Words("Q", self._packed)
        words[: _ARRAY_WORDS * len(addresses) : _ARRAY_WORDS] = Words("Q", addresses)
        return words.tobytes()


class AddressedJob:
    """A blueprint, for the arrays at these addresses."""

    __slots__ = ("cost", "kernel", "outline", "packed", "shares")
    sums = None

    def __init__(self, blueprint: Blueprint, *addresses: int) -> None:
        self.outline = blueprint
        self.kernel = blueprint.kernel
        self.cost = blueprint.cost
        self.shares = blueprint.shares
        self.packed = blueprint.packed_with(addresses)
