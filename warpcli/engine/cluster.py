"""Running tasks on a Dask cluster. A task names files on shared storage, so no pixels pass through this process."""

import logging
import os
import pickle
import re
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from time import monotonic, sleep
from typing import Any, TypeVar

from warpcli.engine.local_cluster import local_cluster
from warpcli.errors import WarpError, require
from warpcli.threads import thread_limit

Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 4.0  # for the scheduler to answer, and again for a first worker
RESTART_SECONDS = 60.0  # for a new worker, once a run has lost them all
SURVEY_SECONDS = 1.0  # between looks at which workers there are
TASKS_PER_THREAD = 3  # submitted and not yet returned
_ADDRESS = re.compile(r"tcp://(?P<host>[\w.-]+|\[[0-9a-f:.]+\]):(?P<port>[0-9]{1,5})")


class Cluster:
    """A scheduler's workers, each of which has this version of warp and can see `paths`."""

    def __init__(self, client: Any, address: str, paths: Iterable[Path]) -> None:
        self._client, self._address = client, address
        self._paths = [path.absolute() for path in dict.fromkeys(paths) if os.path.lexists(path)]
        self._workers: dict[str, int] = {}  # the threads of each
        self._surveyed = 0.0
        self._survey(CONNECT_SECONDS)

    @property
    def threads(self) -> int:
        """How many tasks run at once."""
        return sum(self._workers.values())

    def run(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        report: Callable[[Task, Result], None],
        lost: Callable[[Task], Result] | None = None,
    ) -> None:
        """As an `Executor`. Each task gets one thread of a worker, and a dead worker's tasks go to another."""
        from distributed import KilledWorker

        waiting, running = iter(tasks), dict[Any, Task]()
        finished: SimpleQueue[Any] = SimpleQueue()
        try:
            while True:
                if monotonic() - self._surveyed > SURVEY_SECONDS:
                    self._survey(RESTART_SECONDS)
                for task in islice(waiting, max(0, TASKS_PER_THREAD * self.threads - len(running))):
                    with self._talking():
                        future = self._client.submit(pickle.loads, _call(function, task), pure=False)
                    running[future] = task
                    future.add_done_callback(finished.put)
                if not running:
                    return
                try:
                    future = finished.get(timeout=SURVEY_SECONDS)
                except Empty:
                    continue
                if future.status == "error":
                    if not isinstance(error := future.exception(), KilledWorker):
                        raise error
                    if lost is None:
                        raise WarpError(f"{self._address}: workers keep dying on one task. They may need more memory.")
                    task = running.pop(future)
                    report(task, lost(task))
                    continue
                with self._talking():
                    try:
                        result = future.result(timeout=CONNECT_SECONDS)
                    except TimeoutError:  # its worker died holding the result, so it is being run again
                        finished.put(future)
                        continue
                report(running.pop(future), result)
        finally:
            for future in running:
                future.release()

    def _survey(self, patience: float) -> None:
        """Wait for there to be a worker, and check any that are new."""
        deadline = monotonic() + patience
        with self._talking():
            while not (workers := self._client.nthreads()):
                if monotonic() > deadline:
                    raise WarpError(
                        f"{self._address}: the scheduler has had no workers for {patience:g} seconds. "
                        f"Start some with: dask worker {self._address}"
                    )
                sleep(0.1)
            new = [worker for worker in workers if worker not in self._workers]
            probe = _call(_inspect, self._paths)
            answers = self._client.run(pickle.loads, probe, workers=new, on_error="return") if new else {}
        for worker, answer in answers.items():
            _check_worker(worker, answer)
        self._workers, self._surveyed = workers, monotonic()

    @contextmanager
    def _talking(self) -> Iterator[None]:
        from concurrent.futures import CancelledError

        from distributed.client import ClosedClientError

        try:
            yield
        except (OSError, CancelledError, ClosedClientError) as error:
            raise WarpError(f"{self._address}: the scheduler stopped answering. Restart it, and run again.") from error


@contextmanager
def connect(scheduler: str, paths: Iterable[Path]) -> Iterator[Cluster]:
    """Join `tcp://HOST:PORT`, or for `local` start a worker process for each thread that the caller may use.

    Every worker must see those of `paths` that exist here: the inputs, and the folders that outputs go in.
    """
    address = scheduler.strip().lower().rstrip("/")
    remote = _ADDRESS.fullmatch(address)
    if address != "local" and not (remote and 0 < int(remote["port"]) < 2**16):
        raise WarpError(f"{scheduler!r} is not a scheduler. Give local, or tcp://HOST:PORT as `dask scheduler` prints.")
    distributed = require("distributed", "dask", "--scheduler")
    with ExitStack() as stack:
        # Dask logs, with tracebacks, what is reported here in a line.
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        target = address if remote else stack.enter_context(local_cluster())
        try:
            if remote:
                _await_greeting(remote["host"].strip("[]"), int(remote["port"]))
            client = distributed.Client(target, timeout=CONNECT_SECONDS if remote else 60, set_as_default=False)
        except Exception as error:
            raise WarpError(
                f"{address}: no Dask scheduler answers there. Check the address, and that `dask scheduler` is running."
            ) from error
        stack.callback(client.close)
        yield Cluster(client, address, paths)


def _await_greeting(host: str, port: int) -> None:
    """A scheduler speaks first. Dask's client waits for that for ever, as it would at the dashboard's port."""
    deadline = monotonic() + CONNECT_SECONDS
    while True:
        try:
            with socket.create_connection((host, port), CONNECT_SECONDS) as connection:
                connection.recv(1)
            return
        except ConnectionRefusedError:  # it may be starting
            if monotonic() > deadline:
                raise
            sleep(0.1)


def _call(function: Callable[[Task], Any], task: Task) -> bytes:
    """A pickle that loads as `function(task)`. The scheduler sees only bytes, so it does not need warp installed."""

    class Call:
        def __reduce__(self) -> tuple[Any, ...]:
            return _on_one_thread, (function, task)

    return pickle.dumps(Call())


def _on_one_thread(function: Callable[[Task], Result], task: Task) -> Result:
    with thread_limit(1):  # a worker runs a task for each of its threads
        return function(task)


def _inspect(paths: list[Path]) -> tuple[str, list[Path]]:
    """The version of warp on this machine, and which of the paths it lacks."""
    from importlib.metadata import version

    return version("warpcli"), [path for path in paths if not os.path.lexists(path)]


def _check_worker(worker: str, answer: tuple[str, list[Path]] | Exception) -> None:
    if isinstance(answer, OSError):  # it has just gone
        return
    if isinstance(answer, Exception):
        raise WarpError(f"The worker {worker} cannot load warp ({answer}). Install it in the workers' environment.")
    (theirs, missing), (ours, _) = answer, _inspect([])
    if theirs != ours:
        raise WarpError(f"The worker {worker} has warp {theirs}, but this is {ours}. Install the same version on both.")
    if missing:
        raise WarpError(
            f"{missing[0]}: the worker {worker} cannot see it. Use storage that every machine mounts there."
        )
