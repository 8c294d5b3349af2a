"""NIfTI files as images. A result takes space from the reference, and time and meaning from the input."""

from collections.abc import Callable, Iterator
from math import prod
from pathlib import Path
from typing import Any, Self

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels, homogeneous, lps_flip
from warpcli.io.files import header_path
from warpcli.io.images.formats import is_one_nifti_value
from warpcli.io.images.image import LOWER_ROWS, VECTOR_ORDER, ChannelMeaning, Components, Image, ReadRequest, Storage
from warpcli.io.images.nifti import header as nifti
from warpcli.io.images.raw import RawArray
from warpcli.io.images.raw_output import RawOutput
from warpcli.io.images.volume import VolumeMetadata, to_form, volume_grid, world_affine
from warpcli.options.conventions import Tool
from warpcli.records import record, replace
from warpcli.remedies import spelled
from warpcli.space import AxisOrder, Name, Space, World, WorldChange

CIFTI_INTENTS = range(3000, 3100)
LABEL = 1002
NEURONAME = 1003  # labels that are numbered as in the NeuroNames list
SYMMETRIC_MATRIX = 1005
DISPLACEMENT = 1006
VECTOR = 1007
_MEANINGS = {
    LABEL: ChannelMeaning.LABELS,
    NEURONAME: ChannelMeaning.LABELS,
    SYMMETRIC_MATRIX: ChannelMeaning.TENSOR,
    DISPLACEMENT: ChannelMeaning.VECTOR,
    VECTOR: ChannelMeaning.VECTOR,
}
FIRST_FSL_INTENT = 2006  # from here on, the intent describes the grid that the file had
_SCANNER_CODE = 1
_MOST_SHEAR = 1e-4  # the cosine between two axes that ITK still takes for a right angle
_QUATERNION_ROUNDING = 1e-3  # a float32 quaternion near a half turn is no better than this, in radians


@record
class NiftiMetadata(VolumeMetadata):
    header: nifti.Header
    form_is_chosen: bool = False  # by the user, which wins over any tool's habit

    def seen_by(self, tool: Tool, space: Space) -> WorldChange | None:
        if tool is Tool.ITK and not self.form_is_chosen:
            return _seen_by_itk(self.header, space)
        if tool is Tool.NIFTYREG and self.is_unoriented:
            return _seen_by_niftyreg(self.header, space)
        return super().seen_by(tool, space)

    def once_saved(self, result: Image) -> Self:
        return replace(super().once_saved(result), header=_new_header(result))

    @property
    def stated_spacing(self) -> np.ndarray:
        return self.header["pixdim"][1:4].astype(float)

    @property
    def is_unoriented(self) -> bool:
        return bool(max(self.header["sform_code"], self.header["qform_code"]) <= 0)

    @property
    def millimetres_per_unit(self) -> float:
        return nifti.millimetres_per_unit(self.header)


def _seen_by_itk(header: nifti.Header, image: Space) -> WorldChange | None:
    """Return the change to the qform, where ITK prefers that to the sform, or else to the stated voxel sizes."""
    sform = nifti.usable_form(header, "sform") if header["sform_code"] > 0 else None
    qform = nifti.usable_form(header, "qform") if header["qform_code"] > 0 else None
    if sform is None:
        return None
    if qform is not None and (header["sform_code"] != _SCANNER_CODE or _is_sheared(sform)):
        form = qform
        which = "a sheared sform" if _is_sheared(sform) else f"an sform of code {header['sform_code']}"
        reason = f"has {which}, which ITK passes over, so the transform is applied by its qform"
    else:
        form = sform * np.append(header["pixdim"][1:4] / np.linalg.norm(sform[:3, :3], axis=0), 1)
        reason = "has other voxel sizes in its pixdim than in its sform, so the transform goes by pixdim, as in ITK"
    matrix = to_form(image, np.diag([*[nifti.millimetres_per_unit(header)] * 3, 1]) @ form)
    corners = image.grid.corners
    moved = np.linalg.solve(image.grid.affine, matrix @ image.grid.affine @ corners) - corners
    if np.abs(moved).max() <= 0.01 + _QUATERNION_ROUNDING * max(image.grid.size):
        return None
    return WorldChange(matrix, f"{reason}. For the sform, give {spelled('header_form', 'sform')}.")


def _seen_by_niftyreg(header: nifti.Header, image: Space) -> WorldChange:
    """Return the change for a header that has neither form."""
    reason = "has no sform or qform, so it is placed as NiftyReg does, along RAS axes. For LPS axes, add ,plain"
    return WorldChange(to_form(image, homogeneous(np.diag(header["pixdim"][1:4].astype(float)))), reason)


def _is_sheared(affine: np.ndarray) -> bool:
    axes = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return bool(np.abs(axes.T @ axes - np.eye(3)).max() > _MOST_SHEAR)


def read(path: Path, request: ReadRequest) -> Image:
    header = nifti.read_header(path)
    arrays: list[RawArray] = []

    def values(shape: tuple[int, ...], count: int) -> RawArray:
        arrays.append(nifti.stored_array(path, header, shape, count, channel_axis=True))
        return arrays[0]

    image = image_of(path, header, request, values)
    return image.stored(companions=tuple({header_path(path), arrays[0].path} - {path}))


def image_of(path: Name, header: nifti.Header, request: ReadRequest, values: Callable[..., Any]) -> Image:
    """Return the image that a header describes. `values` makes a `RawArray`, or its like, of so many frames."""
    if header["intent_code"] in CIFTI_INTENTS:
        raise WarpError(f"{path}: this is CIFTI data on a surface, not a volume.")
    shape = tuple(map(int, header.get_data_shape()))
    affine = nifti.header_affine(path, header, request.header_form or "sform")
    grid = volume_grid((*shape, 1, 1)[:3], affine, request.ndim or min(len(shape), 3))
    series_shape = _trimmed(shape[3:], 0)[::-1]
    array = values(grid.shape, prod(series_shape))
    channels = array.shape[-1]
    meaning = _MEANINGS.get(int(header["intent_code"]), ChannelMeaning.PLAIN)
    metadata = NiftiMetadata(affine, header, form_is_chosen=request.header_form is not None)
    format = "NIfTI-1" if header.sizeof_hdr == 348 else "NIfTI-2"
    byte_step = abs(array.scaling[0]) if array.scaling and header.get_data_dtype().itemsize == 1 else None
    return Image(
        Space(path, grid, World.RAS, AxisOrder.X_FIRST, metadata=metadata),
        array.dtype,
        channels,
        array.frames,
        series_shape,
        storage=Storage(format=format, by_region=array.mapped, byte_step=byte_step),
        alpha=channels == 4,
        channel_meaning=ChannelMeaning.COMPLEX if channels == 2 else meaning,
        components=_components(header, shape),
        time_step=nifti.time_step(header) if len(shape) > 3 and shape[3] > 1 else None,
    )


def _components(header: nifti.Header, shape: tuple[int, ...]) -> Components | None:
    """Return their order, if they lie along the fifth axis. Only a displacement's intent says their frame."""
    intent = int(header["intent_code"])
    if intent == SYMMETRIC_MATRIX and shape[3:] in ((1, 3), (1, 6)):
        return Components(LOWER_ROWS[: shape[4]])
    if intent in (DISPLACEMENT, VECTOR) and shape[3:] in ((1, 2), (1, 3)):
        return Components(VECTOR_ORDER[: shape[4]], np.eye(3) if intent == DISPLACEMENT else None)
    return None


def _trimmed(shape: tuple[int, ...], rank: int) -> tuple[int, ...]:
    """Return `shape` without the trailing axes of length 1 that follow the first `rank`."""
    return _trimmed(shape[:-1], rank) if len(shape) > rank and shape[-1] == 1 else shape


def nifti_header(image: Image | Space) -> nifti.Header | None:
    metadata = image.metadata_as(NiftiMetadata)
    return metadata.header if metadata else None


def write(image: Image, path: Path) -> None:
    nifti.write_array(path, _new_header(image), _component_planes(image) if _has_components(image) else image.frames())


def stored_form(image: Image, pixels: np.ndarray) -> tuple[nifti.Header, np.ndarray]:
    """Return the header and the array, x first, that `write` would store for these frames."""
    header = _new_header(image)
    if _has_components(image):
        values = np.moveaxis(pixels, -1, 0)
    elif is_one_nifti_value(image):
        values = np.ascontiguousarray(pixels, np.float32 if pixels.dtype == np.float16 else None).view(
            _stored_type(image)
        )
    else:
        values = pixels
    return header, values.astype(_stored_type(image), copy=False).reshape(header.get_data_shape()[::-1]).T


def allocate(image: Image, path: Path) -> RawOutput:
    """Return the .nii that `write` would make, with its values still to come."""
    stored = image.dtype if is_one_nifti_value(image) else _stored_type(image)
    return RawOutput.create(path, nifti.header_bytes(_new_header(image)), image, stored, planar=_has_components(image))


def _has_components(image: Image) -> bool:
    """Return whether channels go along the fifth axis."""
    return image.channels > 1 and not is_one_nifti_value(image)


def _new_header(image: Image) -> nifti.Header:
    source = nifti_header(image)
    space = nifti_header(image.world_space)
    later = image.series_shape[::-1]
    if _has_components(image):  # along the axis that the input had them on, or else the fifth
        later = (1, image.channels) if source is None else tuple(map(int, source.get_data_shape()[3:]))
    if _has_components(image) and prod(later) != image.channels:
        later = (1, image.channels)
    shape = (*(*image.grid.size, 1)[:3], *later, 1, 1, 1, 1)[:7]
    shape = _trimmed(shape, image.grid.ndim if source is None else max(2, source["dim"][0]))
    unit = 1.0 if space is None else nifti.millimetres_per_unit(space)
    affine = np.diag([*[1 / unit] * 3, 1]) @ world_affine(image)
    nifti2 = source is not None and source.sizeof_hdr != 348
    header = nifti.new_header(shape, _stored_type(image), affine, nifti2=nifti2)
    if space is not None:
        _copy_space(space, header, affine)
    if source is not None:
        _copy_time_and_intent(source, header)
    elif image.time_step and image.frame_count > 1:
        header["pixdim"][4] = image.time_step
        header.set_xyzt_units(int(header["xyzt_units"]), "sec")
    if source is None and image.channel_meaning is ChannelMeaning.VECTOR and _has_components(image):
        header.set_intent(_vector_intent(image))
    declares_labels = image.channel_meaning is ChannelMeaning.LABELS
    if declares_labels != (header["intent_code"] in (LABEL, NEURONAME)):
        header.set_intent(LABEL if declares_labels else 0)
    return header


def _vector_intent(image: Image) -> int:
    """Return the intent under which ITK reads another format's vectors rightly, or none."""
    to_ras = image.components.to_ras if image.components else None
    if to_ras is None or np.array_equal(to_ras, lps_flip(3)[:3, :3]):
        return VECTOR
    return DISPLACEMENT if np.array_equal(to_ras, np.eye(3)) else 0


def _component_planes(image: Image) -> Iterator[Pixels]:
    (frame,) = image.frames()
    yield from np.moveaxis(frame[...], -1, 0)


def _stored_type(image: Image) -> np.dtype:
    if not is_one_nifti_value(image):
        return np.dtype({"bool": "uint8", "float16": "float32"}.get(image.dtype.name, image.dtype.name))
    if image.dtype.kind == "f":
        return np.promote_types(image.dtype, np.complex64)
    return np.dtype([(name, "u1") for name in "RGBA"[: image.channels]])


def _copy_space(space: nifti.Header, header: nifti.Header, affine: np.ndarray) -> None:
    sform, qform = (int(space[name]) if 0 < space[name] < 2**15 else 0 for name in ("sform_code", "qform_code"))
    header["xyzt_units"] = int(space["xyzt_units"]) & nifti.SPACE_UNIT_BITS
    if not header["qform_code"]:  # sheared
        header["sform_code"] = sform or qform or 1
    elif sform or qform or np.allclose(affine, nifti.uncoded_affine(header["pixdim"][1:4])):
        header["sform_code"] = sform
        header["qform_code"] = qform


def _copy_time_and_intent(source: nifti.Header, header: nifti.Header) -> None:
    header["pixdim"][4:] = source["pixdim"][4:]
    header["toffset"] = source["toffset"]
    header["xyzt_units"] |= int(source["xyzt_units"]) & nifti.TIME_UNIT_BITS
    if 0 < source["intent_code"] < FIRST_FSL_INTENT:
        for name in ("intent_code", "intent_p1", "intent_p2", "intent_p3", "intent_name"):
            header[name] = source[name]
