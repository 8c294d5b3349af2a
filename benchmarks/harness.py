"""Times warp and a peer in turns, so that a noisy machine slows both alike, and checks that they agree.

A suite is a module with `cases(threads, folder)`, which yields a `Case` at a time. `folder` is for scratch files.
"""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

WARP = str(Path(sys.executable).with_name("warp"))
HEADER = (
    "| Work | Peer | warp ms | Peer ms | Speed-up | Target | warp MB | Peer MB | Copy ms |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|--:|"
)


@dataclass(frozen=True)
class Case:
    name: str
    ours: Callable[[], Any]
    peer_name: str
    peer: Callable[[], Any]
    check: Callable[[Any, Any], None]  # given what both returned; raises if they disagree
    target: float | None = None  # the speed-up to reach
    nbytes: int = 0  # read plus written, for the comparison with a plain copy
    calls: int = 1  # for each timing, where one call is too short to time
    seconds: float = 2.0  # keep taking turns for about this long...
    rounds: int = 3  # ...and at least this often


class Command:
    """A whole process as a contender. `peak` is its largest resident size, in bytes."""

    # A child starts with its parent's peak, so a small process in between does the measuring.
    _MEASURE = (
        "import os, sys, time; start = time.perf_counter(); child = os.posix_spawnp(sys.argv[1], sys.argv[1:], "
        "os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)]); _, status, usage = os.wait4(child, 0); "
        "print(time.perf_counter() - start, usage.ru_maxrss); sys.exit(status != 0)"
    )

    def __init__(self, *words: object, **environment: object) -> None:
        self.words = [str(word) for word in words]
        self.environment = os.environ | {name: str(value) for name, value in environment.items()}
        self.seconds, self.peak = 0.0, 0

    def __call__(self) -> None:
        words = [sys.executable, "-S", "-c", self._MEASURE, *self.words]
        done = subprocess.run(words, env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{' '.join(self.words)} failed:\n{done.stderr}")
        seconds, kibibytes = done.stdout.split()
        self.seconds, self.peak = float(seconds), int(kibibytes) * 1024


def agree(atol: float, share: float = 1.0) -> Callable[[Any, Any], None]:
    """A check that this share of the elements of two arrays, or of two tuples of them, differ by `atol` at most."""

    def check(ours: Any, theirs: Any) -> None:
        for a, b in zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]:
            close = np.abs(np.asarray(a, np.float32) - np.asarray(b, np.float32).reshape(a.shape)) <= atol
            assert close.mean() >= share, f"only {close.mean():.4%} of the results agree within {atol}"

    return check


def measure(case: Case, threads: int) -> str:
    """One row of the table under HEADER, from the medians of one interleaved run."""
    (ours, our_peak), (theirs, their_peak) = _with_peak(case.ours), _with_peak(case.peer)
    case.check(ours, theirs)
    del ours, theirs
    contenders = [case.ours, case.peer, *([_plain_copy(case.nbytes, threads)] if case.nbytes else [])]
    times: list[list[float]] = [[] for _ in contenders]
    start = perf_counter()
    while len(times[0]) < case.rounds or perf_counter() - start < case.seconds:
        for contender, series in zip(contenders, times, strict=True):
            series.append(_seconds(contender, case.calls))
    our_time, their_time, *copy_time = (statistics.median(series) * 1e3 for series in times)
    ratio = their_time / our_time
    target = "" if case.target is None else f"{case.target:g}x" + " missed" * (ratio < case.target)
    cells = [case.name, case.peer_name, _digits(our_time), _digits(their_time), f"{ratio:.2f}x", target]
    cells += [f"{our_peak / 1e6:.0f}", f"{their_peak / 1e6:.0f}", _digits(copy_time[0]) if copy_time else ""]
    return f"| {' | '.join(cells)} |"


def _digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _seconds(contender: Callable[[], Any], calls: int) -> float:
    start = perf_counter()
    for _ in range(calls):
        contender()
    return contender.seconds if isinstance(contender, Command) else (perf_counter() - start) / calls


def _with_peak(contender: Callable[[], Any]) -> tuple[Any, int]:
    """Its result, and a command's peak memory or what a call adds to this process's. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")
    before = _high_water_mark()
    result = contender()
    return result, contender.peak if isinstance(contender, Command) else _high_water_mark() - before


def _high_water_mark() -> int:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def _plain_copy(nbytes: int, threads: int) -> Callable[[], Any]:
    """Moves as many bytes, half of them read and half written, on as many threads."""
    from warpcli.threads import parallel_map

    pairs = [
        (np.ones(nbytes // 2 // threads, np.uint8), np.ones(nbytes // 2 // threads, np.uint8)) for _ in range(threads)
    ]
    return lambda: parallel_map(lambda pair: np.copyto(*pair), pairs)
