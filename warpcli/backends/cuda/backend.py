"""The CUDA backend: memory on a GPU, and jobs launched on one of its streams."""

import struct
from array import array as Words
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from warpcli._native import PackedMapping
from warpcli.backends.buffers import Buffer, Layout, layout_of
from warpcli.backends.cuda.copies import Copier
from warpcli.backends.cuda.driver import Device
from warpcli.backends.cuda.launch import THREADS
from warpcli.backends.cuda.memory import Pool
from warpcli.backends.cuda.variants import schedule_job
from warpcli.backends.interface import Launchable
from warpcli.backends.jobs import Job, Recipe

# CU_STREAM_LEGACY. It is what torch means by stream 0, which cuda-bindings can be told to read otherwise.
_DEFAULT_STREAM = 1
_WORD = 8
_LAUNCH = struct.Struct("=7Q 16x")  # a `Launch` (kernels/cuda/threads.cuh), and room for two pointers
_MOST_PLANS = 1024


class CudaBackend:
    """`scratch(size)` gives bytes that stay usable on `stream` after their owner is dropped. Only copies wait."""

    name = "cuda"

    def __init__(
        self, device: Device, stream: int = 0, scratch: Callable[[int], Buffer] | None = None, repeatable: bool = False
    ) -> None:
        self.device = device
        self.stream = stream or _DEFAULT_STREAM
        self._scratch = scratch
        self._repeatable = repeatable
        self._pool = Pool(device, self.stream)
        self._copier = Copier(device, self.stream)

    def fuses_gradients(self, shape: tuple[int, ...], itemsize: int) -> bool:
        return not self._repeatable  # a repeatable sum goes over the points twice

    def room(self) -> int:
        free, _ = self.device.call("cuMemGetInfo")
        return (free + self._pool.idle_bytes) // 2

    def trim(self) -> None:
        self._pool.trim()

    def upload(self, array: np.ndarray) -> Buffer:
        """What a broadcast array repeats is sent once."""
        once = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
        host = once if _is_dense(once) else np.array(once, once.dtype.newbyteorder("="), order="K")
        buffer = self.destination(host)
        self._copier.to_device(buffer.address, host.ctypes.data, host.nbytes)
        strides = tuple(
            ours if theirs else 0 for ours, theirs in zip(buffer.layout.strides, array.strides, strict=True)
        )
        return buffer._replace(layout=Layout(buffer.layout.dtype, array.shape, strides))

    def empty(self, shape: tuple[int, ...], dtype: str) -> Buffer:
        return self._allocate(Layout.dense(shape, dtype))

    def destination(self, array: np.ndarray) -> Buffer:
        """Return a buffer with its axes in the order that they have in the array's memory."""
        like = array if _is_dense(array) else np.empty_like(array, array.dtype.newbyteorder("="))
        return self._allocate(layout_of(like.dtype, like.shape, like.strides))

    def download(self, buffer: Buffer, into: np.ndarray | None = None) -> np.ndarray:
        dtype, shape, strides = buffer.layout
        memory = buffer.owner
        if 0 in shape:
            return np.empty(shape, dtype) if into is None else into
        if into is not None and _is_dense(into) and layout_of(into.dtype, into.shape, into.strides) == buffer.layout:
            self._copier.to_host(into.ctypes.data, buffer.address, into.nbytes)
            return into
        host = np.empty(memory.size, np.uint8)
        self._copier.to_host(host.ctypes.data, memory.address, memory.size)
        steps = [stride * np.dtype(dtype).itemsize for stride in strides]
        values = np.ndarray(shape, dtype, host.data, buffer.address - memory.address, steps)
        if into is None:
            return values
        into[...] = values
        return into

    def clear(self, buffer: Buffer) -> None:
        self._clear(buffer.address, buffer.layout.nbytes)

    def run(self, job: Launchable) -> None:
        if sums := job.sums:
            self._clear(*sums[:2])
        if job.cost == 0:
            return
        key = job.outline, self._repeatable
        launches, scratch_bytes = self.device.plans.get(key) or self._plan(job, key)
        scratch = None
        if scratch_bytes:
            scratch = self._scratch(scratch_bytes) if self._scratch else self.empty((scratch_bytes,), "uint8")
            self.clear(scratch)
        for function, blocks, geometry in launches:
            self._launch(function, blocks, job.packed, geometry, scratch.address if scratch else 0)

    def launch(self, recipe: Recipe, mapping: PackedMapping, arrays: tuple) -> None:
        self.run(Job(recipe, mapping, arrays))

    def _plan(self, job: Launchable, key: Hashable) -> tuple[list[tuple[Any, int, bytes]], int]:
        """Return the job's launches and its bytes of scratch memory. Working them out takes as long as a small job."""
        schedule = schedule_job(job, self._repeatable)
        launches = [
            (self.device.function(variant), threads.blocks, _LAUNCH.pack(0, schedule.sum_bits, *threads[:5]))
            for variant, threads in schedule.launches
            if threads.total
        ]
        plans = self.device.plans
        if len(plans) >= _MOST_PLANS:
            plans.clear()
        plans[key] = plan = launches, schedule.sum_bytes
        return plan

    def _launch(self, function: Any, blocks: int, job: bytes, geometry: bytes, scratch: int) -> None:
        """Pass a pointer to each of the kernel's two arguments. The driver copies both before it returns."""
        words = Words("Q", job + geometry)
        start, count = words.buffer_info()
        words[len(job) // _WORD] = scratch  # `Launch.sums`
        words[-2] = start
        words[-1] = start + len(job)
        pointers = start + (count - 2) * _WORD
        self.device.call("cuLaunchKernel", function, blocks, 1, 1, THREADS, 1, 1, 0, self.stream, pointers, 0)

    def _clear(self, address: int, size: int) -> None:
        if size:
            self.device.call("cuMemsetD8Async", address, 0, size, self.stream)

    def _allocate(self, layout: Layout) -> Buffer:
        memory = self._pool.take(layout.nbytes)
        return Buffer(memory.address, layout, memory, self.name)


_shared: dict[Device, CudaBackend] = {}


def shared_backend(device: Device) -> CudaBackend:
    """The one for arrays and files. Jobs on different threads share buffers, so their kernels share a stream."""
    return _shared.get(device) or _shared.setdefault(device, CudaBackend(device, device.new_stream()))


def _is_dense(array: np.ndarray) -> bool:
    """Whether the elements fill one range of memory, upwards from the first, in a form that a kernel can read."""
    slowest_first = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
    return array.dtype.isnative and array.transpose(slowest_first).flags.c_contiguous
