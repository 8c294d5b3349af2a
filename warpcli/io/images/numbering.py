"""Whether an image is written as numbered files, and with which numbers."""

from pathlib import Path

from warpcli.io.images.image import Image
from warpcli.io.sequences import Sequence
from warpcli.records import replace


def output_sequence(image: Image, path: Path) -> Sequence | None:
    """Return the sequence that an image is written as under this name, if it is written as one.

    A placeholder is just text for one picture that has no number, and where it comes from the input's own name.
    """
    sequence = Sequence.named(path) if image.frame_count > 1 or image.numbers else None
    source = Path(image.name)
    if sequence and (own := Sequence.spelt(source)) and own.before == sequence.before and source.exists():
        return None
    return sequence


def output_numbers(image: Image) -> range:
    return image.numbers or range(image.frame_count)


def one_frame(image: Image) -> Image:
    """Return the description of any one frame."""
    return replace(image.stored(companions=(), frame_metadata=None), series_shape=(), numbers=None, all_numbers=None)
