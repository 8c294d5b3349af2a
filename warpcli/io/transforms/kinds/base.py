"""What every transform reader is given and returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Chain
from warpcli.io.images.image import Image
from warpcli.io.transforms.binding.placement import Placement
from warpcli.io.transforms.binding.worlds import TOOLS_WITH_WORLDS
from warpcli.io.transforms.spec import TransformSpec
from warpcli.notes import note
from warpcli.options.conventions import MEANINGS, Tool

MAX_MATRIX_ENTRY = 1e30  # so that the product of a chain cannot overflow
ONE_FRAME = "Add ,frame=0 for the first alone."

Admit = Callable[[Path, int], None]


def admit_all(path: Path, nbytes: int) -> None:
    """For a job with no limit on its memory."""


@dataclass(frozen=True)
class OpenRequest:
    header_form: str = "sform"  # which of a NIfTI's two matrices to prefer
    admit: Admit = admit_all  # is told the most bytes that reading will hold, before it does, and may refuse


@dataclass(frozen=True, eq=False)
class BoundFile:
    """What one file amounts to, at its place in a chain."""

    steps: Chain  # from world points on the output's side to those on the input's
    grid: Grid | None = None  # the output grid that this file suggests
    space: Image | None = None  # the header that describes `grid`
    pixels: Grid | None = None  # the grid in whose pixels the steps take their points, if they count in pixels
    padding: str | None = None  # the padding that it suggests
    inverted: bool = False  # the steps already heed `,inverse`


@dataclass(frozen=True, eq=False)
class TransformFile(ABC):
    """A file's content, before images and a convention give it a meaning."""

    path: Path
    format: str  # as users know it: "Middlebury .flo", "ITK text transform"
    evidence: str  # what in the file shows that, for `warp info` and for refusals
    convention: str | None  # what the file shows itself to be; None where it cannot say
    candidates: tuple[str, ...]  # every convention that its content could be read in
    ndim: int | None  # None where only the image can tell
    _: KW_ONLY
    default: str | None = None  # the usual reading of a file that cannot say
    image: Image | None = None  # the header of a file that says where it lies in the world
    maker: Tool | None = None  # the tool that wrote it, where many share its convention
    heeded: tuple[str, ...] = ()  # the modifiers that its reader has used
    held_bytes: int = 0  # what reading it has left in memory, besides its steps
    images: Mapping[Path, Image] = field(default_factory=dict)  # those named by src= and ref=
    told: set[str] = field(default_factory=set, repr=False)  # a cache of the notes given; nothing else ever changes

    kind: ClassVar[str]  # as `warp info` names it
    linear: ClassVar[bool] = False  # it holds nothing but matrices

    @abstractmethod
    def bind(self, place: Placement) -> BoundFile:
        """Its forward steps. The caller applies `,inverse`, `offset=` and the world of the file's tool."""

    def modifiers(self, convention: str | None) -> set[str]:
        """The attributes of a `TransformSpec` that mean something for this file, when it is read in this convention."""
        names = {"inverse", "offset", "src", "ref", *self.heeded}
        if convention and MEANINGS[convention].normalised:
            names.add("align_corners")
        if convention and self._maker(convention) in TOOLS_WITH_WORLDS:
            names.add("plain")
        return names

    def tool(self, spec: TransformSpec, convention: str) -> Tool:
        """In whose world it is applied."""
        return Tool.NONE if spec.plain else self._maker(convention)

    def _maker(self, convention: str) -> Tool:
        return self.maker if self.maker and convention == self.convention else MEANINGS[convention].world

    def usual_convention(self, image: Image | None) -> str | None:
        """How it is read beside this image, if neither it nor the user says."""
        return self.default

    def each_frame(self) -> Sequence["TransformFile"]:
        """The transform of each frame, for a file that holds them all."""
        return ()

    def facts(self) -> dict[str, Any]:
        """What `warp info` can say of the content without knowing what its numbers mean."""
        return {}

    def looks_like_image(self) -> bool:
        """For a file that also opens as an image: whether it more likely is one."""
        return False

    @property
    def needs_grid(self) -> bool:
        """Whether it is a bare field, whose layout and place only an image settles."""
        return False

    def note(self, message: str) -> None:
        """Tell the user once, however often the file is bound."""
        if message not in self.told:
            self.told.add(message)
            note(f"{self.path}: {message}")


Reader = Callable[[TransformSpec, OpenRequest], TransformFile]


def is_computable(matrices: np.ndarray) -> bool:
    return bool((np.abs(matrices) <= MAX_MATRIX_ENTRY).all())
