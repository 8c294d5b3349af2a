"""NiftyReg's spline grids and velocities. They hold RAS millimetres, and `intent_p1` says which kind they are."""

from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous
from warpcli.geometry.steps import Affine, Chain, Field
from warpcli.geometry.steps.combined import Sum, Velocity
from warpcli.geometry.steps.spline import Spline
from warpcli.io.images.nifti.header import Header
from warpcli.io.images.volume import is_invertible
from warpcli.records import record, replace
from warpcli.space import Name
from warpcli.transforms.content import BoundFile, is_computable
from warpcli.transforms.placement import Placement
from warpcli.transforms.ready_steps import ReadySteps, spline_domain

CUBIC, POSITIONS_VELOCITY, VELOCITY, SPLINE_VELOCITY, LINEAR = range(2, 7)
_KINDS = {
    CUBIC: "spline grid",
    POSITIONS_VELOCITY: "velocity field",
    VELOCITY: "velocity field",
    SPLINE_VELOCITY: "velocity grid",
    LINEAR: "linear spline grid",
}
_USUAL_SQUARINGS = 6
_MAX_SQUARINGS = 30


@record(kw_only=True)
class VelocityGrid(ReadySteps):
    """NiftyReg integrates it on the reference. `steps` do so on a grid like it, for when none is known."""

    flow: Velocity
    halves: tuple[np.ndarray, ...]

    def bind(self, place: Placement) -> BoundFile:
        grid = place.neighbour("ref") or self.flow.grid
        return replace(super().bind(place), steps=_with_halves(replace(self.flow, grid=grid), self.halves))


def niftyreg_file(
    path: Name, header: Header, values: np.ndarray, grid: Grid, extensions: list[tuple[int, bytes]]
) -> ReadySteps:
    kind = header["intent_p1"].item()
    if kind not in _KINDS:
        raise WarpError(
            f"{path}: NiftyReg's intent_p1 {kind:g} is not known. Make a field of it with reg_transform -def."
        )
    ndim = grid.ndim
    about: Any = path, f"NiftyReg {_KINDS[kind]}", f"NiftyReg's intent name, with intent_p1 {kind:g}"
    about += "niftyreg", ("niftyreg",), ndim
    halves = tuple(_matrix(path, body, ndim) for code, body in extensions if code == 0)[:2]
    first = halves[0] if halves else np.eye(ndim + 1)
    if kind in (POSITIONS_VELOCITY, VELOCITY):
        own = np.eye(ndim + 1) * (1 if kind == POSITIONS_VELOCITY else 2)
        carry = homogeneous((own - first)[:-1, :-1], -first[:-1, -1])  # the first half is part of the values
        flow = _flow(path, header, Field(values, grid, carry, np.eye(ndim)), grid)
        return ReadySteps(*about, steps=_with_halves(flow, halves), grid=grid, inverse_grid=grid)
    spline = _spline(values, grid, 1 if kind == LINEAR else 3)
    moved = replace(spline, grid=Grid(grid.size, np.linalg.solve(first, grid.affine)))  # to before the first half
    domain = spline_domain(moved)
    if kind != SPLINE_VELOCITY:
        matrices = tuple(map(Affine, halves))
        return ReadySteps(*about, steps=(*matrices[:1], spline, *matrices[1:]), domain=domain)
    flow = _flow(path, header, moved, domain)
    return VelocityGrid(*about, steps=_with_halves(flow, halves), domain=domain, flow=flow, halves=halves)


def _spline(positions: np.ndarray, grid: Grid, order: int) -> Spline:
    """Beyond the control points their displacements repeat, so each one's own place is taken from its position."""
    indices = np.moveaxis(np.indices(grid.shape)[::-1], 0, -1)
    own = indices @ grid.affine[:-1, :-1].T + grid.affine[:-1, -1]
    with np.errstate(all="ignore"):
        displacements = (positions - own).astype(np.float32)
    return Spline(displacements, grid, np.eye(grid.ndim + 1), np.eye(grid.ndim), edge="repeat", order=order)


def _flow(path: Name, header: Header, velocity: Field, grid: Grid) -> Velocity:
    """`intent_p2` counts the squarings, and is negative for the backward direction."""
    count = header["intent_p2"].item()
    if not abs(count) <= _MAX_SQUARINGS:
        raise WarpError(f"{path}: its intent_p2, the number of squarings, is {count:g}; it may be damaged.")
    return Velocity((velocity,), grid, int(abs(count)) or _USUAL_SQUARINGS, "border", backwards=count < 0)


def _with_halves(flow: Velocity, halves: tuple[np.ndarray, ...]) -> Chain:
    """reg_f3d -vel splits an initial matrix in two. The flow is added to the first half, and the second follows."""
    if not halves:
        return (flow,)
    return Sum((flow,), (Affine(halves[0]),)), *map(Affine, halves[1:])


def _matrix(path: Name, body: bytes, ndim: int) -> np.ndarray:
    matrix = np.frombuffer(body[:64].ljust(64, b"\0"), "<f4").reshape(4, 4)
    if not (is_computable(matrix) and is_invertible(matrix) and np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-5)):
        raise WarpError(f"{path}: an extension of its header is not the matrix that NiftyReg keeps there.")
    return homogeneous(matrix[:ndim, :ndim], matrix[:ndim, 3])
