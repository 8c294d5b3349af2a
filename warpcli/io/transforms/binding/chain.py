"""Give opened files their meaning for particular images, and string them into one chain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, lps_flip
from warpcli.geometry.steps import Affine, Chain
from warpcli.io.images.image import Image, World
from warpcli.io.images.zarr.ome import MILLIMETRE, in_unit, ome_metadata, ratio
from warpcli.io.transforms.binding.choice import choose_convention
from warpcli.io.transforms.binding.placement import Placement
from warpcli.io.transforms.binding.steps import bind_file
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


def bind(
    specs: Sequence[TransformSpec],
    files: Sequence[TransformFile],
    source: Image | None,
    reference: Image | None,
    *,
    convention: str | None = None,
    align_corners: bool = False,
    resize_field: bool = False,
) -> BoundChain:
    """The chain and output grid for these images. No field's values are read or copied."""
    convention = one_of("convention", convention, CONVENTIONS) if convention else None
    _check_dimensions(files, source, reference)
    unit = _common_unit(files, source, reference)
    given = source
    source = source and in_unit(source, unit)
    reference = reference and in_unit(reference, unit)
    pairs = zip(specs, files, strict=True)
    names = tuple(choose_convention(spec, file, convention, source or reference) for spec, file in pairs)
    if convention and files and convention not in names:
        files[0].note(
            f"read as {names[0]}. --convention is for files that do not say what they are. To override one that does, "
            f"write FILE,{convention}."
        )
    entry, seen_reference = _into_source_world(names, source, reference)
    parts: tuple[BoundFile, ...] = ()
    target = source.grid if source else None
    # From the input outwards, because a step in pixels counts those of the step after it.
    for index in reversed(range(len(files))):
        place = Placement(
            spec=specs[index],
            convention=names[index],
            source=source,
            reference=seen_reference,
            images=files[index].images,
            target=target,
            first=index == 0,
            last=not parts,
            align_corners=align_corners or specs[index].align_corners,
            resize_field=resize_field,
        )
        parts = (bind_file(files[index], place), *parts)
        target = parts[0].pixels
    chain = entry + tuple(step for part in parts for step in part.steps)
    converted = None if source is given else source
    if converted and given:
        chain += (Affine(given.grid.affine @ np.linalg.inv(converted.grid.affine)),)
    if reference:
        return BoundChain(chain, reference.grid, reference, names, files=parts)
    for part in parts:
        if part.grid:
            return BoundChain(chain, part.grid, part.space or converted, names, files=parts)
    grid = source.grid if source else Grid.of_pixels((1,) * _ndim(files))
    return BoundChain(chain, grid, converted, names, has_grid=source is not None, files=parts)


def _common_unit(files: Sequence[TransformFile], source: Image | None, reference: Image | None) -> str | None:
    """The unit in which OME-Zarr images meet: NIfTI's millimetres if a NIfTI takes part, or else the input's own."""
    images = [image for image in (source, reference, *(file.image for file in files)) if image]
    unit = next((metadata.unit for metadata in map(ome_metadata, images) if metadata), None)
    volume = next((image for image in images if image.world is World.RAS), None)
    if volume and ratio(unit, MILLIMETRE) != 1:
        note(f"{volume.path}: it counts in millimetres, so OME-Zarr's {unit}s are converted to those.")
    return MILLIMETRE if volume else unit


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
