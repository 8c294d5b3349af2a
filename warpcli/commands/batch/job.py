"""One job of a batch, and doing it: the same on a thread here as on a worker of a cluster."""

import os
from collections.abc import Hashable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from threading import Lock, local
from time import perf_counter
from typing import Generic, NamedTuple, TypeVar

from warpcli.backends.choice import choose_backend
from warpcli.caching import Cache
from warpcli.commands.batch.files import stands_alone
from warpcli.commands.batch.shared_plan import SharedPlan, can_share
from warpcli.commands.inspection import Findings, Inspection
from warpcli.engine.budget import POSITION_BYTES
from warpcli.engine.inputs import Transforms
from warpcli.engine.names import check_names, files_read
from warpcli.engine.opening import open_transforms
from warpcli.engine.plan import plan_warp
from warpcli.engine.request import Request
from warpcli.engine.run import Resources, run_plan
from warpcli.errors import WarpError
from warpcli.io.files import Outputs
from warpcli.io.images import output_files
from warpcli.io.images.image import Image
from warpcli.io.images.numbering import output_numbers, output_sequence
from warpcli.io.sequences import Sequence
from warpcli.io.stamps import Stamps
from warpcli.io.transforms.recognise import open_transform
from warpcli.notes import holding_notes, quietly
from warpcli.ops.chains.cache import PositionCache
from warpcli.options.settings import Settings
from warpcli.records import replace
from warpcli.threads import parallel_map
from warpcli.transforms.content import TransformFile
from warpcli.transforms.spec import TransformSpec

Content = TypeVar("Content")

_DECODED_REFERENCES = 2


class BatchJob(NamedTuple):
    """Its names are text, which takes a fraction of the memory of paths."""

    input: str
    output: str
    settings: Settings
    transforms: tuple[str, ...] = ()
    reference: str | None = None
    within: str | None = None
    mask: str | None = None
    preview: str | None = None
    line: int = 0  # of the manifest, if there is one
    # Outputs that lie beside the input and match its pattern. Nothing tells them from originals, so they must stay.
    lookalikes: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return f"line {self.line}" if self.line else self.input

    @property
    def outputs(self) -> list[str]:
        return [name for name in (self.output, self.mask, self.preview) if name]

    @property
    def kind(self) -> Hashable:
        """Equal for jobs that differ only in the names of one input and one output. None if a job has more."""
        if self.mask or not (stands_alone(self.input) and stands_alone(self.output)):
            return None
        return self.transforms, self.reference, self.settings, self.output.rpartition(".")[2]

    def request(self, folder: Path = Path()) -> Request:
        """Return the job with its relative names starting from `folder`."""
        return Request(
            specs=tuple(TransformSpec.parse(text, folder) for text in self.transforms),
            input=_under(folder, self.input),
            reference=_under(folder, self.reference),
            output=folder / self.output,
            mask=_under(folder, self.mask),
            settings=self.settings,
        )

    def inspection(self, of_batch: Inspection, folder: Path = Path()) -> Inspection:
        if not (self.preview or self.within):
            return of_batch
        return replace(of_batch, preview=_under(folder, self.preview), within=_under(folder, self.within))


def may_be_original(output: str, input: str) -> WarpError:
    return WarpError(
        f"{output}: the output of {input} would replace it, but it matches the inputs' pattern, and may be another "
        "input. Remove the earlier results that lie beside their inputs, or write to another folder."
    )


def _under(folder: Path, name: str | None) -> Path | None:
    return folder / name if name else None


class Outcome(NamedTuple):
    status: str  # ok, skipped or failed
    error: str | None = None
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    findings: Findings = Findings()


class _Opened(NamedTuple, Generic[Content]):
    content: Content
    stamps: Stamps  # from before it was read


class JobRunner:
    """Does jobs on any number of threads, with what they share: the latest `files` that were read, and positions.

    Under a limit on memory, it does one job at a time and keeps nothing between them.
    """

    def __init__(self, files: int, memory: int | None = None, reserved: int = 0) -> None:
        kept = files if memory is None else 0
        self._files = Cache[_Opened[TransformFile]](kept)
        self._references = Cache[_Opened[dict[int | None, Image]]](kept)
        self._decoded_references = Cache[Image](min(kept, _DECODED_REFERENCES))
        self._resources = Resources(memory=memory, reserved=reserved, cache=PositionCache(POSITION_BYTES))
        self._latest = local()
        self.locked_names: dict[str, Path] = {}  # by folder. A lock for each thumbnail would add a tenth to its time
        self._turn: AbstractContextManager[object] = nullcontext() if memory is None else Lock()

    def check(self, shared: BatchJob, folder: Path = Path()) -> None:
        """Raise what would fail every job with these files, whatever its input."""
        choose_backend(shared.settings.backend)
        self._transforms(shared.request(folder), Stamps()).reference()

    def files_written(self, job: BatchJob) -> list[str]:
        """Return the files that a job writes. For a numbered output, its input is opened to learn the numbers."""
        if all(map(stands_alone, names := job.outputs)):
            return names
        paths = list(map(Path, names))
        if any(map(Sequence.named, paths)):
            with suppress(WarpError), quietly():  # such a job fails, and writes nothing
                source = self._transforms(job.request(), Stamps()).open_input(Path(job.input))
                paths = [name for path in paths for name in _frame_names(source, path)]
        return [str(file) for path in paths for file in output_files(path)]

    def __call__(self, job: BatchJob, inspection: Inspection, folder: Path, *, skipped: bool) -> Outcome:
        """Do a job whose relative names start from `folder`. One that is `skipped` is only measured."""
        start = perf_counter()
        status = "skipped" if skipped else "ok"
        problem = None
        findings = Findings()
        inspection = job.inspection(inspection, folder)
        # A job that is like the one before it on this thread may take its plan.
        earlier, shared = vars(self._latest).pop("pair", (None, None))
        kind = None if inspection.is_wanted else job.kind
        locked_name = self.locked_names.get(os.path.dirname(job.output))  # noqa: PTH120
        with holding_notes() as notes, self._turn:
            try:
                names = folder / job.input, folder / job.output
                if not (shared and kind == earlier and shared.write(*names, locked_name)):
                    shared = None  # its files may now go
                    notes.clear()
                    findings, shared = self._warp(job.request(folder), inspection, skipped)
                    shared = None if notes else shared  # each file must get its own
                if kind:
                    self._latest.pair = kind, shared
            except WarpError as error:
                problem = str(error)
            except Exception as error:  # whatever one file does to a codec, the others go on
                problem = f"{folder / job.input}: {error!r}"
        seconds = round(perf_counter() - start, 3)
        return Outcome("failed" if problem else status, problem, seconds, tuple(notes), findings)

    def _warp(self, request: Request, inspection: Inspection, skipped: bool) -> tuple[Findings, SharedPlan | None]:
        assert request.input
        resources = self._resources
        if skipped:
            inspection = replace(inspection, preview=None)
        else:  # the whole batch has been checked for clashes
            check_names([request.output, request.mask, inspection.preview], (), ())
        chain_stamps = Stamps()
        with Outputs(files_read([request.input, inspection.within])) as outputs:
            transforms = self._transforms(request, chain_stamps)
            outputs.inputs.include(chain_stamps)
            source = transforms.open_input(request.input)
            plan = plan_warp(request, source, transforms)
            plan, findings = inspection.run(plan, outputs, resources.memory, self._decoded_references)
            if not skipped:
                run_plan(plan, outputs, resources)
        shares = resources.memory is None and can_share(plan, source)
        return findings, SharedPlan(plan, source, chain_stamps, resources.cache) if shares else None

    def _transforms(self, request: Request, stamps: Stamps) -> Transforms:
        """Return the job's open files, and add to `stamps` how they were when they were read, for whichever job."""
        memory = self._resources.memory
        if memory is not None:
            stamps.include(Stamps(request.chain_paths))
            return open_transforms(request, memory, self._resources.reserved)
        form = request.settings.header_form

        def read(spec: TransformSpec) -> _Opened[TransformFile]:
            before = Stamps(files_read((), [spec]))
            return _Opened(open_transform(spec, header_form=form), before)

        files = parallel_map(lambda spec: self._files.get((spec, form), partial(read, spec)), request.specs)
        references = self._references.get(
            (request.reference, form, request.settings.axes, request.settings.copies),
            lambda: _Opened({}, Stamps(files_read([request.reference]))),
        )
        for file in files:
            stamps.include(file.stamps)
        stamps.include(references.stamps)
        contents = tuple(file.content for file in files)
        return Transforms(request.specs, contents, request.reference, request.settings, _references=references.content)


def _frame_names(source: Image, output: Path) -> list[Path]:
    sequence = output_sequence(source, output)
    return [sequence.path(number) for number in output_numbers(source)] if sequence else [output]
