"""Dense fields as files, in any convention. Each meaning comes from `meanings`, which the readers use too."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, lps_flip
from warpcli.geometry.steps import Field
from warpcli.io.files import Outputs, check_size, partner, suffix
from warpcli.io.images import write_image
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.image import AxisOrder, Image, World
from warpcli.io.images.nifti import header as nifti
from warpcli.io.images.nifti.image import world_affine
from warpcli.io.images.raw import slabs
from warpcli.io.transforms.binding.conventions import PIXEL_CONVENTIONS, field_map, fsl_grid
from warpcli.io.transforms.readers.flow import FLO_HEADER, UNKNOWN_ABOVE
from warpcli.io.transforms.readers.nifti import DISPLACEMENT, FNIRT_FIELD, OWN_DESCRIPTION, VECTOR
from warpcli.io.transforms.readers.pictures import KITTI_FLOW_STEPS, KITTI_ZERO
from warpcli.options.conventions import ARRAY_CONVENTIONS, WORLD_CONVENTIONS

_NIFTI_SUFFIXES = (".nii.gz", ".nii", ".hdr", ".img")
# What each extension can hold. The first is what it holds unless the user says otherwise.
_HOLDS = {
    **dict.fromkeys(_NIFTI_SUFFIXES, WORLD_CONVENTIONS + ARRAY_CONVENTIONS),
    ".npy": (*ARRAY_CONVENTIONS, "stmap"),
    ".flo": ("flow",),
    ".png": ("kitti",),
    ".exr": ("stmap",),
    **dict.fromkeys((".tif", ".tiff"), ("stmap", "flow", "map")),
}
_FIVE_AXES = {"itk": VECTOR, "ras": DISPLACEMENT, "ras-absolute": VECTOR}  # with their intents


def writable_conventions(path: Path) -> tuple[str, ...]:
    if suffix(path) not in _HOLDS:
        raise WarpError(f"{path}: its extension names no format for fields. Use one of: {', '.join(_HOLDS)}.")
    return _HOLDS[suffix(path)]


def check_holds(path: Path, convention: str) -> None:
    if convention not in writable_conventions(path):
        fitting = ", ".join(name for name, held in _HOLDS.items() if convention in held)
        raise WarpError(f"{path}: a {suffix(path)} file cannot hold the convention {convention}. These can: {fitting}.")


def usual_convention(path: Path, ndim: int, indexed_xyz: bool) -> str:
    """What a file of this name is most often taken for."""
    return "voxel" if suffix(path) == ".npy" and (indexed_xyz or ndim == 3) else writable_conventions(path)[0]


@dataclass(frozen=True, eq=False)
class FieldFile:
    """A file to be written: a field that lies on one image and points into another."""

    path: Path
    convention: str
    on: Image
    into: Image
    indexed_xyz: bool  # a bare array is to be indexed as nibabel's are
    align_corners: bool = False

    def __post_init__(self) -> None:
        check_holds(self.path, self.convention)
        ndim = self.on.grid.ndim
        fitting = (2, 3) if self._is_nifti else (1, 2, 3) if suffix(self.path) == ".npy" else (2,)
        fitting = {"stmap": (2,), "fsl": (3,), "fsl-absolute": (3,)}.get(self.convention, fitting)
        if ndim not in fitting:
            raise WarpError(
                f"{self.path}: this field is {ndim}D, which {self.convention} in a {suffix(self.path)} file cannot be. "
                f"Any field can be written to .npy, as one of: {', '.join(ARRAY_CONVENTIONS)}."
            )
        check_size(self.path, self.on.grid.size, 4 * ndim)

    @property
    def is_self_explaining(self) -> bool:
        """Whether `-t FILE` with no modifier reads it rightly."""
        usual = usual_convention(self.path, self.on.grid.ndim, self.indexed_xyz)
        return self._is_nifti or (self.convention == usual and suffix(self.path) not in (".tif", ".tiff"))

    def blank(self) -> Field:
        """The field as a reader of this file will see it, with its values still to be filled in."""
        grid, source, ndim = self.on.grid, self.into.grid, self.on.grid.ndim
        if self.convention.startswith("fsl"):
            grid, source = fsl_grid(self.on), fsl_grid(self.into)
        carry, gain = field_map(self.convention, grid, source, align_corners=self.align_corners, anatomical=self._xyz)
        if self.convention == "itk":  # to ITK, a picture's pixels are LPS millimetres
            start, end = (np.eye(ndim + 1) if image.anatomical else lps_flip(ndim) for image in (self.on, self.into))
            carry, gain = end @ carry @ start, end[:-1, :-1] @ gain
        return Field(np.moveaxis(np.empty((ndim, *grid.shape), np.float32), 0, -1), self.on.grid, carry, gain)

    def write(self, values: np.ndarray, outputs: Outputs) -> None:
        """`values` are those of `blank`. NaN marks an unknown vector, in every component."""
        if self._is_nifti:
            paired = suffix(self.path) in (".hdr", ".img")
            for path in (self.path, partner(self.path)) if paired else (self.path,):
                with outputs.writing(path) as temporary:
                    nifti.write_array(temporary, self._header(), np.moveaxis(values, -1, 0))
        elif suffix(self.path) == ".flo":
            marked = (np.where(np.isnan(slab), 10 * UNKNOWN_ABOVE, slab).astype("<f4") for slab in slabs(values))
            with outputs.writing(self.path) as temporary:
                write_blocks(temporary, [FLO_HEADER.pack(b"PIEH", *self.on.grid.size), *marked], gzipped=False)
        else:
            pixels = self._kitti_pixels(values) if self.convention == "kitti" else values
            if self.convention == "stmap" and suffix(self.path) != ".npy":  # compositors expect RGB
                pixels = np.pad(pixels, [(0, 0), (0, 0), (0, 1)])
            grid, channels = Grid.of_pixels(self.on.grid.size), pixels.shape[-1]
            image = Image(
                self.path,
                "",
                grid,
                pixels.dtype,
                channels,
                lambda: iter([pixels]),
                world=World.RAS if self._xyz else World.PICTURE,
                axis_order=AxisOrder.X_FIRST if self._xyz else AxisOrder.X_LAST,
            )
            write_image(image, self.path, outputs)

    @property
    def _is_nifti(self) -> bool:
        return suffix(self.path) in _NIFTI_SUFFIXES

    @property
    def _xyz(self) -> bool:
        return self._is_nifti or (self.indexed_xyz and suffix(self.path) == ".npy")

    def _kitti_pixels(self, flow: np.ndarray) -> np.ndarray:
        steps, known = np.rint(flow * KITTI_FLOW_STEPS), ~np.isnan(flow[..., :1])
        if ((steps < -KITTI_ZERO) | (steps >= KITTI_ZERO)).any():
            raise WarpError(
                f"{self.path}: KITTI's format holds vectors below {KITTI_ZERO // KITTI_FLOW_STEPS} pixels, but this "
                f"field reaches {np.nanmax(np.abs(flow)):.0f}. Write .flo or .npy."
            )
        return np.concatenate([np.where(known, steps + KITTI_ZERO, 0), known], axis=-1).astype(np.uint16)

    def _header(self) -> nifti.Header:
        on, convention = self.on, self.convention
        if convention == "itk" and not on.anatomical:
            on = replace(on, grid=on.grid.flipped())
        lent = getattr(on.metadata, "header", None) if on.anatomical else None
        codes = [] if lent is None else [int(lent[name]) for name in ("sform_code", "qform_code")]
        shape = (*(*on.grid.size, 1)[:3], *[1] * (convention in _FIVE_AXES), on.grid.ndim)
        header = nifti.new_header(shape, np.float32, world_affine(on), next((n for n in codes if 0 < n <= 5), 1))
        header["intent_code"] = _FIVE_AXES.get(convention, 0 if convention in PIXEL_CONVENTIONS else FNIRT_FIELD)
        if convention == "ras-absolute":
            header["intent_name"] = b"NREG_TRANS"
        if convention not in _FIVE_AXES:  # no standard field of the header tells these apart
            header["descrip"] = OWN_DESCRIPTION + convention
        if convention.startswith("fsl") and not np.allclose(fsl_grid(on).spacing, on.grid.spacing):
            header["pixdim"][1:4], header["qform_code"] = fsl_grid(on).spacing, 0
        return header
