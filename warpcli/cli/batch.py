"""`warp batch`."""

import json
import os
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

import click

from warpcli.cli import flags
from warpcli.cli.habits import Translating
from warpcli.cli.printing import print_json, scores_text
from warpcli.errors import WarpError
from warpcli.notes import is_quiet
from warpcli.start_up import importing

if TYPE_CHECKING:
    from warpcli.commands.batch.job import BatchJob, Outcome
    from warpcli.commands.batch.run import Batch
    from warpcli.commands.report.table import ReportTable


@click.command("batch", cls=Translating)
@click.argument("inputs", nargs=-1, type=flags.NAME, metavar="[INPUT]...")
@flags.transforms
@flags.reference
@flags.grid
@click.option(
    "-o", "--output", type=flags.NAME, metavar="PATTERN", help="Each result's name, such as 'out/{name}.png'."
)
@click.option(
    "--out-dir", type=flags.NAME, metavar="DIR", help="Or a folder for the results, under their inputs' names."
)
@click.option("--ext", metavar="EXT", help="The format in that folder, such as png. Default: each input's own.")
@click.option(
    "--manifest",
    type=flags.FILE,
    metavar="FILE",
    help="A CSV file with a row for each job. Its columns are input, output, field (or field1, field2, ...) and any "
    "flags that differ, such as reference or mode. Its paths are relative to it.",
)
@click.option(
    "--mask",
    type=flags.NAME,
    metavar="DIR",
    help="Also write which pixels came from inside the input, into this folder or under this pattern.",
)
@click.option(
    "--preview", type=flags.NAME, metavar="DIR", help="Also draw each job, into this folder or under this pattern."
)
@flags.scores
@click.option("--skip-existing", is_flag=True, help="Keep outputs that exist, as when finishing an interrupted run.")
@click.option("--update", is_flag=True, help="Keep only the outputs that are newer than all that their jobs read.")
@click.option("--dry-run", is_flag=True, help="Check the plan and print it, writing nothing.")
@click.option(
    "-j", "--jobs", type=click.IntRange(1), metavar="N", help="How many jobs run at once. Default: one for each core."
)
@flags.memory
@flags.scheduler
@flags.frames
@flags.sampling
@flags.reading
@flags.layer
@flags.running
def command(dry_run: bool, as_json: bool, **arguments: Any) -> None:
    """Warp many files: each INPUT, or each row of a manifest.

    An INPUT is a file, a folder or a quoted pattern. In a pattern, {name} matches text within one part of a path, and
    {name:**} across folders. That text fills the same placeholder in -t, -r, -o, --mask, --preview and --within. A bad
    or missing file fails only its own job, and the exit status is then 1.

    \b
    Examples:
      warp batch frames/ -t lens.npy --out-dir straight/
      warp batch 'img/{n}.png' -t 'flow/{n}.flo' -o 'out/{n}.png' --update
      warp batch 'sub-{s}/T1.nii.gz' -r mni.nii.gz -t 'sub-{s}/warp.nii.gz' \\
          -o 'mni/{s}.nii.gz' --report qc.html
      warp batch --manifest jobs.csv --skip-existing
    """
    batch = _planned(**arguments)
    if dry_run:
        _print_plan(batch, as_json)
    elif not _run(batch, arguments["report"], as_json):
        raise click.exceptions.Exit(1)


def _planned(
    *,
    inputs: tuple[str, ...],
    transforms: tuple[str, ...],
    output: str | None,
    out_dir: str | None,
    ext: str | None,
    manifest: Path | None,
    compare: bool,
    report: Path | None,
    skip_existing: bool,
    update: bool,
    jobs: int | None,
    memory: str | None,
    scheduler: str | None,
    **others: Any,
) -> "Batch":
    if manifest and (inputs or output or out_dir or ext):
        raise click.UsageError("A manifest names its own inputs and outputs. Leave out INPUT, -o, --out-dir and --ext.")
    if not manifest and (not inputs or bool(output) == bool(out_dir)):
        raise click.UsageError("Give INPUT... and either -o or --out-dir, or else --manifest.")
    if skip_existing and update:
        raise click.UsageError("--skip-existing keeps every output, and --update only the current ones. Give one.")
    with importing():
        from warpcli.commands.batch.form import Form
        from warpcli.commands.batch.listing import OutputNames, list_jobs
        from warpcli.commands.batch.run import Batch, Running
        from warpcli.commands.inspection import Inspection
        from warpcli.engine.allocator import keep_freed_memory, share_freed_memory
        from warpcli.engine.budget import parse_memory
        from warpcli.options.settings import Settings

    limit = None if memory is None else parse_memory(memory)
    if limit is None:
        keep_freed_memory()
    else:
        share_freed_memory()
    names = {key: others[key] and os.fspath(others[key]) for key in ("reference", "within", "mask", "preview")}
    form = Form(Settings.among(others), transforms, names)
    listed: Sequence[BatchJob]
    if manifest:
        from warpcli.commands.batch.manifest import read_manifest

        listed = read_manifest(manifest, form, _read_setting)
    else:
        listed = list_jobs(inputs, form, OutputNames.of(output, out_dir, ext), resuming=skip_existing or update)
    form.check_fits(listed)
    running = Running(skip_existing=skip_existing, update=update, at_once=jobs, scheduler=scheduler, memory=limit)
    return Batch(listed, form.shared, manifest, Inspection(compare=compare, report=report), running)


def _read_setting(name: str, text: str) -> Any:
    """Return a manifest's cell as the flag of that name would read it. A switch takes yes or no, 1 or 0."""
    from warpcli.io.text.numbers import parse_number

    flag = next(param for param in command.params if param.name == name)
    number = parse_number(text) if flag.type.name.startswith(("integer", "boolean")) and "," not in text else None
    if number is not None and number.is_integer():  # pandas writes 90.0 in a column with an empty cell
        text = f"{number:.0f}"
    try:
        return flag.type.convert(text, None, None)
    except click.BadParameter as error:
        raise WarpError(f"its {name}: {error.message}") from None


def _run(batch: "Batch", report_name: Path | None, as_json: bool) -> bool:
    """Run the batch, print how each job ended, and return whether none failed."""
    from warpcli.commands.report.table import ReportTable

    start = perf_counter()
    counts = Counter[str]()
    report = ReportTable(report_name) if report_name else None

    def finished(job: "BatchJob", outcome: "Outcome") -> None:
        counts[outcome.status] += 1
        comparison = outcome.findings.comparison
        if error := outcome.error:
            culprit = "" if f"{job.input}:" in error else f"{job.input}: "
            click.echo(f"Failed: {culprit}{error}", err=True)
        if as_json:
            line = {"input": job.input, "output": job.output, **outcome._asdict()}
            del line["findings"]
            print_json(line | ({"comparison": asdict(comparison)} if comparison else {}))
        elif comparison and not report:
            click.echo(os.fsencode(f"{job.output}: {scores_text(comparison)}"))
        if report:
            report.add(job.input, job.output, job.reference, outcome.findings, outcome.status, outcome.error)

    batch.run(finished, printing=sys.stdout.isatty() and as_json)
    is_reported = report is None or _write(report)
    if counts["failed"] or not is_quiet():
        summary = ", ".join(f"{counts[status]} {status}" for status in ("ok", "skipped", "failed"))
        click.echo(f"{summary} in {perf_counter() - start:.1f} s.", err=True)
    return is_reported and not counts["failed"]


def _write(report: "ReportTable") -> bool:
    """Write the report, and return whether that worked. A failure is no refusal, as the results have been written."""
    from warpcli.io.files import Outputs

    try:
        with Outputs() as outputs:
            report.write(outputs)
    except WarpError as error:
        click.echo(f"Failed: {error}", err=True)
        return False
    return True


def _print_plan(batch: "Batch", as_json: bool) -> None:
    from warpcli.options.settings import Settings

    usual = vars(Settings())

    @lru_cache
    def chosen(settings: Settings) -> dict[str, Any]:
        given = {name: value for name, value in vars(settings).items() if value != usual[name]}
        return json.loads(json.dumps(given), parse_constant=str.lower) if as_json else given  # JSON has no NaN

    for job, skipped in batch.rehearse():
        files = {"reference": job.reference, "within": job.within, "mask": job.mask, "preview": job.preview}
        choices = {name: file for name, file in files.items() if file} | chosen(job.settings)
        if as_json:
            line = {"input": job.input, "output": job.output, "status": "skipped" if skipped else "planned"}
            always = {"transforms": job.transforms, "reference": None, "mode": None, "padding": None}
            text = json.dumps(line | always | choices)
        else:
            details = [f"field {text}" for text in job.transforms]
            details += [f"{name} {value}" for name, value in choices.items()]
            text = f"{job.input} -> {job.output} ({'exists, skipped' if skipped else '; '.join(details)})"
        sys.stdout.buffer.write(os.fsencode(f"{text}\n"))  # click would flush each line
    sys.stdout.buffer.flush()
