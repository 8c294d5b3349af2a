"""The files behind a job's names, and how they stand on the disk. Names stay text, as planning asks about each one."""

import os
import stat
from collections.abc import Iterable
from math import inf
from pathlib import Path

from warpcli.engine.names import files_read
from warpcli.io.sequences import Sequence
from warpcli.io.stores import is_store
from warpcli.io.transforms.recognise import with_companions
from warpcli.transforms.spec import TransformSpec

# ruff: noqa: PTH113, PTH116, PTH202

# The everyday formats whose files never name others. Any other name takes the long way, with the same result.
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".exr", ".pfm", ".nii", ".nii.gz", ".mgz", ".npy")
_TRANSFORMS = (".flo", ".mat", ".txt", ".tfm", ".h5", ".lta", ".npz", ".pt", ".csv", ".yml", ".yaml", ".json")
_ALONE = _IMAGES + _TRANSFORMS


def stands_alone(name: str) -> bool:
    """Return True if a name has no modifiers or frames, and no companion that an output could replace."""
    return name.endswith(_ALONE) and not ("," in name or "%" in name or "#" in name)


def image_files(name: str | None) -> list[str]:
    if name is None:
        return []
    return [name] if stands_alone(name) else list(map(str, files_read([Path(name)])))


def transform_files(text: str) -> list[str]:
    """Return the files that a `-t` names. Parsing it is slow, and is seldom needed."""
    name, _, modifiers = text.partition(",")
    if stands_alone(name) and "." not in modifiers and "=" not in modifiers:  # they are no part of a file's name
        return [name]
    return list(map(str, files_read((), [TransformSpec.parse(text)])))


def is_missing(name: str) -> bool:
    """Return whether no file has this name. A sequence's own name is not missing if it has frames."""
    if os.path.lexists(name):
        return False
    sequence = Sequence.named(Path(name))
    return not (sequence and sequence.found())


def are_whole(outputs: Iterable[str]) -> bool:
    """Return whether all exist. An output gets its name only once it is whole; an empty one is another's failure."""
    return all(os.path.getsize(name) if os.path.isfile(name) else is_store(Path(name)) for name in outputs)


def last_change(name: str) -> float:
    """Return when a file, its link, a folder's files or elastix's stages last changed. A missing file is newest."""
    try:
        status = os.stat(name)
        parts: Iterable[Path] = ()
        if stat.S_ISDIR(status.st_mode):
            parts = Path(name).rglob("*")
        elif name.endswith(".txt"):
            parts = with_companions(Path(name))
        return max(each.st_mtime_ns for each in (status, os.lstat(name), *map(os.stat, parts)))
    except OSError:
        return inf if is_missing(name) else -inf
