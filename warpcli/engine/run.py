"""Carry out a plan. Whatever the job, a sink hands out tiles, an executor shares them out, and a warper fills them."""

from contextlib import ExitStack
from functools import partial
from math import prod
from pathlib import Path

from warpcli.engine.budget import DASK_BYTES, WORKER_MEMORY, Budget, fitted, memory_for, too_large
from warpcli.engine.label_layers import write_label_layers
from warpcli.engine.plan import Plan
from warpcli.engine.sinks import MemorySink, Sink, takes_tiles, unbounded_tile_points, usual_tile_points
from warpcli.engine.tile_writer import writer_here, writer_on_cluster
from warpcli.errors import WarpError
from warpcli.io.files import Outputs, suffix
from warpcli.io.images import is_written_in_order
from warpcli.io.images.image import Image
from warpcli.io.stores import STORE_SUFFIXES
from warpcli.notes import note
from warpcli.ops.chains.cache import PositionCache
from warpcli.progress import Progress
from warpcli.records import record
from warpcli.remedies import spelled
from warpcli.threads import thread_count


@record(eq=True, kw_only=True)
class Resources:
    memory: int | None = None  # for the whole process, or on a cluster for that of each worker
    reserved: int = 0  # bytes of that memory which the caller holds
    scheduler: str | None = None
    cache: PositionCache | None = None  # of the positions that other runs may share


def run_plan(plan: Plan, outputs: Outputs, resources: Resources) -> int:
    """Write the result and its mask among `outputs`. Returns how many output pixels have no known position."""
    outputs.inputs.add(plan.source.storage.companions)
    try:
        unknown = _write(plan, outputs, resources)
        write_label_layers(plan, outputs, partial(_write, resources=resources))
    except MemoryError as error:
        raise too_large(plan) from error
    plan.backend.trim()
    if unknown:
        total = prod(plan.result.grid.size)
        note(f"{plan.name}: {unknown} of {total} pixels have an unknown position, and hold the fill.")
    return unknown


def _write(plan: Plan, outputs: Outputs, resources: Resources) -> int:
    if resources.scheduler:
        _check_shareable(plan)
    sinks, budget = _arrange(plan, resources)
    if plan.source.numbers:  # it may be a clip
        from warpcli.engine.video_planes import keeps_planes, write_planes

        if keeps_planes(plan):
            unknown = write_planes(plan, outputs, budget, _tile_points(sinks))
            if plan.mask:
                _fill(sinks[1:], plan, outputs, resources, budget)
            return unknown
    return _fill(sinks, plan, outputs, resources, budget)


def _fill(sinks: list[Sink], plan: Plan, outputs: Outputs, resources: Resources, budget: Budget) -> int:
    with ExitStack() as stack:
        if resources.scheduler:
            writer = writer_on_cluster(plan, resources.scheduler, resources.memory, _tile_points(sinks), stack)
        else:
            writer = writer_here(plan, budget, resources.cache)
        for sink in sinks:
            stack.enter_context(sink.open(outputs))
        with Progress(sum(sink.tile_count for sink in sinks), "tile", plan.output.name) as progress:

            def advance(tiles: int) -> None:
                progress.advance(tiles)
                outputs.inputs.check_now_and_then()

            unknown = [writer.write(sink, sink.path == plan.mask, advance) for sink in sinks]
        del writer  # its memory goes to the encoders, which may run as the sinks close
    return unknown[0]


def _arrange(plan: Plan, resources: Resources) -> tuple[list[Sink], Budget]:
    """Return the sinks and the budget. On a cluster, refuse at once what each worker would."""

    def sinks_within(memory: int | None) -> list[Sink]:
        return [_sink_for(plan, image, path, memory) for path, image in plan.written.items()]

    def within(memory: int) -> tuple[list[Sink], Budget]:
        sinks = sinks_within(memory)
        if resources.scheduler:
            return sinks, Budget.within(plan, memory, _tile_points(sinks), 1, DASK_BYTES)
        reserved = resources.reserved + sum(sink.held_bytes for sink in sinks)
        return sinks, Budget.within(plan, memory, _tile_points(sinks), thread_count(), reserved)

    if resources.memory is None and resources.scheduler:
        return sinks_within(WORKER_MEMORY), Budget.unbounded()
    memory = memory_for(plan) if resources.memory is None else resources.memory
    return (sinks_within(None), Budget.unbounded()) if memory is None else fitted(within, memory)


def _sink_for(plan: Plan, image: Image, path: Path, memory: int | None) -> Sink:
    if memory is None or is_written_in_order(image, path):
        return MemorySink(image, path, usual_tile_points(plan) if memory else unbounded_tile_points(plan))
    if suffix(path) not in STORE_SUFFIXES:
        from warpcli.engine.file_sink import FileSink

        return FileSink(image, path, memory)
    from warpcli.engine.store_sink import StoreSink

    return StoreSink(image, path, plan)


def _tile_points(sinks: list[Sink]) -> int:
    return max(sink.tile_points for sink in sinks)


def _check_shareable(plan: Plan) -> None:
    if not (plan.request and plan.request.is_in_files):
        raise WarpError(
            f"With {spelled('scheduler')}, workers open the job's files, so nothing may be in memory alone."
        )
    for path, image in plan.written.items():
        if not takes_tiles(path) or is_written_in_order(image, path):
            raise WarpError(f"{path}: workers cannot share the writing of this format. Write Zarr, .npy or .nii.")
