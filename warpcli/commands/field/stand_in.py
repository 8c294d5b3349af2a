"""A transform that is looked at by itself, by someone who may not have the image that it warps."""

from dataclasses import replace
from pathlib import Path

from warpcli.commands.field.chain import PlacedChain
from warpcli.engine.inputs import Transforms
from warpcli.io.images.image import Image
from warpcli.io.transforms import TransformSpec
from warpcli.notes import note, quietly
from warpcli.options.conventions import NORMALISED_CONVENTIONS


def stated_convention(transforms: Transforms) -> str | None:
    """What the user or the file says of the only transform, or else the usual convention of its format."""
    (spec,) = transforms.specs
    (file,) = transforms.files
    name = spec.convention or file.convention or transforms.settings.convention or file.default
    return name and name.strip().lower()


def place_with_stand_in(transforms: Transforms, input: Path | None, *, place_matters: bool = True) -> PlacedChain:
    """Where a convention depends on the input's grid and there is no input, the output's grid stands in for it.

    FSL's millimetres are left-handed in any image, so for those a stand-in changes places but no volumes.
    """
    (spec,) = transforms.specs
    (file,) = transforms.files
    convention = stated_convention(transforms) or ""
    normalised = convention in NORMALISED_CONVENTIONS
    if input or spec.src or not (convention.startswith("fsl") or normalised):
        return PlacedChain.open(transforms, input)
    stand_in = transforms.reference() or file.image
    if stand_in is None and file.kind == "field" and normalised:
        stand_in = _own_outline(transforms)
    placed = PlacedChain.of(transforms, stand_in)
    if place_matters or normalised:
        note(f"{file.path}: the image that it warps is taken to lie on the same grid. If not, give it with --input.")
    return placed


def _own_outline(transforms: Transforms) -> Image:
    """A field read as a map lies on the same grid, and needs no input."""
    (file,) = transforms.files
    as_map = replace(transforms, specs=(TransformSpec(file.path, "map"),), files=(replace(file, candidates=("map",)),))
    with quietly():
        return PlacedChain.of(as_map, None).reference
