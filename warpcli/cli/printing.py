"""Results on stdout."""

import os
from typing import Any

import click


def print_json(result: Any) -> None:
    """One line of JSON, from a dataclass or from plain values. Paths become strings."""
    import json
    from dataclasses import asdict, is_dataclass

    plain = asdict(result) if is_dataclass(result) and not isinstance(result, type) else result
    click.echo(json.dumps(plain, default=os.fspath))


def print_path(path: os.PathLike[str]) -> None:
    """As its own bytes, so that a script can use any name."""
    click.echo(os.fsencode(path))
