"""What a reader of transforms is given and returns. Work that takes much memory is put off until its cost is known."""

from collections.abc import Callable

from warpcli.records import record, replace
from warpcli.transforms.content import TransformFile
from warpcli.transforms.spec import TransformSpec


@record(eq=True)
class OpenRequest:
    header_form: str | None = None  # which of a NIfTI's two matrices to take


@record
class Unread:
    """A transform of which only the header has been read."""

    loading_bytes: int  # the most memory that `read` takes at once
    read: Callable[[], "Opened"]  # may find that more is to be put off
    shape: tuple[int, ...] | None = None  # of a dense field's grid, if the header shows it


Opened = TransformFile | Unread
Reader = Callable[[TransformSpec, OpenRequest], Opened]


def then(opened: Opened, change: Callable[[TransformFile], TransformFile]) -> Opened:
    """Return the transform as `change` will have left it, once it is read."""
    if isinstance(opened, TransformFile):
        return change(opened)
    return replace(opened, read=lambda: then(opened.read(), change))


def read_whole(opened: Opened) -> TransformFile:
    while isinstance(opened, Unread):
        opened = opened.read()
    return opened
