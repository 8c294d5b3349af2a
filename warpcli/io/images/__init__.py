"""Pictures and volumes. `formats` says what each format looks like and can hold; its module is imported on first use.

A format's module has `read(path, request) -> Image` and `write(image, path)`.
"""

from dataclasses import replace
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.files import Outputs, check_outputs, partner, reading, suffix
from warpcli.io.images.formats import FORMATS, Format
from warpcli.io.images.image import Image, ReadRequest
from warpcli.io.images.raw import is_gzipped, leading_bytes
from warpcli.io.stores import STORE_SUFFIXES, is_store
from warpcli.options.choices import one_of

_BY_SUFFIX = {name: format for format in FORMATS for name in format.suffixes}
_PAIR = (".hdr", ".img")
IMAGE_SUFFIXES = tuple(name for name in _BY_SUFFIX if name != ".img")  # a pair is listed once, by its header


def open_image(path: Path, *, header_form: str = "sform", keep_palette: bool = False, ndim: int | None = None) -> Image:
    """Open a picture, a volume or a series by its content. `ReadRequest` explains the options."""
    request = ReadRequest(one_of("header form", header_form, ("sform", "qform")), keep_palette, ndim)
    format = _recognise(path)
    with reading(path, format.name):
        return format.module.read(path, request)


def _recognise(path: Path) -> Format:
    if is_store(path) or (suffix(path) in STORE_SUFFIXES and path.is_dir()):
        return _BY_SUFFIX[".zarr"]
    named = _BY_SUFFIX.get(suffix(path))
    with reading(path, named.name if named else "an image"):
        start = leading_bytes(partner(path) if suffix(path) == ".img" else path, 16)
        gzipped = is_gzipped(path)
    shown = next((format for format in FORMATS if format.starts(start) and (format.gzip or not gzipped)), named)
    if shown is None:
        names = ", ".join(format.name for format in FORMATS)
        raise WarpError(f"{path}: this is not an image in a format that warp reads ({names}).")
    return shown


def check_writable(image: Image, path: Path) -> None:
    """Refuse, from the image's description alone, a file name whose format cannot hold it."""
    format = _BY_SUFFIX.get(suffix(path))
    problem = f"{format.name} cannot hold {format.obstacle(image)}" if format else "its extension names no image format"
    if format is None or format.obstacle(image):
        fitting = [other.suffixes[0] for other in FORMATS if not other.obstacle(image)]
        raise WarpError(f"{path}: {problem}. This result fits in: {', '.join(fitting)}.")
    if suffix(path) in _PAIR:
        sources = [source.path for source in (image, image.space) if source and source.path != path]
        check_outputs([partner(path)], sources)


def format_named(path: Path) -> Format:
    """The format that an output's extension chooses, once `check_writable` has passed it."""
    return _BY_SUFFIX[suffix(path)]


def write_image(image: Image, path: Path, outputs: Outputs) -> None:
    """Write in the format that the extension names, pulling one frame at a time."""
    check_writable(image, path)
    if image.palette is not None and (image.dtype != "uint8" or image.channels != 1):
        image = replace(image, palette=None)
    for name in (path, partner(path)) if suffix(path) in _PAIR else (path,):
        with outputs.writing(name) as temporary:
            format_named(path).module.write(image, temporary)
