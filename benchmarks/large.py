"""Volumes larger than `--memory`, as whole commands. This needs 20 GB of disk, and as much memory for the peers."""

from collections.abc import Iterator
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import zarr

from benchmarks.harness import WARP, Case, Command

SHAPE, TENTH = (1280, 1280, 1280), (512, 640, 640)  # of uint16: 4.2 GB and 0.42 GB
LIMIT = 512 * 2**20
CHUNK = 128
FIELD_STEP = 32  # voxels to each vector of the field


def make(folder: Path, name: str, shape: tuple[int, ...]) -> None:
    """A noisy volume, as .npy and as Zarr in its default compression, and a coarse field that moves it 20 voxels."""
    noise = np.random.default_rng(0).standard_normal((CHUNK, *shape[1:]), np.float32)
    noise = (1000 + 30 * noise).astype(np.uint16)
    mapped = np.lib.format.open_memmap(folder / f"{name}.npy", "w+", np.uint16, shape)
    store = zarr.create_array(folder / f"{name}.zarr", shape=shape, dtype=np.uint16, chunks=(CHUNK,) * 3)
    for start in range(0, shape[0], CHUNK):
        mapped[start : start + CHUNK] = store[start : start + CHUNK] = noise + start
    waves = np.sin(np.indices([size // FIELD_STEP for size in shape])[[1, 2, 0]] / 4)
    np.save(folder / f"{name}_field.npy", np.moveaxis(waves * 20 / FIELD_STEP, 0, -1).astype(np.float32))


def check(ours: Command, outputs: list[Path], *_: None) -> None:
    assert ours.peak <= LIMIT, f"the process took {ours.peak >> 20} MiB"
    first, *others = (zarr.open_array(path, mode="r") if path.is_dir() else np.load(path, "r") for path in outputs)
    for other in others:
        for start in range(0, first.shape[0], CHUNK):
            assert np.array_equal(first[start : start + CHUNK], other[start : start + CHUNK])


class TenTimes(Command):
    def __call__(self) -> None:
        super().__call__()
        self.seconds *= 10


def cases(threads: int, folder: Path) -> Iterator[Case]:
    def words(name: str, extension: str, output: str) -> list[object]:
        field = ["-t", folder / f"{name}_field.npy", "--resize-field"]
        return [
            WARP,
            folder / f"{name}{extension}",
            *field,
            "-o",
            folder / f"{output}{extension}",
            "--threads",
            threads,
        ]

    make(folder, "volume", SHAPE)
    make(folder, "tenth", TENTH)
    limited, once = ["--memory", LIMIT], partial(Case, seconds=0, rounds=1)
    for extension in (".npy", ".zarr"):
        name = f"{2 * prod(SHAPE) / 1e9:.1f} GB {extension}, coarse field, --memory {LIMIT >> 20}M"
        ours, free = (
            Command(*words("volume", extension, "ours"), *limited),
            Command(*words("volume", extension, "free")),
        )
        outputs = [folder / f"{output}{extension}" for output in ("ours", "free")]
        yield once(name, ours, "warp, in memory", free, partial(check, ours, outputs), 0.5)
        tenth = TenTimes(*words("tenth", extension, "small"), *limited)
        yield once(f"{name}, growth", ours, "ten times a tenth", tenth, partial(check, ours, outputs[:1]), 0.9)
        if extension == ".npy":
            for path in folder.glob("*.npy"):
                if not path.stem.endswith("_field"):
                    path.unlink()
