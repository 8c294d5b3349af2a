"""Which backend a job runs on."""

from warpcli.backends.cpu import CPU
from warpcli.backends.interface import Backend
from warpcli.errors import WarpError
from warpcli.options.choices import BACKENDS, one_of
from warpcli.remedies import Remedy


def choose_backend(name: str) -> Backend:
    """`auto` is the CPU: a GPU wins back its start-up and its copies only on B-splines of volumes (docs/cuda.md)."""
    if str(name) == "auto" or one_of("backend", name, BACKENDS) != "cuda":
        return CPU
    from warpcli.backends.cuda.backend import shared_backend
    from warpcli.backends.cuda.driver import open_device

    try:
        return shared_backend(open_device())
    except WarpError as error:
        raise WarpError(str(error), remedies=[Remedy("backend", "run without CUDA", "cpu")]) from error
