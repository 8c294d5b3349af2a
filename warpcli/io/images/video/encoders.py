"""The encoders, their settings, and the order in which they are tried: from the one that loses least."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import av

from warpcli.io.images.video.planes import PixelLayout
from warpcli.records import field, record, replace

DEFAULT_QUALITY = 75
LOSSLESS = 100


@record(eq=True)
class Encoder:
    name: str
    knobs: tuple[str, ...] = ()  # the options that take the quantiser
    scale: tuple[int, int] = (31, 1)  # of the quantiser, from quality 0 to 100
    options: Mapping[str, str] = field(default_factory=dict)
    lossless: Mapping[str, str] | None = None  # the options with which it loses nothing, if it can
    profiles: Mapping[str, str] = field(default_factory=dict)  # its names for those that the decoder reports
    least_width: int = 1
    parameters: tuple[str, ...] = ()  # the option that takes the library's own parameters, and then the usual ones
    thread_parameter: str | None = None  # without this one, the library starts threads for every processor
    held_frames: tuple[int, int] = (30, 5)  # the memory that it takes, in frames: in all, and for each thread
    most_threads: int = 64  # with more it takes no more memory

    def settings(self, quality: int, profile: str | None, more: Sequence[str] = ()) -> dict[str, str]:
        """Return its options, with `more` parameters for the library."""
        options = dict(self.options)
        if profile and profile in self.profiles:
            options["profile"] = self.profiles[profile]
        if self.lossless is not None and (quality == LOSSLESS or not self.knobs):
            options |= self.lossless
        else:
            worst, best = self.scale
            options |= dict.fromkeys(self.knobs, str(round(worst * (best / worst) ** (quality / 100))))
        if self.parameters:
            name, *usual = self.parameters
            options[name] = ":".join(filter(None, [*usual, options.get(name), *more]))
        return options


# At 1080p each frame that x264 holds takes 7 MB. Slower presets look forty frames ahead.
_X264 = Encoder(
    "libx264",
    ("crf",),
    (51, 13),
    {"preset": "veryfast"},
    {"qp": "0"},
    parameters=("x264-params",),
    held_frames=(70, 8),
)
_X265 = Encoder(
    "libx265",
    ("crf",),
    (51, 15),
    {"preset": "superfast"},
    {"x265-params": "lossless=1"},
    least_width=64,  # it writes past its buffers on narrower frames
    parameters=("x265-params", "log-level=none"),
    thread_parameter="pools",
    held_frames=(110, 11),
)
_SVT = Encoder(
    "libsvtav1",
    ("crf",),
    (63, 18),
    {"preset": "9"},
    parameters=("svtav1-params",),
    thread_parameter="lp",
    held_frames=(120, 50),
    most_threads=6,
)
_QUANTISER = ("qmin", "qmax")
_PRORES = {"Proxy": "0", "LT": "1", "Standard": "2", "HQ": "3", "4444": "4", "XQ": "5"}
_DNXHR = {f"DNXHR {name.upper()}": f"dnxhr_{name}" for name in ("lb", "sq", "hq", "hqx", "444")}
ENCODERS = {
    "h264": (_X264, replace(_X264, name="libx264rgb")),
    "hevc": (_X265,),
    "vp9": (
        Encoder(
            "libvpx-vp9", ("crf",), (63, 16), {"cpu-used": "5", "row-mt": "1"}, {"lossless": "1"}, held_frames=(120, 1)
        ),
    ),
    "vp8": (Encoder("libvpx", ("crf", *_QUANTISER), (63, 4), {"cpu-used": "5", "b": "1G", "auto-alt-ref": "0"}),),
    "av1": (_SVT,),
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


class Wish(NamedTuple):
    """What the output should be."""

    pixel_format: str
    quality: int
    codec: str | None = None
    profile: str | None = None


class Choice(NamedTuple):
    codec: str
    encoder: Encoder
    pixel_format: str


def ranked_choices(wish: Wish, muxer: str, width: int) -> list[Choice]:
    return sorted(_choices(wish, muxer, width), key=lambda choice: _losses(choice, wish))


def _choices(wish: Wish, muxer: str, width: int) -> Iterator[Choice]:
    if muxer == "yuv4mpegpipe":
        layout = PixelLayout.of(wish.pixel_format)
        names = ["gray", "gray16le"] if layout.channels == 1 else [replace(layout, channels=3, is_yuv=True).planar]
        yield from (Choice("rawvideo", ENCODERS["rawvideo"][0], name) for name in names)
        return
    exact = _USUAL_LOSSLESS.get(muxer) if wish.quality == LOSSLESS else None
    for codec in dict.fromkeys(filter(None, (wish.codec, exact, *_USUAL))):
        for encoder in ENCODERS.get(codec, ()):
            if encoder.name in av.codecs_available and width >= encoder.least_width:
                listed = av.Codec(encoder.name, "w").video_formats
                names = [each.name for each in listed] if listed else [wish.pixel_format]
                yield from (Choice(codec, encoder, name) for name in names)


def _losses(choice: Choice, wish: Wish) -> tuple[int, ...]:
    """Return what a choice loses, from the worst kind of loss to the least."""
    wanted = PixelLayout.of(wish.pixel_format)
    given = PixelLayout.of(choice.pixel_format)
    coarser = any(ours > theirs for ours, theirs in zip(given.subsampling, wanted.subsampling, strict=True))
    narrower = given.bits < wanted.bits
    inexact = choice.encoder.lossless is None or coarser or narrower or given.is_yuv != wanted.is_yuv
    return (
        given.channels < wanted.channels,
        given.bits < min(wanted.bits, 10),  # ProRes 4444 is decoded to 12 bits, and encoded from 10
        inexact and wish.quality == LOSSLESS,
        choice.codec != (wish.codec or choice.codec),
        not choice.encoder.knobs and wish.quality != LOSSLESS,  # many times as large
        narrower,
        coarser,
        given.is_yuv != wanted.is_yuv,
        given.channels - wanted.channels,
        abs(given.bits - wanted.bits),
        given != wanted,
        choice.pixel_format != wish.pixel_format and wish.codec == choice.codec,
    )
