"""Run by test_cuda_driver.py in a process of its own, with the path of a stub libcuda. All above it is real."""

import ctypes
import sys

import numpy as np
import pytest
from cuda.bindings import driver as api

import warpcli
from support import cuda_shim
from warpcli.backends.cuda import nvrtc
from warpcli.backends.cuda.backend import CudaBackend, shared_backend
from warpcli.backends.cuda.driver import open_device

stub, streams = ctypes.CDLL(sys.argv[1]), []
device = open_device()
assert (device.name, device.capability, device.target, device.memory) == ("Stub", "8.6", "sm_86", 1 << 33)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p, ctypes.c_void_p)
def on_launch(function, blocks, threads, stream, arguments):
    (variant,) = [variant for variant, handle in device._functions.items() if int(handle) == function]
    streams.append(stream)
    cuda_shim.host_kernel(variant)(blocks, threads, arguments, False)


ctypes.c_void_p.in_dll(stub, "on_launch").value = ctypes.cast(on_launch, ctypes.c_void_p).value
image, flow = np.float32([10, 20, 30]), np.full((3, 1), 0.5, np.float32)
assert warpcli.warp(image, flow, backend="cuda").tolist() == [15, 25, 15]
assert streams == [shared_backend(device).stream]
assert CudaBackend(device, stream=0).stream == int(api.CU_STREAM_LEGACY)
assert int(api.cuCtxGetCurrent()[1]) == 0

backend = CudaBackend(device, stream=0x7F12_3456_7890)
buffer = backend.upload(image[None, None])
backend.clear(buffer)
assert (backend.download(buffer).tolist(), backend.room()) == ([[[0, 0, 0]]], 1 << 31)
with pytest.raises(warpcli.WarpError, match="cuMemAlloc failed with CUDA_ERROR_OUT_OF_MEMORY"):
    backend.empty((1, 1, 1 << 32), "uint8")
print("done with NVRTC", nvrtc.version()[0])
