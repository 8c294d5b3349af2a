"""`warp field jacobian`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from warpcli.backends.choice import choose_backend
from warpcli.commands.field.chain import outline
from warpcli.commands.field.stand_in import place_with_stand_in
from warpcli.engine.request import Request
from warpcli.io.files import Outputs, check_size
from warpcli.io.images import check_writable, write_image
from warpcli.notes import note
from warpcli.ops.fields.jacobian import Folds, jacobian_determinants


@dataclass(frozen=True)
class Jacobian:
    """`--json` prints these fields."""

    output: Path
    size: tuple[int, ...]
    log: bool
    min: float | None  # of the determinant itself, even with `log`
    max: float | None
    folded: int  # pixels whose determinant is zero or less
    folded_share: float  # of those that are known
    unknown: int


def jacobian(request: Request, log: bool) -> Jacobian:
    request.check_names()
    placed = place_with_stand_in(request.open_transforms(), request.input, place_matters=False)
    placed.require_grid()
    grid = placed.grid
    check_size(request.output, grid.size, 4)
    image = replace(outline(grid, placed.apparent_world), space=placed.reference)
    check_writable(image, request.output)
    values = jacobian_determinants(choose_backend(request.settings.backend), placed.steps, grid)
    folds = Folds.of(values)
    if log:
        np.log(np.where(values > 0, values, np.float32(np.nan)), out=values)
        if folds.folded:
            note(f"{request.output}: a fold has no logarithm, so {folds.folded} folded pixels hold NaN.")
    with Outputs() as outputs:
        write_image(replace(image, frames=lambda: iter([values[..., None]])), request.output, outputs)
    size = tuple(map(int, grid.size))
    return Jacobian(request.output, size, log, folds.minimum, folds.maximum, folds.folded, folds.share, folds.unknown)
