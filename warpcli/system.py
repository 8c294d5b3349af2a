"""What Windows does differently from Linux and macOS. Each system's own modules are imported only there."""

import errno
import os
import re
import sys
import time
from typing import BinaryIO

IS_WINDOWS = sys.platform == "win32"

_LOCKED_BYTE = 2**31 - 2  # past what any file holds, as Windows lets no other handle read a locked byte
_ACCESS_DENIED, _SHARING_VIOLATION = 5, 32
_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6)  # in seconds, for a virus scanner or an indexer to let go of a file

if sys.platform == "win32":

    def physical_memory() -> int:
        import psutil

        return psutil.virtual_memory().total

    def lock_file(file: BinaryIO) -> bool:
        """Lock a file until it is closed or its process dies. Return False if another holds it."""
        import msvcrt

        position = file.tell()
        file.seek(_LOCKED_BYTE)
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        except OSError as error:
            return not isinstance(error, PermissionError)
        finally:
            file.seek(position)
        return True

    def move(source: os.PathLike[str], target: os.PathLike[str]) -> None:
        """Rename a file or a folder over any file at `target`. Windows refuses while either one is open."""
        for pause in (0, *_PAUSES):
            time.sleep(pause)
            try:
                return os.replace(source, target)  # noqa: PTH105
            except PermissionError as error:
                if error.winerror not in (_ACCESS_DENIED, _SHARING_VIOLATION):
                    raise
        raise PermissionError(errno.EACCES, "it is open in a program, or protected; close it there and run again")

    def quoted(word: str) -> str:
        """Return a word as cmd and PowerShell both read it, or else as the one that is running does."""
        if re.fullmatch(r"[\w%+=:./-]+", word):
            return word
        if re.search("[$`]", word) and "PROMPT" not in os.environ:  # only cmd sets that
            return "'" + word.replace("'", "''") + "'"
        # Backslashes are special only before a quote.
        return '"' + re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""') + '"'

else:

    def physical_memory() -> int:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def lock_file(file: BinaryIO) -> bool:
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # some cluster file systems have no locks
            return not isinstance(error, BlockingIOError)
        return True

    def move(source: os.PathLike[str], target: os.PathLike[str]) -> None:
        os.replace(source, target)  # noqa: PTH105

    def quoted(word: str) -> str:
        import shlex

        return shlex.quote(word)


def check_not_open(path: os.PathLike[str]) -> None:
    """Raise what `move` would, if a program holds the file open so that it cannot be replaced."""
    if IS_WINDOWS and os.path.isfile(path):  # noqa: PTH113
        move(path, path)


def is_closed_pipe(error: OSError) -> bool:
    """Return whether a write failed because its reader has gone, which Windows calls an invalid argument."""
    if isinstance(error, BrokenPipeError):
        return True
    return IS_WINDOWS and error.errno == errno.EINVAL and error.filename is None


def print_in_utf8() -> None:
    """Let any name be printed. Into a file or a pipe, Windows would write a code page that lacks most letters."""
    if IS_WINDOWS:
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
