"""One random case, its timing, and the figures of many."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import exp, log
from statistics import geometric_mean, median
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from benchmarks.harness import Command

Choice = TypeVar("Choice")
MARGIN = 10e-6  # seconds: a case is lost if the peer is over 5% faster, and by more than this
MARGIN_WITH_BACKWARD = 25e-6
_ROUNDS = 5
_QUEUED_CALLS = 20
_TURN_SECONDS = 0.004  # long enough for one side's threads to stop spinning in the other's turn


@dataclass(frozen=True)
class Trial:
    name: str
    ours: Callable[[], Any]
    peer: Callable[[], Any]
    check: Callable[[Any, Any], None]  # given what both returned on their first call; raises if they disagree
    margin: float = MARGIN
    wait: Callable[[], None] | None = None  # for the work that calls have queued on a GPU


class Timing(NamedTuple):
    trial_name: str
    ours: float  # seconds
    peer: float
    margin: float

    @property
    def speed_up(self) -> float:
        return self.peer / self.ours

    @property
    def is_lost(self) -> bool:
        return self.ours > 1.05 * self.peer and self.ours - self.peer > self.margin


class Target(NamedTuple):
    speed_up: float  # the geometric mean, at least
    lost: float  # the share of cases, at most


def pick(rng: np.random.Generator, choices: Sequence[Choice]) -> Choice:
    return choices[rng.integers(len(choices))]


def any_size(rng: np.random.Generator, least: int, most: int) -> int:
    """Return a whole number for which each doubling is as likely as the next."""
    return round(exp(rng.uniform(log(least), log(most))))


def measure(trial: Trial) -> Timing:
    """Return the median times of both sides, which take turns so that a noisy machine slows both alike."""
    try:
        trial.check(trial.ours(), trial.peer())
    except AssertionError as error:
        raise AssertionError(f"{trial.name}: {error}") from None
    turn = partial(_queued_turn, trial.wait) if trial.wait else _turn
    rounds = [(turn(trial.ours), turn(trial.peer)) for _ in range(_ROUNDS)]
    ours, peer = map(median, zip(*rounds, strict=True))
    return Timing(trial.name, ours, peer, trial.margin)


def _turn(contender: Callable[[], Any]) -> float:
    times: list[float] = []
    while sum(times) < _TURN_SECONDS and len(times) < 100:
        start = perf_counter()
        contender()
        times.append(contender.seconds if isinstance(contender, Command) else perf_counter() - start)
    return median(times)


def _queued_turn(wait: Callable[[], None], contender: Callable[[], Any]) -> float:
    """Return the time of a call in a run of them, as in a training loop: the host's or the GPU's, whichever is more."""
    wait()
    start = perf_counter()
    for _ in range(_QUEUED_CALLS):
        contender()
    wait()
    return (perf_counter() - start) / _QUEUED_CALLS


def report(title: str, timings: Sequence[Timing], target: Target, worst: int) -> str:
    """Return the geometric mean, the share lost and a table of the worst cases."""
    if not timings:
        return f"{title}: no cases\n"
    mean = geometric_mean(timing.speed_up for timing in timings)
    lost = sum(timing.is_lost for timing in timings) / len(timings)
    verdict = "met" if mean >= target.speed_up and lost <= target.lost else "missed"
    lines = [
        f"{title}: {len(timings)} cases, geometric mean {mean:.2f}x, {lost:.0%} lost "
        f"(target {target.speed_up:g}x and {target.lost:.0%}: {verdict})\n",
        "| Worst cases | warp ms | Peer ms | Speed-up |\n|---|--:|--:|--:|",
    ]
    for timing in sorted(timings, key=lambda timing: timing.speed_up)[:worst]:
        times = f"{timing.ours * 1e3:.3g} | {timing.peer * 1e3:.3g}"
        lines.append(f"| {timing.trial_name} | {times} | {timing.speed_up:.2f}x |")
    return "\n".join(lines) + "\n"
