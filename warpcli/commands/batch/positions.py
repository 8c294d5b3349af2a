"""Following a chain once for all the jobs that take the same grid through the same fields."""

import threading
from dataclasses import replace
from itertools import takewhile
from math import prod
from weakref import WeakValueDictionary

import numpy as np

from warpcli.engine.plan import Plan
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Affine, AffineSeries, Field, InverseField, Shared, Step
from warpcli.io.files import memory_limit

_BYTES_AN_AXIS = 16  # a point's base and its vector, in float64
_SHARE_OF_MEMORY = 16  # the positions of one chain may take this part of it


class SharedPositions:
    """Positions stay in memory for as long as the latest job of some thread uses them."""

    def __init__(self) -> None:
        self._shared: WeakValueDictionary[object, Shared] = WeakValueDictionary()
        self._latest, self._lock = threading.local(), threading.Lock()

    def share(self, plan: Plan) -> Plan:
        """The same plan to the last bit. A chain's first job keeps nothing, as it may well be its only one."""
        grid, steps = plan.result.grid, list(takewhile(_can_share, plan.chain))
        while steps and isinstance(steps[-1], Affine):  # these cost nothing, and may differ from job to job
            steps.pop()
        room = plan.backend.room() or memory_limit()
        if not steps or prod(grid.size) * grid.ndim * _BYTES_AN_AXIS > room // _SHARE_OF_MEMORY:
            return plan
        key, new = (_grid_key(grid), *map(_key, steps)), Shared(tuple(steps))
        with self._lock:
            shared = self._latest.held = self._shared.setdefault(key, new)
        return plan if shared is new else replace(plan, chain=(shared, *plan.chain[len(steps) :]))


def _can_share(step: Step) -> bool:
    """Not what changes from frame to frame, or a field that is read by region."""
    return isinstance(step.values, np.ndarray) if isinstance(step, Field) else not isinstance(step, AffineSeries)


def _key(step: Step) -> object:
    """Each job binds the files anew. Steps are equal if their matrices are, and their vectors are the same memory."""
    if isinstance(step, Affine):
        return step.matrix.tobytes()
    if isinstance(step, InverseField):
        return "inverse", _key(step.field)
    assert isinstance(step, Field)
    values = step.values
    memory = (values.ctypes.data, values.strides, values.dtype) if isinstance(values, np.ndarray) else id(values)
    return memory, _grid_key(step.grid), step.carry.tobytes(), step.gain.tobytes(), step.normalised, step.spline


def _grid_key(grid: Grid) -> object:
    return grid.size, grid.affine.tobytes()
