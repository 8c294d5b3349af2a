"""What a TIFF says besides its pixels, and how a result says it again: colour model, axes and spacing."""

from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
import tifffile
from tifffile import RESUNIT

from warpcli.io.images.calibration import MICROMETRE, millimetres, ratio
from warpcli.io.images.image import Image, World
from warpcli.io.images.picture import CMYK, PREMULTIPLIED, PictureMetadata, padded, picture_metadata
from warpcli.io.images.zarr.ome import SPACE, TIME, ZarrMetadata, ome_metadata

MAX_CLASSIC_BYTES = 2**32 - 2**26  # past this, offsets need BigTIFF
_UNITS_PER_INCH = {RESUNIT.INCH: 1, RESUNIT.CENTIMETER: 2.54}
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")
_IMAGEJ_KEYS = ("unit", "yunit", "zunit", "tunit", "finterval", "fps", "mode", "min", "max", "LUTs", "Ranges")
_OME_KEYS = (*(f"PhysicalSize{axis}Unit" for axis in "XYZ"), "TimeIncrement", "TimeIncrementUnit")


@dataclass(frozen=True, kw_only=True)
class TiffMetadata(PictureMetadata):
    depth_axis: str = "Z"
    samples: int = 0  # of a page; further channels are further pages
    photometric: str = ""
    compressed: bool = False
    dialect: str = ""  # "imagej", "ome" or neither
    spacing: dict[str, float] = field(default_factory=dict)  # by axis letter, in the file's own unit
    resolution_unit: int = RESUNIT.NONE
    entries: dict[str, Any] = field(default_factory=dict)  # of the dialect's description: units, time step, display
    colormap: np.ndarray | None = None  # ImageJ's tint

    def micrometres(self, ndim: int) -> list[float] | None:
        """A pixel's size, x first, if ImageJ's or OME's description gives it in a known unit."""
        axes = "XYZ"[:ndim]
        entries = self.entries
        if self.dialect == "ome":
            units = [entries.get(f"PhysicalSize{axis}Unit", MICROMETRE) for axis in axes]
        else:
            units = [entries.get(f"{axis.lower()}unit", entries.get("unit")) for axis in axes]
        units = [str(unit).replace(_escaped("\N{MICRO SIGN}"), "u") for unit in units]
        if "X" not in self.spacing or not all(map(millimetres, units)):
            return None
        return [self.spacing.get(axis, 1) * ratio(unit, MICROMETRE) for axis, unit in zip(axes, units, strict=True)]


def read_calibration(tiff: tifffile.TiffFile, page: Any, turned: bool) -> dict[str, Any]:
    """The fields of `TiffMetadata` that say how large a pixel is."""
    tags = [page.tags.valueof(name, (0, 1)) for name in ("XResolution", "YResolution")]
    spacing = {axis: per / count for axis, (count, per) in zip("XY", tags, strict=True) if count and per}
    if tiff.is_ome:
        images = tifffile.xml2dict(tiff.ome_metadata or "")["OME"].get("Image", {})
        entries = (images[0] if isinstance(images, list) else images).get("Pixels", {})
        spacing = {axis: entries.get(f"PhysicalSize{axis}") for axis in "XYZ"}
    else:
        entries = tiff.imagej_metadata or (tiff.shaped_metadata or [{}])[0]
        spacing["Z"] = entries.get("spacing")
    letters = dict(zip("XYZ", "YXZ" if turned else "XYZ", strict=True))
    spacing = {letters[axis]: step for axis, step in spacing.items() if isinstance(step, int | float) and step > 0}
    per_inch = _UNITS_PER_INCH.get(page.resolutionunit) if spacing.keys() >= {"X", "Y"} and not tiff.is_ome else None
    return {
        "dialect": "ome" if tiff.is_ome else "imagej" if tiff.is_imagej else "",
        "spacing": spacing,
        "dpi": tuple(per_inch / spacing[axis] for axis in "XY") if per_inch else None,
        "resolution_unit": page.resolutionunit if per_inch else RESUNIT.NONE,
        "entries": {key: entries[key] for key in (_OME_KEYS if tiff.is_ome else _IMAGEJ_KEYS) if key in entries},
        "colormap": page.colormap if tiff.is_imagej else None,
    }


def _as_tiff(image: Image) -> TiffMetadata:
    """What an image of any format would say about itself as a TIFF."""
    if isinstance(image.metadata, TiffMetadata):
        return image.metadata
    if image.world is World.RAS:  # the grid's own spacing is in millimetres
        return TiffMetadata(dialect="imagej", spacing=dict.fromkeys("XYZ", 1.0), entries={"unit": "mm"})
    if metadata := ome_metadata(image):
        return _from_ome_zarr(metadata)
    if dpi := picture_metadata(image).dpi:
        spacing = {axis: 1 / count for axis, count in zip("XY", dpi, strict=True) if count > 0}
        return TiffMetadata(spacing=spacing, resolution_unit=RESUNIT.INCH)
    return TiffMetadata()


def _from_ome_zarr(metadata: ZarrMetadata) -> TiffMetadata:
    """An ImageJ hyperstack. The grid's own spacing counts in the store's unit."""
    others = [axis for index, axis in enumerate(metadata.axes) if index not in metadata.view_axes and axis.size > 1]
    series = "".join({TIME: "T", SPACE: "Z"}.get(str(axis.type), "Q") for axis in others)
    spacing = dict.fromkeys("XYZ"[: len(metadata.grid_axes)], ratio(metadata.unit, MICROMETRE))
    if "Z" in series:
        depth = others[series.index("Z")]
        spacing["Z"] = depth.scale * ratio(depth.unit, MICROMETRE)
    entries = {"unit": "um"} if millimetres(metadata.unit) else {}
    return TiffMetadata(dialect="imagej", samples=1, series_axes=series, spacing=spacing, entries=entries)


def _colour_options(image: Image, own: TiffMetadata, samples: int) -> dict[str, Any]:
    colour = picture_metadata(image).colour
    tint = own.colormap if image.dtype == np.uint8 else None
    if image.palette is not None:
        return {"photometric": "palette", "colormap": padded(image.palette)[:256, :3].T * np.uint16(257)}
    photometric = own.photometric or ("SEPARATED" if colour == CMYK else "RGB" if samples in (3, 4) else "MINISBLACK")
    if photometric == "PALETTE":
        return {"photometric": "minisblack" if tint is None else "palette", "colormap": tint}
    extras = ["unspecified"] * (samples - {"RGB": 3, "SEPARATED": 4}.get(photometric, 1))
    if extras and (image.alpha or colour == PREMULTIPLIED):
        extras[-1] = "unassalpha" if image.alpha else "assocalpha"
    return {"photometric": photometric, "extrasamples": extras or None, "planarconfig": "contig" if extras else None}


def _axes(image: Image, own: TiffMetadata, samples: int) -> tuple[str, tuple[int, ...]]:
    count = len(image.series_shape)
    series = own.series_axes if len(own.series_axes) == count else "T".rjust(count, "Q")[:count]
    axes = list(zip(series, image.series_shape, strict=True))
    axes += [(own.depth_axis, image.grid.size[2])] if image.grid.ndim == 3 else []
    axes += [("C", image.channels // samples)] if image.channels > samples else []
    axes += [("Y", image.grid.size[1]), ("X", image.grid.size[0])] + ([("S", samples)] if samples > 1 else [])
    return "".join(name for name, _ in axes), tuple(length for _, length in axes)


def _dialect(wanted: str, image: Image, axes: str) -> str:
    """`wanted`, if that dialect can describe the result. Otherwise tifffile's own description carries the axes."""
    known = axes == "".join(name for name in "TZCYXS" if name in axes)
    if wanted == "imagej" and known and image.dtype.name in _IMAGEJ_TYPES:
        return wanted if "S" not in axes or (image.dtype == np.uint8 and image.channels % 3 == 0) else ""
    plain = image.dtype.name not in ("float16", "int64", "uint64")
    return wanted if wanted == "ome" and plain and set(axes) <= set("TZCYXS") else ""


def _escaped(text: str) -> str:
    """Text as ImageJ puts it in its ASCII description, where a micro sign is \\u00B5."""
    return "".join(letter if letter.isascii() else f"\\u{ord(letter):04X}" for letter in text)


def write_options(image: Image) -> tuple[dict[str, Any], int]:
    """The arguments of tifffile's `write` (and under "file", of its writer), and the channels that a page holds."""
    own = _as_tiff(image)
    space = _as_tiff(image.space or image)
    samples = own.samples or image.channels
    axes, shape = _axes(image, own, samples)
    dialect = _dialect(own.dialect, image, axes)
    growth = dict(zip("XYZ", image.grid.spacing.tolist(), strict=False))
    spacing = {axis: step * growth.get(axis, 1) for axis, step in space.spacing.items()}
    spacing = {axis: step for axis, step in spacing.items() if 1e-9 < step < 1e9}
    entries = {**own.entries, **{key: unit for key, unit in space.entries.items() if key.lower().endswith("unit")}}
    if dialect == "imagej":
        entries = {key: _escaped(value) if isinstance(value, str) else value for key, value in entries.items()}
    else:
        entries.pop("LUTs", None)
    if dialect == "ome":
        entries |= {f"PhysicalSize{axis}": step for axis, step in spacing.items()}
    elif "Z" in spacing:
        entries["spacing"] = spacing["Z"]
    large = prod(shape) * image.dtype.itemsize > MAX_CLASSIC_BYTES and dialect != "imagej"
    options = {
        "file": {"imagej": dialect == "imagej", "ome": dialect == "ome", "bigtiff": large},
        "shape": shape,
        "metadata": {**entries, "axes": axes},
        "iccprofile": picture_metadata(image).icc_profile,
        **_colour_options(image, own, samples),
    }
    if spacing.keys() >= {"X", "Y"}:
        options |= {"resolution": (1 / spacing["X"], 1 / spacing["Y"]), "resolutionunit": space.resolution_unit}
    if own.compressed:
        options |= {"compression": "zlib", "compressionargs": {"level": 1}}
    return options, samples
