"""Checks that a result fits the format that its name chooses, and writes it."""

import os
import re
from functools import partial
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.files import (
    PAIR_SUFFIXES,
    Outputs,
    check_outputs,
    partner,
    suffix,
)
from warpcli.io.images.formats import BY_SUFFIX, FORMATS, Format
from warpcli.io.images.image import Image, listing
from warpcli.io.images.load import input_files
from warpcli.io.images.numbering import one_frame, output_numbers, output_sequence
from warpcli.notes import note
from warpcli.records import replace
from warpcli.remedies import Remedy

_DETACHED = tuple(format.detached for format in FORMATS if format.detached)
# Where a header names its data file, ITK takes these for a pattern, a drive, a list or the end of the line.
_DATA_FILE_SYNTAX = r"[%:\\\x00-\x1f]|^(?=[\s=~]|(SKIP)?LIST)"


def check_writable(image: Image, path: Path) -> None:
    """Refuse, from the image's description alone, a file name whose format cannot hold it. Note what it drops."""
    if layers := image.metadata.rival_layers:
        raise WarpError(
            f"{image.name}: it holds images that differ in grid or type: {listing(layers)}.",
            remedies=[Remedy("layer", "choose one")],
        )
    if layers := image.metadata.label_layers:  # a warp's plan takes them out, and writes them by themselves
        message = f"{image.name}: this command would leave out its label images: {listing(layers)}."
        raise WarpError(message, remedies=[Remedy("layer", "take the image alone", "image")])
    _refuse_unfit(image, path)
    format = format_named(path)
    for loss in image.metadata.lost_in(format.name, image):
        note(f"{image.name}: {loss}")
    space = image.world_space
    if space.physical_scale and space.unit and not format.places:
        note(f"{space.name}: {format.name} does not keep its pixel size in {space.unit}s. TIFF does.")


def _refuse_unfit(image: Image, path: Path) -> None:
    names = [path]
    described = image
    if sequence := output_sequence(image, path):
        names = [sequence.path(number) for number in output_numbers(image)]
        described = one_frame(image)
    _check_format(described, path)
    files = [file for name in names for file in output_files(name)]
    if image.name != path and (len(files) > 1 or image.storage.companions):
        check_outputs(files, [name for name in (image.name, *image.storage.companions) if isinstance(name, Path)])


def _check_format(image: Image, path: Path) -> None:
    format = BY_SUFFIX.get(suffix(path))
    obstacle = format.obstacle(image) if format else None
    if format is None or obstacle:
        problem = f"{format.name} cannot hold {obstacle}" if format else "its extension names no image format"
        fitting = [other.suffixes[0] for other in FORMATS if not other.obstacle(image)]
        fits_apart = image.numbers and format and not format.obstacle(one_frame(image))
        remedy = f" For a file a frame, write NAME.%04d{suffix(path)}." if fits_apart else ""
        message = f"{path}: {problem}. This result fits in: {', '.join(fitting)}.{remedy}"
        raise WarpError(message, remedies=format.remedies(image) if format else ())


def output_files(path: Path) -> tuple[Path, ...]:
    """Return the file of this name and, if that is half of a pair, the other half."""
    if suffix(path) in PAIR_SUFFIXES:
        return path, partner(path)
    return (path, _data_file(path)) if suffix(path) in _DETACHED else (path,)


def _data_file(header: Path) -> Path:
    """Return the file for a detached header's values: NAME.raw, or NAME.EXT.raw if that is another's."""
    name = re.sub(_DATA_FILE_SYNTAX, "_", header.name)
    choices = header.with_name(name).with_suffix(".raw"), header.with_name(f"{name}.raw")
    rivals = [header.with_suffix(other) for other in _DETACHED if other != suffix(header)]
    for data in choices:
        if not os.path.lexists(data):
            return data
        if data in input_files(header) and not any(data in input_files(rival) for rival in rivals):
            return data
    raise WarpError(f"{header}: its values would replace {data}, which is not its own. Choose another name.")


def format_named(path: Path) -> Format:
    """Return the format that an output's extension chooses, once `check_writable` has passed it."""
    return BY_SUFFIX[suffix(path)]


def write_image(image: Image, path: Path, outputs: Outputs) -> None:
    """Write in the format that the extension names, pulling one frame at a time."""
    _refuse_unfit(image, path)
    if sequence := output_sequence(image, path):
        from warpcli.io.images.sequence import write_sequence

        with outputs.sharing_a_lock(path):
            write_sequence(image, sequence, partial(write_file, outputs=outputs))
    else:
        write_file(image, path, outputs)


def is_video_name(path: Path) -> bool:
    format = BY_SUFFIX.get(suffix(path))
    return format is not None and format.streams


def is_written_in_order(image: Image, path: Path) -> bool:
    """Return whether the output is a video or a sequence, which take one whole frame after another."""
    return format_named(path).streams or output_sequence(image, path) is not None


def write_file(image: Image, path: Path, outputs: Outputs) -> None:
    """Write one file, in a format that is known to hold the image."""
    if image.palette is not None and (image.dtype != "uint8" or image.channels != 1):
        image = replace(image, palette=None)
    format = format_named(path)
    image = format.fitted(image)
    if suffix(path) == format.detached:
        _, data_path = output_files(path)
        with outputs.writing(path) as header, outputs.writing(data_path) as data:
            format.module.write_pair(image, header, data, data_path.name)
        return
    for name in output_files(path):
        with outputs.writing(name) as temporary:
            format.module.write(image, temporary)
