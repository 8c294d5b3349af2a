"""Checking a sampler on the user's image, and at the positions that a field points to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.engine.inputs import parse_specs
from warpcli.engine.names import check_names
from warpcli.engine.opening import open_job
from warpcli.engine.request import Request
from warpcli.errors import WarpError, require
from warpcli.functional.gradchecker.inputs import CheckInput
from warpcli.functional.gradchecker.report import Report
from warpcli.functional.gradchecker.run import check, split
from warpcli.geometry.steps import for_frame
from warpcli.geometry.tiles import tiles
from warpcli.io.files import Outputs, suffix
from warpcli.notes import note
from warpcli.ops.chains.route import Route, coordinates
from warpcli.options.choices import CHECKED_OPS, one_of
from warpcli.options.settings import Settings
from warpcli.records import replace
from warpcli.remedies import Remedy, spelled
from warpcli.transforms.spec import TransformSpec

_FIELD_POSITIONS = 4096  # kept, for probes to be chosen from
_FIELD_REACH = 1 << 16  # pixels outside the image; further out, a float32 grid cannot tell them apart


def gradcheck(
    input: Path | None,
    reference: Path | None,
    reading: Settings,
    *,
    transforms: Sequence[str],
    impl: str,
    ops: Sequence[str],
    seed: int,
    plot: Path | None,
    **choices: Any,
) -> Report:
    """Return the report. The arguments are the command's flags, and an empty list of names means all of them."""
    specs = parse_specs(transforms)
    ops = [one_of("op", name, CHECKED_OPS) for name in split(ops)]
    if input is None and (specs or reference):
        raise WarpError("A field needs the image that it points into. Name that image first.")
    if ops and "sample" not in ops and (plot or specs or reference):
        raise WarpError("Fields and plots are about sampling.", remedies=[Remedy("ops", "check that too", "sample")])
    if reading.align_corners and not specs:
        note(f"{spelled('align_corners', True)} only says how to read a field. Both settings are always checked.")
    if plot:
        if suffix(plot) != ".png":
            raise WarpError(f"{plot}: the plot is a PNG picture, so its name must end in .png.")
        check_names([plot], [input, reference], specs)
        require("matplotlib", "plot", "A plot")

    data = _open_input(input, specs, reference, reading, np.random.default_rng(seed)) if input else None
    report, checks = check(
        impl, data, ops=ops, backend=reading.backend, seed=seed, may_fork=not (input or plot), **choices
    )
    if plot:
        from warpcli.commands.gradcheck.plot import draw

        with Outputs() as outputs, outputs.writing(plot) as temporary:
            draw(checks, temporary)
    return report


def _open_input(
    path: Path, specs: tuple[TransformSpec, ...], reference: Path | None, settings: Settings, rng: np.random.Generator
) -> CheckInput:
    image, transforms = open_job(Request(specs=specs, input=path, reference=reference, settings=settings))
    data = CheckInput.of_image(path.name, image)
    if not specs and not reference:
        return data

    bound = transforms.bind(image)
    if bound.grid.ndim != image.grid.ndim:
        raise WarpError(f"{path}: it is {image.grid.ndim}D, but the transforms are {bound.grid.ndim}D.")
    route = Route.from_grid(CPU, bound.grid).through(for_frame(bound.chain, 0)).into(image.grid)
    notes = list(data.notes)
    field = _field_probes(route, bound.grid.shape, image.grid.size, rng, notes) - (data.crop or 0)
    if not len(field):
        name = specs[0].path if specs else reference
        remedy = Remedy("convention", "say what its numbers mean")
        raise WarpError(f"{name}: none of its positions is known and near {path}.", remedies=[remedy])
    return replace(data, field=field, notes=tuple(notes))


def _field_probes(
    route: Route, shape: tuple[int, ...], size: tuple[int, ...], rng: np.random.Generator, notes: list[str]
) -> np.ndarray:
    """Return some of the route's positions, up to half of them from within a pixel of the image's edge."""
    last = np.subtract(size, 1)[:, None]
    elsewhere = []
    at_edge = []
    lost = 0

    def some(points: np.ndarray, count: int) -> np.ndarray:
        return points[rng.choice(len(points), min(count, len(points)), replace=False)]

    for box in tiles(shape):
        positions = coordinates(CPU, route.tile(box)).reshape(len(size), -1)
        outside = np.maximum(-positions, positions - last).max(0)
        usable = outside <= _FIELD_REACH  # and not NaN
        lost += int(np.count_nonzero(~usable))
        elsewhere.append(positions.T[some(np.flatnonzero(usable & (np.abs(outside) > 1)), _FIELD_POSITIONS)])
        at_edge.append(positions.T[some(np.flatnonzero(np.abs(outside) <= 1), _FIELD_POSITIONS)])
    if lost:
        notes.append(f"{lost} of the field's positions are unknown or over {_FIELD_REACH} pixels away, and not probed.")
    edge = some(np.concatenate(at_edge), _FIELD_POSITIONS // 2)
    return np.concatenate([edge, some(np.concatenate(elsewhere), _FIELD_POSITIONS - len(edge))])
