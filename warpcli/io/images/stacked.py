"""A volume whose frames are the components of a vector or tensor, seen as one frame with a channel for each."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from warpcli.geometry.grid import Pixels
from warpcli.io.files import check_size
from warpcli.io.images.image import Image
from warpcli.records import record, replace


@record
class _Stacked:
    """`Pixels` whose channels lie apart in a file, and are joined one box at a time."""

    planes: list[Pixels]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.planes[0].shape[:-1], len(self.planes))

    @property
    def dtype(self) -> np.dtype:
        return self.planes[0].dtype

    def __getitem__(self, box: Any, /) -> np.ndarray:
        box = box if isinstance(box, tuple) else (box,)
        if len(box) == len(self.shape) or any(side is ... for side in box[:-1]):  # its last index picks channels
            return self[box[:-1]][..., box[-1]]
        return np.concatenate([plane[box] for plane in self.planes], axis=-1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[...], dtype)


def frames_as_channels(image: Image) -> Image:
    """Return the image with its frames as channels, unless it has channels or more than one further axis."""
    count = image.frame_count
    if image.channels > 1 or count == 1 or count not in image.series_shape:
        return image
    check_size(image.name, image.grid.size, 0 if image.storage.by_region else count * image.dtype.itemsize)

    def frames() -> Iterator[Pixels]:
        if image.storage.by_region:
            yield _Stacked(list(image.frames()))
            return
        frame = np.empty((*image.grid.shape, count), image.dtype)
        for index, plane in enumerate(image.frames()):
            frame[..., index : index + 1] = plane[...]
        yield frame

    cost = 0 if image.storage.by_region else image.loading_bytes + count * image.frame_bytes
    return replace(image.stored(decoding_bytes=cost), channels=count, series_shape=(), frames=frames, time_step=None)
