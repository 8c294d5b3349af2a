"""`warpcli.warp_file`: all that the `warp` command does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from warpcli.api.arguments import as_inspection, as_path, as_reference, as_source, running
from warpcli.api.transform import as_specs
from warpcli.commands.warp import Warped, nothing_to_do, write_warp
from warpcli.engine.inputs import PathLike
from warpcli.engine.names import default_output
from warpcli.engine.request import Request
from warpcli.errors import WarpError
from warpcli.options.canvas import SizeLike, SpacingLike
from warpcli.options.settings import Settings


def warp_file(
    input: Any,
    transforms: Any = (),
    output: PathLike | None = None,
    *,
    reference: Any = None,
    convention: str | None = None,
    align_corners: bool = False,
    resize_field: bool = False,
    header_form: str | None = Settings.header_form,
    layer: str | None = None,
    axes: str | None = None,
    size: SizeLike | None = None,
    spacing: SpacingLike | None = None,
    orient: str | None = None,
    mode: str | None = None,
    padding: str | Sequence[str] | None = None,
    fill: float | Sequence[float] | str | None = Settings.fill,
    nodata: float | str | None = None,
    antialias: bool | None = None,
    modulate: bool = False,
    reorient: str | None = None,
    quality: int | None = None,
    dtype: str | type | np.dtype | None = None,
    straight_alpha: bool = False,
    strip: bool = False,
    frames: str | range | None = None,
    mask: PathLike | None = None,
    preview: PathLike | None = None,
    compare: bool = False,
    within: PathLike | None = None,
    report: PathLike | None = None,
    backend: str = Settings.backend,
    threads: int | None = None,
    memory: int | str | None = None,
    scheduler: str | None = None,
    quiet: bool = False,
) -> Warped:
    """Warp an image file through a chain of transforms, with one interpolation, and write the result.

    Args:
        input: A picture, a volume or a series: a path, or any image that `resample` takes.
        transforms: What `resample` takes, in antsApplyTransforms order. Each points from the output to the input.
            A string may end in modifiers, such as "affine.mat,inverse". With none, the input is resliced.
        output: Its extension chooses the format. By default NAME_warped.EXT, beside the input.
        reference: An image that gives the output's grid. By default the first field does, or else the input.
        memory: Bytes, or text such as "512M". What the calling program already holds is not counted. On Linux,
            start Python with MALLOC_ARENA_MAX=1, or each thread keeps what it frees on top of the limit.

    The other arguments are the command's flags of the same names: see `warp help flags`.

    Raises:
        WarpError: On bad input. Nothing has been written.
    """
    flags = dict(locals())
    source = as_source("input", input)
    if output is None and isinstance(source, Path):
        output = default_output(source)
    if output is None:
        raise WarpError("output must be given, as the input is no file to put the result beside.")
    grid, settings = as_reference(reference, source, Settings.among(flags))
    request = Request(
        specs=as_specs(transforms),
        input=source,
        reference=grid,
        output=as_path("output", output),
        mask=None if mask is None else as_path("mask", mask),
        settings=settings,
    )
    if not request.has_work:
        raise nothing_to_do(f"{source}: there is nothing to warp it by.")
    with running(flags):
        return write_warp(request, memory=memory, scheduler=scheduler, inspection=as_inspection(flags))
