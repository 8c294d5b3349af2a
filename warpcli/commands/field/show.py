"""`warp field show`: a transform's displacements on a colour wheel, and a grid warped by it."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.commands.field.chain import FieldRequest
from warpcli.commands.field.stand_in import lone_span
from warpcli.drawing import colours, sheet
from warpcli.drawing.views import View, check_drawable, middle, views_of, zoom_for
from warpcli.engine.inputs import parse_specs
from warpcli.geometry.grid import Grid
from warpcli.io.files import Outputs
from warpcli.io.images.image import AxisOrder, World
from warpcli.ops.chains.route import Route, coordinates

_GRID_CELL, _LINE_WIDTH = 14, 1.1  # screen pixels, at least
_LINE_COLOUR = np.array([0.1, 0.2, 0.4])
_PALE = (0.85, 0.85, 0.85)  # black would drown the lines of a sparse field
_SCALE_QUANTILE = 0.995  # so that a few wild vectors do not bleach the rest


@dataclass(frozen=True)
class Shown:
    """`--json` prints these fields."""

    output: Path
    convention: str  # how the file was read
    scale: float  # the length of displacement that gets the full colour
    units: str


@dataclass(frozen=True, eq=False)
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
        """What a picture of a square grid looks like after the warp, with lines of one width however it stretches."""
        view, ink = self.view, np.zeros(self.inside.shape)
        for reached in np.tensordot(view.axes.T[:2], view.points, 1) + self.shifts[:2]:
            slope = np.nan_to_num(np.hypot(*np.gradient(reached)), nan=view.step) + 1e-12 * view.step
            away = np.abs(reached - cell * np.rint(reached / cell)) / slope  # from the nearest line, in points
            ink = np.maximum(ink, np.clip(_LINE_WIDTH * view.samples / 2 + 0.5 - away, 0, 1))
        return 1 - ink[..., None] * (1 - _LINE_COLOUR)


def show_field(transform: str, request: FieldRequest) -> Shown:
    sheet.check_picture_name(request.output)
    span = lone_span(request.open(parse_specs(transform)), request.input)
    span.require_grid()
    image, grid = span.start, span.start.grid
    check_drawable(image, span.name)
    image = replace(
        image,
        world=World.RAS if span.indexed_xyz else World.PICTURE,
        axis_order=AxisOrder.X_FIRST if span.indexed_xyz else AxisOrder.X_LAST,
    )
    route, zoom = Route.from_pixels(CPU, grid).through(span.bound.chain), zoom_for(image)
    planes = [_Plane.of(view, route, grid) for view in views_of(image, middle(grid), zoom)]
    lengths = np.concatenate([np.hypot.reduce(plane.shifts[:, plane.known]) for plane in planes])
    scale = float(f"{np.quantile(lengths, _SCALE_QUANTILE) or lengths.max():.2g}") if lengths.size else 0
    scale, units, cell = scale or 1.0, "mm" if image.anatomical else "pixels", _round_up(_GRID_CELL / zoom)

    (convention,) = span.bound.conventions
    title = f"{sheet.file_name(span.name)}, read as {convention}"
    groups = {title: [plane.panel(colours.wheel_colours(*plane.shifts[:2] / scale)) for plane in planes]}
    length = sheet.number(scale)
    rim = f"White is 0, and the rim {length} {units} or more."
    legends = [sheet.wheel(f"Where each pixel comes from{', within the plane' * (grid.ndim == 3)}.", rim)]
    if grid.ndim == 3:
        groups["Through the plane"] = [plane.panel(colours.signed_colours(plane.shifts[2] / scale)) for plane in planes]
        ends = ("L, P or I", "R, A or S") if image.anatomical else ("lower", "higher")
        low, high = (f"{length} {units} {end}" for end in ends)
        legends.append(sheet.bar("From", low, high, lambda share: colours.signed_colours(2 * share - 1)))
    with np.errstate(all="ignore"):
        groups[f"A grid of {cell:g} {units}, warped"] = [plane.panel(plane.grid_lines(cell), _PALE) for plane in planes]
    if any((plane.inside & ~plane.known).any() for plane in planes):
        legends += [sheet.swatch(colours.BLACK, "unknown"), sheet.swatch(_PALE, "unknown, in the grid")]
    with Outputs() as outputs:
        sheet.save_sheet(groups, legends, request.output, outputs)
    return Shown(request.output, convention, scale, units)


def _round_up(length: float) -> float:
    decade = 10.0 ** np.floor(np.log10(length))
    return float(decade * next(digit for digit in (1, 1.5, 2, 3, 5, 10) if digit * decade >= length))
