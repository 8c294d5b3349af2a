"""What a device has to offer."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from warpcli.backends.buffers import Buffer, Layout
from warpcli.backends.jobs import Job
from warpcli.backends.pool_jobs import PoolJob


class Backend(Protocol):
    """NumPy arrays here are shaped (batch, channels, *spatial), with any strides."""

    name: str

    def fuses_gradients(self, image: Layout) -> bool:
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

    def run(self, job: Job | PoolJob, addresses: Sequence[int]) -> None:
        """Run a kernel on the arrays at `addresses`, which follow the order of `job.arrays`.

        A scatter starts from zero, whatever its image held.
        """
