"""What a device has to offer."""

from typing import Protocol

import numpy as np

from warpcli._native import PackedMapping
from warpcli.backends.blueprints import AddressedJob
from warpcli.backends.buffers import Buffer
from warpcli.backends.jobs import Job, Recipe

# A call to a kernel, whose arrays have been seen to fit it. Either kind has:
#   kernel   its name in kernels/cpu/table.cpp
#   packed   its struct, with the arrays' addresses
#   outline  equal for jobs that take the same launches on a GPU, wherever their arrays lie
#   cost     roughly how many elements it touches
#   sums     None, unless it adds to an image that has to be cleared first
Launchable = Job | AddressedJob


class Backend(Protocol):
    """NumPy arrays here are shaped (batch, channels, *spatial), with any strides."""

    name: str

    def fuses_gradients(self, shape: tuple[int, ...], itemsize: int) -> bool:
        """Whether `derive` should fill the gradient of such an image in the same pass."""

    def room(self) -> int | None:
        """How many bytes one image may take now, on a device with memory of its own."""

    def trim(self) -> None:
        """Call when a job has dropped its buffers, to give back most of the memory that was kept for reuse."""

    def upload(self, array: np.ndarray) -> Buffer:
        """The array's values on the device."""

    def empty(self, shape: tuple[int, ...], dtype: str) -> Buffer:
        """New memory on the device."""

    def destination(self, array: np.ndarray) -> Buffer:
        """Memory for a result that `download` will put into `array`; on the CPU, that array itself."""

    def download(self, buffer: Buffer, into: np.ndarray | None = None) -> np.ndarray:
        """The values of a buffer that this backend made."""

    def clear(self, buffer: Buffer) -> None:
        """Zero a buffer whose elements fill one range of memory."""

    def run(self, job: Launchable) -> None:
        """Run a kernel. A scatter starts from zero, whatever its image held."""

    def launch(self, recipe: Recipe, mapping: PackedMapping, arrays: tuple) -> None:
        """`run(Job(recipe, mapping, arrays))`, which a small call may do quicker."""
