"""Zarr stores as folders: what shows that a folder is one, and when one may be replaced. This needs no `zarr`."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from warpcli.errors import WarpError
from warpcli.io.identities import identity

STORE_SUFFIXES = (".zarr", ".ome.zarr")
JOURNAL = "warp-journal"  # lies beside a store for as long as it is unfinished
LABELS = "labels"  # the group that holds an image's label images
LABELS_CHECKSUM = "warp_checksum"  # its attribute, by which warp knows the labels that it wrote
_MARKS = ("zarr.json", ".zarray", ".zgroup")
FINDER_FILE = ".DS_Store"
_DESCRIPTIONS = (*_MARKS, ".zattrs", ".zmetadata", FINDER_FILE)
_CHUNK_KEY = r"(c|\d+)([./]\d+)*"


def is_store(path: Path) -> bool:
    """Whether the path is the folder of a Zarr array or group."""
    # Path's own methods raise on a long name.
    return os.path.isdir(path) and any(os.path.isfile(path / name) for name in _MARKS)  # noqa: PTH112, PTH113


def description_of(store: Path) -> Path | None:
    """The file that makes the folder a store."""
    return next((store / name for name in _MARKS if (store / name).is_file()), None)


def check_finished(folder: Path) -> None:
    """Refuse the folder that an interrupted run left, the store in it, and that store's levels."""
    if any((each / JOURNAL).is_file() for each in (folder, *folder.resolve().parents[:2])):
        raise WarpError(f"{folder}: this store is unfinished. Run the command that was writing it again.")


def _json(path: Path) -> dict[str, Any]:
    import json

    return json.loads(path.read_bytes()) if path.is_file() else {}


def is_array(folder: Path) -> bool:
    return (folder / ".zarray").is_file() or _json(folder / "zarr.json").get("node_type") == "array"


def is_pickled(folder: Path) -> bool:
    """Whether decoding the array's chunks would unpickle them."""
    described = [_json(folder / name) for name in (".zarray", "zarr.json")]
    return "pickle" in str([each.get(key) for each in described for key in ("filters", "compressor", "codecs")]).lower()


def group_attributes(folder: Path) -> dict[str, Any]:
    return _json(folder / "zarr.json").get("attributes") or _json(folder / ".zattrs")


def ome_attributes(folder: Path) -> dict[str, Any]:
    """Return OME-Zarr's attributes of a group. From version 0.5 on, they lie under "ome"."""
    attributes = group_attributes(folder)
    return attributes.get("ome", attributes)


def labels_checksum(store: Path) -> str:
    """Return a digest of all that lies in the folders of a store's label images."""
    from hashlib import file_digest, sha256

    digest = sha256()
    for file in sorted((store / LABELS).glob("*/**/*")):
        if file.is_file() and file.name != FINDER_FILE:
            with file.open("rb") as content:
                digest.update(os.fsencode(file.relative_to(store).as_posix()) + file_digest(content, sha256).digest())
    return digest.hexdigest()


def check_apart(output: Path, others: Iterable[Path]) -> None:
    """Refuse an output that lies inside a store among `others`, or that is a store with one of them inside it."""
    replaced = is_store(output)
    for other in (other for other in others if replaced or is_store(other)):
        if replaced and identity(output) in map(identity, (*_real_parents(other), *other.parents)):
            raise WarpError(f"{output}: replacing this store would remove {other}. Choose another name.")
        if is_store(other) and identity(other) in map(identity, _real_parents(output)):
            raise WarpError(f"{output}: it lies inside the store {other}, which the job uses. Put it elsewhere.")


def _real_parents(path: Path) -> Sequence[Path]:
    return Path(os.path.realpath(path)).parents


def check_replaceable(path: Path) -> None:
    """Refuse whatever lies at `path`, unless it is an empty folder or one Zarr image with nothing else in it."""
    if not path.exists():
        return
    try:
        problem = _obstacle(path)
    except (ValueError, AttributeError, TypeError, LookupError):
        problem = "its Zarr metadata cannot be read"
    except PermissionError as error:
        problem = f"{error.filename} cannot be read"
    if problem:
        raise WarpError(f"{path}: it is not replaced, because {problem}. Choose another name, or remove it yourself.")


def _obstacle(path: Path) -> str | None:
    if not path.is_dir() or not is_store(path):
        return None if path.is_dir() and not any(path.iterdir()) else "it is not a Zarr store"
    if is_array(path):
        own = {path}
    elif ome_attributes(path).get("multiscales"):
        own = {level for image in (path, *_untouched_labels(path)) for level in _levels(image)}
    else:
        return "it is a Zarr group and not one image"
    groups = {folder for array in own for folder in array.parents if folder.is_relative_to(path)}
    array: Path | None = None
    for name, subfolders, files in os.walk(path, onerror=_raise):
        folder = Path(name)
        if array is None or not folder.is_relative_to(array):
            array = folder if is_array(folder) else None
        if array and array not in own:  # labels, tables or another pyramid
            return f"it holds the array {array.relative_to(path)} besides its image"
        if not path.is_symlink() and _is_protected(folder):  # behind a link, the store stays as it is
            return "it is write-protected"
        if link := next((folder / name for name in (*subfolders, *files) if (folder / name).is_symlink()), None):
            return f"it holds the link {link.relative_to(path)}"
        expected = _DESCRIPTIONS if folder == array or folder in groups else (FINDER_FILE,)
        for file in (folder / file for file in files if file not in expected):
            if not (array and re.fullmatch(_CHUNK_KEY, file.relative_to(array).as_posix())):
                return f"it holds {file.relative_to(path)}, which is no part of its image"
    return None


def _levels(image: Path) -> list[Path]:
    return [image / dataset["path"] for dataset in ome_attributes(image)["multiscales"][0]["datasets"]]


def _untouched_labels(store: Path) -> list[Path]:
    """Return the store's label images if all are as warp wrote them. Others may have been drawn by hand."""
    stated = group_attributes(store / LABELS).get(LABELS_CHECKSUM)
    if stated is None or stated != labels_checksum(store):
        return []
    return [store / LABELS / name for name in ome_attributes(store / LABELS)["labels"]]


def _is_protected(folder: Path) -> bool:
    return not all(os.access(each, os.W_OK) for each in (folder, description_of(folder)) if each)


def _raise(error: OSError) -> None:
    raise error


def remove(path: Path) -> None:
    """Delete a file, a link or a folder that warp made or has checked, if it is there."""
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(path.lstat().st_mode):
            import shutil

            shutil.rmtree(path)
        else:
            path.unlink()
