"""Work that takes a whole frame at a time, as splatting and pooling do: opening its input, and saving its result."""

from collections.abc import Iterator

import numpy as np

from warpcli.engine.inputs import open_source
from warpcli.engine.plan import with_quality
from warpcli.engine.request import Request
from warpcli.geometry.grid import Pixels
from warpcli.io.files import Outputs
from warpcli.io.images import check_writable, format_named, write_image
from warpcli.io.images.image import Image
from warpcli.io.images.in_memory import ImageSource
from warpcli.options.settings import Settings
from warpcli.progress import Progress
from warpcli.records import replace


def open_whole_frames(
    source: ImageSource, ndim: int | None, settings: Settings, field_shapes: tuple[tuple[int, ...], ...] = ()
) -> Image:
    image = open_source(source, ndim, settings, field_shapes)
    if image.numbers:  # it may be a clip
        from warpcli.io.images.video.clip import refuse_interlaced

        refuse_interlaced(image)
    return image


def save_by_frame(result: Image, mask: Image | None, request: Request, outputs: Outputs) -> None:
    """Write a result, and its mask of bools if the request names one. Both names are checked before any work."""
    written = {request.output: with_quality(result, request)}
    if mask and request.mask:
        written[request.mask] = mask
    for path, image in written.items():
        check_writable(image, path)
    if mask and request.mask:
        value = np.uint8(format_named(request.mask).mask_value)
        written[request.mask] = replace(mask, frames=lambda: (frame[...] * value for frame in mask.frames()))
    with Progress(sum(image.frame_count for image in written.values()), "frame", request.output.name) as progress:
        for path, image in written.items():
            write_image(_counting(image, progress), path, outputs)


def _counting(image: Image, progress: Progress) -> Image:
    def frames() -> Iterator[Pixels]:
        for frame in image.frames():
            yield frame
            progress.advance()

    return replace(image, frames=frames)
