"""What a video's writer needs to know of the clip that was read."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from warpcli.io.images.image import Image, Metadata
from warpcli.io.images.video.planes import Colours, Layout, stored_colour

KIND = "video"


@dataclass(frozen=True, eq=False)
class Timeline:
    """When each frame is shown, in ticks. A clip's reader adds each frame before it hands it out."""

    tick: Fraction  # in seconds
    rate: Fraction  # frames a second, as the file states it
    starts: array = field(default_factory=lambda: array("q"))
    durations: array = field(default_factory=lambda: array("q"))

    def add(self, start: int | None = None, duration: int | None = None) -> None:
        """A frame with no time, or with one that runs backwards, follows the frame before."""
        if self.starts and (start is None or start <= self.starts[-1]):
            start = self.starts[-1] + self.durations[-1]
        self.starts.append(start or 0)
        self.durations.append(max(duration or round(1 / (self.rate * self.tick)), 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Clip(Metadata):
    timeline: Timeline
    codec: str
    profile: str | None
    pixel_format: str
    colours: Colours
    is_lossless: bool
    pixel_aspect: Fraction | None
    is_trimmed: bool
    has_sound: bool
    lost: tuple[str, ...]  # what it has that no encoder here is given
    in_planes: bool = False  # its frames hold the stored planes, such as Y, U and V, and not RGB

    @property
    def layout(self) -> Layout:
        return Layout.of(self.pixel_format)

    def lost_in(self, format: str, result: Image) -> Iterator[str]:
        if self.has_sound and format != KIND:
            yield "its sound is kept only in a video."

    def stored_fill(self, fill: float | tuple[float, ...]) -> float | tuple[float, ...]:
        layout = self.layout
        colour = np.broadcast_to(np.clip(np.rint(fill), 0, np.iinfo(layout.dtype).max), layout.channels)
        return stored_colour(colour.astype(layout.dtype), layout, self.colours)
