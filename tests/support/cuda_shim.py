"""A stand-in for the CUDA driver, on which the real entry points run as host code. For tests only.

Everything above the driver is the product's own: variants, launch geometry, argument packing and copies. The stand-in
refuses what the driver's documentation says the driver refuses. It cannot show races, or anything about speed.
"""

import ctypes
import hashlib
import os
import subprocess
import threading
from array import array
from functools import cache, partial, wraps
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from warpcli.backends.cuda import compiler, driver
from warpcli.backends.cuda.backend import CudaBackend
from warpcli.options.sampling import MODES

HEADER = Path(__file__).with_suffix(".h")
BUILDS = Path(__file__).parents[2] / "build" / "cuda_shim"
DIMS = (1, 2, 3)


def modes(where):
    return [number for number, mode in enumerate(MODES.values()) if where(mode)]


BLENDING = modes(lambda mode: not mode.copies)
DIFFERENTIABLE = modes(lambda mode: mode.differentiable)
# Each source's templates, with every value of their numeric arguments. Types are built as tests ask for them.
TEMPLATES = {
    "place.cu": {"place": [*product(DIMS)]},
    "sample.cu": {"sample": [*product(DIMS, BLENDING, [0]), *product([2], BLENDING, (2, 4))]},
    "pick.cu": {"pick": [*product(DIMS, modes(lambda mode: mode.copies))]},
    "derive.cu": {"derive": [*product(DIMS, DIFFERENTIABLE, (1, 2))]},
    "scatter.cu": {"scatter": [*product(DIMS, DIFFERENTIABLE, [0]), *product(DIMS, DIFFERENTIABLE[1:], [1])]},
    "prefilter.cu": {"prefilter": [*product((0, 1, 2))]},
    "resize.cu": {"make_windows": [*product(BLENDING)], "resize": [()]},
    "affine.cu": {"affine_parts": [()], "affine_moments": [()]},
    "finish.cu": {"finish": [()]},
    "pool.cu": {name: [*product(DIMS)] for name in ("pool", "pool_gather", "pool_scatter", "pool_check")},
}

libc = ctypes.CDLL(None if os.name == "posix" else "ucrtbase")
libc.malloc.restype, libc.malloc.argtypes, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_size_t], [ctypes.c_void_p]


def symbol(template, numbers):
    return "_".join(["run", template, *map(str, numbers)])


@cache
def library(source, types):
    """CXX and CXXFLAGS are respected, so the kernels can be run under a sanitizer."""
    text = f'#include "{HEADER.name}"\n#include "{source}"\n'
    for template, choices in TEMPLATES[source].items():
        for numbers in choices:
            kernel = f"warp::device::{template}<{', '.join(map(str, types + numbers))}>"
            text += (
                f'extern "C" bool {symbol(template, numbers)}(void* c, long b, long t, void** a, int backwards) '
                f"{{ return run_grid({kernel}, c, b, t, a, backwards); }}\n"
            )
    level = "-O2" if source == "prefilter.cu" else "-O0"  # the others take longer to optimise than to run
    flags = f"-std=c++20 {level} -ffp-contract=off -shared -fPIC -fvisibility-inlines-hidden -Wl,-Bsymbolic".split()
    command = [os.environ.get("CXX", "g++"), *flags, *os.environ.get("CXXFLAGS", "").split()]
    key = repr((command, text, HEADER.read_bytes(), compiler.sources_digest()))
    path = BUILDS / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.so"
    if not path.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=BUILDS) as folder:
            draft, includes = Path(folder) / path.name, [f"-I{HEADER.parent}", f"-I{compiler.SOURCES / 'cuda'}"]
            subprocess.run([*command, *includes, "-x", "c++", "-", "-o", draft], input=text.encode(), check=True)
            draft.replace(path)
    return ctypes.PyDLL(str(path))  # keeps the GIL, so launches take turns as they do on a stream


def host_kernel(variant):
    """A function of the number of blocks, their size, cuLaunchKernel's `kernelParams`, and whether to go backwards."""
    types = tuple(each for each in variant.arguments if isinstance(each, str))
    built, constants = library(variant.source, types), array("q", variant.constants.flat()).tobytes()
    assert len(constants) == built.constants_size()
    entry = getattr(built, symbol(variant.template, variant.arguments[len(types) :]))
    entry.argtypes = [ctypes.c_char_p, ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_int]
    entry.restype = ctypes.c_bool
    return partial(entry, constants)


def in_context(method):
    @wraps(method)
    def guarded(self, *arguments):
        self.calls.append(method.__name__)
        return method(self, *arguments) if self.thread.contexts else (self.codes.CUDA_ERROR_INVALID_CONTEXT, None)

    return guarded


class ThreadState(threading.local):
    def __init__(self):
        self.contexts, self.capture_mode = [], 0


class FakeDriver:
    """The part of `cuda.bindings.driver` that the backend uses. Device memory is host memory, full of garbage."""

    def __init__(self):
        real = pytest.importorskip("cuda.bindings.driver")
        self.CUdevice_attribute, self.CUstreamCaptureMode = real.CUdevice_attribute, real.CUstreamCaptureMode
        self.codes, self.ok = real.CUresult, real.CUresult.CUDA_SUCCESS
        self.thread, self.lock = ThreadState(), threading.RLock()
        self.memory, self.version, self.capability, self.init_result = 1 << 31, 99000, (9, 0), self.ok
        self.allocations = {}
        self.calls, self.launches = [], []  # names; (variant, stream)
        self.owns_all_memory = True  # false where CPU tensors stand in for CUDA ones
        self.variants = []
        self.page_locked = {}
        self.handles = count(1000)
        self.copy_streams = set()

    def compiled(self, variant, target):
        self.variants.append(variant)
        return compiler.Compiled(variant.name.encode(), b"%d" % self.variants.index(variant))

    def holds(self, address, size=1):
        spans = self.allocations.copy().items()
        return not self.owns_all_memory or any(start <= address <= start + n - size for start, n in spans)

    def cuInit(self, flags):
        return (self.init_result,)

    def cuDriverGetVersion(self):
        return self.ok, self.version

    def cuDeviceGet(self, ordinal):
        return self.ok, ordinal

    def cuDeviceGetName(self, length, device):
        return self.ok, b"Host shim\0".ljust(length)

    def cuDeviceGetAttribute(self, attribute, device):
        return self.ok, self.capability[attribute.name.endswith("MINOR")]

    def cuDeviceTotalMem(self, device):
        return self.ok, self.memory

    def cuDevicePrimaryCtxRetain(self, device):
        return self.ok, 100 + device

    def cuCtxGetCurrent(self):
        return self.ok, (self.thread.contexts or [0])[-1]

    def cuCtxPushCurrent(self, context):
        self.thread.contexts.append(context)
        return (self.ok,)

    def cuCtxPopCurrent(self):
        return self.ok, self.thread.contexts.pop()

    def cuThreadExchangeStreamCaptureMode(self, mode):
        mode, self.thread.capture_mode = self.thread.capture_mode, mode
        return self.ok, mode

    @in_context
    def cuModuleLoadData(self, cubin):
        assert self.thread.capture_mode == self.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        return self.ok, self.variants[int(cubin)]

    @in_context
    def cuModuleGetFunction(self, variant, name):
        assert name == variant.name.encode()
        return self.ok, (variant, host_kernel(variant), self.thread.contexts[-1])

    @in_context
    def cuLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra):
        variant, kernel, context = function
        if context != self.thread.contexts[-1]:
            return (self.codes.CUDA_ERROR_INVALID_HANDLE,)
        if not (0 < gx < 2**31 and 0 < bx <= 1024) or (gy, gz, by, bz, shared, extra) != (1, 1, 1, 1, 0, 0):
            return (self.codes.CUDA_ERROR_INVALID_VALUE,)
        job = ctypes.cast(arguments, ctypes.POINTER(ctypes.POINTER(ctypes.c_uint64)))[0]
        types = (1, 1, *variant.constants.pool_types) if variant.source == "pool.cu" else variant.constants.types
        if not all(self.holds(job[7 * n]) for n, code in enumerate(types) if code):
            return (self.codes.CUDA_ERROR_ILLEGAL_ADDRESS,)
        self.launches.append((variant, stream))
        together = kernel(gx, bx, arguments, len(self.launches) % 2)  # no kernel may count on the order of threads
        return (self.ok if together else self.codes.CUDA_ERROR_LAUNCH_FAILED,)

    @in_context
    def cuMemGetInfo(self):
        return self.ok, self.memory - sum(self.allocations.copy().values()), self.memory

    @in_context
    def cuMemAlloc(self, size):
        with self.lock:
            used = sum(self.allocations.copy().values()) + size
            if not size or used > self.memory:
                return self.codes.CUDA_ERROR_OUT_OF_MEMORY if size else self.codes.CUDA_ERROR_INVALID_VALUE, None
            address = ctypes.memset(libc.malloc(size), 0xFE, size)
            self.allocations[address] = size
        return self.ok, address

    @in_context
    def cuMemFree(self, address):
        del self.allocations[address]
        libc.free(address)
        return (self.ok,)

    @in_context
    def cuMemHostAlloc(self, size, flags):
        memory = ctypes.create_string_buffer(size)
        self.page_locked[ctypes.addressof(memory)] = memory
        return self.ok, ctypes.addressof(memory)

    @in_context
    def cuStreamCreate(self, flags):
        return self.ok, next(self.handles)

    @in_context
    def cuEventCreate(self, flags):
        return self.ok, next(self.handles)

    @in_context
    def cuEventRecord(self, event, stream):
        return (self.ok,)

    @in_context
    def cuStreamWaitEvent(self, stream, event, flags):
        return (self.ok,)

    @in_context
    def cuMemsetD8Async(self, address, value, size, stream):
        assert self.holds(address, size)
        ctypes.memset(address, value, size)
        return (self.ok,)

    @in_context
    def cuMemcpyHtoDAsync(self, device, host, size, stream):
        assert self.holds(device, size)
        assert size <= len(self.page_locked[host])
        self.copy_streams.add(stream)
        ctypes.memmove(device, host, size)
        return (self.ok,)

    @in_context
    def cuMemcpyDtoHAsync(self, host, device, size, stream):
        assert self.holds(device, size)
        assert size <= len(self.page_locked[host])
        self.copy_streams.add(stream)
        ctypes.memmove(host, device, size)
        return (self.ok,)

    @in_context
    def cuStreamSynchronize(self, stream):
        return (self.ok,)


def install(monkeypatch):
    """Until the test ends, `backend="cuda"` means a fresh stand-in."""
    if os.name != "posix":
        pytest.skip("the stand-in is built with POSIX's calls")
    fake = FakeDriver()
    monkeypatch.setattr(driver, "bindings", lambda: fake)
    monkeypatch.setattr(driver, "_devices", {})
    monkeypatch.setattr(compiler, "compiled", fake.compiled)
    return fake


def send_tensors_to(fake, monkeypatch, stream=0):
    """Until `monkeypatch` is undone, CPU tensors take the way of CUDA ones."""
    import torch

    from warpcli.functional import tensors

    fake.owns_all_memory = False
    monkeypatch.setattr(CudaBackend, "name", "cpu")  # so that it takes their memory for its own
    backend = tensors._on_stream.__wrapped__(torch.device("cpu"), stream, torch.are_deterministic_algorithms_enabled())
    monkeypatch.setattr(tensors, "_ON_TORCH_THREADS", backend)


def require_gpu():
    """Skips the test without a GPU, unless WARP_REQUIRE_GPU says that there has to be one."""
    try:
        driver.open_device().plans.clear()  # so that a test may change how they are made
    except driver.WarpError as error:
        (pytest.fail if os.environ.get("WARP_REQUIRE_GPU") else pytest.skip)(str(error))
