"""TIFF, with ImageJ's and OME's axes and spacing.

A file is a stack of pages over named axes. Z is depth, C and a page's samples are channels, and the rest are a series.
"""

import logging
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.io.files import check_size, library_log, reading
from warpcli.io.images.image import ChannelMeaning, Image, ReadRequest, Storage, listing, series_indices
from warpcli.io.images.picture import CMYK, ORIENTATION_TAG, PREMULTIPLIED, itk_spacing, turns, upright
from warpcli.io.images.raw import RawArray, check_claim
from warpcli.io.images.tiff import tags
from warpcli.io.images.tiff.colours import PageColours, is_plain_ycbcr, page_colours
from warpcli.io.images.tiff.description import KIND, TiffMetadata, describe, dots_per_inch, once_calibrated
from warpcli.io.images.tiff.gaps import mark_gaps
from warpcli.io.images.tiff.lzw import decode_with_libtiff
from warpcli.io.images.tiff.writing import write as write
from warpcli.io.images.volume import TURN_NAME, checked_turn
from warpcli.notes import note
from warpcli.records import record, replace
from warpcli.space import Space
from warpcli.threads import thread_count

_LEAST_SHARED_PAGE = 1 << 20  # compressed bytes, as tifffile starts threads for each page
_LEAST_SHARED_SEGMENT = 1 << 15  # bytes: on smaller strips or tiles, threads only wait for the GIL
_UNNAMED_AXES = "QI"
_OF_ARRAYS = ("shaped", "imagej", "ome")  # tifffile's kinds of series in which one bit a pixel is a mask
_PHOTOMETRICS = ("MINISBLACK", "MINISWHITE", "RGB", "PALETTE", "SEPARATED", "YCBCR")
_SLIDE_PREVIEWS = re.compile(r"(thumbnail|label|macro|overview|map)( image)?", re.IGNORECASE)


@record(eq=True)
class _Stack:
    axes: str  # over which the pages run
    shape: tuple[int, ...]
    series: tuple[int, ...]  # tifffile's numbers for the images in it. Several run along the first axis
    offset: int | None  # of the pixels, if they lie end to end uncompressed
    rivals: tuple[str, ...] = ()  # the file's images, if the stack lacks some and none was chosen


def _find_stack(path: Path, tiff: tifffile.TiffFile, request: ReadRequest) -> _Stack:
    every = dict(enumerate(tiff.series))
    if request.layer is None:
        main = next((each for each in tiff.series if not each.keyframe.is_reduced), every[0])
        found = {number: each for number, each in every.items() if each is main or not _is_preview(each, main)}
    else:
        found = {number: each for number, each in every.items() if request.layer in (str(number), each.name)}
    if not found:
        raise WarpError(f"{path}: it has no image {request.layer!r}. It has {listing(_names(every))}.")
    number, first = next(iter(found.items()))
    _check_page(path, first.keyframe)
    count = first.size // first.keyframe.size
    rank = next((rank for rank in range(first.ndim) if prod(first.shape[:rank]) == count), None)
    axes, shape = ("Q", (count,)) if rank is None else (first.axes[:rank], first.shape[:rank])
    if len(set(map(_kind, found.values()))) > 1:
        return _Stack(axes, shape, (number,), first.dataoffset, _names(found))
    if len(found) > 1:
        return _Stack("Q" + axes, (len(found), *shape), tuple(found), None)
    return _Stack(axes, shape, (number,), first.dataoffset)


def _is_preview(series: Any, main: Any) -> bool:
    is_named_so = bool(_SLIDE_PREVIEWS.fullmatch(series.name)) and series.keyframe.shape[:2] != main.keyframe.shape[:2]
    return series.keyframe.is_reduced or is_named_so


def _kind(series: Any) -> tuple[Any, ...]:
    """Return what images must share to be read as one."""
    page = series.keyframe
    return series.shape, page.shaped, page.dtype, page.bitspersample, page.photometric, page.extrasamples


def _names(series: dict[int, Any]) -> tuple[str, ...]:
    names = []
    for number, each in series.items():
        details = f"{each.name} {each.keyframe.imagewidth}x{each.keyframe.imagelength} {each.dtype}"
        names.append(f"{number} ({details.strip()})")
    return tuple(names)


def _named_axes(axes: str, stated: str | None) -> str:
    """Return the axes of a stack with the name that the user gives to a lone, unnamed one."""
    return stated[0].upper() if stated and stated.endswith("yx") and axes in tuple(_UNNAMED_AXES) else axes


def _depth_axis(axes: str, ndim: int | None) -> int | None:
    """Return Z, or else the last unnamed axis. For a 3D transform also T or C, as ImageJ often calls slices."""
    if ndim == 2:
        return None
    for names in ("Z", _UNNAMED_AXES, "T", "C") if ndim == 3 else ("Z", _UNNAMED_AXES):
        if (found := max(map(axes.rfind, names))) >= 0:
            return found
    return None


def _check_page(path: Path, page: Any) -> None:
    name = getattr(page.photometric, "name", page.photometric)
    if name not in _PHOTOMETRICS:
        raise WarpError(f"{path}: its colour model, {name}, is not supported. Save it as grey or RGB.")
    if is_plain_ycbcr(page) and (page.is_subsampled or page.bitspersample != 8 or page.samplesperpixel != 3):
        raise WarpError(f"{path}: subsampled or 16-bit YCbCr is not supported. Convert it to RGB, as with tiff2rgba.")
    if page.dtype is None or page.dtype.kind not in "biuf":
        raise WarpError(f"{path}: its {page.bitspersample}-bit samples are not integers or real floats.")
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        compression = getattr(page.compression, "name", page.compression)
        raise WarpError(f"{path}: its compression, {compression}, is not supported. Save it with LZW or deflate.")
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
    with library_log("tifffile") as problems, _opened(path, problems) as tiff:
        if not tiff.series:
            raise ValueError("it has no pages")
        stack = _find_stack(path, tiff, request)
        image = _image(path, tiff, replace(stack, axes=_named_axes(stack.axes, request.axes)), request)
    # tifffile only logs missing pages, and carries on with those that it found. A bad tag alone is common and harmless.
    for problem in problems:
        if not re.search("TiffTag|GDAL_NODATA", message := problem.getMessage()):
            if problem.levelname == "ERROR" or "corrupt" in message:
                raise ValueError(message.partition("> ")[2])
            note(f"{path}: {message.partition('> ')[2]}.")
    return image


def _image(path: Path, tiff: tifffile.TiffFile, stack: _Stack, request: ReadRequest) -> Image:
    page: Any = tiff.series[stack.series[0]].keyframe
    depth = _depth_axis(stack.axes, request.ndim)
    depth_axes = [] if depth is None else [depth]
    channel_axes = [axis for axis, name in enumerate(stack.axes) if name == "C" and axis != depth]
    series_axes = [axis for axis in range(len(stack.axes)) if axis not in depth_axes + channel_axes]
    series_shape = tuple(stack.shape[axis] for axis in series_axes)
    depths = tuple(stack.shape[axis] for axis in depth_axes)
    layers = prod(stack.shape[axis] for axis in channel_axes)
    orientation = page.tags.valueof(ORIENTATION_TAG, 1)
    plane_shape = page.shaped[2:4]
    grid = Grid.of_pixels((*(plane_shape if turns(orientation) else plane_shape[::-1]), *depths))
    colours = page_colours(page, tiff.imagej_metadata, request)
    check_size(path, grid.size, layers * colours.samples * colours.dtype.itemsize)

    def frames() -> Iterator[np.ndarray]:
        numbers = np.arange(prod(stack.shape)).reshape(stack.shape).transpose(series_axes + depth_axes + channel_axes)
        with reading(path, KIND), _reopened(path) as file:
            for index in series_indices(series_shape):
                with _refusing_short_segments(), library_log("tifffile"):
                    pages = _read_pages(path, file, stack, numbers[index].ravel())
                # (slices, layers, planes, H, W, samples), of which the second, third and last are all channels
                pages = pages.reshape(prod(depths), -1, *page.shaped[2:])
                frame = np.moveaxis(pages, 1, 3).reshape(*depths, *plane_shape, -1)
                yield upright(colours.apply(frame), orientation)

    last = None if channel_axes else _last_sample(page)
    colour = PREMULTIPLIED if last == EXTRASAMPLE.ASSOCALPHA else None
    if page.photometric == PHOTOMETRIC.SEPARATED and colours.samples == 4 and not channel_axes:
        colour = CMYK
    described = describe(tiff, page, stack.series, turns(orientation))
    metadata = replace(
        _with_tags(described.metadata, tiff.series[stack.series[0]], colours),
        colour=colour,
        series_axes="".join(stack.axes[axis] for axis in series_axes),
        depth_axis="Z" if depth is None else stack.axes[depth],
        rival_layers=stack.rivals,
    )
    physical_scale = described.physical_scale and replace(described.physical_scale, turn=_turn(page))
    width, height = physical_scale.scale[:2] if physical_scale else (metadata.spacing.get(axis, 1) for axis in "XY")
    is_plain = page.dtype.newbyteorder(tiff.byteorder).isnative and colours.convert is None and not channel_axes
    image = Image(
        Space(
            path,
            grid,
            metadata=metadata,
            physical_scale=physical_scale,
            pixel_aspect=width / height if metadata.spacing.keys() >= {"X", "Y"} else 1.0,
            itk_spacing=itk_spacing(dots_per_inch(page, turns(orientation)), grid.ndim),
        ),
        colours.dtype,
        layers * colours.samples,
        frames,
        series_shape,
        storage=Storage(
            format=KIND, by_region=is_plain and stack.offset is not None and depth in (None, len(stack.axes) - 1)
        ),
        alpha=last == EXTRASAMPLE.UNASSALPHA,
        palette=colours.palette,
        channel_meaning=ChannelMeaning.LABELS if colours.labels else ChannelMeaning.PLAIN,
        time_step=described.time_step,
    )
    if image.storage.by_region:
        return image
    # Beside the frame, a page is held as it is stored, as the codec gives it and as tifffile puts it together.
    return image.stored(decoding_bytes=image.loading_bytes + sum(page.databytecounts) + 2 * page.nbytes)


def _last_sample(page: Any) -> int | None:
    """Return what the last of a page's further samples is. OpenCV writes alpha without saying so."""
    if page.extrasamples:
        return page.extrasamples[-1]
    is_rgba = page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4 and page.dtype.kind == "u"
    return EXTRASAMPLE.UNASSALPHA if is_rgba else None


def _with_tags(described: TiffMetadata, series: Any, colours: PageColours) -> TiffMetadata:
    page = series.keyframe
    black = None
    if colours.photometric == "MINISWHITE" and colours.dtype.kind in "bu":
        black = 255 if colours.dtype == np.uint8 else 2**page.bitspersample - 1
    coarsest = series.levels[-1].keyframe
    xmp = page.tags.valueof(tags.XMP, b"")
    return replace(
        described,
        icc_profile=page.iccprofile,
        xmp=xmp.encode() if isinstance(xmp, str) else bytes(xmp),
        samples=colours.samples,
        photometric=colours.photometric,
        black=black,
        is_line_art=colours.dtype == bool and series.kind not in _OF_ARRAYS,
        nodata=tags.nodata(page),
        entries=once_calibrated(described.entries, colours.dtype) if colours.calibrated else described.entries,
        compressed=page.compression != COMPRESSION.NONE,
        tile=(page.tilelength, page.tilewidth) if page.is_tiled else None,
        coarsest_side=max(coarsest.imagelength, coarsest.imagewidth) if series.is_pyramidal else None,
        text_tags=tags.text_tags(page),
        geo_tags=tags.geo_tags(page) if page.tags.valueof(ORIENTATION_TAG, 1) == 1 else {},
    )


def _turn(page: Any) -> tuple[float, ...] | None:
    name, _, numbers = str(page.tags.valueof(tags.TURN)).partition(" ")
    return checked_turn(numbers.split()) if name == TURN_NAME else None


def _reopened(path: Path) -> tifffile.TiffFile:
    with library_log("tifffile") as problems:  # `read` has dealt with those
        return _opened(path, problems)


def _opened(path: Path, problems: list[logging.LogRecord]) -> tifffile.TiffFile:
    """Open it without tifffile's description of the array if that does not fit, as after vips has copied it."""
    tiff = tifffile.TiffFile(path)
    with ExitStack() as unless_kept, suppress(RuntimeError):
        unless_kept.enter_context(tiff)
        if tiff.is_shaped:
            len(tiff.series)  # which is what fails
        unless_kept.pop_all()
        return tiff
    problems.clear()
    return tifffile.TiffFile(path, is_shaped=False)


@contextmanager
def _refusing_short_segments() -> Iterator[None]:
    """tifffile fills up a strip or a tile that ends early, and only logs that, on one of its own threads."""

    def refuse(record: logging.LogRecord) -> bool:
        if found := re.search("truncated (strip|tile)", record.getMessage()):
            raise ValueError(f"a {found[1]} ends early")
        return True

    logger = logging.getLogger("tifffile")
    logger.addFilter(refuse)
    try:
        yield
    finally:
        logger.removeFilter(refuse)


def _read_pages(path: Path, tiff: tifffile.TiffFile, stack: _Stack, numbers: np.ndarray) -> np.ndarray:
    key: Any = tiff.series[stack.series[0]].keyframe
    if stack.offset is not None and (np.diff(numbers) == 1).all():
        offset = stack.offset + int(numbers[0]) * key.nbytes
        stored = key.dtype.newbyteorder(tiff.byteorder)
        return RawArray(path, KIND, offset, stored, (len(numbers), *key.shape)).whole()
    pages = np.empty((len(numbers), *key.shape), key.dtype)
    per_series = prod(stack.shape) // len(stack.series)
    for page, number in zip(pages, numbers.tolist(), strict=True):
        if stack.offset is not None:  # ImageJ lists only the first page of a large file
            page[...] = _read_pages(path, tiff, stack, np.array([number]))[0]
            continue
        source: Any = tiff.series[stack.series[number // per_series]][number % per_series]
        if source is None or source.parent is not tiff:
            raise WarpError(f"{path}: some of its pages are missing or lie in other files. Save it as one file.")
        check_claim(path, max(map(sum, zip(source.dataoffsets, source.databytecounts, strict=True))))
        if not decode_with_libtiff(path, source, page):
            threads = _decoding_threads(key, sum(source.databytecounts))
            page[...] = source.asarray(maxworkers=threads).reshape(page.shape)
        if key.dtype.kind == "f":
            mark_gaps(tiff, source, page)
    return pages


def _decoding_threads(key: Any, stored_bytes: int) -> int:
    """Return how many tifffile may use for a page. By itself it takes half of the machine's, whatever the limit."""
    is_costly = stored_bytes >= _LEAST_SHARED_PAGE and key.compression not in (COMPRESSION.NONE, COMPRESSION.PACKBITS)
    return thread_count() if is_costly and prod(key.chunks) * key.dtype.itemsize >= _LEAST_SHARED_SEGMENT else 1
