"""One job of a batch, and doing it: the same on a thread here as on a worker of a cluster."""

from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from warpcli.backends.choice import choose_backend
from warpcli.commands.batch.sharing import SharedTransforms
from warpcli.engine.inputs import open_source
from warpcli.engine.names import check_names, files_behind
from warpcli.engine.plan import plan_warp
from warpcli.engine.run import run_plan
from warpcli.errors import WarpError
from warpcli.io.files import Outputs
from warpcli.io.transforms import TransformSpec
from warpcli.notes import holding_notes
from warpcli.options.settings import Settings


@dataclass(frozen=True)
class Recipe:
    """What is done to an input. Many jobs share one."""

    specs: tuple[TransformSpec, ...]
    reference: Path | None
    settings: Settings

    @property
    def paths(self) -> list[Path]:
        return [*(path for spec in self.specs for path in spec.paths), *files_behind([self.reference])]

    def under(self, folder: Path) -> "Recipe":
        specs = tuple(spec.under(folder) for spec in self.specs)
        return Recipe(specs, self.reference and folder / self.reference, self.settings)


class Job(NamedTuple):
    input: Path
    output: Path
    recipe: Recipe
    line: int = 0  # of the manifest, if there is one

    def under(self, folder: Path) -> "Job":
        return Job(folder / self.input, folder / self.output, self.recipe.under(folder), self.line)


class Outcome(NamedTuple):
    status: str  # ok, skipped or failed
    error: str | None = None
    seconds: float = 0.0
    notes: tuple[str, ...] = ()


class Runner:
    """Does jobs, on any number of threads at once."""

    def __init__(self) -> None:
        self.transforms = SharedTransforms()

    def check(self, recipe: Recipe) -> None:
        """Raise what would fail every job of this recipe, whatever its input."""
        choose_backend(recipe.settings.backend)
        self.transforms.open(recipe.specs, recipe.reference, recipe.settings).reference()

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
        check_names([job.output], (), ())  # the whole batch has been checked for clashes
        transforms = self.transforms.open(recipe.specs, recipe.reference, recipe.settings)
        source = open_source(job.input, transforms.ndim, recipe.settings)
        plan = plan_warp(source, transforms, recipe.settings, job.output, None)
        with Outputs() as outputs:
            run_plan(plan, outputs)
