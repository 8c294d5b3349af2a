"""Compiles a variant with NVRTC, which needs no GPU, and keeps the result on disk."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from warpcli import _native
from warpcli.backends.cuda.variants import Variant
from warpcli.errors import WarpError, require

SOURCES = Path(_native.__file__).with_name("_kernels")
_DIGEST_SIZE = hashlib.sha256().digest_size


class Compiled(NamedTuple):
    symbol: bytes
    cubin: bytes


@cache
def _nvrtc() -> Any:
    nvrtc = require("cuda.bindings.nvrtc", "cuda", "The CUDA backend")
    try:
        nvrtc.nvrtcVersion()
    except RuntimeError as error:  # the bindings load the library on the first call
        raise WarpError(
            "The CUDA backend needs NVRTC. Install it with: pip install '.[cuda]' (in the warp source folder)"
        ) from error
    return nvrtc


def _call(name: str, *arguments: Any) -> Any:
    status, *results = getattr(_nvrtc(), name)(*arguments)
    if status:
        raise RuntimeError(f"{name} failed with {status.name}")
    return results[0] if len(results) == 1 else tuple(results)


def nvrtc_version() -> tuple[int, int]:
    return _call("nvrtcVersion")


def architecture_for(major: int, minor: int) -> int:
    """What to compile for, such as 86. A cubin for minor version 0 also runs on the later ones."""
    known = {10 * major, 10 * major + minor}.intersection(_call("nvrtcGetSupportedArchs"))
    if not known:
        version = "{}.{}".format(*nvrtc_version())
        raise WarpError(
            f"NVRTC {version} cannot compile for this GPU, of compute capability {major}.{minor}. "
            "Install a version of NVRTC and cuda-bindings that can."
        )
    return max(known)


def compile_variant(variant: Variant, architecture: int) -> tuple[Compiled, str]:
    """The kernel, and the compiler's report of its registers and spills."""
    source = SOURCES / "cuda" / variant.source
    options, name = _options(variant, architecture), variant.name.encode()
    # NVRTC looks for headers beside the program's name, so a bare one would take them from the working directory.
    program = _call("nvrtcCreateProgram", source.read_bytes(), os.fsencode(source), 0, [], [])
    try:
        _call("nvrtcAddNameExpression", program, name)
        (status,) = _nvrtc().nvrtcCompileProgram(program, len(options), options)
        report = _fetch("nvrtcGetProgramLog", program).rstrip(b"\0").decode(errors="replace")
        if status.name == "NVRTC_ERROR_BUILTIN_OPERATION_FAILURE":
            raise WarpError("NVRTC cannot load libnvrtc-builtins. Add the folder that holds it to LD_LIBRARY_PATH.")
        if status:
            raise RuntimeError(f"NVRTC could not compile {variant.name} ({status.name}):\n{report}")
        return Compiled(_call("nvrtcGetLoweredName", program, name), _fetch("nvrtcGetCUBIN", program)), report
    finally:
        _call("nvrtcDestroyProgram", program)


def _options(variant: Variant, architecture: int) -> list[bytes]:
    constants = ",".join(map(str, variant.constants.flat()))
    options = f"--gpu-architecture=sm_{architecture} --std=c++20 --fmad=false --ptxas-options=-v"
    options += " --device-as-default-execution-space"  # or NVRTC 13.0 takes generic lambdas for host code
    options += " --diag-suppress=549"  # wrongly warns of variables that a lambda captures before they are set
    if nvrtc_version() >= (12, 9):
        options += " --no-cache"  # its own would start the driver, and keep a second copy
    return [*options.encode().split(), f"-DWARP_CONSTANTS={constants}".encode()]


def _fetch(getter: str, program: Any) -> bytes:
    filled = bytearray(_call(getter + "Size", program))
    _call(getter, program, filled)
    return bytes(filled)


def compiled(variant: Variant, architecture: int) -> Compiled:
    """From the cache, or else compiled and put there. A cache that is damaged or read-only only costs time."""
    key = repr((sources_digest(), nvrtc_version(), variant.name, _options(variant, architecture)))
    path = cache_folder() / hashlib.sha256(key.encode()).hexdigest()
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_SIZE] == hashlib.sha256(stored[_DIGEST_SIZE:]).digest():
            return Compiled(*stored[_DIGEST_SIZE:].split(b"\0", 1))
    kernel, _ = compile_variant(variant, architecture)
    with suppress(OSError):
        _store(path, b"\0".join(kernel))
    return kernel


def cache_folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (Path's version raises)
    return Path(home) / "warpcli" / "cuda"


def _store(path: Path, content: bytes) -> None:
    """Another process sees the whole entry or none of it."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder) / path.name
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)


@cache
def sources_digest() -> str:
    files = sorted(path for pattern in ("core/*.h", "cuda/*.cu*") for path in SOURCES.glob(pattern))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files)).hexdigest()
