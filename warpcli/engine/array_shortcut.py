"""The short way for one picture after another through the same plan. All but the sampling has been done."""

from math import prod

import numpy as np

from warpcli.backends.interface import Backend
from warpcli.engine.budget import Budget
from warpcli.engine.plan import Plan
from warpcli.engine.values import is_scan
from warpcli.engine.warper import Warper
from warpcli.geometry.tiles import whole
from warpcli.ops.chains.cache import PositionCache
from warpcli.ops.sampling.gaps import has_nan
from warpcli.ops.sampling.packing import packed_for
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import Sampling
from warpcli.records import record
from warpcli.threads import thread_limit


@record
class ArrayShortcut:
    backend: Backend
    positions: Positions
    sampling: Sampling
    shape: tuple[int, ...]  # of the result, with its channels
    dtype: np.dtype
    minds_nan: bool

    @classmethod
    def of(cls, plan: Plan, array: np.ndarray, cache: PositionCache) -> "ArrayShortcut | None":
        """Return the short way, if the plan is one interpolation of this array whatever its values are."""
        source = plan.source
        settings = plan.settings
        is_one_picture = array.shape in (source.grid.shape, (*source.grid.shape, source.channels))
        depends_on_values = is_scan(source) or plan.has_found_fill or settings.marker is not None
        if not is_one_picture or settings.axes or depends_on_values or plan.antialias or plan.finishes:
            return None
        minds_nan = source.dtype.kind == "f" and settings.missing is not None
        if minds_nan and plan.sampling.mode == "label" and plan.result.dtype.kind != "f":
            return None  # the engine rounds such values after they vote, and a `Source` before
        positions = Warper(plan, Budget.unbounded(), cache).routes(0).tiles.tile(whole(plan.result.grid.shape))
        shape = (*plan.result.grid.shape, source.channels)
        return cls(plan.backend, positions, plan.sampling, shape, plan.result.dtype, minds_nan)

    def __call__(self, array: np.ndarray, threads: int | None) -> np.ndarray | None:
        """Return the result, or None for an array with gaps, which takes the long way."""
        has_channels = array.ndim == len(self.shape)
        array = packed_for(array, len(self.shape) - 1, prod(self.shape[:-1]))
        result = np.empty(self.shape, self.dtype)
        with thread_limit(threads):
            source = Source(self.backend, array if has_channels else array[..., None], self.sampling, self.dtype)
            source.sample_into(self.positions, result)
        if self.minds_nan and has_nan(array):
            return None
        return result if has_channels else result[..., 0]
