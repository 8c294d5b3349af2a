"""Checked calls to the CUDA driver, and a GPU with its context and loaded kernels."""

import os
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from warpcli.backends.cuda import compiler, nvrtc
from warpcli.backends.cuda.variants import KernelVariant
from warpcli.errors import WarpError

_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING
_REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": "The driver sees no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES.",
    "CUDA_ERROR_OUT_OF_MEMORY": "The GPU is out of memory. Close other programs that use it, or run on the CPU.",
    "CUDA_ERROR_NOT_INITIALIZED": "CUDA cannot be used after a fork. Start worker processes with the 'spawn' method.",
    "CUDA_ERROR_STUB_LIBRARY": "libcuda is the toolkit's stub. Install the NVIDIA driver.",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "The driver's library and kernel module differ. Restart the machine.",
}


class CudaError(WarpError, RuntimeError):
    """The driver refused a call. A RuntimeError too, as torch's CUDA errors are."""


def bindings() -> Any:
    return nvrtc.import_bindings("driver")


def checked(api: Any, name: str, *arguments: Any) -> Any:
    """The result of a driver function, or a tuple where it has none or several."""
    results = getattr(api, name)(*arguments)
    if status := results[0]:
        raise CudaError(f"{name} failed with {status.name}. {_REMEDIES.get(status.name, '')}".strip())
    return results[1] if len(results) == 2 else results[1:]


class Device:
    """One GPU, through its primary context, which is also torch's. Any thread may use it."""

    def __init__(self, api: Any, ordinal: int) -> None:
        self._api, call = api, partial(checked, api)
        handle, attributes = call("cuDeviceGet", ordinal), api.CUdevice_attribute
        self.name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode(errors="replace")
        major = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
        minor = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
        nvrtc.load_for(call("cuDriverGetVersion") // 1000, (major, minor))
        self.capability, self.target = f"{major}.{minor}", compiler.target_for(major, minor)
        self.memory = call("cuDeviceTotalMem", handle)
        self.process = os.getpid()
        self._context = int(call("cuDevicePrimaryCtxRetain", handle))
        self.plans: dict[Hashable, Any] = {}  # the launches of recent jobs, which the backends of all streams share
        self._functions: dict[KernelVariant, Any] = {}
        self._loading: dict[KernelVariant, threading.Lock] = {}

    def call(self, name: str, *arguments: Any) -> Any:
        """Call the driver with this GPU's context current."""
        if int(self._api.cuCtxGetCurrent()[1] or 0) == self._context:
            return checked(self._api, name, *arguments)
        with self.current():
            return checked(self._api, name, *arguments)

    @contextmanager
    def current(self) -> Iterator[None]:
        """The thread's own context is put back afterwards, as it is also torch's current device."""
        checked(self._api, "cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            checked(self._api, "cuCtxPopCurrent")

    def new_stream(self) -> int:
        """One that neither waits for the default stream nor holds it up."""
        return int(self.call("cuStreamCreate", _NON_BLOCKING))

    def function(self, variant: KernelVariant) -> Any:
        """Compiled and loaded on first use, and never unloaded: a captured graph may hold it."""
        if (loaded := self._functions.get(variant)) is not None:
            return loaded
        with self._loading.setdefault(variant, threading.Lock()):
            if variant not in self._functions:
                self._functions[variant] = self._load(compiler.compiled(variant, self.target))
        return self._functions[variant]

    def _load(self, kernel: compiler.Compiled) -> Any:
        # A graph capture forbids calls that it cannot record, unless the thread vouches for them. Loading is safe.
        relaxed = self._api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = self.call("cuThreadExchangeStreamCaptureMode", relaxed)
        try:
            return self.call("cuModuleGetFunction", self.call("cuModuleLoadData", kernel.code), kernel.symbol)
        finally:
            self.call("cuThreadExchangeStreamCaptureMode", mode)


_devices: dict[int, Device] = {}


def open_device(ordinal: int = 0) -> Device:
    """The GPU of that number, or a WarpError that says what is missing."""
    if ordinal not in _devices:
        api = bindings()
        _start_driver(api)
        _devices.setdefault(ordinal, Device(api, ordinal))
    device = _devices[ordinal]
    if device.process != os.getpid():
        raise CudaError(_REMEDIES["CUDA_ERROR_NOT_INITIALIZED"])
    return device


def _start_driver(api: Any) -> None:
    try:
        checked(api, "cuInit", 0)
    except CudaError:
        raise
    except RuntimeError as error:  # the bindings load the driver's library on the first call
        raise CudaError("No NVIDIA driver is installed, so there is no GPU to use.") from error
