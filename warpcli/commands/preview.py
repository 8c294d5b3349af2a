"""`--preview`: the input, the result, and the result laid over the reference."""

from collections.abc import Callable, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np

from warpcli.backends.cpu import CPU
from warpcli.commands.scores.likeness import frames_beside
from warpcli.drawing import colours, sheet
from warpcli.drawing.colours import Tone
from warpcli.drawing.views import View, check_drawable, middle, views_of, zoom_for
from warpcli.engine.budget import Budget
from warpcli.engine.labels import looks_like_labels
from warpcli.engine.plan import Plan
from warpcli.engine.warper import Warper
from warpcli.geometry.grid import Pixels
from warpcli.geometry.tiles import TILE_POINTS
from warpcli.io.files import Outputs, memory_limit
from warpcli.io.images.image import ChannelMeaning, Image
from warpcli.notes import quietly
from warpcli.ops.chains.cache import PositionCache
from warpcli.ops.chains.route import Route, coordinates
from warpcli.ops.sampling.source import Source
from warpcli.options.sampling import Sampling
from warpcli.records import record, replace
from warpcli.space import World

_LABEL_OPACITY = 0.45
_LABELS_IN_LEGEND = 16
_BYTES_A_POINT = 200  # positions, indices and colours, besides the values


@record
class Slice:
    view: View
    values: np.ndarray  # (height, width, channels)
    inside: np.ndarray  # whether the image has a pixel at each point

    def panel(self, rgb: np.ndarray) -> sheet.Piece:
        shown = rgb if self.inside.all() else np.where(self.inside[..., None], rgb, colours.OUTSIDE)
        return sheet.panel(self.view, shown)


@record
class Layer:
    slices: list[Slice]
    tone: Tone

    @classmethod
    def toned(cls, image: Image, slices: list[Slice], labels: bool = False) -> "Layer":
        """Return the slices of an image, with the tone that suits what they show."""
        return cls(slices, Tone.of(image, (each.values[each.inside] for each in slices), labels))

    def panels(self) -> list[sheet.Piece]:
        panels = []
        for each in self.slices:
            rgb, opacity = self.tone.paint(each.values)
            if opacity.min() < 1:
                rgb = rgb * opacity + colours.checkerboard(each.inside.shape, each.view.samples) * (1 - opacity)
            panels.append(each.panel(rgb))
        return panels

    def on_black(self) -> list[np.ndarray]:
        painted = ((*self.tone.paint(each.values), each.inside) for each in self.slices)
        return [rgb * (opacity * inside[..., None]) for rgb, opacity, inside in painted]

    def as_bytes(self) -> list[np.ndarray]:
        """Return each slice in 8-bit RGB, on black."""
        image = self.tone.image
        if image.dtype == np.uint8 and image.channels == 3:  # as most pictures are, and need no painting
            return [each.values * each.inside[..., None] for each in self.slices]
        return [np.rint(255 * rgb).astype(np.uint8) for rgb in self.on_black()]


def drawing_warper(plan: Plan, reference: Image | None, memory: int | None) -> Warper:
    """Return a warper that computes only the pixels in view, and keeps no positions."""
    return Warper(replace(plan, backend=CPU), _drawing_budget(plan, reference, memory), PositionCache(0), alone=False)


def _drawing_budget(plan: Plan, reference: Image | None, memory: int | None) -> Budget:
    """Return a budget that reads a large image only where it is sampled, and leaves room for the drawing."""
    if memory is None and plan.source.frame_bytes <= memory_limit() // 8:
        return Budget.unbounded()
    both = (views_of(image, middle(image.grid), zoom_for(image)) for image in (plan.source, plan.result))
    points = max(sum(view.points[0].size for view in views) for views in both)
    reserved = points * (_BYTES_A_POINT + 3 * plan.result.channels * plan.result.dtype.itemsize)
    if reference:
        reserved += reference.loading_bytes
    limit = memory_limit() // 2 if memory is None else memory
    budget = Budget.within(plan, limit, TILE_POINTS, 1, reserved, "drawing its preview")
    return replace(budget, cache=budget.cache // 4)


def write_preview(plan: Plan, path: Path, outputs: Outputs, memory: int | None) -> None:
    """Draw the first frame. The result's pixels in view are computed again, so that it never has to be held whole."""
    source = plan.source
    grid = plan.result.grid
    sheet.check_picture_name(path)
    check_drawable(source, source.name)
    reference = plan.transforms.reference(source)
    warper = drawing_warper(plan, reference, memory)
    with quietly():
        frame = warper.frame(0).pixels
        reference_frame = warper.reader.by_region(next(frames_beside(plan.result, reference))) if reference else frame
    to_scale = source.world is World.RAS
    zoom = zoom_for(source, plan.result) if to_scale else zoom_for(plan.result)
    views = views_of(plan.result, middle(grid), zoom)
    # The input is cut where the middle of the result came from.
    came_from = coordinates(CPU, warper.routes(0).points.at(np.array(grid.size, float)[:, None] // 2))[:, 0]
    within = ((came_from >= 0) & (came_from <= np.subtract(source.grid.size, 1))).all()
    centre = (source.grid.affine @ [*came_from, 1])[:-1] if within else middle(source.grid)

    before = slices_of(source, frame, views_of(source, centre, zoom if to_scale else zoom_for(source)))
    copies = plan.sampling.interpolator.copies
    labels = plan.sampling.mode == "label" or (copies and looks_like_labels(frame, plan.source.storage.byte_step))
    input_layer = Layer.toned(source, before, labels)
    tone = input_layer.tone
    after = Layer(result_slices(warper, views), tone)
    behind = slices_of(reference or source, reference_frame, views)
    under = Layer.toned(reference, behind) if reference else Layer(behind, tone)

    first = f" (frame 1 of {source.frame_count})" if source.frame_count > 1 else ""
    if tone.hides_channels:
        first += " (first channel)"
    groups = {
        f"Input: {sheet.file_name(source.name)}{first}": input_layer.panels(),
        f"Result: {sheet.file_name(plan.output)}": after.panels(),
    }
    name = "reference" if reference else "input"
    if reference and grid.ndim == 2:
        groups[f"Reference: {sheet.file_name(reference.name)}"] = under.panels()
    in_colour = (tone.labels or source.palette is not None) and reference is not None
    groups[f"Result over the {name}"] = list(_overlays(after, under, in_colour))
    sheet.save_sheet(groups, list(_legends(after, name, in_colour)), path, outputs)


def result_png(plan: Plan) -> bytes:
    """Return a picture of the first frame of the result alone. Only the pixels in view are computed."""
    result = plan.result
    views = views_of(result, middle(result.grid), zoom_for(result))
    with quietly():
        slices = result_slices(drawing_warper(plan, None, None), views)
    labels = result.channel_meaning is ChannelMeaning.LABELS or plan.sampling.mode == "label"
    encoded = BytesIO()
    sheet.row(Layer.toned(result, slices, labels).panels()).save(encoded, "PNG")
    return encoded.getvalue()


def result_slices(warper: Warper, views: list[View]) -> list[Slice]:
    return [_sampled(partial(warper.fill_points, 0), warper.plan.result, view) for view in views]


def slices_of(image: Image, frame: Pixels, views: list[View]) -> list[Slice]:
    source = Source(CPU, frame, Sampling("nearest", ("border",) * image.grid.ndim), frame.dtype)
    route = Route.from_pixels(CPU, image.grid).into(image.grid)

    def copy(indices: np.ndarray, values: np.ndarray) -> None:
        source.sample_into(route.at(indices), values)

    return [_sampled(copy, image, view) for view in views]


def _sampled(fill: Callable[[np.ndarray, np.ndarray], None], image: Image, view: View) -> Slice:
    indices = view.nearest_pixels(image.grid)
    values = np.empty((*indices.shape[1:], image.channels), image.dtype)
    fill(indices, values)
    return Slice(view, values, ~np.isnan(indices[0]))


def _overlays(after: Layer, under: Layer, in_colour: bool) -> Iterator[sheet.Piece]:
    for each, top, bottom in zip(after.slices, after.on_black(), under.on_black(), strict=True):
        grey = colours.brightness(bottom)[..., None]
        if in_colour:
            yield each.panel(grey + _LABEL_OPACITY * (each.values != 0) * (top - grey))
        else:
            yield each.panel(grey * colours.MAGENTA + colours.brightness(top)[..., None] * colours.GREEN)


def _legends(after: Layer, under: str, in_colour: bool) -> Iterator[sheet.Piece]:
    tone = after.tone
    values = np.concatenate(
        [each.values.compress(each.inside.ravel().repeat(tone.image.channels)) for each in after.slices]
    )
    if tone.is_windowed:
        yield sheet.bar("Values", sheet.number(tone.low), sheet.number(tone.high), lambda grey: grey[:, None])
    if np.isnan(values).any():
        yield sheet.swatch(colours.NOT_A_NUMBER, "NaN")
    if not in_colour:
        yield sheet.swatch(colours.GREEN, "result brighter")
        yield sheet.swatch(colours.MAGENTA, f"{under} brighter")
        yield sheet.swatch((0.6,) * 3, "alike")
    if tone.labels:
        labels = np.unique(values[values != 0])
        listed = labels[:_LABELS_IN_LEGEND]
        yield sheet.text("Labels in view:", faint=True)
        for label, colour in zip(listed, colours.label_colours(listed), strict=True):
            yield sheet.swatch(colour, str(label).removesuffix(".0"))
        if len(labels) > len(listed):
            yield sheet.text(f"and {len(labels) - len(listed)} more", faint=True)
