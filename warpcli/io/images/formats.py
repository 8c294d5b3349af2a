"""The table of image formats: how each begins, what it is named, and what it can hold."""

import re
from collections.abc import Collection
from importlib import import_module
from math import prod
from types import ModuleType

import numpy as np

from warpcli.caching import cached_property
from warpcli.geometry.grid import size_text
from warpcli.io.files import PAIR_SUFFIXES
from warpcli.io.images.image import ChannelMeaning, Image
from warpcli.io.images.picture import CMYK, PREMULTIPLIED, STRAIGHT, in_greys, picture_metadata
from warpcli.io.images.raw import SLAB_BYTES
from warpcli.options.choices import MAX_SIDE, VIDEO_SUFFIXES
from warpcli.records import record, replace
from warpcli.remedies import Remedy
from warpcli.space import World

MAX_PNG_SIDE = 1_000_000  # libpng reads no more
START_BYTES = 132  # that show a file's format. DICOM's signature ends here.
NRRD_START = rb"(\xef\xbb\xbf)?NRRD000\d"
METAIMAGE_START = rb"(\xef\xbb\xbf)?\s*(ObjectType|NDims)\s*[=:]"
TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".ome.tif", ".ome.tiff", ".ome.btf")
_NUMBERS = ("bool", "float16", "float32", "float64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))
_ANY_COLOUR = (CMYK, PREMULTIPLIED, STRAIGHT)
_NO_SIGNATURE = rb"(?!)"  # the format is known by its extension
_ANY_COUNT = range(1, 2**15)


@record(eq=True)
class Format:
    name: str
    module_name: str
    suffixes: tuple[str, ...]
    signature: bytes  # a regular expression
    dtypes: Collection[str] = ("uint8",)
    channels: Collection[int] = (1, 3)
    colours: Collection[str] = ()  # what the last channel may be, besides one more value
    dimensions: Collection[int] = (2,)
    series_axes: int = 0
    animated: bool = False  # it takes a series only if that came as an animation
    series_channels: bool = True  # whether a series may have several channels
    max_side: int = MAX_SIDE
    indices: bool = True  # whether a palette image is stored as its indices, and not as its colours
    gzip: bool = False
    in_place: Collection[str] = ()  # the suffixes that take tiles in any order
    sliced: bool = False  # its writer takes a volume a few slices at a time, and one frame at a time
    streams: bool = False  # it is a video: its writer takes any number of frames, in order, one at a time
    mask_value: int = 255  # 1 where a mask is multiplied with data, and not looked at
    layers: bool = False  # its reader heeds `ReadRequest.layer`
    mixed_types: bool = False  # its channels may differ in type
    interleaves: bool = False  # it holds a vector's components as channels, where NIfTI has them as frames
    places: bool = False  # it holds the size of a pixel in space
    lossy: bool = False  # its writer heeds `Image.quality`
    encoding_copies: float = 4  # of what its writer is given at a time, that it holds at once
    encoding_pixel_bytes: int = 0  # that its codec takes besides, for each pixel of one frame
    detached: str | None = None  # the suffix of a header whose values lie in another file

    @cached_property
    def module(self) -> ModuleType:
        return import_module(f"warpcli.io.images.{self.module_name}")

    @property
    def summary(self) -> str:
        """What it holds, for the help."""
        dimensions = ", ".join(f"{count}D" for count in self.dimensions)
        frames = " and series" if self.series_axes else ""
        types = "any type" if "float64" in self.dtypes else ", ".join(self.dtypes)
        traits = {"lossy": self.lossy, "keeps the pixel size": self.places, "written by tiles": bool(self.in_place)}
        return "; ".join([dimensions + frames, types, *(trait for trait, holds in traits.items() if holds)])

    def starts(self, start: bytes) -> bool:
        return bool(re.match(self.signature, start, re.DOTALL))

    def encoding_bytes(self, image: Image) -> int:
        """Return what its writer holds at once: some slices of a volume, or whole pictures, several times over."""
        if not (self.sliced or self.streams):
            codec = self.encoding_pixel_bytes * prod(image.grid.size)
            return int(self.encoding_copies * image.frame_bytes * image.frame_count) + codec
        if image.grid.ndim == 3 and (image.channels == 1 or self.series_channels):
            return int(self.encoding_copies * max(SLAB_BYTES, image.frame_bytes // image.grid.shape[0]))
        return int(self.encoding_copies * image.frame_bytes)

    def fitted(self, image: Image) -> Image:
        """Return the image as its writer takes it. A format for data takes values as they are."""
        if self.sliced:
            return image
        image = image.metadata.shown_plainly(image)
        if image.dtype == bool and "bool" not in self.dtypes and "uint8" in self.dtypes:  # true is white
            return in_greys(image)
        return image

    def remedies(self, image: Image) -> list[Remedy]:
        """Return the settings that may remove the `obstacle`."""
        if image.channels not in self.channels and image.storage.format == "EXR":
            return [Remedy("layer", "choose some of its channels")]
        # A scan's result is float even where the scan holds bytes. Other values would be clipped, or all black.
        if image.world is World.RAS and not self.obstacle(replace(image, dtype=np.dtype(np.uint8))):
            return [Remedy("dtype", "round them if they run from 0 to 255; they are never rescaled", "uint8")]
        return []

    def obstacle(self, image: Image) -> str | None:
        """Return what this format cannot hold of `image`, if anything."""
        image = self.fitted(image)
        size = image.grid.size
        channels = image.channels
        colour = STRAIGHT if image.alpha else picture_metadata(image).colour
        if image.palette is not None and not self.indices:
            channels = image.palette.shape[1]
            colour = STRAIGHT if channels == 4 else None
        if len(size) not in self.dimensions and size[2:] != (1,):
            return f"{len(size)}D data ({size_text(size)})"
        animation = self.animated and picture_metadata(image).durations and image.dtype == "uint8"
        if image.frame_count > 1 and len(image.series_shape) > self.series_axes and not animation:
            return f"a series of {size_text(image.series_shape)} frames"
        keeps_own_types = self.mixed_types and image.metadata.has_channel_types(image.dtype)
        if image.dtype.name not in self.dtypes and not keeps_own_types:
            return f"{image.dtype.name} values"
        if colour and colour not in self.colours:
            return colour
        if channels not in self.channels and colour != CMYK:
            return f"{channels} channels"
        if channels > 1 and image.frame_count > 1 and not (self.series_channels or is_one_nifti_value(image)):
            return f"a series with {channels} channels"
        if max(size) > self.max_side:
            return f"{size_text(size)} pixels: its limit is {self.max_side} a side"
        return None


def is_one_nifti_value(image: Image) -> bool:
    """Return whether a pixel's channels make up one of NIfTI's RGB, RGBA or complex values."""
    if image.dtype == "uint8" and not image.channel_meaning.directed:
        return image.channels in (3, 4)
    return image.channel_meaning is ChannelMeaning.COMPLEX and image.dtype.name in ("float32", "float64")


# fmt: off
FORMATS = (
    Format("PNG", "png.image", (".png",), rb"\x89PNG\r\n\x1a\n",
           dtypes=("bool", "uint8", "uint16"), channels=(1, 2, 3, 4), colours=(STRAIGHT,), animated=True,
           max_side=MAX_PNG_SIDE),
    Format("TIFF", "tiff.pages", TIFF_SUFFIXES, rb"II[*+]\0|MM\0[*+]",
           dtypes=_NUMBERS, channels=_ANY_COUNT, colours=_ANY_COLOUR, dimensions=(2, 3), series_axes=8,
           sliced=True, places=True, layers=True),
    Format("NIfTI", "nifti.image", (".nii.gz", ".nii", *PAIR_SUFFIXES),
           rb"(\x5c\x01|\x1c\x02)\0\0|\0\0(\x01\x5c|\x02\x1c)",
           dtypes=_NUMBERS, channels=_ANY_COUNT, colours=(STRAIGHT,), dimensions=(2, 3), series_axes=4,
           series_channels=False, gzip=True, in_place=(".nii",), sliced=True, places=True, mask_value=1),
    Format("NumPy", "npy", (".npy",), rb"\x93NUMPY",
           dtypes=_NUMBERS, channels=range(1, MAX_SIDE + 1), colours=_ANY_COLOUR, dimensions=(1, 2, 3), series_axes=64,
           in_place=(".npy",), sliced=True, mask_value=1),
    Format("Zarr", "zarr.image", (".zarr", ".ome.zarr"), _NO_SIGNATURE,
           dtypes=_NUMBERS, channels=range(1, MAX_SIDE + 1), colours=_ANY_COLOUR, dimensions=(1, 2, 3), series_axes=64,
           in_place=(".zarr", ".ome.zarr"), sliced=True, places=True, mask_value=1, layers=True),
    Format("MGH", "mgh", (".mgz", ".mgh"), rb"\0\0[\0-\x0f]\x01\0",
           dtypes=("bool", "uint8", "int8", "uint16", "int16", "int32", "float16", "float32"), channels=(1,),
           dimensions=(2, 3), series_axes=1, gzip=True, sliced=True, places=True, mask_value=1),
    Format("NRRD", "nrrd", (".nrrd", ".seg.nrrd", ".seq.nrrd", ".nhdr"), NRRD_START,
           dtypes=_NUMBERS, channels=_ANY_COUNT, colours=(STRAIGHT,), dimensions=(2, 3), series_axes=8,
           sliced=True, places=True, mask_value=1, detached=".nhdr", interleaves=True),
    Format("MetaImage", "metaimage", (".mha", ".mhd"), METAIMAGE_START,
           dtypes=_NUMBERS, channels=_ANY_COUNT, colours=(STRAIGHT,), dimensions=(2, 3), series_axes=4,
           in_place=(".mha",), sliced=True, places=True, mask_value=1, detached=".mhd", interleaves=True),
    Format("JPEG", "pillow", (".jpg", ".jpeg", ".jpe", ".jfif"), rb"\xff\xd8\xff",
           colours=(CMYK,), max_side=65500, indices=False, lossy=True),
    Format("WebP", "pillow", (".webp",), rb"RIFF....WEBP",
           channels=(1, 2, 3, 4), colours=(STRAIGHT,), series_axes=1, max_side=16383, indices=False, lossy=True,
           encoding_pixel_bytes=40),
    Format("GIF", "pillow", (".gif",), rb"GIF8[79]a",
           channels=(1, 2, 3, 4), colours=(STRAIGHT,), series_axes=1, max_side=65535, encoding_pixel_bytes=44),
    Format("BMP", "pillow", (".bmp",), rb"BM", max_side=32767),
    Format("Netpbm", "netpbm", (".ppm", ".pgm", ".pnm"), rb"P[2356]\s", dtypes=("uint8", "uint16"), indices=False),
    Format("PBM", "netpbm", (".pbm",), rb"P[14]\s", dtypes=("bool", "uint8"), channels=(1,), indices=False),
    Format("PFM", "netpbm", (".pfm",), rb"P[Ff]\s", dtypes=("float16", "float32")),
    Format("EXR", "exr.image", (".exr",), rb"v/1\x01",
           dtypes=("float16", "float32", "uint32"), channels=_ANY_COUNT, colours=(PREMULTIPLIED,), layers=True,
           mixed_types=True),
    Format("JPEG 2000", "other_pictures", (".jp2", ".j2k", ".j2c"), rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
           dtypes=("uint8", "uint16", "int16"), channels=(1, 2, 3, 4), colours=(STRAIGHT,), indices=False,
           encoding_copies=20),
    Format("AVIF", "other_pictures", (".avif",), rb"....ftypavi[fs]",
           dtypes=("uint8", "uint16"), channels=(1, 3, 4), colours=(STRAIGHT,), max_side=16384, indices=False,
           lossy=True, encoding_pixel_bytes=80),
    Format("QOI", "other_pictures", (".qoi",), rb"qoif",
           channels=(1, 3, 4), colours=(STRAIGHT,), indices=False, encoding_pixel_bytes=40),
    Format("TGA", "other_pictures", (".tga",), _NO_SIGNATURE,
           channels=(1, 2, 3, 4), colours=(STRAIGHT,), max_side=65535, indices=False),
    Format("SGI", "other_pictures", (".sgi",), rb"\x01\xda[\0\x01][\x01\x02]",
           channels=(1, 3, 4), colours=(STRAIGHT,), max_side=65535, indices=False, encoding_copies=5),
    Format("PCX", "other_pictures", (".pcx",), rb"\x0a[\0\x02\x03\x05]\x01", max_side=65534, indices=False),
    Format("DDS", "other_pictures", (".dds",), rb"DDS \x7c", channels=(1, 2, 3, 4), colours=(STRAIGHT,), indices=False),
    Format("video", "video", VIDEO_SUFFIXES,
           rb"....ftyp(?!hei|hev|mif1|msf1|avi[fs]|crx)|\x1aE\xdf\xa3|RIFF....AVI |YUV4MPEG2",
           dtypes=("uint8", "uint16"), channels=(1, 3, 4), colours=(STRAIGHT,), series_axes=1, max_side=16384,
           indices=False, lossy=True, streams=True, encoding_copies=40),
)
# fmt: on
BY_SUFFIX = {name: format for format in FORMATS for name in format.suffixes}
IMAGE_SUFFIXES = tuple(name for name in BY_SUFFIX if not name.startswith(".img"))  # a pair is listed by its header
