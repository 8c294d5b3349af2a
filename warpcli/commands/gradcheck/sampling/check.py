"""Every check of sampling on one input, under every setting, type, layout and backend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np
from torch import Tensor

from warpcli.commands.gradcheck.comparison import Expected, SectionBuilder
from warpcli.commands.gradcheck.implementation import DTYPES, LAYOUTS, Implementation, Refused, TensorVariant
from warpcli.commands.gradcheck.inputs import CheckInput
from warpcli.commands.gradcheck.sampling import adjoint, exactness
from warpcli.commands.gradcheck.sampling.case import Case, channel_weights, reference_for
from warpcli.commands.gradcheck.sampling.function import GridSetting, SampleFunction
from warpcli.commands.gradcheck.sampling.probes import FIELD, REGIONS, choose_probes, is_varied
from warpcli.commands.gradcheck.sampling.slopes import (
    SLOPE,
    Measured,
    blame_other_values,
    laid_out,
    measure,
    warn_of_flat_side,
)

AGREEMENT = "backends"
ROWS = (*REGIONS, FIELD, adjoint.ROW, exactness.IDENTITY, exactness.NON_FINITE, AGREEMENT)
_PROBES = 96  # in each region
_PATTERN_PROBES = 30


class Cases(NamedTuple):
    real: Case
    pattern: Case


@dataclass(eq=False)
class SamplingCheck:
    implementation: Implementation
    data: CheckInput
    settings: Sequence[GridSetting]
    backends: Sequence[str]
    order: int
    rng: np.random.Generator
    _counted: set[GridSetting] = field(default_factory=set)
    _first_backend: dict[tuple[str, str], tuple[str, Measured]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.builder = SectionBuilder("sample", self.data, ROWS, SLOPE)
        self.pattern = adjoint.pattern_like(self.data, self.rng)
        self.probes = choose_probes(self.data, _PROBES, self.rng)
        self.pattern_probes = choose_probes(self.pattern, _PATTERN_PROBES, self.rng, adjoint.ROW)
        self.identity = exactness.identity_probes(self.data.size, self.rng)
        self.errors = np.zeros(len(self.probes.positions))  # each probe's worst, in tolerances

    def run(self) -> None:
        cases = self._judge_all()
        for dtype, layout in product(DTYPES, LAYOUTS):  # outermost, so that a large image is held in one form at a time
            host = TensorVariant(dtype, layout, "cpu")
            image = laid_out(self.data.pixels, host)
            pattern = laid_out(self.pattern.pixels, host)
            devices = {name.partition("/")[0] for name in self.backends}
            tensors = {device: (image.to(device), pattern.to(device)) for device in devices}
            for setting in self.settings:
                self._first_backend.clear()
                if (setting, dtype) not in cases:
                    continue
                for backend in self.backends:
                    function = SampleFunction(self.implementation, setting, host._replace(backend=backend))
                    with function.variant.running():
                        self._check(function, *tensors[backend.partition("/")[0]], cases[setting, dtype])
            del image, tensors

    def _judge_all(self) -> dict[tuple[GridSetting, str], Cases]:
        cases = {}
        images = {}
        exact = self.implementation.is_ours
        channels = len(self.data.pixels)
        sources = (self.data, self.pattern)
        probes = self.probes, self.pattern_probes
        weights = [channel_weights(channels, len(each.positions), self.rng) for each in probes]
        for setting in self.settings:
            if (function := self._first_that_runs(setting)) is None:
                continue
            reference = reference_for(function, self.data.ndim)
            stands_in = reference.implementation is not self.implementation
            if stands_in:
                self._note("It does not compute in float64, so it is run in float32 and judged by warp's forward pass.")
            if reference.variant not in images:
                images[reference.variant] = [laid_out(each.pixels, reference.variant) for each in sources]
            for dtype in DTYPES[:1] if stands_in else DTYPES:
                with self.builder.under(function.conditions | {"dtype": dtype}):
                    inputs = zip(images[reference.variant], probes, weights, strict=True)
                    judged = [Case.judged(reference, *each, dtype, self.order, exact) for each in inputs]
                    cases[setting, dtype] = Cases(*judged)
        return cases

    def _first_that_runs(self, setting: GridSetting) -> SampleFunction | None:
        """A variant that has this forward pass. If none has, each one's refusal is recorded."""
        refusals = []
        for variant in map(TensorVariant._make, product(DTYPES, LAYOUTS, self.backends)):
            function = SampleFunction(self.implementation, setting, variant)
            try:
                function.values(laid_out(self.pattern.pixels, variant), np.zeros((1, self.data.ndim)))
                return function
            except Refused as refusal:
                refusals.append((function, refusal))
        for function, each in refusals:
            with self.builder.under(function.conditions):
                raise each
        return None

    def _check(self, function: SampleFunction, image: Tensor, pattern: Tensor, cases: Cases) -> None:
        builder = self.builder
        is_first = function.setting not in self._counted
        with builder.under(function.conditions):
            exactness.check_identity(builder, function, image, self.identity)
            if is_first:
                self._count(function.setting, cases)
            exactness.check_non_finite_pixels(builder, function, pattern, cases.pattern)
            if self.implementation.is_ours:
                exactness.check_unknown_positions(builder, function, pattern)
            self._compare(function, cases.real, measure(function, image, cases.real), image)
        with builder.under(function.conditions):
            if is_first:
                adjoint.check_whole_adjoint(builder, function, image, cases.real)
            self._compare(function, cases.pattern, adjoint.measure_adjoint(function, pattern, cases.pattern), pattern)

    def _count(self, setting: GridSetting, cases: Cases) -> None:
        self._counted.add(setting)
        for case in cases:
            self.builder.count(case.places, case.verdict.kinks, case.informative)
        self.builder.count(self.identity, informative=is_varied(self.data, self.identity.positions))
        self.builder.count(cases.pattern.places._replace(row=exactness.NON_FINITE))
        self.builder.count(cases.real.places._replace(row=AGREEMENT), cases.real.verdict.kinks, cases.real.informative)

    def _compare(self, function: SampleFunction, case: Case, results: Iterable[Measured], image: Tensor) -> None:
        is_real = case.places.row is None
        for result in results:
            errors = self.builder.compare(result.check, result.quantities, case.places, result.found, result.expected)
            if is_real:
                self.errors = np.maximum(self.errors, errors)
            if result.check == SLOPE and not self.implementation.is_ours:
                warn_of_flat_side(self.builder, case, result)
                if (errors > 1).any():
                    blame_other_values(self.builder, function, image, case, errors > 1)
            self._compare_backends(function, case, result)

    def _compare_backends(self, function: SampleFunction, case: Case, result: Measured) -> None:
        """Instruction sets give the same bits. A GPU may round differently."""
        backend = function.variant.backend
        other, first = self._first_backend.setdefault((result.check, case.places.row or ""), (backend, result))
        if other != backend:
            tolerance = 2 * result.expected.tolerance if backend == "cuda" else 0.0
            expected = Expected(first.found, first.found, tolerance)
            places = case.places._replace(row=AGREEMENT)
            lapse = "failed" if self.implementation.is_ours else "warning"
            self.builder.compare(f"agreement with {other}", result.quantities, places, result.found, expected, lapse)

    def _note(self, text: str) -> None:
        if text not in self.builder.section.notes:
            self.builder.section.notes.append(text)
