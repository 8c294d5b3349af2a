"""Notes on a job that looks like a mistake."""

from warpcli.engine.labels import looks_like_labels
from warpcli.engine.plan import Plan
from warpcli.geometry.grid import Pixels
from warpcli.notes import note


def hint_at_labels(plan: Plan, frame: Pixels) -> None:
    if not plan.sampling.interpolator.copies and looks_like_labels(frame):
        note(
            f"{plan.source.path}: this looks like a label map, and {plan.sampling.mode} interpolation blends labels. "
            "To keep them, use --mode label or --mode nearest."
        )
