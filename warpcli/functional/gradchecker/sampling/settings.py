"""Which of the settings that were asked for a sampler has, and in which variants."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from warpcli.functional.gradchecker.findings import CALLS, SectionBuilder
from warpcli.functional.gradchecker.implementation import Implementation
from warpcli.functional.gradchecker.reference import GridSetting
from warpcli.functional.gradchecker.sampling.behaviour import Screen
from warpcli.functional.gradchecker.sampling.function import SampleFunction
from warpcli.functional.gradchecker.variants import DTYPES, LAYOUTS, TensorVariant, single_on_cuda
from warpcli.options.conventions import DISPLACEMENT_CONVENTIONS
from warpcli.records import replace

Functions = dict[GridSetting, list[SampleFunction]]  # each setting's variants

_NOT_TORCHS = {"bspline", "mirror", "wrap", "fov"}
_FEW_SETTINGS = 12
_WORDS = {"mode": "{}", "padding": "{} padding", "align_corners": "align_corners={}"}


class Wanted(NamedTuple):
    """What the user asked to have checked."""

    modes: Sequence[str]
    paddings: Sequence[str]
    named: Sequence[str]  # those of them that were asked for by name
    backends: Sequence[str]
    order: int

    @property
    def settings(self) -> list[GridSetting]:
        return [GridSetting(*each) for each in product(self.modes, self.paddings, (False, True))]

    @property
    def variants(self) -> list[TensorVariant]:
        return [TensorVariant(*each) for each in product(DTYPES, LAYOUTS, self.backends)]

    @property
    def is_broad(self) -> bool:
        return len(self.settings) > _FEW_SETTINGS

    @property
    def usual_mode(self) -> str:
        """The mode in which a broad check tries all else on CUDA, where each combination is a kernel to compile."""
        return "linear" if "linear" in self.modes else self.modes[0]


def functions_of(implementation: Implementation, wanted: Wanted, screen: Screen, builder: SectionBuilder) -> Functions:
    """Return what can be checked, and record why the rest cannot."""
    if implementation.is_ours:
        return {setting: _our_variants(implementation, setting, wanted) for setting in wanted.settings}

    # Settings that differ only in what the function cannot be told are one call.
    fixed = [part for part in GridSetting._fields if part not in implementation.keywords]
    first = {part: getattr(wanted.settings[0], part) for part in fixed}
    settings = list(dict.fromkeys(setting._replace(**first) for setting in wanted.settings))
    candidates = [SampleFunction(implementation, *each) for each in product(settings, wanted.variants)]
    is_flow = implementation.takes in DISPLACEMENT_CONVENTIONS
    if is_flow or not any(screen.works_simply(each, False) for each in candidates):
        filling = [replace(each, fills_image=True) for each in candidates]
        if is_flow or any(screen.works_simply(each, False) for each in filling):
            candidates = filling

    functions: Functions = {}
    for function in candidates:
        if _foreign_names(function, wanted) and not screen.works_simply(function, False):
            continue
        with builder.under({name: value for name, value in function.conditions.items() if name not in fixed}):
            screen.try_simply(function)
            functions.setdefault(function.setting, []).append(function)
    if fixed and functions:
        functions = _with_fixed_parts(functions, fixed, wanted, screen, builder)
    kept = {setting: each for setting, each in functions.items() if _is_known(each[0], wanted, screen)}
    offered = {name for each in candidates for name in _foreign_names(each, wanted)}
    if kept and (lacking := sorted(offered.difference(*kept))):
        builder.section.notes.append(f"Like torch, it lacks {', '.join(lacking)}.")
    return {setting: _in_true_types(each, screen, builder) for setting, each in kept.items()}


def _our_variants(implementation: Implementation, setting: GridSetting, wanted: Wanted) -> list[SampleFunction]:
    """Return every variant, or in a broad check every other one.

    The corner rule only changes the numbers of a matrix that the same loops apply. So the two rules share the types
    and layouts between them, and every loop still meets every probe.
    """
    variants = wanted.variants
    if wanted.is_broad:
        forms = list(zip(DTYPES, LAYOUTS[::-1] if setting.align_corners else LAYOUTS, strict=True))
        if setting.is_spline:  # whose prefilter is slow, so the paddings share them too
            forms = [forms[(wanted.paddings.index(setting.padding) + setting.align_corners) % 2]]
        variants = [each for each in variants if each[:2] in forms]
        if setting.mode != wanted.usual_mode:
            variants = single_on_cuda(variants)
    return [SampleFunction(implementation, setting, variant) for variant in variants]


def _with_fixed_parts(
    functions: Functions, fixed: Sequence[str], wanted: Wanted, screen: Screen, builder: SectionBuilder
) -> Functions:
    """Return the functions under the mode, padding and corner rule that they have, or else the nearest allowed."""
    choices = [{part: getattr(setting, part) for part in fixed} for setting in wanted.settings]
    choices = list({tuple(choice.values()): choice for choice in choices}.values())
    observed = [(each[0], screen.observe(each[0])) for each in functions.values()]

    def fits(choice: dict) -> int:
        return sum(screen.fit(each, found, each.setting._replace(**choice)) == 1 for each, found in observed)

    def nearness(choice: dict) -> tuple[float, float]:
        return max(screen.nearness(each, found, each.setting._replace(**choice)) for each, found in observed)

    best = max(choices, key=fits)
    sentence = "It behaves as {}, and is checked as that."
    if not fits(best):
        usual = [each for each in choices if not _NOT_TORCHS.intersection(each.values())]
        best = max(usual or choices, key=nearness)
        sentence = f"Its {len(screen.size)}D values fit none of the settings tried. It is checked as the nearest: {{}}."
    found = {
        setting._replace(**best): [replace(each, setting=setting._replace(**best)) for each in variants]
        for setting, variants in functions.items()
    }
    parts = next(iter(found.values()))[0].described
    if words := [_WORDS[part].format(parts[part]) for part in fixed if part in parts]:
        builder.section.behaviour.append(sentence.format(", ".join(words)))
    return found


def _foreign_names(function: SampleFunction, wanted: Wanted) -> set[str]:
    """Return the names in its setting that torch lacks and the user did not ask for. It need not have those."""
    return _NOT_TORCHS.intersection(function.setting).difference(wanted.named)


def _is_known(function: SampleFunction, wanted: Wanted, screen: Screen) -> bool:
    """Return False if it takes a foreign name for another setting, as an `else` does."""
    foreign = _foreign_names(function, wanted)
    return not foreign or not (actual := screen.other_setting(function)) or foreign <= set(actual)


def _in_true_types(variants: list[SampleFunction], screen: Screen, builder: SectionBuilder) -> list[SampleFunction]:
    """Return the variants, less those in float64 if the function computes them in float32."""
    singles, doubles = ([each for each in variants if each.variant.dtype == dtype] for dtype in DTYPES)
    if not (singles and doubles and screen.rounds_to_float32(doubles[0])):
        return variants
    builder.conditions = singles[0].conditions
    cause = "its float64 results have only the digits of float32, so it is checked in float32, which is less sharp"
    builder.record(CALLS, "precision", "warning", cause)
    return singles
