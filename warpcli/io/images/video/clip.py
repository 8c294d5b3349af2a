"""What the engine and a video's writer need to know of the clip that was read. Importing this does not load PyAV."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, NamedTuple

from warpcli.errors import WarpError
from warpcli.io.images.image import Image
from warpcli.io.images.picture import PictureMetadata
from warpcli.records import record, replace

if TYPE_CHECKING:
    from warpcli.io.images.video.colours import Colours
    from warpcli.io.images.video.planes import PlaneGroup, Planes
    from warpcli.io.images.video.side_data import SideData
    from warpcli.io.images.video.timeline import Timeline

KIND = "video"


class StoredPlanes(NamedTuple):
    """A clip's frames as it stores them. From video to video, a trip through RGB only loses."""

    groups: list[PlaneGroup]
    frames: Callable[[], Generator[Planes, None, None]]
    colour: Callable[[Any], tuple[int, ...]]  # what each plane holds for a colour that is given in RGB


@record(kw_only=True)
class Clip(PictureMetadata):
    timeline: Timeline  # of the frames that were chosen
    is_trimmed: bool
    clock_start: Fraction  # in seconds. A transport stream's clock starts anywhere
    clock_offsets: tuple[Fraction, ...]  # added to the times in each of the recordings that were joined to make it
    codec: str
    profile: str | None
    pixel_format: str
    colours: Colours
    siting: str  # where U and V lie, by FFmpeg's name
    field_order: str | None  # "tff" or "bff", if it is interlaced
    is_lossless: bool
    has_sound: bool
    side_data: SideData
    stored: StoredPlanes
    keeps_tags: bool = True
    keeps_projection: bool = True
    # The engine may give a result this in place of frames. It computes the planes that the encoder takes.
    warped_planes: Callable[[Sequence[PlaneGroup]], Iterator[Planes]] | None = None

    def stripped(self) -> Clip:
        return replace(self, keeps_tags=False)

    def reprojected(self) -> Clip:
        return replace(self, keeps_projection=False)

    def lost_in(self, format: str, result: Image) -> Iterator[str]:
        if format == KIND:
            return
        yield from super().lost_in(format, result)
        if self.has_sound:
            yield "its sound is kept only in a video."
        if result.space.pixel_aspect != 1:
            yield f"its pixels are {result.space.pixel_aspect:.3g} times as wide as high, and only a video says so."


def clip_of(image: Image) -> Clip | None:
    """Return its clip, unless it is a sequence of clips or one frame of a clip: neither has the times and tracks."""
    return image.metadata_as(Clip) if image.numbers and not image.storage.frame_metadata else None


def refuse_interlaced(image: Image) -> None:
    """Refuse an interlaced clip, for work that would mix its two fields."""
    if (clip := clip_of(image)) and clip.field_order:
        raise WarpError(f"{image.name}: it is interlaced. Deinterlace it first, as with ffmpeg -vf bwdif.")
