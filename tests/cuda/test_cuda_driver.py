"""What the backend asks of the driver: contexts, streams, memory and errors."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warpcli
from support import cuda_shim
from warpcli.backends.choice import choose_backend
from warpcli.backends.cuda import driver
from warpcli.backends.cuda.copies import PIECE
from warpcli.backends.cuda.launch import share_out

HERE = Path(__file__).parent
NVRTC_12 = Path(sys.prefix) / "nvrtc12"


def shifted():
    return warpcli.warp(np.float32([10, 20, 30]), np.full((3, 1), 0.5, np.float32), backend="cuda").tolist()


@pytest.fixture
def on_stub(tmp_path):
    """`on_stub(driver_version, *python_arguments)` gives what a process prints, with the real bindings and NVRTC."""
    if sys.platform != "linux":
        pytest.skip("the stub is a Linux library")
    if not NVRTC_12.is_dir():
        pytest.skip("needs the second NVRTC that tests/run installs")
    pytest.importorskip("cuda.bindings.driver")
    stub = tmp_path / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", f"-Wl,-soname,{stub.name}", HERE / "libcuda.c", "-o", stub], check=True)

    def run(driver_version, *arguments):
        paths = os.pathsep.join([str(HERE.parent), *sys.path, str(NVRTC_12)])
        environment = os.environ | {"PYTHONPATH": paths, "XDG_CACHE_HOME": str(tmp_path), "STUB_DRIVER": driver_version}
        command = [sys.executable, *arguments, stub]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.mark.parametrize("cuda", [12, 13])
def test_the_real_bindings_pass_on_every_call_with_the_drivers_own_nvrtc(on_stub, cuda):
    assert on_stub(f"{cuda}040", HERE / "through_bindings.py") == f"done with NVRTC {cuda}\n"


@pytest.mark.parametrize(
    ("before", "advice"),
    [
        ("nvrtc.version()", "NVRTC 13 was loaded first"),
        ("nvrtc.metadata.distributions = lambda name: []", "nvidia-cuda-nvrtc-cu12"),
    ],
)
def test_a_cuda_12_driver_with_nvrtc_13_is_told_what_helps(on_stub, before, advice):
    script = f"""
import ctypes, sys
from warpcli.backends.cuda import driver
from warpcli.backends.cuda import nvrtc
ctypes.CDLL(sys.argv[1])
{before}
try:
    driver.open_device()
except ValueError as error:
    print(error)
"""
    assert advice in on_stub("12040", "-c", script)


def test_threads_keep_their_own_context_and_load_a_kernel_once(shim):
    def work(contexts):
        shim.thread.contexts = list(contexts)
        return shifted(), shim.thread.contexts, shim.thread.capture_mode

    before = [[], [100], [101], [100, 101]]  # none, this GPU's, another's
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, before)) == [([15, 25, 15], each, 0) for each in before]
    assert shim.calls.count("cuModuleLoadData") == 1


def test_tensors_use_their_stream_and_never_copy_allocate_or_wait(shim, monkeypatch, deterministic):
    import torch

    from warpcli import functional

    cuda_shim.send_tensors_to(shim, monkeypatch, stream=77)
    image, field = torch.rand(1, 2, 6, 6, requires_grad=True), torch.rand(1, 2, 6, 6, requires_grad=True)
    functional.warp(image, field).sum().backward()
    functional.max_pool2d(image, 2)
    assert {stream for _, stream in shim.launches} == {77}
    assert set(shim.calls) == {"cuModuleLoadData", "cuModuleGetFunction", "cuLaunchKernel", "cuMemsetD8Async"}


def test_a_backward_pass_is_one_launch(shim, monkeypatch):
    import torch

    from warpcli import functional

    cuda_shim.send_tensors_to(shim, monkeypatch)
    for _ in range(2):
        image, grid = torch.rand(1, 2, 6, 6, requires_grad=True), torch.rand(1, 6, 6, 2, requires_grad=True)
        functional.grid_sample(image, grid).sum().backward()
    assert [variant.template for variant, _ in shim.launches] == ["sample", "derive"] * 2


def test_a_second_warp_allocates_nothing_and_copies_beside_the_kernels(shim):
    shifted()
    shim.calls.clear()
    assert shifted() == [15, 25, 15]
    assert not {"cuMemAlloc", "cuMemFree", "cuMemHostAlloc", "cuStreamCreate"} & set(shim.calls)
    assert shim.calls.count("cuStreamSynchronize") == 3
    assert not shim.copy_streams & {stream for _, stream in shim.launches}


def test_dropping_a_buffer_calls_no_driver_function(shim):
    buffer = choose_backend("cuda").empty((1, 1, shim.memory // 8), "uint8")
    shim.calls.clear()
    del buffer
    assert shim.calls == []


def test_a_warp_keeps_little_memory_and_gives_that_up_when_it_is_needed(shim):
    shim.memory = 16_000
    image = np.ones(1000, np.float32)
    warpcli.warp(image, np.zeros((1000, 1), np.float32), backend="cuda")
    assert sum(shim.allocations.values()) <= 1000
    shifted()
    assert choose_backend("cuda").empty((1, 1, shim.memory), "uint8").address


def test_sizes_that_never_repeat_do_not_pile_up(shim):
    for size in range(1, 400):
        choose_backend("cuda").empty((1, 1, size), "uint8")
    assert len(shim.allocations) < 150


def test_threads_copy_arrays_of_many_pieces_at_once(cuda, rng):
    backend = choose_backend("cuda")
    arrays = [rng.integers(0, 256, (1, 1, 2 * PIECE + extra), np.uint8) for extra in (-1, 0, 1, 1, 1, 0)]
    with ThreadPoolExecutor(3) as pool:
        copies = pool.map(lambda array: backend.download(backend.upload(array)), arrays)
        assert all(map(np.array_equal, copies, arrays))


def test_a_failed_launch_is_an_error(shim, monkeypatch):
    monkeypatch.setattr(shim, "cuLaunchKernel", lambda *_: (shim.codes.CUDA_ERROR_LAUNCH_FAILED,))
    with pytest.raises(RuntimeError, match="cuLaunchKernel failed with CUDA_ERROR_LAUNCH_FAILED"):
        shifted()
    assert shim.thread.contexts == []


def test_a_forked_child_is_refused_and_frees_nothing(shim):
    buffer = choose_backend("cuda").empty((1, 1, 4), "uint8")
    driver.open_device().process += 1
    del buffer
    with pytest.raises(warpcli.WarpError, match="after a fork"):
        shifted()
    assert len(shim.allocations) == 1


def test_any_view_comes_back_as_it_went(cuda, rng):
    backend, array = choose_backend("cuda"), rng.random((2, 3, 4, 5))
    views = [
        array,
        array.T,
        array[:, ::-1, ::2],
        array.astype(">f8"),
        array[:0],
        np.broadcast_to(array[:1], array.shape),
    ]
    for view in views:
        buffer = backend.upload(view)
        assert_array_equal(backend.download(buffer), view)
        assert_array_equal(backend.download(buffer.with_channels(range(1, 2))), view[:, 1:2])
        assert_array_equal(backend.download(buffer, np.empty(view.shape)), view)


def test_a_pooling_index_out_of_range_is_reported(cuda):
    from warpcli.geometry.pool_windows import fixed
    from warpcli.ops import pooling

    backend, windows = choose_backend("cuda"), (fixed(4, 2, 2),)
    image, pooled = backend.upload(np.ones((1, 1, 4), "f")), backend.upload(np.ones((1, 1, 2), "f"))
    indices = backend.upload(np.array([[[0, 1 << 40]]]))
    for follow, source, out in [(pooling.gather, image, pooled), (pooling.scatter, pooled, image)]:
        with pytest.raises(warpcli.WarpError, match="out of range"):
            follow(backend, windows, source, indices, out)


def test_more_blocks_than_a_grid_holds_are_refused():
    assert share_out((2**16, 2**16, 1), 4).blocks == 2**34 // 4 // 128  # four rows to a thread
    with pytest.raises(warpcli.WarpError, match="Split the batch"):
        assert share_out((1, 1, 1), 2**40).blocks
