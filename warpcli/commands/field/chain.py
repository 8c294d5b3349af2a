"""A chain opened for its own sake, with what can be known of the two images that it joins."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpcli.engine.inputs import Transforms, open_source
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous, size_text
from warpcli.geometry.steps import Affine, Chain, Field, Step, inverted
from warpcli.io.files import Outputs, check_size
from warpcli.io.images import check_writable, write_image
from warpcli.io.images.image import AxisOrder, Image, World, no_frames
from warpcli.io.transforms import BoundChain
from warpcli.io.transforms.kinds.steps import ReadySteps
from warpcli.notes import note
from warpcli.options.conventions import MEANINGS, Tool


@dataclass(frozen=True, eq=False)
class PlacedChain:
    """The chain takes points of `reference`, a warp's output, to `source`, its input. Neither need have pixels."""

    transforms: Transforms
    bound: BoundChain
    reference: Image
    source: Image
    source_is_assumed: bool

    @classmethod
    def open(cls, transforms: Transforms, input: Path | None) -> "PlacedChain":
        return cls.of(transforms, open_input(transforms, input))

    @classmethod
    def of(cls, transforms: Transforms, source: Image | None) -> "PlacedChain":
        if not transforms.specs and not transforms.resizes(source):
            raise WarpError("There is no transform to work on. Give one with -t.")
        if not transforms.specs and source is None:
            raise WarpError("There is no transform, and no image to resize. Give -t, or the image with --input.")
        bound = transforms.bind(source)
        if any(step.varies for step in bound.chain):
            raise WarpError(f"{source and source.path}: each frame has its own transform. Pick one with FILE,frame=N.")
        bound = _from_true_header(bound, transforms.reference(source), source)
        given = source or transforms.reference()
        world = given.world if given else _world_of_files(transforms, bound)
        lent = bound.space or source
        reference = lent if lent and lent.grid is bound.grid else outline(bound.grid, world)
        if known := source or _known_source(transforms, bound, world):
            return cls(transforms, bound, reference, known, source_is_assumed=False)
        last_grid = vector_grid(bound.chain[-1])
        if last_grid and MEANINGS[bound.conventions[-1]].in_pixels:
            return cls(transforms, bound, reference, outline(last_grid, world), source_is_assumed=True)
        return cls(transforms, bound, reference, reference, source_is_assumed=True)

    @property
    def steps(self) -> Chain:
        return self.bound.chain

    @property
    def grid(self) -> Grid:
        """Of the warp's output."""
        return self.reference.grid

    @property
    def name(self) -> Path:
        """A file to name in messages."""
        specs = self.transforms.specs
        return specs[-1].path if specs else self.source.path

    @property
    def apparent_world(self) -> World:
        """That of the user's images. ITK writes a picture's field as a NIfTI, on a grid that gives it away."""
        images_given = self.transforms.reference_path or self.transforms.given_reference or not self.source_is_assumed
        of_picture = self.grid.ndim == 2 and self.grid.matches(Grid.of_pixels(self.grid.size).flipped())
        return World.PICTURE if of_picture and not images_given else self.source.world

    @property
    def axis_order(self) -> AxisOrder:
        """Of the user's arrays."""
        return usual_axis_order(self.apparent_world)

    @property
    def units(self) -> str:
        """Of a distance in its world."""
        if self.apparent_world is World.RAS:
            return World.RAS.value
        counts_pixels = np.array_equal(self.grid.spacing, np.ones(self.grid.ndim))
        return World.PICTURE.value if counts_pixels else self.reference.unit or World.PICTURE.value

    @property
    def reference_is_known(self) -> bool:
        """Whether the user or a file gives the output's grid. Otherwise the input's stands in for it, if anything."""
        return self.transforms.reference(self.source) is not None or any(part.grid for part in self.bound.files)

    def map_image(self, dtype: np.dtype, path: Path, channels: int = 1) -> Image:
        """Describes a measure at each pixel of the grid, and refuses a path that cannot hold it."""
        self.require_grid()
        check_size(path, self.grid.size, dtype.itemsize * channels)
        image = replace(outline(self.grid, self.apparent_world), dtype=dtype, channels=channels, space=self.reference)
        check_writable(image, path)
        return image

    def after_offset(self, pixels: float) -> "PlacedChain":
        """With each point first moved by so many of the output's pixels, on every axis."""
        if not pixels:
            return self
        grid = self.grid
        offset = Affine(homogeneous(np.eye(grid.ndim), pixels * grid.affine[:-1, :-1].sum(axis=1)))
        return replace(self, bound=replace(self.bound, chain=(offset, *self.steps)))

    def backwards(self) -> Chain:
        try:
            return inverted(self.steps)
        except np.linalg.LinAlgError:
            names = ", ".join(str(spec.path) for spec in self.transforms.specs)
            raise WarpError(f"{names}: a matrix here is singular, so the chain has no inverse.") from None

    def require_grid(self) -> None:
        if not self.bound.has_grid:
            raise WarpError(f"{self.name}: it has no grid of its own. Give one with --reference.")

    def require_source(self, convention: str) -> None:
        """Where a convention depends on the input image and there is none: refuse, or say what stands in for it."""
        if not self.source_is_assumed:
            return
        last = MEANINGS[self.bound.conventions[-1]]
        wanted = MEANINGS[convention]
        if wanted.world is Tool.FSL or (wanted.normalised and last.absolute):
            raise WarpError(f"{self.name}: {convention} depends on the image that is warped. Give it with --input.")
        from_millimetres = not last.in_pixels and self.source.world is World.RAS
        if not (wanted.normalised or (wanted.in_pixels and from_millimetres)):
            return
        if self.apparent_world is World.RAS:
            assumption = "to lie on the output's grid"
        else:
            assumption = f"to be {size_text(self.source.grid.size)} pixels"
        note(f"{self.name}: the image that it warps is taken {assumption}. If it is not, give it with --input.")


def open_input(transforms: Transforms, input: Path | None) -> Image | None:
    return open_source(input, transforms.ndim, transforms.settings) if input else None


def write_map(image: Image, values: np.ndarray, path: Path, outputs: Outputs) -> None:
    """`image` is from `PlacedChain.map_image`."""
    pixels = values.reshape(*image.grid.shape, image.channels)
    write_image(replace(image, frames=lambda: iter([pixels])), path, outputs)


def usual_axis_order(world: World) -> AxisOrder:
    return AxisOrder.X_FIRST if world is World.RAS else AxisOrder.X_LAST


def outline(grid: Grid, world: World) -> Image:
    """An image of which only the grid is known."""
    return Image(Path(), "", grid, np.dtype(np.float32), 1, no_frames, world=world, axis_order=usual_axis_order(world))


def vector_grid(step: Step) -> Grid | None:
    """The grid on which a step has a vector for each pixel, if it has."""
    return step.grid if isinstance(step, Field) and not step.spline else None


def _from_true_header(bound: BoundChain, reference: Image | None, source: Image | None) -> BoundChain:
    """AFNI's results have axes of their own. Points, and other tools, go by those of the reference as it is."""
    lender = reference or source
    space = bound.space
    if not (lender and space and lender.world is World.RAS and space.path == lender.path):
        return bound
    if space.grid.matches(lender.grid):
        return bound
    turn = space.grid.affine @ np.linalg.inv(lender.grid.affine)
    grid = lender.grid if bound.grid is space.grid else bound.grid.moved(np.linalg.inv(turn))
    return replace(bound, chain=(Affine(turn), *bound.chain), grid=grid, space=lender)


def _world_of_files(transforms: Transforms, bound: BoundChain) -> World:
    """For when no image says which it is. The files must agree."""
    file_in = {}
    for file, convention in zip(transforms.files, bound.conventions, strict=True):
        names_a_volume = any(image.world is World.RAS for image in file.images.values())
        in_millimetres = bool(file.image) or names_a_volume or not MEANINGS[convention].in_pixels
        file_in[World.RAS if in_millimetres else World.PICTURE] = file.path
        unplaced = in_millimetres and file.needs_grid and not names_a_volume
        if len(file_in) > 1 or unplaced:
            path = file_in.get(World.PICTURE, file.path)
            raise WarpError(f"{path}: it does not say where its pixels lie. Give --reference.")
    return next(iter(file_in))


def _known_source(transforms: Transforms, bound: BoundChain, world: World) -> Image | None:
    """The image that the last file names or describes, or the grid of the field that it inverts."""
    spec = transforms.specs[-1]
    file = transforms.files[-1]
    path = spec.ref if spec.inverse else spec.src
    if path and file.images[path].world is world:
        return file.images[path]
    if isinstance(file, ReadySteps) and file.grid is not file.inverse_grid:  # or else both are a guess
        described = file.grid if spec.inverse else file.inverse_grid
        return outline(described, world) if described and world is World.RAS else None
    last = bound.chain[-1]
    grid = vector_grid(last.inverse()) if last.kind == "inverse field" else None
    if grid is None:
        return None
    return file.image if file.image and file.image.grid is grid else outline(grid, world)
