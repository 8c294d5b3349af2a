"""One file at its place in a chain, and the grids that it lies between."""

from dataclasses import dataclass

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.conventions import components_last
from warpcli.geometry.grid import Grid, size_text
from warpcli.io.images import open_image
from warpcli.io.images.image import Image
from warpcli.io.images.zarr.ome import in_unit, ome_metadata
from warpcli.io.transforms.binding.conventions import ABSOLUTE_CONVENTIONS, fsl_grid
from warpcli.io.transforms.file import TransformFile, disparity_plane
from warpcli.io.transforms.spec import TransformSpec

RAFT_PADDING = 7  # RAFT pads frames to multiples of 8
_OTHER_ORDER = {"flow": "voxel", "voxel": "flow"}
_ORDERS = {"flow": "x (the last array axis) first", "voxel": "in array-axis order"}


@dataclass(frozen=True, eq=False)
class Link:
    """A file was made on a grid, its *ref*, to sample an image, its *src*. `,inverse` turns it round in the chain."""

    spec: TransformSpec
    file: TransformFile
    convention: str
    source: Image | None
    reference: Image | None
    target: Grid | None  # the input's grid, or that of the next step if it counts in pixels
    first: bool  # in the chain
    last: bool
    align_corners: bool
    resize_field: bool

    def error(self, message: str) -> WarpError:
        return WarpError(f"{self.file.path}: {message}")

    @property
    def on_pictures(self) -> bool:
        """Whether the chain's world is that of pictures, not RAS."""
        image = self.source or self.reference
        return bool(image and not image.anatomical)

    @property
    def anatomical(self) -> bool:
        """Whether the user's array axes are (i, j, k), the reverse of ours."""
        image = self.source or self.reference or self.named("ref") or self.named("src")
        return bool(self.file.image or (self.file.bare and image and image.anatomical))

    @property
    def placed(self) -> Image | None:
        """An OME-Zarr field that has a scale or a translation, in the unit of the OME-Zarr image that it warps."""
        field = self.file.placed
        metadata = ome_metadata(self.source or self.reference or field)
        if not (field and metadata) or self.resize_field:
            return None
        return None if np.array_equal(field.grid.affine, np.eye(field.grid.ndim + 1)) else in_unit(field, metadata.unit)

    def named(self, role: str) -> Image | None:
        """The image given as src= or ref=."""
        path = getattr(self.spec, role)
        if path and path not in self.file.images:
            self.file.images[path] = open_image(path, ndim=self.file.ndim)
        return self.file.images[path] if path else None

    def faces_output(self, role: str) -> bool:
        return (role == "ref") != self.spec.inverse

    def neighbour(self, role: str) -> Grid | None:
        """The grid that is known to be this file's src or ref: named as such, or next to it in the chain."""
        if image := self.named(role):
            return image.grid
        if self.faces_output(role):
            return self.reference.grid if self.reference and self.first else None
        return self.target

    def required(self, role: str) -> Grid:
        """The grid of an FSL file's src or ref, without which it means nothing."""
        if grid := self.neighbour(role):
            if grid.ndim != 3:
                raise self.error(f"FSL transforms join 3D images, but its {role} image is {grid.ndim}D.")
            images = (self.named(role), self.source, self.reference)
            return next((fsl_grid(image) for image in images if image and image.grid is grid), grid)
        what = "was made to sample (flirt's -in)" if role == "src" else "was made on (flirt's -ref)"
        flag = " or --reference" * self.first if self.faces_output(role) else " or --input" * self.last
        raise self.error(f"an FSL transform needs the image that it {what}. Give it with FILE,fsl,{role}=IMAGE{flag}.")

    def vectors(self) -> np.ndarray:
        """A view of the file's values as (*shape, ndim), x last."""
        values = self.file.values
        assert values is not None
        if self.convention == "disparity" or (values.shape[-1] == 1 and not self.file.bare):
            values = disparity_plane(values) if self.file.bare else values
            assert values is not None
            values = np.broadcast_to(values, (*values.shape[:2], 2))
        elif self.file.bare:
            values = self._components_last(values)
        if self.file.bare and self.anatomical:
            values = np.moveaxis(values.T, 0, -1)
        return values

    def _components_last(self, array: np.ndarray) -> np.ndarray:
        grids = [grid for grid in (self.neighbour("ref"), self.neighbour("src"), *self._image_grids()) if grid]
        ndim = grids[0].ndim if grids else self.file.ndim or max(1, min(3, array.ndim - 1))
        first, last = array.shape[-ndim:], array.shape[-ndim - 1 : -1]
        shapes = [grid.size if self.anatomical else grid.shape for grid in grids]
        shapes += [last] if self.convention == "grid" else []  # torch's layout, whatever the size
        shape = next((shape for shape in shapes if shape in (first, last)), shapes[0] if shapes else ())
        try:
            view, came_first = components_last(array, ndim, shape)
        except WarpError as error:
            raise self.error(str(error)) from None
        if came_first and ndim > 1 and self.convention in _ORDERS and not self.spec.convention:
            other = _OTHER_ORDER[self.convention]
            self.file.note(
                f"its components come first, and are read as {self.convention}: {_ORDERS[self.convention]}. "
                f"If they are {_ORDERS[other]}, use --convention {other}."
            )
        return view

    def _image_grids(self) -> list[Grid]:
        return [image.grid for image in (self.source, self.reference) if image]

    def place(self, values: np.ndarray) -> tuple[np.ndarray, Grid, Grid]:
        """Lay a field over an image. Gives its values, the grid that they lie on, and the grid that they cover."""
        size = values.shape[-2::-1]
        ref, src = self.neighbour("ref"), self.neighbour("src")
        known = self.spec.ref or (ref and self.spec.inverse)
        options = [grid for grid in ([ref] if known else [ref, src, *self._image_grids()]) if grid]
        if any(grid.ndim != len(size) for grid in options):
            raise self.error(f"it is {len(size)}D, but the image is not. They must agree.")
        for grid in options:
            if self.file.oversampled and size == tuple(2 * n for n in grid.size):
                return values[::2, ::2], grid, grid
            if size == grid.size:
                grid = grid if grid is ref else self.file.grid or grid
                return values, grid, grid
        if options and self.resize_field:
            return values, options[0].resized(size), options[0]
        if options and (self.convention not in ABSOLUTE_CONVENTIONS or (ref and not self.file.grid)):
            raise self._size_error(size, options[0])
        if options and not self.on_pictures:
            grid = self.file.grid or options[0].resized(size)
        else:
            grid = self.file.grid or Grid(size, options[0].affine if options else np.eye(len(size) + 1))
        return values, grid, grid

    def _size_error(self, size: tuple[int, ...], image: Grid) -> WarpError:
        excess = np.subtract(size, image.size)
        hint = ""
        if size == image.size[::-1]:
            hint = " Its axes may be in the wrong order."
        elif excess.min() >= 0 and excess.max() <= RAFT_PADDING and not np.mod(size, RAFT_PADDING + 1).any():
            hint = " If the frames were padded to multiples of 8, as for RAFT, crop the field instead."
        which = "reference" if self.reference and image is self.reference.grid else "image"
        return self.error(
            f"the field is {size_text(size)}, but the {which} is {size_text(image.size)}. Use --resize-field to "
            f"stretch the field and scale its vectors, or --reference with an image of the field's size.{hint}"
        )
