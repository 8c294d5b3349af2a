"""Running kernels on torch's own threads. Those spin after each operation, and would crowd out any others."""

import ctypes
import multiprocessing
import os
from collections.abc import Callable

import torch

from warpcli.threads import Team

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)

# A forked process, such as a DataLoader worker, has OpenMP's record of its threads but not the threads, and would hang.
_owner = None if multiprocessing.parent_process() else os.getpid()


def torch_team() -> Team | None:
    """None where torch's threads cannot be used."""
    return _on_openmp if _parallel and _owner == os.getpid() else None


def _on_openmp(work: Callable[[], None], threads: int) -> None:
    assert _parallel
    _parallel(_Task(lambda _: work()), None, threads, 0)
