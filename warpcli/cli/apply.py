"""`warp apply`, which is also plain `warp`."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from warpcli.cli import flags
from warpcli.cli.printing import print_json, print_path
from warpcli.cli.sections import Sectioned
from warpcli.errors import WarpError
from warpcli.notes import is_quiet


@click.command("apply", cls=Sectioned, context_settings={"allow_extra_args": True})
@click.argument("input", type=flags.FILE)
@flags.transforms
@flags.reference
@flags.grid
@click.option(
    "-o",
    "--output",
    type=flags.FILE,
    metavar="FILE",
    help="Its extension chooses the format. Default: NAME_warped.EXT, beside the input.",
)
@click.option(
    "--mask", type=flags.FILE, metavar="FILE", help="Also write which pixels had a known position inside the input."
)
@click.option(
    "--preview", type=flags.FILE, metavar="FILE", help="Also draw a PNG of the input, the result and an overlay."
)
@flags.frames
@click.option("--compare", is_flag=True, help="Report the mean error and PSNR against the reference, inside the mask.")
@flags.sampling
@flags.reading
@flags.layer
@flags.memory
@flags.scheduler
@flags.running
def command(as_json: bool, **arguments: Any) -> None:
    """Warp INPUT, a picture, a volume or a series, through a chain of transforms with one interpolation.

    A field lies on the output and points to where each pixel comes from in the input:
    output[y, x] = input[y + v, x + u]. The word `apply` can be left out.
    """
    if extra := click.get_current_context().args:
        raise WarpError(
            f"{extra[0]}: only one input comes without a flag. For a transform write -t {extra[0]}, and for the output "
            "-o FILE. For many inputs, use `warp batch`."
        )
    from warpcli.io.inflating import inflating_ahead

    with inflating_ahead(_gzipped_field(arguments)):
        with _collector_paused():
            from warpcli.commands.warp import warp_file
            from warpcli.engine.budget import share_freed_memory

        if arguments["memory"] is not None:  # only here is the process ours to change
            share_freed_memory()
        result = warp_file(**arguments)
    if as_json:
        print_json(result)
        return
    if not is_quiet():
        print_path(result.output)
    if found := result.comparison:
        error = "none" if found.mean_error is None else f"{found.mean_error:.4g}"
        psnr = "infinite" if found.mean_error == 0 else "none"
        if found.psnr is not None:
            psnr = f"{found.psnr:.4g}"
        click.echo(f"Mean error: {error}. PSNR in dB: {psnr}. Pixels compared: {found.pixels}.")


def _gzipped_field(arguments: dict[str, Any]) -> Path | None:
    """The file to inflate while NumPy and the engine are imported, if there is a thread and memory to spare."""
    from warpcli.threads import thread_count

    if thread_count() == 1 or arguments["memory"] is not None:
        return None
    names = (word.partition(",")[0] for word in arguments["transforms"])
    return next((Path(name) for name in names if name.lower().endswith(".nii.gz")), None)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Importing makes many objects and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
