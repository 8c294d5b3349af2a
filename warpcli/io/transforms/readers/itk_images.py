"""Displacement fields in NRRD and MetaImage files, as ITK, ANTs, transformix and 3D Slicer write them."""

from functools import partial
from typing import Any

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import lps_flip
from warpcli.geometry.steps import inverted
from warpcli.io.images import open_image
from warpcli.io.images.headers import HeaderMetadata
from warpcli.io.images.image import Image
from warpcli.io.transforms.unread import Opened, OpenRequest, Unread
from warpcli.records import record, replace
from warpcli.transforms.content import BoundFile, TransformFile
from warpcli.transforms.dense_field import DenseField, scan_field_conventions
from warpcli.transforms.per_frame import Stacked
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec

_DIRECTION_KEY = "displacement field type"


@record(kw_only=True)
class ModelingField(DenseField):
    """3D Slicer's name for a field that pushes the input onto the output."""

    def bind(self, place: Placement) -> BoundFile:
        bound = super().bind(place)
        return replace(bound, steps=inverted(bound.steps))


def read_image_field(spec: TransformSpec, request: OpenRequest) -> Opened:
    path = spec.path
    image = open_image(path)
    if image.channels == 2:
        image = open_image(path, ndim=2)
    ndim = image.grid.ndim
    if image.channels != ndim or image.dtype.kind not in "if":
        raise WarpError(
            f"{path}: a {ndim}D field has {ndim} signed numbers for each voxel, but this file has {image.channels} of "
            f"type {image.dtype}. If it is an image, give it as the input or the reference."
        )
    kept = image.frame_count * image.frame_bytes
    cost = kept if image.storage.by_region else kept + image.loading_bytes - image.frame_bytes
    return Unread(cost, partial(_decoded, image), image.grid.shape)


def _decoded(image: Image) -> TransformFile:
    path = image.name
    ndim = image.grid.ndim
    convention, evidence = _convention(image)
    kind = DenseField
    if _pushes(image):
        kind = ModelingField
        evidence += ", marked as 3D Slicer's modeling direction"
    about: Any = path, f"{image.storage.format} field", evidence, convention, scan_field_conventions(ndim), ndim
    fields = [kind(*about, values=frame[...], space=image.space) for frame in image.frames()]
    if len(fields) == 1:
        return fields[0]
    return Stacked(*about, first=fields[0], files=tuple(fields))


def _convention(image: Image) -> tuple[str | None, str]:
    """Return its convention. In RAS space the user must say, as ITK takes the vectors for LPS and NRRD does not."""
    to_ras = image.components.to_ras if image.components else None
    if to_ras is None or np.allclose(to_ras, lps_flip(3)[:3, :3]):
        return "itk", "vectors in LPS, as ITK writes"
    if np.allclose(to_ras, np.eye(3)):
        return None, "vectors that its header puts in RAS, but that ITK would read as LPS"
    raise WarpError(f"{image.name}: its vectors are measured along axes other than LPS or RAS. Save it in LPS.")


def _pushes(image: Image) -> bool:
    metadata = image.metadata_as(HeaderMetadata)
    direction = metadata.keys.get(_DIRECTION_KEY, "resampling") if metadata else "resampling"
    if direction not in ("resampling", "modeling"):
        raise WarpError(f"{image.name}: its {_DIRECTION_KEY} is {direction[:40]!r}, not resampling or modeling.")
    return direction == "modeling"
