"""`warpcli.warp` against `cv2.remap`. Each is given its own kind of field, ready made, and an array to fill."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np

import warpcli
from benchmarks.harness import Case, agree
from benchmarks.workloads import HARD_FIELDS, pixel_centres, smooth

SHAPE = (2160, 3840)
MODES = {"nearest": cv2.INTER_NEAREST, "linear": cv2.INTER_LINEAR, "cubic": cv2.INTER_CUBIC}
TARGETS = {("uint8", 3, "linear"): 1.5, ("float32", 1, "linear"): 1.3, ("uint8", 3, "cubic"): 1.3}


def cases(threads: int, folder: Path) -> Iterator[Case]:
    cv2.setNumThreads(threads)
    flow = smooth(SHAPE)
    for pairing in product(("uint8", "uint16", "float32"), (1, 3, 4), MODES):
        yield remap(flow, *pairing, target=TARGETS.get(pairing, 1.0))
    for name, make in HARD_FIELDS.items():
        flow = make(SHAPE)
        yield remap(flow, "uint8", 3, "linear", remark=f", {name}")
        yield remap(flow, "float32", 1, "linear", remark=f", {name}")
    yield remap(smooth((32, 32), 2), "uint8", 3, "linear", calls=200)
    yield remap(smooth((6830, 12144)), "uint8", 3, "linear", remark=", ten times the size")


def remap(flow: np.ndarray, dtype: str, channels: int, mode: str, remark: str = "", **options: float) -> Case:
    shape = flow.shape[:2]
    image = np.random.default_rng(0).integers(0, 256, (*shape, channels), np.uint8).astype(dtype)
    ours, theirs, positions = np.ones_like(image), np.ones_like(image), flow + pixel_centres(shape)
    return Case(
        f"{shape[1]}x{shape[0]} {dtype} x{channels}, {mode}{remark}",
        lambda: warpcli.warp(image, flow, mode=mode, padding="border", out=ours),
        "cv2.remap",
        lambda: cv2.remap(image, positions, None, MODES[mode], theirs, cv2.BORDER_REPLICATE),
        agree(1, share=0.999),  # OpenCV's float32 positions are coarser, which moves some nearest pixels
        nbytes=2 * image.nbytes + flow.nbytes,
        **options,
    )
