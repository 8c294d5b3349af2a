"""Decide everything about a warp, and make every refusal, before any pixel is computed."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.backends.interface import Backend
from warpcli.engine import defaults
from warpcli.engine.finishing import finishes_for, turned_metadata
from warpcli.engine.inputs import Transforms
from warpcli.engine.reduction import sampled_source
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.steps import Chain
from warpcli.io.files import suffix
from warpcli.io.images.formats import BY_SUFFIX
from warpcli.io.images.image import Image, Metadata, Storage, no_frames
from warpcli.io.images.numbering import output_sequence
from warpcli.io.images.save import check_writable, format_named, is_video_name
from warpcli.notes import quietly
from warpcli.ops.finishes import Finish
from warpcli.ops.sampling.rounding import unrounded_type
from warpcli.options.sampling import Sampling
from warpcli.options.settings import Settings
from warpcli.records import record, replace
from warpcli.remedies import spelled
from warpcli.space import Name, Space


@record
class Plan:
    settings: Settings  # with the numbers that the input gave for the fill and for missing pixels
    source: Image
    chain: Chain
    conventions: tuple[str, ...]  # how each transform file is read
    sampling: Sampling
    backend: Backend
    result: Image  # describes the output; running the plan supplies its frames
    transforms: Transforms
    checked: Callable[[Image], Image]  # gives another input with the same header the checks that `source` has
    antialias: bool = False
    least_averaged_step: float = defaults.EVERY_STEP  # of the output, in the input's pixels
    matrix: np.ndarray | None = None  # from the result's pixels to the input's, if the chain is affine
    finishes: tuple[Finish, ...] = ()
    request: Request | None = None  # the files, once the result is to be saved

    @property
    def output(self) -> Path:
        assert self.request
        return self.request.output

    @property
    def name(self) -> Name:
        """What to call the result in messages."""
        return self.request.output if self.request else "the result"

    @property
    def keeps_axes(self) -> bool:
        """Whether each axis of the result runs along one of the input."""
        return self.matrix is not None and np.count_nonzero(self.matrix[:-1, :-1]) == len(self.matrix) - 1

    @property
    def has_found_fill(self) -> bool:
        return self.transforms.settings.fills_with_least

    @property
    def mask(self) -> Path | None:
        return self.request.mask if self.request else None

    @property
    def sampled_type(self) -> np.dtype:
        """Values that are to be finished are not rounded until then."""
        return unrounded_type(self.source.dtype, self.result.dtype) if self.finishes else self.result.dtype

    @property
    def sampled_channels(self) -> int:
        return self.source.channels + sum(finish.extra_channels for finish in self.finishes)

    @property
    def written(self) -> dict[Path, Image]:
        return {self.output: self.result} | ({self.mask: self.mask_image} if self.mask else {})

    @property
    def mask_image(self) -> Image:
        assert self.mask
        return mask_for(self.result, self.source, each_frame=output_sequence(self.result, self.mask) is not None)


def mask_for(result: Image, source: Image, *, each_frame: bool) -> Image:
    """Describe flags that lie where the result does: for each of its frames, or once for all."""
    mask = Image(
        Space(result.name, result.grid, world=result.world, axis_order=result.space.axis_order),
        np.dtype(np.uint8),
        1,
        no_frames,
        storage=Storage(format=result.storage.format),
        lent=result.lent or source.space,
    )
    if each_frame:
        return replace(mask, series_shape=result.series_shape, numbers=result.numbers, time_step=result.time_step)
    return mask


def with_quality(result: Image, request: Request) -> Image:
    if request.settings.quality is None:
        return result
    with quietly():  # only to refuse an unknown extension. The caller's own check gives the notes
        check_writable(result, request.output)
    if not format_named(request.output).lossy:
        raise WarpError(
            f"{request.output}: this format has no {spelled('quality')}. That is for JPEG, WebP, AVIF and video."
        )
    return result.stored(quality=request.settings.quality)


def carried_metadata(metadata: Metadata, job: defaults.Situation) -> Metadata:
    """Return the metadata without what is untrue of the result."""
    if job.settings.marker is not None:
        metadata = replace(metadata, nodata=job.settings.marker)
    reprojected = metadata.reprojected()
    return metadata if reprojected is metadata or job.keeps_projection else reprojected


def plan_warp(request: Request, source: Image, transforms: Transforms) -> Plan:
    """Return the plan for open files, or refuse a format that cannot hold its result. The caller checks the names."""
    format = BY_SUFFIX.get(suffix(request.output))
    # ITK takes such channels as they are, where it would flip a NIfTI's that are declared to be RAS.
    if source.components and source.components.to_ras is None and format and format.interleaves:
        from warpcli.io.images.stacked import frames_as_channels

        source = frames_as_channels(source)
    plan = plan_result(source, transforms, even=is_video_name(request.output))
    plan = replace(plan, request=request, result=with_quality(plan.result, request))
    for path, image in plan.written.items():
        check_writable(image, path)
    return plan


def plan_result(source: Image, transforms: Transforms, *, even: bool = False) -> Plan:
    """Return what a warp computes, wherever that then goes. `even` asks for sides that a video can have."""
    bound = transforms.bind(source, even=even).as_its_tool_writes()
    if bound.grid.ndim != source.grid.ndim:
        raise WarpError(f"{source.name}: it is {source.grid.ndim}D, but the transforms are {bound.grid.ndim}D.")
    asked = defaults.with_greys_if_needed(defaults.Situation(source, bound, transforms.settings))
    source = asked.source
    settings = defaults.with_numbers_found(source, asked.settings)
    job = defaults.Situation(source.storage.with_overscan or source, bound, settings)
    choices = defaults.decide(job)
    of_frame = source.storage.frame_metadata
    metadata = carried_metadata(turned_metadata(job), job)
    if metadata.label_layers:  # the run writes those by themselves
        metadata = replace(metadata, label_layers=())
    placed = source.placed(grid=bound.grid, metadata=metadata)
    result = replace(
        placed.stored(frame_metadata=of_frame and (lambda frame: carried_metadata(of_frame(frame), job))),
        dtype=choices.dtype,
        palette=source.palette if choices.dtype == np.uint8 else None,
        lent=bound.lent,
        channel_meaning=defaults.result_meaning(source, choices.sampling),
        frames=no_frames,
    )
    return Plan(
        settings=settings,
        source=sampled_source(job, choices),
        chain=bound.chain,
        conventions=bound.conventions,
        sampling=choices.sampling,
        backend=choose_backend(settings.backend),
        result=result,
        transforms=transforms,
        checked=choices.checked,
        antialias=choices.least_averaged_step is not None,
        least_averaged_step=choices.least_averaged_step or defaults.EVERY_STEP,
        matrix=job.matrix,
        finishes=finishes_for(job, choices, result),
    )
