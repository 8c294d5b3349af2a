"""Who does the tasks of a run, be they tiles or the jobs of a batch: threads, forks or the workers of a cluster."""

import os
import threading
from collections.abc import Callable, Iterable
from typing import Any, Generic, Protocol, TypeVar

from warpcli.caching import Cache
from warpcli.threads import check_interrupt, interrupted_by, parallel_map, thread_count, thread_limit

Task = TypeVar("Task")
Result = TypeVar("Result")
State = TypeVar("State")

_END = object()


class Executor(Protocol):
    """A cluster pickles its tasks. They must then hold absolute paths, and be safe to run twice."""

    @property
    def threads(self) -> int:
        """How many tasks run at once."""

    def run(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        report: Callable[[Task, Result], None],
        lost: Callable[[Task], Result] | None = None,
    ) -> None:
        """Call `report` with each task and its result, one call at a time, in the order that they finish.

        What a task raises is raised here. For a task that workers keep dying with, the result is `lost(task)`, or an
        error if there is no `lost`.
        """


class Threads:
    """Runs `threads` tasks at once, and shares `cores` out among them: by default, all that the caller may use."""

    def __init__(self, threads: int, cores: int | None = None) -> None:
        self.threads = threads
        self._cores = cores or thread_count()

    def run(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        report: Callable[[Task, Result], None],
        lost: Callable[[Task], Result] | None = None,
    ) -> None:
        if self.threads == 1:  # as for each of many small frames, where the rest would take longer than the task
            with thread_limit(self._cores):
                for task in tasks:
                    check_interrupt()
                    report(task, function(task))
            return check_interrupt()
        waiting = iter(tasks)
        turn = threading.Lock()
        stop = threading.Event()
        at_work = [threading.Lock() for _ in range(self.threads)]
        caller = threading.get_ident()
        errors: list[BaseException] = []

        def next_task() -> Any:
            check_interrupt()
            with turn:
                return next(waiting, _END)

        def work(own: threading.Lock) -> None:
            try:
                with own, thread_limit(max(1, self._cores // self.threads)), interrupted_by(stop):
                    while (task := next_task()) is not _END:
                        result = function(task)
                        with turn:
                            report(task, result)
                if threading.get_ident() == caller:
                    _wait_for(at_work)
            except BaseException as error:
                errors.append(error)
                stop.set()

        with thread_limit(self.threads):
            parallel_map(work, at_work)
        if errors:
            raise errors[0]


def _wait_for(locks: list[threading.Lock]) -> None:
    """Unlike the pool's own wait, this one ends on Ctrl-C, so the tasks that are under way can be told to stop."""
    for lock in locks:
        with lock:
            pass


class PerProcess(Generic[State]):
    """What the tasks of one run share. It is not sent with them: each worker makes its own, once."""

    _on_worker = Cache[Any](1)  # a worker outlives a run, and has memory for one

    def __init__(self, make: Callable[[], State], here: State | None = None) -> None:
        self._make = make
        self._here = here
        self._run = os.urandom(8)  # new each time, as files may have changed under the same names

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_here": None}

    def get(self) -> State:
        return self._on_worker.get(self._run, self._make) if self._here is None else self._here
