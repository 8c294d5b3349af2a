import pytest

from warpcli import _native


@pytest.fixture(params=_native.instruction_sets())
def backend(request, monkeypatch):
    """The name to pass as `backend=`, once for each instruction set that this machine has."""
    monkeypatch.setenv("WARP_ISA", request.param)
    return "cpu"
