"""TIFF, with ImageJ's and OME's axes and spacing.

A file is a stack of pages over named axes. Z is depth, C and a page's samples are channels, and the rest are a series.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.io.files import CheckedFile, check_size, library_log, reading
from warpcli.io.images.image import Image, ReadRequest, series_indices
from warpcli.io.images.picture import CMYK, ORIENTATION_TAG, PREMULTIPLIED, turns, upright
from warpcli.io.images.raw import RawArray, check_claim
from warpcli.io.images.tiff.tags import TiffMetadata, read_calibration, write_options
from warpcli.notes import note

KIND = "TIFF"
_UNNAMED_AXES = "QI"
_PHOTOMETRICS = ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED")


@dataclass(frozen=True)
class _Stack:
    axes: str  # over which the pages run
    shape: tuple[int, ...]
    appended: bool  # each page, or run of pages, was saved as an image of its own
    offset: int | None  # of the pixels, if they lie end to end uncompressed


def _find_stack(path: Path, tiff: tifffile.TiffFile) -> _Stack:
    first, *others = tiff.series
    count = first.size // first.keyframe.size
    rank = next((rank for rank in range(first.ndim) if prod(first.shape[:rank]) == count), None)
    axes, shape = ("Q", (count,)) if rank is None else (first.axes[:rank], first.shape[:rank])
    if others and all(other.shape == first.shape and other.keyframe.hash == first.keyframe.hash for other in others):
        return _Stack("Q" + axes, (1 + len(others), *shape), True, None)
    if any(not other.keyframe.is_reduced for other in others):
        note(f"{path}: it holds {1 + len(others)} images of different sizes or types. Only the first is read.")
    return _Stack(axes, shape, False, first.dataoffset)


def _depth_axis(axes: str, ndim: int | None) -> int | None:
    """Z or else the last unnamed axis. ImageJ often calls slices frames or channels, so a 3D transform takes those."""
    if ndim == 2:
        return None
    for names in ("Z", _UNNAMED_AXES, "T", "C") if ndim == 3 else ("Z", _UNNAMED_AXES):
        if (found := max(map(axes.rfind, names))) >= 0:
            return found
    return None


def _check_page(path: Path, page: Any) -> None:
    name = getattr(page.photometric, "name", page.photometric)
    if name not in _PHOTOMETRICS and not (name == "YCBCR" and page.compression == COMPRESSION.JPEG):
        raise WarpError(f"{path}: its colour model, {name}, is not supported. Save it as grey or RGB.")
    if page.dtype is None or page.dtype.kind not in "biuf":
        raise WarpError(f"{path}: its {page.bitspersample}-bit samples are not integers or real floats.")
    if page.imagedepth > 1:
        raise WarpError(f"{path}: its pages are 3D, which is not supported. Save it with one slice a page.")
    check_size(path, (page.imagewidth, page.imagelength, page.samplesperpixel), page.dtype.itemsize)
    if len(page.dataoffsets) < prod(page.chunked):  # tifffile would fill in the rest with zeros
        raise ValueError("it lists fewer strips or tiles than its size needs")
    check_claim(path, max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))))
    deflated = page.compression in (COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
    if (deflated or page.compression == COMPRESSION.NONE) and all(page.databytecounts):
        check_claim(path, page.size * page.bitspersample // 8, deflated=deflated)


def read(path: Path, request: ReadRequest) -> Image:
    with library_log("tifffile") as problems, tifffile.TiffFile(path) as tiff:
        if not tiff.series:
            raise ValueError("it has no pages")
        _check_page(path, tiff.series[0].keyframe)
        stack = _find_stack(path, tiff)
        image = _describe(path, tiff, stack, request)
    # tifffile only logs missing pages, and carries on with those that it found. A bad tag alone is common and harmless.
    for record in problems:
        if "TiffTag" not in (message := record.getMessage()):
            if record.levelname == "ERROR" or "corrupt" in message:
                raise ValueError(message.partition("> ")[2])
            note(f"{path}: {message.partition('> ')[2]}.")
    return image


def _describe(path: Path, tiff: tifffile.TiffFile, stack: _Stack, request: ReadRequest) -> Image:
    page: Any = tiff.series[0].keyframe
    depth = _depth_axis(stack.axes, request.ndim)
    depth_axes = [] if depth is None else [depth]
    channel_axes = [axis for axis, name in enumerate(stack.axes) if name == "C" and axis != depth]
    series_axes = [axis for axis in range(len(stack.axes)) if axis not in depth_axes + channel_axes]
    series_shape, depths, layers = (
        tuple(stack.shape[axis] for axis in axes) for axes in (series_axes, depth_axes, channel_axes)
    )
    orientation = page.tags.valueof(ORIENTATION_TAG, 1)
    grid = Grid.of_pixels((*page.shaped[2:4][:: 1 if turns(orientation) else -1], *depths))
    # In ImageJ a colour map only tints intensities.
    palette = _palette(page) if page.photometric == PHOTOMETRIC.PALETTE and not tiff.is_imagej else None
    kept = palette if request.keep_palette and page.dtype == np.uint8 and page.samplesperpixel == 1 else None
    expanded = palette if kept is None else None
    samples, dtype = (
        (page.samplesperpixel, page.dtype) if expanded is None else (page.samplesperpixel + 2, expanded.dtype)
    )
    check_size(path, grid.size, prod(layers) * samples * dtype.itemsize)

    def frames() -> Iterator[np.ndarray]:
        numbers = np.arange(prod(stack.shape)).reshape(stack.shape).transpose(series_axes + depth_axes + channel_axes)
        with reading(path, KIND), _reopened(path) as file:
            for index in series_indices(series_shape):
                with library_log("tifffile"):
                    pages = _read_pages(path, file, stack, numbers[index].ravel())
                # (slices, layers, planes, H, W, samples), of which the second, third and last are all channels
                pages = pages.reshape(prod(depths), -1, *page.shaped[2:])
                frame = np.moveaxis(pages, 1, 3).reshape(*depths, *page.shaped[2:4], -1)
                if expanded is not None:
                    frame = _coloured(frame, expanded, page)
                yield upright(frame, orientation)

    last = page.extrasamples[-1] if page.extrasamples and not layers else None
    cmyk = page.photometric == PHOTOMETRIC.SEPARATED and samples == 4 and not layers
    metadata = TiffMetadata(
        icc_profile=page.iccprofile,
        colour=CMYK if cmyk else PREMULTIPLIED if last == EXTRASAMPLE.ASSOCALPHA else None,
        series_axes="".join(stack.axes[axis] for axis in series_axes),
        depth_axis="Z" if depth is None else stack.axes[depth],
        samples=samples,
        photometric="RGB" if expanded is not None or page.photometric == PHOTOMETRIC.YCBCR else page.photometric.name,
        compressed=page.compression != COMPRESSION.NONE,
        **read_calibration(tiff, page, turns(orientation)),
    )
    details: dict[str, Any] = {"alpha": last == EXTRASAMPLE.UNASSALPHA, "palette": kept, "metadata": metadata}
    plain = (
        stack.offset is not None
        and page.dtype.newbyteorder(tiff.byteorder).isnative
        and not layers
        and expanded is None
    )
    details["by_region"] = plain and depth in (None, len(stack.axes) - 1)
    return Image(path, KIND, grid, dtype, prod(layers) * samples, frames, series_shape, **details)


def _reopened(path: Path) -> tifffile.TiffFile:
    with library_log("tifffile"):  # `read` has dealt with what it logs
        return tifffile.TiffFile(path)


def _palette(page: Any) -> np.ndarray:
    colormap = page.colormap  # 16-bit, though some writers put 8-bit values in it
    return np.ascontiguousarray((colormap >> 8 if colormap.max() > 255 else colormap).T, np.uint8)


def _coloured(frame: np.ndarray, palette: np.ndarray, page: Any) -> np.ndarray:
    """Of each pixel's samples only the first is an index. The others, such as alpha, are scaled to 8 bits like it."""
    pixels = frame.reshape(*frame.shape[:-1], -1, page.samplesperpixel)
    colours = palette[pixels[..., 0].astype(np.uint16)]
    if page.samplesperpixel > 1:
        extras = np.rint(pixels[..., 1:] * (255 / (2**page.bitspersample - 1)))
        colours = np.concatenate([colours, extras.astype(np.uint8)], -1)
    return colours.reshape(*frame.shape[:-1], -1)


def _read_pages(path: Path, tiff: tifffile.TiffFile, stack: _Stack, numbers: np.ndarray) -> np.ndarray:
    key: Any = tiff.series[0].keyframe
    if stack.offset is not None and (np.diff(numbers) == 1).all():
        offset = stack.offset + int(numbers[0]) * key.nbytes
        stored = key.dtype.newbyteorder(tiff.byteorder)
        return RawArray(path, KIND, offset, stored, (len(numbers), *key.shape)).whole()
    pages = np.empty((len(numbers), *key.shape), key.dtype)
    per_series = prod(stack.shape[stack.appended :])
    for page, number in zip(pages, numbers.tolist(), strict=True):
        if stack.offset is not None:  # ImageJ lists only the first page of a large file
            page[...] = _read_pages(path, tiff, stack, np.array([number]))[0]
            continue
        source: Any = tiff.series[number // per_series][number % per_series]
        if source is None or source.parent is not tiff:
            raise WarpError(f"{path}: some of its pages are missing or lie in other files. Save it as one file.")
        check_claim(path, max(map(sum, zip(source.dataoffsets, source.databytecounts, strict=True))))
        page[...] = source.asarray().reshape(page.shape)
    return pages


def write(image: Image, path: Path) -> None:
    options, samples = write_options(image)
    dtype = np.uint8 if image.dtype == bool and samples > 1 else image.dtype  # tifffile packs only one bit a pixel

    def pages() -> Iterator[np.ndarray]:
        for frame in image.frames():
            for plane in (frame[z] for z in range(frame.shape[0])) if image.grid.ndim == 3 else [frame[...]]:
                for first in range(0, image.channels, samples):
                    page = plane[..., first : first + samples]
                    yield np.ascontiguousarray(page if samples > 1 else page[..., 0], dtype)

    with CheckedFile(path) as file, tifffile.TiffWriter(file, **options.pop("file")) as writer:
        writer.write(pages(), dtype=dtype, **options)
