"""A chain with the two spaces that it joins."""

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, size_text
from warpcli.geometry.steps import Affine, Chain, inverted, varies
from warpcli.notes import note
from warpcli.options.conventions import CONVENTIONS, Tool
from warpcli.records import record, replace
from warpcli.remedies import Remedy
from warpcli.space import AxisOrder, Name, Space, World, usual_axis_order
from warpcli.transforms.content import TransformFile
from warpcli.transforms.linking import Link
from warpcli.transforms.placement import NAME_INPUT
from warpcli.transforms.spec import TransformSpec


@record(kw_only=True)
class BoundChain:
    """`chain` takes world points of `reference`, a warp's output, to those of `source`, its input."""

    chain: Chain
    grid: Grid  # of the output. If nothing gives one (no images and only matrices), a single pixel
    lent: Space | None  # the reference or field whose header describes `grid`, if one does
    source: Space
    links: tuple[Link, ...]  # each transform, and its part of `chain`
    has_grid: bool
    has_images: bool  # the user gave the input or the reference
    reference_is_known: bool  # the user or a file gives `grid`. Otherwise the input's stands in for it
    source_is_assumed: bool = False
    source_stands_in: bool = False  # it is the output's space, taken for an input that the numbers depend on
    resizes: bool = False  # the output's field of view was cut into other pixels

    @property
    def reference(self) -> Space:
        described = self.lent or self.source
        return described if described.grid is self.grid else Space.of_grid(self.grid, self.source.world)

    @property
    def specs(self) -> tuple[TransformSpec, ...]:
        return tuple(link.spec for link in self.links)

    @property
    def files(self) -> tuple[TransformFile, ...]:
        return tuple(link.file for link in self.links)

    @property
    def conventions(self) -> tuple[str, ...]:
        """How each transform was read."""
        return tuple(link.convention for link in self.links)

    @property
    def name(self) -> Name:
        """What to name in messages."""
        return self.links[-1].spec.name if self.links else self.source.name

    @property
    def padding(self) -> str | None:
        """The padding that the transform next to the input suggests."""
        return self.links[-1].bound.padding if self.links else None

    @property
    def mode(self) -> str | None:
        """The mode with which a transform's own tool would sample."""
        return next((link.bound.mode for link in self.links if link.bound.mode), None)

    @property
    def fill(self) -> float | None:
        """The fill that a transform's own tool would use."""
        return next((link.bound.fill for link in self.links if link.bound.fill is not None), None)

    @property
    def varies(self) -> bool:
        """Whether each frame has a transform of its own."""
        return varies(self.chain)

    @property
    def apparent_world(self) -> World:
        """The world of the user's images. ITK writes a picture's field as a NIfTI, on a grid that gives it away."""
        of_picture = self.grid.ndim == 2 and self.grid.matches(Grid.of_pixels(self.grid.size).flipped())
        images_known = self.has_images or not self.source_is_assumed
        return World.PICTURE if of_picture and not images_known else self.source.world

    @property
    def axis_order(self) -> AxisOrder:
        """How the user indexes arrays."""
        return usual_axis_order(self.apparent_world)

    @property
    def units(self) -> str:
        """The unit of a distance in its world."""
        if self.apparent_world is World.RAS:
            return World.RAS.value
        counts_pixels = np.array_equal(self.grid.spacing, np.ones(self.grid.ndim))
        return World.PICTURE.value if counts_pixels else self.reference.unit or World.PICTURE.value

    def as_its_tool_writes(self) -> "BoundChain":
        """Return it with the axes that AFNI gives its results. Points, and other tools, go by the reference's own."""
        described = self.lent or self.source
        change = described.change_for(Tool.AFNI) if self.links and self.links[0].tool is Tool.AFNI else None
        if change is None:
            return self
        chain = (Affine(np.linalg.inv(change.matrix)), *self.chain)
        lent = replace(described, grid=described.grid.moved(change.matrix))
        return replace(self, chain=chain, grid=self.grid.moved(change.matrix), lent=lent)

    def after_offset(self, pixels: float) -> "BoundChain":
        """Return it with each point first moved by so many of the output's pixels, on every axis."""
        if not pixels:
            return self
        return replace(self, chain=(Affine(self.grid.diagonal_shift(pixels)), *self.chain))

    def backwards(self) -> Chain:
        try:
            return inverted(self.chain)
        except np.linalg.LinAlgError:
            names = ", ".join(str(spec.name) for spec in self.specs)
            raise WarpError(f"{names}: a matrix here is singular, so the chain has no inverse.") from None

    def inverted(self) -> "BoundChain":
        """Return the chain that leads back, with its two ends changed over."""
        links = tuple(link.inverted() for link in reversed(self.links))
        chain = self.backwards()
        return replace(self, chain=chain, links=links, grid=self.source.grid, lent=self.source, source=self.reference)

    def require_grid(self) -> None:
        if not self.has_grid:
            raise WarpError(f"{self.name}: it has no grid of its own.", remedies=[Remedy("reference", "lend it one")])

    def note_stand_in(self) -> None:
        if self.source_stands_in:
            note(f"{self.name}: the image that it warps is taken to lie on the same grid.", remedies=[NAME_INPUT])

    def require_source(self, convention: str) -> None:
        """Refuse a convention that depends on a missing input image, or say what stands in for that."""
        if not self.source_is_assumed:
            return
        last = CONVENTIONS[self.conventions[-1]]
        wanted = CONVENTIONS[convention]
        if wanted.world is Tool.FSL or (wanted.normalised and last.absolute):
            raise WarpError(f"{self.name}: {convention} depends on the image that is warped.", remedies=[NAME_INPUT])
        from_millimetres = not last.in_pixels and self.source.world is World.RAS
        if not (wanted.normalised or (wanted.in_pixels and from_millimetres)):
            return
        if self.apparent_world is World.RAS:
            assumption = "to lie on the output's grid"
        else:
            assumption = f"to be {size_text(self.source.grid.size)} pixels"
        note(f"{self.name}: the image that it warps is taken {assumption}.", remedies=[NAME_INPUT])
