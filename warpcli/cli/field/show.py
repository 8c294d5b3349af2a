"""`warp field show`."""

from typing import Any

import click

from warpcli.cli import flags
from warpcli.cli.field import options


@click.command("show")
@options.file
@options.files
@flags.threads
@flags.json
@flags.quiet
def command(file: str, as_json: bool, **common: Any) -> None:
    """Draw a field as a PNG: on a colour wheel, and as a warped grid.

    A volume is shown in three planes through its middle. A matrix needs --reference, for its grid.

    \b
    Example:
      warp field show flow.flo -o flow.png
    """
    from warpcli.commands.field.show import show_field

    options.report(show_field(file, options.request(**common)), as_json)
