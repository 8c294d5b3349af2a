"""The text after `-t`: a file and its modifiers."""

import os
import re
from collections.abc import Callable
from math import isfinite
from pathlib import Path
from typing import Any

from warpcli.errors import WarpError
from warpcli.options.conventions import SELECTABLE_CONVENTIONS
from warpcli.records import field, record, replace
from warpcli.space import Name

MOST_SQUARINGS = 30


@record(eq=True)
class Modifier:
    """A word after a transform's name. `TransformFile.modifiers` says which of them a file takes."""

    word: str
    description: str  # one line, for the help
    applies_to: str = "another kind of transform"  # ends "it is for ...", if a file does not take it
    value: str = ""  # what stands for its value in a message; a switch has none
    parse: Callable[[str], Any] = str  # raises ValueError
    expected: str = ""  # what a value must be

    @property
    def attribute(self) -> str:
        """The name of its field in a `TransformSpec`."""
        return self.word.replace("-", "_")

    def __str__(self) -> str:
        return f"{self.word}={self.value}" if self.value else self.word


def _finite(text: str) -> float:
    if not isfinite(number := float(text)):
        raise ValueError(text)
    return number


def _share(text: str) -> float:
    if not 0 <= (number := float(text)) <= 1:
        raise ValueError(text)
    return number


def _index(text: str) -> int:
    if (number := int(text)) < 0:
        raise ValueError(text)
    return number


def _squarings(text: str) -> int:
    if (count := _index(text)) > MOST_SQUARINGS:
        raise ValueError(text)
    return count


def _size(text: str) -> str:
    if not re.fullmatch(r"[1-9][0-9]{0,8}x[1-9][0-9]{0,8}", size := text.strip().lower()):
        raise ValueError(text)
    return size


_SQUARINGS = f"a number of squarings from 0 to {MOST_SQUARINGS}, such as velocity=7"
_DISPLACEMENTS = "a field of displacements"
_CAMERA = "a camera's calibration"
_TABLE = "a text table with a row for each frame"
_ROWS = (
    Modifier("inverse", "Invert it"),
    Modifier("negate", "Reverse the sign of displacements; ,inverse inverts them", _DISPLACEMENTS),
    Modifier("swap", "Reverse the order of components", "a field of vectors or an ITK matrix"),
    Modifier("scale", "Multiply displacements", _DISPLACEMENTS, "NUMBER", _finite, "a number"),
    Modifier("crop", "Take the centre of a field that a network padded", "displacements with no grid of their own"),
    Modifier("velocity", "Integrate a stationary velocity by N squarings", _DISPLACEMENTS, "N", _squarings, _SQUARINGS),
    Modifier("transpose", "Read a matrix for row vectors, as MATLAB's", "a matrix in a text file or an array"),
    Modifier("front", "Leave out what lies behind the camera", "a homography, a 3x3 matrix in pixels"),
    Modifier("frame", "Take one frame's transform", "one file with many transforms", "N", _index, "a number from 0"),
    Modifier("lag", "Give frame t the transform of t - N", "a transform for each frame", "N", int, "a whole number"),
    Modifier("plain", "Ignore how the file's tool places images", "a transform of ITK, elastix, NiftyReg or AFNI"),
    Modifier("align-corners", "Put -1 and 1 on the corner pixels", "normalised positions (grid or stmap)"),
    Modifier(
        "offset",
        "Add so many pixels to each sampled position",
        value="NUMBER",
        parse=_finite,
        expected="a number of pixels, such as offset=-0.5",
    ),
    Modifier("key", "Choose an array or a layer, or x and y as A+B", "a file with named arrays or layers", "NAME"),
    Modifier("camera", "Choose one of several cameras", _CAMERA, "ID", str.strip),
    Modifier("alpha", "Frame with no empty (0) or no lost (1) pixels", _CAMERA, "0..1", _share, "between 0 and 1"),
    Modifier("pinhole", "Read four coefficients as k1, k2, p1 and p2", _CAMERA),
    Modifier("fisheye", "Read four coefficients as a fisheye's", _CAMERA),
    Modifier("size", "Say what size of photo was calibrated", _CAMERA, "WxH", _size, "a size such as 1920x1080"),
    Modifier("shifts", "Read each row as how far a frame's picture moves", _TABLE),
    Modifier("matrices", "Read each row as a frame's flattened pull matrix", _TABLE),
    Modifier("tps", "Fit a thin-plate spline", "a CSV file with pairs of landmarks"),
    Modifier("src", "Name the image that it was made to sample", value="IMAGE", parse=Path),
    Modifier("ref", "Name the image that it was made on", value="IMAGE", parse=Path),
)
MODIFIERS = {row.word: row for row in _ROWS}
_BARE_WORDS = "|".join((*(row.word for row in _ROWS if not row.value), *SELECTABLE_CONVENTIONS))
_WORDS_WITH_VALUES = "|".join(row.word for row in _ROWS if row.value)
# A value may hold commas, so it runs to the next comma that starts a modifier.
_NEXT_MODIFIER = rf"(?i),\s*(?=(?:{_BARE_WORDS})\s*(?:,|$)|(?:{_WORDS_WITH_VALUES})=)"
_FORMULA = r"(?i)[a-z]{2,}(:.*)?"  # as in rotate:12


@record(eq=True)
class TransformSpec:
    """One `-t` argument. `TransformSpec.parse(str(spec)) == spec`."""

    name: Name  # a path, unless it has a `reader`
    convention: str | None = None
    inverse: bool = False
    negate: bool = False  # reverse a displacement's sign
    swap: bool = False  # reverse the order of a field's components
    align_corners: bool = False
    offset: float = 0.0  # pixels added to the sampled position on every axis
    key: str | None = None  # which array, in a file that holds several
    camera: str | None = None  # which one, in a calibration of several
    alpha: float | None = None  # frames an undistorted photo: 0 leaves no pixel empty, and 1 loses none
    pinhole: bool = False  # four coefficients with no model are k1, k2, p1 and p2
    fisheye: bool = False  # ... or they are a fisheye's
    size: str | None = None  # WxH, of the photos that a calibration was made for
    shifts: bool = False  # a table says how far each frame's picture moves
    matrices: bool = False  # a table has a flattened matrix for each frame
    tps: bool = False  # fit a thin-plate spline to pairs of landmarks
    scale: float = 1.0  # multiplies displacements
    crop: bool = False  # take the centre of a field that is larger than the image
    velocity: int | None = None  # the field is a stationary velocity, to be integrated by so many squarings
    transpose: bool = False  # the matrix is for row vectors
    front: bool = False  # a point is unknown where a homography's divisor is not positive
    frame: int | None = None  # whose transform to take, in a file that has one for each frame
    lag: int = 0  # each frame takes the transform of the frame so many before it
    plain: bool = False  # take the images where their headers put them, not where the file's tool does
    src: Path | None = None  # the image that the transform was made to sample
    ref: Path | None = None  # the image on whose grid it was made
    reader: Callable[..., Any] | None = field(default=None, repr=False)  # of a transform that is in memory
    files: tuple[Path, ...] = field(default=(), repr=False)  # from which such a transform came

    @property
    def path(self) -> Path:
        assert isinstance(self.name, Path)
        return self.name

    @property
    def is_file(self) -> bool:
        """Whether its name is that of a file or folder, and not a formula such as rotate:12."""
        if self.reader:
            return False
        return os.path.lexists(self.path) or not re.fullmatch(_FORMULA, self.path.name)

    @classmethod
    def parse(cls, text: "str | os.PathLike[str]", folder: Path = Path()) -> "TransformSpec":
        """Read `FILE[,MODIFIER...]` or ANTs' `[FILE,1]`. A Path is a file name and nothing more.

        Relative names start from `folder`.
        """
        if not isinstance(text, str):
            return cls(folder / text)
        name, modifiers = _split(text, folder)
        if not os.path.lexists(folder / name) and text.strip().startswith("[") and text.strip().endswith("]"):
            name, modifiers = _split(re.sub(r"\s*,\s*(?=[01]$)", ",", text.strip()[1:-1].strip()), folder)
        if not name:
            raise WarpError(f"The transform {text!r} names no file. Write FILE or FILE,MODIFIER.")
        spec = cls(Path(name))
        for part in re.split(_NEXT_MODIFIER, modifiers) if modifiers else ():
            for modifier in [part] if "=" in part else part.split(","):
                spec = spec.with_modifier(modifier.strip())
        return spec.under(folder)

    def under(self, folder: Path) -> "TransformSpec":
        """Return it with its relative names starting from `folder`."""
        src = self.src and folder / self.src
        ref = self.ref and folder / self.ref
        return replace(self, name=folder / self.path, src=src, ref=ref)

    def with_modifier(self, text: str) -> "TransformSpec":
        word, _, value = text.partition("=")
        word = word.strip().lower()
        if word in ("", "0") and not value:  # ANTs' [FILE,0] and [FILE,1]
            return self
        if word in SELECTABLE_CONVENTIONS and not value:
            return self._set("convention", word)
        modifier = MODIFIERS.get("inverse" if word == "1" else word)
        if modifier is None or bool(value) != bool(modifier.value):
            raise WarpError(
                f"{self.name}: unknown modifier {text!r:.60}. Choose from: {', '.join(map(str, _ROWS))}, "
                f"or a convention ({', '.join(SELECTABLE_CONVENTIONS)})."
            )
        try:
            parsed = modifier.parse(value) if value else True
        except ValueError:
            raise WarpError(f"{self.name}: {word}={value} is not {modifier.expected}.") from None
        return self._set(modifier.attribute, parsed)

    def _set(self, attribute: str, value: Any) -> "TransformSpec":
        if self._has(attribute):
            raise WarpError(f"{self.name}: its {attribute.replace('_', '-')} is given twice. Give it once.")
        return replace(self, **{attribute: value})

    def _has(self, attribute: str) -> bool:
        return bool(getattr(self, attribute) != getattr(TransformSpec, attribute))

    def inverted(self) -> "TransformSpec":
        return replace(self, inverse=not self.inverse)

    def spelled(self, modifier: str) -> str:
        """Return a convention or a modifier as the caller would type it: after a name, or in a `Transform`."""
        if not self.reader:
            return f",{modifier}"
        if modifier in SELECTABLE_CONVENTIONS:
            return f"Transform(..., {modifier!r})"
        return f"Transform(..., {modifier})" if "=" in modifier else f"Transform(..., {modifier}=True)"

    def advice(self, modifier: str) -> str:
        """Return the start of a sentence that tells the caller to add a convention or a modifier."""
        return f"Give it as {self.spelled(modifier)}" if self.reader else f"Add ,{modifier} to its name"

    def given(self) -> list[Modifier]:
        """Return the modifiers that are set."""
        return [row for row in _ROWS if self._has(row.attribute)]

    def __str__(self) -> str:
        words = [str(self.name)]
        if self.convention:
            words.append(self.convention)
        for row in self.given():
            words.append(f"{row.word}={getattr(self, row.attribute)}" if row.value else row.word)
        return ",".join(words)


def _split(text: str, folder: Path) -> tuple[str, str]:
    """Return the file's name and the modifiers after it. The longest name that exists wins."""
    for end in [len(text), *(comma.start() for comma in reversed(list(re.finditer(",", text))))]:
        if end and os.path.lexists(folder / text[:end]):
            return text[:end], text[end + 1 :]
    first = re.search(_NEXT_MODIFIER, text)
    if first is None and not re.fullmatch(_FORMULA, text):
        first = re.search(",(?=[01]$)", text)  # ANTs' flag
    if first is None:
        return text, ""
    return text[: first.start()], text[first.end() :]
