"""What lets an interrupted store be finished later.

    NAME.zarr.partial/warp-journal      the job's fingerprint, then a record of each tile once it is whole
    NAME.zarr.partial/<fingerprint>/    the store, which moves to NAME.zarr when every tile is

The folder itself is no Zarr store, so nothing opens it by mistake.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from hashlib import sha256
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np

from warpcli.engine.plan import Plan
from warpcli.errors import WarpError
from warpcli.io.images.zarr.array import DamagedChunk
from warpcli.io.stores import JOURNAL, is_store, remove
from warpcli.io.temporaries import lock_file
from warpcli.notes import note

_NAME_LENGTH = 16
_STORES = "[0-9a-f]" * _NAME_LENGTH
_RECORD = np.dtype([("tile", "<u4"), ("unknown", "<i4")])


class Journal:
    """For each tile, how many of its pixels have no known position; -1 until the tile is written."""

    def __init__(self, tiles: int, file: BinaryIO | None = None) -> None:
        self.unknown, self._file = np.full(tiles, -1, np.int32), file

    @property
    def done(self) -> int:
        return int(np.count_nonzero(self.unknown >= 0))

    def record(self, tile: int, unknown: int) -> None:
        if self._file:
            self._file.write(np.array((tile, unknown), _RECORD).tobytes())
            self._file.flush()
        self.unknown[tile] = unknown


def partial_folder(output: Path) -> Path:
    return output.with_name(f"{output.name}.partial")


def fingerprint(plan: Plan, layout: object) -> str:
    """Changes with any choice that shapes the result, and with the size or date of any file that it is made from."""
    places = [image.grid.affine.tolist() for image in (plan.source, plan.result)]
    specs = plan.transforms.specs
    # Files count by where they are, so that the command may be repeated from another folder.
    paths = [path.resolve() for path in plan.request.paths]
    readings = [replace(spec, path=Path(), src=spec.src and Path(), ref=spec.ref and Path()) for spec in specs]
    job = version("warpcli"), paths, readings, plan.settings, plan.conventions, plan.sampling, places, layout
    digest = sha256(ascii(job).encode())
    for path in chain.from_iterable(map(_files_in, paths)):
        with suppress(FileNotFoundError):  # a link to nothing, which is refused only if it is read
            status = os.stat(path)  # noqa: PTH116 (a store may have millions)
            digest.update(ascii((path, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:_NAME_LENGTH]


def _files_in(path: Path) -> Iterator[str]:
    if not is_store(path):
        if path.is_file():
            yield str(path)
        return
    for folder, subfolders, files in os.walk(path, followlinks=True):
        subfolders.sort()
        yield from (f"{folder}/{name}" for name in sorted(files))


@contextmanager
def resuming(output: Path, name: str, tiles: int) -> Iterator[Journal]:
    """The journal of the job with this fingerprint, which is empty unless a run of that job was interrupted.

    The folder goes when the block ends well, or with nothing in it that is worth keeping.
    """
    folder = partial_folder(output)
    if os.path.lexists(folder) and not (folder.is_dir() and _is_ours(folder)):
        raise WarpError(f"{folder}: this name is needed while {output.name} is written. Move what is there.")
    folder.mkdir(exist_ok=True)
    with (folder / JOURNAL).open("a+b") as file:
        if not lock_file(file):
            raise WarpError(f"{output}: another run is writing it. Wait for that, or choose another name.")
        journal, keep = _read(output, file, name, tiles), False
        try:
            yield journal
        except BaseException as error:
            if keep := journal.done > 0 and not isinstance(error, DamagedChunk):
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
    earlier, content = file.read(_NAME_LENGTH), file.read()
    records = np.frombuffer(content, _RECORD, len(content) // _RECORD.itemsize)  # the last may be cut short
    if earlier == name.encode() and records.size and records["tile"].max() < tiles and is_store(folder / name):
        journal.unknown[records["tile"]] = records["unknown"]
        file.truncate(_NAME_LENGTH + records.nbytes)
        note(f"{output}: resuming an interrupted run, which wrote {journal.done} of {tiles} tiles.")
        return journal
    if records.size and earlier != name.encode():
        note(f"{output}: the job or its inputs have changed since a run was interrupted, so it starts again.")
    file.truncate(0)
    _clear(folder)
    file.write(name.encode())
    file.flush()
    return journal
