"""An image made ready to be sampled many times."""

import numpy as np

from warpcli.backends.buffers import Buffer, as_batch
from warpcli.backends.interface import Backend
from warpcli.geometry.grid import Pixels, homogeneous
from warpcli.ops.positions import Positions
from warpcli.ops.sampling import convert, sample
from warpcli.ops.spline import spline_coefficients, spline_margins
from warpcli.options import COPYING_MODES, Sampling


class Source:
    """Holds `pixels` on the backend's device, in the form that the mode reads. Results have the type `dtype`."""

    def __init__(
        self, backend: Backend, pixels: Pixels, sampling: Sampling, dtype: np.dtype, *, prefiltered: bool = False
    ) -> None:
        self.backend, self.sampling, self.dtype = backend, sampling, dtype
        self._image = backend.upload(as_batch(pixels[...]))
        self._shift: np.ndarray | None = None
        if sampling.mode in COPYING_MODES:
            self._image = convert(backend, self._image, dtype.name)
        elif sampling.mode == "bspline" and not prefiltered:
            real = np.result_type(dtype, np.float32).name
            self._image = spline_coefficients(backend, self._image, sampling, real)
            margins = spline_margins(sampling, real)
            self._shift = homogeneous(np.eye(len(margins)), np.array(margins))

    def sample(self, positions: Positions, out: Buffer) -> None:
        if self._shift is not None:
            positions = positions._replace(mapping=positions.mapping.then(self._shift))
        sample(self.backend, self._image, positions, self.sampling, out)

    def sample_into(self, positions: Positions, pixels: np.ndarray) -> None:
        """Fill `pixels`, shaped (*positions.shape, channels)."""
        array = as_batch(pixels)
        out = self.backend.destination(array)
        self.sample(positions, out)
        self.backend.download(out, array)
