"""How a file's vectors or tensors are laid out, and so the finish that turns them."""

from typing import NamedTuple

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.io.images.image import LOWER_ROWS, UPPER_ROWS, VECTOR_ORDER, Image
from warpcli.ops.finishes.reorientation import FibreTurn, Reorientation, TensorTurn, VectorTurn
from warpcli.options.settings import Settings
from warpcli.remedies import Remedy, spelled


class _Layout(NamedTuple):
    """How a tool stores vectors and tensors."""

    tensor_order: tuple[str, ...]
    in_world: bool = False  # along RAS, and not along the image's own axes
    left_handed: bool = False  # the first of the image's axes is reversed if that makes them so
    fibres: bool = False  # its vectors are eigenvectors or peaks, whose signs mean nothing


_LAYOUTS = {
    "ants": _Layout(LOWER_ROWS),
    "fsl": _Layout(UPPER_ROWS, left_handed=True, fibres=True),
    "mrtrix": _Layout(("xx", "yy", "zz", "xy", "xz", "yz"), in_world=True, fibres=True),
}


def reorientation(
    source: Image, grids: tuple[Grid, Grid], kind: str, settings: Settings, *, blends: bool
) -> Reorientation:
    """`grids` are the input's and the result's, in one unit."""
    _, tool = settings.reorientation
    names = VECTOR_ORDER if kind == "vector" else LOWER_ROWS
    stated = source.components
    is_stated = stated is not None and set(names) <= set(stated.order) and len(stated.order) == source.channels
    if source.grid.ndim != 3 or not (is_stated or source.channels == len(names)):
        raise WarpError(
            f"{source.name}: turning {kind}s needs a volume with {len(names)} values in each voxel, "
            f"but this is {source.grid.ndim}D and has {source.channels}.",
            remedies=[Remedy("reorient", "move the values as they are", "none")],
        )
    if not (tool or stated):
        choices = ", ".join(f"{kind},{name}" for name in _LAYOUTS)
        raise WarpError(
            f"{source.name}: it does not say in what order or along which axes its components lie. "
            f"Name the tool that wrote it: give {spelled('reorient')} one of {choices}."
        )
    layout = _LAYOUTS[tool or "ants"]
    to_ras = np.eye(3) if layout.in_world else None
    order = VECTOR_ORDER if kind == "vector" else layout.tensor_order
    if stated and not tool:
        to_ras = stated.to_ras
    if stated and is_stated and (layout is _LAYOUTS["ants"] or source.channels != len(names)):
        order = stated.order  # ITK stores a tensor in the order of the file's format
    before, after = (_component_axes(grid, layout, to_ras) for grid in grids)
    places = tuple(map(order.index, names))
    if kind == "vector" and not layout.fibres:
        return VectorTurn(input_axes=before, output_axes=after, places=places)
    turn = FibreTurn if kind == "vector" else TensorTurn
    either_way = ["".join(sorted(name)) for name in order]  # a whole matrix holds xy twice
    entries = tuple(names.index(name) if name in names else None for name in either_way)
    return turn(input_axes=before, output_axes=after, places=places, entries=entries, blends=blends)


def _component_axes(grid: Grid, layout: _Layout, to_ras: np.ndarray | None) -> np.ndarray:
    """Return the matrix from the grid's indices to lengths along the axes of the components."""
    to_world = grid.affine[:-1, :-1]
    if to_ras is not None:
        return np.linalg.solve(to_ras, to_world)
    lengths = grid.spacing.copy()
    if layout.left_handed and np.linalg.det(to_world) > 0:
        lengths[0] *= -1
    return np.diag(lengths)
