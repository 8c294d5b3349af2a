"""Tiny videos, written and read by PyAV alone."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

SIZE = 64, 32
SAMPLE_RATE = 48_000


def planes_of(frame):
    """Views of a frame's planes, each (rows, values in a row)."""
    dtype = np.dtype(np.uint8 if frame.format.components[0].bits <= 8 else np.uint16)
    each = 1 if frame.format.is_planar else frame.format.padded_bits_per_pixel // (8 * dtype.itemsize)
    return [np.frombuffer(p, dtype).reshape(p.height, -1)[:, : p.width * each] for p in frame.planes]


def noise(pixel_format, count=5, size=SIZE):
    rng = np.random.default_rng(1)
    frames = [av.VideoFrame(*size, pixel_format) for _ in range(count)]
    for frame in frames:
        for plane in planes_of(frame):
            plane[...] = rng.integers(2 ** frame.format.components[0].bits, size=plane.shape)
    return frames


def ramps(count=5, size=SIZE):
    """Smooth RGB pictures (count, height, width, 3), each brighter than the last."""
    number, y, x = np.mgrid[:count, : size[1], : size[0]]
    return np.stack([40 + 3 * x, 60 + 3 * y, 30 + 120 * number // count], axis=-1).astype(np.uint8)


def write_clip(name, frames=None, codec="libx264", pixel_format="yuv420p", *, times=None, sound=None, **details):
    """`times` are in milliseconds. `details` are the stream's attributes, its `options`, or `prepare(stream)`."""
    frames = [av.VideoFrame.from_ndarray(each) for each in ramps()] if frames is None else frames
    rate = details.pop("rate", 25)
    times = times or [1000 * number // rate for number in range(len(frames))]
    prepare = details.pop("prepare", lambda stream: None)
    muxing = details.pop("muxing", {})
    with av.open(str(name), "w", container_options=muxing) as output:
        size = {"width": frames[0].width, "height": frames[0].height}
        tick = Fraction(1, 25 if Path(name).suffix == ".avi" else 1000)
        video = output.add_stream(codec, rate, time_base=tick, pix_fmt=pixel_format, **size, **details)
        prepare(video)
        audio = sound and output.add_stream(sound, SAMPLE_RATE, layout="mono")
        for frame, time in zip(frames, times, strict=True):
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            output.mux(video.encode(frame))
        output.mux(video.encode())
        if audio:
            tone = np.sin(np.arange(SAMPLE_RATE * (times[-1] + 40) // 1000) / 20, dtype=np.float32)[None] / 2
            samples = av.AudioFrame.from_ndarray(tone, "flt", "mono")
            samples.sample_rate, samples.pts, samples.time_base = SAMPLE_RATE, 0, Fraction(1, SAMPLE_RATE)
            output.mux([*audio.encode(samples), *audio.encode()])
    return Path(name)


def frames_of(name):
    with av.open(str(name)) as clip:
        return list(clip.decode(video=0))


def rgb_of(name):
    return np.array([frame.to_ndarray(format="rgb24") for frame in frames_of(name)])


def codec_of(name, kind="video"):
    with av.open(str(name)) as clip:
        return getattr(clip.streams, kind)[0].codec_context.codec.canonical_name


def sound_of(name):
    """The time in milliseconds and the bytes of each packet."""
    with av.open(str(name)) as clip:
        return [(round(1000 * p.pts * p.time_base), bytes(p)) for p in clip.demux(audio=0) if p.size]
