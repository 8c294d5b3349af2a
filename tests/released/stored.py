"""Files that the release wrote and users keep. Each holds a shift by whole voxels, so its meaning is plain."""

from pathlib import Path

import numpy as np

from released.inputs import save_nifti
from support.stores import save_ome, save_zarr

FILES = Path(__file__).with_name("files")
VALUES = np.arange(1, 211, dtype=np.uint8).reshape(5, 6, 7)  # [z, y, x]
SHIFTED = np.pad(VALUES[1:, 2:, 3:], [(0, 1), (0, 2), (0, 3)])
AFFINE = np.array([[2.0, 0, 0, -6], [0, 1.5, 0, -4], [0, 0, 3, -5], [0, 0, 0, 1]])
CONVENTIONS = ("itk", "ras", "ras-absolute", "fsl", "fsl-absolute", "voxel")
STORES = ("plain.zarr", "placed.ome.zarr")
INTERRUPTED = ("plain.zarr", "-t", "shift.txt,coords", "-o", "interrupted.zarr", "--threads", "1")


def make_sources():
    """Write what they were made from into the current folder."""
    save_nifti("scan.nii", VALUES.T, AFFINE)
    save_zarr("plain.zarr", VALUES, chunks=(3, 6, 7))
    save_ome("placed.ome.zarr", VALUES, "zyx", (3, 1.5, 2), (-5, -4, -6))
    np.savetxt("shift.txt", [[1, 0, 0, 1], [0, 1, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])
    np.savetxt("millimetres.txt", [[1, 0, 0, 6], [0, 1, 0, 3], [0, 0, 1, 3], [0, 0, 0, 1]])
