"""The one way to open a job's files: headers first, then what their values cost, then the values in parallel."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from warpcli.engine.budget import OVERHEAD, READ_BY_REGION, Shortfall
from warpcli.engine.inputs import Transforms, open_source
from warpcli.engine.request import Request
from warpcli.geometry.grid import Pixels
from warpcli.io.images import format_named
from warpcli.io.images.image import Image
from warpcli.io.transforms.recognise import open_lazily
from warpcli.io.transforms.unread import Opened, Unread
from warpcli.limits import MEBIBYTE, limits
from warpcli.notes import quietly
from warpcli.records import replace
from warpcli.threads import parallel_map
from warpcli.transforms.bound import BoundChain

_USUAL_WORK_BYTES = 192 * MEBIBYTE  # more than one thread needs for a tile


def open_job(request: Request, memory: int | None = None, *, decodes_ahead: bool = True) -> tuple[Image, Transforms]:
    """Return the input and the transforms. Nothing is decoded unless it fits in `memory`."""
    assert request.input
    opened = _headers(request)
    source = _beside_fields(request, opened) if decodes_ahead and memory is None else None
    if source:
        tasks: list[Callable[[], Any]] = [partial(_with_first_frame_read, source), partial(_read, request, opened)]
        source, transforms = parallel_map(lambda task: task(), tasks)
        return source, transforms
    transforms = _read(request, opened, memory)
    return transforms.open_input(request.input), transforms


def open_transforms(request: Request, memory: int | None = None, reserved: int = 0) -> Transforms:
    """Return the transforms alone. `reserved` is how much of `memory` the caller holds."""
    return _read(request, _headers(request), memory, reserved)


def open_chain(request: Request, *, stands_in: bool = False) -> BoundChain:
    """Return the chain for its own sake. `bind` explains `stands_in`."""
    return open_transforms(request).place_before(request.input, stands_in=stands_in)


def _headers(request: Request) -> list[Opened]:
    return [open_lazily(spec, header_form=request.settings.header_form) for spec in request.specs]


def _read(request: Request, opened: list[Any], memory: int | None = None, reserved: int = 0) -> Transforms:
    peaks = [0] * len(opened)
    while unread := {index: each for index, each in enumerate(opened) if isinstance(each, Unread)}:
        for index, each in unread.items():
            peaks[index] = max(peaks[index], each.loading_bytes)
        if memory is not None:
            _require_room(request, peaks, memory, reserved)
        for index, further in zip(unread, parallel_map(lambda each: each.read(), list(unread.values())), strict=True):
            opened[index] = further
    return Transforms(request.specs, tuple(opened), request.reference, request.settings)


def _beside_fields(request: Request, opened: Sequence[Opened]) -> Image | None:
    """Return the input at once if the header of a field that is slow to decode shows how to read it."""
    assert request.input
    shapes = tuple(each.shape for each in opened if isinstance(each, Unread) and each.shape)
    return open_source(request.input, len(shapes[0]), request.settings, shapes) if shapes else None


def _with_first_frame_read(image: Image) -> Image:
    if image.numbers:  # a video or a sequence reads ahead by itself
        return image
    rest = image.frames()
    held = [next(rest)]

    def frames() -> Iterator[Pixels]:
        if held:
            yield held.pop()
            yield from rest
        else:
            yield from image.frames()

    return replace(image, frames=frames)


def _require_room(request: Request, peaks: list[int], memory: int, reserved: int) -> None:
    """Refuse transforms that do not fit together. No plan can be made without them, so the advice is generous."""
    needed = OVERHEAD + reserved + sum(peaks)
    if needed <= memory or max(peaks) <= limits().held_field_bytes:
        return
    rest = _USUAL_WORK_BYTES
    if request.input:
        with quietly():
            source = open_source(request.input, None, request.settings)
        rest += max(source.loading_bytes, format_named(request.output).encoding_bytes(source))
    largest = request.specs[peaks.index(max(peaks))]
    raise Shortfall(largest.name, "it is read whole, which", memory, needed + rest, f"save it {READ_BY_REGION}")
