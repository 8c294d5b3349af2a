"""What a job's defaults need to know of the input's pixels.

The checks ride on the input's frames as they are read. So nothing is decoded twice or before memory is shared out,
and whatever reads the frames is checked: a warp, a splat, or a worker of a cluster.
"""

from collections.abc import Callable

import numpy as np

from warpcli.engine.frame_parts import boxes_of, whole_or_centre
from warpcli.engine.labels import count_in_picture, count_in_scan
from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels
from warpcli.geometry.tiles import whole
from warpcli.io.images.image import Image
from warpcli.notes import note
from warpcli.records import replace
from warpcli.remedies import Remedy, spelled
from warpcli.space import World

_VALUES = 1024  # that are compared with a type's range


def is_scan(image: Image) -> bool:
    """Return whether its values are measurements, and not the brightness of a picture."""
    return image.world is World.RAS or image.grid.ndim == 3


def checked(source: Image, dtype: np.dtype, *, blends_unasked: bool, keeps_values: Callable[[], bool]) -> Image:
    """Return the image, whose frames are checked as they are read, until one tells. `dtype` is that of the result.

    `keeps_values` tells whether the job only moves whole pixels. It is asked only about a label map.
    """
    is_first = True
    may_hold_labels = blends_unasked

    def check(frame: Pixels) -> Pixels:
        nonlocal is_first, may_hold_labels
        if may_hold_labels:
            count = count_in_scan(frame, source.storage.byte_step) if is_scan(source) else count_in_picture(frame)
            if count > 2 and not keeps_values():  # a mask passes, as its fractions have a meaning
                _object_to_blending(source)
            may_hold_labels = is_scan(source) and count == 2  # a series may start blank, or with one object
        if is_first:
            _note_lost_values(source, frame, dtype)
            is_first = False
        return frame

    return replace(source, frames=lambda: map(check, source.frames()))


def _object_to_blending(source: Image) -> None:
    keep = Remedy("mode", "keep the labels", "label")
    if not is_scan(source):  # it may as well be a chart or a drawing
        return note(f"{source.name}: this looks like a label map, and its values are blended.", remedies=[keep])
    raise WarpError(
        f"{source.name}: it looks like a label map, with whole numbers in flat patches, but does not say that it is.",
        remedies=[keep, Remedy("mode", "blend the values", "linear")],
    )


def _note_lost_values(source: Image, frame: Pixels, dtype: np.dtype) -> None:
    if dtype.kind not in "iu" or np.can_cast(frame.dtype, dtype):
        return
    pixels = whole_or_centre(frame)
    count = round(_VALUES ** (1 / (pixels.ndim - 1)))
    values = pixels[tuple(slice(None, None, -(-size // count)) for size in pixels.shape[:-1])]
    values = values[np.isfinite(values) & (values != 0)]
    if not values.size:
        return
    cure = f"{spelled('dtype')} rounds and does not rescale. Scale the values first, or write a type that holds them."
    if np.mean(np.abs(values) <= 1) > 0.9 and np.mean(values % 1 != 0) > 0.5:
        note(f"{source.name}: its values lie between 0 and 1, so as {dtype.name} the result is almost black. {cure}")
    elif np.mean((values < np.iinfo(dtype).min) | (values > np.iinfo(dtype).max)) > 0.01:
        note(f"{source.name}: some of its values are outside the range of {dtype.name}, and are clipped. {cure}")


def least_value(source: Image) -> float:
    """Return the smallest finite value in any frame, or 0 if there is none."""
    lows = []
    for frame in source.frames():
        for values in boxes_of(frame, whole(source.grid.shape)):
            finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
            if finite.size:
                lows.append(finite.min().item())
    return min(lows, default=0)
