"""What a TIFF's tags and ImageJ's or OME's description say: voxel size, origin, time step and channel names."""

import re
from collections.abc import Iterator
from enum import Enum
from math import isfinite
from typing import Any, Self

import numpy as np
import tifffile
from tifffile import RESUNIT

from warpcli.geometry.grid import Grid
from warpcli.geometry.units import MICROMETRE, SECOND, PhysicalScale, millimetres, ratio, seconds, unit_name
from warpcli.io.images.image import Image
from warpcli.io.images.picture import PictureMetadata, each_frame, to_lent_pixels
from warpcli.io.images.tiff.tags import GDAL_METADATA, Tag, moved_geo_tags, to_map
from warpcli.records import field, record, replace

KIND = "TIFF"
IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_UNITS_PER_INCH = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}
_IMAGEJ_ENTRIES = re.compile(r"tunit|finterval|fps|mode|min|max|LUTs|Ranges|Info|cf|c\d|vunit|zeroclip")
_OME_ENTRIES = re.compile(r"TimeIncrement(Unit)?")
_OME_CHANNEL_ENTRIES = re.compile(r"Name|Color|Fluor|(Emission|Excitation)Wavelength(Unit)?")


class Dialect(Enum):
    PLAIN = "plain"  # tifffile's own description, or none
    IMAGEJ = "ImageJ"
    OME = "OME"


@record(eq=True)
class Position:
    """One of an OME-TIFF's images, each of which was taken at another place on the stage."""

    name: str | None = None
    offset: tuple[float, ...] = (0.0, 0.0, 0.0)  # from the first, in micrometres


@record(eq=True, kw_only=True)
class TiffMetadata(PictureMetadata):
    depth_axis: str = "Z"
    samples: int = 0  # of a page; further channels are further pages
    photometric: str = ""
    compressed: bool = False
    dialect: Dialect = Dialect.PLAIN
    spacing: dict[str, float] = field(default_factory=dict)  # by axis letter, where the file states it, in its own unit
    unit: str | None = None  # as the file spells it
    zero: tuple[float, ...] = (0.0, 0.0, 0.0)  # ImageJ's origin: the index of the pixel that lies at 0
    resolution_unit: int = RESUNIT.NONE
    entries: dict[str, Any] = field(default_factory=dict)  # of the description, to be repeated: time step, display
    positions: tuple[Position, ...] = ()
    colormap: np.ndarray | None = None  # ImageJ's tint
    black: int | None = None  # its value, where zero is white
    tile: tuple[int, ...] | None = None  # rows and columns, if it is tiled
    coarsest_side: int | None = None  # the longer side of its last level, if it is a pyramid
    text_tags: tuple[Tag, ...] = ()
    geo_tags: dict[int, Tag] = field(default_factory=dict)

    def stripped(self) -> Self:
        return replace(
            super().stripped(),
            entries={key: value for key, value in self.entries.items() if key != "Info"},
            positions=tuple(replace(position, name=None) for position in self.positions),
            text_tags=tuple(tag for tag in self.text_tags if tag.code == GDAL_METADATA),
        )

    @property
    def to_map(self) -> np.ndarray | None:
        return to_map(self.geo_tags)

    def in_greys(self) -> Self:
        return replace(self, black=self.black and 255)

    def once_saved(self, result: Image) -> Self:
        lent = result.world_space.metadata_as(TiffMetadata) or TiffMetadata()
        has_map = lent.geo_tags and result.grid.ndim == 2
        moved = moved_geo_tags(lent.geo_tags, to_lent_pixels(result)) if has_map else []
        return replace(
            super().once_saved(result),
            geo_tags={tag.code: tag for tag in moved},
            spacing=lent.spacing_on(result.grid),
            zero=(*lent.zero_on(result.grid), 0.0)[:3],
        )

    def spacing_on(self, grid: Grid) -> dict[str, float]:
        """Return its `spacing` for a grid in its own pixels."""
        growth = dict(zip("XYZ", grid.spacing.tolist(), strict=False))
        return {axis: step * growth.get(axis, 1) for axis, step in self.spacing.items()}

    def zero_on(self, grid: Grid) -> list[float]:
        """Return its `zero` for such a grid, if it has one."""
        if not any(self.zero):
            return [0.0] * grid.ndim
        return np.linalg.solve(grid.affine, (*self.zero[: grid.ndim], 1))[:-1].tolist()

    def shown_plainly(self, result: Image) -> Image:
        result = super().shown_plainly(result)
        return result if self.black is None else each_frame(result, self._inverted)

    def _inverted(self, frame: np.ndarray) -> np.ndarray:
        if frame.dtype == bool:
            return ~frame
        inverted = frame.copy()
        grey = inverted[..., :: self.samples]  # a page's further samples are alpha
        black = np.array(self.black).astype(frame.dtype)
        grey[...] = black - grey.clip(max=black)
        return inverted

    def lost_in(self, format: str, result: Image) -> Iterator[str]:
        yield from super().lost_in(format, result)
        if self.geo_tags and format != KIND:
            yield "its place on the map is kept only in TIFF."
        is_kept = format == KIND and result.dtype.name in ("uint8", "uint16")  # ImageJ calibrates no other type
        if "cf" in self.entries and not is_kept:
            yield "ImageJ's intensity calibration is not kept, and the result holds the values as they are stored."


@record(eq=True)
class Description:
    metadata: TiffMetadata
    physical_scale: PhysicalScale | None
    time_step: float | None


def describe(tiff: tifffile.TiffFile, page: Any, series: tuple[int, ...], turned: bool) -> Description:
    """Return what is said of these `series`. `turned` says that rows and columns are swapped on reading."""
    letters = "YXZ" if turned else "XYZ"
    if tiff.is_ome:
        return _from_ome(tiff, series, letters)
    return _from_imagej(tiff, page, letters)


def resolution(page: Any) -> dict[str, float]:
    """Return a pixel's size by stored axis, as far as the resolution tags give it, in their unit."""
    tags = {axis: page.tags.valueof(f"{axis}Resolution", (0, 1)) for axis in "XY"}
    return {axis: per / count for axis, (count, per) in tags.items() if count > 0 and per > 0}


def dots_per_inch(page: Any, turned: bool) -> tuple[float, ...] | None:
    sizes = resolution(page)
    per_inch = _UNITS_PER_INCH.get(page.resolutionunit)
    if not per_inch or len(sizes) < 2:
        return None
    return tuple(per_inch / sizes[axis] for axis in ("YX" if turned else "XY"))


def _from_imagej(tiff: tifffile.TiffFile, page: Any, letters: str) -> Description:
    """Return what ImageJ's entries say. tifffile's own description has the same, where ImageJ's does not fit."""
    entries = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
    unit = _unescaped(entries.get("unit"))
    units = [_unescaped(entries.get(f"{letter.lower()}unit")) or unit for letter in letters]
    spacing = _stated(resolution(page) | {"Z": entries.get("spacing")}, letters)
    zero = tuple(_number(entries.get(f"{letter.lower()}origin")) for letter in letters)
    physical_scale = None
    if all(map(millimetres, units)):
        scale = [spacing.get(axis, 1) * ratio(own, unit) for axis, own in zip("XYZ", units, strict=True)]
        physical_scale = PhysicalScale(unit_name(unit), tuple(scale), tuple((0.0 - np.multiply(zero, scale)).tolist()))
    dpi = dots_per_inch(page, letters[0] == "Y")
    metadata = TiffMetadata(
        dialect=Dialect.IMAGEJ if tiff.is_imagej else Dialect.PLAIN,
        spacing=spacing,
        unit=unit,
        zero=zero,
        dpi=dpi,
        resolution_unit=page.resolutionunit if dpi else RESUNIT.NONE,
        entries=_matching(entries, _IMAGEJ_ENTRIES),
        colormap=page.colormap if tiff.is_imagej else None,
    )
    time_step = seconds(entries.get("finterval"), _unescaped(entries.get("tunit")) or SECOND)
    return Description(metadata, physical_scale, time_step)


def _from_ome(tiff: tifffile.TiffFile, series: tuple[int, ...], letters: str) -> Description:
    listed = _listed(tifffile.xml2dict(tiff.ome_metadata or "")["OME"].get("Image"))
    images = [listed[number] for number in series if number < len(listed)] or [{}]
    pixels = images[0].get("Pixels", {})
    spacing = _stated({axis: pixels.get(f"PhysicalSize{axis}") for axis in "XYZ"}, letters)
    units = [pixels.get(f"PhysicalSize{letter}Unit", MICROMETRE) for letter in letters]
    origins = [_stage_position(image.get("Pixels", {}), letters) for image in images]
    physical_scale = None
    if "X" in spacing and all(map(millimetres, units)):
        unit = unit_name(units[0])
        scale = tuple(spacing.get(axis, 1) * ratio(own, unit) for axis, own in zip("XYZ", units, strict=True))
        physical_scale = PhysicalScale(unit, scale, tuple((origins[0] * ratio(MICROMETRE, unit)).tolist()))
    entries = _matching(pixels, _OME_ENTRIES)
    channels = [_matching(channel, _OME_CHANNEL_ENTRIES) for channel in _listed(pixels.get("Channel"))]
    if any(channels):
        entries["Channel"] = channels
    positions = [
        Position(str(image["Name"]) if "Name" in image else None, tuple((origin - origins[0]).tolist()))
        for image, origin in zip(images, origins, strict=True)
    ]
    metadata = TiffMetadata(
        dialect=Dialect.OME,
        spacing=spacing,
        entries=entries,
        positions=tuple(positions),
        channel_names=tuple(str(channel["Name"]) for channel in channels if "Name" in channel),
    )
    time_step = seconds(pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", SECOND))
    return Description(metadata, physical_scale, time_step)


def _stage_position(pixels: dict[str, Any], letters: str) -> np.ndarray:
    """Return that of the first plane, in micrometres. A position with no known unit is taken to be in those."""
    plane = min(_listed(pixels.get("Plane")), key=lambda plane: plane.get("TheZ", 0), default={})
    return np.array(
        [
            _number(plane.get(f"Position{letter}")) * ratio(plane.get(f"Position{letter}Unit"), MICROMETRE)
            for letter in letters
        ]
    )


def once_calibrated(entries: dict[str, Any], dtype: np.dtype) -> dict[str, Any]:
    """Return ImageJ's entries for values that have been calibrated. It shows int16 by the stored values' range."""
    stale = r"cf|c\d|zeroclip" if dtype == np.int16 else r"cf|c\d|zeroclip|min|max|Ranges"
    return {name: value for name, value in entries.items() if not re.fullmatch(stale, name)}


def _stated(sizes: dict[str, Any], letters: str) -> dict[str, float]:
    """Return the usable ones of a pixel's sizes, by the letter that each axis has once the picture is upright."""
    return {axis: sizes[letter] for axis, letter in zip("XYZ", letters, strict=True) if _number(sizes.get(letter)) > 0}


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) and isfinite(value) else 0.0


def _listed(element: Any) -> list[dict[str, Any]]:
    """Return each occurrence of an XML element."""
    elements = element if isinstance(element, list) else [element]
    return [each for each in elements if isinstance(each, dict)]


def _matching(entries: dict[str, Any], names: re.Pattern[str]) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if names.fullmatch(name)}


def escaped(text: str) -> str:
    """Return text as ImageJ puts it in its ASCII description, where a micro sign is \\u00B5."""
    return "".join(letter if letter.isascii() else f"\\u{ord(letter):04X}" for letter in text)


def _unescaped(text: object) -> str | None:
    if text is None:
        return None
    return re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), str(text))
