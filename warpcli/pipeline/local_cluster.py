"""`--scheduler local`: a Dask cluster on this machine, on loopback only."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from typing import Any

from warpcli.threads import thread_count


@contextmanager
def local_cluster() -> Iterator[str]:
    """Gives the scheduler's address. There is a worker process for each thread that the caller may use."""
    import dask
    import distributed

    # Even with no dashboard, each process serves pages over HTTP, and the scheduler takes the dashboard's port.
    no_pages: dict[str, Any] = {f"distributed.{role}.http.routes": [] for role in ("scheduler", "worker")}
    with (
        dask.config.set(no_pages),
        _hiding_main_script(),
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=thread_count(),
            threads_per_worker=1,
            memory_limit=0,  # Dask would pause or kill a worker that one large job fills
            preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],  # Ctrl-C is for this process
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster.scheduler_address


@contextmanager
def _hiding_main_script() -> Iterator[None]:
    """A spawned process first runs its parent's script, unless that seems to be a package's `__main__`."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
