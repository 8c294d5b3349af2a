"""Give opened files their meaning for particular images, and string them into one chain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, lps_flip
from warpcli.geometry.steps import Affine, Chain
from warpcli.io.images.calibration import MILLIMETRE, ratio
from warpcli.io.images.image import Image, World
from warpcli.io.images.zarr.ome import ome_metadata
from warpcli.io.transforms.binding.choice import choose_convention
from warpcli.io.transforms.binding.conventions import has_no_form
from warpcli.io.transforms.binding.placement import Placement
from warpcli.io.transforms.binding.steps import bind_file
from warpcli.io.transforms.binding.worlds import as_seen, world_change
from warpcli.io.transforms.kinds.base import BoundFile, TransformFile
from warpcli.io.transforms.spec import TransformSpec
from warpcli.notes import note
from warpcli.options.choices import one_of
from warpcli.options.conventions import CONVENTIONS, MEANINGS, Tool


@dataclass(frozen=True, eq=False)
class BoundChain:
    chain: Chain  # from world points of `grid` to world points of the input
    grid: Grid  # of the output. If nothing gives one (no images and only matrices), a single pixel: see `has_grid`
    space: Image | None  # the reference or field whose header describes `grid`, if one does
    conventions: tuple[str, ...] = ()  # how each file was read
    has_grid: bool = True
    files: tuple[BoundFile, ...] = ()  # each file's part of `chain`

    @property
    def padding(self) -> str | None:
        """The padding that the file next to the input suggests."""
        return self.files[-1].padding if self.files else None


class _Link(NamedTuple):
    file: TransformFile
    place: Placement
    bound: BoundFile  # in the world of `place.tool`


def bind(
    specs: Sequence[TransformSpec],
    files: Sequence[TransformFile],
    source: Image | None,
    reference: Image | None,
    *,
    convention: str | None = None,
    align_corners: bool = False,
    resize_field: bool = False,
    wraps: Sequence[bool] = (),
    pushes: bool = False,
) -> BoundChain:
    """The chain and output grid for these images. `wraps` tells along which axes the input repeats; one serves all."""
    _check_dimensions(files, source, reference)
    names = _conventions(specs, files, convention, source or reference)
    given = source
    source, reference = _in_one_unit(files, names, source, reference)
    entry, facing = _into_source_world(names, source, reference)
    links: list[_Link] = []
    # From the input outwards, because a step in pixels counts those of the step after it.
    for index, spec in reversed(list(enumerate(specs))):
        file = files[index]
        tool = file.tool(spec, names[index])
        seen_source = source and as_seen(tool, source)
        place = Placement(
            spec=spec,
            convention=names[index],
            tool=tool,
            source=seen_source,
            reference=facing and as_seen(tool, facing),
            images={path: as_seen(tool, image) for path, image in file.images.items()},
            target=_target(links, tool, seen_source),
            first=index == 0,
            last=not links,
            align_corners=align_corners or spec.align_corners,
            resize_field=resize_field,
            wraps=tuple(wraps),
            pushes=pushes,
        )
        links.insert(0, _Link(file, place, bind_file(file, place)))
    parts: list[BoundFile] = []
    for _, run in groupby(links, lambda link: link.place.tool):
        parts += _in_plain_world(list(run), source, facing)
    chain = entry + tuple(step for part in parts for step in part.steps)
    converted = None if source is given else source
    if converted and given:
        chain += (Affine(given.grid.affine @ np.linalg.inv(converted.grid.affine)),)
    grid, space = _output(parts, source, reference, converted)
    if grid is None:
        return BoundChain(chain, Grid.of_pixels((1,) * _ndim(files)), None, names, has_grid=False, files=tuple(parts))
    if links and links[0].place.tool is Tool.AFNI and (change := world_change(Tool.AFNI, lender := space or source)):
        assert lender
        grid = grid.moved(change.matrix)  # AFNI's results keep the axes that it gave them
        space = replace(lender, grid=grid)
        chain = (Affine(np.linalg.inv(change.matrix)), *chain)
    return BoundChain(chain, grid, space, names, files=tuple(parts))


def _conventions(
    specs: Sequence[TransformSpec], files: Sequence[TransformFile], wanted: str | None, image: Image | None
) -> tuple[str, ...]:
    wanted = one_of("convention", wanted, CONVENTIONS) if wanted else None
    names = tuple(choose_convention(spec, file, wanted, image) for spec, file in zip(specs, files, strict=True))
    if wanted and files and wanted not in names:
        files[0].note(
            f"read as {names[0]}. --convention is for files that do not say what they are. To override one that does, "
            f"write FILE,{wanted}."
        )
    return names


def _target(later: Sequence[_Link], tool: Tool, source: Image | None) -> Grid | None:
    """The grid in whose pixels the rest of the chain takes its points, as `tool` sees it."""
    if not later:
        return source.grid if source else None
    pixels = later[0].bound.pixels
    change = world_change(tool, source)
    return pixels.moved(change.matrix) if pixels and change else pixels


def _output(
    parts: Sequence[BoundFile], source: Image | None, reference: Image | None, converted: Image | None
) -> tuple[Grid | None, Image | None]:
    """The output's grid, and the image whose header describes it."""
    if reference:
        return reference.grid, reference
    for part in parts:
        if part.grid:
            return part.grid, part.space or converted
    return source.grid if source else None, converted


def _in_plain_world(run: Sequence[_Link], source: Image | None, reference: Image | None) -> list[BoundFile]:
    """Neighbouring files of one tool, with the steps into that tool's world and out of it."""
    first = run[0]
    last = run[-1]
    tool = first.place.tool
    outer = _outer_image(run, source, reference)
    inner = _inner_image(last, source, reference)
    entering = world_change(tool, outer)
    leaving = world_change(tool, inner)
    for image, change in ((inner, leaving), (outer, entering)):
        if image and change:
            first.file.note(f"{image.path} {change.reason}")
        if image and tool is Tool.FSL and has_no_form(image):
            first.file.note(f"{image.path} has no sform or qform, so as in FSL its first axis is not reversed.")
    parts = [link.bound for link in run]
    if entering:
        parts = [_with_plain_grid(link, entering.matrix) for link in run]
        parts[0] = replace(parts[0], steps=(Affine(entering.matrix), *parts[0].steps))
    if leaving:
        parts[-1] = replace(parts[-1], steps=(*parts[-1].steps, Affine(np.linalg.inv(leaving.matrix))))
    return parts


def _named(link: _Link, role: str) -> Image | None:
    path = getattr(link.place.spec, role)
    return link.file.images[path] if path else None


def _outer_image(run: Sequence[_Link], source: Image | None, reference: Image | None) -> Image | None:
    """The image on the output's side of these files. Between two tools' volumes it is known only if it is named."""
    place = run[0].place
    if named := _named(run[0], place.output_role):
        return named
    if place.on_pictures or (place.first and reference):
        return reference or source
    suggesting = next((link for link in run if link.bound.grid), None)
    if suggesting:
        return suggesting.file.image if suggesting.bound.space else None
    return source if place.first else None


def _inner_image(link: _Link, source: Image | None, reference: Image | None) -> Image | None:
    place = link.place
    if named := _named(link, place.input_role):
        return named
    if place.on_pictures:
        return source or reference
    return source if place.target else None


def _with_plain_grid(link: _Link, entering: np.ndarray) -> BoundFile:
    bound = link.bound
    if bound.grid is None:
        return bound
    grid = bound.grid.moved(np.linalg.inv(entering))
    return replace(bound, grid=grid, space=bound.space and replace(bound.space, grid=grid))


def _in_one_unit(
    files: Sequence[TransformFile], names: Sequence[str], source: Image | None, reference: Image | None
) -> tuple[Image | None, Image | None]:
    """Images meet in millimetres if a NIfTI takes part, or else in the input's unit.

    OME-Zarr always lies in space. A calibrated TIFF counts pixels unless it meets another image that has a unit, and
    ITK has its own idea of it.
    """
    images = [image for image in (source, reference, *(file.image for file in files)) if image and image.unit]
    has_itk = any(MEANINGS[name].world is Tool.ITK for name in names)
    tiffs_meet = len(images) > 1 and not has_itk and all(image.unit for image in (source, reference) if image)
    placed = [image for image in images if image.world is World.RAS or ome_metadata(image) or tiffs_meet]
    unit = next((image.unit for image in placed if image.world is not World.RAS), None)
    if volume := next((image for image in placed if image.world is World.RAS), None):
        if ratio(unit, MILLIMETRE) != 1:
            note(f"{volume.path}: it counts in millimetres, so the other image's {unit}s are converted to those.")
        unit = MILLIMETRE

    def converted(image: Image | None) -> Image | None:
        return image.in_unit(unit) if image and image in placed else image

    return converted(source), converted(reference)


def _into_source_world(
    names: Sequence[str], source: Image | None, reference: Image | None
) -> tuple[Chain, Image | None]:
    """Where ITK joins a picture and a NIfTI: the step from the reference's world, and the reference after it."""
    all_itk = all(MEANINGS[name].world is Tool.ITK for name in names)
    if not (source and reference and source.world is not reference.world and all_itk):
        return (), reference
    return (Affine(lps_flip(source.grid.ndim)),), replace(reference, grid=reference.grid.flipped())


def _ndim(files: Sequence[TransformFile]) -> int:
    if not files:
        raise WarpError("There is nothing to work on. Give a transform with -t, or an image.")
    return files[0].ndim or 2


def _check_dimensions(files: Sequence[TransformFile], source: Image | None, reference: Image | None) -> None:
    # A bare field of the wrong shape gets a fuller message when its layout is settled.
    known = [(image.path, image.grid.ndim) for image in (source, reference) if image]
    known += [(file.path, file.ndim) for file in files if file.ndim and not file.needs_grid]
    for path, ndim in known[1:]:
        if ndim != known[0][1]:
            raise WarpError(f"{path}: it is {ndim}D, but {known[0][0]} is {known[0][1]}D. They must agree.")
