"""All that `warp gradcheck` does."""

import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path

import numpy as np

from warpcli.commands.gradcheck.derived.check import check_derived
from warpcli.commands.gradcheck.implementation import Implementation
from warpcli.commands.gradcheck.inputs import SHIPPED, CheckInput, open_input
from warpcli.commands.gradcheck.pooling.check import check_pooling
from warpcli.commands.gradcheck.precompile import precompile
from warpcli.commands.gradcheck.report import Report, Section
from warpcli.commands.gradcheck.sampling.adjoint import IMAGE_GRADIENT
from warpcli.commands.gradcheck.sampling.check import SamplingCheck
from warpcli.commands.gradcheck.sampling.function import GridSetting
from warpcli.commands.gradcheck.sampling.probes import EDGE_REGIONS, REGIONS
from warpcli.engine.inputs import parse_specs
from warpcli.engine.names import check_names
from warpcli.errors import WarpError, require
from warpcli.io.files import Outputs, suffix
from warpcli.notes import note
from warpcli.options.choices import CHECKED_OPS, DERIVED_OPS, one_of
from warpcli.options.sampling import DIFFERENTIABLE_MODES, PADDINGS, differentiable_mode
from warpcli.options.settings import Settings

_CROP = (24, 21, 18)
_FEW = 0.25  # of a region's probes: with fewer informative, its edges are checked again on a crop


def gradcheck(
    input: Path | None,
    transforms: Sequence[str],
    reference: Path | None,
    reading: Settings,
    *,
    ops: Sequence[str],
    impl: str,
    modes: Sequence[str],
    paddings: Sequence[str],
    order: int,
    seed: int,
    plot: Path | None,
) -> Report:
    """The arguments are the command's flags. An empty list of names means all of them."""
    modes = _modes(modes)
    settings = list(map(GridSetting._make, product(modes, _names("padding", paddings, PADDINGS), (False, True))))
    specs = parse_specs(transforms)
    rng = np.random.default_rng(seed)
    if input is None and (specs or reference):
        raise WarpError("A field needs the image that it points into: warp gradcheck INPUT --field FILE.")
    if reading.align_corners and not specs:
        note("--align-corners only says how to read a field. Both settings are always checked.")
    if plot:
        if suffix(plot) != ".png":
            raise WarpError(f"{plot}: the plot is a PNG picture, so its name must end in .png.")
        check_names([plot], [input, reference], specs)
        require("matplotlib", "plot", "--plot")

    # What other code prints must not end up in the JSON, and its warnings would come once for each setting.
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        implementation = Implementation.load(impl)
        backends = implementation.backends(reading.backend)
        ops = _ops(ops, implementation)
        if "sample" not in ops and (plot or specs or reference):
            raise WarpError("--field, --reference and --plot are about sampling. Add --op sample, or leave them out.")
        inputs = [open_input(input, specs, reference, reading, rng)] if input else _shipped(rng)

        checks: list[SamplingCheck] = []
        pending = list(inputs) if "sample" in ops else []
        if pending and "cuda" in backends and implementation.is_ours:
            note("A first run on CUDA compiles its kernels, which may take a minute. --backend cpu leaves it out.")
            precompile({data.ndim for data in pending}, modes, order, "cuda")
        while pending:
            check = SamplingCheck(implementation, pending.pop(0), settings, backends, order, rng)
            check.run()
            checks.append(check)
            if input and len(checks) == 1:
                pending += _crop_if_edges_are_flat(check, rng)
        sections = [check.builder.finish() for check in checks]
        for op, data in product([op for op in ops if op != "sample"], inputs):
            if op not in DERIVED_OPS:
                sections.append(check_pooling(op, implementation, data, backends, order, seed))
            elif op == "splat" or data.ndim > 1:
                sections.append(check_derived(op, data, settings, backends, order, seed))
        if not sections:
            raise WarpError(f"{input}: it is 1D, and affine-sample takes a picture or a volume.")

        passed = _passed(implementation, sections)
        if plot:
            from warpcli.commands.gradcheck.plot import draw

            with Outputs() as outputs, outputs.writing(plot) as temporary:
                draw(checks, temporary)
    return Report(implementation.name, passed, order, seed, sections)


def _names(what: str, given: Sequence[str], choices: Sequence[str]) -> list[str]:
    names = [one_of(what, name, choices) for each in given for name in each.split(",")]
    return list(dict.fromkeys(names or choices))


def _modes(given: Sequence[str]) -> list[str]:
    modes = [differentiable_mode(name) for each in given for name in each.split(",")]
    return list(dict.fromkeys(modes or DIFFERENTIABLE_MODES))


def _ops(given: Sequence[str], implementation: Implementation) -> list[str]:
    if implementation.is_ours:
        return _names("op", given, CHECKED_OPS)
    usual = ["sample"] if implementation.is_one_function else [op for op in CHECKED_OPS if op not in DERIVED_OPS]
    ops = _names("op", given or usual, CHECKED_OPS)
    if derived := [op for op in ops if op in DERIVED_OPS]:
        raise WarpError(f"--op {derived[0]} checks warp's own function, so it takes no --impl.")
    if implementation.is_one_function and len(ops) > 1:
        raise WarpError(f"--impl {implementation.name} is one function, so give one --op for it.")
    return ops


def _shipped(rng: np.random.Generator) -> list[CheckInput]:
    photo, brain = (open_input(SHIPPED / name, (), None, Settings(), rng) for name in ("photo.png", "brain.nii.gz"))
    return [photo, brain.busiest(_CROP, rng)]


def _crop_if_edges_are_flat(check: SamplingCheck, rng: np.random.Generator) -> list[CheckInput]:
    """Scans end in air and drawings in blank paper. A crop gives them edges that can show a fault."""
    rows = [check.builder.rows[name] for name in EDGE_REGIONS]
    if all(row.informative >= _FEW * row.probes for row in rows):
        return []
    half = tuple(min(most, max(n // 2, 2)) for most, n in zip(_CROP, check.data.size, strict=False))
    crop = check.data.busiest(half, rng)
    if crop.size == check.data.size or not np.ptp(crop.pixels.reshape(len(crop.pixels), -1), axis=1).any():
        return []
    check.builder.section.notes.append("Its edges are mostly flat, so a crop that cuts through it is checked too.")
    return [crop]


def _passed(implementation: Implementation, sections: list[Section]) -> bool:
    refusals = [each for section in sections for each in section.unsupported]
    if any(row.result == "failed" for section in sections for row in section.rows):
        return False
    if implementation.is_ours:
        return not refusals
    sloped = [row for each in sections for row in each.rows if each.op != "sample" or row.name in REGIONS]
    if all(row.result == "unchecked" for row in sloped):
        # Settings that it does not have at all say less than what stopped it in the others.
        refusal = min(refusals, key=lambda each: each.stage != "first derivative")
        what = "derivative in the grid" if any(IMAGE_GRADIENT in each.checks for each in sections) else "derivative"
        raise WarpError(
            f"No {what} of {implementation.name} could be checked. Its {refusal.stage} gave: {refusal.reason}"
        )
    return True
