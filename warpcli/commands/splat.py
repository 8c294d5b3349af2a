"""`warp splat`: push each pixel of an image along a field that lies on it."""

from collections.abc import Iterator
from itertools import islice, repeat
from math import prod
from pathlib import Path
from time import perf_counter

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.backends.cpu import CPU
from warpcli.backends.interface import Backend
from warpcli.engine import defaults
from warpcli.engine.by_frame import open_whole_frames, save_by_frame
from warpcli.engine.inputs import Transforms
from warpcli.engine.opening import open_transforms
from warpcli.engine.plan import carried_metadata, mask_for
from warpcli.engine.request import Request
from warpcli.engine.values import checked
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, reversed_axes, size_text
from warpcli.geometry.steps import Chain, Field, for_frame
from warpcli.geometry.tiles import whole
from warpcli.io.files import memory_limit, suffix
from warpcli.io.images import open_image
from warpcli.io.images.image import Image, no_frames
from warpcli.io.images.numbering import output_sequence
from warpcli.notes import note
from warpcli.ops.chains.route import Route
from warpcli.ops.chains.stages import field_source
from warpcli.ops.finishes.modulation import check_totals
from warpcli.ops.sampling.rounding import rounded
from warpcli.ops.splat import Splatter
from warpcli.options.choices import BLENDS, one_of
from warpcli.options.sampling import Sampling
from warpcli.records import record, replace
from warpcli.remedies import Remedy, shell_words, spelled
from warpcli.space import AxisOrder
from warpcli.transforms.bind import bind
from warpcli.transforms.bound import BoundChain

_RANKING_BLENDS = ("softmax", "closest")
_MODES = ("linear", "label")
_STEEPNESS = 4  # of the weights that a disparity gives by default. A surface two pixels nearer then hides all behind it
_NEARLY_ALL = 0.99
_WORKING_FRAMES = 4  # of floats, held at once


@record(eq=True)
class Splatted:
    """`--json` prints these fields."""

    input: Path
    output: Path
    mask: Path | None
    size: tuple[int, ...]  # x first
    channels: int
    frames: int
    dtype: str
    blend: str
    conventions: tuple[str, ...]  # how each transform was read
    holes: int  # pixels that nothing reaches, in the frame that has most
    backend: str
    seconds: float


def splat_file(request: Request, blend: str | None, weight: Path | None) -> Splatted:
    start = perf_counter()
    blend = None if blend is None else one_of("blend", blend, BLENDS)
    with request.outputs(weight) as outputs:
        job = _Splat.open(request, blend, weight)
        holes: list[int] = []
        save_by_frame(job.pushed(holes), job.mask(), request, outputs)
    result = job.result
    if min(holes) > _NEARLY_ALL * prod(result.grid.size):
        note(f"{request.output}: nearly all of it is holes. Check the field's units and convention.")
    return Splatted(
        input=Path(job.source.name),
        output=request.output,
        mask=request.mask,
        size=tuple(map(int, result.grid.size)),
        channels=int(result.channels),
        frames=len(holes),
        dtype=result.dtype.name,
        blend=job.blend,
        conventions=job.bound.conventions,
        holes=max(holes),
        backend=job.backend.name,
        seconds=round(perf_counter() - start, 3),
    )


@record
class _Splat:
    request: Request
    blend: str
    source: Image
    weight: Image | None
    bound: BoundChain  # from the source to the result
    result: Image
    backend: Backend
    sampling: Sampling  # its mode and fill
    steepness: float  # by which a disparity is multiplied to be a weight

    @classmethod
    def open(cls, request: Request, blend: str | None, weight_path: Path | None) -> "_Splat":
        assert request.input
        settings = request.settings
        if not request.specs:
            raise WarpError(
                f"{request.input}: there is nothing to push it along.", remedies=[Remedy("transforms", "name a field")]
            )
        transforms = open_transforms(request)
        source = open_whole_frames(request.input, transforms.ndim, settings, transforms.field_shapes)
        target = transforms.reference(source)
        bound = _bind(transforms, source, target or source)
        is_disparity = _is_disparity(transforms, bound)
        steepness = _STEEPNESS if blend is None else 1
        if blend is None:
            blend = "softmax" if is_disparity and not weight_path else "mean"
        if blend in _RANKING_BLENDS and not (weight_path or is_disparity):
            raise WarpError(
                f"{source.name}: {spelled('blend', blend)} needs to know which pixels are in front.",
                remedies=[Remedy("weight", "name a file with larger values for nearer pixels")],
            )
        weight = _open_weight(weight_path, source, settings.header_form) if weight_path else None
        settings = defaults.with_numbers_found(source, settings)
        request = replace(request, settings=settings)
        mode = one_of("mode", settings.mode or ("label" if defaults.holds_labels(source) else "linear"), _MODES)
        fill = defaults.choose_fill(source, settings)
        sampling = Sampling.parse(mode, "zeros", fill, source.grid.ndim)
        dtype = defaults.choose_type(source, settings, sampling)
        metadata = carried_metadata(source.metadata, defaults.Situation(target or source, bound, settings))
        result = replace(
            source.placed(grid=(target or source).grid, metadata=metadata),
            dtype=dtype,
            lent=target.space if target else None,
            channel_meaning=defaults.result_meaning(source, sampling),
            frames=no_frames,
        )
        blends_unasked = settings.mode is None and mode == "linear" and blend != "sum"  # labels are no amounts
        source = checked(source, dtype, blends_unasked=blends_unasked, keeps_values=lambda: False)
        backend = choose_backend(settings.backend)
        job = cls(request, blend, source, weight, bound, result, backend, sampling, steepness)
        job._check()
        return job

    def _check(self) -> None:
        request = self.request
        source = self.source
        self.sampling.fills(source.channels)
        if self.sampling.interpolator.copies and self.blend == "sum":
            raise WarpError(f"{source.name}: labels have no sum.", remedies=[Remedy("mode", "add them up", "linear")])
        if defaults.turned_kind(source, request.settings) or source.metadata.has_gradients:
            raise WarpError(
                f"{source.name}: a splat cannot turn its tensors or gradients. Warp it by the field with ,inverse."
            )
        pixels = max(prod(source.grid.size), prod(self.result.grid.size))
        if _WORKING_FRAMES * pixels * source.channels * self._real.itemsize > memory_limit():
            raise WarpError(f"{source.name}: splatting holds whole frames, and they do not fit in memory. Crop it.")

    @property
    def _real(self) -> np.dtype:
        return np.result_type(self.source.dtype, self.result.dtype, np.float32)

    @property
    def _varies(self) -> bool:
        """Whether frames reach different pixels."""
        weight_varies = self.weight is not None and self.weight.frame_count > 1
        return weight_varies or self.bound.varies

    def pushed(self, holes: list[int]) -> Image:
        """Return the result, whose frames are computed as they are read. Each adds its count to `holes`."""

        def frames() -> Iterator[np.ndarray]:
            for frame, splatter in zip(self.source.frames(), self._splatters(), strict=False):
                holes.append(splatter.reached.size - int(np.count_nonzero(splatter.reached)))
                yield self._pushed(frame[...], splatter)

        return replace(self.result, frames=frames)

    def mask(self) -> Image | None:
        """Return which pixels are reached, if the request asks for that."""
        if self.request.mask is None:
            return None
        is_sequence = output_sequence(self.result, self.request.mask) is not None
        mask = mask_for(self.result, self.source, each_frame=self._varies or is_sequence)
        return replace(mask, frames=lambda: (each.reached for each in islice(self._splatters(), mask.frame_count)))

    def _splatters(self) -> Iterator[Splatter]:
        """Yield one for each frame, for as long as they are asked for."""
        for frame, weights in enumerate(self._weights()):
            chain = for_frame(self.bound.chain, frame)
            if weights is None and self.blend in _RANKING_BLENDS:
                weights = self.steepness * _disparities(chain, self.bound.grid)
            route = Route.from_grid(self.backend, self.bound.grid).through(chain).into(self.result.grid)
            positions = route.tile(whole(self.bound.grid.shape))
            splatter = Splatter(self.backend, positions, self.result.grid.shape, self._real, self.blend, weights)
            yield from [splatter] if self._varies else repeat(splatter)

    def _weights(self) -> Iterator[np.ndarray | None]:
        if self.weight is None:
            yield from repeat(None)
            return
        for frame in self.weight.frames():
            weights = frame[...][..., 0]
            if self.blend not in _RANKING_BLENDS and (np.isfinite(weights) & (weights < 0)).any():
                raise WarpError(
                    f"{self.weight.name}: it has negative weights, which {spelled('blend', self.blend)} cannot use. "
                    "The blends softmax and closest can."
                )
            yield from [weights] if self.weight.frame_count > 1 else repeat(weights)

    def _pushed(self, pixels: np.ndarray, splatter: Splatter) -> np.ndarray:
        dtype = self.result.dtype
        if self.sampling.interpolator.copies:
            result = rounded(splatter.copied(pixels), dtype)
        else:
            result = self._blended(pixels, splatter)
            if ids := list(self.source.copied_channels):
                result[..., ids] = rounded(splatter.copied(pixels[..., ids]), dtype)
        if any(self.sampling.fill_values):
            np.copyto(result, rounded(np.array(self.sampling.fill_values), dtype), where=~splatter.reached)
        return result

    def _blended(self, pixels: np.ndarray, splatter: Splatter) -> np.ndarray:
        settings = self.request.settings
        weighs_by_alpha = self.source.alpha and self.blend != "sum" and not settings.straight_alpha
        values = splatter.push_pixels(pixels, settings.missing, by_alpha=weighs_by_alpha)
        dtype = self.result.dtype
        if self.blend == "sum" and dtype.kind in "iu" and settings.dtype is None:
            check_totals(values, dtype)
        return rounded(values, dtype)


def _bind(transforms: Transforms, source: Image, target: Image) -> BoundChain:
    """Return the chain of a warp that would bring `target` onto `source`, which is what a splat follows.

    A transform that says what happens to the picture must do the same whether that is pushed or pulled.
    """
    specs = tuple(
        spec.inverted() if file.moves_picture else spec
        for spec, file in zip(transforms.specs, transforms.files, strict=True)
    )
    return bind(
        specs, transforms.files, target.space, source.space, transforms.settings, series=source.series, pushes=True
    )


def _is_disparity(transforms: Transforms, bound: BoundChain) -> bool:
    first = transforms.files[0]
    return "disparity" in (bound.conventions[0], first.convention) and not transforms.specs[0].inverse


def _disparities(chain: Chain, grid: Grid) -> np.ndarray:
    """Return them as the file holds them, whatever its modifiers make of them."""
    field = next(step for step in chain if isinstance(step, Field))
    values = np.empty((*grid.shape, 2), np.float32)
    positions = Route.from_grid(CPU, grid).into(field.grid).tile(whole(grid.shape))
    field_source(CPU, field).sample_into(positions, values)
    return values[..., 0]


def _open_weight(path: Path, source: Image, header_form: str | None) -> Image:
    weight = open_image(path, header_form=header_form, ndim=source.grid.ndim)
    if weight.numbers and source.all_numbers and weight.frame_count not in (1, source.frame_count):  # --frames
        weight = open_image(path, header_form=header_form, ndim=source.grid.ndim, frames=source.numbers)
    if suffix(path) == ".npy" and source.space.axis_order is AxisOrder.X_FIRST:
        weight = _transposed(weight)
    if weight.channels != 1 or weight.grid.size != source.grid.size:
        raise WarpError(
            f"{path}: weights need one value for each of the input's {size_text(source.grid.size)} pixels, but it has "
            f"{weight.channels} for each of {size_text(weight.grid.size)}."
        )
    if weight.world is source.world and weight.unit == source.unit and not weight.grid.matches(source.grid):
        command = shell_words(["warp", str(path), "-r", str(source.name)])
        raise WarpError(f"{path}: it lies elsewhere than the input. Reslice it first: {command}")
    if weight.frame_count not in (1, source.frame_count):
        raise WarpError(f"{path}: it has {weight.frame_count} frames, but the input has {source.frame_count}.")
    return weight


def _transposed(image: Image) -> Image:
    """Return a bare array, indexed as nibabel indexes a volume."""

    def frames() -> Iterator[np.ndarray]:
        return (reversed_axes(frame[...]) for frame in image.frames())

    return replace(image.placed(grid=Grid.of_pixels(image.grid.shape)), frames=frames)
