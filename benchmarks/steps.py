"""Whole commands through steps that are worked out tile by tile: a lens, and a coarse field.

Both sides write JPEGs with their defaults. OpenCV then halves the chroma in each direction, and warp keeps all of it.
"""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from benchmarks.batch import DISTINCT, mosaic
from benchmarks.harness import WARP, Case, Command, agree

PHOTOS = 100
LENS_TERMS = np.array([[-0.28, 0.09, 0.001, -0.0005, -0.01]])
VOLUME = (512, 640, 640)  # of uint16: 0.42 GB
FIELD_STEP = 32  # voxels to each vector of the field

OPENCV_LOOP = """import os, sys, cv2
inputs, calibration, outputs = sys.argv[1], cv2.FileStorage(sys.argv[2], cv2.FILE_STORAGE_READ), sys.argv[3]
matrix, terms = (calibration.getNode(key).mat() for key in ("camera_matrix", "distortion_coefficients"))
maps = cv2.initUndistortRectifyMap(matrix, terms, None, matrix, (1920, 1080), cv2.CV_32FC1)
os.makedirs(outputs, exist_ok=True)
for name in os.listdir(inputs):
    cv2.imwrite(f"{outputs}/{name}", cv2.remap(cv2.imread(f"{inputs}/{name}"), *maps, cv2.INTER_LINEAR))
"""


def cases(threads: int, folder: Path) -> Iterator[Case]:
    save_calibration(folder / "calib.yml", np.array([[1400, 0, 955.3], [0, 1400, 544.1], [0, 0, 1]]))
    yield _undistort_case("png", agree(1), threads, folder)
    yield _undistort_case("jpg", agree(8, share=0.99), threads, folder)
    yield from _coarse_field_cases(threads, folder)


def save_calibration(path: Path, camera: np.ndarray) -> None:
    calibration = cv2.FileStorage(path, cv2.FILE_STORAGE_WRITE)
    calibration.write("camera_matrix", camera)
    calibration.write("distortion_coefficients", LENS_TERMS)
    calibration.release()


def _undistort_case(extension: str, compare: Callable[..., None], threads: int, folder: Path) -> Case:
    inputs, ours, theirs = (folder / extension / part for part in ("in", "ours", "theirs"))
    inputs.mkdir(parents=True)
    names = [f"{number}.{extension}" for number in range(PHOTOS)]
    for number, name in enumerate(names):
        if number < DISTINCT:
            settings = [cv2.IMWRITE_PNG_COMPRESSION, 6] if extension == "png" else []
            cv2.imwrite(inputs / name, mosaic(number, (1080, 1920)), settings)
        else:
            os.link(inputs / names[number % DISTINCT], inputs / name)

    def check(*_: None) -> None:
        for name in names[::33]:
            compare(cv2.imread(ours / name), cv2.imread(theirs / name))

    calibration = folder / "calib.yml"
    command = Command(WARP, "batch", inputs, "-t", calibration, "--out-dir", ours, "--threads", threads)
    loop = Command(sys.executable, "-c", OPENCV_LOOP, inputs, calibration, theirs, OPENCV_FOR_THREADS_NUM=threads)
    target = 2.0 if threads > 1 else None
    return Case(f"Undistort {PHOTOS} 1080p {extension.upper()}s", command, "OpenCV loop", loop, check, target)


def _coarse_field_cases(threads: int, folder: Path) -> Iterator[Case]:
    source, field, matrix, output = (folder / name for name in ("volume.npy", "field.npy", "matrix.txt", "out.npy"))
    volume = np.random.default_rng(0).integers(900, 1100, VOLUME, np.uint16)
    np.save(source, volume)
    waves = 20 * np.sin(np.indices([size // FIELD_STEP for size in VOLUME])[[1, 2, 0]] / 4)  # voxels, z first
    np.save(field, np.moveaxis(waves / FIELD_STEP, 0, -1).astype(np.float32))
    matrix.write_text("0.999 0.03 0.02 -14.3\n-0.03 0.999 0.025 3.2\n-0.02 -0.025 0.999 14.1\n")

    def check(*_: None) -> None:
        voxels = np.random.default_rng(1).integers(32, 480, (3, 1000))
        moves = [map_coordinates(part, (voxels + 0.5) / FIELD_STEP - 0.5, order=1) for part in waves]
        agree(1)(np.load(output, "r")[*voxels], map_coordinates(volume, voxels + moves, float, order=1))

    for name, memory in (("in memory", []), ("--memory 300M", ["--memory", "300M"])):
        shared = [WARP, source, *memory, "--threads", threads]
        ours = Command(*shared, "-t", field, "--resize-field", "-o", output)
        plain = Command(*shared, "-t", f"{matrix},map", "-o", folder / "plain.npy")
        yield Case(f"0.42 GB volume, coarse field, {name}", ours, "warp, a matrix alone", plain, check, 0.67)
