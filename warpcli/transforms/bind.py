"""Bind transforms to two images, either of which may be missing. This alone decides the grids at a chain's ends."""

from collections.abc import Sequence

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.notes import quietly
from warpcli.options.conventions import CONVENTIONS
from warpcli.options.settings import Settings
from warpcli.records import replace
from warpcli.remedies import Remedy
from warpcli.space import Series, Space, World
from warpcli.transforms.bound import BoundChain
from warpcli.transforms.canvas import blank, recut
from warpcli.transforms.content import TransformFile
from warpcli.transforms.file_steps import stated_convention
from warpcli.transforms.linking import Link, Linked, link
from warpcli.transforms.placement import NAME_INPUT
from warpcli.transforms.spec import TransformSpec


def bind(
    specs: Sequence[TransformSpec],
    files: Sequence[TransformFile],
    source: Space | None,
    reference: Space | None,
    settings: Settings,
    *,
    series: Series | None = None,
    pushes: bool = False,
    stands_in: bool = False,
    even: bool = False,
) -> BoundChain:
    """Return the chain with its two ends. For each end, the first row that fits decides.

    | The output lies on                                | The input lies on                                          |
    |---------------------------------------------------|------------------------------------------------------------|
    | a canvas of `size`, unless that resizes           | `source`                                                   |
    | `reference`                                       | the output, if its convention needs one and `stands_in`    |
    | the grid of the first transform that has one      | the image that the last transform names or describes       |
    | the input                                         | what the last transform covers, if it counts pixels (*)    |
    | nothing: see `has_grid`                           | the output (*)                                             |

    The rows marked (*) are `source_is_assumed`. `recut` then cuts the output into other pixels, as the settings ask.
    """
    if not specs and not (source or reference):
        raise WarpError("There is nothing to work on.", remedies=[Remedy("transforms"), NAME_INPUT])
    if source and reference and not specs:
        _check_same_map(source, reference)
    has_images = bool(source or reference)
    has_reference = reference is not None
    resizes = _resizes(specs, files, source, reference, settings)
    if settings.sides and not resizes:
        reference = blank(settings.sides, source)
    elif settings.fits and len(files) == 1 and (own_size := files[0].own_size) and not specs[0].inverse:
        reference = blank(tuple(side + side % 2 if even else side for side in own_size), source)
        settings = replace(settings, size=None)
    given = source
    if source is None and stands_in:
        source = _stand_in(specs, files, reference, settings)
    linked = link(specs, files, source, reference, settings, series, pushes)
    grid, lent = _output(linked, source)
    either = source or reference
    world = either.world if either else _world_of_files(linked.links)
    bound = BoundChain(
        chain=linked.chain,
        grid=grid or Grid.of_pixels((1,) * (files[0].ndim or 2)),
        lent=lent,
        source=source or Space.of_grid(Grid.of_pixels((1,)), world),  # until the output is settled
        links=linked.links,
        has_grid=grid is not None,
        has_images=has_images,
        reference_is_known=has_reference or any(each.bound.grid for each in linked.links[:1]),
        source_stands_in=source is not given,
        resizes=resizes,
    )
    bound = recut(bound, given, settings, even=even)
    if resizes and bound.has_grid and not has_images and not _any_placed(None, files):
        # With no image, a bare field is between two of its own size. So a share means what that size in pixels does.
        in_pixels = replace(settings, size=bound.grid.size, spacing=None)
        return bind(specs, files, None, None, in_pixels, series=series, pushes=pushes, stands_in=stands_in)
    return bound if source else _with_likely_source(bound)


def _check_same_map(source: Space, reference: Space) -> None:
    """Refuse to give a map's pixels, unmoved, the place of another's."""
    ours = source.metadata.to_map
    theirs = reference.metadata.to_map
    if ours is not None and theirs is not None and not Grid((2, 2), ours).matches(Grid((2, 2), theirs)):
        raise WarpError(
            f"{source.name}: its pixels lie elsewhere on the map than those of {reference.name}, and warp does not "
            "align maps by their tags. gdalwarp does."
        )


def _resizes(
    specs: Sequence[TransformSpec],
    files: Sequence[TransformFile],
    source: Space | None,
    reference: Space | None,
    settings: Settings,
) -> bool:
    """Return whether the output's field of view is cut into other pixels. If not, `size` is that of a canvas."""
    if not settings.sides:
        return settings.rescales
    if reference or not specs:
        return True
    if source and files[0].frames_result(specs[0], settings.sides):
        return True
    return _any_placed(source, files)


def _any_placed(source: Space | None, files: Sequence[TransformFile]) -> bool:
    return any(space and space.is_placed for space in (source, *(file.space for file in files)))


def _output(linked: Linked, source: Space | None) -> tuple[Grid | None, Space | None]:
    """Return the output's grid, and the space whose header describes it if that is not the input as given."""
    if linked.reference:
        return linked.reference.grid, linked.reference
    converted = None if linked.source is source else linked.source
    for each in linked.links:
        if each.bound.grid:
            return each.bound.grid, each.bound.lent or converted
    return linked.source.grid if linked.source else None, converted


def _stand_in(
    specs: Sequence[TransformSpec], files: Sequence[TransformFile], reference: Space | None, settings: Settings
) -> Space | None:
    """Return the output's space, for someone who looks at a transform without the image that its numbers depend on."""
    last = specs[-1]
    convention = stated_convention(last, files[-1], settings.convention)
    if last.src or not (convention and CONVENTIONS[convention].needs_input):
        return None
    first = files[0]
    stand_in = reference or first.space
    if stand_in is None and first.kind == "field" and CONVENTIONS[convention].normalised:
        as_map = replace(first, candidates=("map",))  # which lies on the same grid, and needs no input
        with quietly():
            stand_in = bind([TransformSpec(first.name, "map")], [as_map], None, None, Settings()).reference
    return stand_in


def _world_of_files(links: Sequence[Link]) -> World:
    """Return the world for when no image says which it is. The files must agree."""
    file_in = {}
    for each in links:
        file = each.file
        names_a_volume = any(image.world is World.RAS for image in file.images.values())
        in_millimetres = bool(file.space) or names_a_volume or not CONVENTIONS[each.convention].in_pixels
        file_in[World.RAS if in_millimetres else World.PICTURE] = file.name
        unplaced = in_millimetres and file.needs_grid and not names_a_volume
        if len(file_in) > 1 or unplaced:
            name = file_in.get(World.PICTURE, file.name)
            raise WarpError(f"{name}: it does not say where its pixels lie.", remedies=[Remedy("reference")])
    return next(iter(file_in))


def _with_likely_source(bound: BoundChain) -> BoundChain:
    world = bound.source.world
    if not bound.links:
        return replace(bound, source=bound.reference, source_is_assumed=True)
    last = bound.links[-1]
    if described := _described_source(last, bound, world):
        return replace(bound, source=described)
    covers_pixels = bound.chain[-1].vector_grid and last.bound.pixels
    assumed = Space.of_grid(covers_pixels, world) if covers_pixels else bound.reference
    return replace(bound, source=assumed, source_is_assumed=True)


def _described_source(last: Link, bound: BoundChain, world: World) -> Space | None:
    """Return the image that the last file names or describes, or the grid of the field that it inverts."""
    from warpcli.transforms.ready_steps import ReadySteps

    spec = last.spec
    file = last.file
    path = spec.ref if spec.inverse else spec.src
    if path and file.images[path].world is world:
        return file.images[path]
    if own := file.own_input(spec):
        return own
    if isinstance(file, ReadySteps) and file.grid is not file.inverse_grid:  # or else both are a guess
        described = file.grid if spec.inverse else file.inverse_grid
        return Space.of_grid(described, world) if described and world is World.RAS else None
    step = bound.chain[-1]
    grid = step.inverse().vector_grid if step.kind == "inverse field" else None
    if grid is None:
        return None
    return file.space if file.space and file.space.grid is grid else Space.of_grid(grid, world)
