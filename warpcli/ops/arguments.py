"""Checks on what users pass to the functions for arrays and tensors. Each refusal names its argument."""

from typing import Any

import numpy as np

from warpcli.backends.buffers import TYPE_NAMES
from warpcli.errors import WarpError
from warpcli.options.choices import one_of
from warpcli.options.conventions import ARRAY_CONVENTIONS
from warpcli.remedies import Remedy


def as_any_array(name: str, given: Any) -> np.ndarray:
    if type(given).__name__ == "MaskedArray" and given.mask.any():
        raise WarpError(f"{name} is a masked array. Give its filled(numpy.nan), as NaN marks missing data.")
    try:
        return np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise WarpError(f"{name} must be an array of numbers, but NumPy cannot read it as one: {error}") from None


def as_array(name: str, given: Any) -> np.ndarray:
    """Return an array of numbers that kernels can read."""
    array = given if type(given) is np.ndarray else as_any_array(name, given)
    if array.dtype not in TYPE_NAMES:
        found = array.dtype if isinstance(given, np.ndarray) else type(given).__name__
        raise WarpError(f"{name} must be an array of bool, an integer type, or float16, 32 or 64, not {found}.")
    return array


def field_convention(given: str | None, ndim: int) -> str:
    """Return the convention of a field. Tools agree on the order of a flow's components, but not on a volume's."""
    if given is not None:
        return one_of("convention", given, ARRAY_CONVENTIONS)
    if ndim < 3:
        return "flow"
    raise WarpError(
        "The components of a 3D field could come in either order.",
        remedies=[
            Remedy("convention", "read them in the order of the array's axes", "voxel"),
            Remedy("convention", "read the last axis first", "flow"),
        ],
    )
