"""Notes on a job that looks like a mistake, each with its likely cure. They look at a few hundred pixels."""

from math import prod

import numpy as np

from warpcli.engine.labels import looks_like_labels
from warpcli.engine.plan import Plan
from warpcli.engine.warper import Routes
from warpcli.geometry.grid import Pixels
from warpcli.geometry.steps import Affine, InverseField
from warpcli.notes import note
from warpcli.ops.chains.footprints import footprints_at, lattice
from warpcli.ops.chains.route import Route

_PROBES = 512
_PROBES_BY_REGION = 64  # as each may cost the decoding of a chunk
_VALUES = 1024
_ALIASED_LENGTH = 2.01  # of a step of the output, in the input's pixels
_LEAST_EXPECTED = 16  # probes that would have been inside, for their absence to mean something
_FOLDED_SHARE = 0.005


def hint_at_values(plan: Plan, frame: Pixels) -> None:
    path = plan.source.path
    if not plan.sampling.interpolator.copies and looks_like_labels(frame):
        note(
            f"{path}: this looks like a label map, and {plan.sampling.mode} interpolation blends labels. "
            "To keep them, use --mode label or --mode nearest."
        )
    dtype = plan.result.dtype
    if dtype.kind not in "iu" or np.can_cast(frame.dtype, dtype):
        return
    count = round(_VALUES ** (1 / (len(frame.shape) - 1)))
    values = frame[tuple(slice(None, None, -(-size // count)) for size in frame.shape[:-1])]
    values = values[np.isfinite(values) & (values != 0)]
    if not values.size:
        return
    cure = "--dtype rounds and does not rescale. Scale the values first, or write a type and format that holds them"
    if np.mean(np.abs(values) <= 1) > 0.9 and np.mean(values % 1 != 0) > 0.5:
        note(f"{path}: its values lie between 0 and 1, so as {dtype.name} the result is almost black. {cure}.")
    elif np.mean((values < np.iinfo(dtype).min) | (values > np.iinfo(dtype).max)) > 0.01:
        note(f"{path}: some of its values are outside the range of {dtype.name}, and are clipped. {cure}.")


def hint_at_positions(plan: Plan, routes: Routes, *, by_region: bool) -> None:
    size = plan.result.grid.size
    probes = _PROBES_BY_REGION if by_region else _PROBES
    indices = lattice(size, round(probes ** (1 / len(size))))
    found, lengths = footprints_at(routes.points, size, indices)
    inside = _is_inside(found, plan)
    if mistake := _map_as_flow(plan, indices, found, inside) or _nothing_shown(plan, found, lengths, inside):
        note(f"{plan.output}: {mistake}")
    elif plan.antialias and routes.antialias.falls_short:
        note(f"{plan.output}: it is aliased where a step spans more than {routes.antialias.most} input pixels.")
    elif plan.settings.antialias is None and not (plan.antialias or plan.sampling.interpolator.copies):
        _hint_at_aliasing(plan, lengths[:, inside])
    for step in routes.chain:
        if isinstance(step, InverseField) and _folded_share(step, routes.tiles, probes) > _FOLDED_SHARE:
            note(
                f"{plan.output}: an inverted field folds, so some pixels have two sources and show either one. "
                "To push a picture along its flow, use `warp splat`."
            )
            break


def _is_inside(positions: np.ndarray, plan: Plan) -> np.ndarray:
    size = np.array(plan.source.grid.size)[:, None]
    return ((positions >= -0.5) & (positions <= size - 0.5)).all(axis=0)


def _map_as_flow(plan: Plan, indices: np.ndarray, found: np.ndarray, inside: np.ndarray) -> str | None:
    """Then the vectors themselves lie inside the input, and range over much of it."""
    if len(plan.conventions) != 1 or plan.conventions[0] not in ("flow", "voxel") or inside.mean() > 0.5:
        return None
    vectors = found - indices
    as_positions = _is_inside(vectors, plan)
    if (
        as_positions.mean() < 0.5
        or (np.ptp(vectors[:, as_positions], axis=1) < np.divide(plan.source.grid.size, 3)).any()
    ):
        return None
    absolute = "map" if plan.conventions[0] == "flow" else "coords"
    return (
        f"{1 - inside.mean():.0%} of it lies outside the input. The field was read as displacements, but it looks "
        f"like positions, as cv2.remap takes them. If so, write {plan.transforms.specs[0].path},{absolute}."
    )


def _nothing_shown(plan: Plan, found: np.ndarray, lengths: np.ndarray, inside: np.ndarray) -> str | None:
    known = np.isfinite(found).all(axis=0) & np.isfinite(lengths).all(axis=0)
    if known.sum() < _LEAST_EXPECTED:
        return None
    cure = "Check the transforms' direction, order and units: `warp diagnose` tries each reading."
    if any(map(_looks_transposed, plan.chain)):
        cure = "A matrix has its shift in the last row, as MATLAB's do. If so, add ,transpose to its name."
        if _median(lengths[:, known].max(axis=0)) < 0.01:
            return f"nearly all of it shows one pixel of the input. {cure}"
    if any(rule.repeats for rule in plan.sampling.padding_rules):
        return None
    # A small input may rightly leave most of a large reference empty.
    covered = _median(lengths[:, known].prod(axis=0)) * prod(plan.result.grid.size)
    expected = known.sum() * min(1, prod(plan.source.grid.size) / max(covered, 1))
    if expected >= _LEAST_EXPECTED and inside.sum() < 0.05 * expected:
        return f"nearly all of it lies outside the input, and holds only padding. {cure}"
    return None


def _looks_transposed(step: object) -> bool:
    return isinstance(step, Affine) and bool(step.matrix[-1, :-1].any()) and not step.matrix[:-1, -1].any()


def _hint_at_aliasing(plan: Plan, lengths: np.ndarray) -> None:
    longest = np.fmax.reduce(lengths, axis=0)
    shrunk = longest[longest > _ALIASED_LENGTH]
    if len(shrunk) > len(longest) / 4:
        note(
            f"{plan.output}: the input is shrunk {round(_median(shrunk), 1):g} times, so fine detail will be aliased. "
            "To average it, add --antialias."
        )


def _folded_share(step: InverseField, route: Route, probes: int) -> float:
    """Of the field's pixels, those that do not come back from a round trip."""
    grid = step.field.grid
    indices = lattice(grid.size, round(probes ** (1 / grid.ndim)))
    start = grid.affine[:-1, :-1] @ indices + grid.affine[:-1, -1:]
    end = route.function_of((step.field, step))(start)
    with np.errstate(invalid="ignore"):
        return float(np.mean(np.abs(np.linalg.solve(grid.affine[:-1, :-1], end - start)).max(axis=0) > 1))


def _median(values: np.ndarray) -> float:
    """NumPy's own imports its masked arrays, which takes longer than all these checks."""
    return float(np.sort(values)[len(values) // 2])
