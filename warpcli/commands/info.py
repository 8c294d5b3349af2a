"""`warp info`: what a file is. `--json` prints these dictionaries."""

from math import prod
from pathlib import Path
from typing import Any

from nibabel.orientations import aff2axcodes

from warpcli.backends.cpu import CPU
from warpcli.engine.inputs import Transforms
from warpcli.engine.labels import looks_like_labels
from warpcli.engine.opening import open_transforms
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.geometry.orientation import obliquity
from warpcli.geometry.value_range import MOST_MEASURED, finite_range
from warpcli.io.files import suffix
from warpcli.io.images import IMAGE_SUFFIXES, open_image
from warpcli.io.images.image import Image
from warpcli.io.images.nifti.image import nifti_header
from warpcli.io.images.zarr.ome import ome_metadata
from warpcli.notes import quietly
from warpcli.ops.fields.compose import drift
from warpcli.ops.fields.jacobian import Folds, jacobian_determinants
from warpcli.options.conventions import CONVENTIONS
from warpcli.options.settings import Settings
from warpcli.records import replace
from warpcli.space import World
from warpcli.transforms.file_steps import check_modifiers
from warpcli.transforms.per_frame import PerFrame
from warpcli.transforms.spec import TransformSpec

Facts = dict[str, Any]


def describe(text: str, input: Path | None, reference: Path | None, settings: Settings) -> Facts:
    spec = TransformSpec.parse(text)
    try:
        transforms = open_transforms(Request(specs=(spec,), reference=reference, settings=settings))
    except WarpError:
        # If it has an image's extension, the image reader's message is the one that helps.
        may_be_an_image = suffix(spec.path) in IMAGE_SUFFIXES or _as_image(spec.path, settings)
        if spec != TransformSpec(spec.path) or settings.convention or not may_be_an_image:
            raise
        return _image_facts(open_image(spec.path, header_form=settings.header_form))
    (file,) = transforms.files
    asked = spec != TransformSpec(spec.path) or settings.convention or input or reference
    image = None if asked else _as_image(spec.path, settings)
    if image and file.looks_like_image(image.channels):
        fits = file.ndim or "disparity" in file.candidates
        return _image_facts(image) | {"fits": list(file.candidates) if fits else []}
    return _transform_facts(transforms, input)


def _as_image(path: Path, settings: Settings) -> Image | None:
    try:
        with quietly():
            return open_image(path, header_form=settings.header_form)
    except WarpError:
        return None


def _grid_facts(grid: Grid, world: World) -> Facts:
    facts: Facts = {"size": list(map(int, grid.size)), "spacing": grid.spacing.tolist(), "space": world.value}
    if world is not World.RAS:
        return facts | dict.fromkeys(("orientation", "obliquity", "affine"))
    facts |= {"orientation": "".join(aff2axcodes(grid.affine)), "obliquity": round(obliquity(grid), 1)}
    return facts | {"affine": grid.affine.tolist()}


def _image_facts(image: Image) -> Facts:
    format = image.storage.format
    container = "video" if " video in " in format else format
    facts: Facts = {"path": image.name, "kind": "image", "format": format, "evidence": f"its {container} header"}
    facts |= _grid_facts(image.grid, image.world)
    if (metadata := ome_metadata(image)) and metadata.unit:
        facts["space"] = metadata.unit
    facts |= {"channels": int(image.channels), "alpha": image.alpha, "frames": int(image.frame_count)}
    facts |= {"time_step": image.time_step, "pixel_size": _pixel_size(image)}
    facts |= {"layers": list(image.metadata.rival_layers or image.metadata.label_layers)}
    facts |= {"dtype": image.dtype.name, "range": None, "labels": None, "fits": []}
    if prod(image.grid.size) <= MOST_MEASURED:
        frame = next(image.frames())
        facts |= {
            "range": finite_range(frame, image.grid.shape),
            "labels": looks_like_labels(frame, image.storage.byte_step),
        }
    return facts


def _pixel_size(image: Image) -> Facts | None:
    """Return the size of a picture's pixel in space, though transforms count its pixels."""
    if image.world is World.RAS or ome_metadata(image) or not image.unit:
        return None
    return {"spacing": image.space.in_unit(image.unit).grid.spacing.tolist(), "unit": image.unit}


def _transform_facts(transforms: Transforms, input: Path | None) -> Facts:
    (file,) = transforms.files
    facts: Facts = {"path": file.name, "kind": file.kind, "format": file.format, "evidence": file.evidence}
    facts |= {
        "convention": transforms.stated_conventions[0],
        "declared": file.convention,
        "fits": list(file.candidates),
    }
    if facts["convention"] not in (None, *file.candidates):
        transforms.place(None)  # raises, and says which conventions fit
    check_modifiers(transforms.specs[0], file, facts["convention"])
    first = file.first if isinstance(file, PerFrame) else file
    facts |= first.facts() | file.facts()
    if first.space:
        facts |= _grid_facts(first.space.grid, first.space.world)
    if not first.linear:
        facts |= _measured_facts(replace(transforms, files=(replace(first, images=file.images),)), input)
    return facts | {"units": facts["convention"] and CONVENTIONS[facts["convention"]].units}


def _measured_facts(transforms: Transforms, input: Path | None) -> Facts:
    facts: Facts = dict.fromkeys(("displacement", "unknown_share", "folded_share", "jacobian", "unmeasured"))
    (file,) = transforms.files
    if not (transforms.stated_conventions[0] or file.needs_grid):
        could_be_series = file.space and (header := nifti_header(file.space)) and header["dim"][0] == 4
        series = " Or it is no field, but a series." if could_be_series else ""
        return facts | {"unmeasured": f"give its convention as FILE,NAME; warp diagnose can find it.{series}"}
    try:
        placed = transforms.place_before(input, stands_in=True)
        placed.require_grid()
    except WarpError as error:
        if input or transforms.reference_path:
            raise
        return facts | {"unmeasured": str(error).removeprefix(f"{file.name}: ")}
    placed.note_stand_in()
    grid = placed.grid
    facts |= _grid_facts(grid, placed.reference.world) | {"convention": placed.conventions[0]}
    if prod(grid.size) > MOST_MEASURED:
        return facts | {"unmeasured": f"it has more than {MOST_MEASURED} vectors."}
    folds = Folds.of(jacobian_determinants(CPU, placed.chain, grid))
    if folds.minimum is not None:
        facts |= {"folded_share": folds.share, "jacobian": [folds.minimum, folds.maximum]}
    moved = drift(CPU, placed.chain, grid)
    if moved.known:
        facts["displacement"] = {"min": moved.least, "mean": moved.mean, "max": moved.largest}
    return facts | {"unknown_share": 1 - moved.known / prod(grid.size)}
