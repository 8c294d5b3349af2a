"""The names that users choose between, and their checked forms. No NumPy here: `--help` imports this."""

from collections.abc import Collection, Sequence
from math import isfinite
from numbers import Integral
from typing import NamedTuple

from warpcli.errors import WarpError

# The kernels number modes and paddings in this order (kernels/core/job.h).
MODES = ("nearest", "linear", "cubic", "bspline", "label")
PADDINGS = ("zeros", "border", "reflection", "mirror", "wrap", "fov")
MODE_ALIASES = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic", "tricubic": "cubic"}
MODE_NAMES = (*MODES, *MODE_ALIASES)
COPYING_MODES = ("nearest", "label")
DIFFERENTIABLE_MODES = ("nearest", "linear", "cubic")
CHECKED_OPS = ("sample", "max-pool", "adaptive-max-pool")  # by `warp gradcheck`
POOL_PADDINGS = ("same", "valid")

ARRAY_CONVENTIONS = ("flow", "voxel", "map", "coords", "grid")
DISPLACEMENT_CONVENTIONS = ("flow", "voxel")
PICTURE_CONVENTIONS = ("kitti", "disparity", "stmap")
WORLD_CONVENTIONS = ("itk", "fsl", "fsl-absolute", "ras", "ras-absolute")
CONVENTIONS = ARRAY_CONVENTIONS + PICTURE_CONVENTIONS + WORLD_CONVENTIONS
WRITTEN_CONVENTIONS = tuple(name for name in CONVENTIONS if name != "disparity")

BACKENDS = ("auto", "cpu", "cuda")
HEADER_FORMS = ("sform", "qform")
POINT_SPACES = ("lps", "ras", "pixel")
DTYPES = ("bool", *(f"{u}int{bits}" for bits in (8, 16, 32, 64) for u in ("u", "")), "float16", "float32", "float64")

MAX_SIDE = 2**29  # pixels along one axis (kernels/core/locate.h)


def one_of(what: str, name: str, choices: Collection[str]) -> str:
    """Return `name` as it is spelt among `choices`, whatever its letter case."""
    spelt = str(name).strip().lower()
    if spelt not in choices:
        raise WarpError(f"Unknown {what} {name!r:.60}. Choose from: {', '.join(choices)}.")
    return spelt


def plain_fill(fill: float) -> float:
    """As Python's own number. A whole one stays an int, because a float cannot hold every 64-bit label."""
    try:
        return int(fill) if isinstance(fill, Integral) else float(fill)
    except (TypeError, ValueError):
        raise WarpError(f"fill must be one number, which every channel takes, not {fill!r}.") from None


class Sampling(NamedTuple):
    """How values are read between and beyond pixels."""

    mode: str
    padding: tuple[str, ...]  # one per axis, x first
    fill: float = 0
    alpha_weighted: bool = False  # a picture's last channel, of 2 or 4, is alpha and weighs the others
    ties_to_even: bool = False  # in nearest mode, as in torch; otherwise they go up
    keeps_nan: bool = False  # a NaN position gives NaN instead of the fill

    @classmethod
    def parse(
        cls, mode: str, padding: str | Sequence[str], fill: float, ndim: int, align_corners: bool = False
    ) -> "Sampling":
        """Check what a user typed. `padding` is one name, or one per axis (x first) as a sequence or with commas."""
        mode = one_of("mode", mode, MODE_NAMES)
        names = (
            padding.split(",")
            if isinstance(padding, str)
            else list(padding)
            if isinstance(padding, Sequence)
            else [padding]
        )
        if len(names) not in (1, ndim):
            raise WarpError(f"{len(names)} paddings were given for {ndim}D data. Give one, or one per axis, x first.")
        paddings = tuple(one_of("padding", name, PADDINGS) for name in names)
        if align_corners:
            paddings = tuple("mirror" if name == "reflection" else name for name in paddings)
        return cls(MODE_ALIASES.get(mode, mode), paddings * (ndim // len(paddings)), plain_fill(fill))

    def check_fill(self, dtype: str) -> None:
        if not isfinite(self.fill) and "float" not in dtype:
            raise WarpError(f"A result of type {dtype} cannot hold the fill {self.fill}. Ask for a floating type.")
