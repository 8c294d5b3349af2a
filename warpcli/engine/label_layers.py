"""The label images in an OME-Zarr store go through the same chain as its image, and into the result's store."""

from collections.abc import Callable
from pathlib import Path

from warpcli.engine.inputs import open_source
from warpcli.engine.plan import Plan, plan_warp
from warpcli.io.files import Outputs, suffix
from warpcli.io.stores import STORE_SUFFIXES
from warpcli.notes import note, quietly
from warpcli.options.settings import Settings
from warpcli.records import replace

# These are about the image's values. The labels take each one's default.
_VALUE_SETTINGS = ("mode", "fill", "dtype", "nodata", "antialias", "modulate", "reorient")


def write_label_layers(plan: Plan, outputs: Outputs, write: Callable[[Plan, Outputs], object]) -> None:
    """Add them to the plan's output, which is among `outputs` already. `write` carries out a plan."""
    layers = plan.source.metadata.label_layers
    if not layers:
        return
    if suffix(plan.output) not in STORE_SUFFIXES:
        return note(f"{plan.source.name}: its label images are kept only in OME-Zarr.")
    from warpcli.io.images.zarr.output import list_labels

    store = outputs.staged(plan.output)
    for layer in layers:
        apart = store / "label.ome.zarr"  # the extension chooses the format
        with Outputs() as own:
            write(_plan_for(layer, plan, apart), own)
        (store / layer).parent.mkdir(parents=True, exist_ok=True)
        apart.rename(store / layer)
    list_labels(store, layers)


def _plan_for(layer: str, plan: Plan, output: Path) -> Plan:
    assert plan.request and isinstance(plan.request.input, Path)
    usual = {name: getattr(Settings(), name) for name in _VALUE_SETTINGS}
    settings = replace(plan.settings, layer=layer, **usual)
    request = replace(plan.request, output=output, mask=None, settings=settings)
    with quietly():  # the image's plan has given the notes
        source = open_source(plan.request.input, plan.source.grid.ndim, settings)
        return plan_warp(request, source, replace(plan.transforms, settings=settings))
