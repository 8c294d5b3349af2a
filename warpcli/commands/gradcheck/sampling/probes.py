"""Where to sample: positions chosen on purpose, region by region. They are in pixels, x first."""

from collections.abc import Callable
from itertools import product

import numpy as np

from warpcli.commands.gradcheck.comparison import Places
from warpcli.commands.gradcheck.inputs import CheckInput

EDGE_REGIONS = ("low edge", "high edge", "corners", "just inside", "just outside", "far outside")
REGIONS = ("interior", "pixel centres", *EDGE_REGIONS)
FIELD = "field"
_FIELD_PROBES = 256
_CANDIDATES = 16  # for each probe, so that the few places where an image is not flat are found


def choose_probes(data: CheckInput, count: int, rng: np.random.Generator, row: str | None = None) -> Places:
    """`count` in each region, where the image is not flat if possible, and then those of the user's field."""
    chosen = {}
    for region in REGIONS:
        candidates = _draw(region, np.array(data.size), count * _CANDIDATES, rng)
        varied = is_varied(data, candidates).reshape(_CANDIDATES, count)
        # A column's candidates are all of one kind, so preferring some cannot starve an axis or a side.
        chosen[region] = candidates.reshape(_CANDIDATES, count, -1)[varied.argmax(0), np.arange(count)]
    if data.field is not None:
        varied = is_varied(data, data.field)
        runs = np.array_split(np.arange(len(varied)), min(len(varied), _FIELD_PROBES))
        chosen[FIELD] = data.field[[run[varied[run].argmax()] for run in runs]]
    ends = np.cumsum([len(points) for points in chosen.values()])
    regions = {name: slice(end - len(points), end) for (name, points), end in zip(chosen.items(), ends, strict=True)}
    return Places(np.concatenate(list(chosen.values())), regions, row)


def _draw(region: str, size: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
    """One axis, each in turn, makes a point belong to the region. The others lie inside, on pixel centres or not."""
    ndim = len(size)
    last = size - 1
    kind = np.arange(total) % (total // _CANDIDATES)
    margin = np.where(size > 3, 1, 0)
    between = rng.uniform(margin, last - margin, (total, ndim))
    centres = rng.integers(size > 2, last - (size > 2) + 1, (total, ndim)).astype(float)
    if region == "interior":
        return between
    if region == "corners":
        return (kind[:, None] >> np.arange(ndim) & 1) * last.astype(float)

    axis = kind % ndim
    high = kind // ndim % 2 == 1
    turn = kind // (2 * ndim)
    n = size[axis]
    each = np.arange(total)
    small = 10 ** rng.uniform(-6, -0.3, total)

    def outside(*distances: np.ndarray | float) -> np.ndarray:
        distance = np.stack(np.broadcast_arrays(*distances))[turn % len(distances), each]
        return np.where(high, n - 1 + distance, -distance)

    # Padding has kinks of its own: half a pixel out, one and two pixels out, and wherever a copy of the image ends.
    along: dict[str, Callable[[], np.ndarray]] = {
        "pixel centres": lambda: centres[each, axis],
        "low edge": lambda: np.zeros(total),
        "high edge": lambda: n - 1.0,
        "just inside": lambda: outside(-small, -small, -rng.random(total), -0.5),
        "just outside": lambda: outside(small, 0.5, 1, 2 * rng.random(total), 2),
        "far outside": lambda: outside(2 + 3 * n * rng.random(total), np.maximum(n + rng.integers(-1, 2, total), 3)),
    }
    points = np.where((kind % 7 < 3)[:, None], centres, between)
    points[each, axis] = along[region]()
    return points


def is_varied(data: CheckInput, points: np.ndarray) -> np.ndarray:
    around = np.rint(points).astype(int)[:, None] + list(product((-1, 0, 1), repeat=data.ndim))
    values = data.pixels[:, *around.clip(0, np.subtract(data.size, 1)).T[::-1]]
    return (values.max(1) > values.min(1)).any(0)
