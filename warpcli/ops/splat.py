"""Push each pixel to its position, in bilinear shares. Summing the shares is the adjoint of linear sampling."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from warpcli.backends.buffers import as_batch
from warpcli.backends.interface import Backend
from warpcli.caching import cached_property
from warpcli.geometry.mapping import Mapping
from warpcli.ops.chains.route import coordinates
from warpcli.ops.sampling.kernels import scatter
from warpcli.ops.sampling.positions import Positions
from warpcli.options.sampling import Sampling

SAFE_EXPONENTS = 40  # within this range, exp(weight - largest) times a small share is still a normal float32


class _Push(NamedTuple):
    """One call of the scatter kernel."""

    positions: Positions
    mode: str
    factors: np.ndarray | None  # (*positions.shape), which multiply the values. A pixel with 0 pushes nothing


class _Corner(NamedTuple):
    """The same corner of the cell around each point."""

    pixels: np.ndarray  # (ndim, *points), x first
    live: np.ndarray  # which points give it a share, inside the frame
    shares: np.ndarray  # of those points
    targets: np.ndarray  # their pixels, as flat indices


@dataclass(frozen=True, eq=False)
class Splatter:
    """Pushes any number of frames to the same positions. A pixel whose position or weight is unknown pushes nothing."""

    backend: Backend
    positions: Positions
    shape: tuple[int, ...]  # of the result
    dtype: np.dtype  # of the sums: float32 or float64
    blend: str = "mean"  # or sum, softmax or closest
    weights: np.ndarray | None = None  # (*positions.shape). Softmax and closest need them; the others need them >= 0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """From values (*positions.shape, channels) to (*shape, channels), with 0 where nothing arrives."""
        sums = self._add(values)
        if self.blend != "sum":
            with np.errstate(all="ignore"):
                sums /= np.where(self.reached, self._shares, 1)
        return sums

    @property
    def reached(self) -> np.ndarray:
        """Whether anything arrives at each pixel, shaped (*shape, 1)."""
        return self._shares > 0

    @cached_property
    def _shares(self) -> np.ndarray:
        return self._add(np.broadcast_to(self.dtype.type(1), (*self.positions.shape, 1)))

    def _add(self, values: np.ndarray) -> np.ndarray:
        each = (self._scatter(values, push) for push in self._pushes())
        sums = next(each)
        with np.errstate(all="ignore"):
            for more in each:
                sums += more
        return sums

    def _scatter(self, values: np.ndarray, push: _Push) -> np.ndarray:
        if push.factors is not None:
            factors = push.factors.astype(self.dtype)[..., None]
            with np.errstate(all="ignore"):
                values = np.multiply(values, factors, out=np.zeros(values.shape, self.dtype), where=factors > 0)
        backend = self.backend
        sums = np.empty((*self.shape, values.shape[-1]), self.dtype)
        out = backend.destination(as_batch(sums))
        sampling = Sampling(push.mode, ("zeros",) * len(self.shape))
        scatter(backend, push.positions, sampling, backend.upload(as_batch(values)), [], out)
        backend.download(out, as_batch(sums))
        return sums

    def _pushes(self) -> Iterator[_Push]:
        if self.weights is None:
            yield _Push(self.positions, "linear", None)
            return
        known = np.isfinite(self.weights)
        if self.blend in ("sum", "mean"):
            yield _Push(self.positions, "linear", np.where(known, self.weights, 0))
            return
        weights = np.where(known, self.weights.astype(float), -np.inf)
        largest = float(weights.max(where=known, initial=np.finfo(float).min))
        least = float(weights.min(where=known, initial=largest))
        if self.blend == "softmax" and largest - least <= SAFE_EXPONENTS:
            yield _Push(self.positions, "linear", np.exp(weights - largest))
        else:
            yield from self._pushes_by_corner(weights)

    def _pushes_by_corner(self, weights: np.ndarray) -> Iterator[_Push]:
        """Each weight counts against the largest that reaches the same pixel, so none overflows or leaves a hole."""
        points = np.where(weights > -np.inf, coordinates(self.backend, self.positions), np.nan)
        peaks = np.full(self.shape, -np.inf).ravel()
        for corner in _corners(points, self.shape):
            np.maximum.at(peaks, corner.targets, weights[corner.live])
        unmoved = Mapping.of(np.eye(len(points) + 1))
        for corner in _corners(points, self.shape):
            with np.errstate(over="ignore"):
                behind = weights[corner.live] - peaks[corner.targets]
            factors = np.zeros(weights.shape)
            factors[corner.live] = corner.shares * (np.exp(behind) if self.blend == "softmax" else behind == 0)
            at_corner = Positions(unmoved, weights.shape, base=self.backend.upload(corner.pixels[None]))
            yield _Push(at_corner, "nearest", factors)


def _corners(points: np.ndarray, shape: tuple[int, ...]) -> Iterator[_Corner]:
    points = np.where(np.isfinite(points), points, np.nan)
    low = np.floor(points)
    per_axis = (-1, *[1] * (points.ndim - 1))
    size = np.reshape(shape[::-1], per_axis)
    for steps in product((0, 1), repeat=len(shape)):
        pixels = low + np.reshape(steps, per_axis)
        shares = (1 - np.abs(points - pixels)).prod(axis=0)
        live = (shares > 0) & ((pixels >= 0) & (pixels < size)).all(axis=0)
        targets = np.ravel_multi_index([along[live].astype(np.intp) for along in pixels[::-1]], shape)
        yield _Corner(pixels, live, shares[live], targets)
