"""Which workers of a Dask cluster can be given work: those that answer, have this version of warp and see its files."""

import os
import pickle
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import cache, partial
from pathlib import Path
from time import monotonic, sleep
from typing import Any, TypeVar

from warpcli.errors import WarpError
from warpcli.notes import note

Result = TypeVar("Result")

SILENT_SECONDS = 12.0  # without a word from the scheduler or a worker, after which it counts as frozen
RESTART_SECONDS = 60.0  # for a new worker, once a run has lost them all
_POLL_SECONDS = 0.05


class Workers:
    def __init__(self, client: Any, address: str, paths: Iterable[Path]) -> None:
        self.threads: dict[str, int] = {}  # of each worker that can be used
        self.frozen: set[str] = set()
        self.all_usable = True
        self._client = client
        self._address = address
        self._paths = [path.absolute() for path in dict.fromkeys(paths) if os.path.lexists(path)]
        self._probes: dict[str, Future[Any]] = {}
        self._heard: dict[str, tuple[float, float]] = {}  # the latest heartbeat, and when that was new here

    def wait_for_first(self, patience: float) -> None:
        """Wait for one worker, and a little for the others, so that a fault in one shows before any work starts."""
        self.survey(patience)
        deadline = monotonic() + patience
        while not self.all_usable and monotonic() < deadline:
            sleep(_POLL_SECONDS)
            self.survey(patience)

    def survey(self, patience: float | None = None) -> None:
        """Look again, and wait until there is a worker to use."""
        start = monotonic()
        is_first = patience is not None
        patience = RESTART_SECONDS if patience is None else patience
        has_noted = is_first
        while True:
            listed = self._look()
            waited = monotonic() - start
            if self.threads:
                return
            if listed and (self.frozen >= listed or waited > 2 * SILENT_SECONDS):
                raise WarpError(f"{self._address}: no worker answers. Restart them, and run again.")
            if not listed and waited > patience:
                advice = "Run again." if self._address == "local" else f"Start some with: dask worker {self._address}"
                raise WarpError(f"{self._address}: the scheduler has had no workers for {patience:g} seconds. {advice}")
            if not listed and not has_noted:
                note(f"{self._address}: there are no workers left. Waiting {patience:g} seconds for another.")
                has_noted = True
            sleep(_POLL_SECONDS)

    def _look(self) -> set[str]:
        listed = answer_of(partial(self._client.scheduler_info, n_workers=-1))["workers"]
        if self._client.status != "running":  # then that is only what it last heard
            raise ConnectionError
        frozen = {worker for worker, facts in listed.items() if self._is_silent(worker, facts["last_seen"])}
        for worker in frozen - self.frozen:
            note(f"The worker {worker} has stopped answering, and gets no more work.")
        self.frozen = frozen
        usable = [worker for worker in listed if self._has_passed(worker) and worker not in frozen]
        self.threads = {worker: listed[worker]["nthreads"] for worker in usable}
        self.all_usable = len(usable) == len(listed)
        return set(listed)

    def _is_silent(self, worker: str, heartbeat: float) -> bool:
        """The scheduler's clock may differ from this one, so only a change of its time counts."""
        if worker not in self._heard or self._heard[worker][0] != heartbeat:
            self._heard[worker] = heartbeat, monotonic()
        return monotonic() - self._heard[worker][1] > SILENT_SECONDS

    def _has_passed(self, worker: str) -> bool:
        if worker not in self._probes:
            probe = pickled_call(_inspect, self._paths)
            run = partial(self._client.run, pickle.loads, probe, workers=[worker], on_error="return")
            self._probes[worker] = _in_background(run)
        if not self._probes[worker].done():
            return False
        answer = self._probes[worker].result()[worker]
        if isinstance(answer, OSError):  # it has just gone, or is not listening yet
            del self._probes[worker]
            return False
        _check_worker(worker, answer)
        return True


def answer_of(question: Callable[[], Result]) -> Result:
    """Dask's client would wait for a frozen scheduler for ever. This raises TimeoutError."""
    return _in_background(question).result(SILENT_SECONDS)


def _in_background(call: Callable[[], Result]) -> Future[Result]:
    """Run it on a thread that Python does not wait for as it exits."""
    future = Future[Result]()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def pickled_call(function: Callable[..., Any], *arguments: Any) -> bytes:
    """A pickle that loads as the call's result. The scheduler sees only bytes, so it does not need warp installed."""

    class Call:
        def __reduce__(self) -> tuple[Any, ...]:
            return function, arguments

    return pickle.dumps(Call())


def _inspect(paths: list[Path]) -> tuple[str, list[Path]]:
    """The version of warp on this machine, and which of the paths it lacks."""
    return _version(), [path for path in paths if not os.path.lexists(path)]


@cache
def _version() -> str:
    from importlib.metadata import version

    return version("warpcli")


def _check_worker(worker: str, answer: tuple[str, list[Path]] | Exception) -> None:
    if isinstance(answer, Exception):
        raise WarpError(f"The worker {worker} cannot load warp ({answer}). Install it in the workers' environment.")
    theirs, missing = answer
    if theirs != _version():
        raise WarpError(
            f"The worker {worker} has warp {theirs}, but this is {_version()}. Install the same version on both."
        )
    if missing:
        raise WarpError(
            f"{missing[0]}: the worker {worker} cannot see it. Use storage that every machine mounts there."
        )
