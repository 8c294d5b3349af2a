"""`warpcli.bind`, and the `Chain` that it returns."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.api.arguments import as_image_or_shape, as_path, as_reference, as_settings, running
from warpcli.api.image import OpenJob
from warpcli.api.transform import HasContent, as_specs
from warpcli.backends.choice import choose_backend
from warpcli.caching import cached_property
from warpcli.engine.array_shortcut import ArrayShortcut
from warpcli.engine.arrays import computed_mask
from warpcli.engine.budget import POSITION_BYTES
from warpcli.engine.inputs import Transforms, open_source
from warpcli.engine.names import files_read
from warpcli.engine.opening import open_chain, open_job
from warpcli.engine.plan import Plan, plan_result
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.grid import reversed_axes
from warpcli.geometry.steps import Affine, Step, matrix_of
from warpcli.io.files import check_size
from warpcli.io.images.image import described_by
from warpcli.io.images.in_memory import ImageSource
from warpcli.io.stamps import Stamps
from warpcli.limits import limited_to, limits
from warpcli.ops.arguments import as_array
from warpcli.ops.chains.cache import PositionCache
from warpcli.ops.chains.points import carry_points
from warpcli.ops.chains.route import Route
from warpcli.ops.fields.compose import compose_into
from warpcli.ops.fields.jacobian import jacobian_determinants
from warpcli.options.choices import one_of
from warpcli.options.conventions import CONVENTIONS, WRITTEN_CONVENTIONS
from warpcli.options.settings import Settings
from warpcli.records import replace
from warpcli.remedies import Remedy
from warpcli.space import AxisOrder, Space, World
from warpcli.transforms.bound import BoundChain
from warpcli.transforms.bound_steps import bound_steps, ending_in
from warpcli.transforms.content import TransformFile
from warpcli.transforms.conventions import blank_field, usual_for_arrays
from warpcli.transforms.per_frame import MadeOnDemand

_OF_BINDING = {"convention", "align_corners", "resize_field", "size", "spacing", "orient"}
_OF_MASK = ("mode", "padding", "antialias", "backend", *_OF_BINDING)
_REMEMBERED = 16  # kinds of array, for each of which a chain keeps a shortcut
_WORKED_OUT = ("positions", "_shortcuts", "_route_to_input", "_route_to_output")  # and so not pickled


def bind(transforms: Any, input: Any = None, reference: Any = None, **flags: Any) -> "Chain":
    """Return a chain of transforms, placed between the image that it warps and the grid of the result.

    Args:
        transforms: What `resample` takes.
        input: The image that is warped, or its shape. Some transforms need its size or its place.
        reference: An image, or a shape, that gives the output's grid.
        **flags: The keywords of `warp_file`. They hold for each `resample` through this chain.
    """
    source = None if input is None else as_image_or_shape("input", input)
    grid, settings = as_reference(reference, source, as_settings("bind", flags))
    request = Request(specs=as_specs(transforms, copies=True), input=source, reference=grid, settings=settings)
    with running(flags), limited_to(limits()._replace(copied_file_bytes=POSITION_BYTES)):
        if source is None:
            bound, frame_count = open_chain(request), 1
        else:
            image, opened = open_job(request, decodes_ahead=False)
            bound, frame_count = opened.bind(image), image.frame_count
    if settings.changes_grid and not bound.has_grid:
        raise WarpError(f"{bound.name}: it has no grid to resize or reorient.", remedies=[Remedy("input")])
    return Chain(
        bound, settings, frame_count, tuple(path.absolute() for path in request.paths), Stamps(_read_later(bound))
    )


def _read_later(bound: BoundChain) -> list[Path]:
    """Return the files that binding has not copied, which must then stay as they are."""
    paths = []
    for link in bound.links:
        files = files_read([], [link.spec])
        is_on_demand = bound.varies and isinstance(link.file.each_frame(), MadeOnDemand)
        paths += [path.absolute() for path in files if is_on_demand or path.is_dir() or _is_large(path)]
    return paths


def _is_large(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > POSITION_BYTES


class Chain(HasContent):
    """Transforms that are bound to their images. `bind` makes one. It can be pickled, and shared by threads.

    Points are arrays `(..., ndim)`: pixels with x first, or RAS millimetres on scans. NaN marks an unknown one.
    Arrays that cover the output are indexed as its pixels are.
    """

    def __init__(
        self,
        bound: BoundChain,
        settings: Settings,
        frame_count: int = 1,
        paths: tuple[Path, ...] = (),
        stamps: Stamps | None = None,
    ) -> None:
        if not isinstance(bound, BoundChain):
            raise WarpError("A Chain is made by bind(transforms, input).")
        self._bound = bound
        self._settings = settings
        self._frame_count = frame_count
        self._paths = paths  # which no output may replace
        self._stamps = stamps or Stamps()
        self._forget()

    def _forget(self) -> None:
        self.positions = PositionCache(POSITION_BYTES)
        self._shortcuts: dict[Hashable, ArrayShortcut] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _WORKED_OUT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def __repr__(self) -> str:
        kinds = [f"{link.spec.name} ({link.convention})" for link in self._bound.links]
        return f"<warpcli.Chain of {', '.join(kinds) or 'no transforms'}>"

    def to_input(self, points: Any) -> np.ndarray:
        """Return where points of the output come from in the input."""
        return self._carry(points, self._route_to_input)

    def to_output(self, points: Any) -> np.ndarray:
        """Return where points of the input go to in the output, as keypoints follow a picture."""
        return self._carry(points, self._route_to_output)

    def inverse(self) -> "Chain":
        """Return the chain that leads back: it warps an image on the output's grid onto the input's."""
        return Chain(self._bound.inverted(), self._settings, self._frame_count, self._paths, self._stamps)

    @property
    def matrix(self) -> np.ndarray | None:
        """The matrix that takes points of the output to the input, or None unless the chain is linear."""
        return None if self._bound.varies else matrix_of(self._between_points())

    def field(self, convention: str | None = None) -> np.ndarray:
        """Return the chain as one field, `(*shape, ndim)`. By default it is a flow, or `voxel` on volumes."""
        bound = self._still()
        _check_grid(bound)
        x_first = bound.axis_order is AxisOrder.X_FIRST
        usual = usual_for_arrays(bound.grid.ndim, bound.axis_order)
        name = usual if convention is None else one_of("convention", convention, WRITTEN_CONVENTIONS)
        if bound.grid.ndim not in (CONVENTIONS[name].dimensions or (2,)):
            raise WarpError(f"convention: a {bound.grid.ndim}D field cannot be {name}.")
        bound.require_source(name)
        corners = self._settings.align_corners and CONVENTIONS[name].normalised
        field = blank_field(name, bound.reference, bound.source, bound.axis_order, corners)
        compose_into(field, choose_backend(self._settings.backend), bound.chain)
        values = field.values[...]
        return reversed_axes(values) if x_first else np.ascontiguousarray(values)

    def jacobian(self) -> np.ndarray:
        """Return the Jacobian determinant at each pixel of the output. At zero or below, the chain folds."""
        bound = self._still()
        _check_grid(bound)
        return self._as_indexed(jacobian_determinants(choose_backend(self._settings.backend), bound.chain, bound.grid))

    def mask(self) -> np.ndarray:
        """Return which pixels of the output have a known position inside the input."""
        self._stamps.check()
        bound = self._bound
        _check_grid(bound)
        settings = Settings(**{name: getattr(self._settings, name) for name in _OF_MASK})
        source = described_by(bound.source, self._frame_count)
        return self._as_indexed(computed_mask(plan_result(source, _as_transforms(bound, settings)), self.positions))

    def save(self, path: Any, convention: str | None = None) -> None:
        """Write it as one field or one matrix, as `warp field compose` does. The extension chooses the format."""
        from warpcli.commands.field.compose import write_chain

        write_chain(self._still(), as_path("path", path), convention, self._settings, self._paths)

    @property
    def files(self) -> tuple[Path, ...]:
        return self._paths

    def as_content(self, name: str) -> TransformFile:
        self._stamps.check()
        return bound_steps(name, self._bound, self._settings, self._frame_count)

    def sampling_settings(self) -> Settings:
        """Return its settings, less those that binding has used up."""
        return replace(self._settings, **{name: getattr(Settings, name) for name in _OF_BINDING})

    def takes(self, flags: Mapping[str, Any]) -> bool:
        """Return whether these flags leave the chain as it was bound."""
        return self._bound.has_grid and not self._bound.source_is_assumed and _OF_BINDING.isdisjoint(flags)

    def job_for(self, source: ImageSource, flags: Mapping[str, Any]) -> OpenJob:
        """Return the warp of an image through this chain alone."""
        self._stamps.check()
        settings = as_settings("resample", flags, self._settings)
        request = Request(input=source, settings=settings, also_read=self._paths)
        stamps = Stamps(request.paths)
        grid = self._bound.source.grid
        image = open_source(source, grid.ndim, settings, (grid.shape,))
        bound = ending_in(self._bound, self._frame_count, image.space, image.series)
        return OpenJob(request, image, _as_transforms(bound, settings), stamps)

    def remember(self, image: Any, flags: Mapping[str, Any], plan: Plan) -> None:
        """Keep a shortcut for further arrays like this one, if its plan allows that."""
        key = _kind_of_call(image, flags)
        has_room = key is not None and len(self._shortcuts) < _REMEMBERED
        if has_room and (shortcut := ArrayShortcut.of(plan, image, self.positions)):
            self._shortcuts[key] = shortcut

    def repeat(self, image: Any, flags: Mapping[str, Any]) -> np.ndarray | None:
        """Return the warp of an array like one that was remembered, or else None."""
        self._stamps.check()
        shortcut = self._shortcuts.get(_kind_of_call(image, flags))
        return shortcut(image, flags.get("threads")) if shortcut else None

    def _still(self) -> BoundChain:
        self._stamps.check()
        if self._bound.varies:
            raise WarpError(f"{self._bound.name}: each frame has its own transform. Bind Transform(..., frame=N).")
        return self._bound

    def _between_points(self) -> tuple[Step, ...]:
        """Return the steps from the user's points on the output to those on the input."""
        bound = self._still()
        entry = self._to_world(bound.reference)
        return Affine(entry), *bound.chain, Affine(np.linalg.inv(self._to_world(bound.source)))

    def _to_world(self, end: Space) -> np.ndarray:
        on_scan = end.world is World.RAS and self._bound.apparent_world is World.RAS
        return np.eye(end.grid.ndim + 1) if on_scan else end.grid.affine

    @cached_property
    def _route_to_input(self) -> Route:
        return self._route(self._between_points())

    @cached_property
    def _route_to_output(self) -> Route:
        entry, *_, leaving = self._between_points()
        return self._route((leaving.inverse(), *self._bound.backwards(), entry.inverse()))

    def _route(self, steps: tuple[Step, ...]) -> Route:
        return Route.from_points(choose_backend(self._settings.backend), self._bound.grid.ndim).through(steps)

    def _carry(self, points: Any, route: Route) -> np.ndarray:
        self._stamps.check()
        given = as_array("points", points)
        ndim = self._bound.grid.ndim
        if given.shape == (0,):  # a picture with no keypoints
            given = given.reshape(0, ndim)
        if given.shape[-1:] != (ndim,):
            raise WarpError(f"points must have the shape (..., {ndim}), not {given.shape}.")
        return np.ascontiguousarray(carry_points(route, given.reshape(-1, ndim))).reshape(given.shape)

    def _as_indexed(self, values: np.ndarray) -> np.ndarray:
        return values.T if self._bound.axis_order is AxisOrder.X_FIRST else values


def _check_grid(bound: BoundChain) -> None:
    """Refuse to make an array that covers the output, if that has no size or too large a one."""
    bound.require_grid()
    check_size("the output", bound.grid.size, np.dtype(np.float32).itemsize * bound.grid.ndim)


def _as_transforms(bound: BoundChain, settings: Settings) -> Transforms:
    return Transforms(bound.specs, bound.files, None, settings, bound=bound)


def _kind_of_call(image: Any, flags: Mapping[str, Any]) -> Hashable:
    """Return what a shortcut depends on, or None if that is not an array and plain values."""
    if type(image) is not np.ndarray:
        return None
    if not all(type(value) in (str, int, float, bool) for value in flags.values()):
        return None
    return image.shape, image.dtype, *flags.items()
