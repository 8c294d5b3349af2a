"""Record what the release 0.1.0 (commit 864732f) offers, computes and writes, for the tests beside this file.

Install that commit into a folder of its own, then run this from the repository's root:

    PYTHONPATH=THAT_FOLDER:tests python -P -m released.record
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from released import stored
from released.inputs import make_inputs
from released.jobs import JOBS, KEYS_ONLY, outcome
from released.surface import command_surface, json_keys, python_surface
from support.cli import refused, succeeds
from warpcli.pipeline import runners  # only the release has it, so nothing newer is recorded by mistake

HERE = Path(__file__).resolve().parent


def save(name, entries):
    """One entry on each line, so that a change shows which."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    (HERE / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record_jobs():
    make_inputs()
    save("results.json", {job: outcome(job) for job in JOBS})
    save("keys.json", {job: json_keys(job) for job in KEYS_ONLY})


def record_files():
    folder = HERE / "files"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    stored.make_sources()
    for convention in stored.CONVENTIONS:
        images = ("-i", "scan.nii", "-r", "scan.nii")
        output = folder / f"{convention}.nii.gz"
        succeeds("field", "convert", "millimetres.txt,ras", *images, "--to", convention, "-o", output)
    for name in stored.STORES:
        succeeds(name, "-t", "shift.txt,coords", "-o", folder / name)
    with (
        patch.object(runners, "write_tile", failing_after_one(runners.write_tile)),
        patch("warpcli.io.images.zarr_layout._TILE_BYTES", 128),
    ):
        refused(*stored.INTERRUPTED)
    shutil.move("interrupted.zarr.partial", folder)


def failing_after_one(write_tile):
    writers = [write_tile]

    def write(*arguments):
        if not writers:
            raise OSError(28, "No space left on device")
        return writers.pop()(*arguments)

    return write


if __name__ == "__main__":
    (HERE / "surface.txt").write_text("".join(f"{line}\n" for line in [*python_surface(), *command_surface()]))
    for record in (record_jobs, record_files):
        with TemporaryDirectory() as scratch, chdir(scratch):
            record()
