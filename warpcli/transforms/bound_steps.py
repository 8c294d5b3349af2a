"""A chain that has been bound, as one transform of another chain."""

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import size_text
from warpcli.geometry.steps import Affine
from warpcli.options.settings import Settings
from warpcli.records import record, replace
from warpcli.space import Name, Series, Space, World
from warpcli.transforms.bind import bind
from warpcli.transforms.bound import BoundChain
from warpcli.transforms.content import BoundFile, TransformFile
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec


@record(kw_only=True)
class _BoundSteps(TransformFile):
    bound: BoundChain
    settings: Settings
    frame_count: int
    kind = "chain"

    def bind(self, place: Placement) -> BoundFile:
        bound = self.bound.inverted() if place.spec.inverse else self.bound
        if not (place.last and place.source):
            if place.image:
                _check_world(bound, place.image)
            if place.target and _counts_pixels(bound, place):
                bound = _into_pixels_of(place, bound)
        elif bound.source_is_assumed and not any(link.spec.offset for link in bound.links):  # which may be undone
            bound = self._bound_anew(bound, place)
        else:
            bound = ending_in(bound, self.frame_count, place.source, place.series)
        if place.first and place.reference and bound.has_grid and _counts_pixels(bound, place):
            outer = place.reference.grid
            bound = replace(
                bound, chain=(Affine(bound.grid.affine @ np.linalg.inv(outer.affine)), *bound.chain), grid=outer
            )
        grid = bound.grid if bound.has_grid else None
        pixels = grid if bound.reference.world is World.PICTURE else None
        return BoundFile(bound.chain, grid, bound.lent, pixels, bound.padding, bound.mode, bound.fill, inverted=True)

    def own_input(self, spec: TransformSpec) -> Space | None:
        if self.bound.source_is_assumed:
            return None
        return self.bound.reference if spec.inverse else self.bound.source

    def _bound_anew(self, bound: BoundChain, place: Placement) -> BoundChain:
        """Return a chain that had no input, as its transforms are read for this one."""
        reference = place.reference if place.first else None
        if bound.has_images or self.settings.changes_grid:
            reference = bound.reference
        settings = replace(self.settings, size=None, spacing=None, orient=None)
        return bind(bound.specs, bound.files, place.source, reference, settings, series=place.series)


def _counts_pixels(bound: BoundChain, place: Placement) -> bool:
    return bound.apparent_world is World.PICTURE and not (place.image and place.image.is_placed)


def _into_pixels_of(place: Placement, bound: BoundChain) -> BoundChain:
    """Return a chain that was bound to bare pixels, ending in those of a next step that has cut or resized them."""
    target = place.target
    assert target
    if not bound.source_is_assumed and target.size != bound.source.grid.size:
        sizes = f"{size_text(bound.source.grid.size)}, but the next transform gives {size_text(target.size)}"
        raise place.error(f"it was bound to {sizes}. Bind it to that one's result.")
    chain = (*bound.chain, Affine(target.affine @ np.linalg.inv(bound.source.grid.affine)))
    if bound.has_grid:
        return replace(bound, chain=chain)
    return replace(bound, chain=(Affine(np.linalg.inv(target.affine)), *chain), grid=target, has_grid=True)


def bound_steps(name: Name, bound: BoundChain, settings: Settings, frame_count: int) -> TransformFile:
    shrinks = bound.resizes or any(file.shrinks for file in bound.files)
    has_ndim = bound.has_grid or any(file.ndim for file in bound.files)
    about = name, "chain", "a bound chain", "chain", ("chain",), bound.grid.ndim if has_ndim else None
    return _BoundSteps(*about, shrinks=shrinks, bound=bound, settings=settings, frame_count=frame_count)


def ending_in(bound: BoundChain, frame_count: int, image: Space, series: Series | None) -> BoundChain:
    """Return the chain into an image like the one that it was bound to. A scan may lie on any grid of its world."""
    own = bound.source
    if bound.varies and (series is None or series.count != frame_count):
        raise _misfit(image, f"it has {series.count if series else 1} frames", f"{frame_count}")
    _check_world(bound, image)
    if not image.is_placed and image.grid.size != own.grid.size:
        raise _misfit(image, f"it is {size_text(image.grid.size)}", size_text(own.grid.size))
    if image.is_placed or own.grid.counts_pixels:
        return bound
    # An earlier result, resized or cut out, has come back as an array that only counts its pixels.
    return replace(bound, chain=(*bound.chain, Affine(np.linalg.inv(own.grid.affine))), source=image)


def _check_world(bound: BoundChain, image: Space) -> None:
    if image.world is not bound.apparent_world or image.grid.ndim != bound.grid.ndim:
        raise _misfit(image, f"it is {_kind(image.world, image)}", _kind(bound.apparent_world, bound.source))


def _kind(world: World, space: Space) -> str:
    return f"a {space.grid.ndim}D {'scan with a place in the world' if world is World.RAS else 'array of pixels'}"


def _misfit(image: Space, found: str, expected: str) -> WarpError:
    return WarpError(
        f"{image.name}: {found}, but the chain was bound to {expected}. Bind the transforms to this image."
    )
