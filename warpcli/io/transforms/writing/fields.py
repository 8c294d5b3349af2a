"""Dense fields as files, in any convention."""

from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Field
from warpcli.io.files import PAIR_SUFFIXES, Outputs, check_size, partner, suffix
from warpcli.io.images import write_image
from warpcli.io.images.deflate import write_blocks
from warpcli.io.images.formats import TIFF_SUFFIXES
from warpcli.io.images.image import ChannelMeaning, Image
from warpcli.io.images.nifti import header as nifti
from warpcli.io.images.nifti.image import nifti_header
from warpcli.io.images.raw import slabs
from warpcli.io.images.volume import place_affine
from warpcli.io.transforms.readers.flow import FLO_HEADER, UNKNOWN_ABOVE
from warpcli.io.transforms.readers.nifti import DISPLACEMENT, FNIRT_FIELD, OWN_DESCRIPTION, VECTOR
from warpcli.io.transforms.readers.pictures import KITTI_FLOW_STEPS, KITTI_ZERO
from warpcli.io.transforms.writing.destination import Destination
from warpcli.options.conventions import ARRAY_CONVENTIONS, CONVENTIONS, WORLD_CONVENTIONS, Tool
from warpcli.records import record, replace
from warpcli.space import AxisOrder, Space, World
from warpcli.transforms.conventions import blank_field, fsl_grid, to_tool_world, tool_of_field, usual_for_arrays

_NIFTI_SUFFIXES = (".nii.gz", ".nii", *PAIR_SUFFIXES)
_ITK_IMAGE_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")
# What each extension can hold. The first is what it holds unless the user says otherwise.
FIELD_HOLDS = {
    **dict.fromkeys(_NIFTI_SUFFIXES, WORLD_CONVENTIONS + ARRAY_CONVENTIONS),
    **dict.fromkeys(_ITK_IMAGE_SUFFIXES, ("itk",)),
    ".npy": (*ARRAY_CONVENTIONS, "stmap"),
    ".flo": ("flow",),
    ".png": ("kitti",),
    ".exr": ("stmap",),
    **dict.fromkeys(TIFF_SUFFIXES, ("stmap", "flow", "map")),
}
_FIVE_AXES = {"itk": VECTOR, "ras": DISPLACEMENT, "ras-absolute": VECTOR}  # with their intents


def usual_convention(path: Path, ndim: int, axis_order: AxisOrder) -> str:
    """Return what a file of this name is most often taken for."""
    return usual_for_arrays(ndim, axis_order) if suffix(path) == ".npy" else FIELD_HOLDS[suffix(path)][0]


@record
class FieldFile(Destination):
    def __post_init__(self) -> None:
        ndim = self.on.grid.ndim
        if ndim not in self._dimensions:
            raise WarpError(
                f"{self.path}: this field is {ndim}D, which {self.convention} in a {suffix(self.path)} file cannot be. "
                f"Any field can be written to .npy, as one of: {', '.join(ARRAY_CONVENTIONS)}."
            )
        check_size(self.path, self.on.grid.size, 4 * ndim)

    @property
    def is_self_explaining(self) -> bool:
        """Whether `-t FILE` with no modifier reads it rightly."""
        usual = usual_convention(self.path, self.on.grid.ndim, self.axis_order)
        return self._is_nifti or (self.convention == usual and suffix(self.path) not in TIFF_SUFFIXES)

    def blank(self) -> Field:
        """The field as a reader of this file will see it, with its values still to be filled in."""
        return blank_field(self.convention, self.on, self.into, self._stored_order, self.align_corners)

    def write(self, values: np.ndarray, outputs: Outputs) -> None:
        """`values` are those of `blank`. NaN marks an unknown vector, in every component."""
        if self._is_nifti:
            paired = suffix(self.path) in PAIR_SUFFIXES
            for path in (self.path, partner(self.path)) if paired else (self.path,):
                with outputs.writing(path) as temporary:
                    nifti.write_array(temporary, self._header(), np.moveaxis(values, -1, 0))
        elif suffix(self.path) == ".flo":
            marked = (np.where(np.isnan(slab), 10 * UNKNOWN_ABOVE, slab).astype("<f4") for slab in slabs(values))
            with outputs.writing(self.path) as temporary:
                write_blocks(temporary, [FLO_HEADER.pack(b"PIEH", *self.on.grid.size), *marked], gzipped=False)
        else:
            write_image(self._as_image(values), self.path, outputs)

    def _as_image(self, values: np.ndarray) -> Image:
        pixels = self._kitti_pixels(values) if self.convention == "kitti" else values
        if self.convention == "stmap" and suffix(self.path) != ".npy":  # compositors expect RGB
            pixels = np.pad(pixels, [(0, 0), (0, 0), (0, 1)])
        grid = Grid.of_pixels(self.on.grid.size)
        image = Image(Space(self.path, grid), pixels.dtype, pixels.shape[-1], lambda: iter([pixels]))
        if self._tool is Tool.ITK:
            return replace(image.placed(grid=self._tool_grid, world=World.RAS), channel_meaning=ChannelMeaning.VECTOR)
        order = self._stored_order
        return image.placed(world=World.RAS if order is AxisOrder.X_FIRST else World.PICTURE, axis_order=order)

    @property
    def _tool_grid(self) -> Grid:
        return self.on.grid.moved(to_tool_world(self._tool, self.on))

    @property
    def _tool(self) -> Tool:
        return tool_of_field(self.convention)

    @property
    def _is_nifti(self) -> bool:
        return suffix(self.path) in _NIFTI_SUFFIXES

    @property
    def _dimensions(self) -> tuple[int, ...]:
        """The dimensions that this convention can have in this format."""
        if self._tool is Tool.FSL:
            return (3,)
        if self.convention == "stmap":
            return (2,)
        if self._is_nifti or self._tool is Tool.ITK:
            return (2, 3)
        return (1, 2, 3) if suffix(self.path) == ".npy" else (2,)

    @property
    def _stored_order(self) -> AxisOrder:
        if self._is_nifti:
            return AxisOrder.X_FIRST
        return self.axis_order if suffix(self.path) == ".npy" else AxisOrder.X_LAST

    def _kitti_pixels(self, flow: np.ndarray) -> np.ndarray:
        steps = np.rint(flow * KITTI_FLOW_STEPS)
        known = ~np.isnan(flow[..., :1])
        if ((steps < -KITTI_ZERO) | (steps >= KITTI_ZERO)).any():
            raise WarpError(
                f"{self.path}: KITTI's format holds vectors below {KITTI_ZERO // KITTI_FLOW_STEPS} pixels, but this "
                f"field reaches {np.nanmax(np.abs(flow)):.0f}. Write .flo or .npy."
            )
        return np.concatenate([np.where(known, steps + KITTI_ZERO, 0), known], axis=-1).astype(np.uint16)

    def _header(self) -> nifti.Header:
        on = self.on
        convention = self.convention
        if self._tool is not Tool.NONE:
            on = replace(on, grid=self._tool_grid, physical_scale=None)
        lent = nifti_header(on)
        codes = [] if lent is None else [int(lent[name]) for name in ("sform_code", "qform_code")]
        size = (*on.grid.size, 1)[:3]
        shape = (*size, 1, on.grid.ndim) if convention in _FIVE_AXES else (*size, on.grid.ndim)
        header = nifti.new_header(
            shape, np.float32, place_affine(on.grid, on), next((n for n in codes if 0 < n <= 5), 1)
        )
        header["intent_code"] = _FIVE_AXES.get(convention, 0 if CONVENTIONS[convention].in_pixels else FNIRT_FIELD)
        if convention == "ras-absolute":
            header["intent_name"] = b"NREG_TRANS"
        if convention not in _FIVE_AXES:  # no standard field of the header tells these apart
            header["descrip"] = OWN_DESCRIPTION + convention
        if self._tool is Tool.FSL and not np.allclose(fsl_grid(on).spacing, on.grid.spacing):
            header["pixdim"][1:4] = fsl_grid(on).spacing
            header["qform_code"] = 0
        return header
