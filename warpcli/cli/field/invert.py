"""`warp field invert`."""

from math import prod
from typing import Any

import click

from warpcli.cli.field import options


@click.command("invert")
@options.file
@options.to
@options.common
def command(file: str, to: str | None, as_json: bool, **common: Any) -> None:
    """Write the field that undoes another.

    Pixels that have no inverse are marked unknown. The result keeps FILE's convention if the output's format can hold
    it. --input and --reference are those of the new field: it lies on the reference, the image that FILE warps.

    \b
    Example:
      warp field invert 1Warp.nii.gz -o 1InverseWarp.nii.gz
    """
    from warpcli.commands.field.invert import invert

    result = invert(file, to, options.request(**common))
    lines = [f"No inverse at {result.unknown} of {prod(result.size)} pixels."]
    if result.max_residual is not None:
        lines.append(f"Round-trip error in pixels: {result.max_residual:.2g} at most, {result.mean_residual:.2g} mean.")
    options.report(result, as_json, *lines)
