"""Options of the commands that work on a chain itself, and warp no image."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from warpcli.cli import flags
from warpcli.cli.printing import print_json, print_path
from warpcli.notes import is_quiet
from warpcli.options.conventions import WRITTEN_CONVENTIONS

if TYPE_CHECKING:
    from warpcli.commands.field.chain import FieldRequest

file = click.argument("file", type=click.Path(readable=False))
to = click.option(
    "--to",
    **flags.completing(WRITTEN_CONVENTIONS),
    help=f"The convention to write: {', '.join(WRITTEN_CONVENTIONS)}.",
)
files = flags.together(
    click.option("-o", "--output", type=flags.FILE, required=True, metavar="FILE", help="The file to write."),
    flags.input,
    flags.reference,
    flags.reading,
)
common = flags.together(files, flags.running)


def request(output: Path, input: Path | None, reference: Path | None, **settings: Any) -> "FieldRequest":
    """From the values of the `common` options, without --json."""
    from warpcli.commands.field.chain import FieldRequest
    from warpcli.options.settings import Settings

    return FieldRequest(output=output, input=input, reference=reference, settings=Settings(**settings))


def report(result: Any, as_json: bool, *lines: str) -> None:
    if as_json:
        print_json(result)
    elif not is_quiet():
        print_path(result.output)
        for line in lines:
            click.echo(line)
