import contextlib
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from warpcli.backends.cpu import using_instruction_set

# A test's child process must import the installed package too, not the folder that it starts in.
os.environ["PYTHONSAFEPATH"] = "1"
# It must buffer its output as it does for users, which many containers turn off.
os.environ.pop("PYTHONUNBUFFERED", None)
# A shell's background job ignores Ctrl-C and passes that on, to the very processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    """Without a GPU its cases are left out, unless -m asks for them. As skips they would hide all the others."""
    if not (config.option.markexpr or shutil.which("nvidia-smi")):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("gpu")])
        items[:] = [item for item in items if not item.get_closest_marker("gpu")]


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


@pytest.fixture(scope="session", autouse=True)
def outside_the_checkout(tmp_path_factory):
    """So that a test which forgets `here` leaves no file among the sources."""
    with contextlib.chdir(tmp_path_factory.mktemp("current")):
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty folder, which is the current one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def golden():
    """The folder of real files with known answers, which is not part of this repository."""
    folder = os.environ.get("WARP_GOLDEN_DIR")
    if not folder or not Path(folder).is_dir():
        pytest.skip("WARP_GOLDEN_DIR does not name the folder of reference cases")
    return Path(folder)


@pytest.fixture
def use_isa():
    """A function that chooses the CPU's instruction set for the rest of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda name: stack.enter_context(using_instruction_set(name))
