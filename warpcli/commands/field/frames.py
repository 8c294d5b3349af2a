"""A command on transforms that have one for each frame: it is done frame by frame, into numbered files."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from warpcli.engine.inputs import Transforms
from warpcli.errors import WarpError
from warpcli.io.files import Outputs, suffix
from warpcli.io.sequences import Sequence
from warpcli.io.transforms.numbered import Numbered
from warpcli.notes import quietly
from warpcli.progress import Progress
from warpcli.records import record, replace
from warpcli.transforms.content import TransformFile
from warpcli.transforms.per_frame import PerFrame, Stacked


@record
class Frames:
    """The frames of some transforms, which go together in order. Transforms that are the same for all make one."""

    transforms: Transforms
    output: Path | None
    numbers: range | None  # None if no transform has frames

    @classmethod
    def of(cls, transforms: Transforms, output: Path | None) -> "Frames":
        is_numbered = output is not None and Sequence.named(output) is not None
        may_be_volume = output is not None or transforms.reference_path is not None
        series = [file for file in transforms.files if _has_frames(file, is_numbered, may_be_volume)]
        if not series:
            return cls(transforms, output, None)
        first, *others = series
        count = len(first.each_frame())
        for other in others:
            if (found := len(other.each_frame())) != count:
                raise WarpError(f"{other.name}: it has {found} frames, but {first.name} has {count}.")
        if output and not is_numbered:
            raise WarpError(
                f"{first.name}: it has a transform for each of {count} frames. Write numbered files, such as "
                f"NAME.%04d{suffix(output)}, or add ,frame=0 for the first alone."
            )
        return cls(transforms, output, first.numbers if isinstance(first, Numbered) else range(count))

    def each(self, outputs: Outputs) -> Iterator[tuple[Transforms, Path]]:
        """Yield each frame's transforms, and the name of its output."""
        if self.numbers is None:
            yield self.transforms, self.output or Path()
            return
        sequence = Sequence.named(self.output) if self.output else None
        with ExitStack() as stack:
            progress = stack.enter_context(Progress(len(self.numbers), "frame"))
            if sequence:
                stack.enter_context(outputs.sharing_a_lock(sequence.name))
            for index, number in enumerate(self.numbers):
                with quietly(index > 0):  # the first frame has given the notes
                    yield self.at(index), sequence.path(number) if sequence else Path()
                progress.advance()

    def at(self, index: int) -> Transforms:
        files = [_frame_of(file, index) if _has_frames(file, True) else file for file in self.transforms.files]
        return replace(self.transforms, files=tuple(files))


def _has_frames(file: TransformFile, is_numbered: bool, may_be_volume: bool = True) -> bool:
    """Return whether it counts as a series. If it could be one transform, only a numbered output makes it so."""
    may_be_one = not isinstance(file, PerFrame) or (
        may_be_volume and isinstance(file, Stacked) and file.whole is not None
    )
    return len(file.each_frame()) > 1 and is_numbered if may_be_one else True


def _frame_of(file: TransformFile, index: int) -> TransformFile:
    frame = file.each_frame()[index]
    return replace(frame, used_modifiers=(*frame.used_modifiers, *file.used_modifiers), images=file.images)
