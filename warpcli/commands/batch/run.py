"""Running a checked batch, on threads or on a cluster."""

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from threading import Event

from warpcli.commands.batch.checks import check_jobs, nearest_existing
from warpcli.commands.batch.job import Job, Outcome, Recipe, Runner
from warpcli.engine.cluster import Cluster, connect
from warpcli.engine.names import files_behind
from warpcli.errors import WarpError
from warpcli.io.stores import is_store
from warpcli.io.temporaries import remove_leftovers
from warpcli.notes import note, quietly
from warpcli.progress import Progress
from warpcli.threads import MAX_THREADS, interrupted_by, thread_count, thread_limit

MAX_NOTES = 10
PROBED_JOBS = 200  # whose files each worker must see; a missing mount shows long before that


class Batch:
    """Making one validates the whole plan and writes nothing. `defaults` is what the flags say."""

    def __init__(
        self, jobs: list[Job], defaults: Recipe, manifest: Path | None, *, skip_existing: bool, scheduler: str | None
    ) -> None:
        check_jobs(jobs, manifest)
        self.jobs, self._defaults, self._scheduler, self._runner = jobs, defaults, scheduler, Runner()
        self.skipped = {job.output for job in jobs if skip_existing and _is_finished(job)}
        self._pending = _grouped([job for job in jobs if job.output not in self.skipped])
        # A file named by a flag is there for every job, so a fault in it is the whole run's. Workers read their own.
        if self._pending and scheduler is None:
            self._runner.check(defaults)
        elif self._pending and (missing := _missing(defaults.paths)):
            raise WarpError(f"{missing[0]}: No such file or directory.")

    def note_missing_files(self) -> None:
        paths = (path for job in self._pending for path in (job.input, *job.recipe.paths))
        _Notes().show([f"{path}: there is no such file, so its jobs would fail." for path in _missing(paths)])

    def run(self, at_once: int | None, report: Callable[[Job, Outcome], None], *, printing: bool) -> None:
        """Do the jobs, calling `report` as each ends. It may print failures; with `printing`, every job."""
        with ExitStack() as stack:
            stack.callback(self._remove_leftovers)  # once more, after workers that were killed on the way
            if self._pending and self._scheduler is not None:
                with thread_limit(min(at_once or thread_count(), len(self._pending))):
                    cluster = stack.enter_context(connect(self._scheduler, _shared_paths(self._pending)))
                outcomes = _on_cluster(cluster, self._pending, self._defaults)
            else:
                outcomes = _on_threads(self._runner, self._pending, at_once or thread_count())
            stack.enter_context(closing(outcomes))
            self._make_folders()
            self._remove_leftovers()
            for job in self.jobs:
                if job.output in self.skipped:
                    report(job, Outcome("skipped"))
            progress, notes = stack.enter_context(Progress(len(self._pending), "job")), _Notes()
            for job, outcome in outcomes:
                if outcome.notes or outcome.error or printing:
                    progress.hide()
                notes.show(outcome.notes)
                report(job, outcome)
                progress.advance()

    def _make_folders(self) -> None:
        for folder in dict.fromkeys(job.output.parent for job in self._pending):
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise WarpError(f"{folder}: this folder cannot be made ({error.strerror}).") from error

    def _remove_leftovers(self) -> None:
        remove_leftovers(files_behind(job.output for job in self.jobs))


class _Notes:
    """Thousands of jobs may each have the same thing to say."""

    def __init__(self) -> None:
        self._shown: set[str] = set()

    def show(self, messages: Sequence[str]) -> None:
        for message in messages:
            if message not in self._shown and len(self._shown) <= MAX_NOTES:
                note(message if len(self._shown) < MAX_NOTES else "There are more notes, which are not shown.")
                self._shown.add(message)


def _missing(paths: Iterable[Path]) -> list[Path]:
    return [path for path in dict.fromkeys(paths) if not os.path.lexists(path)]


def _is_finished(job: Job) -> bool:
    """An output gets its name only once it is whole. An empty file is some other program's failure."""
    paths = files_behind([job.output])
    return all(path.stat().st_size if os.path.isfile(path) else is_store(path) for path in paths)  # noqa: PTH113


def _grouped(jobs: list[Job]) -> list[Job]:
    """With the jobs of each chain together, so that it is read once however the rows are ordered."""
    turns: dict[object, int] = {}
    return sorted(jobs, key=lambda job: turns.setdefault(job.recipe.specs, len(turns)))


def _on_threads(runner: Runner, jobs: list[Job], at_once: int) -> Generator[tuple[Job, Outcome], None, None]:
    """Each thread takes a job from decoding to encoding. Codecs and kernels release the GIL, so the stages overlap."""
    workers = max(1, min(at_once, len(jobs), MAX_THREADS))
    threads_each, stop = max(1, thread_count() // workers), Event()

    def work(job: Job, _reserved: object) -> tuple[Job, Outcome]:
        with thread_limit(threads_each), interrupted_by(stop):
            return job, runner(job)

    pool = ThreadPoolExecutor(workers, "warp-job")
    waiting = (pool.submit(work, job, runner.transforms.reserve(job.recipe.specs, job.recipe.settings)) for job in jobs)
    running: set[Future[tuple[Job, Outcome]]] = set()
    try:
        while running := running | set(islice(waiting, 2 * workers - len(running))):
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _on_cluster(cluster: Cluster, jobs: list[Job], defaults: Recipe) -> Generator[tuple[Job, Outcome], None, None]:
    """A worker checks `defaults` at once. The jobs start when the first outcome is asked for."""

    def lost(task: tuple[int, Job]) -> tuple[int, Outcome]:
        return task[0], Outcome("failed", f"{task[1].input}: workers kept dying on it. They may need more memory.")

    here = Path.cwd()
    list(cluster.run(_check_on_worker, [defaults.under(here)]))
    outcomes = cluster.run(partial(_on_worker, os.urandom(8)), enumerate(job.under(here) for job in jobs), lost)
    return ((jobs[index], outcome) for index, outcome in outcomes)


def _check_on_worker(defaults: Recipe) -> None:
    with quietly():
        Runner().check(defaults)


def _on_worker(run: bytes, task: tuple[int, Job]) -> tuple[int, Outcome]:
    return task[0], _runner_of(run)(task[1])


@lru_cache(maxsize=2)
def _runner_of(run: bytes) -> Runner:
    """Workers outlive a run, and the next must not use transforms that have changed on disk since."""
    return Runner()


def _shared_paths(jobs: list[Job]) -> list[Path]:
    sample = jobs[:: -(-len(jobs) // PROBED_JOBS)]
    return [path for job in sample for path in (job.input, *job.recipe.paths, nearest_existing(job.output.parent))]
