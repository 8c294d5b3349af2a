"""Copies between the host and a GPU, on streams of their own so that other threads' kernels run meanwhile.

A GPU copies at full speed only from page-locked memory, so bytes pass through small buffers of that, a piece at a time.
"""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

from warpcli.backends.cuda.driver import Device
from warpcli.threads import parallel_map, thread_count, thread_limit

PIECE = 1 << 22  # bytes
_MOST_THREADS = 8  # for one array: they fill the bus
_WITHOUT_TIMING = 2  # CU_EVENT_DISABLE_TIMING


class _Route(NamedTuple):
    """What one thread needs to copy a piece."""

    stream: int
    event: Any
    staging: int


class Copier:
    """Each copy begins after the work so far on the kernels' `stream`, and is complete when its method returns."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device = device
        self._stream = stream
        self._idle: list[_Route] = []

    def to_device(self, address: int, host: int, size: int) -> None:
        def send(route: _Route, start: int, count: int) -> None:
            ctypes.memmove(route.staging, host + start, count)
            self._copy(route, "cuMemcpyHtoDAsync", address + start, route.staging, count)

        self._in_pieces(send, size)

    def to_host(self, host: int, address: int, size: int) -> None:
        def fetch(route: _Route, start: int, count: int) -> None:
            self._copy(route, "cuMemcpyDtoHAsync", route.staging, address + start, count)
            ctypes.memmove(host + start, route.staging, count)

        self._in_pieces(fetch, size)

    def _in_pieces(self, copy: Callable[[_Route, int, int], None], size: int) -> None:
        def copy_piece(start: int) -> None:
            with self._device.current():
                route = self._take_route()
                copy(route, start, min(PIECE, size - start))
            self._idle.append(route)  # not after an error, as the GPU may still be using it

        with thread_limit(min(thread_count(), _MOST_THREADS)):
            parallel_map(copy_piece, range(0, size, PIECE))

    def _copy(self, route: _Route, function: str, target: int, source: int, size: int) -> None:
        call = self._device.call
        call("cuEventRecord", route.event, self._stream)
        call("cuStreamWaitEvent", route.stream, route.event, 0)
        call(function, target, source, size, route.stream)
        call("cuStreamSynchronize", route.stream)

    def _take_route(self) -> _Route:
        try:
            return self._idle.pop()
        except IndexError:
            call = self._device.call
            event = call("cuEventCreate", _WITHOUT_TIMING)
            staging = call("cuMemHostAlloc", PIECE, 0)
            return _Route(self._device.new_stream(), event, int(staging))
