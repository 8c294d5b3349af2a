"""Jobs from the files, folders and patterns on the command line."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.files import identity, partner, suffix
from warpcli.io.images import IMAGE_SUFFIXES
from warpcli.io.stores import is_store
from warpcli.io.transforms.spec import natural_order
from warpcli.options import one_of
from warpcli.pipeline.batch.job import Job, Recipe

# ruff: noqa: PTH112, PTH207 (Path raises on a long name, and globs only below itself)


def list_jobs(inputs: Iterable[str], recipe: Recipe, folder: Path, extension: str | None) -> list[Job]:
    """Each result has its input's name, in `folder`."""
    if not (recipe.specs or recipe.reference):
        raise WarpError("There is nothing to warp the inputs by. Give a transform with -t, or a grid with -r.")
    if extension is not None:
        extension = one_of("extension", "." + extension.strip().lstrip("."), IMAGE_SUFFIXES)
    transforms = {identity(spec.path) for spec in recipe.specs}
    paths = dict.fromkeys(path for text in inputs for path in _expand(text, transforms))
    return [
        Job(path, folder / (path.name[: -len(suffix(path)) or None] + extension if extension else path.name), recipe)
        for path in paths
        if not (suffix(path) == ".img" and partner(path) in paths)  # a pair is one image
    ]


def _expand(text: str, transforms: set[object]) -> list[Path]:
    """The images that one argument stands for. A missing file stands for itself, and fails as its own job."""
    if not text:
        raise WarpError("An input's name is empty.")
    if not os.path.lexists(text) and any(sign in text for sign in "*?["):
        matches = map(Path, glob.glob(os.path.expanduser(text), recursive=True))  # noqa: PTH111
        found = [path for match in matches for path in (_images_in(match) if _is_folder(match) else [match])]
        found = [path for path in found if suffix(path) in IMAGE_SUFFIXES or not text.endswith("*")]
        problem = "no image matches this pattern"
    elif _is_folder(Path(text)):
        found, problem = _images_in(Path(text)), f"this folder holds no images. For its subfolders, give '{text}/**'"
    else:
        return [Path(text)]
    found = [path for path in found if identity(path) not in transforms]  # a field often lies among its pictures
    if not found:
        raise WarpError(f"{text}: {problem}.")
    return sorted(found, key=lambda path: (natural_order(str(path)), path))


def _is_folder(path: Path) -> bool:
    return suffix(path) not in IMAGE_SUFFIXES and os.path.isdir(path) and not is_store(path)


def _images_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if suffix(path) in IMAGE_SUFFIXES and not path.name.startswith(".")]
