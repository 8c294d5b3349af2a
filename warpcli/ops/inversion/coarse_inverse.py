"""The quick way to the inverse of a smooth field of displacements.

Newton's method solves only a coarse lattice. Any other point starts from what the lattice gives between its nodes, and
is corrected along the lattice's slopes. A correction then costs one float32 reading of the field, and no derivative.
"""

from itertools import product
from math import prod

import numpy as np

from warpcli.backends.buffers import Buffer
from warpcli.geometry.grid import homogeneous
from warpcli.geometry.mapping import Mapping
from warpcli.geometry.steps.formula import apply_matrix
from warpcli.geometry.tiles import CHUNK
from warpcli.ops.inversion.field_function import FieldFunction
from warpcli.ops.inversion.newton import Newton
from warpcli.ops.matrices import dot, times
from warpcli.ops.sampling.kernels import sample
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import Sampling
from warpcli.threads import parallel_map

_SPACING = 4  # of the lattice, in the field's pixels
_FEWEST_PIXELS = 1 << 14  # a smaller field is solved outright in a few milliseconds
_SURE_CORRECTIONS = 2  # nearly every point needs these, so none is checked before
_MORE_CORRECTIONS = 8
_READ = range(-2, 3)  # the nodes, from the nearest, whose offsets give a point its own and its slopes


class CoarseInverse:
    """A target is `carry @ base`, and its solution `base + offset`, where `offset + pull @ u(base + offset) = 0`."""

    def __init__(self, function: FieldFunction, newton: Newton, only_for: np.ndarray | None = None) -> None:
        """With targets `only_for`, it solves just the nodes that those read. Their results have the same bits."""
        self._function = function
        self._backend = function.backend
        carry = function.mapping.carry
        self._to_base = np.linalg.inv(carry)[:-1]
        self._pull = self._to_base[:, :-1] @ function.mapping.gain[:-1]
        self._tolerance = newton.tolerance / float(np.linalg.norm(carry[:-1, :-1], 2))
        last = np.array(function.field.grid.size) - 1
        cells = -(-last // _SPACING)
        self._to_table = Mapping.of(homogeneous(np.diag(cells / last)))
        shape = tuple(cells[::-1] + 1)
        nodes = np.arange(prod(shape))
        if only_for is not None:
            nodes = _nodes_around(self._base_of(only_for) * (cells / last)[:, None], shape)
        table = _table(newton, carry[:-1], shape, last / cells, nodes)
        self.is_whole = not np.isnan(table).any()
        self._table = self._backend.upload(table[None])

    @staticmethod
    def suits(function: FieldFunction) -> bool:
        field = function.field
        if field.spline or field.absolute or field.edge == "domain" or min(field.grid.size) < 2:
            return False
        return prod(field.grid.size) >= _FEWEST_PIXELS and bool(np.linalg.cond(function.mapping.carry[:-1, :-1]) < 1e6)

    @staticmethod
    def pays_whole(function: FieldFunction, count: int) -> bool:
        """Return whether so many targets would read much of the lattice."""
        return count * (_SPACING * len(_READ)) ** function.ndim > prod(function.field.grid.size) // 4

    def __call__(self, targets: np.ndarray) -> np.ndarray:
        """NaN where the corrections do not settle."""
        ndim, count = targets.shape
        base = self._base_of(targets)
        offset, *columns = self._looked_up(base).reshape(ndim + 1, ndim, count)
        for _ in range(_SURE_CORRECTIONS):
            offset -= dot(columns, self._miss(base, offset))
        miss = self._miss(base, offset)
        found = base + offset
        which = np.arange(count)
        for rounds_left in reversed(range(_MORE_CORRECTIONS + 1)):
            unsettled = np.flatnonzero(~(dot(miss, miss) <= self._tolerance**2))
            which = which[unsettled]
            if not (which.size and rounds_left):
                break
            base, offset, miss, *columns = (array.take(unsettled, axis=1) for array in (base, offset, miss, *columns))
            offset -= dot(columns, miss)
            miss = self._miss(base, offset)
            found[:, which] = base + offset
        found[:, which] = np.nan
        return found

    def _base_of(self, targets: np.ndarray) -> np.ndarray:
        return times(self._to_base[:, :-1], targets) + self._to_base[:, -1:]

    def _looked_up(self, base: np.ndarray) -> np.ndarray:
        positions = Positions(self._to_table, base.shape[1:], base=self._upload(base))
        out = self._backend.empty((1, self._table.layout.shape[1], base.shape[1]), "float32")
        sample(self._backend, self._table, positions, Sampling("linear", ("border",) * len(base), np.nan), out)
        return self._backend.download(out)[0]

    def _miss(self, base: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return offset + times(self._pull, self._function.vectors_near(base, offset))

    def _upload(self, points: np.ndarray) -> Buffer:
        return self._backend.upload(points[None])


def _nodes_around(places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    last = np.array(shape)[:, None] - 1
    nearest = np.rint(np.nan_to_num(places[::-1]).clip(0, last)).astype(int)
    moves = np.array(list(product(_READ, repeat=len(shape)))).T
    is_read = np.zeros(shape, bool)
    is_read[*(nearest[:, None] + moves[..., None]).clip(0, last[..., None])] = True
    return np.flatnonzero(is_read)


@np.errstate(all="ignore")
def _table(
    newton: Newton, carry: np.ndarray, shape: tuple[int, ...], spacing: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """Return each node's offset and then its slope along each axis: (ndim + ndim², *shape). Only `nodes` are solved."""
    ndim = len(shape)
    offsets = np.full((ndim, prod(shape)), np.nan, np.float32)

    @np.errstate(all="ignore")
    def solve(start: int) -> None:
        chosen = nodes[start : start + CHUNK]
        base = np.stack(np.unravel_index(chosen, shape)[::-1]) * spacing[:, None]
        offsets[:, chosen] = newton(apply_matrix(carry, base), base) - base

    parallel_map(solve, range(0, len(nodes), CHUNK))
    table = np.empty((ndim + 1, ndim, *shape), np.float32)
    table[0] = offsets.reshape(ndim, *shape)
    for axis in range(ndim):
        table[1 + axis] = np.gradient(table[0], spacing[axis], axis=-1 - axis)
        table[1 + axis, axis] += 1
    return table.reshape(-1, *shape)
