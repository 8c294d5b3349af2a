"""One job of a batch, and doing it: the same on a thread here as on a worker of a cluster."""

from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from warpcli.errors import WarpError, holding_notes
from warpcli.io.files import Outputs
from warpcli.io.transforms import TransformSpec
from warpcli.pipeline.batch.sharing import SharedTransforms
from warpcli.pipeline.inputs import open_source
from warpcli.pipeline.plan import check_names, files_behind, plan_warp
from warpcli.pipeline.run import run_plan
from warpcli.pipeline.settings import Settings


@dataclass(frozen=True)
class Recipe:
    """What is done to an input. Many jobs share one."""

    specs: tuple[TransformSpec, ...]
    reference: Path | None
    settings: Settings

    @property
    def paths(self) -> list[Path]:
        return [*(path for spec in self.specs for path in spec.paths), *files_behind([self.reference])]


class Job(NamedTuple):
    input: Path
    output: Path
    recipe: Recipe
    line: int = 0  # of the manifest, if there is one

    def absolute(self) -> "Job":
        here, recipe = Path.cwd(), self.recipe
        specs, reference = (
            tuple(spec.under(here) for spec in recipe.specs),
            recipe.reference and here / recipe.reference,
        )
        return Job(here / self.input, here / self.output, Recipe(specs, reference, recipe.settings), self.line)


class Outcome(NamedTuple):
    status: str  # ok, skipped or failed
    error: str | None = None
    seconds: float = 0.0
    notes: tuple[str, ...] = ()


class Runner:
    """Does jobs, on any number of threads at once."""

    def __init__(self) -> None:
        self.transforms = SharedTransforms()

    def __call__(self, job: Job) -> Outcome:
        start, problem = perf_counter(), None
        with holding_notes() as notes:
            try:
                self._warp(job)
            except WarpError as error:
                problem = str(error)
            except Exception as error:  # whatever one file does to a codec, the others go on
                problem = f"{job.input}: {error!r}"
        return Outcome("failed" if problem else "ok", problem, round(perf_counter() - start, 3), tuple(notes))

    def _warp(self, job: Job) -> None:
        recipe = job.recipe
        check_names([job.output], [job.input, recipe.reference], ())
        transforms = self.transforms.open(recipe.specs, recipe.reference, recipe.settings)
        source = open_source(job.input, transforms.ndim, recipe.settings)
        with Outputs() as outputs:
            run_plan(plan_warp(source, transforms, recipe.settings, job.output, None), outputs)
