"""What every transform reader returns: a file's content, before images and a convention give it a meaning."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Chain
from warpcli.io.images.image import Image
from warpcli.notes import note
from warpcli.options.conventions import ARRAY_CONVENTIONS, WORLD_CONVENTIONS

PIXEL_FIELD_CONVENTIONS = (*ARRAY_CONVENTIONS, "stmap")
PIXEL_MATRIX_CONVENTIONS = ("map", "coords", "grid")
MATRIX_SHAPES = ((2, 3), (3, 3), (3, 4), (4, 4))
MAX_MATRIX_ENTRY = 1e30  # so that the product of a chain cannot overflow


@dataclass(frozen=True, eq=False)
class Knots:
    """What places FNIRT's spline coefficients."""

    spacing: np.ndarray  # millimetres
    initial: np.ndarray  # the FLIRT matrix that the registration started from


@dataclass(frozen=True, eq=False)
class TransformFile:
    """Exactly one of `values`, `matrices` and `chain` is set."""

    path: Path
    format: str  # as users know it: "Middlebury .flo", "ITK text transform"
    evidence: str  # what in the file shows that, for `warp info` and for refusals
    convention: str | None  # what the file shows itself to be; None where it cannot say
    candidates: tuple[str, ...]  # every convention that its content could be read in
    ndim: int | None  # None where only the image can tell
    default: str | None = None  # the usual reading of a file that cannot say; see also `bare`

    values: np.ndarray | None = None  # a dense field (*shape, components), x last, with NaN for unknown vectors
    bare: bool = False  # `values` or `matrices` as a user saved them: the image settles layout and default convention
    image: Image | None = None  # the header of a field that says where it lies in the world
    placed: Image | None = None  # the same for an OME-Zarr field, whose place counts only beside OME-Zarr images
    knots: Knots | None = None  # `values` are spline coefficients
    oversampled: bool = False  # `values` may have two vectors a pixel on each axis, as Spring's ground truth does

    matrices: np.ndarray | None = None  # (count, n, n), as written; more than one means one for each frame
    composable: bool = False  # ... or, for a single frame, all of them from last to first
    chain: Chain | None = None  # in RAS, for files that say everything themselves

    images: dict[Path, Image] = field(default_factory=dict)  # those named by src= and ref=, opened once
    _told: set[str] = field(default_factory=set, repr=False)

    @property
    def grid(self) -> Grid | None:
        return self.image.grid if self.image else None

    def note(self, message: str) -> None:
        """Tell the user once, however often the file is bound."""
        if message not in self._told:
            self._told.add(message)
            note(f"{self.path}: {message}")


def field_conventions(ndim: int | None) -> tuple[str, ...]:
    """The conventions in which vectors of `ndim` components can be read."""
    if ndim == 1:
        return ARRAY_CONVENTIONS
    world = tuple(name for name in WORLD_CONVENTIONS if ndim != 2 or not name.startswith("fsl"))
    return (ARRAY_CONVENTIONS if ndim == 3 else PIXEL_FIELD_CONVENTIONS) + world


def disparity_plane(array: np.ndarray) -> np.ndarray | None:
    """A view (H, W, 1) of an array that has one number a pixel."""
    while array.ndim > 2 and 1 in (array.shape[0], array.shape[-1]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    return array[..., None] if array.ndim == 2 else None


def without_infinities(disparity: np.ndarray) -> np.ndarray:
    """With NaN for the infinite values by which stereo data marks unknown pixels."""
    infinite = np.isinf(disparity)
    return np.where(infinite, np.nan, disparity) if infinite.any() else disparity


def is_computable(matrices: np.ndarray) -> bool:
    return bool((np.abs(matrices) <= MAX_MATRIX_ENTRY).all())


def matrix_file(path: Path, format: str, rows: np.ndarray) -> TransformFile:
    """Matrices (count, rows, columns) that say nothing about themselves. The last row may be left out."""
    count, height, width = rows.shape
    if not np.isfinite(rows).all():
        raise WarpError(f"{path}: the matrix holds NaN or an infinite value.")
    matrices = np.tile(np.eye(width), (count, 1, 1))
    matrices[:, :height] = rows
    world = ("fsl", "ras", "itk") if width == 4 else ("ras", "itk")
    evidence = f"a bare {height}x{width} matrix" if count == 1 else f"{count} bare {height}x{width} matrices"
    candidates = world + PIXEL_MATRIX_CONVENTIONS
    return TransformFile(path, format, evidence, None, candidates, width - 1, matrices=matrices, bare=True)
