"""`warp apply`, which is also plain `warp`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from warpcli.cli import flags
from warpcli.cli.habits import Translating
from warpcli.cli.printing import print_json, print_path, scores_text
from warpcli.errors import WarpError
from warpcli.io.head_start import head_start
from warpcli.notes import is_quiet
from warpcli.options.choices import VIDEO_SUFFIXES
from warpcli.start_up import importing

if TYPE_CHECKING:
    from warpcli.commands.warp import Warped

_NAME = click.Path(readable=False, allow_dash=True)  # stays text, because a Path would turn ./- into -


@click.command("apply", cls=Translating, context_settings={"allow_extra_args": True})
@click.argument("input", type=_NAME)
@flags.transforms
@flags.reference
@flags.grid
@click.option(
    "-o",
    "--output",
    type=_NAME,
    metavar="FILE",
    help="Its extension chooses the format, and - is standard output. Default: NAME_warped.EXT, beside the input.",
)
@click.option("--ext", metavar="EXT", help="The format of standard output or of the default name, such as jpg.")
@click.option("--mask", type=flags.FILE, metavar="FILE", help="Also write which pixels came from inside the input.")
@click.option(
    "--preview", type=flags.FILE, metavar="FILE", help="Also draw a PNG of the input, the result and an overlay."
)
@flags.frames
@flags.scores
@flags.sampling
@flags.reading
@flags.layer
@flags.memory
@flags.scheduler
@flags.running
def command(input: str, output: str | None, ext: str | None, as_json: bool, **arguments: Any) -> None:
    """Warp INPUT, a picture, a volume or a series, through a chain of transforms with one interpolation.

    A field lies on the output and points to where each pixel comes from in the input:
    output[y, x] = input[y + v, x + u]. An INPUT of - is standard input. The word `apply` can be left out.
    """
    if extra := click.get_current_context().args:
        raise WarpError(
            f"{extra[0]}: only one input comes without a flag. For a transform write -t {extra[0]}, and for the output "
            "-o FILE. For many inputs, use `warp batch`."
        )
    if input == "-" and output is None:
        output = "-"
    if output == "-" and as_json:
        raise click.UsageError("The result and --json cannot both go to standard output. Name a file with -o.")
    result = _warp(input, output, ext, arguments)
    if as_json:
        print_json(result)
        return
    if not is_quiet() and output != "-":
        print_path(result.output)
    if result.comparison:
        click.echo(scores_text(result.comparison), err=output == "-")


def _warp(input: str, output: str | None, ext: str | None, arguments: dict[str, Any]) -> "Warped":
    with ExitStack() as stack:
        with importing():
            for read, path in _slow_to_open(input, arguments):
                stack.enter_context(head_start(read, path))
            from warpcli.api.warp_file import warp_file
            from warpcli.engine.names import default_output, extension_named, with_extension

        if arguments["memory"] is not None:  # only here is the process ours to change
            from warpcli.engine.allocator import share_freed_memory

            share_freed_memory()
        extension = None if ext is None else extension_named(ext)
        if output is None:
            output = str(with_extension(default_output(Path(input)), extension))
        elif extension and output != "-" and not output.lower().endswith(extension):
            raise WarpError(f"{output}: this name chooses the format. Leave out --ext.")
        if "-" not in (input, output):
            return warp_file(input, output=output, **arguments)
        from warpcli.cli.streams import warp_streams

        return warp_streams(partial(warp_file, **arguments), input, output, extension)


def _slow_to_open(input: str, arguments: dict[str, Any]) -> Iterator[tuple[Callable[[Path], Any], Path]]:
    """Yield what to read while NumPy and the engine are imported, if there is a thread and memory to spare."""
    from warpcli.io.inflating import inflated_whole
    from warpcli.threads import thread_count

    if thread_count() == 1 or arguments["memory"] is not None:
        return
    names = (word.partition(",")[0] for word in arguments["transforms"])
    if field := next((name for name in names if name.lower().endswith(".nii.gz")), None):
        yield inflated_whole, Path(field)
    if input.lower().endswith(VIDEO_SUFFIXES):
        with suppress(ImportError):  # the reader says how to install PyAV
            from warpcli.io.ffmpeg.decoding import decoded_start

            yield decoded_start, Path(input)
