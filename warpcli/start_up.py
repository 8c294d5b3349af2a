"""Starting and ending the command's process, which takes longer than a small job."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off a new process's modules, as they are many objects and no garbage."""
    if "numpy" in sys.modules:  # another program has called the command, and its objects are not ours to freeze
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def ending_quickly() -> Iterator[None]:
    """If the block ends the process with success, spare Python freeing every module, object by object.

    Python first waits for threads, and runs the exit handlers that were registered in the block.
    """
    has_succeeded = False

    def leave() -> None:
        if has_succeeded and "torch" not in sys.modules:  # gradcheck runs users' code, which may hold open files
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(0)

    if not atexit._ncallbacks():  # an earlier handler, such as a coverage tool's, would run after this one
        atexit.register(leave)
    try:
        yield
    except SystemExit as end:
        has_succeeded = end.code == 0
        raise
