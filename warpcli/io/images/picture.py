"""What picture formats share: colour profiles, orientation tags and palettes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import isfinite, prod
from pathlib import Path
from typing import Any, Self

import numpy as np

from warpcli.geometry.grid import Grid, Pixels
from warpcli.io.files import check_size, reading
from warpcli.io.images.image import NO_METADATA, Image, Metadata, Storage
from warpcli.notes import note
from warpcli.options.conventions import Tool
from warpcli.records import record, replace
from warpcli.space import Space, WorldChange

STRAIGHT = "straight alpha"
PREMULTIPLIED = "premultiplied alpha"
CMYK = "CMYK colour"
ORIENTATION_TAG = 274
MILLIMETRES_PER_INCH = 25.4
_BUFFER_BYTES = 1 << 21  # a codec's tables and buffers, whatever the size


@record(eq=True, kw_only=True)
class PictureMetadata(Metadata):
    """What passes from any picture format to any other. A format's own details go in a subclass."""

    icc_profile: bytes | None = None
    dpi: tuple[float, ...] | None = None  # along x and y
    colour: str | None = None  # PREMULTIPLIED or CMYK; straight alpha changes sampling, so it is `Image.alpha`
    durations: Sequence[float] = ()  # of an animation's frames, in milliseconds
    loop: int | None = 0
    colour_codes: tuple[int, ...] | None = None  # H.273's numbers for the primaries and the curve, if not sRGB's
    exif: bytes = b""  # as stored
    xmp: bytes = b""
    iptc: bytes = b""
    comment: bytes = b""
    orientation: int = 1  # EXIF's, which has been applied. ITK sees the pixels as they are stored

    def seen_by(self, tool: Tool, space: Space) -> WorldChange | None:
        return _seen_by_itk(space) if tool is Tool.ITK else None

    def stripped(self) -> Self:
        from warpcli.io.images.xmp import only_panorama

        return replace(self, exif=b"", xmp=only_panorama(self.xmp), iptc=b"", comment=b"")

    def reprojected(self) -> Self:
        if not self.xmp:
            return self
        from warpcli.io.images.xmp import without_panorama

        return replace(self, xmp=without_panorama(self.xmp))

    def once_saved(self, result: Image) -> Self:
        return replace(self, orientation=1, dpi=output_dpi(result))

    def shown_plainly(self, result: Image) -> Image:
        if self.colour != PREMULTIPLIED or result.dtype.name not in ("uint8", "uint16"):
            return result
        return replace(each_frame(result, _unmultiplied).placed(metadata=replace(self, colour=None)), alpha=True)

    def lost_in(self, format: str, result: Image) -> Iterator[str]:
        if self.colour_codes and not self.icc_profile and format not in ("PNG", "AVIF"):
            yield f"its colours are not sRGB's, and {format} has no tag that says so. PNG and AVIF have."


def each_frame(image: Image, change: Callable[[np.ndarray], np.ndarray]) -> Image:
    return replace(image, frames=lambda: (change(frame[...]) for frame in image.frames()))


def in_greys(image: Image) -> Image:
    """Return an image of bools as one of bytes, in which true is 255."""
    return replace(each_frame(image, lambda frame: frame * np.uint8(255)), dtype=np.dtype(np.uint8))


def _unmultiplied(frame: np.ndarray) -> np.ndarray:
    opaque = np.iinfo(frame.dtype).max
    straight = frame.copy()
    for row in straight.reshape(-1, *frame.shape[-2:]):
        row[:, :-1] = np.rint(row[:, :-1] * (opaque / row[:, -1:].clip(1))).clip(max=opaque)
    return straight


def colour_codes(primaries: int, curve: int) -> tuple[int, ...] | None:
    """Return the pair, unless it stands for sRGB or says nothing."""
    return None if primaries in (1, 2) and curve in (2, 13) else (primaries, curve)


def picture_metadata(image: Image | Space) -> PictureMetadata:
    return image.metadata_as(PictureMetadata) or PictureMetadata()


def result_xmp(image: Image) -> bytes:
    if not (packet := picture_metadata(image).xmp):
        return b""
    from warpcli.io.images.xmp import updated

    if not (packet := updated(packet, image.grid.size)):
        note(f"{image.name}: its XMP cannot be read, so the result has none.")
    return packet


def to_lent_pixels(image: Image) -> np.ndarray:
    """Return the matrix from a result's indices to those of the picture that lent its grid."""
    return np.linalg.solve(image.lent.grid.affine, image.grid.affine) if image.lent else image.grid.affine


def pixel_growth(image: Image) -> np.ndarray:
    """Return how many of its world space's pixels one of a result's is wide and high."""
    return np.linalg.norm(to_lent_pixels(image)[:-1, :2], axis=0)


def output_aspect(image: Image) -> float:
    """Return a result's pixel width over height. Square pixels stay square, and others keep the picture's shape."""
    aspect = image.world_space.pixel_aspect
    width, height = pixel_growth(image).tolist()
    return 1.0 if aspect == 1 else aspect * width / height


def output_dpi(image: Image) -> tuple[float, ...] | None:
    """Return the resolution of the picture that lent the grid, less where the pixels have grown, as after pooling."""
    dpi = picture_metadata(image.world_space).dpi
    if dpi is None:
        return None
    scaled = tuple(np.divide(dpi, pixel_growth(image)).tolist())
    return scaled if all(isfinite(value) and 0 < value < 1e8 for value in scaled) else None


def itk_spacing(dpi: tuple[float, ...] | None, ndim: int = 2) -> tuple[float, ...] | None:
    """Return the millimetres that ITK makes of a resolution. Slices lie 1 mm apart."""
    if dpi is None or not all(dpi):
        return None
    return (*(MILLIMETRES_PER_INCH / count for count in dpi), 1.0)[:ndim]


def turns(orientation: int) -> bool:
    """Return whether an EXIF or TIFF orientation swaps rows with columns."""
    return orientation in (5, 6, 7, 8)


def mirrors(orientation: int) -> tuple[bool, bool]:
    """Return whether it then reverses x, and whether it reverses y."""
    return orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Return a view of (..., H, W, C) pixels as the orientation tag says that they are to be seen."""
    if turns(orientation):
        pixels = pixels.swapaxes(-3, -2)
    across, down = (-1 if is_mirrored else 1 for is_mirrored in mirrors(orientation))
    return pixels[..., ::down, ::across, :]


def itk_world(image: Space) -> np.ndarray | None:
    """Return the matrix from a picture's indices to ITK's millimetres, unless the two are the same.

    ITK heeds a resolution, but not EXIF's orientation: it sees the pixels as they are stored.
    """
    orientation = picture_metadata(image).orientation
    if image.itk_spacing is None and orientation not in range(2, 9):
        return None
    ndim = image.grid.ndim
    matrix = np.eye(ndim + 1)
    for axis, mirrored in enumerate(mirrors(orientation)):
        if mirrored:
            matrix[axis, [axis, -1]] = -1, image.grid.size[axis] - 1
    if image.itk_spacing:
        matrix[:ndim] *= np.reshape(image.itk_spacing[:ndim], (ndim, 1))
    if turns(orientation):
        matrix[:2] = matrix[[1, 0]]
    return matrix


def picture(
    path: Path,
    format: str,
    shape: tuple[int, ...],
    dtype: Any,
    decode: Callable[[], Iterable[np.ndarray]],
    orientation: int = 1,
    *,
    codec_bytes: int = 0,
    metadata: Metadata = NO_METADATA,
    itk_spacing: tuple[float, ...] | None = None,
    **details: Any,
) -> Image:
    """Return the Image of a file whose frames `decode` gives as stored: of `shape` (H, W, C), and not yet upright.

    `codec_bytes` is the most that `decode` holds beside the frame that it gives.
    """
    height, width, channels = shape
    check_size(path, (width, height), channels * np.dtype(dtype).itemsize)

    def frames() -> Iterator[np.ndarray]:
        with reading(path, format):
            for frame in decode():
                yield np.ascontiguousarray(upright(frame.reshape(shape), orientation))

    grid = Grid.of_pixels((height, width) if turns(orientation) else (width, height))
    copies = 1 + (orientation != 1) + bool(details.get("series_shape"))  # as stored, upright, and the frame before
    cost = copies * prod(shape) * np.dtype(dtype).itemsize + codec_bytes + _BUFFER_BYTES
    return Image(
        Space(path, grid, itk_spacing=itk_spacing, metadata=metadata),
        np.dtype(dtype),
        channels,
        frames,
        storage=Storage(format=format, decoding_bytes=cost),
        **details,
    )


@record
class ReducibleFrames:
    """The frames of a picture whose codec can give it smaller. An image that is given other frames loses that."""

    reduced_by: Callable[[int], Image]  # the picture with a pixel for each block of that side, from its stored corner
    full: Image

    def __call__(self) -> Iterator[Pixels]:
        return self.full.frames()


def planes(image: Image) -> Iterator[np.ndarray]:
    """Return each frame of a picture or of a one-slice volume, as an (H, W, C) array."""
    return (frame[...].reshape(frame.shape[-3:]) for frame in image.frames())


def only_frame(image: Image) -> np.ndarray:
    (frame,) = planes(image)
    return frame


def padded(palette: np.ndarray, count: int = 256) -> np.ndarray:
    """Return the palette with at least `count` entries. A fill may index past its end, and then shows as black."""
    extra = np.zeros((max(0, count - len(palette)), palette.shape[1]), np.uint8)
    extra[:, 3:] = 255
    return np.concatenate([palette, extra])


def colours(frame: np.ndarray, palette: np.ndarray | None) -> np.ndarray:
    return frame if palette is None else padded(palette)[frame[..., 0]]


def _seen_by_itk(image: Space) -> WorldChange | None:
    matrix = itk_world(image)
    if matrix is None:
        return None
    reasons = []
    if image.itk_spacing:
        sizes = " x ".join(f"{step:.4g}" for step in image.itk_spacing[: image.grid.ndim])
        reasons.append(f"a resolution, by which ITK makes its pixels {sizes} mm")
    if picture_metadata(image).orientation > 1:
        reasons.append("an EXIF orientation, which ITK ignores")
    cure = "The transform is applied as ITK would. To count the pixels as you see them, add ,plain"
    return WorldChange(matrix, f"has {', and '.join(reasons)}. {cure}")
