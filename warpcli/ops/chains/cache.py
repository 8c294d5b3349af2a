"""Following a chain once for all the frames, passes and jobs that take one grid through it."""

from collections.abc import Hashable
from itertools import takewhile
from math import prod
from threading import Lock

from warpcli.backends.interface import Backend
from warpcli.caching import Cache
from warpcli.geometry.grid import Grid, bytes_of
from warpcli.geometry.steps import Chain, arrays_of
from warpcli.ops.chains.coverage import is_finite
from warpcli.ops.chains.route import Route
from warpcli.ops.sampling.positions import Positions
from warpcli.records import replace

_BYTES_AN_AXIS = 16  # a point's base and its vector, in float64
_CHAINS_REMEMBERED = 64


class PositionCache:
    """Keeps up to `limit` bytes of positions. Those of the tiles that come after are worked out each time."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._routes = Cache[Route](limit)
        self._first_callers = Cache[object](_CHAINS_REMEMBERED)

    def route(self, backend: Backend, grid: Grid, chain: Chain, *, reused: bool) -> tuple[Route, Chain]:
        """A route through as much of the chain as is the same for every frame, and the steps that are left.

        Positions are kept if the caller says that they will be `reused`, or once a second caller has this chain.
        """
        steps = _costly_start(chain)
        rest = chain[len(steps) :]
        start = Route.from_grid(backend, grid)
        key = backend.name, grid.key, *(step.key for step in steps)
        if not steps or not self._limit or (not reused and self.is_new(key)):
            return start.through(steps), rest
        room = min(self._limit, (backend.room() or 4 * self._limit) // 4)
        allowance = min(room, prod(grid.size) * grid.ndim * _BYTES_AN_AXIS)
        kept_alive = sum(map(bytes_of, arrays_of(steps))) + sum(step.nbytes for step in steps)

        def keeping() -> Route:
            route = start.through(steps)
            return replace(route, stages=(_KeptPositions(route, steps, allowance),))

        return self._routes.get(key, keeping, min(self._limit, allowance + kept_alive)), rest

    def is_new(self, key: Hashable) -> bool:
        """True for the first caller with this key, of late."""
        caller = object()
        return self._first_callers.get(key, lambda: caller) is caller


def _costly_start(chain: Chain) -> Chain:
    """Matrices at its end cost nothing, and may differ from job to job."""
    steps = list(takewhile(lambda step: not step.varies, chain))
    while steps and not steps[-1].point_bytes:
        steps.pop()
    return tuple(steps)


class _KeptPositions:
    """A stage that stands for all those of a route from a grid."""

    def __init__(self, route: Route, steps: Chain, allowance: int) -> None:
        self._route = route
        self._steps = steps  # their keys hold only while they live
        self._allowance = allowance
        self._tiles: dict[Hashable, Positions] = {}
        self._lock = Lock()

    def __call__(self, positions: Positions) -> Positions:
        box = positions.origin, positions.shape
        if kept := self._tiles.get(box):
            return kept
        found = self._route.follow(positions)
        buffers = [buffer for buffer in (found.values, found.base) if buffer]
        size = sum(buffer.layout.nbytes for buffer in buffers)
        if size <= self._allowance:
            found = found._replace(finite=tuple(each for each in buffers if is_finite(self._route.backend, each)))
        with self._lock:
            if size <= self._allowance and box not in self._tiles:
                self._allowance -= size
                self._tiles[box] = found
        return found
