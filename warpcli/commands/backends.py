"""`warp backends --check`: each backend against the baseline CPU kernels, on and around the image's boundary."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from warpcli import _native
from warpcli.backends.buffers import as_batch
from warpcli.backends.choice import choose_backend
from warpcli.backends.cpu import CpuBackend
from warpcli.backends.interface import Backend
from warpcli.geometry.pool_windows import Windows
from warpcli.ops import pooling
from warpcli.ops.sampling import kernels as sampling
from warpcli.ops.sampling.positions import Positions
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import MODES, PADDINGS, Sampling

Results = Iterator[tuple[str, np.ndarray]]
_SUMMED = "image gradient"  # a GPU adds its terms in any order; all else has the same bits everywhere


class Comparison(NamedTuple):
    backend: str
    cases: int
    differing: list[str]


def compare_backends(with_cuda: bool) -> Iterator[Comparison]:
    baseline, *others = _native.instruction_sets()
    expected = dict(boundary_results(CpuBackend(baseline)))
    for name in others:
        yield _compare(f"cpu {name}", CpuBackend(name), expected)
    if with_cuda:
        yield _compare("cuda", choose_backend("cuda"), expected)


def _compare(name: str, backend: Backend, expected: dict[str, np.ndarray]) -> Comparison:
    def agrees(case: str, found: np.ndarray) -> bool:
        tolerance = 1e-5 * np.abs(expected[case]).max() if _SUMMED in case else 0
        return np.allclose(found, expected[case], rtol=0, atol=tolerance, equal_nan=True)

    return Comparison(
        name, len(expected), [case for case, found in boundary_results(backend) if not agrees(case, found)]
    )


def boundary_results(backend: Backend) -> Results:
    """Each axis has a padding of its own, so that few kernels have to be compiled to meet them all."""
    for shape, modes in (((6, 7), MODES), ((3, 4, 5), ("linear",))):
        for first in range(0, len(PADDINGS), len(shape)):
            for mode in modes:
                paddings = (PADDINGS * 2)[first : first + len(shape)]
                options = Sampling(mode, paddings, fill=2)
                for what, result in _sampled(backend, shape, options):
                    yield f"{len(shape)}D {mode} {what}, padding {','.join(options.padding)}", result
    yield from _pooled(backend)


def _sampled(backend: Backend, shape: tuple[int, ...], options: Sampling) -> Results:
    rng = np.random.default_rng(0)
    # Pixel centres, faces and points between them, then some positions that lie nowhere.
    axes = [[*np.arange(-2, size + 1.1, 0.5), 0.3, 1.7, size - 1.2, 1e30, -np.inf, np.nan] for size in shape]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1).astype(np.float32)
    positions = Positions.from_field(backend.upload(as_batch(points)), "coords", shape, False)
    pixels = rng.integers(0, 4, (*shape, 2)).astype(np.float32)
    values = np.empty((*positions.shape, 2), np.float32)
    Source(backend, pixels, options, values.dtype).sample_into(positions, values)
    yield "values", values
    if options.interpolator.copies or not options.interpolator.differentiable:
        return

    image, cotangent, direction = (
        backend.upload(as_batch(array))
        for array in (pixels, rng.random(values.shape, "f"), rng.random(points.shape, "f"))
    )
    for what, directions in (("field gradient", []), ("second derivative", [direction])):
        out = backend.empty(direction.layout.shape, "float32")
        sampling.gradient(backend, image, positions, options, cotangent, directions, out)
        yield what, backend.download(out)
    out = backend.empty(image.layout.shape, "float32")
    sampling.scatter(backend, positions, options, cotangent, [], out)
    yield _SUMMED, backend.download(out)
    to_field = backend.empty(direction.layout.shape, "float32")
    planar = backend.upload(np.ascontiguousarray(as_batch(pixels)))  # laid out as `out` is
    sampling.gradients(backend, planar, positions, options, cotangent, to_field, out)
    yield "field gradient, of both at once", backend.download(to_field)
    yield f"{_SUMMED}, of both at once", backend.download(out)


def _pooled(backend: Backend) -> Results:
    pixels = np.random.default_rng(0).choice(np.array([-np.inf, -1, 0, 1, 1, 2, np.nan], "f"), (2, 3, 9, 9))
    image = backend.upload(pixels)
    shape = (2, 3, 5, 5)
    for name, axis in (("padded", Windows(9, 5, 3, 2, 1, 1)), ("adaptive", Windows(9, 5, 0, 1, 1, 0))):
        maxima = backend.empty(shape, "float32")
        indices = backend.empty(shape, "int64")
        gradient = backend.empty(pixels.shape, "float32")
        pooling.pool(backend, (axis, axis), image, maxima, indices)
        pooling.scatter(backend, (axis, axis), maxima, indices, gradient)
        for what, buffer in (("maxima", maxima), ("indices", indices), ("gradient", gradient)):
            yield f"{name} pooling {what}", backend.download(buffer)
