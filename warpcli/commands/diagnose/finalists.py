"""The leading readings, scored with care at the same points."""

from dataclasses import dataclass, field

import numpy as np

from warpcli.commands.diagnose.judge import Judge, Pair
from warpcli.commands.diagnose.readings import Reading, inverts_at_once
from warpcli.commands.diagnose.search import Search, nearby
from warpcli.commands.scores.information import Score
from warpcli.records import record, replace

_QUICK_POINTS = 3_000
_CAREFUL_POINTS = 60_000
_DRAWN_POINTS = 200_000  # enough to leave many known ones in a sparse field
_FINALISTS = 6
_HARM = 0.04  # the share of its score that a declared transform must lose, for no warp to be advised
_OVER_CHANCE = 2  # how many times its chance score a reading needs, to count as a match


@record
class ScoredReading:
    reading: Reading
    changes: tuple[str, ...]
    result: np.ndarray
    score: Score
    belief: Score  # the score, less the doubt that its changes raise
    overlap: float

    @property
    def preference(self) -> tuple[int, float]:
        """The key by which readings that cannot be told apart are sorted."""
        return len(self.changes), -self.belief.value


@dataclass(eq=False)
class Finalists:
    """The readings found with the images one way round."""

    judge: Judge
    given: Reading
    tried: int
    entries: list[ScoredReading] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.no_warp = self._scored(Reading(), Reading())

    @classmethod
    def find(cls, pair: Pair, start: Reading, given: Reading) -> "Finalists | None":
        """Search around `start`. None if no reading fits the images this way round."""
        plainest = next((reading for reading in nearby(start, pair.files) if not pair.refusal(reading)), None)
        if plainest is None:
            return None
        points = pair.points_to_score(plainest, _DRAWN_POINTS)
        ranking = Search(Judge(pair, points[:, :_QUICK_POINTS]), given).run(start)
        finalists = cls(Judge(pair, points[:, :_CAREFUL_POINTS]), given, len(ranking))
        for reading in ranking[:_FINALISTS]:
            finalists.add(reading)
        if not start.images_swapped:
            finalists.add(given)
        return finalists

    def add(self, reading: Reading, scored_as: Reading | None = None) -> None:
        scored_as = scored_as or reading
        if all(entry.reading != reading for entry in self.entries) and not self.judge.pair.refusal(scored_as):
            self.entries.append(self._scored(reading, scored_as))

    def _scored(self, reading: Reading, scored_as: Reading) -> ScoredReading:
        positions = self.judge.locate(scored_as)
        result = self.judge.result(positions)
        score = self.judge.score(result)
        overlap = self.judge.overlap(positions)
        belief = score.discounted(reading.doubt(self.given, self.judge.pair.files)) if reading.specs else score
        return ScoredReading(reading, reading.changes(self.given), result, score, belief, overlap)

    def leaders(self) -> list[ScoredReading]:
        """Return those that beat doing nothing and chance, and that the top one does not beat, simplest first."""
        top = max(self.entries, key=lambda entry: entry.belief.value).belief
        gaining = (entry for entry in self.entries if entry.belief.beats(self.no_warp.score))
        close = (entry for entry in gaining if not top.beats(entry.belief))
        matches = (entry for entry in close if entry.score.value > _OVER_CHANCE * self.judge.chance(entry.result))
        return sorted(matches, key=lambda entry: entry.preference)

    def fallback(self) -> ScoredReading:
        """Return what to advise if nothing leads: no warp, unless the files declare themselves and do no harm."""
        given = next((entry for entry in self.entries if entry.reading == self.given), None)
        is_declared = all(file.convention for file in self.judge.pair.files)
        return given if given and is_declared and not self.no_warp.score.beats(given.score, _HARM) else self.no_warp


def find_finalists(pair: Pair, given: Reading) -> list[Finalists]:
    """Return those of each way round that the files fit, the given first. A field is resized if it fits neither."""
    plain = given.without_inverted_fields(pair.files)
    dense = not all(map(inverts_at_once, pair.files))  # otherwise the search itself tries each inverse
    for resize in (given.resize_field, True):
        start = replace(plain, resize_field=resize)
        forward = Finalists.find(pair, start, given)
        backward = Finalists.find(pair.swapped(), replace(start, images_swapped=True), given) if dense else None
        if forward or backward:
            break
    wants_inverse = plain != given
    if forward and backward and (wants_inverse or not pair.source.image.grid.matches(pair.reference.image.grid)):
        # Scores on two grids cannot be compared, so the best swapped reading is scored here through its inverse.
        for entry in backward.leaders()[:1]:
            undone = entry.reading.undone()
            forward.add(undone if wants_inverse else entry.reading, scored_as=undone)
        forward.tried += backward.tried
        return [forward]
    return [side for side in (forward, backward) if side]
