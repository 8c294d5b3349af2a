"""A file's place in a chain, and the grids that it lies between."""

from collections.abc import Mapping
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.options.conventions import CONVENTIONS, Convention, Tool
from warpcli.records import record
from warpcli.remedies import Remedy
from warpcli.space import AxisOrder, Series, Space, World
from warpcli.transforms.conventions import fsl_grid
from warpcli.transforms.spec import TransformSpec

NAME_INPUT = Remedy("input", "name that image")


@record(kw_only=True)
class Placement:
    """A file was made on a grid, its *ref*, to sample an image, its *src*. `,inverse` turns it round in the chain."""

    spec: TransformSpec
    convention: str
    guessed: bool  # neither the user nor the file has named the convention
    tool: Tool  # the images and grids here are as this tool sees them
    source: Space | None  # the chain's input
    reference: Space | None
    series: Series | None  # the frames that the chain is applied to; None if it is wanted for its own sake
    images: Mapping[Path, Space]  # those named by src= and ref=
    target: Grid | None  # the input's grid, or that whose pixels the rest of the chain gives, if that is known
    ends_in_world: bool  # the next step takes any point, so `target` is only where its result would lie
    first: bool  # in the chain
    last: bool
    align_corners: bool
    resize_field: bool
    wraps: tuple[bool, ...]  # whether the input repeats: for each axis, x first, or one for all, or () for none
    pushes: bool  # the chain is a splat's, so `reference` is the user's input

    def error(self, message: str, *remedies: Remedy) -> WarpError:
        return WarpError(f"{self.spec.name}: {message}", remedies=remedies)

    @property
    def meaning(self) -> Convention:
        return CONVENTIONS[self.convention]

    @property
    def image(self) -> Space | None:
        """An image of the chain's world."""
        return self.source or self.reference

    @property
    def on_pictures(self) -> bool:
        """Whether the chain's world is that of pictures, not RAS."""
        return self.image is not None and self.image.world is World.PICTURE

    @property
    def axis_order(self) -> AxisOrder:
        """How the user indexes the images, and so any bare array that was made for them."""
        image = self.image or self.named("ref") or self.named("src")
        return image.axis_order if image else AxisOrder.X_LAST

    @property
    def output_role(self) -> str:
        """Which of the file's two images lies on the output's side."""
        return "src" if self.spec.inverse else "ref"

    @property
    def input_role(self) -> str:
        return "ref" if self.spec.inverse else "src"

    @property
    def has_fixed_ref(self) -> bool:
        """Whether a field must lie on its ref, and may not take another image that has its size."""
        return bool(self.neighbour("ref") and (self.spec.ref or self.spec.inverse or self.pushes))

    def named(self, role: str) -> Space | None:
        """Return the image given as src= or ref=."""
        path = getattr(self.spec, role)
        return self.images[path] if path else None

    def neighbour(self, role: str) -> Grid | None:
        """Return the grid that is known to be this file's src or ref: named as such, or next to it in the chain."""
        if image := self.named(role):
            return image.grid
        if role == self.input_role:
            return self.target
        return self.reference.grid if self.reference and self.first else None

    def sides(self) -> tuple[Grid, Grid]:
        """Return its ref and its src, for a transform that is defined by their sizes."""
        inner = self.neighbour(self.input_role)
        if inner is None and self.image:
            inner = self.image.grid
        outer = self.neighbour(self.output_role)
        if outer is None and self.reference:
            outer = self.reference.grid
        either = inner or outer
        if either is None:
            raise self.error("it needs the input image's size, as from FILE,src=IMAGE.", NAME_INPUT)
        inner = inner or either
        outer = outer or either
        return (inner, outer) if self.spec.inverse else (outer, inner)

    def fsl_grid(self, role: str) -> Grid:
        """Return the grid of an FSL file's src or ref, without which it means nothing."""
        if grid := self.neighbour(role):
            if grid.ndim != 3:
                raise self.error(f"FSL transforms join 3D images, but its {role} image is {grid.ndim}D.")
            images = (self.named(role), self.source, self.reference)
            return next((fsl_grid(image) for image in images if image and image.grid is grid), grid)
        what = "was made to sample (flirt's -in)" if role == "src" else "was made on (flirt's -ref)"
        remedies = []
        if role == self.output_role and self.first:
            remedies.append(Remedy("reference", "name that image"))
        if role == self.input_role and self.last:
            remedies.append(NAME_INPUT)
        raise self.error(f"an FSL transform needs the image that it {what}, as from FILE,fsl,{role}=IMAGE.", *remedies)
