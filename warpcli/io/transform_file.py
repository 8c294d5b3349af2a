"""What every transform reader returns: a file's content, before a convention gives it a meaning."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from warpcli.geometry.grid import Grid, Pixels
from warpcli.geometry.transforms import Chain


@dataclass(frozen=True, eq=False)
class TransformFile:
    """Exactly one of `values`, `matrices` and `chain` is set."""

    path: Path
    format: str  # as users know it: "Middlebury .flo", "ITK text transform"
    evidence: str  # what in the file shows that, for `warp info` and for refusals
    convention: str | None  # what the file shows itself to be; None where it cannot say
    candidates: tuple[str, ...]  # every convention that its content could be read in

    values: Pixels | None = None  # a dense field (*shape, components), x last, with NaN for unknown vectors
    grid: Grid | None = None  # where `values` lie in the world, if the file says
    bare: bool = False  # `values` is an array as its user saved it: axis order and batch axis are still open
    matrices: np.ndarray | None = None  # (count, n, n), as written; more than one means one for each frame
    chain: Chain | None = None  # for files that say everything themselves
