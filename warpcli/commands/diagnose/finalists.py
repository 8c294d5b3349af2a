"""The leading readings, scored with care at the same points."""

from dataclasses import dataclass, field, replace

import numpy as np

from warpcli.commands.diagnose.judge import Judge, Pair
from warpcli.commands.diagnose.measure import Score
from warpcli.commands.diagnose.readings import Reading
from warpcli.commands.diagnose.search import Search, nearby

_QUICK_POINTS, _CAREFUL_POINTS = 3_000, 60_000
_DRAWN_POINTS = 200_000  # enough to leave many known ones in a sparse field
_FINALISTS = 6
_OVER_CHANCE = 2  # how many times its chance score a reading needs, to count as a match


@dataclass(frozen=True, eq=False)
class Entry:
    reading: Reading
    changes: tuple[str, ...]
    result: np.ndarray
    score: Score
    overlap: float

    @property
    def preference(self) -> tuple[int, float]:
        """Among readings that cannot be told apart, the least comes first."""
        return len(self.changes), -self.score.value


@dataclass(eq=False)
class Contest:
    judge: Judge
    given: Reading
    tried: int
    entries: list[Entry] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.no_warp = self._entry(Reading(), Reading())

    @classmethod
    def hold(cls, pair: Pair, start: Reading, given: Reading) -> "Contest | None":
        """Search around `start`. None if no reading fits the images this way round."""
        plainest = next((reading for reading in nearby(start, pair.files) if not pair.refusal(reading)), None)
        if plainest is None:
            return None
        points = pair.points_to_score(plainest, _DRAWN_POINTS)
        ranking = Search(Judge(pair, points[:, :_QUICK_POINTS]), given).run(start)
        contest = cls(Judge(pair, points[:, :_CAREFUL_POINTS]), given, len(ranking))
        for reading in ranking[:_FINALISTS] + [given] * (not start.images_swapped):
            contest.enter(reading)
        return contest

    def enter(self, reading: Reading, scored_as: Reading | None = None) -> None:
        scored_as = scored_as or reading
        if all(entry.reading != reading for entry in self.entries) and not self.judge.pair.refusal(scored_as):
            self.entries.append(self._entry(reading, scored_as))

    def _entry(self, reading: Reading, scored_as: Reading) -> Entry:
        result = self.judge.result(positions := self.judge.locate(scored_as))
        score, overlap = self.judge.score(result), self.judge.overlap(positions)
        return Entry(reading, reading.changes(self.given), result, score, overlap)

    def leaders(self) -> list[Entry]:
        """Those that beat doing nothing and chance, and that the top score does not beat. The simplest is first."""
        top = max(self.entries, key=lambda entry: entry.score.value).score
        close = (
            entry for entry in self.entries if entry.score.beats(self.no_warp.score) and not top.beats(entry.score)
        )
        matches = (entry for entry in close if entry.score.value > _OVER_CHANCE * self.judge.chance(entry.result))
        return sorted(matches, key=lambda entry: entry.preference)


def hold_contests(pair: Pair, given: Reading) -> list[Contest]:
    """One for each way round that the files fit, the given way first. A field is resized only if it fits neither."""
    plain = given.without_inverted_fields(pair.files)
    dense = any(file.matrices is None for file in pair.files)  # for matrices alone, swapping is inverting
    for resize in (given.resize_field, True):
        start = replace(plain, resize_field=resize)
        forward = Contest.hold(pair, start, given)
        backward = Contest.hold(pair.swapped(), replace(start, images_swapped=True), given) if dense else None
        if forward or backward:
            break
    wants_inverse = plain != given
    if forward and backward and (wants_inverse or not pair.source.image.grid.matches(pair.reference.image.grid)):
        # Scores on two grids cannot be compared, so the best swapped reading is scored here through its inverse.
        for entry in backward.leaders()[:1]:
            undone = entry.reading.undone()
            forward.enter(undone if wants_inverse else entry.reading, scored_as=undone)
        forward.tried += backward.tried
        return [forward]
    return [contest for contest in (forward, backward) if contest]
