"""Memory on a GPU, which is kept for reuse as allocating and freeing both wait for the device."""

import weakref
from typing import NamedTuple

from warpcli.backends.cuda.driver import CudaError, Device

_MOST_KEPT = 1 << 30  # bytes...
_SHARE_KEPT = 16  # ...or this part of a small GPU
_MOST_BLOCKS = 128  # as each is looked at, and sizes may never repeat


class Block(NamedTuple):
    size: int
    address: int


class Memory:
    """Bytes on a GPU, which go back to their pool with the last buffer that holds them."""

    def __init__(self, block: Block) -> None:
        self.size, self.address = block


class Pool:
    """For work that is ordered on one stream, so a block can be handed out again while kernels still use it.

    The collector drops buffers at any moment: during a graph capture, in a forked child, or within these methods.
    So dropping one calls no driver function and takes no lock.
    """

    def __init__(self, device: Device, stream: int) -> None:
        self._device = device
        self._stream = stream
        self._idle: list[Block] = []  # oldest first

    @property
    def idle_bytes(self) -> int:
        return sum(block.size for block in self._idle.copy())

    def take(self, size: int) -> Memory:
        block = self._reuse(size) or self._allocate(size)
        memory = Memory(block)
        weakref.finalize(memory, self._idle.append, block).atexit = False
        return memory

    def trim(self) -> None:
        self._free_down_to(min(_MOST_KEPT, self._device.memory // _SHARE_KEPT))

    def _reuse(self, size: int) -> Block | None:
        return next((block for block in self._idle[::-1] if block.size == size and self._claim(block)), None)

    def _allocate(self, size: int) -> Block:
        self.trim()
        try:
            address = self._device.call("cuMemAlloc", max(size, 1))
        except CudaError:
            self._free_down_to(0)
            address = self._device.call("cuMemAlloc", max(size, 1))
        return Block(size, int(address))

    def _free_down_to(self, kept: int) -> None:
        excess = self.idle_bytes - kept
        for block in self._idle.copy():
            if (excess > 0 or len(self._idle) > _MOST_BLOCKS) and self._claim(block):
                self._device.call("cuStreamSynchronize", self._stream)
                self._device.call("cuMemFree", block.address)
                excess -= block.size

    def _claim(self, block: Block) -> bool:
        """False if another thread was first."""
        try:
            self._idle.remove(block)
        except ValueError:
            return False
        return True
