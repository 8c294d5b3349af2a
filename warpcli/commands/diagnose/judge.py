"""Compare two images under any reading, always at the same points of the reference."""

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.caching import cached_property
from warpcli.commands.diagnose.readings import Reading
from warpcli.commands.scores.information import Score, bin_edges, binned
from warpcli.engine.inputs import Transforms
from warpcli.engine.labels import looks_like_labels
from warpcli.errors import WarpError
from warpcli.geometry.grid import Pixels
from warpcli.geometry.steps import Chain, for_frame
from warpcli.io.images.image import Image
from warpcli.io.transforms.recognise import open_transform
from warpcli.ops.chains.footprints import random_pixels
from warpcli.ops.chains.route import Route, coordinates
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import Sampling
from warpcli.options.settings import Settings
from warpcli.records import field, record, replace
from warpcli.space import World
from warpcli.transforms.bind import bind
from warpcli.transforms.content import TransformFile
from warpcli.transforms.spec import TransformSpec

BLOCKS = 256
_DECOY_ROLLS = (0.19, 0.43, 0.61, 0.83)  # shares of the size


@record
class Brightness:
    """An image's first frame, as one number at any position."""

    image: Image

    @cached_property
    def _frame(self) -> Pixels:
        return next(self.image.frames())

    @cached_property
    def is_label_volume(self) -> bool:
        """Whether it is a scan of labels. Pictures are left out, because a drawing has flat patches too."""
        return self.image.world is World.RAS and looks_like_labels(self._frame, self.image.storage.byte_step)

    @cached_property
    def _source(self) -> Source:
        # A B-spline with no prefilter damps noise, and nearly as much at a pixel as between pixels.
        sampling = Sampling("bspline", ("border",) * self.image.grid.ndim, np.nan)
        return Source(CPU, self._frame, sampling, np.dtype(np.float32), prefiltered=True)

    def at(self, pixels: np.ndarray) -> np.ndarray:
        values = np.empty((pixels.shape[1], self.image.channels), np.float32)
        self._source.sample_into(Route.from_points(CPU, len(pixels)).at(pixels), values)
        with np.errstate(all="ignore"):
            if self.image.alpha:
                return values[:, :-1].mean(axis=1) * values[:, -1]
            return values.mean(axis=1)


@record
class Pair:
    """The two images, one way round, and the files that may join them."""

    source: Brightness
    reference: Brightness
    transforms: Transforms
    _transposed: dict[int, TransformFile] = field(default_factory=dict)

    @property
    def files(self) -> tuple[TransformFile, ...]:
        return self.transforms.files

    def swapped(self) -> "Pair":
        return replace(self, source=self.reference, reference=self.source)

    def _file(self, index: int, spec: TransformSpec) -> TransformFile:
        """Return an open file. It is the reader that heeds `,transpose`, so for that a matrix is read once more."""
        if spec.transpose == self.transforms.specs[index].transpose:
            return self.files[index]
        if index not in self._transposed:
            self._transposed[index] = open_transform(spec, header_form=self.transforms.settings.header_form)
        return self._transposed[index]

    def chain(self, reading: Reading) -> Chain:
        """Return the first frame's chain. Raises WarpError if `warp` would refuse the reading."""
        files = list(map(self._file, reading.order, reading.specs))
        source = self.source.image
        settings = Settings(resize_field=reading.resize_field, header_form=self.transforms.settings.header_form)
        bound = bind(reading.specs, files, source.space, self.reference.image.space, settings, series=source.series)
        return for_frame(bound.chain, 0)

    def refusal(self, reading: Reading) -> WarpError | None:
        try:
            self.chain(reading)
        except WarpError as error:
            return error
        return None

    def locate(self, reading: Reading, pixels: np.ndarray) -> np.ndarray:
        """Return where the reading samples the source, for these positions in the reference."""
        route = Route.from_pixels(CPU, self.reference.image.grid).through(self.chain(reading))
        return coordinates(CPU, route.into(self.source.image.grid).at(pixels))

    def points_to_score(self, reading: Reading, count: int) -> np.ndarray:
        """Return positions in the reference, less those where this reading's field has no vector.

        They lie between pixels unless the field is too sparse for that. Whole ones would let a half-pixel offset win on
        noisy images, just by blurring them.
        """
        grid = self.reference.image.grid
        whole = random_pixels(grid.size, count)
        jitter = np.random.default_rng(1).uniform(-0.5, 0.5, whole.shape)
        between = np.clip(whole + jitter, 0, np.array(grid.size)[:, None] - 1)
        whole_known, between_known = (
            points[:, ~np.isnan(self.locate(reading, points)).any(axis=0)] for points in (whole, between)
        )
        if not whole_known.size:
            return between
        return between_known if 2 * between_known.size > whole_known.size else whole_known


class Judge:
    """Scores every point, whether or not it lands in the source, so a reading gains nothing by losing overlap."""

    def __init__(self, pair: Pair, pixels: np.ndarray) -> None:
        self.pair = pair
        self.pixels = pixels[:, np.lexsort(pixels.round())]  # in memory order, for the cache
        grid = pair.reference.image.grid
        count = pixels.shape[1]
        wanted = pair.reference.at(self.pixels)
        self._wanted_edges = bin_edges(wanted, count)
        self._wanted = binned(wanted, self._wanted_edges)
        self._edges = bin_edges(pair.source.at(random_pixels(pair.source.image.grid.size, count)), count)
        cuts = int(BLOCKS ** (1 / grid.ndim))
        cells = (self.pixels * cuts // np.array(grid.size)[:, None]).astype(int)
        self._blocks = np.ravel_multi_index(tuple(cells), (cuts,) * grid.ndim)

    def locate(self, reading: Reading) -> np.ndarray:
        return self.pair.locate(reading, self.pixels)

    def result(self, positions: np.ndarray) -> np.ndarray:
        """Return the bins of the source's values there."""
        return binned(self.pair.source.at(positions), self._edges)

    def score(self, result: np.ndarray) -> Score:
        return Score.of(self._wanted, result, self._blocks, BLOCKS)

    def chance(self, result: np.ndarray) -> float:
        """Return a result's score against the reference rolled out of place. Any two smooth images share some."""
        return max(Score.of(decoy, result, self._blocks, BLOCKS).value for decoy in self._decoys)

    @cached_property
    def _decoys(self) -> list[np.ndarray]:
        size = np.array(self.pair.reference.image.grid.size)[:, None]
        rolled = ((self.pixels + share * size) % size for share in _DECOY_ROLLS)
        return [binned(self.pair.reference.at(pixels), self._wanted_edges) for pixels in rolled]

    def overlap(self, positions: np.ndarray) -> float:
        """Return the share of the points that land in the source."""
        size = np.array(self.pair.source.image.grid.size)[:, None]
        return float(((positions >= -0.5) & (positions < size - 0.5)).all(axis=0).mean())
