"""A clip keeps every frame, and its sound stays with its picture, from any format to any other."""

import itertools
from fractions import Fraction
from pathlib import Path

import av
import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

from support.cli import refused, succeeds
from support.clips import frames_of, noise, ramps, write_clip

pytestmark = pytest.mark.usefixtures("here")
STILL = "-t", "shift:0,0"
SOURCES = {  # the codecs of picture and sound that each format is given
    "mp4": (["libx264", "libx265", "mpeg4"], ["aac", "ac3"]),
    "mov": (["libx264", "prores", "mjpeg"], ["aac", "pcm_s16le"]),
    "mkv": (["libx264", "ffv1", "libvpx-vp9"], ["flac", "libopus", "aac", "pcm_s16le"]),
    "webm": (["libvpx", "libvpx-vp9"], ["libopus"]),
    "ts": (["libx264", "mpeg2video"], ["aac", "ac3", "mp2"]),
    "avi": (["mpeg4", "mjpeg"], ["pcm_s16le"]),
    "mxf": (["mpeg2video"], ["pcm_s16le"]),
}
OUTPUTS = [*SOURCES, "y4m"]
PIXEL_FORMATS = {"prores": "yuv422p10le", "mjpeg": "yuvj420p"}
FLASH = 250


def shade(number, flash):
    return FLASH if number == flash else 20 + 8 * number


def write_flash_and_beep(name, codec, sound, slots, flash, *, rate=Fraction(25), sound_span=(0, 0), sample_rate=48_000):
    """Grey frames at these multiples of the period. Sound starts and ends `sound_span` seconds later."""
    options = {"x265-params": "log-level=none"} if codec == "libx265" else {}
    with av.open(name, "w") as output:
        details = {"width": 64, "height": 48, "pix_fmt": PIXEL_FORMATS.get(codec, "yuv420p"), "bit_rate": 2_000_000}
        video = output.add_stream(codec, rate, options, **details)
        audio = output.add_stream(sound, sample_rate, layout="mono")
        packets = []
        for number, slot in enumerate(slots):
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), shade(number, flash), np.uint8))
            frame.pts, frame.time_base = int(slot), 1 / rate
            packets += video.encode(frame)
        packets += video.encode()
        first, last = (round(sample_rate * (slots[end] / rate + sound_span[end])) for end in (0, -1))
        since_flash = np.arange(first, last) / sample_rate - float(slots[flash] / rate)
        beep = np.sin(6000 * since_flash) * ((since_flash >= 0) & (since_flash < 0.03)) / 2
        for start in range(0, len(beep), 960):
            samples = av.AudioFrame.from_ndarray(np.float32(beep[None, start : start + 960]), "flt", "mono")
            samples.sample_rate, samples.pts, samples.time_base = sample_rate, first + start, Fraction(1, sample_rate)
            packets += audio.encode(samples)
        packets += audio.encode()
        output.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))


def shown(name):
    """The time and the grey of each frame, without repeats. AVI has no times but those of its packets."""
    frames = frames_of(name)
    times = [frame.time for frame in frames]
    if name.endswith(".avi"):
        with av.open(name) as clip:
            times = [float(packet.dts * packet.time_base) for packet in clip.demux(video=0) if packet.size]
    greys = np.array([frame.to_ndarray(format="rgb24").mean() for frame in frames])
    is_new = np.abs(np.diff(greys, prepend=-99)) > 3 if name.endswith((".mxf", ".y4m")) else slice(None)
    return np.array(times)[is_new], greys[is_new]


def beeps(name):
    """The time at which each starts."""
    loud = []
    with av.open(name) as clip:
        for frame in clip.decode(audio=0):
            samples = frame.to_ndarray()[0]
            full = np.iinfo(samples.dtype).max if samples.dtype.kind == "i" else 1
            loud += list(frame.time + np.flatnonzero(np.abs(samples / full) > 0.2) / frame.sample_rate)
    return np.array(loud)[np.diff(loud, prepend=-np.inf) > 0.1]


def lags(name):
    """Of each beep behind its flash."""
    times, greys = shown(name)
    return beeps(name) - times[greys > FLASH - 10]


@pytest.mark.parametrize(("source", "output"), list(itertools.product(SOURCES, OUTPUTS)))
def test_a_flash_and_a_beep_stay_together_and_no_frame_is_lost(source, output, seed=0):
    rng = np.random.default_rng([seed, OUTPUTS.index(source), OUTPUTS.index(output)])
    codec, sound = (str(rng.choice(names)) for names in SOURCES[source])
    rate = rng.choice([Fraction(24), Fraction(25), Fraction(30_000, 1001), Fraction(50)])
    has_times = source not in ("avi", "mxf")
    steps = rng.choice([1, 1, 1, 2, 5] if has_times and rng.random() < 0.5 else [1], 20)
    slots = np.cumsum(steps) - steps[0] + has_times * rng.choice([0, 30, 90_000 if source == "ts" else 7])
    late_start = has_times * rng.choice([0, 0.07, -0.1 if slots[0] else 0])
    sound_span = late_start, 0.1 if source == "mxf" else rng.choice([-0.08, 0.04, 0.3])
    sample_rate = 48_000 if sound == "libopus" or source == "mxf" else int(rng.choice([44_100, 48_000]))
    flash = int(rng.integers(9, 12))
    name, result = f"in.{source}", f"out.{output}"
    write_flash_and_beep(
        name, codec, sound, slots.tolist(), flash, rate=rate, sound_span=sound_span, sample_rate=sample_rate
    )
    first, last = rng.choice([(0, 19), (0, 19), (3, 17)])

    succeeds(name, *STILL, "-o", result, *(["--frames", f"{first}-{last}"] if first else []))

    times, greys = shown(result)
    np.testing.assert_allclose(greys, [shade(number, flash) for number in range(first, last + 1)], atol=4)
    is_rounded = output in ("avi", "mxf", "y4m") or codec == "mpeg2video"
    rounding = 0.04 if is_rounded and steps.max() > 1 else 0.002
    np.testing.assert_allclose(times - times[0], (slots[first : last + 1] - slots[first]) / float(rate), atol=rounding)
    if source == "ts" and output != "ts":
        assert times[0] < 0.2
    if output != "y4m":  # an encoder's own delay, of up to 23 ms, is lost where a format cannot state it
        np.testing.assert_allclose(lags(result), lags(name), atol=0.024 + rounding)


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
@pytest.mark.parametrize("second_start", [270, 35, 9000])
def test_joined_transport_streams_play_one_after_the_other(codec, second_start):
    write_flash_and_beep("a.ts", codec, "mp2", range(250, 270), 8, sound_span=(0, 0.02))
    write_flash_and_beep("b.ts", codec, "mp2", range(second_start, second_start + 20), 8, sound_span=(0, 0.02))
    Path("both.ts").write_bytes(Path("a.ts").read_bytes() + Path("b.ts").read_bytes())
    succeeds("both.ts", *STILL, "-o", "out.mkv")
    times, greys = shown("out.mkv")
    np.testing.assert_allclose(greys, 2 * [shade(number, 8) for number in range(20)], atol=4)
    np.testing.assert_allclose(np.diff(times), 0.04, atol=0.001)
    np.testing.assert_allclose(lags("out.mkv"), [*lags("a.ts"), *lags("b.ts")], atol=0.003)


@pytest.mark.parametrize("whole_frames", [False, True])
def test_a_transport_stream_that_lost_packets_is_refused(whole_frames):
    data = write_clip("a.ts", noise("yuv420p", 12), gop_size=4, max_b_frames=0).read_bytes()
    with av.open("a.ts") as clip:
        starts = [packet.pos for packet in clip.demux(video=0) if packet.size]
    start, stop = (starts[6], starts[8]) if whole_frames else (starts[7] + 376, starts[7] + 752)
    Path("a.ts").write_bytes(data[:start] + data[stop:])
    assert "damaged" in refused("a.ts", *STILL, "-o", "out.npy")


def test_a_cut_mxf_and_an_avi_with_a_hole_are_refused():
    write_flash_and_beep("a.mxf", "mpeg2video", "pcm_s16le", range(12), 3, sound_span=(0, 0.04))
    write_flash_and_beep("a.avi", "mjpeg", "pcm_s16le", range(12), 3)
    for name in ("a.mxf", "a.avi"):
        with av.open(name) as clip:
            starts = [packet.pos - 8 * name.endswith("avi") for packet in clip.demux(video=0) if packet.size]
        data = Path(name).read_bytes()
        rest = bytes(starts[8] - starts[5]) + data[starts[8] :] if name.endswith("avi") else b""
        Path(name).write_bytes(data[: starts[5]] + rest)
        assert "of its 12 frames" in refused(name, *STILL, "-o", "out.npy")


def test_a_result_that_lost_frames_is_not_committed(here, monkeypatch):
    write_flash_and_beep("a.mkv", "ffv1", "flac", range(20), 3, sound_span=(0, -0.4))
    monkeypatch.setattr("warpcli.io.images.video.tracks.Filters.__call__", lambda self, frame: [frame] if frame else [])
    assert "of its 20 frames" in refused("a.mkv", *STILL, "-o", "out.mxf")
    assert [path.name for path in here.iterdir()] == ["a.mkv"]


@pytest.mark.parametrize("last", [2, 3])
def test_one_or_two_frames_of_hevc_can_be_written(last):
    write_clip("a.mp4", None, "libx265", options={"x265-params": "log-level=none"})
    succeeds("a.mp4", *STILL, "--frames", f"2-{last}", "-o", "out.mp4")
    assert [frame.time for frame in frames_of("out.mp4")] == [0, 0.04][: last - 1]


def test_a_frame_with_no_delay_is_shown_as_long_as_browsers_show_it():
    iio.imwrite("a.gif", ramps(4), duration=[500, 0, 300, 200])
    succeeds("a.gif", *STILL, "-o", "out.mp4")
    assert [frame.time for frame in frames_of("out.mp4")] == [0, 0.5, 0.6, 0.9]


@pytest.mark.parametrize(("step", "played"), [(2.5, 2.5), (3600, 0.04)])
def test_a_time_lapse_keeps_its_step_unless_nobody_could_watch_that(step, played):
    tifffile.imwrite("a.tif", ramps(3)[..., 2], imagej=True, metadata={"axes": "TYX", "finterval": step})
    succeeds("a.tif", *STILL, "-o", "out.mp4")
    assert [frame.time for frame in frames_of("out.mp4")] == [0, played, 2 * played]
