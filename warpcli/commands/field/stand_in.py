"""A transform that is looked at by itself, by someone who may not have the image that it warps."""

from dataclasses import replace
from pathlib import Path

from warpcli.commands.field.chain import PlacedChain, outline
from warpcli.engine.inputs import Transforms
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.io.images.image import Image, World
from warpcli.io.transforms import TransformSpec
from warpcli.io.transforms.binding.choice import stated_convention
from warpcli.notes import note, quietly
from warpcli.options.conventions import MEANINGS


def stated_conventions(transforms: Transforms) -> list[str | None]:
    """What the user or each file says, or else the usual convention of its format."""
    pairs = zip(transforms.specs, transforms.files, strict=True)
    return [stated_convention(spec, file, transforms.settings.convention) for spec, file in pairs]


def place_with_stand_in(transforms: Transforms, input: Path | None, *, place_matters: bool = True) -> PlacedChain:
    """Where a convention depends on the input's grid and there is no input, the output's grid stands in for it.

    FSL's millimetres are left-handed in any image, so for those a stand-in changes places but no volumes.
    """
    first = transforms.files[0]
    last = transforms.specs[-1]
    convention = stated_conventions(transforms)[-1]
    if input or last.src or not (convention and MEANINGS[convention].needs_input):
        return PlacedChain.open(transforms, input)
    normalised = MEANINGS[convention].normalised
    stand_in = transforms.reference() or first.image
    if stand_in is None and first.kind == "field" and normalised:
        stand_in = _outline_as_map(transforms)
    placed = PlacedChain.of(transforms, stand_in)
    if place_matters or normalised:
        note(f"{last.path}: the image that it warps is taken to lie on the same grid. If not, give it with --input.")
    return placed


def _outline_as_map(transforms: Transforms) -> Image:
    """A field read as a map lies on the same grid, and needs no input."""
    file = replace(transforms.files[0], candidates=("map",))
    as_map = replace(transforms, specs=(TransformSpec(file.path, "map"),), files=(file,))
    with quietly():
        return PlacedChain.of(as_map, None).reference


def own_image(transforms: Transforms) -> Image | None:
    """The image on which a chain lies by itself, if it has one. Its faults and notes are left for when it is used."""
    files = tuple(replace(file, told=set()) for file in transforms.files)
    try:
        with quietly():
            placed = place_with_stand_in(replace(transforms, files=files), None)
    except WarpError:
        return None
    if not placed.bound.has_grid:
        return None
    if placed.apparent_world is not placed.reference.world:
        return outline(Grid.of_pixels(placed.grid.size), World.PICTURE)
    return placed.reference


def between_any_volumes(transforms: Transforms) -> Transforms:
    """FLIRT's matrices need no images to be multiplied or inverted, as long as the result is FLIRT's too."""
    name = Path("any volume")
    images = {name: outline(Grid.of_pixels((1, 1, 1)), World.RAS)}
    specs = tuple(replace(spec, src=name, ref=name) for spec in transforms.specs)
    return replace(transforms, specs=specs, files=tuple(replace(file, images=images) for file in transforms.files))
