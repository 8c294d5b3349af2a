"""`warp field show`: a transform's displacements on a colour wheel, and a grid warped by it."""

from pathlib import Path

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.commands.field.frames import Frames
from warpcli.commands.field.maps import map_image, write_map
from warpcli.drawing import colours, sheet
from warpcli.drawing.views import View, check_drawable, middle, views_of, zoom_for
from warpcli.engine.inputs import Transforms
from warpcli.engine.opening import open_transforms
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid
from warpcli.geometry.tiles import whole
from warpcli.io.files import Outputs
from warpcli.notes import quietly
from warpcli.ops.chains.footprints import lattice
from warpcli.ops.chains.route import Route, coordinates
from warpcli.records import record, replace
from warpcli.remedies import spelled
from warpcli.space import Space, World
from warpcli.transforms.bound import BoundChain

_GRID_CELL = 14  # screen pixels, at least
_LINE_WIDTH = 1.1
_LINE_COLOUR = np.array([0.1, 0.2, 0.4])
_PALE = (0.85, 0.85, 0.85)  # black would drown the lines of a sparse field
_PROBES = 1 << 14
_SCALE_QUANTILE = 0.995  # so that a few wild vectors do not bleach the rest


@record(eq=True)
class Shown:
    """`--json` prints these fields."""

    output: Path
    convention: str  # how the first file was read
    scale: float  # the length of displacement that gets the full colour
    units: str


@record
class _Plane:
    view: View
    shifts: np.ndarray  # (ndim, height, width) along the view's axes; NaN where unknown
    inside: np.ndarray

    @classmethod
    def of(cls, view: View, route: Route, grid: Grid) -> "_Plane":
        def shifts(indices: np.ndarray) -> np.ndarray:
            return coordinates(CPU, route.at(indices)) - coordinates(CPU, Route.from_pixels(CPU, grid).at(indices))

        pixels = view.nearest_pixels(grid)
        inside = ~np.isnan(pixels[0])
        with np.errstate(all="ignore"):
            last = np.array(grid.size)[:, None, None] - 1  # past it, stored positions stay put and would seem to move
            found = shifts(np.where(inside, view.indices(grid).clip(0, last), np.nan))
            lacking = inside & np.isnan(found[0])  # in a sparse field, a known vector has unknown neighbours
            if lacking.any():
                found[:, lacking] = shifts(pixels[:, lacking])
            found = np.tensordot(view.axes.T, found, 1)
        return cls(view, np.where(np.isfinite(found).all(axis=0), found, np.nan), inside)

    @property
    def known(self) -> np.ndarray:
        return ~np.isnan(self.shifts[0])

    def panel(self, rgb: np.ndarray, unknown: tuple[float, ...] = colours.BLACK) -> sheet.Piece:
        blank = np.where(self.inside[..., None], unknown, colours.OUTSIDE)
        return sheet.panel(self.view, np.where(self.known[..., None], rgb, blank))

    def grid_lines(self, cell: float) -> np.ndarray:
        """Return a picture of a square grid after the warp, with lines of one width however it stretches."""
        view = self.view
        ink = np.zeros(self.inside.shape)
        for reached in np.tensordot(view.axes.T[:2], view.points, 1) + self.shifts[:2]:
            slope = np.nan_to_num(np.hypot(*np.gradient(reached)), nan=view.step) + 1e-12 * view.step
            away = np.abs(reached - cell * np.rint(reached / cell)) / slope  # from the nearest line, in points
            ink = np.maximum(ink, np.clip(_LINE_WIDTH * view.samples / 2 + 0.5 - away, 0, 1))
        return 1 - ink[..., None] * (1 - _LINE_COLOUR)


def show_field(request: Request, scale: float | None = None, bare: bool = False) -> Shown:
    if scale is not None and not 0 < scale < np.inf:
        raise WarpError(
            f"{spelled('scale')} is the length that gets the full colour, so it must exceed 0, not {scale:g}."
        )
    sheet.check_picture_name(request.output)
    with request.outputs() as outputs:
        frames = Frames.of(open_transforms(request), request.output)
        source = frames.transforms.input_space(request.input)
        if frames.numbers and scale is None:  # one for all frames, so that their colours can be compared
            with quietly():
                scale = max(_usual_scale(_placed(frames.at(index), source)) for index in range(len(frames.numbers)))
        draw = _draw_colouring if bare else _draw_sheet
        shown = [draw(_placed(transforms, source), scale, path, outputs) for transforms, path in frames.each(outputs)]
    return replace(shown[0], output=request.output)


def _placed(transforms: Transforms, source: Space | None) -> BoundChain:
    placed = transforms.place(source, stands_in=True)
    placed.require_grid()
    placed.note_stand_in()
    return placed


def _usual_scale(placed: BoundChain) -> float:
    """Return the length that would get the full colour, judged by a lattice of the field's vectors, or else 0."""
    start = Route.from_pixels(CPU, placed.grid)
    probes = lattice(placed.grid.size, _PROBES)
    with np.errstate(all="ignore"):
        shifts = coordinates(CPU, start.through(placed.chain).at(probes)) - coordinates(CPU, start.at(probes))
    lengths = np.hypot.reduce(shifts[:, np.isfinite(shifts).all(axis=0)])
    return _full_colour_length(lengths) if lengths.any() else 0


def _draw_colouring(placed: BoundChain, scale: float | None, path: Path, outputs: Outputs) -> Shown:
    """Draw one pixel for each vector, and nothing else."""
    grid = placed.grid
    if grid.ndim != 2:
        raise WarpError(
            f"{placed.name}: {spelled('bare', True)} colours a 2D field, and this is {grid.ndim}D. Leave it out."
        )
    image = map_image(placed, np.dtype(np.uint8), path, channels=3)
    start = Route.from_grid(CPU, grid)
    here, there = (route.into(grid).tile(whole(grid.shape)) for route in (start, start.through(placed.chain)))
    with np.errstate(all="ignore"):
        shifts = coordinates(CPU, there) - coordinates(CPU, here)
    known = np.isfinite(shifts).all(axis=0)
    scale = scale or _full_colour_length(np.hypot(*shifts[:, known]))
    rgb = np.rint(255 * colours.wheel_colours(*np.where(known, shifts, 0) / scale)).astype(np.uint8)
    rgb[~known] = 0
    write_map(image, rgb, path, outputs)
    return Shown(path, placed.conventions[0], scale, World.PICTURE.value)


def _draw_sheet(placed: BoundChain, scale: float | None, path: Path, outputs: Outputs) -> Shown:
    check_drawable(placed.reference, placed.name)
    image = replace(placed.reference, world=placed.apparent_world)
    route = Route.from_pixels(CPU, image.grid).through(placed.chain)
    zoom = zoom_for(image)
    planes = [_Plane.of(view, route, image.grid) for view in views_of(image, middle(image.grid), zoom)]
    lengths = np.concatenate([np.hypot.reduce(plane.shifts[:, plane.known]) for plane in planes])
    scale = scale or _full_colour_length(lengths)
    units = placed.units
    title = "; ".join(f"{sheet.file_name(link.file.name)}, read as {link.convention}" for link in placed.links)

    groups = {title: [plane.panel(colours.wheel_colours(*plane.shifts[:2] / scale)) for plane in planes]}
    if image.grid.ndim == 3:
        groups["Through the plane"] = [plane.panel(colours.signed_colours(plane.shifts[2] / scale)) for plane in planes]
    cell = _round_up(_GRID_CELL / zoom)
    with np.errstate(all="ignore"):
        groups[f"A grid of {cell:g} {units}, warped"] = [plane.panel(plane.grid_lines(cell), _PALE) for plane in planes]
    legends = _colour_legends(image, f"{sheet.number(scale)} {units}")
    if any((plane.inside & ~plane.known).any() for plane in planes):
        legends += [sheet.swatch(colours.BLACK, "unknown"), sheet.swatch(_PALE, "unknown, in the grid")]
    sheet.save_sheet(groups, legends, path, outputs)
    return Shown(path, placed.conventions[0], scale, units)


def _full_colour_length(lengths: np.ndarray) -> float:
    if not lengths.any():
        return 1.0
    return float(f"{np.quantile(lengths, _SCALE_QUANTILE) or lengths.max():.2g}")


def _colour_legends(image: Space, full_length: str) -> list[sheet.Piece]:
    rim = f"White is 0, and the rim {full_length} or more."
    if image.grid.ndim == 2:
        return [sheet.wheel("Where each pixel comes from.", rim)]
    ends = ("L, P or I", "R, A or S") if image.world is World.RAS else ("lower", "higher")
    low, high = (f"{full_length} {end}" for end in ends)
    return [
        sheet.wheel("Where each pixel comes from, within the plane.", rim),
        sheet.bar("From", low, high, lambda share: colours.signed_colours(2 * share - 1)),
    ]


def _round_up(length: float) -> float:
    decade = 10.0 ** np.floor(np.log10(length))
    return float(decade * next(digit for digit in (1, 1.5, 2, 3, 5, 10) if digit * decade >= length))
