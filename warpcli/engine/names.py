"""The names of a job's files."""

import os
from collections.abc import Iterable
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.files import check_outputs, partner, suffix
from warpcli.io.stores import STORE_SUFFIXES, is_store
from warpcli.io.transforms import TransformSpec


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
