"""What `compose`, `convert` and `invert` do when the output is a matrix."""

from pathlib import Path

import numpy as np

from warpcli.engine.inputs import Transforms
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Affine
from warpcli.io.files import Outputs
from warpcli.io.transforms.writing import writable_conventions
from warpcli.io.transforms.writing.matrices import MatrixFile
from warpcli.notes import note
from warpcli.options.conventions import CONVENTIONS
from warpcli.records import record, replace
from warpcli.remedies import Remedy, spelled
from warpcli.space import Space, World
from warpcli.transforms.bound import BoundChain
from warpcli.transforms.spec import TransformSpec


@record(eq=True)
class WrittenMatrix:
    """`--json` prints these fields."""

    output: Path
    convention: str
    transform: str  # what to give -t, with any modifier that the file needs
    matrix: list[list[float]]  # as the file holds it


def write_matrix(
    transforms: Transforms, to: str | None, request: Request, outputs: Outputs, offset_first: float = 0
) -> WrittenMatrix:
    if _stays_in_flirt(transforms, to, request) and not offset_first:
        transforms = _between_any_volumes(transforms)
    placed = transforms.place_before(request.input).after_offset(offset_first)
    return write_placed_matrix(placed, to, request, outputs)


def write_placed_matrix(placed: BoundChain, to: str | None, request: Request, outputs: Outputs) -> WrittenMatrix:
    output = request.output
    pull = _product(placed, output)
    to = to or _own_convention(placed, output)
    _check_images(placed, to, output)
    corners = request.settings.align_corners and CONVENTIONS[to].normalised
    file = MatrixFile(output, to, placed.reference, placed.source, placed.axis_order, corners)
    matrix = file.write(pull, outputs)
    spec = TransformSpec(output, None if file.is_self_explaining else to, align_corners=corners)
    if spec.convention:
        note(f"{output}: the file cannot say how it is to be read. Give it as {spec}")
    return WrittenMatrix(output, to, str(spec), matrix.tolist())


def _stays_in_flirt(transforms: Transforms, to: str | None, request: Request) -> bool:
    has_images = request.input or request.reference or any(file.images for file in transforms.files)
    only_matrices = all(file.linear for file in transforms.files) and not any(spec.offset for spec in transforms.specs)
    writes_flirt = to in (None, "fsl") and "fsl" in writable_conventions(request.output)
    return set(transforms.stated_conventions) == {"fsl"} and only_matrices and writes_flirt and not has_images


def _between_any_volumes(transforms: Transforms) -> Transforms:
    """Return FLIRT's matrices with made-up images, as any will do while the result is FLIRT's too."""
    name = Path("any volume")
    images = {name: Space.of_grid(Grid.of_pixels((1, 1, 1)), World.RAS)}
    specs = tuple(replace(spec, src=name, ref=name) for spec in transforms.specs)
    return replace(transforms, specs=specs, files=tuple(replace(file, images=images) for file in transforms.files))


def _product(placed: BoundChain, output: Path) -> np.ndarray:
    matrix = np.eye(placed.grid.ndim + 1)
    for step in placed.chain:
        if not isinstance(step, Affine):
            raise WarpError(
                f"{output}: it can hold only a matrix, but the chain has another step ({step.kind}). "
                "Write a field, such as .nii.gz or .npy."
            )
        matrix = step.matrix @ matrix
    return matrix


def _own_convention(placed: BoundChain, output: Path) -> str:
    """Return the only one that the output can hold, or else the one that all the files are in."""
    possible = writable_conventions(output)
    if len(possible) == 1:
        return possible[0]
    own = {"map" if name == "named" else name for name in placed.conventions} or {"map"}
    if len(own) > 1 or not own.issubset(possible):
        raise WarpError(
            f"{output}: several tools keep matrices in such a file. Name one of: {', '.join(possible)}.",
            remedies=[Remedy("to", "choose")],
        )
    return own.pop()


def _check_images(placed: BoundChain, to: str, output: Path) -> None:
    """Refuse a convention that depends on an image that is missing."""
    meaning = CONVENTIONS[to]
    both_known = placed.reference_is_known and not placed.source_is_assumed
    in_body = placed.apparent_world is World.RAS
    counts_voxels = meaning.in_pixels and in_body
    lacks_place = not meaning.in_pixels and not in_body and placed.grid.ndim == 3
    if not both_known and (to in ("fsl", "freesurfer") or meaning.normalised or counts_voxels or lacks_place):
        raise WarpError(f"{output}: {to} depends on both images. Give {_both_images()}.")
    if not both_known and to == "afni":
        note(f"{output}: it holds if neither image is oblique. If one is, give {_both_images()}.")


def _both_images() -> str:
    return f"{spelled('input')} and {spelled('reference')}"
