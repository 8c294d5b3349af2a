"""Opens an image by its content, and says which files it is read from."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from warpcli.errors import WarpError
from warpcli.io.files import (
    PAIR_SUFFIXES,
    header_path,
    reading,
    stored_partner,
    suffix,
)
from warpcli.io.images.formats import BY_SUFFIX, FORMATS, START_BYTES, Format
from warpcli.io.images.image import ChannelMeaning, Image, ReadRequest
from warpcli.io.images.in_memory import ImageSource, InMemory
from warpcli.io.images.raw import leading_bytes, refuse_pipe
from warpcli.io.inflating import GZIP_SIGNATURE
from warpcli.io.sequences import Sequence, sequence_files
from warpcli.io.stores import STORE_SUFFIXES, is_store
from warpcli.notes import quietly
from warpcli.options.choices import one_of
from warpcli.records import replace
from warpcli.remedies import spelled


def open_image(path: ImageSource, **options: Any) -> Image:
    """Open a picture, a volume or a series by its content. The options are the fields of `ReadRequest`."""
    request = ReadRequest(**options)
    if request.header_form:
        request = replace(request, header_form=one_of("header form", request.header_form, ("sform", "qform")))
    if isinstance(path, InMemory):
        return _open_in_memory(path, request)
    if sequence := Sequence.named(path):
        from warpcli.io.images.sequence import read_sequence

        return read_sequence(sequence, request.frames, partial(_open_file, request=replace(request, frames=None)))
    return _open_file(path, request)


def _open_in_memory(source: InMemory, request: ReadRequest) -> Image:
    if request.frames or request.layer is not None:
        raise WarpError(f"{source}: {spelled('frames')} and {spelled('layer')} are for files, and this is in memory.")
    return _as_requested(source.read(request), request)


def _open_file(path: Path, request: ReadRequest) -> Image:
    format = recognise_format(path)
    if request.frames and not format.streams:
        use = f"{spelled('frames')} is for a video or a numbered sequence"
        raise WarpError(f"{path}: {use}, and this is one {format.name} file.")
    if request.layer is not None and not format.layers:
        raise WarpError(f"{path}: this {format.name} has no layer {request.layer!r}. EXR, TIFF and Zarr may.")
    with reading(path, format.name):
        image = format.module.read(path, request)
    return _as_requested(image, request)


def _as_requested(image: Image, request: ReadRequest) -> Image:
    if request.strip:
        image = image.placed(metadata=image.metadata.stripped())
    declares_tensors = image.channel_meaning is ChannelMeaning.TENSOR and image.components is not None
    if not (request.components or declares_tensors):
        return image
    from warpcli.io.images.stacked import frames_as_channels

    return frames_as_channels(image)


def recognise_format(path: Path) -> Format:
    extension = suffix(path)
    named = BY_SUFFIX.get(extension)
    is_folder = os.path.isdir(path)  # noqa: PTH112 (Path's own method raises on a long name)
    if is_folder and (extension in STORE_SUFFIXES or is_store(path)):
        return BY_SUFFIX[".zarr"]
    with reading(path, named.name if named else "an image"):
        if is_folder:
            from warpcli.io.images.foreign import refuse_dicom_folder

            refuse_dicom_folder(path)
        header = header_path(path)
        refuse_pipe(header)
        with header.open("rb", buffering=0) as file:
            start = file.read(START_BYTES)
        if gzipped := start.startswith(GZIP_SIGNATURE):
            start = leading_bytes(header, START_BYTES)
    shown = next((format for format in FORMATS if format.starts(start) and (format.gzip or not gzipped)), None)
    if shown is None or (shown.name == "TIFF" and shown is not named):  # DICOM and raw photos may start as TIFF does
        from warpcli.io.images.foreign import refuse_foreign

        refuse_foreign(path, start)
    shown = shown or named
    if shown is None:
        names = ", ".join(format.name for format in FORMATS)
        raise WarpError(f"{path}: this is not an image in a format that warp reads ({names}).")
    return shown


def input_files(path: Path) -> tuple[Path, ...]:
    """Return the file of this name, and the others that are read with it. Only a detached header is opened for that."""
    if frames := sequence_files(path):
        return path, *(file for frame in frames for file in input_files(frame))
    if suffix(path) in PAIR_SUFFIXES:
        return path, stored_partner(path)
    format = BY_SUFFIX.get(suffix(path))
    if format and format.detached:
        with suppress(WarpError), quietly():  # whoever opens it says what is wrong
            return path, *open_image(path).storage.companions
    return (path,)
