"""What a job gets where its user has not chosen: the mode, the fill, the type, antialiasing and the padding.

Each is decided here alone, from the images, the chain and the settings. A setting that was given always wins.
"""

from collections.abc import Callable
from functools import partial
from math import isfinite
from typing import NamedTuple

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.caching import cached_property
from warpcli.engine.values import checked, is_scan, least_value
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Affine, Chain, Field, Step, for_frame
from warpcli.io.images.image import ChannelMeaning, Image
from warpcli.io.images.picture import in_greys
from warpcli.ops.chains.footprints import footprints_at, lattice
from warpcli.ops.chains.route import Route
from warpcli.options.sampling import Fill, Sampling
from warpcli.options.settings import Settings
from warpcli.records import record, replace
from warpcli.remedies import Remedy
from warpcli.space import World
from warpcli.transforms.bound import BoundChain

# Steps of the output, in the input's pixels, from which an axis is antialiased.
EVERY_STEP = 1.0
_LONG_STEP = 1.499  # 1.5, less what rounding takes
_PROBES = 256
_SLIVER = 1e-3  # of a pixel


@record
class Situation:
    """What the defaults of a warp depend on."""

    source: Image
    bound: BoundChain
    settings: Settings

    @property
    def has_transforms(self) -> bool:
        return bool(self.bound.links)

    @cached_property
    def matrix(self) -> np.ndarray | None:
        """The matrix from the output's pixels to the input's, if the chain is affine."""
        if not all(isinstance(step, Affine) for step in self.bound.chain):
            return None
        mapping = self._route(self.bound.chain).mapping
        return None if mapping.form == "projective" else mapping.tidy.carry

    @property
    def lands_on_pixels(self) -> bool:
        """Whether the job only moves whole pixels about, so that every mode copies them."""
        matrix = self.matrix
        return matrix is not None and bool((matrix == np.rint(matrix)).all()) and self.longest_step() == 1

    @property
    def keeps_projection(self) -> bool:
        """Whether a panorama stays one: it is only resized, moved sideways or displaced here and there."""
        if self.matrix is None:
            chain = self.bound.chain
            return all(isinstance(step, Affine) or (isinstance(step, Field) and not step.absolute) for step in chain)
        resizing = Grid.of_pixels(self.source.grid.size).resized(self.bound.grid.size).affine
        difference = np.abs(self.matrix - resizing)
        difference[0, -1] = 0
        return bool(difference.max() < _SLIVER)

    def longest_step(self) -> float:
        """Return how far a step of the output goes in the input, but for what displacements add here and there."""
        if self.matrix is not None:
            return float(np.linalg.norm(self.matrix[:-1, :-1], axis=0).max())
        outline: list[Step] = []
        for step in for_frame(self.bound.chain, 0):
            field = getattr(step, "field", step)  # of an inverse
            if isinstance(field, Field) and field.absolute:
                return np.inf  # only its values can tell
            if isinstance(field, Field):
                outline.append(Affine(field.carry) if field is step else Affine(field.carry).inverse())
            elif not step.arrays:
                outline.append(step)
        size = self.bound.grid.size
        probes = lattice(size, _PROBES)
        _, lengths = footprints_at(self._route(tuple(outline)), size, probes)
        return float(np.fmax.reduce(lengths, axis=None, initial=0))

    def _route(self, chain: Chain) -> Route:
        return Route.from_pixels(CPU, self.bound.grid).through(chain).into(self.source.grid)


class Choices(NamedTuple):
    source: Image  # as it is to be sampled
    sampling: Sampling
    dtype: np.dtype
    least_averaged_step: float | None  # None turns antialiasing off
    checked: Callable[[Image], Image]  # adds the checks of pixels to an image with the same header


def decide(job: Situation) -> Choices:
    mode = _mode(job)
    least_averaged_step = _antialiasing(job, mode)
    sampling = _sampling(job, mode, averages=least_averaged_step is not None)
    dtype = choose_type(job.source, job.settings, sampling)
    is_chosen = job.settings.mode is not None or job.settings.modulate  # whoever modulates has amounts, not labels
    blends_unasked = not (is_chosen or sampling.interpolator.copies)
    with_checks = partial(checked, dtype=dtype, blends_unasked=blends_unasked, keeps_values=lambda: job.lands_on_pixels)
    source = with_checks(job.source)
    if source.channel_meaning is ChannelMeaning.LABELS:  # the mode holds for all their channels
        source = replace(source, copied_channels=())
    return Choices(source, sampling, dtype, least_averaged_step, with_checks)


def with_numbers_found(source: Image, settings: Settings) -> Settings:
    """Return the settings with the file's own marker of missing pixels, and a number in place of the fill `min`."""
    declared = source.metadata.nodata
    if settings.nodata is None and declared is not None and _holds(source.dtype, declared):
        settings = replace(settings, nodata=declared)
    return replace(settings, fill=least_value(source)) if settings.fills_with_least else settings


def with_greys_if_needed(job: Situation) -> Situation:
    """Return the job in bytes if it blends line art that is to shrink, where one bit would lose the thin strokes."""
    source = job.source
    settings = job.settings
    if not source.metadata.is_line_art or source.dtype != bool or settings.copies:
        return job
    shrinks = _antialiasing(job, _mode(job)) is not None and job.longest_step() >= _LONG_STEP
    if not (shrinks if settings.dtype is None else np.dtype(settings.dtype) != bool):
        return job
    greys = in_greys(source).placed(metadata=source.metadata.in_greys())
    return Situation(greys, job.bound, replace(settings, fill=255) if settings.fill_numbers == 1 else settings)


def holds_labels(source: Image) -> bool:
    """Return whether the file says that all its values are labels or IDs."""
    return source.channel_meaning is ChannelMeaning.LABELS or len(source.copied_channels) == source.channels


def _mode(job: Situation) -> str:
    source = job.source
    settings = job.settings
    if source.channel_meaning is ChannelMeaning.LABELS:
        return settings.mode or "label"
    if holds_labels(source) and not settings.copies:  # IDs, which no mode blends
        return "nearest"
    if settings.mode:
        return settings.mode
    if _keeps_type_if_it_can(job) and job.lands_on_pixels:
        return "nearest"
    return job.bound.mode or "linear"


def _keeps_type_if_it_can(job: Situation) -> bool:
    """Return whether a scan should not become float32: it is only reordered or cropped, or large labels would merge."""
    source = job.source
    bound = job.bound
    if source.world is not World.RAS or job.settings.modulate:
        return False
    crops = any(link.file.frames_result(link.spec, bound.grid.size) for link in bound.links)
    return bool(job.settings.orient) or crops or (source.dtype.kind in "iu" and source.dtype.itemsize > 2)


def choose_fill(source: Image, settings: Settings, suggested: float | None = None) -> Fill:
    """Return the fill, with a value for each of this image's channels if it has several values."""
    if settings.fill is not None:
        return _for_channels(settings.fill_numbers, source)
    if settings.marker is not None:
        return settings.marker
    return 0 if suggested is None or holds_labels(source) else suggested


def _for_channels(fill: Fill, source: Image) -> Fill:
    """Return a colour as this picture holds it, so that one fill suits the grey and transparent pictures of a batch."""
    if not isinstance(fill, tuple) or len(fill) == source.channels:
        return fill
    colours = source.channels - source.alpha
    colour = fill[:1] if colours == 1 and len(set(fill)) == 1 else fill
    if len(colour) != colours:
        return fill  # which is refused
    if not source.alpha:
        return colour[0]
    opaque = np.iinfo(source.dtype).max if source.dtype.kind in "iu" else 1
    return (*colour, opaque)


def choose_type(source: Image, settings: Settings, sampling: Sampling) -> np.dtype:
    """Return the result's type, which holds the fill and the marker of missing pixels."""
    changes_values = settings.modulate or turned_kind(source, settings) or not sampling.interpolator.copies
    is_colour = source.dtype == np.uint8 and source.channels > 1
    if settings.dtype is not None:
        dtype = np.dtype(settings.dtype)
    elif source.world is World.RAS and changes_values and not is_colour and source.dtype != np.float64:
        dtype = np.dtype(np.float32)
    else:
        dtype = source.dtype
    # A wider type would darken a picture, whose white is its type's largest value.
    may_widen = settings.dtype is None and is_scan(source) and not is_colour
    marker = settings.marker
    needed = [("fill", value) for value in sampling.fill_values]
    for setting, value in needed if marker is None else [("nodata", marker), *needed]:
        if _holds(dtype, value):
            continue
        wider = _widened(dtype, value)
        if not may_widen:
            remedies = [
                Remedy(setting, "choose another"),
                Remedy("dtype", "hold the same values in a wider type", wider.name),
            ]
            raise WarpError(f"A result of type {dtype.name} cannot hold the {setting} {value}.", remedies=remedies)
        dtype = wider
    return dtype


def _holds(dtype: np.dtype, value: float) -> bool:
    if dtype.kind == "f":
        return not isfinite(value) or abs(value) <= float(np.finfo(dtype).max)
    if dtype.kind == "b":
        return isfinite(value)
    return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def _widened(dtype: np.dtype, value: float) -> np.dtype:
    candidates = map(np.dtype, ("uint16", "int16", "int32", "int64", "float32"))
    return next((each for each in candidates if np.can_cast(dtype, each) and _holds(each, value)), np.dtype(float))


def _antialiasing(job: Situation, mode: str) -> float | None:
    """Return the shortest step of the output, in the input's pixels, that is averaged. None turns averaging off."""
    if job.settings.antialias is not None:
        return EVERY_STEP if job.settings.antialias else None
    may_shrink = job.bound.resizes or any(link.file.shrinks for link in job.bound.links)
    if mode == "nearest" or not may_shrink:
        return None
    if not job.has_transforms:
        return EVERY_STEP
    # A registration scales a little, and averaging that would smooth a series beyond one interpolation.
    return _LONG_STEP if job.longest_step() >= _LONG_STEP else None


def _sampling(job: Situation, mode: str, *, averages: bool) -> Sampling:
    source = job.source
    settings = job.settings
    padding = settings.padding or _usual_padding(job, averages)
    fill = choose_fill(source, settings, job.bound.fill)
    align_corners = settings.align_corners or any(link.spec.align_corners for link in job.bound.links)
    sampling = Sampling.parse(mode, padding, fill, source.grid.ndim, align_corners)
    sampling.fills(source.channels)
    has_alpha = source.alpha and source.grid.ndim == 2 and source.channels in (2, 4)
    weighted = has_alpha and not sampling.interpolator.copies and not settings.straight_alpha
    return sampling._replace(alpha_weighted=weighted)


def _usual_padding(job: Situation, averages: bool) -> str:
    source = job.source
    has_extent = source.world is World.RAS or (source.grid.ndim == 3 and source.unit is not None)
    changes_scale = job.bound.resizes or (averages and job.settings.antialias is None)
    return job.bound.padding or ("fov" if has_extent or changes_scale else "zeros")


def turned_kind(source: Image, settings: Settings) -> str | None:
    """Return what is turned with the chain, if anything is: `tensor` or `vector`."""
    if settings.reorient is not None:
        return settings.reorientation[0] if settings.turns else None
    # Declared vectors may as well be colours, which ITK saves in the same way.
    return "tensor" if source.channel_meaning is ChannelMeaning.TENSOR and source.components else None


def result_meaning(source: Image, sampling: Sampling) -> ChannelMeaning:
    """Return what the result's values are. Labels that were blended are labels no longer."""
    is_blended = source.channel_meaning is ChannelMeaning.LABELS and not sampling.interpolator.copies
    return ChannelMeaning.PLAIN if is_blended else source.channel_meaning
