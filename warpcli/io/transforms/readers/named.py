"""Transforms that are typed by name, such as `rotate:12`. All but `matrix:` say what happens to the picture."""

from collections.abc import Callable, Mapping
from math import isfinite

import numpy as np

from warpcli.errors import WarpError, prefixing_errors
from warpcli.geometry.grid import Grid, translation
from warpcli.io.text.numbers import parse_number
from warpcli.io.transforms.readers import named_pulls as pulls
from warpcli.io.transforms.unread import OpenRequest
from warpcli.options.choices import MAX_SIDE
from warpcli.records import field, record, replace
from warpcli.space import Space
from warpcli.transforms.content import BoundFile, TransformFile
from warpcli.transforms.matrix_list import matrix_file
from warpcli.transforms.pixel_formula import Part, PixelFormula
from warpcli.transforms.placement import Placement
from warpcli.transforms.spec import TransformSpec


@record(kw_only=True)
class NamedTransform(PixelFormula):
    row: "Named"
    numbers: tuple[float, ...]
    options: dict[str, float]
    kind = "formula"

    def needs_sizes(self) -> bool:
        return self.row.needs_sizes

    def padding(self, inverse: bool) -> str | None:
        return self.row.inverse_padding if inverse else self.row.padding

    def parts(self, place: Placement, ref: Grid, src: Grid) -> list[Part]:
        assert self.row.pull
        ends = pulls.End(ref, _space(place, "ref", ref)), pulls.End(src, _space(place, "src", src))
        with prefixing_errors(f"{place.spec.name}:"):
            return self.row.pull(*ends, *self.numbers, **self.options)


def _space(place: Placement, role: str, grid: Grid) -> Space:
    """Return the space of the image on one side of the forward transform."""
    on_output = place.reference if role == place.output_role else None
    return place.named(role) or on_output or place.image or Space.of_grid(grid)


class _Crop(NamedTransform):
    def output_grid(self, place: Placement, src: Grid) -> Grid:
        """Return a grid that stays where it was in the input's world, if there is an input."""
        start, size = np.reshape(self.numbers, (2, -1))
        if (size % 1).any() or not 1 <= size.min() <= size.max() <= MAX_SIDE:
            raise place.error(f"its sides must be whole numbers from 1 to {MAX_SIDE}. Write {self.row.usage}")
        affine = src.affine @ translation(start) if place.image else src.affine
        return Grid(tuple(map(int, size)), affine)

    def frames_result(self, spec: TransformSpec, size: tuple[int, ...]) -> bool:
        return not spec.inverse


class _Quad(NamedTransform):
    @property
    def own_size(self) -> tuple[int, ...]:
        corners = np.reshape(self.numbers, (4, 2))
        top, right, bottom, left = np.hypot(*(np.roll(corners, -1, axis=0) - corners).T).clip(max=MAX_SIDE)
        return round(max(top, bottom)) + 1, round(max(left, right)) + 1


class _PanoramaView(NamedTransform):
    def bind(self, place: Placement) -> BoundFile:
        """Return its steps. A panorama goes on past an edge only where it covers the whole sphere."""
        bound = super().bind(place)
        if place.spec.inverse or not place.source:
            return bound
        wide, high = pulls.part_of_sphere(place.source)[0] >= 1
        return replace(bound, padding=f"{'wrap' if wide else 'fov'},{'border' if high else 'fov'}")


@record(eq=True)
class Named:
    usage: str
    description: str  # one line, for the help
    pull: Callable[..., list[Part]] | None  # None for a matrix, which is read as a file's is
    dimensions: Mapping[int, int] = field(default_factory=lambda: {0: 2})  # for each count of bare numbers
    keys: tuple[str, ...] = ()
    kind: type[NamedTransform] = NamedTransform
    needs_sizes: bool = True
    in_world: bool = False  # in 3D
    shrinks: bool = False
    padding: str | None = None
    inverse_padding: str | None = None


NAMES = {
    "shift": Named(
        "shift:DX,DY or shift:DX,DY,DZ",
        "Move the picture right and down, or a scan by RAS millimetres",
        pulls.shift,
        {2: 2, 3: 3},
        needs_sizes=False,
        in_world=True,
    ),
    "rotate": Named(
        "rotate:DEGREES or rotate:RX,RY,RZ",
        "Turn it anticlockwise about its centre; in 3D about x, then y, then z",
        pulls.rotate,
        {1: 2, 3: 3},
        in_world=True,
    ),
    "scale": Named(
        "scale:S, scale:SX,SY or scale:SX,SY,SZ",
        "Enlarge it about its centre; a negative factor mirrors it",
        pulls.scale,
        {1: 2, 2: 2, 3: 3},
        shrinks=True,
        padding="fov",
        inverse_padding="fov",
    ),
    "crop": Named(
        "crop:X,Y,W,H or crop:X,Y,Z,W,H,D",
        "Cut out a box of pixels, and pad where that reaches outside",
        pulls.crop,
        {4: 2, 6: 3},
        kind=_Crop,
        needs_sizes=False,
    ),
    "matrix": Named(
        "matrix:A,B,... with 6, 9, 12 or 16 numbers",
        "Apply a matrix from output pixels to input pixels, row by row",
        None,
        {6: 2, 9: 2, 12: 3, 16: 3},
    ),
    "quad": Named(
        "quad:x0,y0,x1,y1,x2,y2,x3,y3",
        "Flatten four corners, clockwise from the top left, onto the output",
        pulls.quad,
        {8: 2},
        kind=_Quad,
        shrinks=True,
    ),
    "view": Named(
        "view:yaw=0,pitch=0,roll=0,fov=90",
        "Look into an equirectangular panorama",
        pulls.view,
        keys=("yaw", "pitch", "roll", "fov"),
        kind=_PanoramaView,
        shrinks=True,
    ),
    "polar": Named(
        "polar or polar:x=X,y=Y,radius=R",
        "Unroll a circle, with the radius along x and the angle along y",
        pulls.polar,
        keys=("x", "y", "radius"),
        inverse_padding="border,wrap",
    ),
}


def read_named(spec: TransformSpec, request: OpenRequest) -> TransformFile:
    path = spec.path
    word, _, text = path.name.lower().partition(":")
    if word not in NAMES:
        known = ", ".join(NAMES)
        raise WarpError(f"{path}: there is no such file, and the named transforms are {known}. An example is rotate:12")
    row = NAMES[word]
    try:
        numbers, options = _arguments(word, text)
    except WarpError as error:
        raise WarpError(f"{path}: {error} Write {row.usage}") from None
    ndim = row.dimensions[len(numbers)]
    if row.pull is None:
        file = matrix_file(path, "named transform", np.reshape(numbers, (1, -1, ndim + 1)))
        rows = file.matrices.swapaxes(1, 2) if spec.transpose else file.matrices
        return replace(file, matrices=rows, default="map", bare=False)
    convention = "ras" if row.in_world and ndim == 3 else "named"
    about = path, "named transform", row.usage, convention, (convention,), ndim
    return row.kind(
        *about,
        shrinks=row.shrinks,
        moves_picture=True,
        counts_lengths=row.pull is pulls.shift and len(numbers) == 3,
        row=row,
        numbers=numbers,
        options=options,
    )


def _arguments(word: str, text: str) -> tuple[tuple[float, ...], dict[str, float]]:
    """Return the bare numbers and the options after the colon."""
    row = NAMES[word]
    numbers = []
    options: dict[str, float] = {}
    for cell in text.split(",") if text.strip() else ():
        key, has_key, value = (part.strip() for part in cell.rpartition("="))
        if has_key and key not in row.keys:
            raise WarpError(f"{word} has no option {key!r}.")
        if key in options:
            raise WarpError(f"its {key} is given twice.")
        number = parse_number(value)
        if number is None or not isfinite(number):
            raise WarpError(f"{value[:40]!r} is not a finite number.")
        if has_key:
            options[key] = number
        else:
            numbers.append(number)
    if len(numbers) not in row.dimensions:
        raise WarpError(f"{word} does not take {len(numbers)} bare numbers.")
    return tuple(numbers), options
