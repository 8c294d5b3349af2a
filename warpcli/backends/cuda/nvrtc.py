"""Finds the NVRTC that suits the driver, or says what to install. A driver runs no code from a newer CUDA."""

import ctypes
import sys
from functools import cache
from importlib import import_module, metadata
from types import ModuleType
from typing import Any

from warpcli.errors import WarpError

OLDEST_CUDA, NEWEST_CUDA = 12, 13  # each has an extra


def advice(cuda: int) -> str:
    return f"Install it with: pip install '.[cuda{cuda}]' (in the warp source folder)"


def import_bindings(name: str) -> ModuleType:
    try:
        return import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise WarpError(
            "The CUDA backend needs cuda-bindings. Install it with: pip install '.[cuda13]' (in the warp source "
            "folder), or '.[cuda12]' if nvidia-smi shows CUDA 12."
        ) from error


def load_for_driver(driver: int) -> None:
    """For a driver of that major version of CUDA."""
    if driver < OLDEST_CUDA:
        raise WarpError(f"The NVIDIA driver is for CUDA {driver}, but warp needs {OLDEST_CUDA} or later. Update it.")
    if driver == OLDEST_CUDA:
        _prefer_cuda_12()
    wanted = min(driver, NEWEST_CUDA)
    try:
        found, _ = version()
    except RuntimeError as error:  # the bindings load the library on the first call
        raise WarpError(f"The CUDA backend needs NVRTC. {advice(wanted)}") from error
    if found > driver:
        raise WarpError(
            f"The NVIDIA driver is for CUDA {driver}, so it needs NVRTC {wanted}, but NVRTC {found} is the one loaded. "
            f"{advice(wanted)}"
        )


def _prefer_cuda_12() -> None:
    """Of several, the bindings take the newest, unless one is loaded already."""
    for package in metadata.distributions(name="nvidia-cuda-nvrtc-cu12", path=sys.path):
        for file in package.files or ():
            if file.name == "libnvrtc.so.12":
                ctypes.CDLL(str(file.locate()))
                return


@cache
def api() -> Any:
    return import_bindings("nvrtc")


def call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(api(), name)(*arguments)
    if status:
        raise RuntimeError(f"{name} failed with {status.name}")
    return results[0] if len(results) == 1 else tuple(results)


def version() -> tuple[int, int]:
    return call("nvrtcVersion")
