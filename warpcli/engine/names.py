"""The names of a job's files."""

import os
from collections.abc import Iterable
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.files import check_outputs, suffix
from warpcli.io.images import input_files, output_files
from warpcli.io.stores import STORE_SUFFIXES, is_store
from warpcli.io.transforms import TransformSpec


def default_output(path: Path, ending: str = "warped") -> Path:
    """NAME_warped.EXT, beside the input."""
    path = standalone_name(path)
    cut = len(path.name) - len(suffix(path))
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


def files_behind(outputs: Iterable[Path | None]) -> list[Path]:
    """The files that writing to these names may replace."""
    return [file for path in outputs if path for file in output_files(path)]


def files_read(inputs: Iterable[Path | None]) -> list[Path]:
    """The files that are read under these names."""
    return [file for path in inputs if path for file in input_files(path)]


def check_names(outputs: Iterable[Path | None], images: Iterable[Path | None], specs: Iterable[TransformSpec]) -> None:
    """Refuse outputs that cannot be written or would replace a file that the job reads."""
    try:
        check_outputs(files_behind(outputs), files_read(images) + [path for spec in specs for path in spec.paths])
    except OSError as error:
        raise WarpError(f"{error.filename}: {error.strerror}.") from error
