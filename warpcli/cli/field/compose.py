"""`warp field compose`."""

from typing import Any

import click

from warpcli.cli import flags
from warpcli.cli.field import options


@click.command("compose")
@flags.transforms
@options.to
@options.common
def command(transforms: tuple[str, ...], to: str | None, as_json: bool, **common: Any) -> None:
    """Collapse a chain of transforms into one field.

    Without --to, the output's extension chooses the convention: itk for NIfTI, flow for .flo, kitti for .png, stmap
    for .exr, and for .npy flow on pictures and voxel on volumes.

    \b
    Example:
      warp field compose -t 1Warp.nii.gz -t 0GenericAffine.mat -o both.nii.gz
    """
    from warpcli.commands.field.compose import compose

    options.report(compose(transforms, to, options.request(**common)), as_json)
