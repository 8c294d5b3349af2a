"""The `warp` command, which is also `python -m warpcli`."""

import sys
from contextlib import nullcontext
from typing import Any

from warpcli.start_up import ending_quickly, importing


def _report(kind: type[BaseException], *rest: Any) -> None:
    if not issubclass(kind, KeyboardInterrupt):
        sys.__excepthook__(kind, *rest)


def _report_dropped(dropped: Any) -> None:
    if not issubclass(dropped.exc_type, KeyboardInterrupt):
        sys.__unraisablehook__(dropped)


def run() -> None:
    sys.excepthook = _report  # first, as a Ctrl-C may come while the command is being imported
    sys.unraisablehook = _report_dropped
    with importing():
        from warpcli.cli import main

    main(prog_name="warp")


def script() -> None:
    """The installed `warp` script."""
    is_whole_program = sys._getframe(1).f_back is None  # and not run by another, which would go on afterwards
    with ending_quickly() if is_whole_program else nullcontext():
        run()


if __name__ == "__main__":
    run()
