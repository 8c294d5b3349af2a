"""A warp and a shrink in one `warpcli.resample`, against OpenCV's warp and then its `INTER_AREA`."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np

import warpcli
from benchmarks.harness import agree
from benchmarks.sweep.trials import Target, Trial, any_size, pick
from benchmarks.workloads import smooth

TARGET = Target(1, 0.5)


def draw(rng: np.random.Generator, threads: int, folder: Path) -> Trial:
    cv2.setNumThreads(threads)
    height = any_size(rng, 300, 3000)
    width = round(height * rng.uniform(0.7, 1.5))
    channels, dtype = pick(rng, (1, 3, 3)), pick(rng, ("uint8", "uint8", "float32"))
    phases = np.add.outer(np.arange(height, dtype="f") / 43, np.arange(width, dtype="f") / 37)
    image = np.squeeze((100 + 90 * np.sin(phases[..., None] + np.arange(channels, dtype="f"))).astype(dtype))
    share = f"{any_size(rng, 12, 60)}%"
    size = warpcli.resample(image, size=share).shape[1::-1]
    kind = pick(rng, ["rotation", "rotation", "flow"])
    if kind == "flow":
        transform = smooth((height, width))
        warped = partial(cv2.remap, image, transform, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP)
    else:
        angle = rng.uniform(-30, 30)
        transform = f"rotate:{angle}"
        turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
        warped = partial(cv2.warpAffine, image, turn, (width, height))
    return Trial(
        f"{height}x{width}x{channels} {dtype}, {kind}, to {size[1]}x{size[0]}",
        partial(warpcli.resample, image, transform, size=share, quiet=True),
        lambda: cv2.resize(warped(), size, interpolation=cv2.INTER_AREA),
        agree(2, 0.9),
    )
