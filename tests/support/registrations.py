"""The real tools' files in tests/real, and where the product's commands take points."""

import shutil
from pathlib import Path

import numpy as np

from support.cli import succeeds

REAL = Path(__file__).parents[1] / "real"


def copy_real(*tools):
    """Into the current folder, with the images that they were made for."""
    for tool in tools:
        shutil.copytree(REAL / tool, ".", dirs_exist_ok=True)
    for image in REAL.glob("*.nii.gz"):
        shutil.copy(image, ".")


def carried(points, *arguments):
    """Where `warp points` takes rows of LPS points."""
    points = np.asarray(points, dtype=float)
    np.savetxt("points.csv", points, delimiter=",", header=",".join("xyz"[: points.shape[1]]), comments="")
    succeeds("points", "points.csv", "--space", "lps", "-o", "carried.csv", *arguments)
    return np.genfromtxt("carried.csv", delimiter=",", skip_header=1, ndmin=2)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))
