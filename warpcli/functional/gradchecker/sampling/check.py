"""Every check of sampling on one input, under every setting, type, layout and backend."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import groupby

import numpy as np
from torch import Tensor

from warpcli.functional.gradchecker.findings import CALLS, VALUE, Expected, Places, SectionBuilder, Task
from warpcli.functional.gradchecker.implementation import Implementation
from warpcli.functional.gradchecker.inputs import CheckInput
from warpcli.functional.gradchecker.reference import GridSetting
from warpcli.functional.gradchecker.sampling import exactness, patterns, probes, slopes
from warpcli.functional.gradchecker.sampling.behaviour import Screen
from warpcli.functional.gradchecker.sampling.function import SampleFunction
from warpcli.functional.gradchecker.sampling.judge import Case, judge
from warpcli.functional.gradchecker.sampling.probes import EDGE_REGIONS, FIELD, REGIONS
from warpcli.functional.gradchecker.sampling.settings import Wanted, functions_of
from warpcli.functional.gradchecker.sampling.slopes import ADJOINT, Measured
from warpcli.functional.gradchecker.shapes import SHAPE_ROWS, Shape, real_shapes
from warpcli.functional.gradchecker.trials import IMAGE_GRADIENT, is_explained
from warpcli.functional.gradchecker.variants import DTYPES, FIRST, LAYOUTS, SECOND
from warpcli.records import replace

AGREEMENT = "backends"
FILL = "fill"
ROWS = (*REGIONS, FIELD, ADJOINT, *SHAPE_ROWS, FILL, exactness.IDENTITY, exactness.NON_FINITE, AGREEMENT)
_PROBES = 96  # in each region
_PATTERN_PROBES = 240
_FILLS = (2.5, -1, 0, 0.75, 3)  # one for each channel
_MOSTLY = 0.5  # of the probes: with more values wrong, the others are right only by chance
_FEW = 0.25  # of a region's probes: with fewer informative, its edges count as flat


class SamplingCheck:
    def __init__(
        self, implementation: Implementation, data: CheckInput, wanted: Wanted, rng: np.random.Generator
    ) -> None:
        self.implementation = implementation
        self.data = data
        self.wanted = wanted
        self.rng = rng
        self.builder = SectionBuilder("sample", data, ROWS, FIRST)
        self.probes = probes.choose_probes(data, _PROBES, rng)
        self.informative = probes.is_varied(data, self.probes.positions)
        self.errors = np.zeros(len(self.informative))  # each probe's worst, in tolerances
        self.identity = exactness.identity_probes(data.size, rng)
        weights = rng.uniform(0.25, 1, (len(data.pixels), len(self.errors)))
        self.weights = weights / weights.sum(0)

        self.plain = Shape.plain(data.ndim, max(len(data.pixels), 2))
        self.pattern = rng.uniform(1, 9, (self.plain.channels, *reversed(self.plain.size)))
        on_pattern = probes.pattern_positions(self.plain.size, _PATTERN_PROBES, rng)
        self.pattern_probes = Places(on_pattern, {exactness.NON_FINITE: slice(None)})
        self.screen = Screen(data.ndim, len(data.pixels), rng)
        self.functions = functions_of(implementation, wanted, self.screen, self.builder)

        self._image = lru_cache(1)(partial(slopes.laid_out, data.pixels))  # a large image is held in one form at a time
        self._cases: dict[tuple[GridSetting, str], Case] = {}
        # Other code's trials stop at the first derivative unless it has given a second one on real pixels.
        self._orders = dict.fromkeys(self.functions, wanted.order if implementation.is_ours else 1)
        self._faults: dict[GridSetting, set[str]] = {setting: set() for setting in self.functions}  # checks that failed

    @property
    def has_flat_edges(self) -> bool:
        return any(self.informative[self.probes.regions[name]].mean() < _FEW for name in EDGE_REGIONS)

    def leave_out_splines(self) -> bool:
        """Drop the settings that read every pixel, and return whether there were any."""
        splines = [setting for setting in self.functions if setting.is_spline]
        for setting in splines:
            del self.functions[setting]
        return bool(splines)

    def tasks(self, on_patterns: bool) -> Iterator[Task]:
        """Yield the checks on real pixels, and then, if asked, those that need only noise."""
        for dtype in DTYPES:
            for layout in LAYOUTS:
                for variants in self.functions.values():
                    if alike := [each for each in variants if each.variant[:2] == (dtype, layout)]:
                        yield partial(self._check_real_pixels, alike)
        if not on_patterns:
            return
        for variants in self.functions.values():
            yield partial(self._check_adjoint, variants, self._new_rng())
        for shape in real_shapes(self.data.ndim):
            if 1 in shape.size and self.implementation.takes != "grid":
                continue  # code that makes pixels into a grid divides by 0 there
            for variants in self._take_turns(list(self.functions), shape):
                yield partial(self._check_shape, variants, shape, self._new_rng())
        if self.implementation.callee:
            yield partial(self._check_extremes, self._new_rng())
        shape = self.plain._replace(row=FILL, channels=len(_FILLS))
        for padding in ("zeros", "fov") if self.implementation.is_ours else ():
            for variants in self._take_turns([each for each in self.functions if each.padding == padding], shape):
                filled = [replace(each, extras={"fill": _FILLS}) for each in variants]
                yield partial(self._check_shape, filled, shape, self._new_rng())

    def _new_rng(self) -> np.random.Generator:
        return np.random.default_rng(self.rng.integers(1 << 62))

    def _take_turns(self, settings: list[GridSetting], shape: Shape) -> Iterator[list[SampleFunction]]:
        """Yield some variants of some of the settings, in which to try one shape. All of them would take minutes."""
        if len(settings) <= 1:
            yield from (self.functions[setting] for setting in settings)
        elif self.implementation.is_ours and self.wanted.is_broad:
            is_many = len(shape.size) == 3 and shape.batch * shape.channels > 2
            quick = [each for each in settings if not (is_many and each.has_margins)]
            on_cpu = [each for each in self._any_of(quick or settings) if each.variant.device == "cpu"]
            usual = self._any_of([each for each in settings if each.mode == self.wanted.usual_mode] or settings)
            on_cuda = [each for each in usual if each.variant.device == "cuda" and each.variant.dtype == "float32"]
            turn = self.rng.integers(1 << 16)
            yield [on_cpu[turn % len(on_cpu)]] if on_cpu else []
            yield [] if shape.is_large else on_cuda
        else:
            for _, alike in groupby(settings, lambda setting: (setting.mode, setting.padding)):
                variants = self._any_of(list(alike))
                forms = set(zip(DTYPES, self.rng.permutation(LAYOUTS), strict=True))  # each type in another layout
                yield [each for each in variants if each.variant[:2] in forms] or variants

    def _any_of(self, settings: list[GridSetting]) -> list[SampleFunction]:
        return self.functions[settings[self.rng.integers(len(settings))]]

    def _check_real_pixels(self, functions: list[SampleFunction], builder: SectionBuilder) -> None:
        """Check functions that differ only in their backend."""
        setting = functions[0].setting
        key = setting, functions[0].variant.dtype
        is_new = key not in self._cases
        if is_new:
            self._cases[key] = judge(functions[0], self.data.pixels, self.probes, self.weights)
        case = self._cases[key]
        if is_new and key[1] == self.functions[setting][0].variant.dtype:
            self._count(builder, case)

        first_results: dict[str, tuple[str, Measured]] = {}
        for function in functions:
            variant = function.variant
            image = self._image(variant._replace(backend=variant.device))
            should_work = partial(self.screen.works_simply, function)
            with variant.running():
                with builder.under(function.conditions, CALLS, should_work):
                    self._compare(builder, function, image, case, first_results)
                if VALUE in self._faults[setting]:
                    continue
                if is_new and not self._faults[setting] and (function is functions[0] or variant.device == "cuda"):
                    with builder.under(function.conditions, CALLS, should_work):
                        slopes.check_both_gradients(builder, function, image, case)
                with builder.under(function.conditions):
                    self._check_exactness(builder, function, image)

    def _count(self, builder: SectionBuilder, case: Case) -> None:
        builder.count(case.places, case.kinks, self.informative)
        builder.count(case.places._replace(row=AGREEMENT), case.kinks, self.informative)
        builder.count(Places.everywhere(ADJOINT), informative=self.informative.any())
        builder.count(self.identity, informative=probes.is_varied(self.data, self.identity.positions))
        builder.count(self.pattern_probes)

    def _compare(
        self,
        builder: SectionBuilder,
        function: SampleFunction,
        image: Tensor,
        case: Case,
        first_results: dict[str, tuple[str, Measured]],
    ) -> None:
        faults = self._faults[function.setting]
        is_wrong = np.zeros((len(self.errors), 1), bool)
        for result in slopes.measure(function, image, case, self.wanted.order):
            if result.check == SECOND:
                self._orders[function.setting] = 2
            # Where a value is wrong its slopes must be too, and naming them would hide the cause.
            found = np.where(is_wrong, result.expected.low, result.found)
            errors = builder.compare(result.check, result.quantities, case.places, found, result.expected)
            self.errors = np.maximum(self.errors, errors)
            is_wrong |= errors[:, None] > 1
            if errors.max() > 1 and result.check not in faults:
                faults.add(result.check)
                if result.check == VALUE:
                    self._explain(builder, function)
            if is_wrong.mean() > _MOSTLY and result.check == VALUE:
                return
            if result.check == FIRST and not self.implementation.is_ours:
                slopes.warn_of_flat_side(builder, case, result._replace(found=np.where(is_wrong, np.inf, found)))

            backend, first = first_results.setdefault(result.check, (function.variant.backend, result))
            if first is not result:  # instruction sets give the same bits, but a GPU may round differently
                tolerance = 2 * result.expected.tolerance if function.variant.device == "cuda" else 0.0
                same = Expected(first.found, first.found, tolerance)
                places = case.places._replace(regions={AGREEMENT: slice(None)})
                check = f"agreement with {backend}"
                builder.compare(check, result.quantities, places, result.found, same, exactness.lapse(function))

    def _explain(self, builder: SectionBuilder, function: SampleFunction) -> None:
        known = builder.section.behaviour
        sentences = (f"Cause: {words}." for words in self.screen.explain(function))
        known += [each for each in sentences if each not in known]

    def _check_exactness(self, builder: SectionBuilder, function: SampleFunction, image: Tensor) -> None:
        if self.implementation.is_ours:
            exactness.check_unknown_positions(builder, function, self.pattern)
        if not function.setting.is_spline:
            exactness.check_identity(builder, function, image, self.identity)
            exactness.check_non_finite_pixels(builder, function, self.pattern, self.pattern_probes)

    def _check_adjoint(self, variants: list[SampleFunction], rng: np.random.Generator, builder: SectionBuilder) -> None:
        faults = self._faults[variants[0].setting]
        if VALUE in faults:
            return
        shape = self.plain._replace(row=ADJOINT, points=(_PATTERN_PROBES, 1, 1)[: self.data.ndim])
        trial = patterns.sampling_trial(variants[0], shape, self._orders[variants[0].setting], rng)
        builder.count(trial.places)
        failures = builder.failures
        first_results: dict[tuple[str, ...], np.ndarray] = {}
        for function in variants:
            should_work = partial(self.screen.works_simply, function)
            only = IMAGE_GRADIENT if faults else ""
            measured = trial.check(builder, function, function.variant, function.conditions, should_work, only)
            if self.implementation.is_ours and function.variant.device == "cpu" and builder.failures == failures:
                found = np.concatenate([each.found.ravel() for each in measured])
                if not np.array_equal(found, first_results.setdefault(function.variant[:2], found)):
                    builder.record(AGREEMENT, "agreement", "failed", "instruction sets give different image gradients")
        if builder.failures > failures:
            faults.add(ADJOINT)

    def _check_shape(
        self, variants: list[SampleFunction], shape: Shape, rng: np.random.Generator, builder: SectionBuilder
    ) -> None:
        if not variants or self._faults[variants[0].setting] or is_explained(builder, shape, [CALLS]):
            return
        trial = patterns.sampling_trial(variants[0], shape, self._orders[variants[0].setting], rng)
        builder.count(trial.places)
        for function in variants:
            should_work = partial(self.screen.works_simply, function)
            trial.check(builder, function, function.variant, function.conditions, should_work)

    def _check_extremes(self, rng: np.random.Generator, builder: SectionBuilder) -> None:
        """Try what is too slow for every setting under the first that blends pixels, and has no fault."""
        sound = [each for each in self.functions if each.mode in ("linear", "cubic") and not self._faults[each]]
        for function in self.functions[sound[0]] if sound else ():
            if function.variant[:2] == ("float32", "contiguous"):
                patterns.check_half_image(function, self.data.ndim, rng, builder)
                if self.data.ndim > 1 and not function.fills_image:  # a flow of that size would take gigabytes
                    patterns.check_huge_image(function, self.data.ndim, rng, builder)
