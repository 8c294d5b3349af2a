"""Sums over pairs of pixels, which add up from tiles to frames to a whole series, and the figures that they give."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf, isfinite, log10, sqrt
from typing import NamedTuple

import numpy as np

from warpcli.commands.scores.information import mutual_information

_SAMPLES = 60_000  # pixels for the mutual information. They fill its finest histogram
_THINNING = 3  # the widths of images are often powers of 2, so halving would keep whole columns
_ROUNDING = 1e-11  # a variance under this share of the mean square is that of a constant image


@dataclass(frozen=True)
class Figures:
    """A figure is None where it is not finite or does not apply."""

    mean_error: float | None  # the mean absolute difference
    psnr: float | None  # in decibels
    correlation: float | None  # Pearson's, over all channels
    mutual_information: float | None  # normalised, from 0 to 1, of the channels' means
    dice: float | None  # the mean over the labels of either image, less the background
    pixels: int


class _Sums(NamedTuple):
    pixels: float = 0
    values: float = 0
    absolute_errors: float = 0
    squared_errors: float = 0
    results: float = 0
    references: float = 0
    squared_results: float = 0
    squared_references: float = 0
    products: float = 0


@dataclass(eq=False)
class Tally:
    sums: _Sums = field(default_factory=_Sums)
    largest: float = 0.0  # magnitude in the reference
    sample: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))  # pixels of the result and the reference
    stride: int = 1  # between the pixels of the sample
    label_sizes: Counter[float] = field(default_factory=Counter)  # in the two images together
    label_overlaps: Counter[float] = field(default_factory=Counter)

    @classmethod
    def of(cls, result: np.ndarray, reference: np.ndarray, *, labels: bool) -> "Tally":
        """Return the tally of two arrays of (pixels, channels)."""
        first = result.astype(float).ravel()
        second = reference.astype(float).ravel()
        with np.errstate(all="ignore"):
            errors = np.abs(first - second)
            sums = _Sums(
                pixels=len(result),
                values=first.size,
                absolute_errors=errors.sum(),
                squared_errors=errors @ errors,
                results=first.sum(),
                references=second.sum(),
                squared_results=first @ first,
                squared_references=second @ second,
                products=first @ second,
            )
            tally = cls(sums, float(max(second.max(initial=0), -second.min(initial=0))))
            tally.sample = np.stack([_weighted(values, np.ones(result.shape[1])) for values in (first, second)])
        if labels:
            colours = 256.0 ** np.arange(result.shape[1])  # each colour is a label
            first, second = _weighted(first, colours), _weighted(second, colours)
            tally.label_sizes = _counted(first) + _counted(second)
            tally.label_overlaps = _counted(first[first == second])
        return tally

    def add(self, other: "Tally") -> None:
        self.sums = _Sums(*(float(ours) + float(theirs) for ours, theirs in zip(self.sums, other.sums, strict=True)))
        self.largest = max(self.largest, other.largest)
        self.label_sizes.update(other.label_sizes)
        self.label_overlaps.update(other.label_overlaps)
        stride = max(self.stride, other.stride)
        self.sample = np.hstack([each.sample[:, :: stride // each.stride] for each in (self, other)])
        self.stride = stride
        while self.sample.shape[1] > _THINNING * _SAMPLES:
            self.sample = self.sample[:, ::_THINNING]
            self.stride *= _THINNING

    def figures(self, peak: float) -> Figures:
        sums = self.sums
        if not sums.pixels:
            return Figures(None, None, None, None, None, 0)
        dices = [2 * self.label_overlaps[label] / size for label, size in self.label_sizes.items()]
        has_psnr = 0 < sums.squared_errors < inf
        return Figures(
            mean_error=sums.absolute_errors / sums.values if isfinite(sums.absolute_errors) else None,
            psnr=20 * log10(peak) - 10 * log10(sums.squared_errors / sums.values) if has_psnr else None,
            correlation=_correlation(sums),
            mutual_information=mutual_information(*self.sample[:, _spread(self.sample.shape[1])]),
            dice=sum(dices) / len(dices) if dices else None,
            pixels=int(sums.pixels),
        )


def _spread(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _SAMPLES)).round().astype(int)


def _weighted(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted sum of each pixel's channels."""
    return values if len(weights) == 1 else values.reshape(-1, len(weights)) @ weights


def _counted(labels: np.ndarray) -> Counter[float]:
    found, counts = np.unique(labels[labels != 0], return_counts=True)
    return Counter(dict(zip(found.tolist(), counts.tolist(), strict=True)))


def _correlation(sums: _Sums) -> float | None:
    result_mean = sums.results / sums.values
    reference_mean = sums.references / sums.values
    result_spread = sums.squared_results - sums.results * result_mean
    reference_spread = sums.squared_references - sums.references * reference_mean
    if result_spread > _ROUNDING * sums.squared_results and reference_spread > _ROUNDING * sums.squared_references:
        correlation = (sums.products - sums.results * reference_mean) / sqrt(result_spread) / sqrt(reference_spread)
        return max(-1.0, min(1.0, correlation))
    return None
