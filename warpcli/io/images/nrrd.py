"""NRRD, attached (.nrrd) and detached (.nhdr), with 3D Slicer's segments.

pynrrd parses and formats the fields. The values go through `RawArray`, because pynrrd's reader follows any file name,
inflates without limit and holds several copies.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import nrrd as pynrrd
import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import lps_flip
from warpcli.geometry.units import millimetres
from warpcli.io.companions import companion
from warpcli.io.images import encodings, headers
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.headers import HeaderMetadata, Values
from warpcli.io.images.image import ALL_ROWS, UPPER_ROWS, VECTOR_ORDER, ChannelMeaning, Components, Image, ReadRequest
from warpcli.io.images.volume import to_form, world_affine
from warpcli.options.conventions import Tool
from warpcli.records import field, record, replace
from warpcli.space import Space, WorldChange

KIND = "NRRD"
LPS = "left-posterior-superior"
Fields = dict[str, Any]

# The signs that lead from each space to RAS. As in ITK, any other space counts as LPS.
_SIGNS = {"right-anterior-superior": (1, 1, 1), "left-anterior-superior": (-1, 1, 1), LPS: (-1, -1, 1)}
_SPACES = {"".join(word[0] for word in name.split("-")): name for name in _SIGNS}
_SPACES |= {name.replace("-", ""): name for name in _SIGNS}
_DOMAIN_KINDS = ("domain", "space", "none", "???")
_SERIES_KINDS = (*_DOMAIN_KINDS, "time", "list", "stub", "scalar")
_MEANINGS = {
    "complex": ChannelMeaning.COMPLEX,
    r"(covariant-|[23]-)?vector|(3-)?normal|3-gradient": ChannelMeaning.VECTOR,
    r"[23]d-(masked-)?(symmetric-)?matrix": ChannelMeaning.TENSOR,
}
_ORDERS = {(ChannelMeaning.VECTOR, 3): VECTOR_ORDER, (ChannelMeaning.TENSOR, 6): UPPER_ROWS}
_ORDERS |= {(ChannelMeaning.TENSOR, 7): ("mask", *UPPER_ROWS), (ChannelMeaning.TENSOR, 9): ALL_ROWS}
_ORDERS |= {(ChannelMeaning.TENSOR, 10): ("mask", *ALL_ROWS)}
_KINDS = {ChannelMeaning.COMPLEX: "complex", ChannelMeaning.VECTOR: "vector"}
_COLOUR_KINDS = {3: "RGB-color", 4: "RGBA-color"}
_CARRIED_FIELDS = ("content", "sample units")
_SPELLINGS = {  # by a field's name without its space
    name.replace(" ", ""): name
    for name in (
        *("data file", "line skip", "byte skip", "axis mins", "axis maxs", "sample units", "measurement frame"),
        *("space dimension", "space directions", "space origin", "space units", "block size", "old min", "old max"),
    )
} | {"centers": "centerings"}
_ANY_CASE_FIELDS = ("type", "encoding", "endian", "space", "centerings")
_MEANINGFUL_KEY = re.compile(r"Segment|DWMRI_|modality|axis \d+ index")
_GRADIENT_KEY = re.compile(r"DWMRI_(gradient|B-matrix)_(\d{1,9})")
_SEGMENT_KEY = re.compile(r"Segment(ation|\d+)_")


@record
class NrrdMetadata(HeaderMetadata):
    fields: Mapping[str, Any] = field(default_factory=dict)  # as pynrrd parsed them
    channel_kind: str | None = None  # what the channels are, such as "3D-symmetric-matrix"
    series_kinds: tuple[str, ...] = ()
    units: tuple[str, ...] = ("",) * 3  # of x, y and z, as the header spells them

    @property
    def millimetres_per_unit(self) -> float:
        return millimetres(self.units[0]) or 1.0

    def seen_by(self, tool: Tool, space: Space) -> WorldChange | None:
        scale = _to_millimetres(self.units)
        if tool is not Tool.ITK or np.array_equal(scale, np.eye(4)):
            return super().seen_by(tool, space)
        reason = f"counts in {self.units[0]}, and so does the transform, as in ITK. For millimetres, add ,plain"
        return WorldChange(to_form(space, np.linalg.solve(scale, self.affine)), reason)

    @property
    def has_gradients(self) -> bool:
        return any(map(_GRADIENT_KEY.fullmatch, self.keys))

    def with_gradients_turned(self, rotation: np.ndarray) -> "NrrdMetadata":
        """Turn the numbers, and leave the measurement frame, which not every program heeds."""
        to_ras = _measurement_frame(self.fields)
        turns = np.linalg.solve(to_ras, rotation @ to_ras).reshape(-1, 3, 3)
        return replace(self, keys={key: _turned(key, value, turns) for key, value in self.keys.items()})

    def stripped(self) -> "NrrdMetadata":
        keys = {key: value for key, value in self.keys.items() if _MEANINGFUL_KEY.match(key)}
        fields = {name: value for name, value in self.fields.items() if name != "content"}
        return replace(self, keys=keys, fields=fields)

    def lost_in(self, format: str, result: Image) -> Iterator[str]:
        if format == KIND:
            return
        if self.has_gradients:
            yield "its diffusion gradients are kept only in NRRD."
        if any(map(_SEGMENT_KEY.match, self.keys)):
            yield "the names and colours of its segments are kept only in NRRD."
        if result.channel_meaning is ChannelMeaning.VECTOR and format.startswith("NIfTI"):
            yield "the frame of its vectors is kept only in NRRD."
        elif result.channel_meaning.directed:
            yield f"the kind of its values ({self.channel_kind}) and their frame are kept only in NRRD."


def _turned(key: str, value: str, turns: np.ndarray) -> str:
    """Return a key's value after the one turn, or after that of the frame whose gradient it is."""
    named = _GRADIENT_KEY.fullmatch(key)
    if named is None:
        return value
    turn = turns[min(int(named[2]), len(turns) - 1)]
    numbers = np.array(value.split(), float)
    if named[1] == "gradient":
        return pynrrd.format_number_list(turn @ numbers)
    upper = np.triu_indices(3)
    matrix = np.zeros((3, 3))
    matrix[upper] = matrix.T[upper] = numbers
    return pynrrd.format_number_list((turn @ matrix @ turn.T)[upper])


def read(path: Path, request: ReadRequest) -> Image:
    fields, keys, end = _read_header(path)
    kinds = fields.get("kinds") or ["none"] * fields["dimension"]
    values = _values(path, fields, kinds, end)
    units = _units(fields, values.spatial)
    to_ras = np.diag([*_SIGNS[_space(fields)], 1]) @ _to_millimetres(units)
    kind = None if values.channel is None else kinds[values.channel]
    first_series = len(values.spatial) + (kind is not None)
    metadata = NrrdMetadata(
        to_ras @ headers.affine_of_axes(path, *_placement(fields, list(values.spatial))),
        units=tuple(units),
        keys=keys,
        fields=fields,
        channel_kind=kind,
        series_kinds=tuple(kinds[first_series:]),
    )
    image = headers.volume(path, KIND, values, metadata, request.ndim)
    meanings = (meaning for pattern, meaning in _MEANINGS.items() if re.fullmatch(pattern, str(kind), re.IGNORECASE))
    meaning = next(meanings, ChannelMeaning.PLAIN)
    segmented = path.name.lower().endswith(".seg.nrrd") or any(map(_SEGMENT_KEY.match, keys))
    if segmented:
        meaning = ChannelMeaning.LABELS
    return replace(
        image,
        channel_meaning=meaning,
        components=_components(fields, meaning, image.channels),
        alpha=str(kind).lower() == "rgba-color",
        copied_channels=tuple(range(image.channels)) if segmented else (),
        time_step=_time_step(fields, first_series) if image.series_shape else None,
    )


def _read_header(path: Path) -> tuple[Fields, dict[str, str], int]:
    """Return the fields, the `key:=value` pairs, and the position after the header."""
    lines = headers.header_lines(path)
    magic, end = next(lines)
    field_lines = [magic]
    keys = {}
    for line, end in lines:  # noqa: B007 (the last is returned)
        if not line or re.match(r"data ?file:\s*LIST\b", field_lines[-1]):
            break
        if line.startswith("#"):
            continue
        if pair := re.fullmatch(r"((?:(?!: ).)*?):=(.*)", line):
            keys[pair[1]] = pair[2]
        else:
            field_lines.append(_tidied(line))
    with np.errstate(all="ignore"):  # a size that is no integer is refused below
        fields = dict(pynrrd.read_header(field_lines))
    for name in ("type", "dimension", "sizes", "encoding"):
        if name not in fields:
            raise WarpError(f"{path}: its header has no '{name}' field.")
    for name in ("sizes", "kinds", "space directions", "spacings", "axis mins", "centerings"):
        if name in fields and len(fields[name]) != fields["dimension"]:
            raise ValueError(f"it has {fields['dimension']} axes, but {len(fields[name])} {name}")
    for key in filter(_GRADIENT_KEY.fullmatch, keys):
        if len(np.array(keys[key].split(), float)) != (3 if "gradient" in key else 6):
            raise ValueError(f"its {key} has too few or too many numbers")
    return fields, keys, end


def _tidied(line: str) -> str:
    """Return a field in the one spelling that pynrrd knows, of the several that the format allows."""
    name, _, value = line.partition(":")
    name = name.strip().lower()
    name = _SPELLINGS.get(name, name)
    if name in _ANY_CASE_FIELDS:
        value = value.lower()
    if name in ("space directions", "space origin", "measurement frame"):
        value = re.sub(r"\([^()]*\)", lambda vector: "".join(vector[0].split()) + " ", value.lower())
    return f"{name}: {value}"


def _space(fields: Mapping[str, Any]) -> str:
    name = re.sub(r"[- ]", "", fields.get("space", LPS))
    return _SPACES.get(re.sub(r"t(ime)?$", "", name), LPS)


def _units(fields: Fields, spatial: tuple[int, ...]) -> list[str]:
    """Return the units of x, y and z. A header with spacings, and no directions, lists them by axis."""
    by_axis = [unit for axis, unit in enumerate(fields.get("units", ())) if axis in spatial]
    units = fields.get("space units") or by_axis or [""]
    return [*units, units[-1], units[-1]][:3]


def _to_millimetres(units: Iterable[str]) -> np.ndarray:
    return np.diag([*(millimetres(unit) or 1.0 for unit in units), 1.0])


def _spatial_axes(fields: Fields, kinds: list[str]) -> tuple[int, ...]:
    if "space directions" in fields:
        placed = ~np.isnan(fields["space directions"]).all(axis=1)
    elif "spacings" in fields and not np.isnan(fields["spacings"]).all():
        placed = ~np.isnan(fields["spacings"])
    else:
        placed = np.ones(len(kinds), bool)
    return tuple(axis for axis, kind in enumerate(kinds) if placed[axis] and kind.lower() in _DOMAIN_KINDS)[:3]


def _values(path: Path, fields: Fields, kinds: list[str], end: int) -> Values:
    spatial = _spatial_axes(fields, kinds)
    others = (axis for axis in range(len(spatial) + 1) if axis not in spatial)
    channel: int | None = next(others)
    if channel == len(spatial) and (channel == len(kinds) or kinds[channel].lower() in _SERIES_KINDS):
        channel = None
    name = fields.get("data file")
    if name and re.match(r"LIST(\s|$)|.*%\d*d.*(\s+-?\d+){3}", name):
        raise WarpError(f"{path}: its slices lie in a list of files, which is not read. Join them with: unu save")
    data_path = companion(path, name) if name else path
    start = _after_lines(data_path, 0 if name else end, fields.get("line skip", 0))
    skip = fields.get("byte skip", 0)
    stored = _stored_type(path, fields)
    values = Values(data_path, stored, tuple(map(int, fields["sizes"])), spatial, channel, skip)
    encoding = fields["encoding"]
    if encoding == "raw":
        return values if skip < 0 else replace(values, offset=start + skip)
    if encoding in ("gzip", "gz"):
        return replace(values, encoding=encodings.gzip_from(start))
    if encoding in ("bzip2", "bz2"):
        return replace(values, encoding=encodings.bzip2_from(start))
    if encoding in ("ascii", "text", "txt"):
        return replace(values, offset=0, encoding=encodings.text_from(start + max(skip, 0), stored))
    raise WarpError(f"{path}: its encoding, {encoding!r:.40}, is not read. Convert it with: unu save -f nrrd -e gzip")


def _after_lines(path: Path, start: int, count: int) -> int:
    with path.open("rb") as file:
        file.seek(start)
        for _ in range(count):
            if not file.readline(headers.MAX_HEADER_BYTES):
                raise EOFError("it has fewer lines than its header skips")
        return file.tell()


def _stored_type(path: Path, fields: Fields) -> np.dtype:
    """Return the values' type. pynrrd knows the many names of each, and shows that only in what it reads."""
    one_value = {"type": fields["type"], "encoding": "raw", "dimension": 1, "sizes": np.array([1]), "endian": "little"}
    try:
        dtype = pynrrd.read_data(one_value, BytesIO(bytes(8))).dtype
    except (KeyError, ValueError):
        raise WarpError(f"{path}: its type, {fields['type']!r:.40}, is not a type of number.") from None
    if dtype.itemsize == 1 or fields["encoding"] in ("ascii", "text", "txt"):
        return dtype
    if fields.get("endian") not in ("little", "big"):
        raise WarpError(f"{path}: its header does not give the byte order. Add 'endian: little' or 'endian: big'.")
    return dtype.newbyteorder(fields["endian"])


def _placement(fields: Fields, spatial: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the axes as columns, and the centre of the first voxel, in the file's own space."""
    if "space directions" in fields:
        axes = fields["space directions"][spatial, :3].T
        return axes, fields.get("space origin", np.zeros(3))[:3]
    unknown = np.full(fields["dimension"], np.nan)
    spacing = np.nan_to_num(fields.get("spacings", unknown)[spatial], nan=1)
    in_cells = np.array(fields.get("centerings", ["cell"] * len(unknown)))[spatial] != "node"
    origin = np.nan_to_num(fields.get("axis mins", unknown)[spatial] + in_cells * spacing / 2)
    return np.diag(spacing), fields.get("space origin", origin)[:3]


def _components(fields: Fields, meaning: ChannelMeaning, count: int) -> Components | None:
    order = _ORDERS.get((meaning, count))
    if order is None:
        return None
    return Components(order, _measurement_frame(fields) if "space" in fields else None)


def _measurement_frame(fields: Mapping[str, Any]) -> np.ndarray:
    """Return the 3x3 matrix to RAS from the axes along which vectors, tensors and gradients are measured."""
    frame = fields.get("measurement frame", np.eye(3)).T
    return np.diag(_SIGNS[_space(fields)]) @ (frame[:3, :3] if len(frame) >= 3 else np.eye(3))


def _time_step(fields: Fields, axis: int) -> float | None:
    if "space directions" in fields and np.isfinite(direction := fields["space directions"][axis]).all():
        return float(np.linalg.norm(direction))
    step = fields["spacings"][axis] if "spacings" in fields else np.nan
    return float(step) if step > 0 else None


def write(image: Image, path: Path) -> None:
    header = headers.header_bytes([*_header(image, ["encoding: gzip"]), ""])
    write_blocks(path, headers.value_blocks(image), gzipped=True, header=header)


def write_pair(image: Image, header: Path, data: Path, data_name: str) -> None:
    header.write_bytes(headers.header_bytes(_header(image, ["encoding: raw", f"data file: {data_name}"])))
    write_blocks(data, headers.value_blocks(image), gzipped=False)


def _header(image: Image, storage: list[str]) -> list[str]:
    source = image.metadata_as(NrrdMetadata) or NrrdMetadata(np.eye(4))
    stored = headers.stored_type(image).name
    fields = {
        "type": {"float32": "float", "float64": "double"}.get(stored, stored),
        **_axis_fields(image, source),
        **{name: source.fields[name] for name in _CARRIED_FIELDS if name in source.fields},
        "endian": "little",
    }
    keys = [f"{key}:={_on_new_grid(key, value, image)}" for key, value in source.keys.items()]
    return ["NRRD0005", *(f"{name}: {value}" for name, value in fields.items()), *keys, *storage]


def _axis_fields(image: Image, source: NrrdMetadata) -> Fields:
    """Return the fields on axes. They keep the input's space, so that vectors and tensors keep their meaning."""
    lent = image.world_space.metadata_as(NrrdMetadata) or NrrdMetadata(np.eye(4))
    affine = headers.lps_affine(image, np.linalg.solve(_to_millimetres(lent.units), world_affine(image)))
    ndim = len(affine) - 1
    space = _space(source.fields)
    if ndim == 3:
        affine = np.diag([*_SIGNS[space], 1]) @ lps_flip(3) @ affine + 0.0
    channel_kinds = _channel_kinds(image, source)
    series = image.series_shape[::-1]
    series_kinds = list(source.series_kinds) if len(source.series_kinds) == len(series) else ["list"] * len(series)
    sizes = [*[image.channels] * len(channel_kinds), *(*image.grid.size, 1)[:ndim], *series]
    step = image.time_step or np.nan
    in_space = series_kinds == ["domain"] and ndim == 3  # ITK's 4D images, whose space has four axes
    directions = np.full((len(sizes), ndim + in_space), np.nan)
    first = len(channel_kinds)
    directions[first : first + ndim + in_space] = np.diag([1, 1, 1, image.time_step or 1]) if in_space else 0
    directions[first : first + ndim, :ndim] = affine[:-1, :-1].T
    named = {"space": space} if directions.shape[1] == 3 else {"space dimension": directions.shape[1]}
    fields: Fields = {
        "dimension": len(sizes),
        **named,
        "sizes": pynrrd.format_number_list(np.array(sizes)),
        "space directions": pynrrd.format_optional_matrix(directions),
        "kinds": " ".join([*channel_kinds, *["domain"] * ndim, *series_kinds]),
        "space origin": pynrrd.format_vector(np.append(affine[:-1, -1], 0)[: directions.shape[1]]),
    }
    if series and image.time_step and not in_space:
        spacings = np.full(len(sizes), np.nan)
        spacings[first + ndim] = step
        fields["spacings"] = pynrrd.format_number_list(spacings)
    if np.shape(frame := source.fields.get("measurement frame", ())) == (directions.shape[1],) * 2:
        fields["measurement frame"] = pynrrd.format_matrix(frame)
    if any(lent.units):
        units = [*lent.units[:ndim], *["s"] * in_space]
        fields["space units"] = " ".join(f'"{unit}"' for unit in units)
    return fields


def _channel_kinds(image: Image, source: NrrdMetadata) -> list[str]:
    """Return the kind of the axis of channels, if any. Another format's tensors have their own order of values."""
    if image.channels == 1:
        return []
    if source.channel_kind:
        return [source.channel_kind]
    if image.dtype == np.uint8 and image.channels == 3 + image.alpha:
        return [_COLOUR_KINDS[image.channels]]
    return [_KINDS.get(image.channel_meaning, "list")]


def _on_new_grid(key: str, value: str, image: Image) -> str:
    """Return a key's value for the result. Slicer crops segments to their extents, and edits on a stated grid."""
    if re.fullmatch(r"Segment\d+_Extent", key):
        return " ".join(f"0 {side - 1}" for side in (*image.grid.size, 1)[:3])
    if key == "Segmentation_ReferenceImageExtentOffset":
        return "0 0 0"
    if key == "Segmentation_ConversionParameters":
        return re.sub(r"Reference image geometry\|[^&]*&?", "", value)
    return value
