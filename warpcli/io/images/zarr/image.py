"""Zarr arrays and OME-Zarr images. Of a pyramid, the finest level is read."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from warpcli.errors import WarpError
from warpcli.geometry.tiles import cut, whole
from warpcli.geometry.units import seconds
from warpcli.io.images.image import ChannelMeaning, Image, ReadRequest, Storage, listing, series_indices
from warpcli.io.images.npy import bare_axes
from warpcli.io.images.volume import TURN_NAME, checked_turn
from warpcli.io.images.zarr.array import KIND, ZarrView, open_numbers
from warpcli.io.images.zarr.ome import CHANNEL, SPACE, TIME, Axis, ZarrMetadata, read_axes, type_of
from warpcli.io.images.zarr.output import ZarrOutput
from warpcli.io.stores import LABELS, group_attributes, is_array, is_store, ome_attributes
from warpcli.notes import note
from warpcli.records import replace
from warpcli.space import Space
from warpcli.threads import parallel_map

_LETTERS = {TIME: "T", SPACE: "Z"}
_OWN_LAYER = "image"  # as against its labels
_OWN_ATTRIBUTES = ("ome", "multiscales", "omero", "image-label", "_creator")


def find_array(path: Path) -> tuple[Any, list[Axis], dict[str, Any]]:
    """Return the array that the path stands for, its axes, and an OME-Zarr image's details for `ZarrMetadata`."""
    path = _unwrapped(path)
    if is_array(path):
        return _named_array(path)
    multiscale, *others = ome_attributes(path)["multiscales"]
    if others:
        note(f"{path}: it describes {1 + len(others)} pyramids. The first is read.")
    name = Path(multiscale["datasets"][0]["path"])
    if not _stays_inside(name):
        raise WarpError(f"{path}: its metadata points outside the store, to {name}.")
    return _level(path, open_numbers(path / name), multiscale, path)


def _named_array(path: Path) -> tuple[Any, list[Axis], dict[str, Any]]:
    """Return an array as `find_array` does. A pyramid's level keeps its place, even some groups down."""
    array = open_numbers(path)
    folder = path.resolve()
    for group in filter(is_store, folder.parents):
        for multiscale in ome_attributes(group).get("multiscales", ()):
            if datasets := [each for each in multiscale["datasets"] if group / each["path"] == folder]:
                return _level(path, array, {**multiscale, "datasets": datasets}, group)
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    names = names if names and len(names) == array.ndim else [None] * array.ndim
    return array, [Axis(name, type_of(name), size) for name, size in zip(names, array.shape, strict=True)], {}


def _level(path: Path, array: Any, multiscale: dict[str, Any], group: Path) -> tuple[Any, list[Axis], dict[str, Any]]:
    described = ome_attributes(group)
    others = {key: value for key, value in group_attributes(group).items() if key not in _OWN_ATTRIBUTES}
    details = {
        "levels": len(multiscale["datasets"]),
        "omero": described.get("omero"),
        "image_label": described.get("image-label", {} if group.parent.name == LABELS else None),
        "turn": checked_turn(others.pop(TURN_NAME, None)),
        "others": others,
    }
    return array, read_axes(path, multiscale, array.shape), details


def _unwrapped(group: Path) -> Path:
    """Return the array or image itself, or a group's only one. bioformats2raw wraps each, beside a group named OME."""
    if not is_store(group):
        group.stat()
        raise WarpError(f"{group}: this is not a Zarr store, which is a folder with a zarr.json, .zarray or .zgroup.")
    if is_array(group) or ome_attributes(group).get("multiscales"):
        return group
    members = [path for path in sorted(group.iterdir()) if is_store(path) and not path.is_symlink()]
    members = [path for path in members if path.name != "OME"]
    if len(members) == 1:
        return _unwrapped(members[0])
    if not members:
        raise WarpError(f"{group}: this Zarr group holds no array.")
    names = listing(path.name for path in members)
    raise WarpError(f"{group}: this Zarr group holds several things ({names}). Name one, as in {members[0]}.")


def read(path: Path, request: ReadRequest) -> Image:
    folder = _unwrapped(path)
    labels = _label_paths(folder)
    if request.layer in labels:
        return image_of(path, *find_array(folder / request.layer), request.ndim)
    if request.layer not in (None, _OWN_LAYER):
        raise WarpError(f"{path}: it has no layer {request.layer!r}. It has {listing([_OWN_LAYER, *labels])}.")
    image = image_of(path, *find_array(folder), request.ndim, request)
    if request.layer or not labels:
        return image
    if all(_share_a_grid(image, image_of(path, *find_array(folder / label), image.grid.ndim)) for label in labels):
        return image.placed(metadata=replace(image.metadata, label_layers=labels))
    return image.placed(metadata=replace(image.metadata, rival_layers=(_OWN_LAYER, *labels)))


def _share_a_grid(image: Image, other: Image) -> bool:
    ours, theirs = (each.space.in_unit(image.unit).grid for each in (image, other))
    return ours.matches(theirs) and image.series_shape == other.series_shape


def _label_paths(store: Path) -> tuple[str, ...]:
    """Return the label images that an OME-Zarr image lists and has, by their paths in it."""
    names = filter(_stays_inside, map(Path, ome_attributes(store / LABELS).get("labels", ())))
    return tuple(f"{LABELS}/{name.as_posix()}" for name in names if name.parts and is_store(store / LABELS / name))


def _stays_inside(name: Path) -> bool:
    return not name.is_absolute() and ".." not in name.parts


def image_of(
    path: Path,
    array: Any,
    axes: list[Axis],
    details: dict[str, Any],
    ndim: int | None,
    request: ReadRequest | None = None,
) -> Image:
    axes = [replace(axis, chunk=chunk) for axis, chunk in zip(axes, array.chunks, strict=True)]
    space = [index for index, axis in enumerate(axes) if axis.type == SPACE]
    rest = [index for index, axis in enumerate(axes) if axis.type not in (SPACE, TIME)]
    if details and len(space) not in (2, 3):
        raise WarpError(f"{path}: an OME-Zarr image has 2 or 3 axes of type space, but this has {len(space)}.")
    if details or (len(space) >= max(2, ndim or 0) and all(axes[index].type == CHANNEL for index in rest)):
        flat = len(space) == 3 and (ndim == 2 or (ndim is None and axes[space[0]].size == 1))
        depth = next((index for index in space if str(axes[index].name).lower() == "z"), space[0])
        grid_axes = [index for index in space if not flat or index != depth]
        channel_axis = next(iter(rest), None)
    else:
        bare = bare_axes(path, array.shape, request or ReadRequest(ndim=ndim))
        grid_axes = list(bare.space)
        channel_axis = bare.channel
    unit = axes[grid_axes[-1]].unit
    others = [axis for index, axis in enumerate(axes) if index not in (*grid_axes, channel_axis)]
    metadata = ZarrMetadata(
        tuple(axes),
        tuple(grid_axes),
        channel_axis,
        array.metadata.zarr_format,
        bool(array.shards),
        unit=unit,
        series_axes="".join(_LETTERS.get(str(axis.type), "Q") for axis in others if axis.size > 1) if details else "",
        channel_names=_channel_names(details.get("omero")),
        **details,
    )
    first = ZarrView(path, array, metadata.view_axes)

    def frames() -> Iterator[ZarrView]:
        return (replace(first, at=index) for index in series_indices(metadata.other_shape))

    series_shape = tuple(size for size in metadata.other_shape if size > 1)
    format = "OME-Zarr" if details else KIND
    grid = metadata.grid()
    time = next((axis for axis in others if axis.type == TIME), None)
    return Image(
        Space(path, grid, metadata=metadata, physical_scale=metadata.physical_scale() if details else None),
        first.dtype,
        first.shape[-1],
        frames,
        series_shape,
        storage=Storage(format=format, by_region=True),
        channel_meaning=ChannelMeaning.PLAIN if metadata.image_label is None else ChannelMeaning.LABELS,
        time_step=seconds(time.scale, time.unit) if time else None,
    )


def _channel_names(omero: Any) -> tuple[str, ...]:
    channels = omero.get("channels") if isinstance(omero, dict) else None
    return tuple(str(channel["label"]) for channel in channels or () if "label" in channel)


def write(image: Image, path: Path) -> None:
    output = ZarrOutput.of(image, path, blends=image.palette is None)
    output.create()
    for number, frame in enumerate(image.frames()):
        for level, shape in enumerate(output.shapes):
            boxes = list(cut(whole(shape), output.tile))
            if level == 0:
                parallel_map(lambda box: output.write(number, box, frame[box]), boxes)  # noqa: B023
            else:
                parallel_map(lambda box: output.shrink(level, number, box), boxes)  # noqa: B023
