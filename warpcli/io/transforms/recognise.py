"""Tell transform files apart by their content, and hand each to its reader."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from warpcli.errors import WarpError
from warpcli.io.files import folder_files, header_path, reading, suffix
from warpcli.io.images import input_files, open_image
from warpcli.io.images.formats import BY_SUFFIX, METAIMAGE_START, NRRD_START
from warpcli.io.images.raw import leading_bytes, refuse_pipe
from warpcli.io.sequences import Sequence
from warpcli.io.stores import STORE_SUFFIXES, is_store
from warpcli.io.transforms.unread import Opened, OpenRequest, Reader, Unread, read_whole, then
from warpcli.notes import quietly
from warpcli.records import replace
from warpcli.remedies import Remedy
from warpcli.transforms.content import TransformFile
from warpcli.transforms.spec import TransformSpec

KINDS_OF_FILE = (
    "camera calibrations and landmarks; "
    "NIfTI, NRRD and MetaImage fields; ITK .mat, .txt, .tfm and .h5; elastix, FreeSurfer and AFNI files; text "
    "matrices; .npy, .npz, .pt, Zarr; .flo, .flo5, .dsp5, PFM; KITTI PNG; EXR and TIFF maps"
)
_START_BYTES = 4096
_LINE = rb"(?:\xef\xbb\xbf|[^\x00]*[\r\n])?[ \t]*"  # the start of any line of a text
_TEXT = rb"[^\x00]*\Z|\xff\xfe|\xfe\xff"
_IMAGE_HEADER = NRRD_START + b"|" + METAIMAGE_START
_CALIBRATION_KEY = rb"\w{0,9}dist\w*|d\d?|image_width|intrinsics|camera_matrix|(camera\d?\.)?fx|k_\d\d"
_ELASTIX_ENTRY = rb"""(\([ \t]*)?(Transform[ \t=]+["']|(FixedImageDimension|TransformParameters)[ \t=])"""

_NAMED = r"[a-z]{2,}:.*|(shift|rotate|scale|crop|matrix|quad|view|polar)([= ].*)?"
# How a file starts, and the module and function that read it. The first match wins.
_BY_SIGNATURE = (
    (rb"PIEH", "flow", "read_flo"),
    (rb"P[Ff]\s+[\d#]", "flow", "read_pfm_field"),
    (rb"\x89PNG|\xff\xd8\xff|II[*+]\x00|MM\x00[*+]", "pictures", "read_picture_field"),
    (rb"v/1\x01", "pictures", "read_exr_field"),
    (rb"\x93NUMPY", "arrays", "read_npy"),
    (rb"PK\x03\x04|PK\x05\x06", "archives", "read_zip"),
    (rb"\x80.\x8a\x0a", "archives", "read_pt"),
    (rb"\x89HDF|MATLAB 7\.3", "hdf5", "read_hdf5"),
)
# The same for the others, whose patterns take a millisecond to compile.
_BY_CONTENT = (
    (rb"MATLAB \d|.{20}(\w*Transform\w*_\d_\d|fixed)\x00", "itk", "read_itk_mat"),
    (_IMAGE_HEADER, "itk_images", "read_image_field"),
    (rb"\x1f\x8b|\x00\x00[\x00-\x05]\x01|\x3f\x80\x00\x00", "freesurfer", "read_warp"),
    (_LINE + rb"(?i:nxforms)[ \t]*=", "freesurfer", "read_lta"),
    (_LINE + _ELASTIX_ENTRY, "elastix", "read_elastix"),
    (_LINE + rb"# 3d(volreg|Allineate) (matri|parameters)", "afni", "read_1d"),
    (rb"(?i)[^\x00]*(#\s*Insight Transform File|Transform\s*:\s*\w+_\d_\d)", "itk", "read_itk_text"),
    (rb"((?!\x00{3}).{3}\x00{5}).{5}\x00{3}((?!\x00{3}).{3}\x00{5}){2}", "calibration.colmap", "read_colmap_binary"),
    (
        rb"(?m)[^\x00]*(# Camera list|^\W{0,9}\d+[ \t,]+[A-Z_]{3,}[ \t,]+\d+[ \t,]+\d)",
        "calibration.colmap",
        "read_colmap_text",
    ),
    (
        rb'(\xef\xbb\xbf)?(\s*//[^\n]*\n)*\s*(%YAML|<\?xml|<opencv_storage|\{\s*["/])',
        "calibration.opencv",
        "read_opencv",
    ),
    (rb"(?im)[^\x00]*(^|\r)\W{0,9}(" + _CALIBRATION_KEY + rb"):", "calibration.opencv", "read_opencv"),
    (_LINE + rb"(?i:\[image\]\s+width\s)", "calibration.opencv", "read_opencv"),
    (rb"(?i)[^\x00]*\bto_x\b", "landmarks", "read_pairs"),
    (rb'(?i)[^\x00]*[,;\t][ "]*(true|false)[ "]*[,;\t]', "landmarks", "read_bigwarp"),
)
_REFUSALS = (
    (rb"\x80[\x02-\x05](?!\x8a\x0a)", "it is a Python pickle, which is never loaded. Save the array as .npy."),
    (rb"mrtrix image", "it is in MRtrix's own format. Convert it to NIfTI with mrconvert."),
    (rb"\s*type\s*=\s*\w+-attribute", "it is AFNI's .HEAD. Convert it to NIfTI with 3dAFNItoNIFTI."),
    (
        rb"\S+\r?\n([0-9.]+\r?\n){3} *[-0-9]\S* ",
        "it is FreeSurfer's register.dat. Convert it with lta_convert --inreg.",
    ),
)


def open_lazily(spec: TransformSpec, *, header_form: str | None = None) -> Opened:
    """Open a transform, for any number of `bind` calls. What is costly to read is left `Unread`."""
    request = OpenRequest(header_form)
    opened = spec.reader(spec, request) if spec.reader else _naming_faults(spec, partial(_open, spec, request))
    return then(opened, partial(_as_specified, spec, header_form))


def open_transform(spec: TransformSpec, *, header_form: str | None = None) -> TransformFile:
    return read_whole(open_lazily(spec, header_form=header_form))


def _naming_faults(spec: TransformSpec, read: Callable[[], Opened]) -> Opened:
    with reading(spec.path, "a transform"):
        opened = read()
    if isinstance(opened, Unread):
        return replace(opened, read=partial(_naming_faults, spec, opened.read))
    return opened


def _as_specified(spec: TransformSpec, header_form: str | None, file: TransformFile) -> TransformFile:
    """Return the frame that `frame=` picks, with the images that `src=` and `ref=` name."""
    if spec.frame is not None and (frames := file.each_frame()):
        if spec.frame >= len(frames):
            raise WarpError(f"{spec.name}: it has no frame {spec.frame}. Its frames are 0 to {len(frames) - 1}.")
        file = replace(frames[spec.frame], used_modifiers=(*file.used_modifiers, "frame"), held_bytes=file.held_bytes)
    named = [path for path in (spec.src, spec.ref) if path]
    images = {path: open_image(path, header_form=header_form, ndim=file.ndim).space for path in named}
    return replace(file, images=images)


def transform_files(spec: TransformSpec) -> list[Path]:
    """Return all that `open_transform` reads, and so no output may replace."""
    named = [path for path in (*spec.files, spec.src, spec.ref) if path]
    listed = []
    if spec.is_file:
        named.insert(0, spec.path)
        if os.path.isdir(spec.path) and not is_store(spec.path):  # noqa: PTH112 (Path raises on a long name)
            listed = folder_files(spec.path)
    paths = [file for path in named for file in input_files(path)] + listed
    return [file for path in paths for file in with_companions(path)]


def with_companions(path: Path) -> list[Path]:
    with suppress(WarpError, OSError), quietly():  # whoever opens it says what is wrong
        start = _start(path) if path.is_file() else b""
        if _reader_among(_BY_SIGNATURE, start):
            return [path]
        if re.match(_IMAGE_HEADER, start, re.DOTALL):
            return [path, *open_image(path).storage.companions]
        if re.match(_LINE + _ELASTIX_ENTRY, start, re.DOTALL):
            from warpcli.io.transforms.readers.elastix import stage_paths

            return stage_paths(path)
    return [path]


def _start(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(_START_BYTES)


def _reader_among(rows: tuple[tuple[bytes, str, str], ...], start: bytes) -> tuple[str, str] | None:
    return next(((module, reader) for pattern, module, reader in rows if re.match(pattern, start, re.DOTALL)), None)


def _read(module: str, function: str, spec: TransformSpec, request: OpenRequest) -> Opened:
    reader: Reader = getattr(import_module(f"{__package__}.readers.{module}"), function)
    return reader(spec, request)


def _open(spec: TransformSpec, request: OpenRequest) -> Opened:
    if sequence := Sequence.named(spec.path):
        from warpcli.io.transforms.numbered import numbered

        open_frame = partial(_open_frame, spec, request)
        first = replace(spec, name=sequence.path(sequence.span()[0]))
        opened = _naming_faults(first, partial(_open, first, request))
        return then(opened, lambda file: numbered(sequence, file, open_frame))
    if not os.path.lexists(spec.path) and re.fullmatch(_NAMED, spec.path.name, re.IGNORECASE):
        return _read("named", "read_named", spec, request)
    return _open_folder(spec, request) if spec.path.is_dir() else _open_file(spec, request)


def _open_frame(spec: TransformSpec, request: OpenRequest, path: Path) -> TransformFile:
    with reading(path, "a transform"):
        return read_whole(_open(replace(spec, name=path), request))


def _open_file(spec: TransformSpec, request: OpenRequest) -> Opened:
    if _is_nifti(spec.path):
        return _read("nifti", "read_nifti_field", spec, request)
    refuse_pipe(spec.path)
    if str(spec.path) == "identity" and not spec.path.exists():  # antsApplyTransforms knows this name
        reslice = Remedy("reference", "reslice, with no transform")
        raise WarpError("identity: there is no such file.", remedies=[reslice])
    start = _start(spec.path)
    if (spec.shifts or spec.matrices) and re.match(_TEXT, start):
        return _read("frame_table", "read_frame_table", spec, request)
    if reader := _reader_among(_BY_SIGNATURE, start):
        return _read(*reader, spec, request)
    for pattern, reason in _REFUSALS:
        if re.match(pattern, start):
            raise WarpError(f"{spec.path}: {reason}")
    if reader := _reader_among(_BY_CONTENT, start):
        return _read(*reader, spec, request)
    if re.match(_TEXT, start):
        return _read(*_text_reader(spec, start), spec, request)
    from warpcli.io.images.foreign import refuse_foreign

    refuse_foreign(spec.path, start)
    raise WarpError(f"{spec.path}: it is damaged, or not a transform. These are read: {KINDS_OF_FILE}.")


def _is_nifti(path: Path) -> bool:
    """Return whether the content, gzipped or not, is NIfTI. A file that cannot be read is not."""
    try:
        with reading(path, "NIfTI"):
            return BY_SUFFIX[".nii"].starts(leading_bytes(header_path(path), 4))
    except WarpError:
        return False


def _text_reader(spec: TransformSpec, start: bytes) -> tuple[str, str]:
    """Return the reader of a text whose start does not show what it is."""
    if spec.tps:  # landmarks that lack their header
        return "landmarks", "read_pairs"
    if suffix(spec.path) == ".1d" or spec.convention == "afni":
        return "afni", "read_1d"
    if suffix(spec.path) in (".yml", ".yaml") and len(start) == _START_BYTES:  # its camera may come later
        return "calibration.opencv", "read_opencv"
    return "matrix_text", "read_matrix_text"


def _open_folder(spec: TransformSpec, request: OpenRequest) -> Opened:
    """Read a Zarr store, or one matrix for each frame, as `mcflirt -mats` writes them."""
    if is_store(spec.path) or suffix(spec.path) in STORE_SUFFIXES:
        return _read("zarr", "read_zarr_field", spec, request)
    from warpcli.transforms.matrix_list import Matrices

    files: list[Matrices] = []
    for path in folder_files(spec.path):
        file = _open_file(TransformSpec(path, transpose=spec.transpose), request)
        file = read_whole(file) if isinstance(file, Unread) and file.loading_bytes < _START_BYTES else file
        if not isinstance(file, Matrices) or len(file.matrices) != 1:
            raise WarpError(f"{path}: each file in a folder of transforms must hold one matrix, and this does not.")
        files.append(file)
        if (file.convention, file.ndim) != (files[0].convention, files[0].ndim):
            raise WarpError(
                f"{path}: it is another kind of matrix than {Path(files[0].name).name}, in the same folder."
            )
    if not files:
        raise WarpError(f"{spec.path}: the folder holds no files. It needs one matrix for each frame.")
    return replace(
        files[0],
        name=spec.path,
        format="folder of matrices",
        evidence=f"{len(files)} files, each {files[0].evidence}",
        default="fsl" if "fsl" in files[0].candidates else None,
        matrices=np.concatenate([file.matrices for file in files]),
        composable=False,
        from_folder=True,
    )
