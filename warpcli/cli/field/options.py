"""Options of the commands that work on a chain itself, and warp no image."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from warpcli.cli import flags
from warpcli.cli.printing import print_json, print_path
from warpcli.errors import is_quiet
from warpcli.options import WRITTEN_CONVENTIONS

if TYPE_CHECKING:
    from warpcli.pipeline.span import Request

file = click.argument("file", type=click.Path(readable=False))
to = click.option(
    "--to",
    **flags.completing(WRITTEN_CONVENTIONS),
    help=f"The convention to write: {', '.join(WRITTEN_CONVENTIONS)}.",
)
common = flags.together(
    click.option("-o", "--output", type=flags.FILE, required=True, metavar="FILE", help="The file to write."),
    click.option(
        "-i",
        "--input",
        type=flags.FILE,
        metavar="FILE",
        help="The image that is warped, for conventions that depend on its grid.",
    ),
    flags.reference,
    flags.reading,
    flags.running,
)


def request(output: Path, input: Path | None, reference: Path | None, **settings: Any) -> "Request":
    """From the values of the `common` options, without --json."""
    from warpcli.pipeline.settings import Settings
    from warpcli.pipeline.span import Request

    return Request(output=output, input=input, reference=reference, settings=Settings(**settings))


def report(result: Any, as_json: bool, *lines: str) -> None:
    if as_json:
        print_json(result)
    elif not is_quiet():
        print_path(result.output)
        for line in lines:
            click.echo(line)
