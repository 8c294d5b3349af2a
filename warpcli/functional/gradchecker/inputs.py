"""The real data that checks run on."""

from pathlib import Path

import numpy as np

from warpcli.geometry.grid import size_text
from warpcli.io.images import open_image
from warpcli.io.images.image import Image, Pixels
from warpcli.records import record, replace

MAX_CHANNELS = 4
MAX_VALUES = 1 << 27
CROP = (24, 21, 18)
_SHIPPED = Path(__file__).parent / "data"
_EXPONENTS = (-20, 60)  # of the largest pixel: within these, no float32 derivative overflows or vanishes


@record
class CheckInput:
    name: str
    pixels: np.ndarray  # finite float32 (channels, *spatial)
    field: np.ndarray | None = None  # (count, ndim): positions in these pixels, x first
    crop: tuple[int, ...] | None = None  # where these pixels start in the file, x first
    notes: tuple[str, ...] = ()

    @classmethod
    def of_image(cls, name: str, image: Image) -> "CheckInput":
        return cls.of_pixels(name, next(image.frames()), image.frame_count)

    @classmethod
    def of_pixels(cls, name: str, frame: Pixels | np.ndarray, frame_count: int = 1) -> "CheckInput":
        """Return as much as can be afforded of a frame (*spatial, channels), which may still be on disk."""
        *shape, channels = frame.shape
        notes: list[str] = []
        kept = list(shape)
        while np.prod(kept) * min(channels, MAX_CHANNELS) > MAX_VALUES:
            kept[int(np.argmax(kept))] //= 2
        box = tuple(slice((n - part) // 2, (n + part) // 2) for n, part in zip(shape, kept, strict=True))
        pixels = _finite_float32(np.moveaxis(frame[box][..., :MAX_CHANNELS], -1, 0), notes)
        crop = None
        if kept != shape:
            crop = tuple(side.start for side in reversed(box))
            notes.append(f"It is {size_text(tuple(shape[::-1]))}, so only its middle is used.")
        if frame_count > 1:
            notes.append(f"The first of its {frame_count} frames is used.")
        if channels > MAX_CHANNELS:
            notes.append(f"The first {MAX_CHANNELS} of its {channels} channels are used.")
        return cls(name, pixels, None, crop, tuple(notes))

    @property
    def size(self) -> tuple[int, ...]:
        return self.pixels.shape[:0:-1]

    @property
    def ndim(self) -> int:
        return self.pixels.ndim - 1

    def busiest(self, size: tuple[int, ...], rng: np.random.Generator) -> "CheckInput":
        """Return a crop of at most `size`, placed where few neighbours are equal."""
        shape = np.minimum(size[: self.ndim], self.size)[::-1]
        if tuple(shape) == self.pixels.shape[1:]:
            return replace(self, field=None, notes=())
        room = self.pixels.shape[1:] - shape
        corners = [room // 2, *rng.integers(0, room + 1, (200, self.ndim))]
        boxes = [tuple(map(slice, corner, corner + shape)) for corner in corners]
        box = max(boxes, key=lambda box: np.count_nonzero(np.diff(self.pixels[:, *box].ravel())))
        start = np.add(self.crop or 0, [side.start for side in reversed(box)])
        return CheckInput(self.name, self.pixels[:, *box].copy(), crop=tuple(start.tolist()))

    def noting(self, note: str) -> "CheckInput":
        return replace(self, notes=(*self.notes, note))


def shipped(rng: np.random.Generator) -> list[CheckInput]:
    """Return the photo and the brain that come with warp."""
    photo, brain = (CheckInput.of_image(name, open_image(_SHIPPED / name)) for name in ("photo.png", "brain.nii.gz"))
    return [photo, brain.busiest(CROP, rng)]


def _finite_float32(pixels: np.ndarray, notes: list[str]) -> np.ndarray:
    if pixels.dtype.kind == "f" and (count := np.count_nonzero(~np.isfinite(pixels))):
        notes.append(f"Its {count} inf or NaN values count as 0, since they have no slope. See the row inf/NaN.")
        pixels = np.nan_to_num(pixels, nan=0, posinf=0, neginf=0)
    _, exponent = np.frexp(max(float(pixels.max()), -float(pixels.min())))
    if shift := int(np.clip(exponent, *_EXPONENTS) - exponent):
        notes.append(f"Its values are multiplied by 2^{shift}, so that their derivatives fit in float32.")
        pixels = np.ldexp(pixels.astype(float), shift)
    return np.ascontiguousarray(pixels, np.float32)
