"""Turn one file, at its place in a chain, into steps. Here is what all kinds of file have in common."""

from dataclasses import replace

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import homogeneous
from warpcli.geometry.steps import Affine, Step
from warpcli.io.transforms.binding.placement import Placement
from warpcli.io.transforms.kinds.base import BoundFile, TransformFile
from warpcli.io.transforms.kinds.matrices import inverse_matrices
from warpcli.io.transforms.spec import TransformSpec
from warpcli.options.conventions import Tool


def bind_file(file: TransformFile, place: Placement) -> BoundFile:
    check_modifiers(place.spec, file, place.convention)
    bound = file.bind(place)
    if place.spec.inverse and not bound.inverted:
        bound = replace(bound, steps=tuple(_inverse(place, step) for step in reversed(bound.steps)), inverted=True)
    if place.meaning.world is Tool.ITK and place.on_pictures:  # to ITK, a picture's pixels are LPS millimetres
        grid = bound.grid.flipped() if bound.grid else None
        bound = BoundFile(tuple(step.flipped() for step in bound.steps), grid)
    named = place.named(place.output_role)
    if named and place.first:
        bound = replace(bound, grid=named.grid, space=named)
    if place.spec.offset:
        bound = replace(bound, steps=(*bound.steps, _offset(place, bound)))
    return bound


def check_modifiers(spec: TransformSpec, file: TransformFile, convention: str | None) -> None:
    """Refuse one that would do nothing. While the convention is open, one that suits any candidate passes."""
    names = [convention] if convention else [None, *file.candidates]
    taken = set[str]().union(*map(file.modifiers, names))
    for modifier in spec.given():
        if modifier.attribute not in taken:
            raise WarpError(f"{spec.path}: ,{modifier.word} {modifier.refusal}")


def _inverse(place: Placement, step: Step) -> Step:
    if isinstance(step, Affine):  # NumPy would invert a matrix that is singular but for rounding
        return Affine(inverse_matrices(place, step.matrix))
    try:
        return step.inverse()
    except np.linalg.LinAlgError:
        raise place.error("it is singular, so it has no inverse.") from None


def _offset(place: Placement, bound: BoundFile) -> Affine:
    grid = place.target or (place.source.grid if place.source else bound.pixels)
    if grid is None:
        raise place.error("offset= counts pixels of the input image, so that image is needed.")
    return Affine(homogeneous(np.eye(grid.ndim), grid.affine[:-1, :-1].sum(axis=1) * place.spec.offset))
