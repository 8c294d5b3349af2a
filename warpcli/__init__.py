"""Warp images and volumes by dense fields. PyTorch operators are in `warpcli.functional`."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from warpcli.errors import WarpError

if TYPE_CHECKING:
    from warpcli.commands.warp import Warped, warp_file
    from warpcli.ops.warp import warp
    from warpcli.ops.warp_matrix import warp_matrix

__all__ = ["WarpError", "Warped", "warp", "warp_file", "warp_matrix"]

# Python started in the source folder finds this copy first, and needs the compiled kernels of the installed one.
__path__ = extend_path(__path__, __name__)

# Imported on first use, so that `warp --help` does not wait for NumPy.
_HOMES = {
    "Warped": "warpcli.commands.warp",
    "warp": "warpcli.ops.warp",
    "warp_file": "warpcli.commands.warp",
    "warp_matrix": "warpcli.ops.warp_matrix",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'warpcli' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]
