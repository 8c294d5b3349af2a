import pytest

from support import cuda_shim
from warpcli import _native
from warpcli.backends.cuda import variants


@pytest.fixture(params=[*_native.instruction_sets(), "shim", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request, monkeypatch, use_isa):
    """The name to pass as `backend=`: for each instruction set here, and for the CUDA kernels on the host and a GPU."""
    if request.param == "shim":
        cuda_shim.install(monkeypatch)
        monkeypatch.setattr(variants, "SMALL_JOB", 0)  # the kernels of large jobs, as the shim need not compile each
    elif request.param == "gpu":
        cuda_shim.require_gpu()
    else:
        use_isa(request.param)
        return "cpu"
    return "cuda"


@pytest.fixture(params=_native.instruction_sets())
def each_instruction_set(request, use_isa):
    use_isa(request.param)
