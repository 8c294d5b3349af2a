"""Options that several commands share, as decorators. Their names are those of `Settings` and `warp_file`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from warpcli.notes import quietly
from warpcli.options.choices import BACKENDS, DTYPES, HEADER_FORMS
from warpcli.options.conventions import CONVENTIONS
from warpcli.options.sampling import IMAGE_MODES, PADDINGS
from warpcli.options.settings import Settings

Function = TypeVar("Function", bound=Callable[..., Any])

# Readers and writers check files themselves, with better messages. This type is for shell completion.
FILE = click.Path(path_type=Path, readable=False)


def together(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    """One decorator that adds several options, in this order."""

    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def completing(names: Iterable[str]) -> dict[str, Any]:
    """Arguments for an option that takes one of `names`. The library checks it, so both give the same message."""
    return {"metavar": "NAME", "shell_complete": lambda _, __, start: [n for n in names if n.startswith(start)]}


def _number(text: str) -> float:
    """A whole number stays an int, because a float cannot hold every 64-bit label."""
    try:
        value = float(text)
        return int(text) if abs(value) <= 2**64 and text.strip().lstrip("+-").isdecimal() else value
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a number.") from None


def _silence(context: click.Context, _: click.Parameter, quiet: bool) -> None:
    context.with_resource(quietly(quiet))


def _limit_threads(context: click.Context, _: click.Parameter, count: int | None) -> None:
    if count is not None and not context.resilient_parsing:
        from warpcli.threads import thread_limit

        context.with_resource(thread_limit(count))


transforms = click.option(
    "-t",
    "--field",
    "--affine",
    "transforms",
    multiple=True,
    type=click.Path(readable=False),
    metavar="FILE",
    help="A field or matrix; repeat it for a chain, in antsApplyTransforms order. Modifiers follow commas: "
    "FILE,inverse or FILE,CONVENTION.",
)
reference = click.option(
    "-r",
    "--reference",
    type=FILE,
    metavar="FILE",
    help="An image that gives the output's grid. Default: the first field's, else the input's.",
)
input = click.option(
    "-i", "--input", type=FILE, metavar="FILE", help="The image that is warped, where a convention depends on its grid."
)
convention = click.option(
    "--convention",
    **completing(CONVENTIONS),
    help=f"What the numbers mean, for files that do not say: {', '.join(CONVENTIONS)}.",
)
align_corners = click.option(
    "--align-corners", is_flag=True, help="In a normalised grid, -1 and 1 are the centres of the edge pixels."
)
resize_field = click.option(
    "--resize-field", is_flag=True, help="Stretch a field of another size over the image, and scale its vectors."
)
header_form = click.option(
    "--header-form",
    default=Settings.header_form,
    **completing(HEADER_FORMS),
    help="Which matrix places a NIfTI whose two disagree: sform (default) or qform.",
)
mode = click.option(
    "--mode",
    default=Settings.mode,
    **completing(IMAGE_MODES),
    help="nearest, linear (default), cubic, lanczos, bspline, or label for label maps.",
)
padding = click.option(
    "--padding",
    **completing(PADDINGS),
    help=f"What lies outside the input: {', '.join(PADDINGS)}; or one for each axis, x first, as in wrap,border. "
    "Default: fov for NIfTI and MGH, else zeros.",
)
fill = click.option(
    "--fill",
    type=_number,
    default="0",
    metavar="VALUE",
    help="The value outside the input, and at unknown positions. Default: 0.",
)
dtype = click.option(
    "--dtype",
    **completing(DTYPES),
    help="The result's type, such as uint16 or float32. Default: the input's; float32 for a blended NIfTI or MGH.",
)
straight_alpha = click.option("--straight-alpha", is_flag=True, help="Blend colours without weighting them by alpha.")
backend = click.option(
    "--backend", default=Settings.backend, **completing(BACKENDS), help="auto (default), cpu or cuda."
)
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on a Dask cluster: tcp://HOST:PORT joins one whose workers share your storage; local starts one here.",
)
json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")

# These two hold for as long as the command runs, and its callback takes no argument for them.
threads = click.option(
    "--threads",
    type=int,
    metavar="N",
    expose_value=False,
    callback=_limit_threads,
    help="How many to use. Default: every core.",
)
quiet = click.option(
    "-q", "--quiet", is_flag=True, expose_value=False, callback=_silence, help="Show no notes and no progress."
)

reading = together(convention, align_corners, resize_field, header_form)  # how transform files are understood
chain = together(transforms, reference, reading)
sampling = together(mode, padding, fill, dtype, straight_alpha)
running = together(backend, threads, json, quiet)
