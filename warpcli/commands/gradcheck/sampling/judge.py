"""What the derivatives must be, from float64 values of the forward pass alone.

Sampling is a polynomial of degree 3 or less on each axis between knots, which lie at pixel centres and half way
between them. Four values on one side of a probe therefore give that side's derivatives with no truncation error, so
the step can be large and rounding small. A probe on a knot is approached from both sides. Any other is approached from
the side away from its nearest knot, however close that is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from warpcli.commands.gradcheck.comparison import Expected
from warpcli.commands.gradcheck.sampling.function import GridSetting

Forward = Callable[[np.ndarray], np.ndarray]  # from a float64 grid (probes, ..., ndim) to values (probes, ...)

_NODES = np.arange(1, 5) / 20  # pixels from the probe; the next knot is at least a quarter away
_VALUE, _SLOPE, _HALF_CURVATURE, _ = np.linalg.inv(np.vander(_NODES, increasing=True))
_CURVATURE = 2 * _HALF_CURVATURE
_AMPLIFICATION = (np.abs(_VALUE).sum(), np.abs(_SLOPE).sum(), np.abs(_SLOPE).sum() ** 2)  # of rounding, by order
_ROUNDINGS = (16, 32, 128)  # allowed to the code under test, in epsilons of the largest pixel nearby, by order
_EPS64 = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class LocatedProbes:
    """Where the probes of a grid really lie. Each array is (probes, ndim)."""

    positions: np.ndarray  # in pixels
    grid: np.ndarray  # the same, normalised, in float64
    sides: np.ndarray  # with a further axis for the lower and the upper approach: -1 and 1 on a knot, else alike
    doubt: np.ndarray  # by how many pixels other code's own rounding may miss the position


def locate(grid: np.ndarray, size: tuple[int, ...], setting: GridSetting, exact: bool) -> LocatedProbes:
    """Snap in the grid's own precision: after promotion, a float32 pixel centre is just a point beside the kink."""
    eps = np.finfo(grid.dtype).eps
    scale = setting.scale(size)
    shift = np.subtract(size, 1) / 2
    scaled = grid.astype(float) * scale
    positions = scaled + shift
    knots = np.rint(2 * positions) / 2
    if exact:
        doubt = np.zeros_like(positions)
        snaps = (knots % 1 == 0) & (np.abs(scaled - (knots - shift)) <= 2 * eps * scale)
    else:
        doubt = 2 * eps * (np.abs(scaled) + size)
        snaps = np.abs(positions - knots) <= doubt
    positions = np.where(snaps, knots, positions)
    away = np.sign(positions - knots)[..., None]
    inward = _on_cliff(positions, size, setting) * np.sign(shift - knots) * doubt / 2
    promoted = np.where(snaps, setting.normalise(knots + inward, size), grid)
    return LocatedProbes(positions, promoted, np.where(away == 0, [-1, 1], away), doubt)


def _on_cliff(positions: np.ndarray, size: tuple[int, ...], setting: GridSetting) -> np.ndarray:
    """Where `fov` jumps to the fill. Other code may land on either side, so it is judged inside and allowed 0."""
    return (setting.padding == "fov") & ((positions == -0.5) | (positions == np.subtract(size, 0.5)))


def lower_share(positions: np.ndarray, size: tuple[int, ...], setting: GridSetting) -> np.ndarray:
    """The kink rule: how much of a derivative comes from the lower side."""
    _, padding, align_corners = setting
    last = np.subtract(size, 1)
    # Between centres only nearest and the end of `fov` jump, and a point on a jump belongs to the upper side.
    share = np.where(positions % 1 == 0, 0.5, 0.0)
    has_kinks = setting.interpolator.taps == 2
    if not has_kinks or padding in ("mirror", "wrap") or (padding == "reflection" and align_corners):
        return share
    index = positions % size if padding == "reflection" else positions
    starts = index == 0
    ends = index == last
    if padding == "zeros":
        starts = starts | (index == -1)
        ends = ends | (index == last + 1)
    return np.where(starts != ends, ends, share)


@dataclass(frozen=True, eq=False)
class Verdict:
    """Derivatives are per pixel."""

    value: Expected  # (probes, 1)
    slope: Expected  # (probes, ndim)
    curvature: Expected | None  # (probes, ndim * ndim)
    kinks: np.ndarray  # (probes,): the sides disagree
    inner_slope: np.ndarray  # (probes, ndim): the rule's slope where the other side is flat padding, else 0


def judge(
    forward: Forward,
    located: LocatedProbes,
    size: tuple[int, ...],
    setting: GridSetting,
    tolerances: list[np.ndarray],
    order: int,
    exact: bool,
) -> Verdict:
    """With `exact`, what the kink rule gives. Otherwise anything between the sides."""
    count, ndim = located.grid.shape
    unit = setting.unit(size)
    share = lower_share(located.positions, size, setting)
    shares = np.stack([share, 1 - share], -1)
    on_cliff = _on_cliff(located.positions, size, setting)
    # For each axis, (probes, side, node, ndim): the steps along it.
    steps = [(located.sides[:, a, :, None] * _NODES / unit[a])[..., None] * np.eye(ndim)[a] for a in range(ndim)]

    def expect(sided: np.ndarray, weights: np.ndarray, tolerance: np.ndarray) -> Expected:
        if exact:
            ruled = (sided * weights).sum(-1)
            return Expected(ruled, ruled, tolerance)
        allowed = np.concatenate([sided, np.where(on_cliff[..., None].any(1, keepdims=True), 0, sided)], -1)
        return Expected(allowed.min(-1), allowed.max(-1), tolerance)

    lines = np.stack([forward(located.grid[:, None, None] + step) for step in steps], 1)  # (probes, axis, side, node)
    slopes = lines @ _SLOPE * located.sides
    sided = [lines @ _VALUE, slopes]

    curvature = None
    if order == 2:
        quadrants, weights = np.zeros((2, count, ndim, ndim, 2, 2))
        for a in range(ndim):
            quadrants[:, a, a] = (lines[:, a] @ _CURVATURE)[..., None]
            weights[:, a, a] = shares[:, a, :, None] / 2
        for a, b in combinations(range(ndim), 2):
            plane = forward(
                located.grid[:, None, None, None, None] + steps[a][:, :, None, :, None] + steps[b][:, None, :, None]
            )
            signs = located.sides[:, a, :, None] * located.sides[:, b, None]
            quadrants[:, a, b] = quadrants[:, b, a] = plane @ _SLOPE @ _SLOPE * signs
            weights[:, a, b] = weights[:, b, a] = shares[:, a, :, None] * shares[:, b, None]
        sided.append(quadrants.reshape(count, -1, 4))
        curvature = expect(sided[2], weights.reshape(count, -1, 4), tolerances[2])

    values = forward(located.grid[:, None])
    if not exact:  # on a jump, other code may land on either side
        corners = located.doubt[:, None] / unit * list(product((-1, 1), repeat=ndim))
        values = np.concatenate([values, forward(located.grid[:, None] + corners)], 1)
    value = Expected(values.min(1, keepdims=True), values.max(1, keepdims=True), tolerances[0])

    kinks = np.any([(np.ptp(each, axis=-1) > limit).any(1) for each, limit in zip(sided, tolerances, strict=False)], 0)
    other_is_flat = np.abs((slopes * (1 - shares)).sum(-1)) <= tolerances[1]
    inner = np.where((located.positions % 1 == 0) & (share != 0.5) & other_is_flat, (slopes * shares).sum(-1), 0)
    return Verdict(value, expect(slopes, shares, tolerances[1]), curvature, kinks, inner)


def tolerances(
    located: LocatedProbes, size: tuple[int, ...], largest: np.ndarray, spread: np.ndarray, eps: float
) -> list:
    """For the value and each derivative, (probes, 1), from the largest pixel around each probe and their range."""
    reach = (np.abs(located.positions) + size).max(1)
    noise = 4 * _EPS64 * (4 * largest + reach * spread)  # in one value of the forward pass
    misplaced = located.doubt.sum(1) * spread
    return [
        (roundings * eps * largest + amplification * noise + 3 ** (order + 1) * misplaced)[:, None]
        for order, (roundings, amplification) in enumerate(zip(_ROUNDINGS, _AMPLIFICATION, strict=True))
    ]
