"""The recorded jobs, and what is kept of each: its status, its JSON and a hash of the values that it wrote."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import imagecodecs
import nibabel as nib
import numpy as np
import OpenEXR
import PIL.Image
import PIL.ImageSequence
import tifffile

from support.cli import warp
from support.stores import load_ome, load_zarr

MODES = ("nearest", "linear", "cubic", "bspline", "label")
PADDINGS = ("zeros", "border", "reflection", "mirror", "wrap", "fov")
FLOWS = (
    *("flow.flo", "planes.npy", "two.npz,key=backward", "flow.h5", "flow.zarr", "kitti.png", "disparity.pfm", "st.exr"),
    *("flow.npy,voxel", "flow.npy,negate,swap", "flow.npy,offset=0.5", "flow.npy,inverse", "holes.npy", "map.npy,map"),
    *("map.npy,coords", "grid.npy,grid", "grid.npy,grid --align-corners", "coarse.npy --resize-field"),
    *("affine.txt", "affine.txt,inverse", "affine.txt,coords", "homography.txt", "homography.txt,inverse"),
    *("flow.npy -t affine.txt", "affine.txt -t flow.npy", "flow.npy -t holes.npy -t homography.txt"),
)
CHAINS = (
    *("ants.nii.gz", "ants.nii.gz,inverse", "affine.tfm", "affine.tfm,inverse", "list.tfm", "fnirt.nii.gz,fsl"),
    *("plain.nii.gz,ras", "plain.nii.gz,fsl", "plain.nii.gz,itk", "matrix.txt,ras", "matrix.txt,fsl", "matrix.txt,itk"),
    *("ants.nii.gz -t affine.tfm", "affine.tfm,inverse -t ants.nii.gz,inverse", "ants.nii.gz -t plain.nii.gz,ras"),
)
PICTURES = (
    *("rgb.bmp", "rgb.ppm", "rgb.tif", "rgb.jpg", "rgb.webp", "rgba.png", "grey16.png", "palette.png"),
    *("floats.npy", "floats.pfm", "floats.exr", "frames.npy"),
)
VOLUMES = ("nii", "nii.gz", "img", "mgz", "npy", "tif", "zarr", "ome.zarr")
STACKS = ("stack.npy", "stack.tif", "stack.zarr", "stack.ome.zarr")
ANTS = "-t ants.nii.gz -t affine.tfm"
MEMORY = "--memory 8G"  # enough beside whatever the process that runs the tests already holds

JOBS = (
    *(f"rgb.png -t flow.npy --mode {mode} --padding {padding} -o out/a.png" for mode in MODES for padding in PADDINGS),
    *(f"t1.nii.gz {ANTS} --mode {mode} --padding {padding} -o out/a.nii" for mode in MODES for padding in PADDINGS),
    *(f"floats.npy -t {chain} -o out/a.npy --mask out/mask.png" for chain in FLOWS),
    *(f"t1.nii.gz -r fixed.nii.gz -t {chain} -o out/a.nii.gz --mask out/mask.nii.gz" for chain in CHAINS),
    *(f"{name} -t flow.npy -o out/{name}" for name in PICTURES),
    *(f"t1.nii.gz {ANTS} -o out/a.{extension}" for extension in VOLUMES),
    *(f"t1.nii -t ants.nii -t affine.tfm -o out/a.{extension} {MEMORY}" for extension in VOLUMES),
    *(f"{name} -t voxel.npy -o out/{name}" for name in STACKS),
    *(f"{name} -t coarse3.npy --resize-field --mode bspline -o out/{name} {MEMORY}" for name in STACKS),
    *(f"rgba.png -t holes.npy --mode {mode} --fill 200 -o out/a.png" for mode in MODES),
    "rgba.png -t flow.npy --straight-alpha -o out/a.tif",
    "rgb.png -t flow.npy --padding wrap,border --dtype float32 --fill nan -o out/a.npy",
    "rgb.png -t holes.npy -o out/a.png --preview out/drawn.png --threads 1",
    f"rgb.png -t holes.npy -o out/a.png --mask out/mask.npy --preview out/drawn.png {MEMORY}",
    "palette.png -t flow.npy --mode nearest -o out/a.png",
    "moving.gif -t flow.npy --mode nearest -o out/a.gif",
    "frames.npy -t each.npy,map -o out/a.npy --mask out/mask.png",
    "frames.npy -t flow.npy -t each.npy,map -t holes.npy -o out/a.tif --mask out/mask.png",
    "t1.nii.gz -r fixed.nii.gz -o out/a.nii.gz",
    "t1.nii.gz -r fixed.nii.gz -t affine.tfm --dtype int16 -o out/a.nii.gz --preview out/drawn.png",
    "t1.mgz -t ants.nii.gz -o out/a.mgz",
    "pair.hdr -t ants.nii.gz -o out/a.nii",
    "labels.nii.gz -t ants.nii.gz -o out/a.nii.gz",
    "labels.nii.gz -t ants.nii.gz --mode label -o out/a.ome.zarr --mask out/mask.zarr",
    f"bold.nii.gz {ANTS} -o out/a.nii.gz --mask out/mask.nii",
    "bold.nii.gz -t motion -o out/a.nii.gz",
    "bold.nii.gz -t ants.nii.gz -t list.tfm -o out/a.nii.gz --mask out/mask.nii",
    f"bold.nii.gz -t ants.nii.gz -t list.tfm -o out/a.zarr --mask out/mask.nii {MEMORY}",
    f"t1.nii -t ants.nii,inverse -o out/a.nii {MEMORY}",
    "stack.ome.zarr -t affine.tfm -o out/a.tif",
    "rgb.png -t absent.npy -o out/a.png",
    "rgb.png -t coarse.npy -o out/a.png",
    "rgb.png -t flow.npy -o rgb.png",
    "t1.nii.gz -t matrix.txt -o out/a.nii",
    "t1.nii.gz -t ants.nii.gz -o out/a.png",
    "batch folder -t flow.npy -t affine.txt --out-dir out -j 1",
    "batch folder -t flow.npy,inverse --out-dir out --ext tif --mode cubic -j 1",
    "batch t1.nii.gz t1.mgz bold.nii.gz -r fixed.nii.gz -t ants.nii.gz --out-dir out -j 1",
    "batch --manifest jobs.csv -j 1",
    "batch --manifest jobs.csv --dry-run",
    *(f"field compose {ANTS} -i t1.nii.gz --to {to} -o out/a.nii.gz" for to in ("itk", "ras", "fsl", "ras-absolute")),
    *(f"field convert flow.npy -i rgb.png --to {to} -o out/a.npy" for to in ("voxel", "map", "coords", "grid")),
    *(f"field convert holes.npy -i rgb.png -o out/a.{extension}" for extension in ("flo", "png", "exr")),
    "field compose -t flow.npy -t homography.txt -o out/a.npy",
    "field invert flow.flo -o out/a.flo",
    "field invert ants.nii.gz -o out/a.nii.gz",
    "field jacobian holes.npy -o out/a.npy",
    "field jacobian ants.nii.gz --log -o out/a.nii.gz",
    "field show flow.flo -o out/drawn.png",
    "field show ants.nii.gz -o out/drawn.png",
    "points pixels.csv -t flow.npy -t affine.txt -o out/a.csv",
    f"points places.csv {ANTS} -o out/a.csv",
    f"points places.csv {ANTS} --follow-image --space ras -o out/a.csv",
    "pool rgb.png --size 13x9 -o out/a.png",
    "pool t1.nii.gz --kernel 3 --stride 2 --pad same -o out/a.nii.gz",
    "pool stack.ome.zarr --kernel 2 -o out/a.ome.zarr",
    *(f"info {name}" for name in ("rgba.png", "palette.png", "bold.nii.gz", "t1.mgz", "stack.ome.zarr", "stack.tif")),
    *(f"info {name}" for name in ("holes.npy", "flow.flo", "kitti.png", "ants.nii.gz", "plain.nii.gz", "affine.tfm")),
    *(f"info {name}" for name in ("affine.txt", "list.tfm", "map.npy,map", "matrix.txt,ras")),
)
# These tell of the machine, or of a search that may improve, so only the keys of their JSON are kept.
KEYS_ONLY = (
    "backends --check",
    "diagnose rgb.png -r rgb.tif -t flow.npy",
    "gradcheck floats.npy --op sample --mode linear --padding border --order 1 --backend cpu",
    "gradcheck floats.npy --impl released.faulty:grid_sample --mode linear --padding border,wrap --order 1",
)
_WORDS_AND_TIMES = ("seconds", "evidence", "error")


def run(job, *flags):
    """Run a job among the inputs, with nothing in the folder `out` but what it writes."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    return warp(*job.split(), *flags)


def outcome(job):
    done = run(job, "--json")
    lines = [json.loads(line, parse_float=_rounded) for line in sorted(done.stdout.splitlines())]
    for line in lines:
        line.update({key: None for key in _WORDS_AND_TIMES if key in line})
    files = {path.name: _digest(path) for path in sorted(Path("out").iterdir())}
    return {"status": done.code, "json": lines, "files": files}


def _rounded(text):
    return round(float(text), 4)


def _digest(path):
    if path.name == "drawn.png" or path.suffix == ".jpg":  # these change with the fonts and codecs that are installed
        with PIL.Image.open(path) as picture:
            return picture.format
    digest = sha256()
    for array in _decoded(path):
        if array.dtype.kind == "f":
            array = np.where(np.isnan(array), np.nan, array + 0).astype(array.dtype)  # one NaN, and one zero
        digest.update(f"{array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()[:12]


def _decoded(path):
    """A file's values, and what places them, as another program reads them."""
    name = path.name
    if name.endswith((".nii", ".nii.gz", ".hdr", ".img", ".mgz")):
        image = nib.load(path)
        return [np.asarray(image.dataobj), image.affine.round(4)]
    if name.endswith(".ome.zarr"):
        return [part for values, *place in load_ome(path)[1] for part in (values[...], np.round(place, 4))]
    if name.endswith(".zarr"):
        return [load_zarr(path)]
    if name.endswith(".npy"):
        return [np.load(path)]
    if name.endswith(".tif"):
        return [tifffile.imread(path)]
    if name.endswith(".png"):
        return [imagecodecs.png_decode(path.read_bytes())]
    if name.endswith(".exr"):
        return [channel.pixels for channel in OpenEXR.File(str(path)).channels().values()]
    if name.endswith(".csv"):
        return [np.nan_to_num(np.genfromtxt(path, delimiter=",", skip_header=1), nan=-1).round(4)]
    if name.endswith((".flo", ".pfm")):
        return [np.fromfile(path, np.uint8)]
    with PIL.Image.open(path) as picture:
        return [np.asarray(frame.convert("RGBA")) for frame in PIL.ImageSequence.Iterator(picture)]
