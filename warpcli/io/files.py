"""What all readers and writers share: limits, errors that name the file, and outputs that appear whole."""

import errno
import io
import os
import re
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from math import prod
from pathlib import Path
from types import TracebackType
from typing import Any

from warpcli.errors import WarpError
from warpcli.geometry.grid import size_text
from warpcli.io.commit import begin_privately, commit, discard, is_write_protected, writing
from warpcli.io.identities import identity
from warpcli.io.stamps import InputChanged, Stamps
from warpcli.io.stores import STORE_SUFFIXES, check_apart, check_finished, check_replaceable, is_store
from warpcli.io.temporaries import temporary_for
from warpcli.machine import usable_memory
from warpcli.options.choices import MAX_SIDE
from warpcli.space import Name
from warpcli.system import check_not_open

MAX_BYTES_IN_MEMORY = 2**36
PAIR_SUFFIXES = (".hdr", ".img", ".hdr.gz", ".img.gz")
_OME_SUFFIXES = (".ome.zarr", ".ome.tif", ".ome.tiff", ".ome.btf")
_DOUBLE_SUFFIXES = (".nii.gz", ".hdr.gz", ".img.gz", ".seg.nrrd", ".seq.nrrd", *_OME_SUFFIXES)
# Python's, NumPy's and FFmpeg's words for a damaged file, and ours.
_PLAIN_CAUSES = (
    (r"(?:could not convert string|invalid literal for int)[^']*'([^']{0,40})", r"'\1' should be a number"),
    (r"unpack\w* requires|buffer (is too|size must)|cannot reshape", "its values do not fit the sizes that it states"),
    (r"\[Errno \d+\] Invalid data found", "its data is not valid"),
    (r"cannot convert float|Singular|\w+ index out of range|$", "one of its entries is empty or impossible"),
)


@lru_cache(maxsize=64)  # each job asks some twenty times
def suffix(path: Path) -> str:
    """Return the extension in lower case, with both parts of a double one such as `.nii.gz`."""
    name = path.name.lower()
    if name.endswith(_DOUBLE_SUFFIXES):
        return next(double for double in _DOUBLE_SUFFIXES if name.endswith(double))
    return path.suffix.lower()


def pair_half(path: Path) -> str | None:
    """Return which half, .hdr or .img, if the name is that of a NIfTI pair, gzipped or not."""
    return suffix(path).removesuffix(".gz") if suffix(path) in PAIR_SUFFIXES else None


def partner(path: Path) -> Path:
    """Return the other half of a NIfTI .hdr/.img pair."""
    start = len(path.name) - len(suffix(path))
    other = ".hdr" if pair_half(path) == ".img" else ".img"
    if path.name[start : start + len(other)].isupper():
        other = other.upper()
    return path.with_name(path.name[:start] + other + (path.suffix if suffix(path).endswith(".gz") else ""))


def stored_partner(path: Path) -> Path:
    """Return the other half of a pair that is to be read. People often gzip only its values."""
    other = partner(path)
    mixed = other.with_suffix("") if suffix(other).endswith(".gz") else other.with_name(f"{other.name}.gz")
    return mixed if mixed.exists() and not other.exists() else other


def header_path(path: Path) -> Path:
    return stored_partner(path) if pair_half(path) == ".img" else path


@cache
def memory_limit() -> int:
    """Return the bytes that a job may use. The system may promise more than it has, and then kill the process."""
    return min(usable_memory(), MAX_BYTES_IN_MEMORY)


def check_size(path: Name, shape: tuple[int, ...], itemsize: int) -> None:
    """Refuse a shape that a header claims, before anything is allocated for it."""
    if min(shape, default=1) < 1:
        raise WarpError(f"{path}: its size is {size_text(shape)}, so it holds no pixels.")
    if max(shape, default=1) > MAX_SIDE or prod(shape) * itemsize > MAX_BYTES_IN_MEMORY:
        raise WarpError(
            f"{path}: its size, {size_text(shape):.100}, is past the limit of {MAX_SIDE} a side "
            f"and {MAX_BYTES_IN_MEMORY >> 30} GiB an array."
        )


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a codec raises on a missing or damaged file into an error that names the file."""
    try:
        _refuse_unfinished(path)
        yield
    except WarpError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise WarpError(f"{error.filename or path}: {error.strerror or 'cannot be opened'}.") from error
    except MemoryError as error:
        raise WarpError(f"{path}: there is not enough memory for the size that it claims.") from error
    except Exception as error:
        cause = _plain_cause(error)
        raise WarpError(f"{path}: cannot be read as {kind}; it may be damaged or cut short ({cause}).") from error


def _refuse_unfinished(path: Path) -> None:
    try:
        status = path.stat()
    except OSError as error:
        if error.errno == errno.EINVAL:  # on Windows, a name with * or |
            raise WarpError(f"{path}: No such file or directory.") from error
        return  # the reader says what is wrong
    if stat.S_ISREG(status.st_mode) and status.st_size == 0:
        raise WarpError(f"{path}: the file is empty.")
    if stat.S_ISDIR(status.st_mode):
        check_finished(path)


def _plain_cause(error: Exception) -> str:
    """A library's message may quote the file, whose control characters must not reach the terminal."""
    text = " ".join(str(error).split())[:200]
    text = "".join(letter if letter.isprintable() else "?" for letter in text)
    for pattern, plain in _PLAIN_CAUSES:
        if match := re.match(pattern, text):
            return match.expand(plain)
    return text


@contextmanager
def library_log(name: str) -> Iterator[list[Any]]:
    """Collect the records that a codec logs on this thread, instead of letting it print them."""
    import logging

    records: list[Any] = []
    thread = threading.get_ident()

    def divert(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            records.append(record)
        return record.thread != thread

    logger = logging.getLogger(name)
    # A program may silence a codec, whose faults we must still hear of.
    if logger.disabled or not logger.isEnabledFor(logging.ERROR):
        logger.disabled = False
        vars(logger)["isEnabledFor"] = lambda level: level >= logging.ERROR  # no level outranks `logging.disable`
        logger.propagate = False
        logger.addHandler(logging.NullHandler())
    logger.addFilter(divert)
    try:
        yield records
    finally:
        logger.removeFilter(divert)


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input or another output."""
    outputs, inputs = list(outputs), list(inputs)
    taken = {identity(path): f"the input {path}" for path in inputs}
    everything = [*inputs, *outputs]
    stores = list(filter(is_store, everything))
    for path in outputs:
        if identity(path) in taken:
            raise WarpError(f"{path}: this output would replace {taken[identity(path)]}. Choose another name.")
        taken[identity(path)] = "another output"
        check_apart(path, everything if is_store(path) else stores)
        if suffix(path) in STORE_SUFFIXES:
            check_replaceable(path)
        elif path.is_dir():
            raise WarpError(f"{path}: this output is a folder. Give a file name.")
        elif is_write_protected(path):
            raise WarpError(f"{path}: it is write-protected. Choose another name, or make it writable.")
        if not path.parent.is_dir():
            raise WarpError(f"{path}: the folder {path.parent} does not exist.")
        if not os.access(path.parent, os.W_OK):
            raise WarpError(f"{path}: the folder {path.parent} is not writable.")
        with writing(path):
            check_not_open(path)


class CheckedFile(io.BufferedWriter):
    """A new file that hides its descriptor. Given one, Pillow and NumPy miss a full disk in their last write."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(os.fspath(path), "w"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


class Outputs:
    """Files that appear under their names together when the `with` block ends well, and not at all otherwise.

    It ends well only if `inputs` have stayed as they were, so it should begin before they are read.
    """

    def __init__(self, inputs: Iterable[Path] = (), locked_name: Path | None = None) -> None:
        """`locked_name` is from a `temporary_for` in the outputs' folder that the caller holds. They share its lock."""
        self.inputs = Stamps(inputs)
        self._staged: dict[Path, Path] = {}
        self._temporaries = ExitStack()
        self._unless_committed = ExitStack()  # looking for a name that has gone waits for others' renames in its folder
        self._shared_name = locked_name and Path(f"{locked_name}-{os.urandom(6).hex()}")

    def __enter__(self) -> "Outputs":
        return self

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Give the temporary path to write `path` to. It lies in the same folder and has the same extension."""
        with writing(path):
            if self._shared_name:
                self._staged[path] = Path(f"{self._shared_name}-{len(self._staged)}{suffix(path)}")
                self._unless_committed.callback(discard, self._staged[path])
            else:
                self._staged[path] = self._temporaries.enter_context(temporary_for(path, suffix(path)))
            begin_privately(path, self._staged[path])
            yield self._staged[path]

    def staged(self, path: Path) -> Path:
        """Return the temporary path that `path` has been written to."""
        return self._staged[path]

    @contextmanager
    def sharing_a_lock(self, sequence: Path) -> Iterator[None]:
        """Let the files of a sequence share one lock. A lock for each would hold thousands of files open."""
        with writing(sequence):
            self._shared_name = self._temporaries.enter_context(temporary_for(sequence, ""))
        try:
            yield
        finally:
            self._shared_name = None

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        with self._temporaries, self._unless_committed:
            if error is None or (isinstance(error, WarpError) and not isinstance(error, InputChanged)):
                self.inputs.check()  # a file that changed is the true cause of one that seemed damaged
            if error is None:
                commit(self._staged)
                self._unless_committed.pop_all()


def folder_files(folder: Path) -> list[Path]:
    """A folder's visible files, with 2 before 10."""
    files = (path for path in folder.glob("[!.]*") if path.is_file())
    return sorted(files, key=lambda path: natural_order(path.name))


def natural_order(name: str) -> str:
    """Return text that sorts 2 before 10. It takes a fraction of the memory of a list of parts."""
    return re.sub("[0-9]+", lambda digits: "\1" + digits[0].zfill(20), name.lower()) + "\0" + name
