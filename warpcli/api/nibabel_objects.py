"""nibabel's images, in and out. They give what their files would."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.caching import cached_property
from warpcli.errors import WarpError
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.lazy import copied_if_asked
from warpcli.io.transforms.unread import OpenRequest
from warpcli.records import record
from warpcli.space import Name
from warpcli.transforms.content import TransformFile
from warpcli.transforms.spec import TransformSpec

_SCAN_PARAMETERS = ("tr", "te", "ti", "flip_angle")  # in an MGH header


def is_image(given: Any) -> bool:
    nibabel = sys.modules.get("nibabel")  # if it has not been imported, nothing is one of its images
    return nibabel is not None and isinstance(given, nibabel.spatialimages.SpatialImage)


def files_of(given: Any) -> tuple[Path, ...]:
    """Return the file that its values are still to be read from, which no output may replace."""
    file = getattr(given.dataobj, "file_like", None)
    return (Path(file),) if isinstance(file, str | Path) else ()


def read(given: Any, name: Name, request: ReadRequest) -> Image:
    from warpcli.io.images.nifti.image import image_of

    header = _header(given, name)

    def values(shape: tuple[int, ...], count: int) -> _Values:
        return _Values(given, shape, count)

    return image_of(name, header, request, values)


def read_field(given: Any, spec: TransformSpec, request: OpenRequest) -> TransformFile:
    from warpcli.io.transforms.readers.nifti import field_of

    header = _header(given, spec.name)
    extensions = [(each.get_code(), each.content) for each in getattr(given.header, "extensions", ())]
    image = read(given, spec.name, ReadRequest(header_form=request.header_form))
    return field_of(spec, header, copied_if_asked(_array(given)).T, image, extensions)


def like(given: Any, result: Image, pixels: np.ndarray) -> Any:
    """Return an image of `given`'s class, or a NIfTI if nibabel only reads that. `pixels` are the frames in order."""
    import nibabel

    from warpcli.io.images.nifti.image import stored_form

    header, values = stored_form(result, pixels)
    kind = nibabel.Nifti1Image if header.sizeof_hdr == 348 else nibabel.Nifti2Image
    image = kind(values, header.get_best_affine(), header)
    if isinstance(given, nibabel.Nifti1Image) or not isinstance(given, nibabel.AnalyzeImage | nibabel.MGHImage):
        return image
    converted: Any = type(given).from_image(image)
    if isinstance(given, nibabel.MGHImage):
        for name in _SCAN_PARAMETERS:
            converted.header[name] = given.header[name]
    return converted


def _header(given: Any, name: Name) -> Any:
    """Return a copy of the header that it would be saved with."""
    import nibabel

    from warpcli.io.images.nifti.header import tidied

    if given.affine is None and not isinstance(given, nibabel.Nifti1Pair):
        raise WarpError(f"{name}: it has no affine, so its voxels have no position.")
    if isinstance(given, nibabel.Minc1Image) and given.ndim > 3:
        raise WarpError(f"{name}: nibabel gives a MINC series with its time first. Convert it to NIfTI with mnc2nii.")
    if isinstance(given, nibabel.Nifti1Pair):
        return tidied(type(given)(given.dataobj, given.affine, given.header).header)
    header = nibabel.Nifti1Image(given.dataobj, given.affine, dtype=np.float32).header
    if given.ndim > 3:
        header["pixdim"][4] = given.header.get_zooms()[3]
        header.set_xyzt_units(t="msec" if isinstance(given, nibabel.MGHImage) else "unknown")
    return tidied(header)


def _is_scaled_as_nifti(given: Any) -> bool:
    """Return whether its values are in a file with one slope. AFNI, MINC and PAR/REC have one for each part."""
    return type(given.dataobj) is sys.modules["nibabel"].arrayproxy.ArrayProxy


def _scaling(given: Any) -> tuple[float, float] | None:
    if not _is_scaled_as_nifti(given):
        return None
    scaling = float(given.dataobj.slope), float(given.dataobj.inter)
    return None if scaling == (1, 0) else scaling


def _array(given: Any) -> np.ndarray:
    """Return its values, x first, scaled as those of a file are."""
    from warpcli.io.images.raw import scaled

    if scaling := _scaling(given):
        return scaled(given.dataobj.get_unscaled().T, *scaling).T
    array = np.asarray(given.dataobj)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


@record(eq=True)
class _Values:
    """`count` frames of `grid_shape`, as the reader of NIfTI files asks for them."""

    given: Any
    grid_shape: tuple[int, ...]
    count: int
    mapped = False

    @cached_property
    def _parts(self) -> tuple[np.dtype, int]:
        """The type of one number, and how many of them an RGB or a complex value has."""
        described = self.given.dataobj if _is_scaled_as_nifti(self.given) else _array(self.given)
        stored = np.dtype(described.dtype).newbyteorder("=")
        if stored.names:
            return np.dtype(np.uint8), len(stored.names)
        if stored.kind == "c":
            return np.dtype(f"f{stored.itemsize // 2}"), 2
        return np.promote_types(stored, np.float32) if self.scaling else stored, 1

    @property
    def scaling(self) -> tuple[float, float] | None:
        return _scaling(self.given)

    @property
    def dtype(self) -> np.dtype:
        return self._parts[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.grid_shape, self._parts[1])

    def frames(self) -> Any:
        values = _array(self.given).T[..., None]
        return iter(values.view(self.dtype).reshape(self.count, *self.shape))
