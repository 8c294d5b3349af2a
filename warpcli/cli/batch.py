"""`warp batch`."""

import os
import sys
from collections import Counter
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import click

from warpcli.cli import flags
from warpcli.cli.printing import print_json
from warpcli.cli.sections import Sectioned
from warpcli.notes import is_quiet

if TYPE_CHECKING:
    from warpcli.commands.batch.job import Job, Outcome
    from warpcli.commands.batch.run import Batch


@click.command("batch", cls=Sectioned)
@click.argument("inputs", nargs=-1, type=click.Path(readable=False), metavar="[INPUT]...")
@flags.transforms
@flags.reference
@flags.grid
@click.option(
    "--out-dir", type=click.Path(readable=False), metavar="DIR", help="Where results go, under their inputs' names."
)
@click.option("--ext", metavar="EXT", help="Write this format, such as png or nii.gz. Default: each input's own.")
@click.option(
    "--manifest",
    type=flags.FILE,
    metavar="FILE",
    help="A CSV file with a row for each job: input, output, field (or field1, field2, ...), and optionally reference, "
    "mode and padding. Its paths are relative to it, and flags fill its empty cells.",
)
@click.option(
    "--mask",
    type=flags.FILE,
    metavar="DIR",
    help="Also write each job's mask into this folder, under its output's name; as PNG where that format is lossy.",
)
@click.option("--skip-existing", is_flag=True, help="Keep outputs that exist, as when finishing an interrupted run.")
@click.option("--dry-run", is_flag=True, help="Check the plan and print it, writing nothing.")
@click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="How many jobs run at once. Default: one for each core."
)
@flags.memory
@flags.scheduler
@flags.sampling
@flags.reading
@flags.layer
@flags.running
def command(
    inputs: tuple[str, ...],
    transforms: tuple[str, ...],
    reference: Path | None,
    out_dir: str | None,
    ext: str | None,
    manifest: Path | None,
    mask: Path | None,
    skip_existing: bool,
    dry_run: bool,
    jobs: int | None,
    memory: str | None,
    scheduler: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Warp many files: each INPUT through one chain, or each row of a manifest through its own.

    An INPUT is a file, a folder or a quoted pattern. A bad file fails only its own job, and the exit status is then 1.

    \b
    Examples:
      warp batch frames/ -t lens.npy --out-dir straight/
      warp batch 'scans/**/*.nii.gz' -r mni.nii.gz -t warp.nii.gz --out-dir mni/
      warp batch --manifest jobs.csv --skip-existing
    """
    if manifest and (inputs or out_dir or ext):
        raise click.UsageError("A manifest names its own inputs and outputs. Leave out INPUT, --out-dir and --ext.")
    if not manifest and not (inputs and out_dir):
        raise click.UsageError("Give INPUT... and --out-dir, or else --manifest.")
    from warpcli.commands.batch.listing import list_jobs, with_mask, with_quality_where_lossy
    from warpcli.commands.batch.manifest import read_manifest
    from warpcli.commands.batch.run import Batch
    from warpcli.engine.budget import keep_freed_memory, parse_memory, share_freed_memory
    from warpcli.engine.inputs import parse_specs
    from warpcli.engine.request import Request
    from warpcli.options.settings import Settings

    limit = None if memory is None else parse_memory(memory)
    if limit is None:
        keep_freed_memory()
    else:
        share_freed_memory()
    defaults = Request(specs=parse_specs(transforms), reference=reference, settings=Settings(**settings))
    if manifest:
        listed = read_manifest(manifest, defaults)
    else:
        listed = list_jobs(inputs, defaults, Path(str(out_dir)), ext, resuming=skip_existing)
    if defaults.settings.quality is not None:
        listed = with_quality_where_lossy(listed)
    if mask:
        listed = [with_mask(job, mask) for job in listed]
    batch = Batch(
        listed, defaults, manifest, skip_existing=skip_existing, at_once=jobs, scheduler=scheduler, memory=limit
    )
    if dry_run:
        _print_plan(batch, as_json)
        batch.note_missing_files()
    elif not _run(batch, as_json):
        raise click.exceptions.Exit(1)


def _run(batch: "Batch", as_json: bool) -> bool:
    """Whether no job failed."""
    start = perf_counter()
    counts = Counter[str]()

    def report(job: "Job", outcome: "Outcome") -> None:
        status, error, seconds, _ = outcome
        counts[status] += 1
        if error:
            culprit = "" if f"{job.input}:" in error else f"{job.input}: "
            click.echo(f"Failed: {culprit}{error}", err=True)
        if as_json:
            print_json({"input": job.input, "output": job.output, "status": status, "error": error, "seconds": seconds})

    batch.run(report, printing=as_json and sys.stdout.isatty())
    if counts["failed"] or not is_quiet():
        summary = ", ".join(f"{counts[status]} {status}" for status in ("ok", "skipped", "failed"))
        click.echo(f"{summary} in {perf_counter() - start:.1f} s.", err=True)
    return not counts["failed"]


def _print_plan(batch: "Batch", as_json: bool) -> None:
    for job in batch.jobs:
        request = job.request
        skipped = job.output in batch.skipped
        chain = [str(spec) for spec in request.specs]
        choices = {"reference": request.reference, "mode": request.settings.mode, "padding": request.settings.padding}
        if as_json:
            status = "skipped" if skipped else "planned"
            print_json({"input": job.input, "output": job.output, "status": status, "transforms": chain, **choices})
        else:
            details = [f"field {spec}" for spec in chain] + [
                f"{key} {value}" for key, value in choices.items() if value
            ]
            line = f"{job.input} -> {job.output} ({'exists, skipped' if skipped else '; '.join(details)})"
            click.echo(os.fsencode(line))
