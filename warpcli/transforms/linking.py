"""Give opened files their meaning for particular images, and string them into one chain."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, lps_flip
from warpcli.geometry.steps import Affine, Chain
from warpcli.geometry.units import MILLIMETRE, ratio
from warpcli.notes import note
from warpcli.options.conventions import CONVENTIONS, Tool
from warpcli.options.settings import Settings
from warpcli.records import replace
from warpcli.remedies import spelled
from warpcli.space import Series, Space, World
from warpcli.transforms.content import BoundFile, TransformFile
from warpcli.transforms.file_steps import bind_file, choose_convention
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec


class Link(NamedTuple):
    """One transform at its place in a chain."""

    file: TransformFile
    place: Placement
    bound: BoundFile

    @property
    def spec(self) -> TransformSpec:
        return self.place.spec

    @property
    def convention(self) -> str:
        return self.place.convention

    @property
    def tool(self) -> Tool:
        return self.place.tool

    def inverted(self) -> "Link":
        """Return it as it describes the chain that leads back. Its steps are left as they are."""
        from warpcli.transforms.pixel_formula import PixelFormula

        spec = self.spec.inverted()
        padding = self.file.padding(spec.inverse) if isinstance(self.file, PixelFormula) else self.bound.padding
        return Link(self.file, replace(self.place, spec=spec), replace(self.bound, padding=padding))


class Linked(NamedTuple):
    chain: Chain
    links: tuple[Link, ...]
    source: Space | None  # these two are in the unit that the chain counts in
    reference: Space | None


def link(
    specs: Sequence[TransformSpec],
    files: Sequence[TransformFile],
    source: Space | None,
    reference: Space | None,
    settings: Settings,
    series: Series | None,
    pushes: bool,
) -> Linked:
    _check_dimensions(files, source, reference)
    names = _conventions(specs, files, settings.convention, source or reference)
    given = source
    source, reference = _in_one_unit(files, names, source, reference)
    entry, facing = _into_source_world(names, source, reference)
    in_tool_worlds: list[Link] = []
    # From the input outwards, because a step in pixels counts those of the step after it.
    for index, spec in reversed(list(enumerate(specs))):
        file = files[index]
        tool = file.tool(spec, names[index])
        seen_source = source and source.as_seen_by(tool)
        target = _target(in_tool_worlds, tool, seen_source)
        ends_in_world = target is None and bool(in_tool_worlds)
        if ends_in_world and (CONVENTIONS[names[index]].in_pixels or file.kind == "formula"):
            target = _grid_of_result(in_tool_worlds, source, facing)
        place = Placement(
            spec=spec,
            convention=names[index],
            guessed=not (spec.convention or file.convention or settings.convention),
            tool=tool,
            source=seen_source,
            reference=facing and facing.as_seen_by(tool),
            series=series,
            images={path: image.as_seen_by(tool) for path, image in file.images.items()},
            target=target,
            ends_in_world=ends_in_world,
            first=index == 0,
            last=not in_tool_worlds,
            align_corners=settings.align_corners or spec.align_corners,
            resize_field=settings.resize_field,
            wraps=settings.wraps,
            pushes=pushes,
        )
        in_tool_worlds.insert(0, Link(file, place, bind_file(file, place)))
    links: list[Link] = []
    for _, group in groupby(in_tool_worlds, lambda each: each.tool):
        run = list(group)
        parts = _in_plain_world(run, source, facing)
        links += [each._replace(bound=part) for each, part in zip(run, parts, strict=True)]
    chain = entry + tuple(step for each in links for step in each.bound.steps)
    if given and source and source is not given:
        chain += (Affine(given.grid.affine @ np.linalg.inv(source.grid.affine)),)
    return Linked(chain, tuple(links), source, reference)


def _conventions(
    specs: Sequence[TransformSpec], files: Sequence[TransformFile], wanted: str | None, image: Space | None
) -> tuple[str, ...]:
    names = tuple(choose_convention(spec, file, wanted, image) for spec, file in zip(specs, files, strict=True))
    if wanted and files and wanted not in names:
        files[0].note(
            f"read as {names[0]}. {spelled('convention')} is for files that do not say what they are. To override one "
            f"that does, write FILE,{wanted}."
        )
    return names


def _target(later: Sequence[Link], tool: Tool, source: Space | None) -> Grid | None:
    """Return the grid in whose pixels the rest of the chain takes its points, as `tool` sees it."""
    if not later:
        return source.grid if source else None
    pixels = later[0].bound.pixels
    change = source.change_for(tool) if source else None
    return pixels.moved(change.matrix) if pixels and change else pixels


def _grid_of_result(later: Sequence[Link], source: Space | None, reference: Space | None) -> Grid | None:
    """Return the grid that a registration's result would lie on, whose pixels a step before it counts."""
    if source and source.world is World.PICTURE:
        return source.grid
    if reference:
        return reference.grid
    own = next((each for each in later if each.bound.grid), None)
    if own is None:
        return None
    return own.file.space.grid if own.bound.lent and own.file.space else own.bound.grid


def _in_plain_world(run: Sequence[Link], source: Space | None, reference: Space | None) -> list[BoundFile]:
    """Return neighbouring files of one tool, with the steps into that tool's world and out of it."""
    first = run[0]
    last = run[-1]
    tool = first.place.tool
    outer = _outer_image(run, source, reference)
    inner = _inner_image(last, source, reference)
    entering = outer.change_for(tool) if outer else None
    leaving = inner.change_for(tool) if inner else None
    for image, change in ((inner, leaving), (outer, entering)):
        if image and change:
            first.file.note(f"{image.name} {change.reason}")
        if image and tool is Tool.FSL and image.metadata.is_unoriented:
            first.file.note(f"{image.name} has no sform or qform, so as in FSL its first axis is not reversed.")
    parts = [link.bound for link in run]
    if entering:
        parts = [_with_plain_grid(link, entering.matrix) for link in run]
        parts[0] = replace(parts[0], steps=(Affine(entering.matrix), *parts[0].steps))
    if leaving:
        parts[-1] = replace(parts[-1], steps=(*parts[-1].steps, Affine(np.linalg.inv(leaving.matrix))))
    return parts


def _named(link: Link, role: str) -> Space | None:
    path = getattr(link.place.spec, role)
    return link.file.images[path] if path else None


def _outer_image(run: Sequence[Link], source: Space | None, reference: Space | None) -> Space | None:
    """Return the image on the output's side of these files. Between two tools' volumes, it must be named."""
    place = run[0].place
    if named := _named(run[0], place.output_role):
        return named
    if place.on_pictures or (place.first and reference):
        return reference or source
    suggesting = next((link for link in run if link.bound.grid), None)
    if suggesting:
        return suggesting.file.space if suggesting.bound.lent else None
    return source if place.first else None


def _inner_image(link: Link, source: Space | None, reference: Space | None) -> Space | None:
    place = link.place
    if named := _named(link, place.input_role):
        return named
    if place.on_pictures:
        return source or reference
    return source if place.target else None


def _with_plain_grid(link: Link, entering: np.ndarray) -> BoundFile:
    bound = link.bound
    if bound.grid is None:
        return bound
    grid = bound.grid.moved(np.linalg.inv(entering))
    return replace(bound, grid=grid, lent=bound.lent and replace(bound.lent, grid=grid))


def _in_one_unit(
    files: Sequence[TransformFile], names: Sequence[str], source: Space | None, reference: Space | None
) -> tuple[Space | None, Space | None]:
    """Return both images in millimetres if a NIfTI takes part, or else in the input's unit.

    OME-Zarr always lies in space. A calibrated TIFF counts pixels unless it meets another image that has a unit or a
    shift in 3D, and ITK has its own idea of it.
    """
    images = [image for image in (source, reference, *(file.space for file in files)) if image and image.unit]
    has_itk = any(CONVENTIONS[name].world is Tool.ITK for name in names)
    needs_unit = len(images) > 1 or any(file.counts_lengths for file in files)
    places_tiffs = needs_unit and not has_itk and all(image.unit for image in (source, reference) if image)
    placed = [image for image in images if image.world is World.RAS or image.metadata.always_in_space or places_tiffs]
    unit = next((image.unit for image in placed if image.world is not World.RAS), None)
    if volume := next((image for image in placed if image.world is World.RAS), None):
        if ratio(unit, MILLIMETRE) != 1:
            note(f"{volume.name}: it counts in millimetres, so the other image's {unit}s are converted to those.")
        unit = MILLIMETRE

    def converted(image: Space | None) -> Space | None:
        return image.in_unit(unit) if image and image in placed else image

    return converted(source), converted(reference)


def _into_source_world(
    names: Sequence[str], source: Space | None, reference: Space | None
) -> tuple[Chain, Space | None]:
    """Return the step from the reference's world, and the reference after it, where ITK joins a picture and a NIfTI."""
    all_itk = all(CONVENTIONS[name].world is Tool.ITK for name in names)
    if not (source and reference and source.world is not reference.world and all_itk):
        return (), reference
    return (Affine(lps_flip(source.grid.ndim)),), replace(reference, grid=reference.grid.flipped())


def _check_dimensions(files: Sequence[TransformFile], source: Space | None, reference: Space | None) -> None:
    # A bare field of the wrong shape gets a fuller message when its layout is settled.
    known = [(image.name, image.grid.ndim) for image in (source, reference) if image]
    known += [(file.name, file.ndim) for file in files if file.ndim and not file.needs_grid]
    for path, ndim in known[1:]:
        if ndim != known[0][1]:
            raise WarpError(f"{path}: it is {ndim}D, but {known[0][0]} is {known[0][1]}D. They must agree.")
