"""`warp field`: the commands that work on a chain itself, and warp no image."""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from warpcli.cli import flags
from warpcli.cli.printing import print_json, print_path
from warpcli.notes import is_quiet
from warpcli.options.conventions import WRITTEN_CONVENTIONS

if TYPE_CHECKING:
    from warpcli.engine.request import Request

_file = click.argument("file", type=click.Path(readable=False))
_to = click.option(
    "--to",
    **flags.completing(WRITTEN_CONVENTIONS),
    help=f"The convention to write: {', '.join(WRITTEN_CONVENTIONS)}.",
)
request_flags = flags.together(
    click.option("-o", "--output", type=flags.FILE, required=True, metavar="FILE", help="The file to write."),
    flags.input,
    flags.reference,
    flags.reading,
)


def request_from(
    transforms: Sequence[str], output: Path, input: Path | None, reference: Path | None, **settings: Any
) -> "Request":
    from warpcli.engine.inputs import parse_specs
    from warpcli.engine.request import Request
    from warpcli.options.settings import Settings

    specs = parse_specs(transforms)
    return Request(specs=specs, output=output, input=input, reference=reference, settings=Settings(**settings))


def report(result: Any, as_json: bool, *lines: str) -> None:
    if as_json:
        print_json(result)
    elif not is_quiet():
        print_path(result.output)
        for line in lines:
            click.echo(line)


@click.group("field")
def command() -> None:
    """Compose, convert, invert, measure and draw dense fields."""


@command.command("compose")
@flags.transforms
@_to
@request_flags
@flags.running
def _compose(transforms: tuple[str, ...], to: str | None, as_json: bool, **arguments: Any) -> None:
    """Collapse a chain of transforms into one field.

    Without --to, the output's extension chooses the convention: itk for NIfTI, flow for .flo, kitti for .png, stmap
    for .exr, and for .npy flow on pictures and voxel on volumes.

    \b
    Example:
      warp field compose -t 1Warp.nii.gz -t 0GenericAffine.mat -o both.nii.gz
    """
    from warpcli.commands.field.compose import compose

    report(compose(request_from(transforms, **arguments), to), as_json)


@command.command("convert")
@_file
@_to
@request_flags
@flags.running
def _convert(file: str, to: str | None, as_json: bool, **arguments: Any) -> None:
    """Write a transform as a field in another convention.

    FILE takes the modifiers of -t, as in map.npy,map. Without --to, the output's extension chooses the convention.

    \b
    Examples:
      warp field convert flow.flo --to grid --input photo.png -o grid.npy
      warp field convert 1Warp.nii.gz --to fsl --input moving.nii.gz -o fsl.nii.gz
    """
    from warpcli.commands.field.compose import compose

    report(compose(request_from([file], **arguments), to), as_json)


@command.command("invert")
@_file
@_to
@request_flags
@flags.running
def _invert(file: str, to: str | None, as_json: bool, **arguments: Any) -> None:
    """Write the field that undoes another.

    Pixels that have no inverse are marked unknown. The result keeps FILE's convention if the output's format can hold
    it. --input and --reference are those of the new field: it lies on the reference, the image that FILE warps.

    \b
    Example:
      warp field invert 1Warp.nii.gz -o 1InverseWarp.nii.gz
    """
    from warpcli.commands.field.invert import invert

    result = invert(request_from([file], **arguments), to)
    lines = [f"No inverse at {result.unknown} of {prod(result.size)} pixels."]
    if result.max_residual is not None:
        lines.append(f"Round-trip error in pixels: {result.max_residual:.2g} at most, {result.mean_residual:.2g} mean.")
    report(result, as_json, *lines)


@command.command("jacobian")
@_file
@click.option("--log", is_flag=True, help="Write the natural logarithm, which is NaN at folds.")
@request_flags
@flags.running
def _jacobian(file: str, log: bool, as_json: bool, **arguments: Any) -> None:
    """Write the Jacobian determinant, and count the folds.

    It is measured in physical space. Above 1, a region of the input is larger than the region of the output that it
    fills. At zero or below, the field folds.

    \b
    Example:
      warp field jacobian 1Warp.nii.gz --log -o log_jacobian.nii.gz
    """
    from warpcli.commands.field.jacobian import jacobian

    result = jacobian(request_from([file], **arguments), log)
    lines = [f"Folded at {result.folded} of {prod(result.size)} pixels; unknown at {result.unknown}."]
    if result.min is not None:
        lines.append(f"Determinant: {result.min:.4g} to {result.max:.4g}.")
    report(result, as_json, *lines)


@command.command("show")
@_file
@request_flags
@flags.threads
@flags.json
@flags.quiet
def _show(file: str, as_json: bool, **arguments: Any) -> None:
    """Draw a field as a PNG: on a colour wheel, and as a warped grid.

    A volume is shown in three planes through its middle. A matrix needs --reference, for its grid.

    \b
    Example:
      warp field show flow.flo -o flow.png
    """
    from warpcli.commands.field.show import show_field

    report(show_field(request_from([file], **arguments)), as_json)
