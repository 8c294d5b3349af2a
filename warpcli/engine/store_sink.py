"""The sink for a Zarr store."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from pathlib import Path

import numpy as np

from warpcli.engine.plan import Plan
from warpcli.engine.resume import JOURNAL_BYTES_A_TILE, Journal, fingerprint, partial_folder, resuming
from warpcli.engine.sinks import Execute, FileTarget, FillBox, Pass, Sink, Target, Tile, within_limit
from warpcli.errors import WarpError
from warpcli.geometry.tiles import Box, cut, tile_count, whole
from warpcli.io.commit import keep_permissions
from warpcli.io.files import Outputs
from warpcli.io.images.image import Image
from warpcli.io.images.zarr.output import ZarrOutput
from warpcli.io.stores import check_replaceable, remove
from warpcli.notes import note
from warpcli.records import record, replace


class StoreSink(Sink):
    """A Zarr store, level by level, with a journal from which an interrupted run goes on."""

    def __init__(self, image: Image, path: Path, plan: Plan) -> None:
        super().__init__(image, path)
        self._plan = plan
        self._is_mask = path == plan.mask
        self._store = ZarrOutput.of(image, path, blends=not (self._is_mask or plan.sampling.interpolator.copies))
        self._counts = [tile_count(shape, self._store.tile) for shape in self._store.shapes]
        self.tile_points = prod(map(min, self._store.tile, image.grid.shape))
        self.tile_count = within_limit(sum(self._counts) * image.frame_count, image, path)
        self.held_bytes = JOURNAL_BYTES_A_TILE * self.tile_count

    @contextmanager
    def open(self, outputs: Outputs) -> Iterator[None]:
        store = self._store
        name = fingerprint(self._plan, (self._is_mask, store.levels, store.tile, store.dtype))
        self._store = store = replace(store, folder=partial_folder(self.path).absolute() / name)
        with outputs.writing(self.path) as temporary, resuming(self.path, name, self.tile_count) as self._journal:
            if self._journal.done:
                self._keep_what_is_whole()
            if self._journal.done:
                done = self._journal.done
                note(f"{self.path}: resuming an interrupted run, which wrote {done} of {self.tile_count} tiles.")
            else:
                remove(store.folder)
                store.create()
            self.tile_count -= self._journal.done
            self.unknown_before = self._unknown_in(self._journal)
            yield
            outputs.inputs.check()
            if not self._keep_what_is_whole():
                raise WarpError(f"{store.folder.parent}: some of its files went missing while it was being written.")
            for torn in store.folder.rglob("*.partial"):  # the chunks that killed writers were at
                torn.unlink(missing_ok=True)
            check_replaceable(self.path)  # hours may have passed, and a refusal now still keeps the tiles
            keep_permissions(self.path, store.folder)
            remove(temporary)
            store.folder.rename(temporary)

    def _keep_what_is_whole(self) -> bool:
        """Forget each tile whose files are not as they were written. Returns whether there was none."""
        journal = self._journal
        described = self._store.is_described()
        is_whole = described
        for level in range(len(self._counts)):
            trusted = is_whole  # a coarser level may have been made from the gap in a finer one
            for tile in self._tiles(level):
                if not (trusted and journal.has(tile.number) and self._stored(tile) == journal.stored[tile.number]):
                    is_whole = is_whole and not journal.has(tile.number)
                    journal.forget(tile.number)
                    for file in self._files(tile) if described else ():
                        file.unlink(missing_ok=True)
        return is_whole

    def _files(self, tile: Tile) -> list[Path]:
        return self._store.chunk_files(tile.level, tile.frame, tile.box)

    def _stored(self, tile: Tile) -> int:
        """The bytes of its files. An empty one counts, as it differs from none."""
        return sum(file.stat().st_size + 1 for file in self._files(tile) if file.exists())

    def _record(self, tile: Tile, unknown: int) -> None:
        self._journal.record(tile.number, unknown, self._stored(tile))

    def _unknown_in(self, journal: Journal) -> dict[int, int]:
        finest = journal.unknown[: self._counts[0] * self.image.frame_count].clip(0)
        by_frame = finest.reshape(self.image.frame_count, -1).sum(axis=1, dtype=np.int64)
        return {int(frame): int(by_frame[frame]) for frame in np.flatnonzero(by_frame)}

    def write(self, execute: Execute) -> None:
        store = self._store
        for level, count in enumerate(self._counts):
            target: Target = FileTarget(store.write, self.image.channels, self.image.dtype)
            if level:
                target = _CoarserLevel(partial(store.shrink, level))
            left = (tile for tile in self._tiles(level) if not self._journal.has(tile.number))
            execute(Pass(target, left, count, self._record))

    def _tiles(self, level: int) -> Iterator[Tile]:
        number = sum(self._counts[:level]) * self.image.frame_count
        for frame in range(self.image.frame_count):
            for box in cut(whole(self._store.shapes[level]), self._store.tile):
                yield Tile(frame, box, level, number)
                number += 1


@record
class _CoarserLevel:
    shrink: Callable[[int, Box], None]

    def write(self, tile: Tile, fill: FillBox) -> int:
        self.shrink(tile.frame, tile.box)
        return 0
