"""The one place where a file's bytes become text."""

import codecs
from pathlib import Path

from warpcli.errors import WarpError

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_bytes(path: Path, limit: int, what: str) -> bytes:
    """A whole file of at most `limit` bytes. `what` ends the refusal of a larger one: "a table. Split it"."""
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        amount = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
        raise WarpError(f"{path}: it is past the limit of {amount} for {what}.")
    return data


def read_text(path: Path, limit: int, what: str) -> str:
    """Stray bytes in a label or a comment stay as surrogates: write them back with errors="surrogateescape"."""
    data = read_bytes(path, limit, what)
    if data.startswith(UTF16_MARKS):
        raise WarpError(f"{path}: it is UTF-16 text. Save it as UTF-8.")
    return data.decode("utf-8-sig", errors="surrogateescape")
