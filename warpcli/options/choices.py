"""Plain lists of names."""

from collections.abc import Collection
from numbers import Integral

from warpcli.errors import WarpError

DERIVED_OPS = ("affine-sample", "splat")  # defined by sampling; torch has neither
CHECKED_OPS = ("sample", "max-pool", "adaptive-max-pool", *DERIVED_OPS)  # by `warp gradcheck`
POOL_PADDINGS = ("same", "valid")
BLENDS = ("mean", "sum", "softmax", "closest")  # of the pixels that a splat lands together
BACKENDS = ("auto", "cpu", "cuda")
REORIENTED = ("tensor", "vector", "none")
AXES = ("cyx", "tyx", "yxc", "zyx")  # of an array with three: channels first, frames, channels last, or a volume
COMPONENT_LAYOUTS = ("ants", "fsl", "mrtrix")
HEADER_FORMS = ("sform", "qform")
POINT_SPACES = ("lps", "ras", "pixel")
VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".m4v", ".webm", ".avi", ".ts", ".mts", ".m2ts", ".mxf", ".y4m")
DTYPES = ("bool", *(f"{u}int{bits}" for bits in (8, 16, 32, 64) for u in ("u", "")), "float16", "float32", "float64")

MAX_SIDE = 2**29  # pixels along one axis (kernels/core/locate.h)


def one_of(what: str, name: str, choices: Collection[str]) -> str:
    """Return `name` as it is spelt among `choices`, whatever its letter case."""
    spelt = str(name).strip().lower()
    if spelt not in choices:
        raise WarpError(f"Unknown {what} {name!r:.60}. Choose from: {', '.join(choices)}.")
    return spelt


def as_switch(name: str, given: object) -> bool:
    """Return the truth of True, False or None. A text such as "False" would count as true, and is refused."""
    if given is True or given is False:  # the tests below would slow a small call
        return given
    is_numpy_bool = type(given).__name__ in ("bool", "bool_")  # NumPy is not imported, so that help is quick
    if given is None or isinstance(given, Integral) or is_numpy_bool:
        return bool(given)
    raise WarpError(f"{name} must be True or False, not {given!r:.60}.")
