"""The steps of a chain. Each is a pull: it takes a world point of the output towards its source in the input.

A step answers for itself, so nothing tests its type but the table in `ops/chains/route.py`.
"""

from warpcli.geometry.steps.chain import (
    Affine,
    AffineSeries,
    Chain,
    PointFunction,
    Step,
    arrays_of,
    flipped,
    for_frame,
    inverted,
    matrix_of,
    varies,
    with_arrays,
)
from warpcli.geometry.steps.field import Edge, Field, InverseField

__all__ = [
    "Affine",
    "AffineSeries",
    "Chain",
    "Edge",
    "Field",
    "InverseField",
    "PointFunction",
    "Step",
    "arrays_of",
    "flipped",
    "for_frame",
    "inverted",
    "matrix_of",
    "varies",
    "with_arrays",
]
