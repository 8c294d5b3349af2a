"""Which backend a job runs on."""

from warpcli.backends.cpu import CPU
from warpcli.backends.interface import Backend
from warpcli.errors import WarpError
from warpcli.options import BACKENDS, one_of


def choose_backend(name: str) -> Backend:
    if one_of("backend", name, BACKENDS) == "cuda":
        raise WarpError("The CUDA backend is not part of this build. Use --backend cpu.")
    return CPU
