"""What every transform reader is given and returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Chain
from warpcli.notes import note
from warpcli.options.conventions import CONVENTIONS, Tool
from warpcli.records import KW_ONLY, field, record
from warpcli.space import Name, Space
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec

MATRIX_SHAPES = ((2, 3), (3, 3), (3, 4), (4, 4))
MAX_MATRIX_ENTRY = 1e30  # so that the product of a chain cannot overflow
# These may place an image elsewhere than its header plainly does. FSL has no world but each image's scaled indices.
_TOOLS_WITH_WORLDS = (Tool.ITK, Tool.NIFTYREG, Tool.AFNI)


@record
class BoundFile:
    """What one file amounts to, at its place in a chain."""

    steps: Chain  # from world points on the output's side to those on the input's
    grid: Grid | None = None  # the output grid that this file suggests
    lent: Space | None = None  # the space whose header describes `grid`
    pixels: Grid | None = None  # the grid in whose pixels the steps take their points, if they count in pixels
    padding: str | None = None  # the padding that it suggests
    mode: str | None = None  # with which its tool would sample
    fill: float | None = None  # and what that would put outside
    inverted: bool = False  # the steps already include `,inverse`


@record
class TransformFile(ABC):
    """A file's content, before images and a convention give it a meaning."""

    name: Name
    format: str  # as users know it: "Middlebury .flo", "ITK text transform"
    evidence: str  # what in the file shows that, for `warp info` and for refusals
    convention: str | None  # what the file shows itself to be; None where it cannot say
    candidates: tuple[str, ...]  # every convention that its content could be read in
    ndim: int | None  # None where only the image can tell
    _: KW_ONLY
    default: str | None = None  # the usual reading of a file that cannot say
    space: Space | None = None  # of a file that says where it lies in the world
    maker: Tool | None = None  # the tool that wrote it, where many share its convention
    shrinks: bool = False  # users shrink pictures by it, and expect them antialiased
    moves_picture: bool = False  # it says what happens to the picture, so points go that way by default
    counts_lengths: bool = False  # in the image's own unit, even on a TIFF that otherwise counts pixels
    used_modifiers: tuple[str, ...] = ()  # the modifiers that its reader has used
    held_bytes: int = 0  # what reading it has left in memory, besides its steps
    images: Mapping[Path, Space] = field(default_factory=dict)  # those named by src= and ref=
    given_notes: set[str] = field(default_factory=set, repr=False)  # the one field that ever changes

    kind: ClassVar[str]  # as `warp info` names it
    linear: ClassVar[bool] = False  # it holds nothing but matrices

    @abstractmethod
    def bind(self, place: Placement) -> BoundFile:
        """Return its forward steps. The caller applies `,inverse`, `offset=` and the world of the file's tool."""

    def modifiers(self, convention: str | None) -> set[str]:
        """Return the attributes of a `TransformSpec` that mean something for this file in this convention."""
        names = {"inverse", "offset", "src", "ref", *self.used_modifiers}
        if convention and CONVENTIONS[convention].normalised:
            names.add("align_corners")
        if convention and self._maker(convention) in _TOOLS_WITH_WORLDS:
            names.add("plain")
        return names

    def tool(self, spec: TransformSpec, convention: str) -> Tool:
        """Return the tool in whose world it is applied."""
        return Tool.NONE if spec.plain else self._maker(convention)

    def _maker(self, convention: str) -> Tool:
        return self.maker if self.maker and convention == self.convention else CONVENTIONS[convention].world

    def usual_convention(self, image: Space | None) -> str | None:
        """Return how it is read beside this image, if neither it nor the user says."""
        return self.default

    def own_input(self, spec: TransformSpec) -> Space | None:
        """Return the image that it leads into, if it has been bound to one before."""
        return None

    def each_frame(self) -> Sequence["TransformFile"]:
        """Return the transform of each frame, for a file that holds them all."""
        return ()

    def facts(self) -> dict[str, Any]:
        """Return what `warp info` can say of the content without knowing what its numbers mean."""
        return {}

    def looks_like_image(self, channels: int) -> bool:
        """Return whether a file that also opens as an image of so many channels more likely is one."""
        return False

    def frames_result(self, spec: TransformSpec, size: tuple[int, ...]) -> bool:
        """Return whether it settles what the result shows, so that asking for `size` resizes that and cuts nothing."""
        return False

    @property
    def field_shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shapes that its vectors may lie on, if it is a dense field. A bare array can be read in several ways."""
        return ()

    @property
    def own_size(self) -> tuple[int, ...] | None:
        """The size of result that shows what it selects at the input's scale, if it fills any output that it gets."""
        return None

    @property
    def needs_grid(self) -> bool:
        """Whether it is a bare field, whose layout and place only an image settles."""
        return False

    def note(self, message: str) -> None:
        """Tell the user once, however often the file is bound."""
        if message not in self.given_notes:
            self.given_notes.add(message)
            note(f"{self.name}: {message}")


def is_computable(matrices: np.ndarray) -> bool:
    return bool((np.abs(matrices) <= MAX_MATRIX_ENTRY).all())
