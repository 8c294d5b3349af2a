"""Which convention a file is read in."""

from warpcli.errors import WarpError
from warpcli.io.images.image import Image
from warpcli.io.transforms.kinds.base import TransformFile
from warpcli.io.transforms.spec import TransformSpec
from warpcli.options.choices import one_of
from warpcli.options.conventions import CONVENTIONS


def stated_convention(spec: TransformSpec, file: TransformFile, wanted: str | None = None) -> str | None:
    """The modifier, else what the file says, else `wanted` (--convention), else the usual reading of its format."""
    if wanted:
        wanted = one_of("convention", wanted, CONVENTIONS)
    return spec.convention or file.convention or wanted or file.default


def choose_convention(spec: TransformSpec, file: TransformFile, wanted: str | None, image: Image | None) -> str:
    """The stated convention, or else the usual one beside this image. One that does not fit the file is refused."""
    usual = file.usual_convention(image)
    if file.linear and usual and wanted not in file.candidates:
        wanted = None  # it was meant for the chain's fields
    name = stated_convention(spec, file, wanted) or usual
    if name in file.candidates:
        return name
    problem = f"it cannot be read as {name}" if spec.convention or wanted else "it does not say what its numbers mean"
    raise WarpError(
        f"{file.path}: {problem} ({file.evidence}). These conventions fit: {', '.join(file.candidates)}. "
        "Give one as FILE,NAME or with --convention."
    )
