"""A chain opened for its own sake, with what can be known of the two images that it joins."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from warpcli.engine.inputs import Transforms, open_source
from warpcli.engine.names import check_names
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, size_text
from warpcli.geometry.steps import AffineSeries, Chain, Field, InverseField, inverted
from warpcli.io.images.image import AxisOrder, Image, World, no_frames
from warpcli.io.transforms import BoundChain, TransformSpec
from warpcli.io.transforms.binding.conventions import ABSOLUTE_CONVENTIONS, NORMALISED_CONVENTIONS, PIXEL_CONVENTIONS
from warpcli.notes import note
from warpcli.options.settings import Settings


@dataclass(frozen=True, kw_only=True)
class FieldRequest:
    """The files of a command. `input` and `reference` are those of the warp that its output describes."""

    output: Path
    input: Path | None = None
    reference: Path | None = None
    settings: Settings

    def open(self, specs: tuple[TransformSpec, ...], *also_read: Path) -> Transforms:
        check_names([self.output], [self.input, self.reference, *also_read], specs)
        return Transforms.open(specs, self.reference, self.settings)


@dataclass(frozen=True, eq=False)
class Span:
    """The chain takes points of `start`, a warp's output, to `end`, its input. Neither need have pixels."""

    transforms: Transforms
    bound: BoundChain
    start: Image
    end: Image
    end_is_assumed: bool

    @classmethod
    def open(cls, transforms: Transforms, input: Path | None) -> "Span":
        return cls.of(transforms, open_source(input, transforms.ndim, transforms.settings) if input else None)

    @classmethod
    def of(cls, transforms: Transforms, source: Image | None) -> "Span":
        if not transforms.specs:
            raise WarpError("There is no transform to work on. Give one with -t.")
        bound = transforms.bind(source)
        if any(isinstance(step, AffineSeries) for step in bound.chain):
            raise WarpError(f"{source and source.path}: each of its frames has its own matrix. Give one frame's alone.")
        given = source or transforms.reference()
        anatomical = given.anatomical if given else _is_anatomical(transforms, bound)
        lent = bound.space or source
        start = lent if lent and lent.grid is bound.grid else outline(bound.grid, anatomical)
        end = source or _known_end(transforms, bound, anatomical)
        last, in_pixels = bound.chain[-1], bound.conventions[-1] in PIXEL_CONVENTIONS
        assumed = outline(last.grid, anatomical) if isinstance(last, Field) and in_pixels else start
        return cls(transforms, bound, start, end or assumed, end is None)

    @property
    def name(self) -> Path:
        """A file to name in messages."""
        return self.transforms.specs[-1].path

    @property
    def indexed_xyz(self) -> bool:
        """Whether the user's arrays run as nibabel's do. ITK writes a picture's field as a NIfTI, on a telling grid."""
        grid, given = self.start.grid, self.transforms.reference_path or not self.end_is_assumed
        of_picture = grid.ndim == 2 and grid.matches(Grid.of_pixels(grid.size).flipped())
        return self.end.anatomical and not (of_picture and not given)

    def backwards(self) -> Chain:
        try:
            return inverted(self.bound.chain)
        except np.linalg.LinAlgError:
            names = ", ".join(str(spec.path) for spec in self.transforms.specs)
            raise WarpError(f"{names}: a matrix here is singular, so the chain has no inverse.") from None

    def require_grid(self) -> None:
        if not self.bound.has_grid:
            raise WarpError(f"{self.name}: a matrix has no grid of its own. Give one with --reference.")

    def require_end(self, convention: str) -> None:
        """Where a convention depends on the input image and there is none: refuse, or say what stands in for it."""
        if not self.end_is_assumed:
            return
        last, normalised = self.bound.conventions[-1], convention in NORMALISED_CONVENTIONS
        if convention.startswith("fsl") or (normalised and last in ABSOLUTE_CONVENTIONS):
            raise WarpError(f"{self.name}: {convention} depends on the image that is warped. Give it with --input.")
        counts_pixels = convention in PIXEL_CONVENTIONS and last not in PIXEL_CONVENTIONS and self.end.anatomical
        if normalised or counts_pixels:
            what = (
                "to lie on the output's grid" if self.indexed_xyz else f"to be {size_text(self.end.grid.size)} pixels"
            )
            note(f"{self.name}: the image that it warps is taken {what}. If it is not, give it with --input.")


def outline(grid: Grid, anatomical: bool) -> Image:
    """An image of which only the grid is known."""
    return Image(
        Path(),
        "",
        grid,
        np.dtype(np.float32),
        1,
        no_frames,
        world=World.RAS if anatomical else World.PICTURE,
        axis_order=AxisOrder.X_FIRST if anatomical else AxisOrder.X_LAST,
    )


def _is_anatomical(transforms: Transforms, bound: BoundChain) -> bool:
    """With no image to say so: whether the files' world is RAS, and not pixels. They must agree."""
    worlds = {}
    for file, name in zip(transforms.files, bound.conventions, strict=True):
        named = any(image.anatomical for image in file.images.values())
        placed = bool(file.image) or named or name not in PIXEL_CONVENTIONS
        worlds[placed] = file.path
        if len(worlds) > 1 or (placed and file.bare and file.values is not None and not named):
            raise WarpError(f"{worlds.get(False, file.path)}: it does not say where its pixels lie. Give --reference.")
    return True in worlds


def _known_end(transforms: Transforms, bound: BoundChain, anatomical: bool) -> Image | None:
    """The image that the last file names, or the grid of the field that it inverts."""
    spec, file, last = transforms.specs[-1], transforms.files[-1], bound.chain[-1]
    path = spec.ref if spec.inverse else spec.src
    if path and file.images[path].anatomical == anatomical:
        return file.images[path]
    if isinstance(last, InverseField) and not last.field.spline:
        return file.image if file.image and file.grid is last.field.grid else outline(last.field.grid, anatomical)
    return None
