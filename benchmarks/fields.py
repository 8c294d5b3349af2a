"""Inverting a dense field in memory, against SimpleITK's InvertDisplacementField."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import map_coordinates, zoom

from benchmarks.harness import Case
from warpcli.backends.cpu import CPU
from warpcli.geometry.grid import Grid
from warpcli.geometry.steps import Field, InverseField
from warpcli.ops.fields.compose import compose_into

# Its defaults stop at a far larger error than ours, so it is also timed with enough iterations to come close.
PEER_SETTINGS = {"defaults": (), "30 iterations": (30, 0.0, 0.0)}


def smooth_field(shape: tuple[int, ...], knots: int = 9) -> np.ndarray:
    """Without folds, and zero at the border, as SyN's fields are and as the peer assumes."""
    rng, ndim = np.random.default_rng(0), len(shape)
    parts = [np.pad(rng.normal(size=(knots - 2,) * ndim), 1) * 0.1 * size / knots for size in shape[::-1]]
    return np.stack([zoom(part, np.divide(shape, knots), np.float32) for part in parts], axis=-1)


def ours(values: np.ndarray) -> np.ndarray:
    ndim, result = values.shape[-1], np.empty_like(values)
    frame = Grid.of_pixels(values.shape[-2::-1]), np.eye(ndim + 1), np.eye(ndim)
    compose_into(Field(result, *frame), CPU, (InverseField(Field(values, *frame)),))
    return result


def residuals(values: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """The round-trip error in pixels, by SciPy, at every third pixel of each axis."""
    some = (slice(None, None, 3),) * values.shape[-1]
    back = np.moveaxis(inverse[some], -1, 0).astype(float)
    where = np.indices(back.shape[1:]) * 3 + back[::-1]
    forth = [map_coordinates(part, where, float, order=1, mode="nearest") for part in np.moveaxis(values, -1, 0)]
    return np.linalg.norm(back + forth, axis=0)


def no_worse(values: np.ndarray, our_inverse: np.ndarray, their_image: sitk.Image) -> None:
    our, their = (residuals(values, inverse) for inverse in (our_inverse, sitk.GetArrayViewFromImage(their_image)))
    assert our.max() <= their.max(), f"our largest residual is {our.max():.2g}, and the peer's {their.max():.2g}"


def cases(threads: int, folder: Path) -> Iterator[Case]:
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)
    for shape in ((1080, 1920), (193, 229, 193)):
        values = smooth_field(shape)
        image = sitk.GetImageFromArray(values, isVector=True)
        for name, settings in PEER_SETTINGS.items():
            yield Case(
                f"Invert a {'x'.join(map(str, shape[::-1]))} field",
                partial(ours, values),
                f"SimpleITK, {name}",
                partial(sitk.InvertDisplacementField, image, *settings),
                partial(no_worse, values),
                target=3 if len(shape) == 3 and not settings else None,
            )
