"""A measure at each pixel of a chain's output, as an image."""

from pathlib import Path

import numpy as np

from warpcli.io.files import Outputs, check_size
from warpcli.io.images import check_writable, write_image
from warpcli.io.images.image import Image, no_frames
from warpcli.records import replace
from warpcli.space import Space
from warpcli.transforms.bound import BoundChain


def map_image(bound: BoundChain, dtype: np.dtype, path: Path, channels: int = 1) -> Image:
    """Describe the image, and refuse a path that cannot hold it."""
    bound.require_grid()
    check_size(path, bound.grid.size, dtype.itemsize * channels)
    space = Space(path, bound.grid, bound.apparent_world, bound.axis_order)
    image = Image(space, dtype, channels, no_frames, lent=bound.reference)
    check_writable(image, path)
    return image


def write_map(image: Image, values: np.ndarray, path: Path, outputs: Outputs) -> None:
    pixels = values.reshape(*image.grid.shape, image.channels)
    write_image(replace(image, frames=lambda: iter([pixels])), path, outputs)
