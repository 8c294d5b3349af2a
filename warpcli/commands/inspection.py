"""What is drawn and measured of a job besides its result: the same for a single warp and for each job of a batch."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from warpcli.caching import Cache
from warpcli.engine.plan import Plan
from warpcli.errors import WarpError
from warpcli.io.files import Outputs, memory_limit, suffix
from warpcli.io.images import open_image
from warpcli.io.images.image import Image
from warpcli.notes import note
from warpcli.records import record, replace
from warpcli.remedies import Remedy

if TYPE_CHECKING:
    from warpcli.commands.scores.likeness import Likeness

REPORT_SUFFIXES = (".csv", ".html", ".htm")
_HELD_SHARE = 32  # a frame is kept from one pass to the next if memory has room for this many


class Findings(NamedTuple):
    comparison: "Likeness | None" = None
    outside_share: float | None = None  # of the first frame's pixels, for a report
    folded_share: float | None = None
    pictures: tuple[bytes, ...] = ()  # JPEGs of the result, and of the reference if there is one


@record(eq=True, kw_only=True)
class Inspection:
    preview: Path | None = None
    compare: bool = False
    within: Path | None = None
    report: Path | None = None

    def __post_init__(self) -> None:
        if self.report and suffix(self.report) not in REPORT_SUFFIXES:
            raise WarpError(f"{self.report}: a report's name must end in .csv or .html.")

    @property
    def measures(self) -> bool:
        return bool(self.compare or self.within or self.report)

    @property
    def is_wanted(self) -> bool:
        return bool(self.preview or self.measures)

    def check(self, reference: object) -> None:
        """Refuse to compare a job that has no reference."""
        if (self.compare or self.within) and not reference:
            raise WarpError("There is no image to compare the result with.", remedies=[Remedy("reference", "name one")])

    def run(
        self, plan: Plan, outputs: Outputs, memory: int | None, references: Cache[Image] | None = None
    ) -> tuple[Plan, Findings]:
        """Draw and measure. Return the plan with its input kept decoded, if that fits, and what was found.

        `references` keeps a reference decoded for the jobs that follow.
        """
        if not self.is_wanted:
            return plan, Findings()
        reference = opened = plan.transforms.reference(plan.source)
        if memory is None:
            plan = replace(plan, source=_held(plan.source))
            if opened:
                reference = references.get(opened, lambda: _held(opened)) if references else _held(opened)
        if self.preview:
            from warpcli.commands.preview import write_preview

            write_preview(plan, self.preview, outputs, memory)
        comparison = self._compare(plan, reference, memory) if reference and self.measures else None
        if not self.report:
            return plan, Findings(comparison)
        from warpcli.commands.report.survey import survey

        return plan, Findings(comparison, *survey(plan, reference, memory, draws=suffix(self.report) != ".csv"))

    def _compare(self, plan: Plan, reference: Image, memory: int | None) -> "Likeness | None":
        from warpcli.commands.scores.likeness import check_comparable, measure_likeness

        if not (self.compare or self.within):
            try:
                check_comparable(plan.result, reference)
            except WarpError as error:  # it may be there only to give the grid
                note(f"{error} The report has no scores against it.")
                return None
        within = None
        if self.within:
            within = open_image(self.within, header_form=plan.settings.header_form, ndim=plan.result.grid.ndim)
        return measure_likeness(plan, reference, within, memory)


def _held(image: Image) -> Image:
    """Return an image that decodes its frame only once, if it has just one and that is small."""
    if image.frame_count > 1 or image.frame_bytes > memory_limit() // _HELD_SHARE:
        return image
    frame = cache(lambda: next(image.frames()))
    return replace(image, frames=lambda: iter([frame()]))
