"""`warpcli.resample` on images in memory, and a bound chain that is used again."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import cv2
import nibabel
import numpy as np
import SimpleITK as sitk
from skimage import data

import warpcli
from benchmarks.commands import BRAIN, centred_grid, noisy_brain, save_nifti, save_registration
from benchmarks.harness import Case, agree
from benchmarks.steps import LENS_TERMS, save_calibration
from benchmarks.workloads import smooth


def cases(threads: int, folder: Path) -> Iterator[Case]:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    rng = np.random.default_rng(0)
    for name, size, step in (("1 mm", BRAIN, 1), ("2 mm", (97, 115, 97), 2)):
        yield from _scan_cases(f"resample, {name} brain", size, step, folder, rng)
    for shape in ((480, 640), (1080, 1920), (3000, 4000)):
        yield _lens_case(shape, threads, folder)
    for side in (256, 1024):
        for dtype in ("uint8", "float32"):
            yield _chain_case(side, dtype, rng)


def _scan_cases(
    name: str, size: tuple[int, ...], step: float, folder: Path, rng: np.random.Generator
) -> Iterator[Case]:
    values = noisy_brain(size, rng).astype(np.float32)
    grid = centred_grid(size, step)
    save_registration(folder, size, grid, rng)
    save_nifti(folder / "brain.nii", values, grid)
    image = sitk.ReadImage(folder / "brain.nii")
    affine = sitk.ReadTransform(folder / "affine.mat")
    field = sitk.DisplacementFieldTransform(sitk.ReadImage(folder / "field.nii.gz", sitk.sitkVectorFloat64))

    def same_voxels(ours: sitk.Image, theirs: sitk.Image) -> None:
        agree(0.05, 0.999)(sitk.GetArrayViewFromImage(ours), sitk.GetArrayViewFromImage(theirs))

    for kind, transform in (("affine", affine), ("field + affine", sitk.CompositeTransform([affine, field]))):
        ours, peer = partial(warpcli.resample, image, transform), partial(sitk.Resample, image, transform)
        yield Case(f"{name}, {kind}", ours, "sitk.Resample", peer, same_voxels, 4)
    if find_spec("nilearn"):
        from nilearn.image import resample_to_img

        moving = nibabel.Nifti1Image(np.asfortranarray(values), grid)
        tilt = nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.1, 0.05, -0.08))
        fixed = nibabel.Nifti1Image(values, tilt @ grid)
        peer = partial(resample_to_img, moving, fixed, interpolation="linear")
        yield Case(
            f"{name}, onto a reference",
            partial(warpcli.resample, moving, reference=fixed),
            "nilearn",
            peer,
            lambda ours, theirs: agree(0.05, 0.97)(np.asarray(ours.dataobj), theirs.dataobj),  # the rims differ
            4,
        )


def _lens_case(shape: tuple[int, int], threads: int, folder: Path) -> Case:
    """warp reads the calibration's file on each call, and OpenCV is handed its numbers."""
    cv2.setNumThreads(threads)
    height, width = shape
    photo = cv2.resize(data.astronaut(), (width, height))
    camera = np.array([[0.8 * width, 0, 0.49 * width], [0, 0.8 * width, 0.51 * height], [0, 0, 1]])
    save_calibration(folder / "calib.yml", camera)
    ours = partial(warpcli.resample, photo, folder / "calib.yml", quiet=True)
    peer = partial(cv2.undistort, photo, camera, LENS_TERMS)
    return Case(f"resample, a lens, {width}x{height} RGB", ours, "cv2.undistort", peer, agree(2, 0.999))


def _chain_case(side: int, dtype: str, rng: np.random.Generator) -> Case:
    photo = (255 * rng.random((side, side, 3))).astype(dtype)
    chain = warpcli.bind([smooth((side, side)), "rotate:12"], photo)
    ours, peer = partial(warpcli.resample, photo, chain), partial(warpcli.warp, photo, chain.field())
    name = f"A bound flow and rotation again, {side}x{side} RGB {dtype}"
    return Case(name, ours, "warpcli.warp", peer, agree(1.01), 1 / 1.3, calls=10)
