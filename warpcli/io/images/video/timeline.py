"""When each frame of a clip is shown."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from warpcli.records import record, replace

USUAL_RATE = Fraction(25)
_EVEN_RATES = tuple(Fraction(rate) for rate in (25, 30, 50, 60, 120, 240, 1000))
_UNNOTICED_SECONDS = 0.04  # by which a frame may move against the sound


@record
class Timeline:
    tick: Fraction  # in seconds
    rate: Fraction  # frames a second, as the file states it
    edges: np.ndarray  # in ticks: the start of each frame, and then the end of the last

    @classmethod
    def of(cls, tick: Fraction, rate: Fraction, edges: Sequence[float] | np.ndarray) -> "Timeline":
        """Return the timeline with these times rounded, and moved on where two would share a tick."""
        numbers = np.arange(len(edges))
        return cls(tick, rate, np.maximum.accumulate(np.rint(edges).astype(np.int64) - numbers) + numbers)

    @property
    def count(self) -> int:
        return len(self.edges) - 1

    @property
    def milliseconds(self) -> list[float]:
        """The duration of each frame."""
        return (np.diff(self.edges) * float(1000 * self.tick)).tolist()

    def time(self, edge: int) -> Fraction:
        """Return the second at which a frame starts. That of -1 is the clip's end."""
        return int(self.edges[edge]) * self.tick

    def part(self, frames: range) -> "Timeline":
        return replace(self, edges=self.edges[frames.start : frames.stop + 1])

    def counted_from(self, origin: Fraction, tick: Fraction) -> "Timeline":
        return Timeline.of(tick, self.rate, (self.edges - float(origin / self.tick)) * float(self.tick / tick))

    def at_even_rate(self) -> "Timeline":
        """Return the timeline in whole periods of the first rate that moves no frame noticeably."""
        seconds = (self.edges - self.edges[0]) * float(self.tick)
        is_typical = 0.9 < np.median(np.diff(seconds)) * self.rate < 1.1
        rates = (self.rate, *_EVEN_RATES) if is_typical else _EVEN_RATES
        for rate in rates:
            even = Timeline.of(1 / rate, rate, seconds * float(rate))
            moves = even.edges[:-1] / float(rate) - seconds[:-1]
            if np.abs(moves).max() <= _UNNOTICED_SECONDS:
                break
        return replace(even, edges=even.edges + round(self.time(0) * rate))
