"""Choosing a codec, its pixel format and its settings: the clip's own, as far as the output can hold them."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import av

from warpcli.io.images.video.containers import codecs_taken
from warpcli.io.images.video.planes import Layout
from warpcli.io.images.video.reading import codec_threads

DEFAULT_QUALITY = 75
LOSSLESS = 100


@dataclass(frozen=True)
class Encoder:
    name: str
    knobs: tuple[str, ...] = ()  # the options that take the quantiser
    scale: tuple[int, int] = (31, 1)  # of the quantiser, from quality 0 to 100
    options: Mapping[str, str] = field(default_factory=dict)
    lossless: Mapping[str, str] | None = None  # the options with which it loses nothing, if it can
    profiles: Mapping[str, str] = field(default_factory=dict)  # its names for those that the decoder reports
    least_width: int = 1

    def settings(self, quality: int, profile: str | None) -> dict[str, str]:
        options = dict(self.options)
        if profile and profile in self.profiles:
            options["profile"] = self.profiles[profile]
        if self.lossless is not None and (quality == LOSSLESS or not self.knobs):
            return options | dict(self.lossless)
        worst, best = self.scale
        return options | dict.fromkeys(self.knobs, str(round(worst * (best / worst) ** (quality / 100))))


# At 1080p each frame that x264 holds takes 7 MB. Slower presets look forty frames ahead, and its own queue adds more.
_X264 = Encoder("libx264", ("crf",), (51, 13), {"preset": "veryfast", "x264-params": "sync-lookahead=0"}, {"qp": "0"})
_X265_QUIET = "log-level=none"
_QUANTISER = ("qmin", "qmax")
_PRORES = {"Proxy": "0", "LT": "1", "Standard": "2", "HQ": "3", "4444": "4", "XQ": "5"}
_DNXHR = {f"DNXHR {name.upper()}": f"dnxhr_{name}" for name in ("lb", "sq", "hq", "hqx", "444")}
ENCODERS = {
    "h264": (_X264, replace(_X264, name="libx264rgb")),
    "hevc": (
        Encoder(
            "libx265",
            ("crf",),
            (51, 15),
            {"preset": "superfast", "x265-params": _X265_QUIET},
            {"x265-params": f"{_X265_QUIET}:lossless=1"},
            least_width=64,  # it writes past its buffers on narrower frames
        ),
    ),
    "vp9": (Encoder("libvpx-vp9", ("crf",), (63, 16), {"cpu-used": "5", "row-mt": "1"}, {"lossless": "1"}),),
    "vp8": (Encoder("libvpx", ("crf", *_QUANTISER), (63, 4), {"cpu-used": "5", "b": "1G", "auto-alt-ref": "0"}),),
    "av1": (Encoder("libsvtav1", ("crf",), (63, 18), {"preset": "9"}),),
    "prores": (Encoder("prores", profiles=_PRORES),),
    "dnxhd": (Encoder("dnxhd", options={"profile": "dnxhr_hq"}, profiles=_DNXHR),),
    "ffv1": (Encoder("ffv1", options={"level": "3"}, lossless={}),),
    **{name: (Encoder(name, _QUANTISER),) for name in ("mpeg4", "mjpeg", "mpeg2video")},
    **{
        name: (Encoder(name, lossless={}),)
        for name in ("png", "qtrle", "huffyuv", "ffvhuff", "utvideo", "magicyuv", "rawvideo", "v210")
    },
}
_USUAL = ("h264", "vp9", "av1", "prores", "ffv1")
_USUAL_LOSSLESS = {"matroska": "ffv1", "avi": "ffv1"}


@dataclass(frozen=True)
class Wish:
    """What the output should be."""

    size: tuple[int, ...]
    rate: Fraction
    pixel_format: str
    quality: int
    codec: str | None = None
    profile: str | None = None


@dataclass(frozen=True)
class Choice:
    codec: str
    encoder: Encoder
    pixel_format: str

    def set_up(self, context: Any, wish: Wish) -> None:
        context.width, context.height = wish.size
        context.pix_fmt = self.pixel_format
        context.bit_rate = 0
        context.thread_type = "AUTO"
        context.thread_count = codec_threads()
        context.options = self.encoder.settings(wish.quality, wish.profile)


def choose(wish: Wish, container: av.container.OutputContainer) -> Choice | None:
    """The choice that loses least. Only opening an encoder shows which sizes it takes."""
    os.environ.setdefault("SVT_LOG", "0")  # it prints its settings, and has no option against that
    choices = sorted(_choices(wish, container), key=lambda choice: _losses(choice, wish))
    return next((choice for choice in choices if _opens(choice, wish)), None)


def _choices(wish: Wish, container: av.container.OutputContainer) -> Iterator[Choice]:
    format = container.format.name
    exact = _USUAL_LOSSLESS.get(format) if wish.quality == LOSSLESS else None
    taken = codecs_taken(container)
    for codec in dict.fromkeys((wish.codec, exact, *_USUAL)) if len(taken) > 1 else taken:
        for encoder in ENCODERS.get(codec, ()) if codec in taken else ():
            if encoder.name in av.codecs_available and wish.size[0] >= encoder.least_width:
                yield from (Choice(str(codec), encoder, name) for name in _pixel_formats(encoder, wish, format))


def _pixel_formats(encoder: Encoder, wish: Wish, container_format: str) -> list[str]:
    """Those that the encoder takes and the container can store."""
    if container_format == "yuv4mpegpipe":
        layout = Layout.of(wish.pixel_format)
        return ["gray", "gray16le"] if layout.channels == 1 else [replace(layout, channels=3, is_yuv=True).planar]
    listed = av.Codec(encoder.name, "w").video_formats
    names = [each.name for each in listed] if listed else [wish.pixel_format, "yuv444p"]
    if encoder.name.startswith("libvpx") and container_format not in ("matroska", "webm"):
        return [name for name in names if Layout.of(name).channels < 4]
    return names


def _losses(choice: Choice, wish: Wish) -> tuple[int, ...]:
    """From the worst to the least."""
    wanted = Layout.of(wish.pixel_format)
    given = Layout.of(choice.pixel_format)
    coarser = any(ours > theirs for ours, theirs in zip(given.subsampling, wanted.subsampling, strict=True))
    narrower = given.bits < wanted.bits
    inexact = choice.encoder.lossless is None or coarser or narrower or given.is_yuv != wanted.is_yuv
    return (
        given.channels < wanted.channels,
        given.bits < min(wanted.bits, 10),  # ProRes 4444 is decoded to 12 bits, and encoded from 10
        inexact and wish.quality == LOSSLESS,
        choice.codec != (wish.codec or choice.codec),
        narrower,
        coarser,
        given.is_yuv != wanted.is_yuv,
        given.channels - wanted.channels,
        abs(given.bits - wanted.bits),
        given != wanted,
        choice.pixel_format != wish.pixel_format and wish.codec == choice.codec,
    )


def _opens(choice: Choice, wish: Wish) -> bool:
    context = av.CodecContext.create(choice.encoder.name, "w")
    choice.set_up(context, wish)
    context.time_base = 1 / wish.rate
    try:
        context.open()
    except av.FFmpegError:
        return False
    return True
