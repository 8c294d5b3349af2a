"""Lay out captioned panels above a strip of legends, and save them as a PNG. Text is drawn as it is, never parsed."""

from collections.abc import Callable, Sequence
from functools import cache
from math import ceil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from warpcli.drawing.colours import wheel_colours
from warpcli.drawing.views import WIDE, View
from warpcli.errors import WarpError
from warpcli.io.files import Outputs, suffix

Piece = Image.Image

_PAPER = "white"
_INK = "#1a1a1a"
_FAINT = "#666666"
_LONGEST_NAME = 44  # characters
_PNG_EFFORT = 2  # Pillow's own takes longer than the drawing

# In screen pixels.
_GAP = 10
_LINE = 20
_LETTER_MARGIN = 16
_BAR = (140, 12)
_SWATCH = 12
_WHEEL = 84


def check_picture_name(path: Path | None) -> None:
    if path and suffix(path) != ".png":
        raise WarpError(f"{path}: this picture is written as PNG. Give a name that ends in .png.")


def file_name(path: Path | str) -> str:
    """Short enough for a caption, in the characters that Pillow's own font has."""
    name = Path(path).name.encode("unicode_escape").decode()
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 19]}...{name[-16:]}"


def number(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e6 else f"{value + 0.0:.3g}"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def text(words: str, *, faint: bool = False) -> Piece:
    font = _font(13 if faint else 15)
    piece = Image.new("RGB", (ceil(font.getlength(words)) + 1, _LINE), _PAPER)
    ImageDraw.Draw(piece).text((0, _LINE / 2), words, _FAINT if faint else _INK, font, "lm")
    return piece


def _joined(pieces: Sequence[Piece], axis: int, gap: int, centred: bool) -> Piece:
    size = [max(piece.size[side] for piece in pieces) for side in (0, 1)]
    size[axis] = sum(piece.size[axis] + gap for piece in pieces) - gap
    whole = Image.new("RGB", (size[0], size[1]), _PAPER)
    start = 0
    for piece in pieces:
        slack = (size[1 - axis] - piece.size[1 - axis]) // 2 if centred else 0
        whole.paste(piece, (slack, start) if axis else (start, slack))
        start += piece.size[axis] + gap
    return whole


def row(pieces: Sequence[Piece], gap: int = _GAP, centred: bool = True) -> Piece:
    return _joined(pieces, 0, gap, centred)


def column(pieces: Sequence[Piece], gap: int = 2, centred: bool = False) -> Piece:
    return _joined(pieces, 1, gap, centred)


def _from_rgb(rgb: np.ndarray) -> Piece:
    return Image.fromarray(np.rint(np.clip(rgb, 0, 1) * 255).astype(np.uint8))


def panel(view: View, rgb: np.ndarray) -> Piece:
    """A view's colours at screen size, with the body's sides around it and its position beneath."""
    piece = _from_rgb(rgb).reduce(view.samples)
    margin = _LETTER_MARGIN if view.sides else 1
    width = piece.width + 2 * margin
    height = piece.height + 2 * margin
    framed = Image.new("RGB", (width, height), _PAPER)
    draw = ImageDraw.Draw(framed)
    draw.rectangle((margin - 1, margin - 1, width - margin, height - margin), "#bbbbbb")
    framed.paste(piece, (margin, margin))
    near = margin / 2
    places = (near, height / 2), (width - near, height / 2), (width / 2, near), (width / 2, height - near)
    for letter, place in zip(view.sides, places, strict=False):
        draw.text(place, letter, _INK, _font(12), "mm")
    return column([framed, text(view.caption, faint=True)], 0, centred=True) if view.caption else framed


def swatch(colour: Sequence[float], words: str) -> Piece:
    square = Image.new("RGB", (_SWATCH + 2, _SWATCH + 2), _FAINT)
    square.paste(_from_rgb(np.broadcast_to(colour, (_SWATCH, _SWATCH, 3))), (1, 1))
    return row([square, text(words, faint=True)], 4)


def bar(title: str, low: str, high: str, colours: Callable[[np.ndarray], np.ndarray]) -> Piece:
    """A legend for the colours of 0 to 1."""
    strip = Image.new("RGB", (_BAR[0] + 2, _BAR[1] + 2), _FAINT)
    strip.paste(_from_rgb(np.broadcast_to(colours(np.linspace(0, 1, _BAR[0])), (*_BAR[::-1], 3))), (1, 1))
    return row([text(f"{title}  {low}", faint=True), strip, text(high, faint=True)], 4)


def wheel(*lines: str) -> Piece:
    down, right = np.linspace(-1, 1, 3 * _WHEEL)[np.indices((3 * _WHEEL, 3 * _WHEEL))]
    disc = _from_rgb(np.where((np.hypot(right, down) <= 1)[..., None], wheel_colours(right, down), 1)).reduce(3)
    return row([disc, column([text(line, faint=True) for line in lines], 0)])


def save_sheet(groups: dict[str, list[Piece]], legends: Sequence[Piece], path: Path, outputs: Outputs) -> None:
    """Each group is a title and its panels. Single panels stand side by side, unless they are wide."""
    blocks = [column([text(title), row(panels, 2 * _GAP)]) for title, panels in groups.items()]
    if any(more or first.width > WIDE * first.height for first, *more in groups.values()):
        body = column(blocks, _GAP)
    else:
        across = 2 if len(blocks) == 4 else 3
        body = column([row(blocks[i : i + across], centred=False) for i in range(0, len(blocks), across)], _GAP)
    lines: list[Piece] = []
    for legend in legends:
        fits = lines and lines[-1].width + 2 * _GAP + legend.width <= body.width
        lines.append(row([lines.pop(), legend], 2 * _GAP) if fits else legend)
    content = column([body, column(lines, 4)], _GAP) if lines else body
    sheet = Image.new("RGB", (content.width + 2 * _GAP, content.height + 2 * _GAP), _PAPER)
    sheet.paste(content, (_GAP, _GAP))
    with outputs.writing(path) as temporary:
        sheet.save(temporary, "PNG", compress_level=_PNG_EFFORT)
