"""How the package tells its user about a problem."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType

_quiet = ContextVar("quiet", default=False)
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


class WarpError(ValueError):
    """Bad usage or input. The message names the file, the cause and the remedy; the command exits 2."""


def note(message: str) -> None:
    """Tell the user something that does not stop the job, through the `warpcli` logger (stderr by default)."""
    import logging

    if (held := _held.get()) is not None:
        held.append(message)
    elif not is_quiet():
        logging.getLogger("warpcli").warning(message)


def is_quiet() -> bool:
    return _quiet.get()


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Within this block, show no notes and no progress."""
    token = _quiet.set(quiet or is_quiet())
    try:
        yield
    finally:
        _quiet.reset(token)


@contextmanager
def holding_notes() -> Iterator[list[str]]:
    """Within this block, show no progress and gather notes in a list, for whoever has the terminal to show."""
    token = _held.set(notes := list[str]())
    try:
        with quietly():
            yield notes
    finally:
        _held.reset(token)


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise WarpError(
            f"{purpose} needs {module}. Install it with: pip install '.[{extra}]' (in the warp source folder)"
        ) from error
