"""`warp backends`."""

from typing import Any

import click

from warpcli.cli import flags
from warpcli.cli.printing import print_json
from warpcli.errors import WarpError


@click.command("backends")
@click.option(
    "--check",
    is_flag=True,
    help="Compare each backend with the plain CPU kernels on boundary cases. Exits 1 if any differs.",
)
@flags.threads
@flags.json
def command(check: bool, as_json: bool) -> None:
    """Show which kernels will run on this machine, and what --backend auto chooses."""
    from warpcli.backends.choice import choose_backend

    cpu = _cpu()
    cuda = _cuda()
    auto = choose_backend("auto").name
    report: dict[str, Any] = {"cpu": cpu, "cuda": cuda, "auto": auto}
    if not as_json:
        _describe(cpu, cuda, auto)
    if check:
        report["check"] = _check(cuda["available"], as_json)
    if as_json:
        print_json(report)
    if any(result["differing"] for result in report.get("check", ())):
        raise click.exceptions.Exit(1)


def _check(with_cuda: bool, silent: bool) -> list[dict[str, Any]]:
    from warpcli.commands.backends import compare_backends

    results = []
    for result in compare_backends(with_cuda):
        results.append(result._asdict())
        if not silent:
            click.echo(f"check {result.backend}: {result.cases - len(result.differing)} of {result.cases} cases agree")
            for case in result.differing:
                click.echo(f"      differs: {case}")
    return results


def _describe(cpu: dict[str, Any], cuda: dict[str, Any], auto: str) -> None:
    threads = "1 thread" if cpu["threads"] == 1 else f"{cpu['threads']} threads"
    click.echo(
        f"cpu   {cpu['instruction_set']} kernels on {threads} (WARP_ISA can be: {', '.join(cpu['instruction_sets'])})"
    )
    if cuda["available"]:
        click.echo(
            f"cuda  {cuda['device']}, compute capability {cuda['capability']}, "
            f"{cuda['memory'] / 2**30:.0f} GiB (NVRTC {cuda['nvrtc']})"
        )
    else:
        click.echo(f"cuda  not available: {cuda['reason']}")
    click.echo(f"auto  uses {auto}")


def _cpu() -> dict[str, Any]:
    from warpcli import _native
    from warpcli.backends.cpu import instruction_set
    from warpcli.threads import thread_count

    return {
        "available": True,
        "instruction_set": instruction_set(),
        "instruction_sets": list(_native.instruction_sets()),
        "threads": thread_count(),
    }


def _cuda() -> dict[str, Any]:
    from warpcli.backends.cuda import nvrtc
    from warpcli.backends.cuda.driver import open_device

    try:
        device = open_device()
    except WarpError as error:
        return {"available": False, "reason": str(error)}
    return {
        "available": True,
        "device": device.name,
        "capability": device.capability,
        "memory": device.memory,
        "nvrtc": "{}.{}".format(*nvrtc.version()),
    }
