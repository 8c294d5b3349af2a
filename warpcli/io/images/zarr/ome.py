"""What the axes of a Zarr image mean, and how OME-Zarr 0.4 and 0.5 write that down.

As ITK has it, the world of an OME-Zarr image is LPS, and counts in the image's own unit.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.geometry.units import PhysicalScale, ratio
from warpcli.io.images.image import Image, Metadata
from warpcli.io.images.volume import TURN_NAME
from warpcli.records import field, record, replace
from warpcli.space import Space

SPACE = "space"
TIME = "time"
CHANNEL = "channel"
_TYPES = {"x": SPACE, "y": SPACE, "z": SPACE, "t": TIME, "time": TIME, "c": CHANNEL, "channel": CHANNEL}


@record(eq=True)
class Axis:
    name: str | None
    type: str | None
    size: int
    unit: str | None = None
    scale: float = 1.0
    translation: float = 0.0
    chunk: int | None = None


@record
class ZarrMetadata(Metadata):
    axes: tuple[Axis, ...]  # as stored
    grid_axes: tuple[int, ...]  # which of them the grid runs along
    channel_axis: int | None  # the rest are a series
    zarr_format: int = 3
    sharded: bool = False
    levels: int = 0  # of an OME-Zarr pyramid; 0 for a plain array
    unit: str | None = None  # of the grid's world
    omero: Any = None  # names and colours of channels
    image_label: Any = None  # of a label image: its labels' colours and properties
    turn: tuple[float, ...] | None = None  # see `PhysicalScale`
    others: Mapping[str, Any] = field(default_factory=dict)  # the attributes that OME-Zarr does not define

    def stripped(self) -> "ZarrMetadata":
        return replace(self, others={})

    def physical_scale(self) -> PhysicalScale:
        """Return what its grid, which is in space already, does not say: where slices that are frames lie."""
        frames = (axis for index, axis in enumerate(self.axes) if index not in self.view_axes)
        depth = next((axis for axis in frames if axis.type == SPACE), Axis(None, SPACE, 1))
        factor = ratio(depth.unit, self.unit)
        scale = 1.0, 1.0, depth.scale * factor
        return PhysicalScale(self.unit, scale, (0.0, 0.0, depth.translation * factor), self.turn)

    @property
    def always_in_space(self) -> bool:
        return bool(self.levels)

    @property
    def view_axes(self) -> tuple[int | None, ...]:
        return (*self.grid_axes, self.channel_axis)

    @property
    def other_shape(self) -> tuple[int, ...]:
        return tuple(axis.size for index, axis in enumerate(self.axes) if index not in self.view_axes)

    @property
    def space(self) -> list[Axis]:
        """The grid's axes, x first."""
        return [self.axes[index] for index in reversed(self.grid_axes)]

    def grid(self) -> Grid:
        affine = np.diag([0.0] * len(self.space) + [1.0])
        for column, (row, axis) in enumerate(zip(world_rows(self.space), self.space, strict=True)):
            affine[row, [column, -1]] = np.multiply([axis.scale, axis.translation], ratio(axis.unit, self.unit))
        return Grid(tuple(axis.size for axis in self.space), affine if self.levels else np.eye(len(affine)))


def type_of(name: str | None) -> str | None:
    return _TYPES.get(str(name).lower())


def world_rows(space: list[Axis]) -> list[int]:
    """Return which coordinate of the world each axis runs along. An array may be stored as x, y, z."""
    names = [str(axis.name).lower() for axis in space]
    named = set(names) <= set("xyz") and len(set(names)) == len(names)
    return [sorted(names).index(name) for name in names] if named else list(range(len(names)))


def ome_metadata(image: Image | Space | None) -> ZarrMetadata | None:
    metadata = image.metadata_as(ZarrMetadata) if image else None
    return metadata if metadata and metadata.levels else None


def read_axes(path: Path, multiscale: dict[str, Any], shape: tuple[int, ...]) -> list[Axis]:
    """Return the axes of a multiscale image's first level, which has this shape."""
    listed = multiscale.get("axes", "tczyx" if "coordinateSystems" not in multiscale else None)  # 0.3 has bare names
    if listed is None:
        raise WarpError(f"{path}: this version of OME-Zarr is not supported. Save it as version 0.4 or 0.5.")
    if len(listed) != len(shape):
        raise WarpError(f"{path}: its metadata names {len(listed)} axes, but its array is {shape}.")
    scale = np.ones(len(shape))
    translation = np.zeros(len(shape))
    owners = (multiscale["datasets"][0], multiscale)
    for step in (step for owner in owners for step in owner.get("coordinateTransformations") or ()):
        if step["type"] == "identity":
            continue
        if step["type"] not in ("scale", "translation") or np.shape(step.get(step["type"])) != scale.shape:
            raise WarpError(f"{path}: its {step['type']} is not a scale or translation with a number for each axis.")
        values = np.array(step[step["type"]], float)
        if step["type"] == "scale":
            scale *= values
            translation *= values
        else:
            translation += values
    axes = []
    for entry, size, step, offset in zip(listed, shape, scale.tolist(), translation.tolist(), strict=True):
        entry = {"name": entry} if isinstance(entry, str) else entry
        axes.append(
            Axis(entry["name"], entry.get("type") or type_of(entry["name"]), size, entry.get("unit"), step, offset)
        )
        if not np.isfinite([step, offset]).all() or (step == 0 and axes[-1].type == SPACE):
            raise WarpError(
                f"{path}: its axis {entry['name']} has scale {step} and translation {offset}, which place no pixels."
            )
    return axes


def attributes(levels: list[ZarrMetadata], name: str, method: str) -> dict[str, Any]:
    """Return the attributes of the group whose arrays "0", "1", ... are these levels."""
    top = levels[0]
    datasets = [
        {
            "path": str(number),
            "coordinateTransformations": [
                {"type": kind, kind: [getattr(axis, kind) for axis in level.axes]} for kind in ("scale", "translation")
            ],
        }
        for number, level in enumerate(levels)
    ]
    axes = [{key: value for key in ("name", "type", "unit") if (value := getattr(axis, key))} for axis in top.axes]
    multiscale = {"name": name, "axes": axes, "datasets": datasets, "type": method}
    described = {"omero": top.omero, "image-label": top.image_label}
    described = {key: value for key, value in described.items() if value is not None}
    others = {**top.others, TURN_NAME: top.turn} if top.turn else top.others
    if top.zarr_format == 2:
        return {**others, "multiscales": [{"version": "0.4", **multiscale}], **described}
    return {**others, "ome": {"version": "0.5", "multiscales": [multiscale], **described}}
