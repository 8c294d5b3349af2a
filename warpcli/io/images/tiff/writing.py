"""A result as a TIFF. The input gives its colour model, channels and time step, and the reference its place."""

from collections.abc import Iterator
from itertools import islice
from math import log2, prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import DATATYPE, RESUNIT

from warpcli.geometry.units import MICROMETRE, PhysicalScale, length_symbol, millimetres, ratio, unit_name
from warpcli.io.files import CheckedFile, suffix
from warpcli.io.images.image import Image
from warpcli.io.images.picture import (
    CMYK,
    PREMULTIPLIED,
    output_dpi,
    padded,
    picture_metadata,
    result_xmp,
    to_lent_pixels,
)
from warpcli.io.images.tiff import tags
from warpcli.io.images.tiff.description import IMAGEJ_TYPES, Dialect, Position, TiffMetadata, escaped
from warpcli.io.images.tiff.pyramid import Pyramid
from warpcli.io.images.volume import TURN_NAME, placement
from warpcli.io.images.zarr.ome import ome_metadata
from warpcli.records import replace

MAX_CLASSIC_BYTES = 2**32 - 2**26  # past this, offsets need BigTIFF
_TILE_STEP = 16  # a tile's sides are multiples of this
_NAMED_AXES = "TZCYXS"
_OF_PAGES = ("YX", "IYX", "QYX")
_NOT_IN_OME = ("float16", "int64", "uint64")
_COLOUR_SAMPLES = {"RGB": 3, "SEPARATED": 4}
_IMAGEJ_UNITS = {MICROMETRE: "um", "inch": "inch"}


def write(image: Image, path: Path) -> None:
    place = placement(image) if image.world_space.unit else None
    own = _own_metadata(image, place, named_ome=suffix(path).startswith(".ome"))
    axes, shape = _axes(image, own)
    positions = own.positions[:1] or (Position(),)
    if _fits_ome(image, own, axes[1:]) and axes[0] == "Q":  # each is an image of its own
        positions = (*own.positions, *[Position()] * shape[0])[: shape[0]]
        axes = axes[1:]
        shape = shape[1:]
    dialect = _dialect(image, own, axes)
    if dialect is Dialect.IMAGEJ and (axes[-1], shape[-1]) == ("X", 1):  # or tifffile takes the column for samples
        axes = f"{axes}S"
        shape = (*shape, 1)
    dtype = image.dtype
    if dtype.kind == "b" and own.samples > 1:  # tifffile packs only one bit a pixel
        dtype = np.dtype(np.uint8)
    spacing = _spacing(image, place, axes)
    options = _colour_options(image, own) | _resolution_options(image, spacing)
    if own.compressed:
        options["compression"] = "zlib"
    coarser = 0 if dialect is Dialect.IMAGEJ else _coarser_levels(image, own)
    if own.tile and dialect is not Dialect.IMAGEJ:
        options["tile"] = tuple(-(-side // _TILE_STEP) * _TILE_STEP for side in own.tile)
    size = image.frame_count * image.frame_bytes * (2 if coarser else 1)
    large = size > MAX_CLASSIC_BYTES and dialect is not Dialect.IMAGEJ
    kinds = {"imagej": dialect is Dialect.IMAGEJ, "ome": dialect is Dialect.OME, "bigtiff": large}
    pages = _pages(image, own.samples, dtype)
    count = prod(shape[: axes.index("Y")])
    inherited = _inherited_tags(image, own, place)
    with CheckedFile(path) as file, tifffile.TiffWriter(file, **kinds) as writer:  # type: ignore[arg-type]
        for position in positions:
            if dialect is Dialect.OME:
                entries = _ome_entries(image, own, place, spacing, position, dict(zip(axes, shape, strict=True)))
            else:
                entries = _imagej_entries(image, own, place, spacing, dialect)
            # A description of the array would make a scan pass for a mask.
            description = (
                None if own.is_line_art and image.dtype == bool and axes in _OF_PAGES else entries | {"axes": axes}
            )
            finest = {"metadata": description, "extratags": inherited, "subifds": coarser or None}
            pyramid = Pyramid(writer, axes, options | {"dtype": dtype}, path.parent, image.metadata.nodata)
            pyramid.write(islice(pages, count), shape, finest, coarser)
        next(pages, None)  # so that whatever makes the frames runs to its end


def _coarser_levels(image: Image, own: TiffMetadata) -> int:
    """Return how often the result is halved until it is as small as the last level of the input's pyramid."""
    if own.coarsest_side is None:
        return 0
    return max(0, round(log2(max(image.grid.size[:2]) / own.coarsest_side)))


def _inherited_tags(image: Image, own: TiffMetadata, place: PhysicalScale | None) -> list[tags.Tag]:
    inherited = list(own.text_tags)
    lent = image.world_space.metadata_as(TiffMetadata)
    if lent and lent.geo_tags and image.grid.ndim == 2:
        inherited += tags.moved_geo_tags(lent.geo_tags, to_lent_pixels(image))
    if image.metadata.nodata is not None:
        inherited.append(tags.text_tag(tags.GDAL_NODATA, f"{image.metadata.nodata:.17g}"))
    if place and place.turn:
        inherited.append(tags.text_tag(tags.TURN, " ".join([TURN_NAME, *map(str, place.turn)])))
    if xmp := result_xmp(image):
        inherited.append(tags.Tag(tags.XMP, DATATYPE.BYTE, len(xmp), xmp))
    return inherited


def _pages(image: Image, samples: int, dtype: np.dtype) -> Iterator[np.ndarray]:
    for frame in image.frames():
        planes = (frame[z] for z in range(frame.shape[0])) if image.grid.ndim == 3 else [frame[...]]
        for plane in planes:
            for first in range(0, image.channels, samples):
                page = plane[..., first : first + samples]
                yield np.ascontiguousarray(page if samples > 1 else page[..., 0], dtype)


def _own_metadata(image: Image, place: PhysicalScale | None, named_ome: bool) -> TiffMetadata:
    """Return what an image of any format would say about itself as a TIFF."""
    own = image.metadata_as(TiffMetadata)
    if own is None:
        in_pages = bool(ome_metadata(image))
        dialect = Dialect.IMAGEJ if in_pages or place or image.time_step else Dialect.PLAIN
        own = TiffMetadata(dialect=dialect, samples=1 if in_pages else image.channels)
    elif own.dialect is Dialect.PLAIN and place and image.lent:
        own = replace(own, dialect=Dialect.IMAGEJ)
    if named_ome and own.dialect is not Dialect.OME and "cf" not in own.entries:
        own = replace(own, dialect=Dialect.OME, entries={})
    return own


def _axes(image: Image, own: TiffMetadata) -> tuple[str, tuple[int, ...]]:
    count = len(image.series_shape)
    series = image.metadata.series_axes
    if len(series) != count:
        series = "T".rjust(count, "Q")[:count]
    if own.dialect is Dialect.OME and not own.positions and series in ("Q", "I"):  # OME has no unnamed axis
        series = "Z" if image.grid.ndim == 2 else "T"
    axes = list(zip(series, image.series_shape, strict=True))
    if image.grid.ndim == 3:
        axes.append((own.depth_axis, image.grid.size[2]))
    if image.grid.ndim == 3 and own.depth_axis in "QI" and own.dialect is not Dialect.PLAIN:
        axes[-1] = ("Z", image.grid.size[2])
    if image.channels > own.samples:
        axes.append(("C", image.channels // own.samples))
    axes += [("Y", image.grid.size[1]), ("X", image.grid.size[0])]
    if own.samples > 1:
        axes.append(("S", own.samples))
    return "".join(name for name, _ in axes), tuple(length for _, length in axes)


def _fits_ome(image: Image, own: TiffMetadata, axes: str) -> bool:
    return own.dialect is Dialect.OME and image.dtype.name not in _NOT_IN_OME and set(axes) <= set(_NAMED_AXES)


def _dialect(image: Image, own: TiffMetadata, axes: str) -> Dialect:
    """Return the input's if that can describe the result, and otherwise tifffile's own, with the same entries."""
    if _fits_ome(image, own, axes):
        return Dialect.OME
    in_order = axes == "".join(name for name in _NAMED_AXES if name in axes)
    grey_or_rgb = "S" not in axes or (image.dtype == np.uint8 and image.channels % 3 == 0)
    if own.dialect is Dialect.IMAGEJ and in_order and grey_or_rgb and image.dtype.name in IMAGEJ_TYPES:
        return Dialect.IMAGEJ
    return Dialect.PLAIN


def _colour_options(image: Image, own: TiffMetadata) -> dict[str, Any]:
    colour = picture_metadata(image).colour
    options: dict[str, Any] = {"iccprofile": picture_metadata(image).icc_profile}
    if image.palette is not None:
        return options | {"photometric": "palette", "colormap": padded(image.palette)[:256, :3].T * np.uint16(257)}
    if own.photometric == "PALETTE":
        tint = own.colormap if image.dtype == np.uint8 else None
        return options | {"photometric": "minisblack" if tint is None else "palette", "colormap": tint}
    usual = "RGB" if own.samples in (3, 4) else "MINISBLACK"
    options["photometric"] = own.photometric or ("SEPARATED" if colour == CMYK else usual)
    if extras := ["unspecified"] * (own.samples - _COLOUR_SAMPLES.get(options["photometric"], 1)):
        if image.alpha or colour == PREMULTIPLIED:
            extras[-1] = "unassalpha" if image.alpha else "assocalpha"
        options |= {"extrasamples": extras, "planarconfig": "contig"}
    return options


def _spacing(image: Image, place: PhysicalScale | None, axes: str) -> dict[str, float]:
    """Return a pixel's size by axis letter: in the unit of `place`, or else in that of its world space."""
    lent = image.world_space.metadata_as(TiffMetadata)
    if place:
        spacing = dict(zip("XYZ", place.scale, strict=True))
        if image.grid.ndim == 2 and "Z" in axes and image.space.physical_scale:  # the slices are still the input's
            spacing["Z"] = image.space.physical_scale.in_unit(place.unit).scale[2]
        if "Z" not in (lent.spacing if lent else axes) and spacing["Z"] == 1:
            del spacing["Z"]
    elif lent:
        spacing = lent.spacing_on(image.grid)
    elif dpi := output_dpi(image):
        spacing = {axis: 1 / count for axis, count in zip("XY", dpi, strict=True)}
    elif ome_metadata(image.world_space):
        spacing = dict(zip("XYZ", image.grid.spacing.tolist(), strict=False))
    else:
        spacing = {}
    return {axis: step for axis, step in spacing.items() if 1e-9 < step < 1e9}


def _resolution_options(image: Image, spacing: dict[str, float]) -> dict[str, Any]:
    if not spacing.keys() >= {"X", "Y"}:
        return {}
    world_space = image.world_space
    lent = world_space.metadata_as(TiffMetadata)
    unit: int = RESUNIT.NONE
    if lent and world_space.unit in (None, unit_name(lent.unit)):
        unit = lent.resolution_unit
    elif not lent and picture_metadata(world_space).dpi:
        unit = RESUNIT.INCH
    return {"resolution": (1 / spacing["X"], 1 / spacing["Y"]), "resolutionunit": unit}


def _imagej_entries(
    image: Image, own: TiffMetadata, place: PhysicalScale | None, spacing: dict[str, float], dialect: Dialect
) -> dict[str, Any]:
    entries = {} if own.dialect is Dialect.OME else dict(own.entries)
    if image.time_step and "finterval" not in entries:
        entries["finterval"] = image.time_step
    if "Z" in spacing:
        entries["spacing"] = spacing["Z"]
    if unit := _imagej_unit(image, place):
        entries["unit"] = unit
    entries |= {f"{axis}origin": index for axis, index in zip("xyz", _zero(image, place), strict=False) if index}
    if dialect is Dialect.PLAIN:
        entries.pop("LUTs", None)
        return entries
    return {key: escaped(value) if key.endswith("unit") else value for key, value in entries.items()}


def _zero(image: Image, place: PhysicalScale | None) -> list[float]:
    """Return the index of the result's pixel that lies at 0."""
    if place:
        return (-np.divide(place.origin, place.scale)).tolist()
    lent = image.world_space.metadata_as(TiffMetadata)
    return lent.zero_on(image.grid) if lent else []


def _imagej_unit(image: Image, place: PhysicalScale | None) -> str | None:
    """Return the unit, as its world space spells it if the result still counts in that."""
    lent = image.world_space.metadata_as(TiffMetadata)
    spelled = lent.unit if lent else None
    if place is None or unit_name(spelled) == place.unit:
        return spelled
    return _IMAGEJ_UNITS.get(str(unit_name(place.unit))) or length_symbol(place.unit) or place.unit


def _ome_entries(
    image: Image,
    own: TiffMetadata,
    place: PhysicalScale | None,
    spacing: dict[str, float],
    position: Position,
    sizes: dict[str, int],
) -> dict[str, Any]:
    entries = dict(own.entries)
    if position.name:
        entries["Name"] = position.name
    if image.time_step and "TimeIncrement" not in entries:
        entries |= {"TimeIncrement": image.time_step, "TimeIncrementUnit": "s"}
    names = image.metadata.channel_names
    if len(names) == sizes.get("C", 1):
        entries.setdefault("Channel", [{"Name": name} for name in names])
    if len(entries.get("Channel", ())) != sizes.get("C", 1):
        entries.pop("Channel", None)
    if place is None or not millimetres(place.unit):
        return entries
    symbol = length_symbol(place.unit)
    for axis, step in spacing.items():
        entries |= {f"PhysicalSize{axis}": step, f"PhysicalSize{axis}Unit": symbol}
    origin = np.add(place.origin, np.multiply(position.offset, ratio(MICROMETRE, place.unit)))
    if origin.any():
        stack = {name: size for name, size in sizes.items() if name not in "YXS"}
        indices = (dict(zip(stack, index, strict=True)) for index in np.ndindex(*stack.values()))
        places = (origin + (0, 0, index.get("Z", 0) * spacing.get("Z", 0)) for index in indices)  # noqa: RUF005
        entries["Plane"] = [_plane(point, symbol) for point in places]
    return entries


def _plane(point: np.ndarray, symbol: str | None) -> dict[str, Any]:
    plane: dict[str, Any] = {}
    for axis, coordinate in zip("XYZ", point.tolist(), strict=True):
        plane |= {f"Position{axis}": coordinate, f"Position{axis}Unit": symbol}
    return plane
