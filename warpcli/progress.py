"""A progress bar, for long work at a terminal."""

import os
import sys
import threading
from time import monotonic
from typing import Any

from warpcli.notes import is_quiet

PATIENCE = 1.0  # seconds; quicker work shows no bar and does not wait for tqdm's import
_PROCESS = os.getpid()  # a forked child draws no bar, as it may have inherited tqdm's lock held


class Progress:
    """Counts work done by any thread, inside a `with` block."""

    def __init__(self, total: int, unit: str, label: str = "") -> None:
        self._style: dict[str, Any] = {"total": total, "unit": unit, "desc": label, "leave": False}
        at_terminal = sys.stderr is not None and sys.stderr.isatty()
        self._wanted = at_terminal and not is_quiet() and os.getpid() == _PROCESS
        self._start, self._done, self._lock = monotonic(), 0, threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def advance(self, count: int = 1) -> None:
        with self._lock:
            self._done += count
            if self._bar is not None:
                self._bar.update(count)
            elif self._wanted and monotonic() - self._start >= PATIENCE:
                from tqdm import tqdm

                self._bar = tqdm(initial=self._done, **self._style)

    def hide(self) -> None:
        """Make way for a line of text. The bar comes back as work advances."""
        with self._lock:
            if self._bar is not None:
                self._bar.clear()

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()
