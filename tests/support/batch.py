"""Small batches whose right answers are known: a shift by whole pixels with wrap-around is `numpy.roll`."""

import json
from pathlib import Path

import numpy as np
from PIL import Image


def picture(number, size=(12, 16)):
    return np.random.default_rng(number).integers(0, 256, (*size, 3), np.uint8)


def save_pictures(folder, count, size=(12, 16)):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.fromarray(picture(number, size)).save(Path(folder, f"{number}.png"), compress_level=0)


def save_shift(path, shift, size=(12, 16)):
    np.save(path, np.broadcast_to(np.float32([shift, 0]), (*size, 2)))


def assert_shifted(path, number, shift):
    found = np.asarray(Image.open(path))
    np.testing.assert_array_equal(found, np.roll(picture(number, found.shape[:2]), -shift, axis=1))


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def statuses(stdout):
    return {Path(row["input"]).name: row["status"] for row in map(json.loads, stdout.splitlines())}
