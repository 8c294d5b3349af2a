"""What a sampler does, told from its values on noise: which settings it has, and what it gives in place of one."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations, product

import numpy as np
import torch

from warpcli.functional.gradchecker.reference import CATMULL_ROM, GridSetting, matrices, pull
from warpcli.functional.gradchecker.sampling.function import SampleFunction
from warpcli.functional.gradchecker.sampling.probes import pattern_positions
from warpcli.functional.gradchecker.sampling.slopes import laid_out
from warpcli.functional.gradchecker.variants import Refused, gradients, one_thread
from warpcli.options.conventions import DISPLACEMENT_CONVENTIONS
from warpcli.options.sampling import PADDINGS
from warpcli.records import replace
from warpcli.remedies import spelled

_SIZES = {1: (161,), 2: (15, 11), 3: (7, 6, 5)}
_COUNT = 160  # no more than the pixels, so that a flow needs no batch
_ALIKE = 1e-3  # far more than rounding, and far less than any two settings differ by
_FLOAT32_ERRORS = (1e-11, 1e-5)  # typical ones lie between these
_MODES = ("linear", "nearest", "cubic", "bspline", CATMULL_ROM)
_KNOWN = [GridSetting(*each) for each in product(_MODES, PADDINGS, (False, True))]
_FLIPS = ("left to right", "upside down", "back to front")


class Screen:
    """One small call, whose result is held against the reference under any setting."""

    def __init__(self, ndim: int, channels: int, rng: np.random.Generator) -> None:
        self.size = _SIZES[ndim]
        self.pixels = rng.uniform(1, 2, (channels, *reversed(self.size)))
        self.positions = pattern_positions(self.size, _COUNT, rng) + 0.02
        self._wanted: dict[tuple[GridSetting, str], np.ndarray] = {}

    def try_simply(self, function: SampleFunction, backward: bool = False) -> None:
        """Call it at one point in the middle of an image. Code that cannot do that lacks this setting or variant."""
        middle = np.divide(self.size, 2)[None] - 0.3
        points = function.variant.tensor(function.coordinates(self.size, 1).numbers(middle)[None])
        leaves = [each.requires_grad_(backward) for each in (laid_out(self.pixels, function.variant), points)]
        output = function.in_a_row(*leaves)
        if backward:
            gradients([output], leaves, [torch.ones_like(output)])

    def works_simply(self, function: SampleFunction, backward: bool = True) -> bool:
        with suppress(Refused):
            self.try_simply(function, backward)
            return True
        return False

    def observe(self, function: SampleFunction) -> np.ndarray:
        """Return its values, or NaN if it has none."""
        with suppress(Refused):
            return function.values(laid_out(self.pixels, function.variant), self._numbers(function))[0]
        return np.full(_COUNT, np.nan)

    def fit(self, function: SampleFunction, found: np.ndarray, setting: GridSetting, mistake: str = "") -> float:
        """Return the share of the values `found` that are those of `setting`."""
        return float(np.mean(np.abs(found - self._reference(function, setting, mistake)) < _ALIKE))

    def nearness(self, function: SampleFunction, found: np.ndarray, setting: GridSetting) -> tuple[float, float]:
        """Return a key by which to choose the nearest setting, where none fits."""
        mistakes = dict(self._readings(function, setting))
        best = max(self.fit(function, found, setting, mistake) for mistake in mistakes)
        return best, -float(np.nan_to_num(np.abs(found - self._reference(function, setting))).mean())

    def rounds_to_float32(self, function: SampleFunction) -> bool:
        """Return whether its values in float64 are right, but with only the digits of float32."""
        wanted = self._reference(function, function.setting)
        errors = np.abs(self.observe(function) - wanted)[np.abs(wanted) > _ALIKE]
        return bool(_FLOAT32_ERRORS[0] < np.median(errors) < _FLOAT32_ERRORS[1])

    def other_setting(self, function: SampleFunction) -> GridSetting | None:
        """Return the setting, as like the one asked for as may be, whose values the function gives."""
        found = self.observe(function)
        asked = function.setting
        by_likeness = sorted(_KNOWN, key=lambda each: sum(a != b for a, b in zip(each, asked, strict=True)))
        return next((each for each in by_likeness if self.fit(function, found, each) == 1), None)

    def explain(self, function: SampleFunction) -> Iterator[str]:
        """Yield what the function does in place of its setting, if that can be told."""
        asked = function.setting
        if actual := self.other_setting(function):
            yield from _differences(asked, actual)
            return
        found = self.observe(function)
        yield from (each for each, _ in self._readings(function, asked) if self.fit(function, found, asked, each) == 1)
        wanted = self._reference(function, asked)
        factor = found @ wanted / (wanted @ wanted)
        if np.abs(found - factor * wanted).max() < _ALIKE:
            yield f"its values are {factor:.4g} times the right ones"

    def _numbers(self, function: SampleFunction) -> np.ndarray:
        """Return the numbers that it is given. They are the same under every setting."""
        unaligned = replace(function, setting=function.setting._replace(align_corners=False))
        return unaligned.coordinates(self.size, _COUNT).numbers(self.positions)

    @one_thread()
    def _reference(self, function: SampleFunction, setting: GridSetting, mistake: str = "") -> np.ndarray:
        if (setting, mistake) not in self._wanted:
            positions = next(each for name, each in self._readings(function, setting) if name == mistake)[None]
            weights = matrices(positions, self.size, setting, torch.zeros(positions.shape))
            self._wanted[setting, mistake] = pull(torch.from_numpy(self.pixels[None, :1]), weights).numpy().ravel()
        return self._wanted[setting, mistake]

    def _readings(self, function: SampleFunction, setting: GridSetting) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the positions that its numbers mean, and then what each common mistake makes of them."""
        takes = function.implementation.takes
        ndim = len(self.size)
        numbers = self._numbers(function)
        coordinates = replace(function, setting=setting).coordinates(self.size, _COUNT)
        right = coordinates.positions(numbers)
        yield "", right
        last = np.subtract(self.size, 1)
        for shift, words in ((0.5, "half a pixel"), (1, "one pixel")):
            for sign in (1, -1):
                yield f"{words} off: it reads at the position {sign * shift:+g}", right + sign * shift
        for order in list(permutations(range(ndim)))[1:]:
            moved = [name for axis, name in enumerate("xyz"[:ndim]) if order[axis] != axis]
            swap = f"{', '.join(moved[:-1])} and {moved[-1]} swapped"
            if len(moved) == 3:
                swap += f" for {', '.join('xyz'[axis] for axis in order)}"
            yield swap, coordinates.positions(numbers[:, order])
            if takes != "grid":
                yield f"{swap} after they are normalised", (right / last)[:, order] * last
                yield f"{swap} in the sizes by which it normalises", right / last[list(order)] * last
        for axis in range(ndim):
            yield f"it reads the image {_FLIPS[axis]}", np.where(np.arange(ndim) == axis, last - right, right)
        if takes == "grid":
            yield "it reads the grid as pixels, not as -1 to 1", numbers
            yield "it reads the grid as 0 to 1, not as -1 to 1", coordinates.positions(2 * numbers - 1)
            return
        yield "half a pixel off at the edges: it mixes the two align_corners rules", right * self.size / last - 0.5
        yield "its positions shrink: it mixes the two align_corners rules", (right + 0.5) * last / self.size
        if takes in DISPLACEMENT_CONVENTIONS:
            yield "it subtracts the flow in place of adding it", coordinates.positions(-numbers)
            yield f"it takes positions, not displacements: see {spelled('takes', 'map')}", numbers


def _differences(asked: GridSetting, actual: GridSetting) -> Iterator[str]:
    for wanted, found in zip(asked[:2], actual[:2], strict=True):
        if wanted != found:
            yield f"asked for {wanted}; behaves as {found}"
    if asked.align_corners != actual.align_corners:
        yield f"ignores align_corners={asked.align_corners}; behaves as {actual.align_corners}"
