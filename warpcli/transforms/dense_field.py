"""Files that hold a vector for each point of a grid."""

from math import prod
from typing import Any

import numpy as np

from warpcli.errors import prefixing_errors
from warpcli.geometry.conventions import components_last
from warpcli.geometry.grid import Grid, homogeneous, reversed_axes, translation
from warpcli.geometry.steps import Affine, Chain, Field
from warpcli.geometry.steps.combined import Velocity
from warpcli.geometry.steps.seamed import SeamedField
from warpcli.options.conventions import CONVENTIONS, Tool
from warpcli.records import field, record, replace
from warpcli.remedies import spelled
from warpcli.space import AxisOrder, Space
from warpcli.transforms.content import BoundFile, TransformFile
from warpcli.transforms.conventions import field_map, fsl_coordinates, fsl_grid, usual_for_arrays
from warpcli.transforms.layout import FieldLayout, extrapolated, image_grids, lay, margins
from warpcli.transforms.misreadings import misread_displacements, misread_map, misread_st_map
from warpcli.transforms.placement import NAME_INPUT, Placement
from warpcli.transforms.spec import TransformSpec

_OTHER_ORDER = {"flow": "voxel", "voxel": "flow"}
_ORDERS = {"flow": "x (the last array axis) first", "voxel": "in array-axis order"}


def field_conventions(ndim: int | None) -> tuple[str, ...]:
    """Return the conventions in which vectors of `ndim` components can be read."""
    possible = {ndim} if ndim else {1, 2, 3}
    return tuple(name for name, row in CONVENTIONS.items() if possible.intersection(row.dimensions))


def scan_field_conventions(ndim: int) -> tuple[str, ...]:
    """Return those of a field in a format for scans, which holds no ST maps."""
    return tuple(name for name in field_conventions(ndim) if name != "stmap")


PICTURE_FIELD_CONVENTIONS = tuple(name for name in field_conventions(2) if CONVENTIONS[name].in_pixels)


@record(kw_only=True)
class DenseField(TransformFile):
    values: np.ndarray  # (*shape, components), x last, with NaN for unknown vectors
    bare: bool = False  # `values` are as a user saved them: the image settles their layout and usual convention
    oversampled: bool = False  # it may have two vectors a pixel on each axis, as Spring's ground truth does
    calibrated: Space | None = None  # an OME-Zarr field's header, whose place counts only beside OME-Zarr images
    extended: dict[Any, np.ndarray] = field(default_factory=dict, init=False, repr=False)  # kept for a batch's next job
    kind = "field"

    @property
    def needs_grid(self) -> bool:
        return self.bare

    def modifiers(self, convention: str | None) -> set[str]:
        names = super().modifiers(convention)
        meaning = CONVENTIONS[convention or "flow"]
        if meaning.absolute and meaning.in_pixels:
            names.add("align_corners")
        if not meaning.absolute:
            names |= {"negate", "scale", "velocity"}
        if not meaning.absolute and (meaning.in_pixels or self.bare):
            names.add("crop")
        if not self._is_disparity(convention):
            names.add("swap")
        return names

    def usual_convention(self, image: Space | None) -> str | None:
        if self.default or not self.bare:
            return self.default
        return usual_for_arrays(image.grid.ndim, image.axis_order) if image else usual_for_arrays(self.ndim)

    def facts(self) -> dict[str, Any]:
        from warpcli.geometry.value_range import MOST_MEASURED, finite_range

        shape = self.values.shape[:-1]
        extremes = finite_range(self.values, shape) if prod(shape) <= MOST_MEASURED else None
        return {"dtype": self.values.dtype.name, "range": extremes}

    def looks_like_image(self, channels: int) -> bool:
        if self.space:  # a NIfTI series of two or three frames
            return not self.convention and self.values.dtype.kind != "f"
        if self.bare:
            return self.values.dtype.kind != "f" or self.ndim is None or "disparity" in self.candidates
        if self.convention:
            return self.format.startswith("KITTI disparity")  # as any 16-bit grey picture could be
        return channels != 2 or self.values.dtype.kind != "f"

    def frames_result(self, spec: TransformSpec, size: tuple[int, ...]) -> bool:
        return size[::-1] not in self.field_shapes

    @property
    def field_shapes(self) -> tuple[tuple[int, ...], ...]:
        shape = tuple(self.values.shape)
        if not self.bare:
            return (shape[:-1],)
        if shape[0] == 1 and len(shape) > 3:  # a batch of one
            shape = shape[1:]
        return (shape,) if len(shape) == 2 else (shape[:-1], shape[1:])

    def bind(self, place: Placement) -> BoundFile:
        spec = place.spec
        if spec.align_corners and not (place.meaning.normalised or place.resize_field):
            raise place.error(
                f",align-corners means nothing for a {place.convention} without {spelled('resize_field', True)}."
            )
        if place.guessed and (mistake := self._misreading(place)):
            raise place.error(mistake)
        step, bound = self.as_stored(place)
        gain = step.gain[:, ::-1] if spec.swap else step.gain
        step = replace(step, gain=gain * (-spec.scale if spec.negate else spec.scale))
        if spec.velocity is not None:
            return replace(bound, steps=_integrated(step, spec.velocity))
        return replace(bound, steps=(_with_seams(place, step),))

    def _misreading(self, place: Placement) -> str | None:
        if place.convention == "stmap" and not any(place.wraps):  # a texture may be tiled
            return misread_st_map(place.spec, self.values)
        spec = place.spec
        if place.convention == "map" and self.bare and (source := place.neighbour("src")):
            return misread_map(spec, self._components_last(place), self._shape_of(source, place))
        said_to_displace = spec.negate or spec.scale != 1 or spec.velocity is not None
        if place.convention not in _ORDERS or said_to_displace:
            return None
        vectors = self._components_last(place) if self.bare else self.values
        source = place.neighbour("src")
        shape = self._shape_of(source, place) if source and not place.resize_field else vectors.shape[:-1]
        like_torch = self.values.shape == (1, *vectors.shape)
        return misread_displacements(spec, vectors, shape, place.convention, like_torch=like_torch)

    def as_stored(self, place: Placement) -> tuple[Field, BoundFile]:
        """Return the step before any modifier changes its vectors, and what the file suggests of the output."""
        values = self._vectors(place)
        if header := self._calibrated_header(place):
            return self._in_own_units(place, values, header)
        own = self.space and self.space.as_seen_by(place.tool)
        if place.meaning.in_pixels:
            return self._in_pixels(place, lay(place, values, own.grid if own else None, self.oversampled))
        if own:
            return self._in_world(place, FieldLayout(values, own.grid, own.grid), own)
        return self._in_world(place, lay(place, values, None, self.oversampled), None)

    def _to_the_edge(self, place: Placement, layout: FieldLayout) -> tuple[np.ndarray, Grid]:
        """Return the values and their grid, extended so that stretched positions reach the image's edge."""
        extra = margins(layout)
        if not (place.meaning.absolute and any(extra)):
            return layout.values, layout.grid
        key = layout.values.shape, place.axis_order, extra
        if key not in self.extended:
            self.extended[key] = extrapolated(layout.values, extra)
        values = self.extended[key]
        return values, Grid(values.shape[-2::-1], layout.grid.affine @ translation(np.negative(extra)))

    def _is_disparity(self, convention: str | None) -> bool:
        return "disparity" in (convention, self.convention)

    def _axis_order(self, place: Placement) -> AxisOrder:
        """Return how the user indexes this file as an array."""
        if self.space:
            return self.space.axis_order
        return place.axis_order if self.bare else AxisOrder.X_LAST

    def _shape_of(self, grid: Grid, place: Placement) -> tuple[int, ...]:
        """Return a grid's sides in the order of this field's values."""
        return grid.size if self.bare and place.axis_order is AxisOrder.X_FIRST else grid.shape

    def _vectors(self, place: Placement) -> np.ndarray:
        """Return a view of the values as (*shape, ndim), x last."""
        if not self.bare:
            return _as_pairs(self.values) if self.values.shape[-1] == 1 else self.values
        plane = disparity_plane(self.values) if place.convention == "disparity" else None
        values = self._components_last(place) if plane is None else _as_pairs(plane)
        return reversed_axes(values) if place.axis_order is AxisOrder.X_FIRST else values

    def _components_last(self, place: Placement) -> np.ndarray:
        array = self.values
        grids = image_grids(place)
        ndim = grids[0].ndim if grids else self.ndim or max(1, min(3, array.ndim - 1))
        shape_if_first = array.shape[-ndim:]
        shape_if_last = array.shape[-ndim - 1 : -1]
        shapes = [self._shape_of(grid, place) for grid in grids]
        if place.convention == "grid":  # torch's layout, whatever the size
            shapes.append(shape_if_last)
        fitting = [shape for shape in shapes if shape in (shape_if_first, shape_if_last)]
        with prefixing_errors(f"{place.spec.name}:"):
            view, came_first = components_last(array, ndim, next(iter(fitting or shapes), ()))
        if came_first and ndim > 1 and place.convention in _ORDERS and not place.spec.convention:
            other = _OTHER_ORDER[place.convention]
            self.note(
                f"its components come first, and are read as {place.convention}: {_ORDERS[place.convention]}. "
                f"If they are {_ORDERS[other]}, add {place.spec.spelled(other)}"
            )
        return view

    def _calibrated_header(self, place: Placement) -> Space | None:
        """Return the place of an OME-Zarr field that has one, in the unit of the OME-Zarr image that it warps."""
        header = self.calibrated
        if not (header and (place.image or header).metadata.always_in_space) or place.resize_field or place.spec.crop:
            return None
        if header.grid.counts_pixels:
            return None
        return header.in_unit((place.image or header).unit)

    def _in_own_units(self, place: Placement, values: np.ndarray, header: Space) -> tuple[Field, BoundFile]:
        """Return an OME-Zarr field, which lies where it says. Displacements in pixels count its own."""
        grid = header.grid
        counted = grid
        if place.meaning.absolute:
            counted = place.neighbour("src") or grid
        if place.convention == self.default and not place.spec.convention:
            self.note(f"its vectors are read as {self.default}, in its own pixels. For its units, x first, add ,itk")
        carry, gain = field_map(place.convention, grid, counted, align_corners=place.align_corners)
        if place.meaning.world is Tool.ITK:
            grid = grid.flipped()
        return Field(values, grid, carry, gain, normalised=_snaps(place, values)), BoundFile((), grid, header)

    def _in_world(self, place: Placement, layout: FieldLayout, own: Space | None) -> tuple[Field, BoundFile]:
        values, grid = self._to_the_edge(place, layout)
        bound = BoundFile((), layout.covered, own)
        if place.meaning.world is Tool.FSL:
            source = place.fsl_grid("src")
            carry, gain = field_map(place.convention, fsl_grid(own) if own else grid, source)
            # Between two frames of FSL's, a displacement of zero is a jump.
            step = Field(values, grid, carry, gain, is_unknown_beyond=not np.allclose(carry, np.eye(4), atol=1e-3))
            return step, BoundFile((), source) if place.spec.inverse else bound
        if place.meaning.world is Tool.ITK and place.on_pictures and not own:  # from the picture to RAS
            grid = grid.flipped()
            bound = BoundFile((), layout.covered.flipped())
        return Field(values, grid, *field_map(place.convention, grid, grid)), bound

    def _in_pixels(self, place: Placement, layout: FieldLayout) -> tuple[Field, BoundFile]:
        convention = "disparity" if self._is_disparity(place.convention) else place.convention
        normalised = place.meaning.normalised
        source = place.neighbour("src")
        if source is None and normalised and not (place.source or place.spec.inverse):
            raise place.error(f"a {convention} field needs the input image's size, as from FILE,src=IMAGE.", NAME_INPUT)
        if place.ends_in_world and not (place.meaning.absolute or place.spec.src):  # it moves points on its own grid
            source = layout.covered
        source = source or layout.covered
        counted = source
        if layout.stretch and not normalised:  # it counts in pixels as large as its own
            counted = Grid(source.size, source.affine @ layout.stretch.affine)
        carry, gain = field_map(
            convention, layout.grid, counted, align_corners=place.align_corners, axis_order=self._axis_order(place)
        )
        values, grid = self._to_the_edge(place, layout)
        outer = source if place.spec.inverse else layout.covered
        space = self.space if self.space and outer is self.space.grid else None
        return Field(values, grid, carry, gain, _snaps(place, values)), BoundFile((), outer, space, pixels=outer)


@record(kw_only=True)
class FnirtCoefficients(DenseField):
    """FNIRT's cubic spline, whose second knot lies at the reference's FSL origin."""

    spacing: np.ndarray  # of the knots, in millimetres
    initial: np.ndarray  # the FLIRT matrix that the registration started from

    def as_stored(self, place: Placement) -> tuple[Field, BoundFile]:
        reference = place.fsl_grid("ref")
        source = place.fsl_grid("src")
        to_fsl = fsl_coordinates(reference)
        to_world = np.linalg.inv(fsl_coordinates(source))
        knots = np.linalg.solve(to_fsl, homogeneous(np.diag(self.spacing), -self.spacing))
        carry = to_world @ np.linalg.solve(self.initial, to_fsl)
        from warpcli.geometry.steps.spline import Spline

        step = Spline(self.values, Grid(self.values.shape[2::-1], knots), carry, to_world[:-1, :-1])
        return step, BoundFile((), source if place.spec.inverse else reference)


def _integrated(velocity: Field, squarings: int) -> Chain:
    """Return the flow of a velocity within its own grid, and then any change to the input's grid."""
    identity = np.eye(len(velocity.carry))
    within = replace(velocity, carry=identity, gain=np.linalg.solve(velocity.carry[:-1, :-1], velocity.gain))
    flow = Velocity((within,), velocity.grid, squarings)
    return (flow,) if np.array_equal(velocity.carry, identity) else (flow, Affine(velocity.carry))


def _with_seams(place: Placement, step: Field) -> Field:
    """Return the field with its seams, if it points straight into an input that repeats."""
    direct = place.last and place.meaning.in_pixels and not place.spec.inverse
    if not (direct and place.target and any(place.wraps)):
        return step
    repeats = np.resize(place.wraps, place.target.ndim)
    # The pixels by which each component moves each axis.
    pixels = np.abs(np.linalg.solve(place.target.affine[:-1, :-1], step.gain))
    axes = pixels.argmax(axis=0)
    with np.errstate(divide="ignore"):
        periods = np.where(repeats, place.target.size, np.inf)[axes] / pixels.max(axis=0)
    return SeamedField(step.values, step.grid, step.carry, step.gain, step.normalised, periods=periods)


def _snaps(place: Placement, values: np.ndarray) -> bool:
    return place.meaning.normalised and values.dtype in (np.float32, np.float64)


def _as_pairs(disparity: np.ndarray) -> np.ndarray:
    """Return one number a pixel as two, of which the convention ignores the second."""
    return np.broadcast_to(disparity, (*disparity.shape[:2], 2))


def disparity_plane(array: np.ndarray) -> np.ndarray | None:
    """Return a view (H, W, 1) of an array that has one number a pixel."""
    while array.ndim > 2 and 1 in (array.shape[0], array.shape[-1]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    return array[..., None] if array.ndim == 2 else None


def without_infinities(disparity: np.ndarray) -> np.ndarray:
    """Return it with NaN for the infinite values by which stereo data marks unknown pixels."""
    infinite = np.isinf(disparity)
    return np.where(infinite, np.nan, disparity) if infinite.any() else disparity
