"""The tags that a result inherits: credits and XMP from its input, and GeoTIFF's place from what lent its grid."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from tifffile import DATATYPE

from warpcli.geometry.grid import homogeneous

XMP = 700
TURN = 65210  # from the range that TIFF leaves to each program. It holds `TURN_NAME`, then the matrix
GDAL_METADATA = 42112  # with each band's name, scale and offset
GDAL_NODATA = 42113
_LAST_STANDARD_TEXT = 33432  # later ones are vendors' own, and often state a pixel's size
_REWRITTEN = (270, 305)  # the description and the software
_PIXEL_SCALE = 33550
_TIE_POINTS = 33922
_TRANSFORMATION = 34264
_GEO_KEYS = 34735
_GEO_TAGS = (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _GEO_KEYS, 34736, 34737)
_PIXEL_IS_POINT = (1025, 0, 1, 2)  # as a row of the keys
_PLANE = np.ix_([0, 1, 3], [0, 1, 3])


class Tag(NamedTuple):
    """One of tifffile's `extratags`."""

    code: int
    type: int
    length: int | None
    value: Any
    once: bool = True  # on the first page only


def text_tag(code: int, text: str | bytes) -> Tag:
    return Tag(code, DATATYPE.ASCII, None, text.encode() if isinstance(text, str) else text)


def _doubles(code: int, numbers: np.ndarray) -> Tag:
    return Tag(code, DATATYPE.DOUBLE, numbers.size, tuple(numbers.ravel().tolist()))


def text_tags(page: Any) -> tuple[Tag, ...]:
    """Return the page's tags that say who made it and what its values are. GDAL's statistics will not stay true."""
    return tuple(
        text_tag(tag.code, re.sub(r'\s*<Item name="STATISTICS_[^<]*</Item>', "", tag.value))
        for tag in page.tags
        if tag.dtype == DATATYPE.ASCII and tag.code not in _REWRITTEN and isinstance(tag.value, str)
        if tag.code <= _LAST_STANDARD_TEXT or tag.code == GDAL_METADATA
    )


def nodata(page: Any) -> float | None:
    """Return GDAL's marker. tifffile's own reading of it is 0 where the pixels' type cannot hold it."""
    try:
        marker = float(page.tags.valueof(GDAL_NODATA, ""))
    except ValueError:
        return None
    with np.errstate(over="ignore"):
        stored = float(np.float32(marker))  # the text may be a little past the largest
    return stored if page.dtype == np.float32 and np.isfinite(stored) and abs(marker) > abs(stored) > 1e38 else marker


def geo_tags(page: Any) -> dict[int, Tag]:
    found = {}
    for tag in (tag for tag in page.tags if tag.code in _GEO_TAGS):
        is_text = tag.dtype == DATATYPE.ASCII
        found[tag.code] = text_tag(tag.code, tag.value) if is_text else Tag(tag.code, tag.dtype, tag.count, tag.value)
    if found:
        moved_geo_tags(found, np.eye(3))  # so that tags of the wrong length are refused now, and not after the work
    return found


def _to_raster(tags: Mapping[int, Tag]) -> np.ndarray:
    keys = tags[_GEO_KEYS].value if _GEO_KEYS in tags else ()
    rows = [tuple(keys[start : start + 4]) for start in range(0, len(keys), 4)]  # values may follow the last
    return homogeneous(np.eye(2), 0.0 if _PIXEL_IS_POINT in rows else 0.5)


def _raster_to_map(tags: Mapping[int, Tag]) -> np.ndarray | None:
    """Return the 4x4 matrix, unless there are only ground control points."""
    if _TRANSFORMATION in tags:
        return np.reshape(tags[_TRANSFORMATION].value, (4, 4))
    ties = _ties(tags)
    if _PIXEL_SCALE not in tags or len(ties) != 1:
        return None
    steps = np.multiply((*tags[_PIXEL_SCALE].value, 0)[:3], (1, -1, 1))  # rows run south
    raster, on_map = ties[0]
    return homogeneous(np.diag(steps), on_map - steps * raster)


def _ties(tags: Mapping[int, Tag]) -> np.ndarray:
    """Return pairs of a point of the raster and one on the map."""
    return np.array(tags[_TIE_POINTS].value if _TIE_POINTS in tags else (), float).reshape(-1, 2, 3)


def to_map(tags: Mapping[int, Tag]) -> np.ndarray | None:
    """Return the 3x3 matrix from a pixel's indices to the map, if the tags give one."""
    matrix = _raster_to_map(tags)
    return None if matrix is None else matrix[_PLANE] @ _to_raster(tags)


def moved_geo_tags(tags: Mapping[int, Tag], to_former: np.ndarray) -> list[Tag]:
    """Return GeoTIFF's tags for another grid. `to_former` (3x3) leads from its indices to those that `tags` place."""
    moved = dict(tags)
    to_raster = _to_raster(tags)
    change = np.eye(4)
    change[_PLANE] = to_raster @ to_former @ np.linalg.inv(to_raster)
    matrix = _raster_to_map(tags)
    if matrix is not None and _TRANSFORMATION in tags:
        moved[_TRANSFORMATION] = _doubles(_TRANSFORMATION, matrix @ change)
    elif matrix is not None:
        del moved[_PIXEL_SCALE], moved[_TIE_POINTS]
        moved |= _placing(matrix @ change)
    elif len(ties := _ties(tags)):  # ground control points
        moved.pop(_PIXEL_SCALE, None)
        ties[:, 0] = np.linalg.solve(change[:3, :3], (ties[:, 0] - change[:3, 3]).T).T
        moved[_TIE_POINTS] = _doubles(_TIE_POINTS, ties)
    return list(moved.values())


def _placing(matrix: np.ndarray) -> dict[int, Tag]:
    """Return the tags that state a matrix from the raster to the map: a scale and a corner, if those are enough."""
    steps = matrix.diagonal()[:3] * (1, -1, 1)
    if matrix[0, 1] or matrix[1, 0] or min(steps) < 0:
        return {_TRANSFORMATION: _doubles(_TRANSFORMATION, matrix)}
    corner = np.array([np.zeros(3), matrix[:3, 3]])
    return {_PIXEL_SCALE: _doubles(_PIXEL_SCALE, steps), _TIE_POINTS: _doubles(_TIE_POINTS, corner)}
