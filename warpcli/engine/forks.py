"""An `Executor` for tasks so small that most of their time is Python's, which threads cannot share."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from typing import Any, TypeVar

from warpcli.errors import WarpError
from warpcli.threads import thread_limit

Task = TypeVar("Task")
Result = TypeVar("Result")

CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive a fork
_TASKS_A_MESSAGE = 16
_inherited: tuple[Callable[[Any], Any], list[Any]]  # in a child: the function and every task


class Forks:
    """Copies of this process, which start with all that it has imported and read. Only results are pickled."""

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def run(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        report: Callable[[Task, Result], None],
        lost: Callable[[Task], Result] | None = None,
    ) -> None:
        tasks = list(tasks)
        pool = ProcessPoolExecutor(self.threads, multiprocessing.get_context("fork"), _start, (function, tasks))
        try:
            results = pool.map(_do, range(len(tasks)), chunksize=_TASKS_A_MESSAGE)
            for task, result in zip(tasks, results, strict=True):
                report(task, result)
        except BrokenExecutor as error:
            raise WarpError("One of the batch's processes was killed. Run again with --skip-existing.") from error
        finally:
            pool.shutdown(cancel_futures=True)


def _start(function: Callable[[Any], Any], tasks: list[Any]) -> None:
    global _inherited
    _inherited = function, tasks
    for number in (signal.SIGINT, signal.SIGHUP):  # these are for the parent, which then hands out no more
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _do(number: int) -> Any:
    function, tasks = _inherited
    with thread_limit(1):
        return function(tasks[number])
