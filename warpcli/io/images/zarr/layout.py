"""How a result is laid out as a Zarr array: like its input where that is Zarr, and placed by whatever lent its grid."""

from math import prod
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.tiles import compact
from warpcli.geometry.units import MILLIMETRE, SECOND, PhysicalScale, ratio
from warpcli.io.images.image import ChannelMeaning, Image
from warpcli.io.images.npy import has_channel_axis
from warpcli.io.images.volume import in_3d, lps_place
from warpcli.io.images.zarr.ome import (
    CHANNEL,
    SPACE,
    TIME,
    Axis,
    ZarrMetadata,
    ome_metadata,
    world_rows,
)
from warpcli.limits import limits
from warpcli.notes import note
from warpcli.records import replace
from warpcli.space import World

_MOST_TILES_A_CHUNK = 4  # an input's larger chunks are not copied
_COARSEST_SIDE = 64


def tile_points(image: Image) -> int:
    return limits().store_tile_bytes // max(2, image.channels * image.dtype.itemsize)


def layout(image: Image, ome: bool) -> ZarrMetadata:
    """Return the result's layout: OME-Zarr if `ome` asks for that, or if the input or the reference is."""
    source = image.metadata
    world_space = image.world_space
    ome = ome or bool(ome_metadata(world_space) or ome_metadata(image))
    kept = isinstance(source, ZarrMetadata) and _still_describes(source, image) and bool(source.levels) == ome
    result = source if kept and isinstance(source, ZarrMetadata) else _new_axes(image, ome)
    if isinstance(source, ZarrMetadata):
        result = replace(result, zarr_format=source.zarr_format, sharded=source.sharded, others=source.others)
    space = [replace(axis, size=size) for axis, size in zip(result.space, image.grid.size, strict=True)]
    is_turned = False
    if ome:
        space, is_turned = _placed(image, space)
    elif world_space.world is World.RAS:
        note(f"{world_space.name}: a plain Zarr array does not keep its voxel size or position. An .ome.zarr does.")
    axes = [replace(axis, chunk=1) for axis in result.axes]  # frames are written apart, so they share no chunk
    for index, axis, chunk in zip(result.grid_axes, space[::-1], _chunks(image, space[::-1]), strict=True):
        axes[index] = replace(axis, chunk=chunk)
    if result.channel_axis is not None:
        axes[result.channel_axis] = result.axes[result.channel_axis]
    image_label = (result.image_label or {}) if image.channel_meaning is ChannelMeaning.LABELS else None
    levels = max(result.levels, ome)
    result = replace(result, axes=tuple(axes), unit=space[0].unit, image_label=image_label, levels=levels)
    return replace(result, turn=_turn(image, result) if is_turned else None)


def _turn(image: Image, result: ZarrMetadata) -> tuple[float, ...] | None:
    """Return the matrix from where the scales and translations of `result` put the image to where it lies."""
    place = lps_place(image)
    if place is None:
        return None
    return result.physical_scale().turned_onto(place @ np.linalg.inv(in_3d(result.grid().affine))).turn


def _still_describes(source: ZarrMetadata, image: Image) -> bool:
    channels = 1 if source.channel_axis is None else source.axes[source.channel_axis].size
    counts = len(source.grid_axes), channels, prod(source.other_shape)
    return counts == (image.grid.ndim, image.channels, image.frame_count)


def _new_axes(image: Image, ome: bool) -> ZarrMetadata:
    """Return axes in OME's order, t, c, z, y, x. A plain array is laid out as a .npy is."""
    ndim = image.grid.ndim
    series = [size for size in image.series_shape if size > 1 or not ome]
    space = [Axis(name if ome else None, SPACE, 0) for name in "zyx"[-ndim:]]
    if not ome:
        channel = [Axis(None, CHANNEL, image.channels, chunk=image.channels)] if has_channel_axis(image) else []
        axes = (*(Axis(None, None, size) for size in series), *space, *channel)
        return ZarrMetadata(axes, tuple(range(len(series), len(series) + ndim)), len(axes) - 1 if channel else None)
    depth = []
    if ndim == 2 and series and image.metadata.series_axes.endswith("Z"):  # warped slice by slice
        slices = image.space.physical_scale or PhysicalScale(None)
        depth = [Axis("z", SPACE, series.pop(), slices.unit, slices.scale[2], slices.origin[2])]
    if len(series) > 1 or ndim < 2:
        raise WarpError(f"{image.name}: OME-Zarr holds only 2D or 3D frames along one axis of time. Write a .npy.")
    channel = [Axis("c", CHANNEL, image.channels, chunk=1)] if image.channels > 1 else []
    time = [Axis("t", TIME, size, SECOND if image.time_step else None, image.time_step or 1.0) for size in series]
    axes = (*time, *channel, *depth, *space)
    grid_axes = tuple(range(len(axes) - ndim, len(axes)))
    return ZarrMetadata(axes, grid_axes, len(series) if channel else None, omero=_named_channels(image))


def _named_channels(image: Image) -> dict[str, Any] | None:
    """Return the `omero` attribute. Viewers want a colour and a range of values beside each name."""
    names = image.metadata.channel_names
    if len(names) != image.channels:
        return None
    low, high = (np.iinfo(image.dtype).min, np.iinfo(image.dtype).max) if image.dtype.kind in "iu" else (0, 1)
    window = {"min": low, "max": high, "start": low, "end": high}
    return {"channels": [{"label": name, "color": "FFFFFF", "window": window} for name in names]}


def _world(image: Image) -> tuple[np.ndarray, str | None]:
    """Return the grid's affine into OME's world, and that world's unit."""
    world_space = image.world_space
    affine = image.grid.affine
    if world_space.world is World.RAS:
        return image.grid.flipped().affine, MILLIMETRE
    if physical_scale := world_space.physical_scale:
        return physical_scale.affine(image.grid.ndim) @ affine, physical_scale.unit
    return affine, image.unit if ome_metadata(image) else None


def _placed(image: Image, space: list[Axis]) -> tuple[list[Axis], bool]:
    """Return the grid's axes, x first, with its scale and translation, and whether those need a turn as well."""
    world_space = image.world_space
    affine, unit = _world(image)
    lent = ome_metadata(world_space)
    names = lent.space if lent and len(lent.space) == len(space) else [replace(axis, unit=unit) for axis in space]
    rows = world_rows(names)
    spacing = np.linalg.norm(affine[:-1, :-1], axis=0)
    scale = affine[rows, range(len(rows))]
    translation = affine[rows, -1]
    is_turned = not np.allclose(abs(scale) if lent else scale, spacing, atol=0)  # only OME-Zarr lends a negative scale
    if is_turned:
        scale = spacing
    axes = [
        replace(axis, name=named.name, unit=named.unit, scale=step / factor, translation=start / factor)
        for axis, named, step, start in zip(space, names, scale.tolist(), translation.tolist(), strict=True)
        for factor in [ratio(named.unit, unit)]
    ]
    return axes, is_turned or _leaves_the_plane(image)


def _leaves_the_plane(image: Image) -> bool:
    """Return whether a 2D result is a slice that is tilted, or is one of slices that run from the head down."""
    place = lps_place(image)
    return image.grid.ndim == 2 and place is not None and not (np.allclose(place[2, :2], 0) and place[2, 2] > 0)


def _chunks(image: Image, space: list[Axis]) -> tuple[int, ...]:
    shape = image.grid.shape
    chunks = tuple(axis.chunk or size for axis, size in zip(space, shape, strict=True))
    if not space[0].chunk or prod(map(min, chunks, shape)) > _MOST_TILES_A_CHUNK * tile_points(image):
        chunks = compact(shape, tile_points(image), (1,) * len(shape))
    return tuple(map(min, chunks, shape))


def pyramid(top: ZarrMetadata, blends: bool) -> list[ZarrMetadata]:
    """Return the levels. Each halves the finest axes of the last, so pixels tend to cubes. A plain array has one."""
    levels = [top]
    while top.levels and (longest := max(axis.size for axis in levels[-1].space)) > 1:
        if longest <= _COARSEST_SIDE and len(levels) >= top.levels:
            break
        axes = list(levels[-1].axes)
        steps = {i: abs(axes[i].scale) * ratio(axes[i].unit, top.unit) for i in top.grid_axes if axes[i].size > 1}
        for index in (index for index, step in steps.items() if step < 2 * min(steps.values())):
            axis = axes[index]
            centre = axis.translation + axis.scale / 2 if blends else axis.translation
            axes[index] = replace(axis, size=-(-axis.size // 2), scale=2 * axis.scale, translation=centre)
        levels.append(replace(top, axes=tuple(axes)))
    return levels
