"""Telling the user something that does not stop the job."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from warpcli.remedies import Remedy, advised


def _log(message: str) -> None:
    import logging

    logging.getLogger("warpcli").warning(message)


_quiet = ContextVar("quiet", default=False)
_records: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())
_held: ContextVar[list[str] | None] = ContextVar("held", default=None)
_show: ContextVar[Callable[[str], None]] = ContextVar("show", default=_log)


def note(message: str, *, remedies: Iterable[Remedy] = ()) -> None:
    """Tell a fact about a right result. It goes to the `warpcli` logger, which writes to stderr by default."""
    message = advised(message, remedies)
    for record in _records.get():
        record.append(message)
    if (held := _held.get()) is not None:
        held.append(message)
    elif not is_quiet():
        _show.get()(message)


@contextmanager
def showing_notes_by(show: Callable[[str], None]) -> Iterator[None]:
    """Hand this block's notes to a function, and not to the logger."""
    token = _show.set(show)
    try:
        yield
    finally:
        _show.reset(token)


def is_quiet() -> bool:
    return _quiet.get()


@contextmanager
def quietly(quiet: bool = True) -> Iterator[None]:
    """Show no notes and no progress within this block, and add no notes to a recording that began before it."""
    token = _quiet.set(quiet or is_quiet())
    records = _records.set(() if quiet else _records.get())
    try:
        yield
    finally:
        _records.reset(records)
        _quiet.reset(token)


@contextmanager
def recording_notes() -> Iterator[list[str]]:
    """Gather this block's notes in a list, for a report. They are shown too, unless the caller is quiet."""
    notes: list[str] = []
    token = _records.set((*_records.get(), notes))
    try:
        yield notes
    finally:
        _records.reset(token)


def recorded_notes() -> list[str]:
    """Return the notes of the recording under way."""
    records = _records.get()
    return list(records[-1]) if records else []


@contextmanager
def holding_notes() -> Iterator[list[str]]:
    """Show no progress and gather this block's notes in a list, for whoever has the terminal to show."""
    token = _held.set(notes := list[str]())
    try:
        with quietly():
            yield notes
    finally:
        _held.reset(token)
