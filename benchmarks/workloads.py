"""The fields that every suite warps by: float32 displacements in pixels, shaped (*shape, ndim), x first."""

import numpy as np


def pixel_centres(shape: tuple[int, ...]) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(np.indices(shape, np.float32)[::-1], 0, -1))


def smooth(shape: tuple[int, ...], amplitude: float | None = None) -> np.ndarray:
    """Waves a few to an image, each component changing along every axis: 20 pixels high, or 4 voxels in 3D."""
    amplitude = amplitude or (4 if len(shape) == 3 else 20)
    rng, turns = np.random.default_rng(0), np.ix_(*[np.linspace(0, 2 * np.pi, n, dtype=np.float32) for n in shape])
    waves = [np.sin(sum(rng.uniform(1, 3) * turn for turn in turns) + rng.uniform(0, 6)) for _ in shape]
    return amplitude * np.stack(waves, -1)


def rotation(shape: tuple[int, ...]) -> np.ndarray:
    """45 degrees about the centre, in the plane of x and y."""
    centred = pixel_centres(shape) - (np.float32(shape[::-1]) - 1) / 2
    turn = np.eye(len(shape), dtype=np.float32)
    turn[:2, :2] = np.sqrt(0.5) * np.array([[1, -1], [1, 1]])
    return centred @ turn.T - centred


def scattered(shape: tuple[int, ...]) -> np.ndarray:
    """Every pixel comes from anywhere in the image."""
    anywhere = np.random.default_rng(0).random((*shape, len(shape)), np.float32) * (np.float32(shape[::-1]) - 1)
    return anywhere - pixel_centres(shape)


def half_outside(shape: tuple[int, ...]) -> np.ndarray:
    field = smooth(shape)
    field[..., 0] += shape[-1] / 2
    return field


HARD_FIELDS = {"45-degree rotation": rotation, "random positions": scattered, "half outside": half_outside}
