"""Every check of sampling on one specimen, under every setting, type, layout and backend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np
from torch import Tensor

from warpcli.commands.gradcheck.comparison import Expected, Tally
from warpcli.commands.gradcheck.implementation import LAYOUTS, Implementation, Refused, Variant
from warpcli.commands.gradcheck.inputs import Specimen
from warpcli.commands.gradcheck.sampling import adjoint, exactness
from warpcli.commands.gradcheck.sampling.case import Case, channel_weights, reference_for
from warpcli.commands.gradcheck.sampling.function import Sampler, Setting
from warpcli.commands.gradcheck.sampling.probes import FIELD, REGIONS, choose_probes, is_varied
from warpcli.commands.gradcheck.sampling.slopes import (
    SLOPE,
    Measured,
    blame_other_values,
    laid_out,
    measure,
    warn_of_flat_side,
)
from warpcli.options.choices import DTYPES

AGREEMENT = "backends"
ROWS = (*REGIONS, FIELD, adjoint.ROW, exactness.IDENTITY, exactness.NON_FINITE, AGREEMENT)
_PROBES, _PATTERN_PROBES = 96, 30  # in each region


class Cases(NamedTuple):
    real: Case
    pattern: Case


@dataclass(eq=False)
class SamplingCheck:
    implementation: Implementation
    specimen: Specimen
    settings: Sequence[Setting]
    backends: Sequence[str]
    order: int
    rng: np.random.Generator
    _counted: set[Setting] = field(default_factory=set)
    _first_backend: dict[tuple[str, str], tuple[str, Measured]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.tally = Tally("sample", self.specimen, ROWS, SLOPE)
        self.pattern = adjoint.pattern_like(self.specimen, self.rng)
        self.probes = choose_probes(self.specimen, _PROBES, self.rng)
        self.pattern_probes = choose_probes(self.pattern, _PATTERN_PROBES, self.rng, adjoint.ROW)
        self.identity = exactness.identity_probes(self.specimen.size, self.rng)
        self.errors = np.zeros(len(self.probes.positions))  # each probe's worst, in tolerances

    def run(self) -> None:
        cases = self._judge_all()
        for dtype, layout in product(DTYPES, LAYOUTS):  # outermost, so that a large image is held in one form at a time
            host = Variant(dtype, layout, "cpu")
            image, pattern = laid_out(self.specimen.pixels, host), laid_out(self.pattern.pixels, host)
            devices = {name.partition("/")[0] for name in self.backends}
            tensors = {device: (image.to(device), pattern.to(device)) for device in devices}
            for setting in self.settings:
                self._first_backend.clear()
                for backend in self.backends if (setting, dtype) in cases else ():
                    sampler = Sampler(self.implementation, setting, host._replace(backend=backend))
                    with sampler.variant.running():
                        self._check(sampler, *tensors[backend.partition("/")[0]], cases[setting, dtype])
            del image, tensors

    def _judge_all(self) -> dict[tuple[Setting, str], Cases]:
        cases, images, exact = {}, {}, self.implementation.is_ours
        channels, sources = len(self.specimen.pixels), (self.specimen, self.pattern)
        probes = self.probes, self.pattern_probes
        weights = [channel_weights(channels, len(each.positions), self.rng) for each in probes]
        for setting in self.settings:
            if (sampler := self._first_that_runs(setting)) is None:
                continue
            reference = reference_for(sampler, self.specimen.ndim)
            stands_in = reference.implementation is not self.implementation
            if stands_in:
                self._note("It does not compute in float64, so it is run in float32 and judged by warp's forward pass.")
            if reference.variant not in images:
                images[reference.variant] = [laid_out(each.pixels, reference.variant) for each in sources]
            for dtype in DTYPES[:1] if stands_in else DTYPES:
                with self.tally.under(sampler.conditions | {"dtype": dtype}):
                    inputs = zip(images[reference.variant], probes, weights, strict=True)
                    judged = [Case.judged(reference, *each, dtype, self.order, exact) for each in inputs]
                    cases[setting, dtype] = Cases(*judged)
        return cases

    def _first_that_runs(self, setting: Setting) -> Sampler | None:
        """A variant that has this forward pass. If none has, each one's refusal is recorded."""
        refusals = []
        for variant in map(Variant._make, product(DTYPES, LAYOUTS, self.backends)):
            sampler = Sampler(self.implementation, setting, variant)
            try:
                sampler.values(laid_out(self.pattern.pixels, variant), np.zeros((1, self.specimen.ndim)))
                return sampler
            except Refused as refusal:
                refusals.append((sampler, refusal))
        for sampler, each in refusals:
            with self.tally.under(sampler.conditions):
                raise each
        return None

    def _check(self, sampler: Sampler, image: Tensor, pattern: Tensor, cases: Cases) -> None:
        tally, is_first = self.tally, sampler.setting not in self._counted
        with tally.under(sampler.conditions):
            exactness.check_identity(tally, sampler, image, self.identity)
            if is_first:
                self._count(sampler.setting, cases)
            exactness.check_non_finite_pixels(tally, sampler, pattern, cases.pattern)
            if self.implementation.is_ours:
                exactness.check_unknown_positions(tally, sampler, pattern)
            self._compare(sampler, cases.real, measure(sampler, image, cases.real), image)
        with tally.under(sampler.conditions):
            if is_first:
                adjoint.check_whole_adjoint(tally, sampler, image, cases.real)
            self._compare(sampler, cases.pattern, adjoint.measure_adjoint(sampler, pattern, cases.pattern), pattern)

    def _count(self, setting: Setting, cases: Cases) -> None:
        self._counted.add(setting)
        for case in cases:
            self.tally.count(case.places, case.verdict.kinks, case.informative)
        self.tally.count(self.identity, informative=is_varied(self.specimen, self.identity.positions))
        self.tally.count(cases.pattern.places._replace(row=exactness.NON_FINITE))
        self.tally.count(cases.real.places._replace(row=AGREEMENT), cases.real.verdict.kinks, cases.real.informative)

    def _compare(self, sampler: Sampler, case: Case, results: Iterable[Measured], image: Tensor) -> None:
        is_real = case.places.row is None
        for result in results:
            errors = self.tally.compare(result.check, result.quantities, case.places, result.found, result.expected)
            if is_real:
                self.errors = np.maximum(self.errors, errors)
            if result.check == SLOPE and not self.implementation.is_ours:
                warn_of_flat_side(self.tally, case, result)
                if (errors > 1).any():
                    blame_other_values(self.tally, sampler, image, case, errors > 1)
            self._compare_backends(sampler, case, result)

    def _compare_backends(self, sampler: Sampler, case: Case, result: Measured) -> None:
        """Instruction sets give the same bits. A GPU may round differently."""
        backend = sampler.variant.backend
        other, first = self._first_backend.setdefault((result.check, case.places.row or ""), (backend, result))
        if other != backend:
            expected = Expected(first.found, first.found, 2 * result.expected.tolerance if backend == "cuda" else 0.0)
            places, lapse = case.places._replace(row=AGREEMENT), "failed" if self.implementation.is_ours else "warning"
            self.tally.compare(f"agreement with {other}", result.quantities, places, result.found, expected, lapse)

    def _note(self, text: str) -> None:
        if text not in self.tally.section.notes:
            self.tally.section.notes.append(text)
