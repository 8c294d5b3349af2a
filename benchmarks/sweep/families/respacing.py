"""`warpcli.resample` to another voxel size and order of axes, against `sitk.Resample`, which does not antialias."""

from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import warpcli
from benchmarks.harness import agree
from benchmarks.sweep.trials import Target, Trial, any_size, pick

TARGET = Target(4, 0.03)


def draw(rng: np.random.Generator, threads: int, folder: Path) -> Trial:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    side, slices = any_size(rng, 64, 320), any_size(rng, 24, 200)
    z, y, x = np.ogrid[0 : 1 : slices * 1j, 0 : 1 : side * 1j, 0 : 1 : side * 1j]
    dtype = pick(rng, ["int16", "float32"])
    values = 1000 + 300 * (np.sin(3 * x) + np.sin(2 * y) + np.sin(z)) + rng.random((slices, side, side))
    image = sitk.GetImageFromArray(values.astype(dtype))
    image.SetSpacing([220 / side, 220 / side, 160 / slices])
    flags = {"spacing": pick(rng, [1, 1, 1.5, 2, 3]), "orient": pick(rng, ["LPS", "RAS", "LIA", "PIL", "ASL"])}
    ours = partial(warpcli.resample, image, mode="linear", quiet=True, **flags)
    peer = partial(sitk.Resample, image, ours(), sitk.Transform(), sitk.sitkLinear, 0, sitk.sitkFloat32)

    def check(found: sitk.Image, expected: sitk.Image) -> None:
        agree(3, 0.99)(sitk.GetArrayViewFromImage(found), sitk.GetArrayViewFromImage(expected))

    return Trial(f"{side}x{side}x{slices} {dtype} to {flags['spacing']} mm, {flags['orient']}", ours, peer, check)
