"""Fields stored as pictures: KITTI's 16-bit PNGs, ST maps in EXR, and maps in TIFF pictures and stacks."""

from collections.abc import Sequence
from functools import partial
from math import prod

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.images import open_image
from warpcli.io.images.image import Image
from warpcli.io.images.picture import picture_metadata
from warpcli.io.transforms.readers.arrays import MOST_LISTED, keyed
from warpcli.io.transforms.readers.flow import disparity_file
from warpcli.io.transforms.unread import Opened, OpenRequest, Unread, then
from warpcli.notes import note, quietly
from warpcli.options.conventions import CONVENTIONS
from warpcli.records import replace
from warpcli.transforms.dense_field import PICTURE_FIELD_CONVENTIONS, DenseField, field_conventions
from warpcli.transforms.spec import TransformSpec

KITTI_ZERO = 32768
KITTI_FLOW_STEPS = 64  # to a pixel
KITTI_DISPARITY_STEPS = 256
_CONVERTED_BYTES = 12  # for each pixel of 16 bits: two floats, and their masks


def read_picture_field(spec: TransformSpec, request: OpenRequest) -> Opened:
    image = open_image(spec.path)
    if image.grid.ndim != 2 or image.frame_count != 1:
        image = open_image(spec.path, ndim=3)
    return _picture_field(spec, image)


def read_exr_field(spec: TransformSpec, request: OpenRequest) -> Opened:
    image = open_image(spec.path, layer=spec.key)
    if not spec.key and (key := _unnamed_key(spec, picture_metadata(image).channel_names)):
        with quietly():
            image = open_image(spec.path, layer=key)
    return then(_picture_field(spec, image), keyed)


def _unnamed_key(spec: TransformSpec, channels: Sequence[str]) -> str | None:
    """The layer or channels to read when the user names none. None stands for the first two channels."""
    layers = sorted({name.rpartition(".")[0] for name in channels} - {""})
    listed = ", ".join(layers[:MOST_LISTED])
    if {"R", "G"} <= set(channels):
        if layers:
            note(f"{spec.path}: using its R and G. Add ,key=LAYER for one of its layers: {listed}.")
        return None
    if {"X", "Y"} <= set(channels):  # as an image, its Y would come first, for luminance
        return "X+Y"
    if len(layers) > 1:
        raise WarpError(f"{spec.path}: it holds several layers. Choose one of {listed} with FILE,key=LAYER.")
    return layers[0] if layers else None


def _picture_field(spec: TransformSpec, image: Image) -> Unread:
    if image.dtype.itemsize == 1:
        raise WarpError(
            f"{spec.path}: an 8-bit picture is not a field: colour-coded flow has lost its scale, and KITTI's files "
            "have 16 bits. Give the .flo, .npy or 16-bit PNG that it was made from."
        )
    if image.grid.ndim != 2 or image.frame_count != 1:
        return _stack_field(spec, image)
    converted = _CONVERTED_BYTES * prod(image.grid.size) if image.dtype == np.uint16 else image.frame_bytes
    cost = max(image.loading_bytes, image.frame_bytes + converted)
    return Unread(cost, partial(_decoded_picture, spec, image), image.grid.shape)


def _decoded_picture(spec: TransformSpec, image: Image) -> DenseField:
    pixels = np.asarray(next(image.frames())[:, :])
    if image.dtype == np.uint16:
        return _from_16_bits(spec, image.storage.format, pixels)
    noun = "channel" if image.channels == 1 else "channels"
    evidence = f"a picture with {image.channels} {image.dtype} {noun}"
    if image.channels == 1:
        return replace(disparity_file(spec.path, image.storage.format, evidence, pixels[..., 0]), convention=None)
    default = "stmap" if "EXR" in image.storage.format else None
    return DenseField(
        spec.path,
        image.storage.format,
        evidence,
        None,
        PICTURE_FIELD_CONVENTIONS,
        2,
        default=default,
        values=pixels[..., :2],
    )


def _stack_field(spec: TransformSpec, image: Image) -> Unread:
    if (image.grid.ndim, image.channels, image.frame_count, image.dtype.kind) != (3, 3, 1, "f"):
        raise WarpError(
            f"{spec.path}: a 3D field in a stack has three channels of floats (x, y and z) and one time point, but "
            f"this has {image.channels} of {image.dtype} and {image.frame_count}. In Fiji, use Stack to Hyperstack."
        )
    cost = max(image.loading_bytes, 2 * image.frame_bytes)
    return Unread(cost, partial(_decoded_stack, spec, image), image.grid.shape)


def _decoded_stack(spec: TransformSpec, image: Image) -> DenseField:
    values = np.asarray(next(image.frames())[...])
    if image.space.physical_scale and set(image.space.physical_scale.scale) != {1}:
        note(f"{spec.path}: its vectors are taken to count voxels, not {image.unit}s.")
    candidates = tuple(name for name in field_conventions(3) if CONVENTIONS[name].in_pixels)
    return DenseField(
        spec.path, image.storage.format, "a stack with 3 channels of floats", None, candidates, 3, values=values
    )


def _from_16_bits(spec: TransformSpec, format: str, pixels: np.ndarray) -> DenseField:
    path = spec.path
    channels = pixels.shape[-1]
    if channels == 1:
        plane = np.where(pixels[..., 0], pixels[..., 0] / np.float32(KITTI_DISPARITY_STEPS), np.float32(np.nan))
        file = disparity_file(path, f"KITTI disparity {format}", "16-bit grey", plane)
        return replace(file, candidates=("disparity", "kitti"))
    if channels == 2:
        raise WarpError(f"{path}: it has two 16-bit channels. KITTI flow and ST maps have three, and disparity one.")
    valid = pixels[..., 2]
    # The two readings scale the numbers differently, so a modifier is used here and not when binding.
    if spec.convention == "kitti" or (spec.convention != "stmap" and valid.max() == 1):
        flow = pixels[..., :2] - np.float32(KITTI_ZERO)
        flow /= KITTI_FLOW_STEPS
        np.copyto(flow, np.nan, where=valid[..., None] == 0)
        evidence = "16-bit RGB whose blue marks the known pixels"
        return DenseField(path, f"KITTI flow {format}", evidence, "kitti", ("kitti", "flow"), 2, values=flow)
    if pixels[..., 0].max() == 1:
        raise WarpError(f"{path}: its red channel, not its blue, looks like KITTI's mask. Save it as RGB, not BGR.")
    blue = "is not KITTI's 0 and 1; FILE,kitti reads it as that all the same" if valid.any() else "is 0 everywhere"
    evidence = f"16-bit RGB whose blue {blue}"
    return DenseField(path, format, evidence, None, ("stmap",), 2, values=pixels[..., :2] / np.float32(65535))
