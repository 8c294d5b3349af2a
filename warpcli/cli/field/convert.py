"""`warp field convert`."""

from typing import Any

import click

from warpcli.cli.field import options


@click.command("convert")
@options.file
@options.to
@options.common
def command(file: str, to: str | None, as_json: bool, **common: Any) -> None:
    """Write a transform as a field in another convention.

    FILE takes the modifiers of -t, as in map.npy,map. Without --to, the output's extension chooses the convention.

    \b
    Examples:
      warp field convert flow.flo --to grid --input photo.png -o grid.npy
      warp field convert 1Warp.nii.gz --to fsl --input moving.nii.gz -o fsl.nii.gz
    """
    from warpcli.commands.field.compose import compose

    options.report(compose([file], to, options.request(**common)), as_json)
