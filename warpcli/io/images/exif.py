"""A camera's EXIF block. Cameras and editors often leave it damaged, which is no reason to refuse the picture."""

import warnings
from collections.abc import MutableMapping
from numbers import Real
from typing import Any

import PIL.Image

from warpcli.io.images.image import Image
from warpcli.io.images.picture import ORIENTATION_TAG, picture_metadata, pixel_growth, turns
from warpcli.notes import note

PREFIX = b"Exif\0\0"
MAX_BYTES = 65533  # all that a JPEG's segment holds
_CAMERA_DIRECTORY = 0x8769
_SIZE_TAGS = (256, 257)
_CAMERA_SIZE_TAGS = (0xA002, 0xA003)
_RESOLUTION_TAGS = (282, 283)
_SENSOR_RESOLUTION_TAGS = (0xA20E, 0xA20F)  # from which photogrammetry finds the focal length in pixels
# Each may hold a picture of the whole photo: two maker notes, Photoshop's resources and layers, XMP and a preview.
_WITH_PREVIEWS = (0x927C, 0xC634, 0x8649, 0x935C, 700, 0x2E)


def exif_orientation(block: bytes) -> int:
    """Return the block's orientation. Like viewers, take the picture as upright if the block cannot be read."""
    return _whole_number(block, ORIENTATION_TAG) or 1


def states_resolution(block: bytes) -> bool:
    return bool(_whole_number(block, _RESOLUTION_TAGS[0]))


def _whole_number(block: bytes, tag: int) -> int | None:
    if not block:
        return None
    exif = PIL.Image.Exif()
    with warnings.catch_warnings(action="ignore"):
        try:
            exif.load(block)
            return int(exif[tag])
        except Exception:
            return None


def result_exif(image: Image) -> bytes:
    """Return the input's block as it holds for the result: without previews, or the orientation, which was applied."""
    block = picture_metadata(image).exif
    if not block:
        return b""
    exif = PIL.Image.Exif()
    with warnings.catch_warnings(action="ignore"):
        try:
            exif.load(block)
            exif.pop(ORIENTATION_TAG, None)
            _update(exif, image, _SIZE_TAGS, _RESOLUTION_TAGS)
            _update(exif.get_ifd(_CAMERA_DIRECTORY), image, _CAMERA_SIZE_TAGS, _SENSOR_RESOLUTION_TAGS)
            block = exif.tobytes() if len(exif) else b""
        except Exception:
            note(f"{image.name}: its EXIF cannot be read, so the result has none.")
            return b""
    if len(block) > MAX_BYTES:
        note(f"{image.name}: its EXIF is over 64 KiB, so the result has none.")
        return b""
    return block


def _update(
    directory: MutableMapping[int, Any], image: Image, size_tags: tuple[int, int], resolution_tags: tuple[int, int]
) -> None:
    for tag in set(_WITH_PREVIEWS) & set(directory):
        del directory[tag]
    for tag, side in zip(size_tags, image.grid.size, strict=False):
        if tag in directory:
            directory[tag] = side
    resolutions = [directory.pop(tag, None) for tag in resolution_tags]
    if turns(picture_metadata(image).orientation):
        resolutions.reverse()
    if picture_metadata(image.world_space).exif != picture_metadata(image).exif:  # the pixels are a reference's
        return
    for tag, resolution, growth in zip(resolution_tags, resolutions, pixel_growth(image).tolist(), strict=False):
        if isinstance(resolution, Real) and float(resolution) > 0:
            directory[tag] = resolution if growth == 1 else float(resolution) / growth
