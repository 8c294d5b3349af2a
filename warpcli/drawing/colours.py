"""From values to RGB between 0 and 1."""

from collections.abc import Iterable, Sequence

import numpy as np

from warpcli.io.images.image import Image
from warpcli.io.images.picture import CMYK, padded, picture_metadata
from warpcli.records import record
from warpcli.space import World

BLACK = (0, 0, 0)
WHITE = (1, 1, 1)
MAGENTA = (1, 0, 1)
GREEN = (0, 1, 0)
OUTSIDE = (0.14, 0.15, 0.19)  # where a panel has no pixels of its image
NOT_A_NUMBER = (0.85, 0.55, 0.1)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CHECKER = 8  # screen pixels

# The wheel of Baker et al.'s Middlebury benchmark: red points right, and hues are spaced by how well they tell apart.
_WHEEL_STOPS = np.cumsum([0, 15, 6, 4, 11, 13, 6]) / 55
_WHEEL_HUES = np.array([(1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 1, 1), (0, 0, 1), (1, 0, 1), (1, 0, 0)])


def _ramp(values: np.ndarray, stops: Sequence[float] | np.ndarray, colours: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(values, stops, channel) for channel in colours.T], axis=-1)


def wheel_colours(right: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Return colours for vectors on the screen: white at length 0, and fully coloured from length 1."""
    hues = _ramp(np.arctan2(down, right) / (2 * np.pi) % 1, _WHEEL_STOPS, _WHEEL_HUES)
    return 1 - np.minimum(np.hypot(right, down), 1)[..., None] * (1 - hues)


def signed_colours(values: np.ndarray) -> np.ndarray:
    """Return colours from blue at -1 through white to red at 1."""
    return _ramp(values, [-1, 0, 1], np.array([(0.1, 0.3, 0.75), WHITE, (0.75, 0.1, 0.12)]))


def label_colours(labels: np.ndarray) -> np.ndarray:
    """Black for 0. Golden-ratio steps of hue keep neighbouring numbers far apart."""
    turns = np.nan_to_num(labels.astype(float), posinf=0, neginf=0) % 2**24
    hues = _ramp(turns * 0.618034 % 1, np.linspace(0, 1, 7), _WHEEL_HUES)
    shade = (turns * 0.414214 % 1)[..., None]
    return (0.15 + 0.85 * hues) * (1 - 0.4 * shade) * (labels != 0)[..., None]


def brightness(rgb: np.ndarray) -> np.ndarray:
    return rgb @ _LUMA


def checkerboard(shape: tuple[int, ...], samples: int) -> np.ndarray:
    rows, columns = np.indices(shape) // (_CHECKER * samples)
    return np.where((rows + columns) % 2, 0.78, 0.92)[..., None]


@record
class Tone:
    """How one image's values are shown: by its palette, as labels, or between a black and a white level."""

    image: Image
    labels: bool
    low: float = 0
    high: float = 255

    @classmethod
    def of(cls, image: Image, shown: Iterable[np.ndarray], labels: bool = False) -> "Tone":
        """`shown` are (..., channels) arrays of the values that are to be seen."""
        tone = cls(image, labels and image.channels == 1 and image.palette is None)
        if not tone.is_windowed:
            return tone
        values = np.concatenate([tone._visible(part).ravel() for part in shown]).astype(float)
        values = values[np.isfinite(values)]
        if not values.size:
            return tone
        low, high = np.quantile(values, [0.002, 0.998])
        if low >= high:
            low = min(values.min(), 0)
            high = values.max()
        return cls(image, False, float(low), float(high if high > low else low + 1))

    @property
    def is_windowed(self) -> bool:
        """An 8-bit picture is shown as it is. Nothing says which values of any other image are black and white."""
        image = self.image
        as_it_is = image.dtype == np.uint8 and (image.channels > 1 or image.world is World.PICTURE)
        return not (as_it_is or self.labels or image.palette is not None)

    @property
    def hides_channels(self) -> bool:
        return self.image.channels > 4 or (self.image.channels == 2 and not self.image.alpha)

    def _visible(self, values: np.ndarray) -> np.ndarray:
        return values[..., :3] if self.image.channels in (3, 4) else values[..., :1]

    def paint(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """RGB and opacity for values (height, width, channels)."""
        image = self.image
        opacity = np.ones((*values.shape[:2], 1), np.float32)
        if image.palette is not None:
            rgba = padded(image.palette)[np.nan_to_num(values[..., 0]).clip(0, 255).astype(np.uint8)] / 255
            return rgba[..., :3], rgba[..., 3:] if rgba.shape[-1] == 4 else opacity
        if self.labels:
            return label_colours(values[..., 0]), opacity
        with np.errstate(all="ignore"):
            rgb = ((self._visible(values).astype(float) - self.low) / (self.high - self.low)).clip(0, 1)
        last = values[..., -1:] / (np.iinfo(image.dtype).max if image.dtype.kind in "iu" else 1)
        if picture_metadata(image).colour == CMYK:
            rgb = (1 - rgb) * (1 - last)
        if (is_nan := np.isnan(rgb)).any():
            rgb = np.where(is_nan.any(axis=-1, keepdims=True), NOT_A_NUMBER, rgb)
        rgb = np.broadcast_to(rgb, (*rgb.shape[:2], 3))
        return rgb, np.nan_to_num(last).clip(0, 1) if image.alpha else opacity
