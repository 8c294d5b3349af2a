"""Running a checked batch, on threads or on a cluster."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from warpcli.backends.choice import choose_backend
from warpcli.backends.cpu import CPU
from warpcli.commands.batch.checks import check_jobs, nearest_existing
from warpcli.commands.batch.job import Job, JobRunner, Outcome
from warpcli.engine.budget import DASK_BYTES, share_freed_memory
from warpcli.engine.cluster import connect
from warpcli.engine.executors import Executor, PerProcess, Threads
from warpcli.engine.forks import CAN_FORK, Forks
from warpcli.engine.names import files_behind
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.io.stores import is_store
from warpcli.io.temporaries import remove_leftovers
from warpcli.notes import note, quietly
from warpcli.progress import Progress
from warpcli.threads import MAX_THREADS, thread_count, thread_limit

MAX_NOTES = 10
_JOB_BYTES = 2048  # of memory, for each job in the list
MANY_JOBS = 200
_SMALL_BYTES = 1 << 17
PROBED_JOBS = 200  # whose files each worker must see; a missing mount shows long before that


class Batch:
    """Making one validates the whole plan and writes nothing. `defaults` is what the flags say."""

    def __init__(
        self,
        jobs: list[Job],
        defaults: Request,
        manifest: Path | None,
        *,
        skip_existing: bool,
        at_once: int | None,
        scheduler: str | None,
        memory: int | None,
    ) -> None:
        if memory is not None and scheduler is None:
            if at_once not in (None, 1):
                raise WarpError("Under --memory, jobs run one at a time, each on all threads. Leave out --jobs.")
            at_once = 1
        check_jobs(jobs, manifest)
        self.jobs = jobs
        self.skipped = {job.output for job in jobs if skip_existing and _is_finished(job)}
        self._defaults = defaults
        self._scheduler = scheduler
        self._pending = _grouped([job for job in jobs if job.output not in self.skipped])
        self._at_once = min(at_once or thread_count(), len(self._pending), MAX_THREADS)
        # The files of the jobs that are under way, and of one more.
        self._files = (self._at_once + 1) * max([1, *(len(job.request.specs) for job in self._pending)])
        self._memory = memory
        self._runner = JobRunner(self._files, memory, _JOB_BYTES * len(jobs))
        # A file named by a flag is there for every job, so a fault in it is the whole run's. Workers read their own.
        if self._pending and scheduler is None:
            self._runner.check(defaults)
        elif self._pending and (missing := _missing(defaults.paths)):
            raise WarpError(f"{missing[0]}: No such file or directory.")

    def note_missing_files(self) -> None:
        paths = (path for job in self._pending for path in (job.input, *job.request.chain_paths))
        _Notes().show([f"{path}: there is no such file, so its jobs would fail." for path in _missing(paths)])

    def run(self, report: Callable[[Job, Outcome], None], *, printing: bool) -> None:
        """Do the jobs, calling `report` as each ends. It may print failures; with `printing`, every job."""
        with ExitStack() as stack:
            stack.callback(self._remove_leftovers)  # once more, after workers that were killed on the way
            executor, folder = self._executor(stack)
            self._make_folders()
            self._remove_leftovers()
            for job in self.jobs:
                if job.output in self.skipped:
                    report(job, Outcome("skipped"))
            progress = stack.enter_context(Progress(len(self._pending), "job"))
            notes = _Notes()

            def finished(job: Job, outcome: Outcome) -> None:
                if outcome.notes or outcome.error or printing:
                    progress.hide()
                notes.show(outcome.notes)
                report(job, outcome)
                progress.advance()

            runner = PerProcess(partial(_runner_on_worker, self._files, self._memory), self._runner)
            executor.run(partial(_do, runner, folder), self._pending, finished, _lost)

    def _executor(self, stack: ExitStack) -> tuple[Executor, Path | None]:
        """Also the folder that names start from, for workers that have another current one."""
        if not self._pending or self._scheduler is None:
            kind = Forks if self._at_once > 1 and _are_many_and_small(self._pending, self._defaults) else Threads
            return kind(max(1, self._at_once)), None
        with thread_limit(self._at_once):
            cluster = stack.enter_context(connect(self._scheduler, _shared_paths(self._pending)))
        cluster.run(
            partial(_check_on_worker, self._memory), [self._defaults.under(Path.cwd())], lambda task, result: None
        )
        return cluster, Path.cwd()

    def _make_folders(self) -> None:
        for folder in dict.fromkeys(path.parent for job in self._pending for path in job.written):
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise WarpError(f"{folder}: this folder cannot be made ({error.strerror}).") from error

    def _remove_leftovers(self) -> None:
        remove_leftovers(files_behind(path for job in self.jobs for path in job.written))


class _Notes:
    """Thousands of jobs may each have the same thing to say."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    def show(self, messages: Sequence[str]) -> None:
        for message in messages:
            if message not in self._shown and len(self._shown) <= MAX_NOTES:
                note(message if len(self._shown) < MAX_NOTES else "There are more notes, which are not shown.")
                self._shown.add(message)


def _are_many_and_small(jobs: list[Job], defaults: Request) -> bool:
    """And can be done by forks, which cannot use a GPU."""
    if not CAN_FORK or len(jobs) < MANY_JOBS or choose_backend(defaults.settings.backend) is not CPU:
        return False
    return all(os.path.isfile(job.input) and job.input.stat().st_size < _SMALL_BYTES for job in _probed(jobs))  # noqa: PTH113


def _probed(jobs: list[Job]) -> list[Job]:
    return jobs[:: -(-len(jobs) // PROBED_JOBS)]


def _missing(paths: Iterable[Path]) -> list[Path]:
    return [path for path in dict.fromkeys(paths) if not os.path.lexists(path)]


def _is_finished(job: Job) -> bool:
    """An output gets its name only once it is whole. An empty file is some other program's failure."""
    paths = files_behind(job.written)
    return all(path.stat().st_size if os.path.isfile(path) else is_store(path) for path in paths)  # noqa: PTH113


def _grouped(jobs: list[Job]) -> list[Job]:
    """With the jobs of each chain together, so that it is read once however the rows are ordered."""
    turns: dict[object, int] = {}
    return sorted(jobs, key=lambda job: turns.setdefault(job.request.specs, len(turns)))


def _do(runner: PerProcess[JobRunner], folder: Path | None, job: Job) -> Outcome:
    """A thread takes a job from decoding to encoding. Codecs and kernels release the GIL, so the stages overlap."""
    return runner.get()(job.request.under(folder) if folder else job.request)


def _lost(job: Job) -> Outcome:
    return Outcome("failed", f"{job.input}: workers kept dying on it. They may need more memory.")


def _runner_on_worker(files: int, memory: int | None) -> JobRunner:
    if memory is not None:
        share_freed_memory()
    return JobRunner(files, memory, DASK_BYTES)


def _check_on_worker(memory: int | None, defaults: Request) -> None:
    with quietly():
        _runner_on_worker(0, memory).check(defaults)


def _shared_paths(jobs: list[Job]) -> list[Path]:
    return [
        path
        for job in _probed(jobs)
        for path in (job.input, *job.request.chain_paths, nearest_existing(job.output.parent))
    ]
