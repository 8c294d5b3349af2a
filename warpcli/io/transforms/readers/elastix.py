"""elastix's TransformParameters files, as text or TOML. Each holds one stage, and may name the stage before it."""

import re
import tomllib
from functools import partial
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.geometry.grid import Grid, homogeneous, lps_flip
from warpcli.geometry.steps import Affine, Chain, Step, flipped
from warpcli.geometry.steps.combined import Sum
from warpcli.geometry.steps.thin_plate import fitting_bytes
from warpcli.io.companions import companion
from warpcli.io.files import reading
from warpcli.io.text.decoding import read_text
from warpcli.io.text.numbers import parse_number
from warpcli.io.transforms.readers.itk_classes import (
    Record,
    check_numbers,
    grid_of,
    linear_step,
    spline_step,
    thin_plate_step,
)
from warpcli.io.transforms.readers.itk_linear import LINEAR_CLASSES
from warpcli.io.transforms.unread import Opened, OpenRequest, Unread
from warpcli.records import record, replace
from warpcli.remedies import Remedy
from warpcli.transforms.content import BoundFile
from warpcli.transforms.placement import Placement
from warpcli.transforms.ready_steps import ReadySteps
from warpcli.transforms.spec import TransformSpec

MAX_BYTES = 2**27  # about six million parameters
MAX_STAGES = 100
_PARSING_BYTES = 12  # for each byte of text, whose numbers all become objects
_ENTRY = re.compile(r'\(\s*(\w+)((?:"[^"]*"|[^"()]++)*+)\)\s*(?://.*)?')
_INITIAL_LINE = re.compile(r"(?m)^[ \t(]*InitialTransformParameters?FileName\b.*")
_WHOLE_DECIMALS = re.compile(r"(?<=[0-9])\.0*$")  # SimpleElastix writes 3 as 3.000000
_MODES = {0: "nearest", 1: "linear"}
_ORDERS = {"FinalNearestNeighborInterpolator": 0, "FinalLinearInterpolator": 1}
_LINEAR = {
    "TranslationTransform": "TranslationTransform",
    "EulerTransform": "Euler{}DTransform",
    "SimilarityTransform": "Similarity{}DTransform",
    "AffineTransform": "AffineTransform",
}
_SPLINES = ("BSplineTransform", "RecursiveBSplineTransform")
_REMEDY = "Make a field of it with: transformix -def all -tp FILE -out FOLDER"


@record(eq=True)
class _Stage:
    path: Path
    entries: dict[str, list[str]]

    def word(self, key: str, default: str | None = None) -> str:
        values = self._values(key, None if default is None else [default])
        if len(values) != 1:
            raise WarpError(f"{self.path}: its {key} has {len(values)} values, where one is expected.")
        return values[0]

    def choice(self, key: str, *choices: str) -> str:
        """Return one of the choices, by default the first. elastix has others that are not read."""
        word = _WHOLE_DECIMALS.sub("", self.word(key, choices[0]))
        if word not in choices:
            raise WarpError(f"{self.path}: elastix's {key} {word[:40]!r} is not supported. {_REMEDY}")
        return word

    def numbers(self, key: str, count: int | None = None, default: np.ndarray | None = None) -> np.ndarray:
        if key not in self.entries and default is not None:
            return default
        words = self._values(key, None)
        numbers = list(map(parse_number, words))
        if None in numbers:
            raise WarpError(f"{self.path}: {words[numbers.index(None)][:40]!r}, in its {key}, is not a number.")
        if count is not None and len(numbers) != count:
            raise WarpError(f"{self.path}: its {key} has {len(numbers)} numbers, where {count} are expected.")
        array = np.array(numbers, dtype=float)
        check_numbers(self.path, array)
        return array

    def _values(self, key: str, default: list[str] | None) -> list[str]:
        values = self.entries.get(key, default)
        if values is None:
            raise WarpError(f"{self.path}: it lacks elastix's {key}; it may be cut short.")
        return values

    @property
    def ndim(self) -> int:
        fixed = self.numbers("FixedImageDimension", 1)
        (ndim,) = fixed
        if ndim not in (2, 3) or self.numbers("MovingImageDimension", 1, fixed) != ndim:
            raise WarpError(f"{self.path}: only elastix's transforms from 2D to 2D and from 3D to 3D are read.")
        return int(ndim)

    def grid_numbers(self, prefix: str = "") -> np.ndarray:
        """Return the output's grid, or the control points', as ITK lists one. elastix lists directions by columns."""
        ndim = self.ndim
        size = self.numbers(f"{prefix}Size", ndim)
        spacing = self.numbers(f"{prefix}Spacing", ndim)
        direction = self.numbers(f"{prefix}Direction", ndim * ndim, np.eye(ndim)).reshape(ndim, ndim).T
        first = self.numbers(f"{prefix}Index", ndim, np.zeros(ndim))
        origin = self.numbers(f"{prefix}Origin", ndim) + direction @ (first * spacing)
        return np.concatenate([size, origin, spacing, direction.ravel()])


@record(kw_only=True)
class ElastixStages(ReadySteps):
    directed: bool  # or else elastix took the axes of both images for L, P and S
    order: int  # of the B-spline by which transformix interpolates
    outside: float  # its DefaultPixelValue

    def bind(self, place: Placement) -> BoundFile:
        fixed = self.grid or place.neighbour("ref")
        if fixed is None and place.first and place.source and not place.spec.inverse:
            raise place.error("it has no Size, so it does not describe its output.", Remedy("reference", "lend a grid"))
        if self.order not in (0, 1, 3):
            self.note(f"it asks for a B-spline of order {self.order}, and the only one that warp has is cubic.")
        bound = replace(super().bind(place), mode=_MODES.get(self.order, "bspline"), fill=self.outside)
        if self.directed or place.on_pictures:
            return bound
        moving = place.neighbour("src")
        if moving is None or fixed is None:
            role = "ref" if moving else "src"
            raise place.error(
                f"elastix ignored the images' directions (UseDirectionCosines is false), so warp needs the "
                f"{'fixed' if moving else 'moving'} image. Add ,{role}=IMAGE"
            )
        into = Affine(_undirected(fixed) @ np.linalg.inv(fixed.affine))
        back = Affine(moving.affine @ np.linalg.inv(_undirected(moving)))
        return replace(bound, steps=(into, *bound.steps, back))


def _undirected(grid: Grid) -> np.ndarray:
    return homogeneous(lps_flip(grid.ndim)[:-1, :-1] * grid.spacing, grid.affine[:-1, -1])


def read_elastix(spec: TransformSpec, request: OpenRequest) -> Opened:
    paths = stage_paths(spec.path)
    parsing = _PARSING_BYTES * max(min(path.stat().st_size, MAX_BYTES) for path in paths)
    return Unread(parsing, partial(_parsed, spec, paths))


def _parsed(spec: TransformSpec, paths: list[Path]) -> Unread:
    stages = list(map(_read_stage, paths))
    landmarks = max(len(stage.entries.get("FixedImageLandmarks", ())) // stage.ndim for stage in stages)
    return Unread(fitting_bytes(landmarks), partial(_of_stages, spec, stages))


def _of_stages(spec: TransformSpec, stages: list[_Stage]) -> ElastixStages:
    last = stages[-1]
    ndim = last.ndim
    terms: list[Chain] = []  # whose displacements add up to the chain so far
    for stage in stages:
        if stage.ndim != ndim:
            raise WarpError(f"{spec.path}: its stages mix 2D and 3D transforms.")
        step = _step(stage)
        added = stage.choice("HowToCombineTransforms", "Compose", "Add") == "Add"
        terms = [*terms, (step,)] if added or not terms else [(*_added(terms), step)]
    has_grid = last.numbers("Size", default=np.zeros(1)).any()
    grid = grid_of(spec.path, last.grid_numbers(), ndim).flipped() if has_grid else None
    (order,) = last.numbers("FinalBSplineInterpolationOrder", 1, np.array([3.0]))
    order = _ORDERS.get(last.word("ResampleInterpolator", ""), int(order))
    (outside,) = last.numbers("DefaultPixelValue", 1, np.zeros(1)).tolist()
    kinds = ", then ".join(stage.word("Transform") for stage in stages)
    return ElastixStages(
        spec.path,
        "elastix transform",
        f"elastix's {kinds}; interpolation of order {order}, default value {outside:g}",
        "elastix",
        ("elastix",),
        ndim,
        steps=flipped(_added(terms)),
        grid=grid,
        domain=grid,
        directed=last.choice("UseDirectionCosines", "true", "false") == "true",
        order=order,
        outside=outside,
    )


def _added(terms: list[Chain]) -> Chain:
    """Return the chain that adds their displacements. It is split in halves, so that many do not nest deeply."""
    half = len(terms) // 2
    return (Sum(_added(terms[:half]), _added(terms[half:])),) if half else terms[0]


def stage_paths(path: Path) -> list[Path]:
    """Return them from the first, which meets the output point first, to the file itself."""
    paths = [path]
    while name := _initial_name(paths[0]):
        if len(paths) == MAX_STAGES:
            raise WarpError(f"{path}: it has more stages than the limit of {MAX_STAGES}.")
        try:
            paths.insert(0, companion(paths[0], name, paths))
        except WarpError as error:
            raise WarpError(
                f"{error} For a stage in another folder, name NoInitialTransform here and give it as an earlier -t."
            ) from None
    return paths


def _initial_name(path: Path) -> str | None:
    """Return the name of the stage before it, without parsing the numbers. Version 5.2 dropped an s from the key."""
    with reading(path, "an elastix transform"):
        lines = "\n".join(_INITIAL_LINE.findall(_text(path)))
        stage = _Stage(path, _entries(path, lines))
    older = stage.word("InitialTransformParametersFileName", "")
    name = stage.word("InitialTransformParameterFileName", older)
    return None if name == "NoInitialTransform" else name


def _read_stage(path: Path) -> _Stage:
    with reading(path, "an elastix transform"):
        entries = _entries(path, _text(path))
    if "Metric" in entries and "TransformParameters" not in entries:
        raise WarpError(
            f"{path}: these are the settings of an elastix run. Give its result, TransformParameters.N.txt."
        )
    return _Stage(path, entries)


def _text(path: Path) -> str:
    return read_text(path, MAX_BYTES, f"elastix's parameters. {_REMEDY}").replace("\r\n", "\n").replace("\r", "\n")


def _entries(path: Path, text: str) -> dict[str, list[str]]:
    is_toml = re.search(r"(?m)^[ \t]*\w*Transform\w*[ \t]*=", text)
    return _toml_entries(text) if is_toml else _text_entries(path, text)


def _toml_entries(text: str) -> dict[str, list[str]]:
    entries = {}
    for key, value in tomllib.loads(text).items():
        values = value if isinstance(value, list) else [value]
        entries[key] = [str(each).lower() if isinstance(each, bool) else str(each) for each in values]
    return entries


def _text_entries(path: Path, text: str) -> dict[str, list[str]]:
    entries: dict[str, list[str]] = {}
    for line in map(str.strip, text.split("\n")):
        if not line or line.startswith("//"):
            continue
        match = _ENTRY.fullmatch(line)
        if not match:
            raise WarpError(f"{path}: the line {line[:40]!r} is not elastix's (Name value ...).")
        if match[1] in entries:
            raise WarpError(f"{path}: it gives {match[1][:40]} a second time.")
        entries[match[1]] = [word.strip('"') for word in re.findall(r'"[^"]*"|[^\s"]+', match[2])]
    return entries


def _step(stage: _Stage) -> Step:
    stage.word("Transform")
    kind = stage.choice("Transform", *_LINEAR, *_SPLINES, "SplineKernelTransform")
    stage.choice("UseBinaryFormatForTransformationParameters", "false")
    ndim = stage.ndim
    if "ITKTransformParameters" in stage.entries:
        fixed = stage.numbers("ITKTransformFixedParameters", default=np.empty(0))
        record = Record(kind, stage.numbers("ITKTransformParameters"), fixed)
    else:
        record = Record(kind, stage.numbers("TransformParameters"), _fixed_parameters(stage, kind))
    if kind in _LINEAR:
        return linear_step(stage.path, record, LINEAR_CLASSES[ndim][_LINEAR[kind].format(ndim)])
    if kind in _SPLINES:
        stage.choice("UseCyclicTransform", "false")
        return spline_step(stage.path, record, ndim, int(stage.choice("BSplineTransformSplineOrder", "3", "2", "1")))
    (stiffness,) = stage.numbers("SplineRelaxationFactor", 1, np.zeros(1))
    if ndim == 2:  # where elastix has only this kernel, whatever the file names
        return thin_plate_step(stage.path, record.fixed, record.parameters, 2, "r2 log r", stiffness)
    stage.choice("SplineKernelType", "ThinPlateSpline")
    return thin_plate_step(stage.path, record.fixed, record.parameters, 3, "r", stiffness)


def _fixed_parameters(stage: _Stage, kind: str) -> np.ndarray:
    """Return what ITK's class of the same kind would hold."""
    if kind == "TranslationTransform":
        return np.empty(0)
    if kind in _SPLINES:
        return stage.grid_numbers("Grid")
    if kind == "SplineKernelTransform":
        return stage.numbers("FixedImageLandmarks")
    centre = stage.numbers("CenterOfRotationPoint", stage.ndim)
    if kind == "EulerTransform" and stage.ndim == 3:
        return np.append(centre, stage.choice("ComputeZYX", "false", "true") == "true")
    return centre
