"""The whole `warp` command on a picture, against a script that does the same with OpenCV."""

import sys
from pathlib import Path

import cv2
import numpy as np
from skimage import data

from benchmarks.harness import WARP, Command, agree
from benchmarks.sweep.trials import Target, Trial, any_size, pick
from benchmarks.workloads import smooth

TARGET = Target(1, 0.5)
_SCRIPT = """import sys, cv2, numpy as np
picture = cv2.imread(sys.argv[1], cv2.IMREAD_UNCHANGED)
height, width = picture.shape[:2]
cv2.imwrite(sys.argv[2], {})
"""
# Our flags, and OpenCV's call.
_JOBS = {
    "flow": (
        ["-t", "{flow}", "--padding", "border"],
        "cv2.remap(picture, np.load({flow!r}), None, 1 | cv2.WARP_RELATIVE_MAP, None, cv2.BORDER_REPLICATE)",
    ),
    "rotation": (
        ["-t", "rotate:12"],
        "cv2.warpAffine(picture, cv2.getRotationMatrix2D((width / 2 - 0.5, height / 2 - 0.5), 12, 1), (width, height))",
    ),
    "quarter size": (["--size", "25%"], "cv2.resize(picture, (width // 4, height // 4), interpolation=cv2.INTER_AREA)"),
}


def draw(rng: np.random.Generator, threads: int, folder: Path) -> Trial:
    width = 4 * any_size(rng, 80, 1000)
    height = 4 * round(width * rng.uniform(0.5, 1.3) / 4)
    extension = pick(rng, ["png", "jpg", "tif"])
    source, ours, theirs = (folder / f"{name}.{extension}" for name in ("in", "ours", "theirs"))
    photo = cv2.resize(pick(rng, [data.astronaut, data.coffee, data.chelsea])(), (width, height))
    cv2.imwrite(source, cv2.add(photo, rng.integers(0, 4, photo.shape, np.uint8)))
    job = pick(rng, list(_JOBS))
    flags, call = _JOBS[job]
    flow = str(folder / "flow.npy")
    if job == "flow":
        np.save(flow, smooth((height, width)))
    command = Command(WARP, source, *(flag.format(flow=flow) for flag in flags), "-o", ours, "--threads", threads)
    script = _SCRIPT.format(call.format(flow=flow))
    peer = Command(sys.executable, "-c", script, source, theirs, OPENCV_FOR_THREADS_NUM=threads)

    def check(*_: None) -> None:
        exact = folder / "exact.png"  # as OpenCV's JPEG halves the chroma, and so is no judge of ours
        Command(sys.executable, "-c", script, source, exact)()
        tolerance, share = (12, 0.97) if extension == "jpg" else (1, 0.999)
        agree(tolerance, share)(cv2.imread(ours), cv2.imread(exact))

    return Trial(f"{width}x{height} {extension.upper()}, {job}", command, peer, check)
