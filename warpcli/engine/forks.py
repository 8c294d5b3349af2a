"""An `Executor` for tasks so small that most of their time is Python's, which threads cannot share."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from multiprocessing.connection import Connection, wait
from multiprocessing.sharedctypes import Synchronized
from time import monotonic
from typing import Any, TypeVar

from warpcli.errors import WarpError
from warpcli.threads import check_interrupt, thread_limit

Task = TypeVar("Task")
Result = TypeVar("Result")

CAN_FORK = sys.platform == "linux"  # macOS's own libraries do not survive a fork
_SECONDS_A_MESSAGE = 0.1  # waking the parent for each result would add a tenth to the time


class Forks:
    """Copies of this process, which start with all that it has imported and read. Only results are pickled.

    The standard pools would pass each task to a child and back through two threads, and cannot stop one under way.
    """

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
        context = multiprocessing.get_context("fork")
        taken = context.Value("q", 0)
        pipes = []
        with ExitStack() as joining, ExitStack() as stopping:
            for _ in range(self.threads):
                pipe, childs_end = context.Pipe(duplex=False)
                pipes.append(joining.enter_context(pipe))
                child = context.Process(target=_serve, args=(function, tasks, taken, childs_end))
                with childs_end:
                    child.start()
                stopping.callback(child.terminate)
                joining.callback(child.join)
            for number, result in _received(pipes):
                report(tasks[number], result)
            stopping.pop_all()


def _received(pipes: list[Any]) -> Iterator[tuple[int, Any]]:
    """Each task's number and result. A child sends lists of those, and None when it has finished."""
    while pipes:
        check_interrupt()
        ready: list[Any] = wait(pipes)
        for pipe in ready:
            try:
                message = pipe.recv()
            except (EOFError, OSError) as error:
                raise WarpError("One of the batch's processes was killed. Run again with --skip-existing.") from error
            if message is None:
                pipes.remove(pipe)
            else:
                yield from message


def _serve(function: Callable[[Any], Any], tasks: list[Any], taken: Synchronized, pipe: Connection) -> None:
    """In a child. A terminal's signals are left to the parent, whose SIGTERM then unwinds the task under way."""

    def stop(*_: object) -> None:
        tasks.clear()  # in case the exception is raised where Python drops it, as in a destructor
        sys.exit(1)

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    results = []
    sent = monotonic()
    with thread_limit(1):
        while (number := _take(taken)) < len(tasks):
            results.append((number, function(tasks[number])))
            if monotonic() - sent > _SECONDS_A_MESSAGE:
                pipe.send(results)
                results = []
                sent = monotonic()
    if tasks:
        pipe.send(results)
        pipe.send(None)


def _take(taken: Synchronized) -> int:
    """The number of the next task that no child has."""
    with taken.get_lock():
        taken.value += 1
        return taken.value - 1


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
