"""Formats that warp does not read. A sound file in one of them is named, with the tool that converts it."""

import re
from pathlib import Path

from warpcli.errors import WarpError
from warpcli.io.images.formats import START_BYTES
from warpcli.io.images.raw import leading_bytes
from warpcli.records import record


@record(eq=True)
class Foreign:
    name: str
    suffixes: tuple[str, ...]
    signature: bytes | None  # a regular expression
    converter: str

    def refusal(self, path: Path) -> WarpError:
        return WarpError(f"{path}: this is {self.name}, which warp does not read. Convert it with {self.converter}.")


_BIO_FORMATS = "Bio-Formats' bfconvert, to .ome.tif"
_MAGICK = "ImageMagick, to PNG or TIFF"
_FFMPEG = "ffmpeg -i FILE -c copy clip.mkv"
_RAW_PHOTOS = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".pef")
DICOM = Foreign("DICOM", (".dcm", ".dicom", ".ima"), rb".{128}DICM", "dcm2niix, to NIfTI")
FOREIGN = (
    DICOM,
    Foreign("a FreeSurfer m3z morph", (".m3z", ".m3d"), None, "FreeSurfer's mri_warp_convert, with --outitk"),
    Foreign("an AFNI HEAD/BRIK dataset", (".head", ".brik", ".brik.gz"), None, "3dAFNItoNIFTI"),
    Foreign("MINC", (".mnc", ".mnc.gz"), None, "mnc2nii"),
    Foreign("an MRtrix image", (".mif", ".mif.gz", ".mih"), rb"mrtrix image", "mrconvert, to NIfTI"),
    Foreign("Philips PAR/REC", (".par",), None, "dcm2niix, to NIfTI"),
    Foreign("Zeiss CZI", (".czi",), rb"ZISRAWFILE", _BIO_FORMATS),
    Foreign("Nikon ND2", (".nd2",), None, _BIO_FORMATS),
    Foreign("Leica LIF", (".lif",), None, _BIO_FORMATS),
    Foreign("an ENVI raster", (), rb"ENVI\s", "gdal_translate, to GeoTIFF"),
    Foreign("Interfile", (), rb"!INTERFILE", "XMedCon, to NIfTI"),
    Foreign("a camera's raw photo", _RAW_PHOTOS, None, "darktable or dcraw, to TIFF"),
    Foreign("HEIF", (".heic", ".heif"), rb"....ftyphei[cx]", _MAGICK),
    Foreign("JPEG XL", (".jxl",), rb"\0\0\0\x0cJXL ", _MAGICK),
    Foreign("a Photoshop document", (".psd", ".psb"), rb"8BPS", _MAGICK),
    Foreign("Radiance HDR", (), rb"#\?(RADIANCE|RGBE)", "OpenImageIO's oiiotool, to EXR"),
    Foreign("an MPEG program stream", (".mpg", ".mpeg", ".vob"), None, "ffmpeg -i FILE -c copy clip.ts"),
    Foreign("Flash video", (".flv",), None, _FFMPEG),
    Foreign("Windows Media video", (".wmv", ".asf"), None, _FFMPEG),
    Foreign("Ogg video", (".ogv",), None, _FFMPEG),
    Foreign("a bare video stream", (".h264", ".264", ".h265", ".hevc"), None, "ffmpeg -i FILE -c copy clip.mp4"),
)


def refuse_foreign(path: Path, start: bytes) -> None:
    """Refuse by name a file that is in no format that warp reads, and begins with `start`."""
    if start.startswith(b"version https://git-lfs"):
        raise WarpError(f"{path}: this is only Git LFS's pointer to the file. Fetch it with git lfs pull.")
    for foreign in FOREIGN:
        if path.name.lower().endswith(foreign.suffixes):
            raise foreign.refusal(path)
        if foreign.signature and re.match(foreign.signature, start, re.DOTALL):
            raise foreign.refusal(path)


def refuse_dicom_folder(folder: Path) -> None:
    """Refuse a folder of DICOM slices. Scanners often give those no extension."""
    files = sorted(path for path in folder.glob("[!.]*") if path.is_file())
    named = any(path.name == "DICOMDIR" or path.suffix.lower() in DICOM.suffixes for path in files)
    if named or (files and leading_bytes(files[0], START_BYTES).endswith(b"DICM")):
        raise DICOM.refusal(folder)
