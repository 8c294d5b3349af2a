"""What refuses a whole batch before anything is written. Any other fault fails only its own job."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from warpcli.commands.batch.job import Job
from warpcli.engine.names import files_behind, files_read
from warpcli.errors import WarpError
from warpcli.io.files import identity
from warpcli.io.stores import is_store


def check_jobs(jobs: Sequence[Job], manifest: Path | None) -> None:
    """Jobs run in any order, so none may write a file that another writes or that any reads."""
    writers: dict[object, Job] = {}
    for job in jobs:
        if job.request.mask and identity(job.request.mask) == identity(job.output):
            raise WarpError(f"{job.output}: its mask would replace it. Give --mask a folder of its own.")
        for path in files_behind(job.written):
            if (first := writers.setdefault(identity(path), job)) is not job:
                remedy = "Give each its own output" if manifest else "Name each output in a --manifest"
                raise WarpError(f"{path}: {_title(first)} and {_title(job)} both have this output. {remedy}.")

    around = cache(_enclosing)
    stores: dict[object, Path] = {}
    for path, role in _reads(jobs, manifest):
        for key in (identity(path), *around(path.parent)):  # a store takes all that is in it when it is replaced
            if writer := writers.get(key):
                remedy = "Choose another name" if manifest else "Choose another --out-dir"
                raise WarpError(f"{writer.output}: the output of {_title(writer)} would replace {role}. {remedy}.")
        if is_store(path):
            stores[identity(path)] = path
    folders = {path.parent: job for job in jobs for path in job.written}
    for folder, job in folders.items():
        for key in around(folder):
            if other := writers[key].output if key in writers else stores.get(key):
                raise WarpError(f"{job.output}: it lies inside {other}, which the batch uses. Put it elsewhere.")
        if not (existing := nearest_existing(folder)).is_dir():
            raise WarpError(f"{existing}: outputs are to go in this, but it is not a folder.")


def _reads(jobs: Sequence[Job], manifest: Path | None) -> Iterator[tuple[Path, str]]:
    """Each file that the batch reads, and what it is to the user."""
    for job in jobs:
        role = f"the input of {_title(job)}" if manifest else f"the input {job.input}"
        yield from ((path, role) for path in files_read([job.input]))
    for job in {(job.request.specs, job.request.reference): job for job in reversed(jobs)}.values():
        yield from ((path, f"a transform or the reference of {_title(job)}") for path in job.request.chain_paths)
    if manifest:
        yield manifest, "the manifest"


def _enclosing(folder: Path) -> list[object]:
    real = Path(os.path.realpath(folder))
    return [identity(each) for each in (real, *real.parents)]


def nearest_existing(path: Path) -> Path:
    return next((each for each in (path, *path.parents) if os.path.lexists(each)), path)


def _title(job: Job) -> str:
    return f"line {job.line}" if job.line else str(job.input)
