"""Choosing what to check, and going through it."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from contextvars import copy_context
from copy import deepcopy
from itertools import product
from math import prod
from mmap import mmap
from pathlib import Path
from random import Random
from threading import Event, Thread
from typing import Any

import numpy as np
import torch
from torch import Tensor

from warpcli.engine.forks import CAN_FORK, Forks
from warpcli.errors import WarpError
from warpcli.functional.gradchecker.derived import plan_derived
from warpcli.functional.gradchecker.findings import Plan, Section, SectionBuilder, Task
from warpcli.functional.gradchecker.implementation import Implementation
from warpcli.functional.gradchecker.inputs import CROP, CheckInput, shipped
from warpcli.functional.gradchecker.pooling.check import plan_pooling
from warpcli.functional.gradchecker.report import Report
from warpcli.functional.gradchecker.sampling.check import SamplingCheck
from warpcli.functional.gradchecker.sampling.probes import REGIONS
from warpcli.functional.gradchecker.sampling.settings import Wanted
from warpcli.functional.gradchecker.shapes import real_shapes
from warpcli.functional.gradchecker.trials import IMAGE_GRADIENT
from warpcli.functional.gradchecker.variants import FIRST, one_thread
from warpcli.io.images import open_image
from warpcli.notes import note
from warpcli.options.choices import CHECKED_OPS, DERIVED_OPS, one_of
from warpcli.options.conventions import DISPLACEMENT_CONVENTIONS
from warpcli.options.sampling import DIFFERENTIABLE_MODES, PADDINGS, differentiable_mode
from warpcli.progress import Progress
from warpcli.records import replace
from warpcli.remedies import Remedy, spelled
from warpcli.threads import parallel_map, thread_count

Names = str | Sequence[str]  # with or without commas; none means all

_MODEST = {1: (4096,), 2: (256, 192), 3: (40, 36, 32)}  # sizes at which work on every pixel is still quick


def gradcheck(
    function: str | Callable[..., Any],
    image: Tensor | np.ndarray | str | os.PathLike[str] | None = None,
    *,
    takes: str = "grid",
    op: Names = (),
    mode: Names = (),
    padding: Names = (),
    backend: str = "auto",
    order: int = 2,
    seed: int = 0,
) -> Report:
    """Check a sampler's values and derivatives, as `warp gradcheck` does, and return the report.

    The report is true if the check passed, so a test can say `assert gradcheck(my_sampler)`.

    Args:
        function: A function, an `nn.Module` or its class, an `autograd.Function`, `"warp"` or `"torch"`.
        image: A file, or a tensor or array (N, C, *spatial). None means a small photo and a brain.
        takes: What its second argument holds: a `grid` as in `grid_sample`, or a `map`, `flow`, `coords` or `voxel`
            field as in `warp`.
        op: `sample`, `max-pool` or `adaptive-max-pool`; for warp itself also `affine-sample` and `splat`.
        mode, padding: Check only these. Each is a name or a list of names.
        backend: `cpu`, `cuda`, or `auto` for all that there are.
        order: The highest derivative, 1 or 2.
        seed: Chooses the probes.

    >>> gradcheck(torch.nn.functional.grid_sample, torch.rand(1, 3, 5, 7), mode="linear", padding="border").passed
    True
    """
    data = None if image is None else _input_of(image)
    return check(function, data, takes, op, mode, padding, backend, order, seed)[0]


def _input_of(image: Tensor | np.ndarray | str | os.PathLike[str]) -> CheckInput:
    if isinstance(image, str | os.PathLike):
        return CheckInput.of_image(Path(image).name, open_image(Path(image)))
    if not isinstance(image, Tensor | np.ndarray) or not 3 <= image.ndim <= 5 or 0 in image.shape:
        found = tuple(image.shape) if isinstance(image, Tensor | np.ndarray) else type(image).__name__
        raise WarpError(f"The image must be a file, or (N, C, *spatial) with 1 to 3 spatial axes, not {found}.")
    first = image[0].double().numpy(force=True) if isinstance(image, Tensor) else image[0]
    return CheckInput.of_pixels("the image", np.moveaxis(first, 0, -1))


def check(
    function: str | Callable[..., Any],
    data: CheckInput | None,
    takes: str,
    ops: Names,
    modes: Names,
    paddings: Names,
    backend: str,
    order: int,
    seed: int,
    may_fork: bool = False,
) -> tuple[Report, list[SamplingCheck]]:
    """Return the report, and the checks of sampling. Those can be plotted unless they ran in a fork."""
    if order not in (1, 2):
        raise WarpError(f"{spelled('order')} must be 1 or 2, not {order!r}.")
    modes = list(dict.fromkeys(map(differentiable_mode, split(modes))))
    paddings = list(dict.fromkeys(one_of("padding", name, PADDINGS) for name in split(paddings)))

    # What other code prints must not end up in the JSON, and its warnings would come once for each setting.
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"), torch.inference_mode(False):
        implementation = Implementation(function, takes)
        backends = implementation.backends(backend)
        wanted = Wanted(modes or DIFFERENTIABLE_MODES, paddings or PADDINGS, [*modes, *paddings], backends, order)
        ops = _ops(split(ops), implementation, about_sampling=bool(data or paddings))
        inputs = [data] if data else shipped(np.random.default_rng(seed))
        with nullcontext() if implementation.callee else one_thread():  # a race in the user's code needs several
            if implementation.is_ours and "cuda" in backends:
                _compile_kernels(_plan(implementation, ops, inputs, wanted._replace(backends=["cuda"]), seed)[0])
            plans, checks = _plan(implementation, ops, inputs, wanted, seed)
            sections = _carry_out(plans, may_fork and not implementation.callee and "cuda" not in backends)
    return Report(implementation.name, _passed(implementation, sections), order, seed, sections), checks


def _plan(
    implementation: Implementation, ops: Sequence[str], inputs: Sequence[CheckInput], wanted: Wanted, seed: int
) -> tuple[list[Plan], list[SamplingCheck]]:
    """Return the work. What each backend is given depends on the seed, and not on which other backends there are."""
    rng = np.random.default_rng(seed)
    plans = []
    checks = []
    for data in inputs if "sample" in ops else ():
        for sampling, on_patterns in _sampling_checks(implementation, data, wanted, rng):
            checks.append(sampling)
            plans.append(Plan(sampling.builder, list(sampling.tasks(on_patterns))))
    for op, (index, data) in product([op for op in ops if op != "sample"], enumerate(inputs)):
        if op not in DERIVED_OPS:
            plans.append(plan_pooling(op, implementation, data, wanted.backends, wanted.order, seed))
        elif op == "splat" or data.ndim > 1:
            shapes = list(real_shapes(data.ndim))[index :: len(inputs)]  # one code serves every dimension
            plans.append(plan_derived(op, data, wanted, shapes, rng))
    if not plans:
        raise WarpError(f"{inputs[0].name}: it is 1D, and affine-sample takes a picture or a volume.")
    return plans, checks


def _carry_out(plans: Sequence[Plan], may_fork: bool) -> list[Section]:
    """Return each plan's section. Most of the time is Python's, which forks can share and threads cannot."""
    sections: dict[int, Section] = {}
    numbers = range(len(plans))
    with _showing_progress(plans) as done:

        def carry_out(number: int) -> Section:
            for task in plans[number].tasks:
                task(plans[number].builder)
                done[number] += 1
            return plans[number].builder.finish()

        if not (may_fork and CAN_FORK and thread_count() > 1):
            return list(map(carry_out, numbers))
        Forks(min(thread_count(), len(plans))).run(carry_out, numbers, sections.__setitem__)
    return [sections[number] for number in numbers]


@contextmanager
def _showing_progress(plans: Sequence[Plan]) -> Iterator[np.ndarray]:
    """Give a count of finished tasks for each plan, in memory that forks share. A bar follows their sum."""
    done = np.frombuffer(mmap(-1, 8 * len(plans)), np.int64)
    ended = Event()

    def follow() -> None:
        shown = 0
        with Progress(sum(len(plan.tasks) for plan in plans), "check") as progress:
            while not ended.wait(0.2):
                count = int(done.sum())
                progress.advance(count - shown)
                shown = count

    follower = Thread(target=copy_context().run, args=[follow], daemon=True)
    follower.start()
    try:
        yield done
    finally:
        ended.set()
        follower.join()


def _compile_kernels(plans: Sequence[Plan]) -> None:
    """Rehearse the work on all cores, and drop what it finds. The check itself would compile one kernel at a time."""
    remedy = Remedy("backend", "leave CUDA out", "cpu")
    note("A first run on CUDA compiles its kernels, which may take a few minutes.", remedies=[remedy])
    work = [(task, plan.builder) for plan in plans for task in plan.tasks]
    Random(0).shuffle(work)  # or all threads would wait for the kernel that neighbouring tasks share

    def rehearse(item: tuple[Task, SectionBuilder]) -> None:
        task, builder = item
        with torch.autograd.set_multithreading_enabled(False):  # or one thread of torch's would run every backward pass
            task(deepcopy(builder))
        progress.advance()

    with Progress(len(work), "check", "compiling") as progress:
        parallel_map(rehearse, work)


def split(names: Names) -> list[str]:
    return [name for each in ([names] if isinstance(names, str) else names) for name in each.split(",")]


def _ops(given: Sequence[str], implementation: Implementation, about_sampling: bool) -> list[str]:
    ops = list(dict.fromkeys(one_of("op", name, CHECKED_OPS) for name in given))
    if not ops and (about_sampling or implementation.callee):
        return ["sample"]
    if implementation.is_ours:
        return ops or list(CHECKED_OPS)
    if derived := [op for op in ops if op in DERIVED_OPS]:
        raise WarpError(f"{spelled('op', derived[0])} checks warp's own function, and not {implementation.name}.")
    if implementation.callee and len(ops) > 1:
        raise WarpError(f"{implementation.name} is one function, so give one {spelled('op')} for it.")
    return ops or [op for op in CHECKED_OPS if op not in DERIVED_OPS]


def _sampling_checks(
    implementation: Implementation, data: CheckInput, wanted: Wanted, rng: np.random.Generator
) -> Iterator[tuple[SamplingCheck, bool]]:
    """Yield the checks of one input and of its crops, each with whether it is the first of its settings."""
    if implementation.takes != "grid" and 1 in data.size:
        doubled = np.tile(data.pixels, [1, *(2 if n == 1 else 1 for n in data.pixels.shape[1:])])
        data = replace(data, pixels=doubled).noting("Its axis of one pixel is repeated, so that it can be normalised.")

    modest = _MODEST[data.ndim]
    if prod(data.size) > prod(modest) and implementation.takes in DISPLACEMENT_CONVENTIONS and data.field is None:
        data = data.busiest(modest, rng).noting("A flow has a vector for every pixel, so a crop is used.")

    first = SamplingCheck(implementation, data, wanted, rng)
    splines_apart = prod(data.size) > prod(modest) and first.leave_out_splines()
    if first.functions or not splines_apart:
        yield first, True
    if splines_apart:
        crop = data.busiest(modest, rng).noting("A spline reads every pixel, so it is checked on a crop.")
        yield SamplingCheck(implementation, crop, wanted._replace(modes=["bspline"]), rng), True

    if first.has_flat_edges:  # scans end in air, and drawings in blank paper
        half = tuple(min(most, max(n // 2, 2)) for most, n in zip(CROP, data.size, strict=False))
        crop = data.busiest(half, rng)
        if crop.size != data.size and np.ptp(crop.pixels.reshape(len(crop.pixels), -1), axis=1).any():
            first.builder.section.notes.append("Its edges are mostly flat, so a crop through it is checked too.")
            yield SamplingCheck(implementation, crop, wanted, rng), False


def _passed(implementation: Implementation, sections: list[Section]) -> bool:
    refusals = [each for section in sections for each in section.unsupported]
    if any(row.result == "failed" for section in sections for row in section.rows):
        return False
    if implementation.is_ours:
        return not refusals
    sloped = [row for each in sections for row in each.rows if each.op != "sample" or row.name in REGIONS]
    if any(row.result != "unchecked" for row in sloped):
        return True
    # Settings that it does not have at all say less than what stopped it in the others.
    refusal = min(refusals, key=lambda each: each.stage != FIRST)
    what = "derivative in the grid" if any(IMAGE_GRADIENT in each.checks for each in sections) else "derivative"
    message = f"No {what} of {implementation.name} could be checked. Its {refusal.stage} gave: {refusal.reason}"
    if not refusal.call:
        raise WarpError(message)
    remedies = [Remedy("takes", "say what its second argument holds")] if sections[0].op == "sample" else []
    raise WarpError(f"{message}\nIt was called as {refusal.call}.", remedies=remedies)
