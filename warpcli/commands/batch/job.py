"""One job of a batch, and doing it: the same on a thread here as on a worker of a cluster."""

from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from warpcli.backends.choice import choose_backend
from warpcli.caching import Cache
from warpcli.engine.budget import POSITION_BYTES
from warpcli.engine.inputs import Transforms, open_source
from warpcli.engine.names import check_names
from warpcli.engine.plan import plan_warp
from warpcli.engine.request import Request
from warpcli.engine.run import run_plan
from warpcli.errors import WarpError
from warpcli.io.files import Outputs
from warpcli.io.images.image import Image
from warpcli.io.transforms import TransformFile, TransformSpec, open_transform
from warpcli.notes import holding_notes
from warpcli.ops.chains.cache import PositionCache
from warpcli.threads import parallel_map


class Job(NamedTuple):
    request: Request
    line: int = 0  # of the manifest, if there is one

    @property
    def input(self) -> Path:
        assert self.request.input
        return self.request.input

    @property
    def output(self) -> Path:
        return self.request.output


class Outcome(NamedTuple):
    status: str  # ok, skipped or failed
    error: str | None = None
    seconds: float = 0.0
    notes: tuple[str, ...] = ()


class JobRunner:
    """Does jobs on any number of threads, with what they share: the latest `files` that were read, and positions."""

    def __init__(self, files: int) -> None:
        self._files = Cache[TransformFile](files)
        self._references = Cache[dict[int | None, Image]](files)
        self._positions = PositionCache(POSITION_BYTES)

    def check(self, request: Request) -> None:
        """Raise what would fail every job with this chain and reference, whatever its input."""
        choose_backend(request.settings.backend)
        self._transforms(request).reference()

    def __call__(self, request: Request) -> Outcome:
        start = perf_counter()
        problem = None
        with holding_notes() as notes:
            try:
                self._warp(request)
            except WarpError as error:
                problem = str(error)
            except Exception as error:  # whatever one file does to a codec, the others go on
                problem = f"{request.input}: {error!r}"
        return Outcome("failed" if problem else "ok", problem, round(perf_counter() - start, 3), tuple(notes))

    def _warp(self, request: Request) -> None:
        assert request.input
        check_names([request.output], (), ())  # the whole batch has been checked for clashes
        transforms = self._transforms(request)
        plan = plan_warp(request, open_source(request.input, transforms.ndim, request.settings), transforms)
        with Outputs() as outputs:
            run_plan(plan, outputs, cache=self._positions)

    def _transforms(self, request: Request) -> Transforms:
        def read(spec: TransformSpec) -> TransformFile:
            return self._files.get(spec, partial(open_transform, spec, header_form=request.settings.header_form))

        files = tuple(parallel_map(read, request.specs))
        opened = self._references.get(request.reference, dict)
        return Transforms(request.specs, files, request.reference, request.settings, _references=opened)
