"""From a TIFF page's stored samples to the values that they stand for: palettes, YCbCr and calibrations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

from warpcli.io.images.image import ReadRequest
from warpcli.io.images.tiff import tags
from warpcli.records import record

_LUMA = (0.299, 0.587, 0.114)  # the shares of red, green and blue, where no tag gives others
_FULL_RANGE = (0, 255, 128, 255, 128, 255)  # the codes for black and white, of Y, Cb and Cr
_POLYNOMIALS = range(4)  # ImageJ's numbers for those of degree 1 to 4
_SIGNED = [-(2**15), 1]
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_NEAR_LARGEST = 1 - 1e-5
_ROW_BLOCK = 1 << 16  # pixels that are converted at once


@record
class PageColours:
    samples: int
    dtype: np.dtype
    photometric: str
    palette: np.ndarray | None = None  # when the values stay indices
    convert: Callable[[np.ndarray], np.ndarray] | None = None  # takes and gives (pixels, samples)
    stored_samples: int = 1
    calibrated: bool = False  # `convert` applies ImageJ's calibration
    labels: bool = False

    def apply(self, frame: np.ndarray) -> np.ndarray:
        if self.convert is None:
            return frame
        stored = frame.reshape(-1, self.stored_samples)
        result = np.empty((len(stored), self.samples), self.dtype)
        for start in range(0, len(stored), _ROW_BLOCK):
            result[start : start + _ROW_BLOCK] = self.convert(stored[start : start + _ROW_BLOCK])
        return result.reshape(*frame.shape[:-1], -1)


def is_plain_ycbcr(page: Any) -> bool:
    """Return whether the samples are still YCbCr once they are decoded. A JPEG codec gives RGB."""
    in_jpeg = "JPEG" in getattr(page.compression, "name", "") and page.planarconfig == 1
    return page.photometric == PHOTOMETRIC.YCBCR and not in_jpeg


def page_colours(page: Any, imagej: dict[str, Any] | None, request: ReadRequest) -> PageColours:
    """Return how a page is read. With ImageJ's description, a colour map only tints intensities."""
    marker = tags.nodata(page)
    holds_data = marker is not None or bool(tags.geo_tags(page))  # a map's classes or measurements, and no picture
    samples = page.samplesperpixel
    white = 2**page.bitspersample - 1
    if imagej and samples == 1 and (table := _calibrated_values(page.dtype, imagej)) is not None:
        return PageColours(1, table.dtype, "MINISBLACK", None, table.take, calibrated=True)
    if page.photometric == PHOTOMETRIC.PALETTE and imagej is None:
        palette = _palette(page.colormap)
        if holds_data and samples == 1 and not request.wants_colours:
            is_small = page.dtype == np.uint8
            return PageColours(
                1, page.dtype, "PALETTE" if is_small else "MINISBLACK", palette if is_small else None, labels=True
            )
        if request.keep_palette and page.dtype == np.uint8 and samples == 1:
            return PageColours(1, page.dtype, "PALETTE", palette)
        return PageColours(samples + 2, palette.dtype, "RGB", None, partial(_looked_up, palette, white), samples)
    if page.photometric == PHOTOMETRIC.YCBCR:
        convert = partial(_rgb_of_ycbcr, *_ycbcr_matrix(page)) if is_plain_ycbcr(page) else None
        return PageColours(samples, page.dtype, "RGB", None, convert, samples)
    if marker is not None and page.dtype == np.float32 and _is_extreme(marker):
        return PageColours(samples, page.dtype, page.photometric.name, None, partial(_snapped, marker), samples)
    if page.dtype == np.uint8 and white < 255 and not holds_data and page.photometric != PHOTOMETRIC.PALETTE:
        return PageColours(samples, page.dtype, page.photometric.name, None, partial(_as_8_bits, white), samples)
    return PageColours(samples, page.dtype, page.photometric.name)


def _is_extreme(marker: float) -> bool:
    return _NEAR_LARGEST * _LARGEST_FLOAT <= abs(marker) < _LARGEST_FLOAT


def _snapped(marker: float, values: np.ndarray) -> np.ndarray:
    """Return them with the largest float32 as the marker, which Esri rounds in the tag. GDAL takes both as missing."""
    return np.where(values == np.copysign(_LARGEST_FLOAT, marker), np.float32(marker), values)


def _calibrated_values(stored: np.dtype, imagej: dict[str, Any]) -> np.ndarray | None:
    """Return what each stored value stands for, under a line or a polynomial. ImageJ saves signed values by a line."""
    if imagej.get("cf") not in _POLYNOMIALS or stored.name not in ("uint8", "uint16"):
        return None
    coefficients = [float(imagej.get(f"c{power}", 0)) for power in range(imagej["cf"] + 2)]
    if coefficients == [0, 1]:
        return None
    values = np.polyval(coefficients[::-1], np.arange(np.iinfo(stored).max + 1))
    if imagej.get("zeroclip"):
        values = values.clip(0)
    return values.astype(np.int16 if coefficients == _SIGNED else np.float32)


def _palette(colormap: np.ndarray) -> np.ndarray:
    """Return a colour map in 8 bits. It has 16, though some writers put 8-bit values in it."""
    return np.ascontiguousarray((colormap >> 8 if colormap.max() > 255 else colormap).T, np.uint8)


def _as_8_bits(white: int, values: np.ndarray) -> np.ndarray:
    return np.rint(values * (255 / white))


def _looked_up(palette: np.ndarray, white: int, pixels: np.ndarray) -> np.ndarray:
    """Return the colour that each pixel's first sample indexes, and its others, such as alpha, in 8 bits."""
    return np.column_stack([palette[pixels[:, 0].astype(np.uint16)], _as_8_bits(white, pixels[:, 1:])])


def _fractions(page: Any, tag: str, default: tuple[float, ...]) -> np.ndarray:
    numbers = page.tags.valueof(tag)
    if numbers is None:
        return np.array(default, float)
    return np.divide(numbers[::2], numbers[1::2]) if len(numbers) == 2 * len(default) else np.array(numbers, float)


def _ycbcr_matrix(page: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes for black, and the matrix that takes what is left after those to RGB."""
    red, green, blue = _fractions(page, "YCbCrCoefficients", _LUMA)
    black, white = _fractions(page, "ReferenceBlackWhite", _FULL_RANGE).reshape(3, 2).T
    luma = np.array([red, green, blue])
    forward = [luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)]
    return black, np.linalg.inv(forward) * np.array([255, 127, 127]) / (white - black)


def _rgb_of_ycbcr(black: np.ndarray, matrix: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return np.rint((pixels - black) @ matrix.T).clip(0, 255)
