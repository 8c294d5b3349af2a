"""Starting on a file while the command imports everything else, which keeps only one core busy."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import Any, TypeVar

Content = TypeVar("Content")

_SWITCH_SECONDS = 1e-4  # Python would keep the thread waiting 5 ms for the GIL after each piece of its work


class _Reading(threading.Thread):
    def __init__(self, read: Callable[[Path], Any], path: Path) -> None:
        super().__init__(name="warp_head_start", daemon=True)
        self.read = read
        self.path = path
        self.content: Any = None
        self.version: tuple[int, ...] = ()
        self._caller = copy_context()

    def run(self) -> None:
        with suppress(Exception):  # the file is then read as usual, which says what is wrong with it
            self.version = _version(self.path)
            if self.path.is_file():
                self.content = self._caller.run(self.read, self.path)


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


_readings: ContextVar[tuple[_Reading, ...]] = ContextVar("readings", default=())


@contextmanager
def head_start(read: Callable[[Path], Any], path: Path) -> Iterator[None]:
    """Call `read(path)` on another thread during this block, for `take_head_start`."""
    reading = _Reading(read, path)
    reading.start()
    token = _readings.set((*_readings.get(), reading))
    usual_interval = sys.getswitchinterval()
    try:
        sys.setswitchinterval(_SWITCH_SECONDS)
        yield
    finally:
        sys.setswitchinterval(usual_interval)
        _readings.reset(token)
        reading.join()  # a library must not be at work while the process ends


def take_head_start(read: Callable[[Path], Content | None], path: Path) -> Content | None:
    """Return what `read(path)` gave, once, if it had a head start and the file has not changed since."""
    for reading in _readings.get():
        if (reading.read, reading.path) == (read, path):
            reading.join()
            content = reading.content
            reading.content = None
            return content if content is not None and reading.version == _version(path) else None
    return None
