"""A transform that is looked at by itself, by someone who may not have the image that it warps."""

from dataclasses import replace
from pathlib import Path

from warpcli.commands.field.chain import Span
from warpcli.engine.inputs import Transforms
from warpcli.io.transforms import TransformSpec
from warpcli.io.transforms.binding.conventions import NORMALISED_CONVENTIONS
from warpcli.notes import note, quietly


def stated_convention(transforms: Transforms) -> str | None:
    """What the user or the file says of the only transform, or else the usual reading of its format."""
    (spec,), (file,) = transforms.specs, transforms.files
    name = spec.convention or file.convention or transforms.settings.convention or file.default
    return name and name.strip().lower()


def lone_span(transforms: Transforms, input: Path | None, *, place_matters: bool = True) -> Span:
    """Where a convention depends on the input's grid and there is no input, the output's grid stands in for it.

    FSL's millimetres are left-handed in any image, so for those a stand-in changes places but no volumes.
    """
    (spec,), (file,), name = transforms.specs, transforms.files, stated_convention(transforms) or ""
    if input or spec.src or not (name.startswith("fsl") or name in NORMALISED_CONVENTIONS):
        return Span.open(transforms, input)
    stand_in = transforms.reference() or file.image
    if stand_in is None and file.values is not None and name in NORMALISED_CONVENTIONS:
        as_map = replace(file, candidates=("map",))  # which lies on the same grid, and needs no input
        with quietly():
            stand_in = Span.of(
                replace(transforms, specs=(TransformSpec(spec.path, "map"),), files=(as_map,)), None
            ).start
    span = Span.of(transforms, stand_in)
    if place_matters or name in NORMALISED_CONVENTIONS:
        note(f"{file.path}: the image that it warps is taken to lie on the same grid. If not, give it with --input.")
    return span
