"""Results on stdout."""

import os
from typing import TYPE_CHECKING, Any

import click

from warpcli.notes import is_quiet, recorded_notes
from warpcli.records import field_values, is_record

if TYPE_CHECKING:
    from warpcli.commands.scores.likeness import Likeness


def print_json(result: Any) -> None:
    """Print a record, a dataclass or a dictionary as one line of JSON, with the notes so far unless it has its own."""
    import json

    plain = result if isinstance(result, dict | list | tuple) else _plain(result)
    if isinstance(plain, dict) and "notes" not in plain:
        plain = plain | {"notes": recorded_notes()}
    click.echo(json.dumps(plain, default=_plain))


def _plain(value: Any) -> Any:
    from dataclasses import asdict

    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return field_values(value) if is_record(value) else asdict(value)


def print_path(path: os.PathLike[str]) -> None:
    """Print it as its own bytes, so that a script can use any name."""
    click.echo(os.fsencode(path))


def print_written(result: Any, as_json: bool, *lines: str) -> None:
    """Print a result as JSON, or else the name of its output and these lines."""
    if as_json:
        print_json(result)
    elif not is_quiet():
        print_path(result.output)
        for line in lines:
            click.echo(line)


def scores_text(found: "Likeness") -> str:
    """Return the scores as sentences."""
    figures = {
        "Mean error": _number(found.mean_error),
        "PSNR in dB": "infinite" if found.mean_error == 0 else _number(found.psnr),
        "Correlation": _number(found.correlation),
        "Mutual information": _number(found.mutual_information),
        **({} if found.dice is None else {"Dice": _number(found.dice)}),
        "Pixels compared": found.pixels,
    }
    return " ".join(f"{name}: {figure}." for name, figure in figures.items())


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:.4g}"
