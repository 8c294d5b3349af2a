"""What lets an interrupted store be finished later.

    NAME.zarr.partial/warp-journal      the job's fingerprint, then a record of each tile once it is whole
    NAME.zarr.partial/<fingerprint>/    the store, which moves to NAME.zarr when every tile is

The folder itself is no Zarr store, so nothing opens it by mistake.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from warpcli.engine.plan import Plan
from warpcli.errors import WarpError
from warpcli.io.commit import begin_privately
from warpcli.io.images.zarr.array import DamagedChunk
from warpcli.io.stamps import InputChanged, stamp
from warpcli.io.stores import JOURNAL, is_store, remove
from warpcli.notes import note
from warpcli.records import replace
from warpcli.system import lock_file

JOURNAL_BYTES_A_TILE = 32  # of memory, while an earlier journal is read
_VERSION = 2  # is part of the fingerprint, so the records of another are never read
_NAME_LENGTH = 16
_STORES = "[0-9a-f]" * _NAME_LENGTH
_RECORD = np.dtype([("tile", "<u4"), ("unknown", "<i4"), ("stored", "<u8")])
_UNWRITTEN = -1


class Journal:
    """For each tile that is written, how many of its pixels have no known position, and the bytes of its files."""

    def __init__(self, tiles: int, file: BinaryIO) -> None:
        self.unknown = np.full(tiles, _UNWRITTEN, np.int32)
        self.stored = np.zeros(tiles, np.uint64)
        self._file = file

    @property
    def done(self) -> int:
        return int(np.count_nonzero(self.unknown != _UNWRITTEN))

    def has(self, tile: int) -> bool:
        return bool(self.unknown[tile] != _UNWRITTEN)

    def record(self, tile: int, unknown: int, stored: int) -> None:
        self._file.write(np.array((tile, unknown, stored), _RECORD).tobytes())
        self._file.flush()
        self.unknown[tile] = unknown
        self.stored[tile] = stored

    def forget(self, tile: int) -> None:
        if self.has(tile):
            self.record(tile, _UNWRITTEN, 0)


def partial_folder(output: Path) -> Path:
    return output.with_name(f"{output.name}.partial")


def fingerprint(plan: Plan, layout: object) -> str:
    """Changes with any choice that shapes the result, and with the size or date of any file that it is made from."""
    # These are slow to import, and only stores need them.
    from hashlib import sha256
    from importlib.metadata import version

    assert plan.request
    if not plan.request.is_in_files:  # nothing shows that what is in memory is as it was
        return os.urandom(_NAME_LENGTH // 2).hex()
    places = [image.grid.affine.tolist() for image in (plan.source, plan.result)]
    specs = plan.transforms.specs
    # Files count by where they are, so that the command may be repeated from another folder.
    files = [(path.resolve(), stamp(path)) for path in plan.request.paths]
    readings = [
        replace(spec, name=_as_named(spec.path), src=spec.src and Path(), ref=spec.ref and Path()) for spec in specs
    ]
    job = _VERSION, version("warpcli"), files, readings, plan.settings, plan.conventions, plan.sampling, places, layout
    return sha256(ascii(job).encode()).hexdigest()[:_NAME_LENGTH]


def _as_named(path: Path) -> Path:
    """A transform such as rotate:12 is no file, and its name is all there is of it."""
    return Path() if path.exists() else Path(path.name)


@contextmanager
def resuming(output: Path, name: str, tiles: int) -> Iterator[Journal]:
    """The journal of the job with this fingerprint, which is empty unless a run of that job was interrupted.

    The folder goes when the block ends well, or with nothing in it that is worth keeping.
    """
    folder = partial_folder(output)
    if os.path.lexists(folder) and not (folder.is_dir() and _is_ours(folder)):
        raise WarpError(f"{folder}: this name is needed while {output.name} is written. Move what is there.")
    begin_privately(output, folder)
    folder.mkdir(exist_ok=True)
    with (folder / JOURNAL).open("a+b") as file:
        if not lock_file(file):
            raise WarpError(f"{output}: another run is writing it. Wait for that, or choose another name.")
        journal = _read(output, file, name, tiles)
        keep = False
        try:
            yield journal
        except BaseException as error:
            if keep := journal.done > 0 and not isinstance(error, DamagedChunk | InputChanged):
                note(f"{folder} holds {journal.done} of {tiles} tiles. The same command finishes the rest.")
            raise
        finally:
            if not keep:
                with suppress(OSError):  # after a failed write zarr's other writes go on, and that error says more
                    _clear(folder)
                file.close()  # NFS keeps a folder that holds an open file
                (folder / JOURNAL).unlink()
                with suppress(OSError):
                    folder.rmdir()


def _is_ours(folder: Path) -> bool:
    return all(path.name == JOURNAL or path.match(_STORES) for path in folder.iterdir())


def _clear(folder: Path) -> None:
    for path in folder.glob(_STORES):
        remove(path)


def _read(output: Path, file: BinaryIO, name: str, tiles: int) -> Journal:
    journal = Journal(tiles, file)
    folder = partial_folder(output)
    file.seek(0)
    earlier = file.read(_NAME_LENGTH)
    content = file.read()
    records = np.frombuffer(content, _RECORD, len(content) // _RECORD.itemsize)  # the last may be cut short
    if earlier == name.encode() and records.size and records["tile"].max() < tiles and is_store(folder / name):
        for column, values in (("unknown", journal.unknown), ("stored", journal.stored)):
            values[records["tile"]] = records[column]  # a tile's last record counts
        file.truncate(_NAME_LENGTH + records.nbytes)
        return journal
    if content and earlier != name.encode():
        note(f"{output}: the job, its inputs or warp have changed since a run was interrupted, so it starts again.")
    file.truncate(0)
    _clear(folder)
    file.write(name.encode())
    file.flush()
    return journal
