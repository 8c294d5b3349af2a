"""Writing a chain as a dense field or as a matrix. Readers and writers share what each convention means."""

from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.files import suffix
from warpcli.io.transforms.writing.fields import FIELD_HOLDS
from warpcli.io.transforms.writing.matrices import MATRIX_HOLDS

_HOLDS = FIELD_HOLDS | MATRIX_HOLDS


def holds_matrix(path: Path) -> bool:
    return suffix(path) in MATRIX_HOLDS


def writable_conventions(path: Path) -> tuple[str, ...]:
    if suffix(path) not in _HOLDS:
        raise WarpError(
            f"{path}: its extension names no format for fields ({', '.join(FIELD_HOLDS)}) or for matrices "
            f"({', '.join(MATRIX_HOLDS)})."
        )
    return _HOLDS[suffix(path)]


def check_holds(path: Path, convention: str) -> None:
    if convention not in writable_conventions(path):
        fitting = ", ".join(name for name, held in _HOLDS.items() if convention in held)
        raise WarpError(f"{path}: a {suffix(path)} file cannot hold the convention {convention}. These can: {fitting}.")
