"""`warp backends`."""

from typing import Any

import click

from warpcli.cli import flags
from warpcli.cli.printing import print_json
from warpcli.errors import WarpError


@click.command("backends")
@flags.threads
@flags.json
def command(as_json: bool) -> None:
    """Show which kernels will run on this machine, and what --backend auto chooses."""
    from warpcli.backends.choice import choose_backend

    cpu, cuda, auto = _cpu(), _cuda(), choose_backend("auto").name
    if as_json:
        return print_json({"cpu": cpu, "cuda": cuda, "auto": auto})
    click.echo(
        f"cpu   {cpu['instruction_set']} kernels on {cpu['threads']} thread{'s' * (cpu['threads'] > 1)} "
        f"(WARP_ISA can be: {', '.join(cpu['instruction_sets'])})"
    )
    click.echo(f"cuda  {'available' if cuda['available'] else 'not available: ' + cuda['reason']}")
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
    from warpcli.backends.choice import choose_backend

    try:
        choose_backend("cuda")
    except WarpError as error:
        return {"available": False, "reason": str(error)}
    return {"available": True}
