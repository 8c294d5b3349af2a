"""How a field's vectors are read, by a chain and by whatever inverts it."""

from functools import cache

import numpy as np

from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps import Field
from warpcli.options.sampling import Sampling

_PADDINGS = {"cut": "fov", "fade": "zeros", "repeat": "border", "domain": "border"}


def field_sampling(field: Field) -> Sampling:
    """How a field's vectors are read between and beyond its pixels. An unknown position gives the fill too."""
    fill = np.nan if field.ends_unknown else 0
    return Sampling(field.mode, (_PADDINGS[field.edge],) * field.grid.ndim, fill)


def vector_type(field: Field) -> np.dtype:
    return np.dtype("float64" if field.values.dtype.itemsize == 8 else "float32")


def within_domain(field: Field, places: np.ndarray, size: np.ndarray | int) -> np.ndarray:
    """Places along axes of `size` pixels, with NaN where the field ends in a way that no padding does."""
    if field.edge != "domain":
        return places
    return np.where((places >= -field.reach) & (places < size - 1 + field.reach), places, np.nan)


@cache
def as_given(ndim: int) -> Mapping:
    """Return the mapping for values that are positions."""
    return Mapping.of(np.diag([0.0] * ndim + [1.0]), np.eye(ndim))
