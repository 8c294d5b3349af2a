"""Planning a batch, and running it on threads, forks or a cluster."""

import os
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from warpcli.backends.choice import choose_backend
from warpcli.backends.cpu import CPU
from warpcli.commands.batch.checks import NameChecker, nearest_existing
from warpcli.commands.batch.files import are_whole, image_files, is_missing, last_change, transform_files
from warpcli.commands.batch.job import BatchJob, JobRunner, Outcome, may_be_original
from warpcli.commands.batch.patterns import Template
from warpcli.commands.inspection import Inspection
from warpcli.engine.allocator import share_freed_memory
from warpcli.engine.budget import DASK_BYTES
from warpcli.engine.executors import Executor, PerProcess, Threads
from warpcli.engine.forks import CAN_FORK, Forks
from warpcli.engine.names import check_names, files_behind, make_folder
from warpcli.errors import WarpError
from warpcli.io.temporaries import TEMPORARY_PREFIX, remove_leftovers, temporary_for
from warpcli.notes import note, quietly
from warpcli.progress import Progress
from warpcli.records import record
from warpcli.remedies import spelled
from warpcli.threads import MAX_THREADS, thread_count, thread_limit

MAX_NOTES = 10
_JOB_BYTES = 1024  # of memory, for each job in the list
MANY_JOBS = 200
_SMALL_BYTES = 1 << 17
PROBED_JOBS = 200  # whose files each worker must see; a missing mount shows long before that


@record(eq=True, kw_only=True)
class Running:
    """How the jobs are to be run. None of it changes a result."""

    skip_existing: bool = False
    update: bool = False
    at_once: int | None = None
    scheduler: str | None = None
    memory: int | None = None


class _Task(NamedTuple):
    number: int
    job: BatchJob
    skipped: bool  # it is only measured


class Batch:
    """Making one checks the whole plan and writes nothing. `shared` has the files that the flags name for every job."""

    def __init__(
        self,
        jobs: Sequence[BatchJob],
        shared: BatchJob,
        manifest: Path | None,
        inspection: Inspection,
        running: Running,
    ) -> None:
        at_once = running.at_once
        if running.memory is not None and running.scheduler is None:
            if at_once not in (None, 1):
                raise WarpError(f"Under a limit on memory, jobs run one at a time. Leave out {spelled('jobs')}.")
            at_once = 1
        self.jobs = jobs
        self.skipped = bytearray(len(jobs))
        self._shared = shared
        self._inspection = inspection
        self._running = running
        self._at_once = min(at_once or thread_count(), len(jobs), MAX_THREADS)
        # The files of the jobs that are under way, and of one more.
        self._files = (self._at_once + 1) * max(1, *(len(job.transforms) for job in _probed(jobs, range(len(jobs)))))
        self._runner = JobRunner(self._files, running.memory, _JOB_BYTES * len(jobs))
        # Many jobs name the same files.
        self._image_files = lru_cache(image_files)
        self._transform_files = lru_cache(transform_files)
        self._last_change = lru_cache(last_change)
        self._pending = self._plan(manifest)
        self._at_once = max(1, min(self._at_once, len(self._pending)))
        # A file named by a flag is there for every job, so a fault in it is the whole run's. Workers read their own.
        if self._pending and running.scheduler is None:
            self._runner.check(shared)
        if self._pending and (missing := next(filter(is_missing, self._chain_files(shared)), None)):
            raise WarpError(f"{missing}: No such file or directory.")

    def _plan(self, manifest: Path | None) -> Sequence[int]:
        """Check every name and mark the jobs that are skipped. Return the jobs that have work, in the order to do them.

        The jobs of each chain come together, so that it is read once however they were listed.
        """
        report = self._inspection.report
        if report and Template.of(str(report)).names:
            raise WarpError(f"{report}: one report holds all the jobs, so its name takes no placeholder.")
        names = NameChecker(self.jobs, self._runner.files_written, report)
        manifests = [str(manifest)] if manifest and manifest.is_file() else []
        for name in manifests:
            names.check_read(name, "the manifest")
        turns: dict[int, int] = {}  # by a chain's hash
        order = array("q")
        checked: list[str] = []
        for number, job in enumerate(self.jobs):
            inspection = job.inspection(self._inspection)
            inspection.check(job.reference)
            inputs = image_files(job.input)
            for name in inputs:
                names.check_read(name, f"the input of {job.title}" if job.line else f"the input {job.input}")
            chain = self._chain_files(job)
            for name in set(chain).difference(checked):
                names.check_read(name, f"a transform or the reference of {job.title}")
            checked = chain
            self.skipped[number] = self._is_done(job, [*inputs, *chain, *manifests])
            for name in job.lookalikes:
                if not self.skipped[number] and are_whole([name]):
                    raise may_be_original(name, job.input)
            if inspection.measures or not self.skipped[number]:
                order.append(turns.setdefault(hash(job.transforms), len(turns)) * len(self.jobs) + number)
        names.check_folders()
        if report and os.path.isdir(report.parent):  # noqa: PTH112 (Path raises on a long name)
            check_names([report], (), ())
        self._folders = list(map(Path, names.folders))
        return array("q", (place % len(self.jobs) for place in sorted(order)))

    def _chain_files(self, job: BatchJob) -> list[str]:
        """Return the files that a job reads besides its input."""
        files = [*self._image_files(job.reference), *self._image_files(job.within)]
        for text in job.transforms:
            files += self._transform_files(text)
        return files

    def _is_done(self, job: BatchJob, reads: list[str]) -> bool:
        """Return whether the job's outputs are to be kept."""
        if not (self._running.skip_existing or self._running.update):
            return False
        outputs = self._runner.files_written(job)
        if not are_whole(outputs):
            return False
        return self._running.skip_existing or min(map(last_change, outputs)) > max(map(self._last_change, reads))

    def rehearse(self) -> Iterator[tuple[BatchJob, bool]]:
        """Yield each job and whether it is skipped, and note the files that are missing."""
        notes = _Notes()
        for job, skipped in zip(self.jobs, self.skipped, strict=True):
            yield job, bool(skipped)
            if not (skipped or notes.are_full):
                missing = filter(is_missing, (*self._chain_files(job), job.input))
                notes.show([f"{name}: there is no such file, so its jobs would fail." for name in missing])

    def run(self, report: Callable[[BatchJob, Outcome], None], *, printing: bool) -> None:
        """Do the jobs, and `report` each. It may print failures and scores; with `printing`, any job."""
        with ExitStack() as stack:
            stack.callback(self._remove_leftovers)  # once more, after workers that were killed on the way
            executor, folder = self._executor(stack)
            for each in self._folders:
                make_folder(each)
            self._remove_leftovers()
            self._lock_first_folder(stack)
            waiting = bytearray(len(self.jobs))
            for number in self._pending:
                waiting[number] = True
            for number in (number for number in range(len(self.jobs)) if not waiting[number]):
                report(self.jobs[number], Outcome("skipped"))
            progress = stack.enter_context(Progress(len(self._pending), "job"))
            notes = _Notes()

            def finished(task: _Task, outcome: Outcome) -> None:
                if outcome.notes or outcome.error or outcome.findings.comparison or printing:
                    progress.hide()
                notes.show(outcome.notes)
                waiting[task.number] = False
                report(task.job, outcome)
                progress.advance()

            runner = PerProcess(partial(_runner_on_worker, self._files, self._running.memory), self._runner)
            try:
                executor.run(partial(_do, runner, self._inspection, folder), self._tasks(), finished, _lost)
            except WarpError as error:  # the cluster was lost. This is no refusal, as files have been written
                for task in (task for task in self._tasks() if waiting[task.number]):
                    finished(task, Outcome("failed", str(error)))

    def _lock_first_folder(self, stack: ExitStack) -> None:
        """Hold one lock for the temporaries of the jobs that share a plan. Forks hold it too."""
        if len(self._pending) >= MANY_JOBS:
            first = self.jobs[self._pending[0]].output
            with suppress(OSError):  # each job then says what is wrong
                name = stack.enter_context(temporary_for(Path(first), ""))
                self._runner.locked_names[os.path.dirname(first)] = name  # noqa: PTH120

    def _tasks(self) -> Iterator[_Task]:
        return (_Task(number, self.jobs[number], bool(self.skipped[number])) for number in self._pending)

    def _executor(self, stack: ExitStack) -> tuple[Executor, Path]:
        """Return who does the jobs, and the folder that names start from, as workers have another current one."""
        probed = _probed(self.jobs, self._pending)
        if not self._pending or self._running.scheduler is None:
            forks = self._at_once > 1 and len(self._pending) >= MANY_JOBS and all(map(_suits_a_fork, probed))
            return (Forks if forks else Threads)(self._at_once), Path()
        from warpcli.engine.cluster import connect

        paths = [path for job in probed for path in (*job.request().paths, nearest_existing(Path(job.output).parent))]
        with thread_limit(self._at_once):
            cluster = stack.enter_context(connect(self._running.scheduler, paths))
        check = partial(_check_on_worker, self._running.memory, Path.cwd())
        cluster.run(check, [self._shared], lambda task, result: None)
        return cluster, Path.cwd()

    def _remove_leftovers(self) -> None:
        if any(any(folder.glob(f"{TEMPORARY_PREFIX}*")) for folder in self._folders):
            remove_leftovers(file for job in self.jobs for file in files_behind(map(Path, job.outputs)))
            remove_leftovers(files_behind([self._inspection.report]))


class _Notes:
    """Thousands of jobs may each have the same thing to say."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    @property
    def are_full(self) -> bool:
        return len(self._shown) > MAX_NOTES

    def show(self, messages: Sequence[str]) -> None:
        for message in messages:
            if message not in self._shown and not self.are_full:
                note(message if len(self._shown) < MAX_NOTES else "There are more notes, which are not shown.")
                self._shown.add(message)


def _suits_a_fork(job: BatchJob) -> bool:
    """Return whether a job is small and needs no GPU, which a fork cannot use."""
    is_small = os.path.isfile(job.input) and os.path.getsize(job.input) < _SMALL_BYTES  # noqa: PTH113, PTH202
    return CAN_FORK and is_small and choose_backend(job.settings.backend) is CPU


def _probed(jobs: Sequence[BatchJob], numbers: Sequence[int]) -> list[BatchJob]:
    return [jobs[number] for number in numbers[:: 1 + len(numbers) // PROBED_JOBS]]


def _do(runner: PerProcess[JobRunner], inspection: Inspection, folder: Path, task: _Task) -> Outcome:
    """Take a job from decoding to encoding. Codecs and kernels release the GIL, so threads' stages overlap."""
    return runner.get()(task.job, inspection, folder, skipped=task.skipped)


def _lost(task: _Task) -> Outcome:
    return Outcome("failed", f"{task.job.input}: workers kept dying on it. They may need more memory.")


def _runner_on_worker(files: int, memory: int | None) -> JobRunner:
    if memory is not None:
        share_freed_memory()
    return JobRunner(files, memory, DASK_BYTES)


def _check_on_worker(memory: int | None, folder: Path, shared: BatchJob) -> None:
    with quietly():
        _runner_on_worker(0, memory).check(shared, folder)
