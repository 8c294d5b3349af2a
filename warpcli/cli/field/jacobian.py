"""`warp field jacobian`."""

from math import prod
from typing import Any

import click

from warpcli.cli.field import options


@click.command("jacobian")
@options.file
@click.option("--log", is_flag=True, help="Write the natural logarithm, which is NaN at folds.")
@options.common
def command(file: str, log: bool, as_json: bool, **common: Any) -> None:
    """Write the Jacobian determinant, and count the folds.

    It is measured in physical space. Above 1, a region of the input is larger than the region of the output that it
    fills. At zero or below, the field folds.

    \b
    Example:
      warp field jacobian 1Warp.nii.gz --log -o log_jacobian.nii.gz
    """
    from warpcli.commands.field.jacobian import jacobian

    result = jacobian(file, log, options.request(**common))
    lines = [f"Folded at {result.folded} of {prod(result.size)} pixels; unknown at {result.unknown}."]
    if result.min is not None:
        lines.append(f"Determinant: {result.min:.4g} to {result.max:.4g}.")
    options.report(result, as_json, *lines)
