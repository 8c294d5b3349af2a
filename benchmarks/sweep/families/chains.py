"""What a `Chain` gives of a registration, against SimpleITK: its field, its Jacobian and its inverse."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

import warpcli
from benchmarks.harness import agree
from benchmarks.sweep.trials import Target, Trial, any_size, pick

TARGET = Target(2, 0.1)


def draw(rng: np.random.Generator, threads: int, folder: Path) -> Trial:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    size = np.array([any_size(rng, 40, 160) for _ in range(3)])
    grid = sitk.Image(size.tolist(), sitk.sitkUInt8)
    grid.SetSpacing((180 / (size - 1)).tolist())
    knots = np.pad(rng.normal(0, 3, (5, 5, 5, 3)), [(1, 1)] * 3 + [(0, 0)])  # so that nothing leaves the grid
    coarse = sitk.GetImageFromArray(knots, isVector=True)
    coarse.SetSpacing([30] * 3)
    field = sitk.Resample(coarse, grid)
    by_field = sitk.DisplacementFieldTransform(sitk.Image(field))
    both = sitk.CompositeTransform([sitk.Euler3DTransform((90, 90, 90), *rng.uniform(-0.2, 0.2, 3).tolist()), by_field])
    place = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    jobs = {
        "field": (
            lambda: warpcli.bind(both, grid, grid).field("itk"),
            lambda: sitk.TransformToDisplacementField(both, sitk.sitkVectorFloat32, *place),
        ),
        "Jacobian": (
            lambda: warpcli.bind(field, grid).jacobian(),
            lambda: sitk.DisplacementFieldJacobianDeterminant(field),
        ),
        "inverse": (
            lambda: warpcli.bind(field, grid).inverse().field("itk"),
            lambda: sitk.InvertDisplacementField(field, 20, 0.01, 0.0001),
        ),
    }
    job = pick(rng, list(jobs))

    def check(found: np.ndarray, expected: sitk.Image) -> None:
        agree(0.05, 0.85)(found.swapaxes(0, 2), sitk.GetArrayViewFromImage(expected))

    return Trial(f"{'x'.join(map(str, size))}, {job}", *jobs[job], check)
