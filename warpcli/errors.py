"""How the package tells its user about a problem."""

from importlib import import_module
from types import ModuleType


class WarpError(ValueError):
    """Bad usage or input. The message names the file, the cause and the remedy; the command exits 2."""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise WarpError(
            f"{purpose} needs {module}. Install it with: pip install '.[{extra}]' (in the warp source folder)"
        ) from error
