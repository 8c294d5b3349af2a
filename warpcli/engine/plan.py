"""Decide everything about a warp, and make every refusal, before any pixel is computed."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.backends.interface import Backend
from warpcli.engine.inputs import Transforms, open_source
from warpcli.errors import WarpError, note
from warpcli.geometry.steps import Chain
from warpcli.io.files import check_outputs, partner, suffix
from warpcli.io.images import check_writable
from warpcli.io.images.image import Image
from warpcli.io.images.zarr.ome import ome_metadata, tiff_micrometres
from warpcli.io.stores import STORE_SUFFIXES, is_store
from warpcli.io.transforms import TransformSpec
from warpcli.options import DTYPES, Sampling, one_of
from warpcli.options.settings import Settings


@dataclass(frozen=True)
class Request:
    """A warp by the names of its files, from which another process can make the same plan."""

    input: Path
    specs: tuple[TransformSpec, ...]
    reference: Path | None
    settings: Settings
    output: Path
    mask: Path | None

    @property
    def paths(self) -> list[Path]:
        """All that the warp reads."""
        return files_behind([self.input, self.reference]) + [path for spec in self.specs for path in spec.paths]

    def plan(self) -> "Plan":
        transforms = Transforms.open(self.specs, self.reference, self.settings)
        source = open_source(self.input, transforms.ndim, self.settings)
        return plan_warp(source, transforms, self.settings, self.output, self.mask)


@dataclass(frozen=True, eq=False)
class Plan:
    source: Image
    chain: Chain
    conventions: tuple[str, ...]  # how each transform file is read
    sampling: Sampling
    backend: Backend
    result: Image  # describes the output; running the plan supplies its frames
    output: Path
    mask: Path | None
    transforms: Transforms
    settings: Settings

    @property
    def request(self) -> Request:
        """With absolute paths."""
        here, reference = Path.cwd(), self.transforms.reference_path
        specs = tuple(spec.under(here) for spec in self.transforms.specs)
        reference, mask = (path and here / path for path in (reference, self.mask))
        return Request(here / self.source.path, specs, reference, self.settings, here / self.output, mask)

    @property
    def mask_image(self) -> Image:
        result = self.result
        return Image(
            result.path,
            result.format,
            result.grid,
            np.dtype(np.uint8),
            1,
            lambda: iter(()),
            anatomical=result.anatomical,
            space=result.space or self.source,
        )


def default_output(path: Path, ending: str = "warped") -> Path:
    """NAME_warped.EXT, beside the input."""
    path = standalone_name(path)
    cut = len(path.name) - len(suffix(path))
    cut -= len(".ome") * path.name[:cut].lower().endswith(".ome")  # as in .ome.tif, which other programs look for
    return path.parent / f"{path.name[:cut]}_{ending}{path.name[cut:]}"


def standalone_name(path: Path) -> Path:
    """The path, or for a part of a store, which has no extension, one beside that store: scan.zarr/2 is scan_2.zarr."""
    if suffix(path) in STORE_SUFFIXES or not is_store(path):
        return path
    part = root = Path(os.path.abspath(path))  # noqa: PTH100 (resolving would follow links)
    while root.parent.name and is_store(root.parent):
        root = root.parent
    extension = suffix(root) if suffix(root) in STORE_SUFFIXES else ""
    name = "_".join([root.name[: len(root.name) - len(extension)], *part.relative_to(root).parts])
    return (root.parent if path.is_absolute() else Path(os.path.relpath(root.parent))) / (name + (extension or ".zarr"))


def files_behind(paths: Iterable[Path | None]) -> list[Path]:
    """The files that these names stand for, with the other half of each .hdr/.img pair."""
    named = [path for path in paths if path]
    return named + [partner(path) for path in named if suffix(path) in (".hdr", ".img")]


def check_names(outputs: Iterable[Path | None], images: Iterable[Path | None], specs: Iterable[TransformSpec]) -> None:
    """Refuse outputs that cannot be written or would replace a file that the job reads. This opens nothing."""
    try:
        check_outputs(files_behind(outputs), files_behind(images) + [path for spec in specs for path in spec.paths])
    except OSError as error:
        raise WarpError(f"{error.filename}: {error.strerror}.") from error


def plan_warp(source: Image, transforms: Transforms, settings: Settings, output: Path, mask: Path | None) -> Plan:
    """The plan for one input. The caller has been through `check_names`."""
    bound = transforms.bind(source)
    if bound.grid.ndim != source.grid.ndim:
        raise WarpError(f"{source.path}: it is {source.grid.ndim}D, but the transforms are {bound.grid.ndim}D.")
    corners = settings.align_corners or any(spec.align_corners for spec in transforms.specs)
    sampling, dtype = _sampling(source, settings, corners), _result_type(source, settings)
    _check_fill(sampling, dtype)
    _check_same_world(source, transforms.reference(source))
    palette = source.palette if dtype == np.uint8 else None
    result = replace(source, grid=bound.grid, dtype=dtype, palette=palette, space=bound.space, frames=lambda: iter(()))
    backend = choose_backend(settings.backend)
    plan = Plan(source, bound.chain, bound.conventions, sampling, backend, result, output, mask, transforms, settings)
    check_writable(result, output)
    if mask:
        check_writable(plan.mask_image, mask)
    return plan


def _check_same_world(source: Image, reference: Image | None) -> None:
    for tiff, other in ((source, reference), (reference, source)):
        if tiff and ome_metadata(other) and tiff_micrometres(tiff, tiff.grid.ndim):
            note(f"{tiff.path}: transforms count a TIFF's pixels. To place it by its voxel size, save it as .ome.zarr.")


def _sampling(source: Image, settings: Settings, align_corners: bool) -> Sampling:
    padding = settings.padding or ("fov" if source.anatomical else "zeros")
    sampling = Sampling.parse(settings.mode, padding, settings.fill, source.grid.ndim, align_corners)
    has_alpha = source.alpha and source.grid.ndim == 2 and source.channels in (2, 4)
    weighted = has_alpha and not settings.copies and not settings.straight_alpha
    return sampling._replace(alpha_weighted=weighted)


def _result_type(source: Image, settings: Settings) -> np.dtype:
    if settings.dtype is not None:
        return np.dtype(one_of("dtype", settings.dtype, DTYPES))
    colour = source.dtype == np.uint8 and source.channels > 1
    return np.dtype(np.float32) if source.anatomical and not (settings.copies or colour) else source.dtype


def _check_fill(sampling: Sampling, dtype: np.dtype) -> None:
    sampling.check_fill(dtype.name)
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= sampling.fill <= np.iinfo(dtype).max:
        note(f"The fill {sampling.fill} is outside the range of {dtype.name} and is clipped. --dtype can widen that.")
