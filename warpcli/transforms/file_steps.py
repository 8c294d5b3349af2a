"""Turn one file, at its place in a chain, into steps. Here is what all kinds of file have in common."""

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.steps import Affine, Step, flipped
from warpcli.options.conventions import Tool
from warpcli.records import replace
from warpcli.remedies import Remedy
from warpcli.space import Space
from warpcli.transforms.content import BoundFile, TransformFile
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec


def bind_file(file: TransformFile, place: Placement) -> BoundFile:
    check_modifiers(place.spec, file, place.convention)
    bound = file.bind(place)
    if place.spec.inverse and not bound.inverted:
        bound = replace(bound, steps=tuple(_inverse(place, step) for step in reversed(bound.steps)), inverted=True)
    if place.meaning.world is Tool.ITK and place.on_pictures:  # to ITK, a picture's pixels are LPS millimetres
        grid = bound.grid.flipped() if bound.grid else None
        bound = replace(bound, steps=flipped(bound.steps), grid=grid, lent=None, pixels=None)
    if place.meaning.world is Tool.ITK:  # whose edge lies at the outer pixels' faces, on pictures too
        bound = replace(bound, padding="fov")
    named = place.named(place.output_role)
    if named and place.first:
        bound = replace(bound, grid=named.grid, lent=named)
    if place.spec.offset:
        bound = replace(bound, steps=(*bound.steps, _offset(place, bound)))
    return bound


def check_modifiers(spec: TransformSpec, file: TransformFile, convention: str | None) -> None:
    """Refuse one that would do nothing. While the convention is open, one that suits any candidate passes."""
    names = [convention] if convention else [None, *file.candidates]
    taken = set[str]().union(*map(file.modifiers, names))
    for modifier in spec.given():
        if modifier.attribute not in taken:
            raise WarpError(f"{spec.name}: ,{modifier.word} is for {modifier.applies_to}, which this is not.")


def _inverse(place: Placement, step: Step) -> Step:
    if isinstance(step, Affine):  # NumPy would invert a matrix that is singular but for rounding
        from warpcli.transforms.matrix_list import inverse_matrices

        return Affine(inverse_matrices(place, step.matrix))
    try:
        return step.inverse()
    except np.linalg.LinAlgError:
        raise place.error("it is singular, so it has no inverse.") from None


def _offset(place: Placement, bound: BoundFile) -> Affine:
    grid = place.target or (place.source.grid if place.source else bound.pixels)
    if grid is None:
        raise place.error("offset= counts pixels of the input image, so that image is needed.")
    return Affine(grid.diagonal_shift(place.spec.offset))


def stated_convention(spec: TransformSpec, file: TransformFile, wanted: str | None = None) -> str | None:
    """Return the modifier, else what the file says, else `wanted`, else the usual reading of its format."""
    return spec.convention or file.convention or wanted or file.default


def choose_convention(spec: TransformSpec, file: TransformFile, wanted: str | None, image: Space | None) -> str:
    """Return the stated convention, or else the usual one beside this image. Refuse one that does not fit."""
    usual = file.usual_convention(image)
    if file.linear and usual and wanted not in file.candidates:
        wanted = None  # it was meant for the chain's fields
    name = stated_convention(spec, file, wanted) or usual
    if name in file.candidates:
        return name
    problem = f"it cannot be read as {name}" if spec.convention or wanted else "it does not say what its numbers mean"
    form = "Transform(..., NAME)" if spec.reader else "FILE,NAME"
    raise WarpError(
        f"{file.name}: {problem} ({file.evidence}). These conventions fit: {', '.join(file.candidates)}. "
        f"Add one as {form}.",
        remedies=[Remedy("convention", "name it for every file that does not say")],
    )
