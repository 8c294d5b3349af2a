"""Checked calls to the CUDA driver, and a GPU with its context and loaded kernels."""

import os
import threading
from functools import partial
from typing import Any

from warpcli.backends.cuda import compiler
from warpcli.backends.cuda.variants import Variant
from warpcli.errors import WarpError, require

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
    return require("cuda.bindings.driver", "cuda", "The CUDA backend")


def checked(api: Any, name: str, *arguments: Any) -> Any:
    """The result of a driver function, or a tuple where it has none or several."""
    status, *results = getattr(api, name)(*arguments)
    if status:
        raise CudaError(f"{name} failed with {status.name}. {_REMEDIES.get(status.name, '')}".strip())
    return results[0] if len(results) == 1 else tuple(results)


class Device:
    """One GPU, through its primary context, which is also torch's. Any thread may use it."""

    def __init__(self, api: Any, ordinal: int) -> None:
        self._api, call = api, partial(checked, api)
        handle, attributes = call("cuDeviceGet", ordinal), api.CUdevice_attribute
        self.name = call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode(errors="replace")
        major = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle)
        minor = call("cuDeviceGetAttribute", attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle)
        self.capability, self.architecture = f"{major}.{minor}", compiler.architecture_for(major, minor)
        self.memory = call("cuDeviceTotalMem", handle)
        self.process = os.getpid()
        self._context = call("cuDevicePrimaryCtxRetain", handle)
        self._functions: dict[Variant, Any] = {}
        self._loading = threading.Lock()

    def call(self, name: str, *arguments: Any) -> Any:
        """With this GPU's context current. The thread's own is put back, as it is also torch's current device."""
        api = self._api
        if int(checked(api, "cuCtxGetCurrent")) == int(self._context):
            return checked(api, name, *arguments)
        checked(api, "cuCtxPushCurrent", self._context)
        try:
            return checked(api, name, *arguments)
        finally:
            checked(api, "cuCtxPopCurrent")

    def function(self, variant: Variant) -> Any:
        """Compiled and loaded on first use, and never unloaded: a captured graph may hold it."""
        if variant not in self._functions:
            with self._loading:
                if variant not in self._functions:
                    self._functions[variant] = self._load(compiler.compiled(variant, self.architecture))
        return self._functions[variant]

    def _load(self, kernel: compiler.Compiled) -> Any:
        # A graph capture forbids calls that it cannot record, unless the thread vouches for them. Loading is safe.
        relaxed = self._api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = self.call("cuThreadExchangeStreamCaptureMode", relaxed)
        try:
            return self.call("cuModuleGetFunction", self.call("cuModuleLoadData", kernel.cubin), kernel.symbol)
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
    offered, needed = checked(api, "cuDriverGetVersion") // 1000, compiler.nvrtc_version()[0]
    if offered < needed:
        raise CudaError(
            f"The NVIDIA driver is for CUDA {offered}, but NVRTC is from CUDA {needed}. "
            f"Update the driver, or install 'cuda-bindings=={offered}.*' and nvidia-cuda-nvrtc-cu{offered}."
        )
