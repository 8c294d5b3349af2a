"""The ways in which a chain of files might be meant, and how each differs from what the user typed."""

from collections.abc import Iterator
from itertools import permutations, product
from pathlib import Path

from warpcli.engine.inputs import Transforms
from warpcli.geometry.steps import arrays_of
from warpcli.options.conventions import ABSOLUTE_CONVENTIONS, NORMALISED_CONVENTIONS
from warpcli.records import record, replace
from warpcli.transforms.content import TransformFile
from warpcli.transforms.file_steps import stated_convention
from warpcli.transforms.pixel_formula import PixelFormula
from warpcli.transforms.ready_steps import ReadySteps
from warpcli.transforms.spec import TransformSpec

_OFFSETS = (0.0, -0.5, 0.5)
# How much higher a reading must score, for each change to files that declare their convention. Images that fit
# imperfectly, as an atlas fits a scan, gain a few per cent from some wrong reading or other.
_DOUBT_OF_CONTRADICTING = 0.15  # what the file says of its numbers
_DOUBT_OF_REARRANGING = 0.04  # what the user said of the files' order, direction or world
_MEANINGS = ("negate", "swap", "transpose", "offset", "align_corners")
_SWITCHES = {  # what turning each on and off is called
    "inverse": ("inverted", "not inverted"),
    "negate": ("negated", "not negated"),
    "swap": ("with its components reversed", "with its components as stored"),
    "transpose": ("transposed", "not transposed"),
    "plain": ("in the header's plain world", "in its tool's world"),
    "align_corners": ("with align-corners", "without align-corners"),
}


@record(eq=True)
class Reading:
    """One `warp` command, less its images. With no `specs` it is no warp at all."""

    order: tuple[int, ...] = ()  # which of the user's files stands at each place in the chain
    specs: tuple[TransformSpec, ...] = ()
    resize_field: bool = False
    images_swapped: bool = False

    @classmethod
    def as_given(cls, transforms: Transforms) -> "Reading":
        """Return what was typed, with settings written as modifiers so that each file's can change alone."""
        settings = transforms.settings
        specs = []
        for spec, file in zip(transforms.specs, transforms.files, strict=True):
            if settings.convention in file.candidates and not (spec.convention or file.convention):
                spec = replace(spec, convention=settings.convention)
            specs.append(_tidy(replace(spec, align_corners=spec.align_corners or settings.align_corners), file))
        return cls(tuple(range(len(specs))), tuple(specs), settings.resize_field)

    def arguments(self, source: Path, reference: Path) -> list[str]:
        """Return what follows `warp` to apply this reading's files to these images."""
        looks_like_a_word = str(source).startswith("-") or str(source).isalpha()  # an option, or a command
        words = [f"./{source}" if looks_like_a_word else str(source), "-r", str(reference)]
        words += [word for spec in self.specs for word in ("-t", str(spec))]
        if self.resize_field:
            words.append("--resize-field")
        return words

    def changes(self, given: "Reading") -> tuple[str, ...]:
        """Return one phrase for each thing that the user would have to change."""
        if not self.specs:
            return ("no warp",)
        found = []
        if self.images_swapped:
            found.append("input and reference swapped")
        if list(self.order) != sorted(self.order):
            found.append("chain reordered")
        now = dict(zip(self.order, self.specs, strict=True))
        for index, old in enumerate(given.specs):
            name = old.path.name if len(given.specs) > 1 else ""
            phrases = _spec_changes(old, now[index]) if index in now else ["left out"]
            found += [f"{name} {phrase}".strip() for phrase in phrases]
        if self.resize_field != given.resize_field:
            found.append("field resized")
        return tuple(found)

    def doubt(self, given: "Reading", files: tuple[TransformFile, ...]) -> float:
        """Return the share by which it must outscore the given reading to be believed. Bare arrays raise no doubt."""
        contradictions = rearrangements = 0
        now = dict(zip(self.order, self.specs, strict=True))
        for index, (old, file) in enumerate(zip(given.specs, files, strict=True)):
            if not file.convention:
                continue
            if new := now.get(index):
                contradictions += new.convention not in (None, file.convention, old.convention)
                contradictions += sum(getattr(new, name) not in (0, getattr(old, name)) for name in _MEANINGS)
                rearrangements += (new.inverse != old.inverse) + (new.plain != old.plain)
            else:
                rearrangements += 1
        if all(file.convention for file in files):
            rearrangements += self.images_swapped + (list(self.order) != sorted(self.order))
        return contradictions * _DOUBT_OF_CONTRADICTING + rearrangements * _DOUBT_OF_REARRANGING

    def _picked(self, places: tuple[int, ...] | list[int]) -> "Reading":
        return replace(self, order=tuple(self.order[i] for i in places), specs=tuple(self.specs[i] for i in places))

    def _with(self, place: int, spec: TransformSpec) -> "Reading":
        return replace(self, specs=(*self.specs[:place], spec, *self.specs[place + 1 :]))

    def without_inverted_fields(self, files: tuple[TransformFile, ...]) -> "Reading":
        """Return it with no field inverted, which is too slow for a search. Swapping the images does as well."""
        pairs = zip(self.order, self.specs, strict=True)
        specs = tuple(replace(spec, inverse=spec.inverse and inverts_at_once(files[i])) for i, spec in pairs)
        return replace(self, specs=specs)

    def undone(self) -> "Reading":
        """Return the same match from the other image to this one. An offset is undone only nearly."""
        specs = tuple(replace(spec.inverted(), offset=-spec.offset) for spec in reversed(self.specs))
        return replace(self, order=self.order[::-1], specs=specs, images_swapped=not self.images_swapped)

    def arrangements(self, files: tuple[TransformFile, ...]) -> Iterator["Reading"]:
        """Yield every order of the chain, with each matrix or formula either way round."""
        choices = [
            (spec, spec.inverted()) if inverts_at_once(files[index]) else (spec,)
            for index, spec in zip(self.order, self.specs, strict=True)
        ]
        for places in permutations(range(len(choices))):
            for specs in product(*choices):
                yield replace(self, specs=specs)._picked(places)

    def neighbours(self, files: tuple[TransformFile, ...]) -> Iterator["Reading"]:
        """Yield the readings that are one change away, apart from offsets."""
        for place, (index, spec) in enumerate(zip(self.order, self.specs, strict=True)):
            for other in _other_specs(spec, files[index]):
                yield self._with(place, _tidy(other, files[index]))
            rest = [other for other in range(len(self.specs)) if other != place]
            if rest:
                yield from (self._picked([*rest[:cut], place, *rest[cut:]]) for cut in range(len(self.specs)))
                yield self._picked(rest)

    def in_other_world(self, files: tuple[TransformFile, ...]) -> "Reading":
        """Return it with `,plain` turned on or off for every file whose tool has a world of its own."""
        specs = []
        for index, spec in zip(self.order, self.specs, strict=True):
            has_world = "plain" in files[index].modifiers(stated_convention(spec, files[index]))
            specs.append(replace(spec, plain=not spec.plain) if has_world else spec)
        return replace(self, specs=tuple(specs))

    def shifts(self) -> Iterator["Reading"]:
        """Yield this reading with and without half a pixel added to where the input is sampled."""
        plain = replace(self, specs=tuple(replace(spec, offset=0.0) for spec in self.specs))
        for offset in _OFFSETS:
            yield plain._with(len(self.specs) - 1, replace(plain.specs[-1], offset=offset))


def _spec_changes(old: TransformSpec, new: TransformSpec) -> list[str]:
    found = [f"read as {new.convention}"] if new.convention != old.convention else []
    for switch, (on, off) in _SWITCHES.items():
        if getattr(new, switch) != getattr(old, switch):
            found.append(on if getattr(new, switch) else off)
    if new.offset != old.offset:
        found.append(f"offset by {new.offset:+g} pixel" if new.offset else "without its offset")
    return found


def _other_specs(spec: TransformSpec, file: TransformFile) -> Iterator[TransformSpec]:
    yield from (replace(spec, convention=name) for name in file.candidates if name != stated_convention(spec, file))
    yield replace(spec, align_corners=not spec.align_corners)
    if inverts_at_once(file):
        yield spec.inverted()
    taken = file.modifiers(stated_convention(spec, file))
    if "negate" in taken:
        yield replace(spec, negate=not spec.negate)
    if "swap" in taken:
        yield replace(spec, swap=not spec.swap)
    if "transpose" in taken:
        yield replace(spec, transpose=not spec.transpose)


def inverts_at_once(file: TransformFile) -> bool:
    """Return whether its inverse costs little. A field's or a spline's is solved for over its whole grid."""
    only_matrices = isinstance(file, ReadySteps) and not arrays_of(file.steps)
    return file.linear or only_matrices or isinstance(file, PixelFormula)


def _tidy(spec: TransformSpec, file: TransformFile) -> TransformSpec:
    """Return the spec without the modifiers that mean nothing in its convention."""
    name = stated_convention(spec, file)
    corners = spec.align_corners and name in NORMALISED_CONVENTIONS
    negate = spec.negate and name not in ABSOLUTE_CONVENTIONS
    return replace(spec, align_corners=corners, negate=negate)
