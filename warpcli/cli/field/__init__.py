"""`warp field`. Each subcommand is a module here with a click command named `command`."""

from importlib import import_module

import click

SUBCOMMANDS = ("compose", "convert", "invert", "jacobian", "show")


@click.group("field")
def command() -> None:
    """Compose, convert, invert, measure and draw dense fields."""


for name in SUBCOMMANDS:
    command.add_command(import_module(f"{__name__}.{name}").command)
