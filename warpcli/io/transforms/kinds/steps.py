"""Files that say everything themselves, and so are steps as soon as they are read."""

from dataclasses import dataclass
from typing import Any

from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Chain
from warpcli.io.transforms.binding.placement import Placement
from warpcli.io.transforms.kinds.base import BoundFile, TransformFile


@dataclass(frozen=True, eq=False, kw_only=True)
class ReadySteps(TransformFile):
    steps: Chain  # in RAS
    grid: Grid | None = None  # the output grid that it suggests
    inverse_grid: Grid | None = None  # the same under `,inverse`
    kind = "composite"

    def bind(self, place: Placement) -> BoundFile:
        return BoundFile(self.steps, self.inverse_grid if place.spec.inverse else self.grid)

    def facts(self) -> dict[str, Any]:
        return {"steps": [step.kind for step in self.steps]}
