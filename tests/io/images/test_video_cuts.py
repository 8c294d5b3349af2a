"""Clips that were cut, recorded or wrapped without encoding them again."""

from fractions import Fraction

import av
import numpy as np
import pytest

from support.cli import refused, succeeds
from support.clips import SAMPLE_RATE, frames_of, write_clip
from warpcli.io.images.video import frame_times

pytestmark = pytest.mark.usefixtures("here")
STILL = "-t", "shift:0,0"
GROUP = 12  # frames from one keyframe to the next


def write_pan(name, codec, count=36, group=GROUP, **details):
    """In its open groups of pictures, frames that come after a keyframe in the file still name those before it."""
    parameters = f"keyint={group}:min-keyint={group}:scenecut=0:open-gop=1:bframes=3:b-adapt=0:repeat-headers=1"
    options = {"libx264": {"x264-params": parameters}, "libx265": {"x265-params": f"{parameters}:log-level=none"}}
    picture = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
    frames = [av.VideoFrame.from_ndarray(np.roll(picture, number, 1)) for number in range(count)]
    write_clip(name, frames, codec, options=options.get(codec, {}), gop_size=group, **details)


def copy_from_second_keyframe(source, name, packets_before=0):
    """The keyframe comes to lie at 0, except in a recording. All of the sound is copied."""
    with av.open(source) as whole, av.open(name, "w", options={"avoid_negative_ts": "disabled"}) as cut:
        tracks = {stream.index: cut.add_stream_from_template(stream, opaque=True) for stream in whole.streams}
        packets = [packet for packet in whole.demux() if packet.size]
        video = [packet for packet in packets if packet.stream.type == "video"]
        keyframe = [index for index, packet in enumerate(video) if packet.is_keyframe][1]
        origin = 0 if packets_before else video[keyframe].pts * video[keyframe].time_base
        for packet in packets:
            if packet not in video[: keyframe - packets_before]:
                packet.pts -= round(origin / packet.time_base)
                packet.dts -= round(origin / packet.time_base)
                packet.stream = tracks[packet.stream.index]
                cut.mux(packet)


def pixels(name):
    succeeds(name, *STILL, "-o", f"{name}.npy")
    return np.load(f"{name}.npy")


@pytest.mark.parametrize(("name", "packets_before"), [("cut.mp4", 0), ("cut.mkv", 0), ("cut.ts", 2)])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_cut_keeps_every_frame_from_its_keyframe_on(codec, name, packets_before):
    write_pan("whole.ts", codec)
    copy_from_second_keyframe("whole.ts", name, packets_before)
    np.testing.assert_array_equal(pixels(name), pixels("whole.ts")[GROUP:])


@pytest.mark.parametrize("codec", ["mpeg4", "libvpx-vp9"])
def test_frames_that_lack_their_keyframe_are_left_out(codec):
    write_pan("whole.mkv", codec)
    copy_from_second_keyframe("whole.mkv", "cut.mkv", packets_before=4)
    np.testing.assert_array_equal(pixels("cut.mkv"), pixels("whole.mkv")[GROUP:])


def test_a_recording_may_start_long_before_its_keyframe():
    write_pan("whole.ts", "libx264", count=260, group=250)
    copy_from_second_keyframe("whole.ts", "cut.ts", packets_before=240)
    np.testing.assert_array_equal(pixels("cut.ts"), pixels("whole.ts")[250:])


def write_in_decoding_order(source, name, packets=slice(None), start=0, delay=0):
    """As from a bare stream, or in an AVI: each packet's time is only its place in the file."""
    with av.open(source) as whole, av.open(name, "w") as wrapped:
        track = wrapped.add_stream_from_template(whole.streams.video[0], opaque=True)
        track.time_base = Fraction(1, 25)
        for place, packet in enumerate([packet for packet in whole.demux(video=0) if packet.size][packets]):
            packet.stream, packet.time_base, packet.duration = track, Fraction(1, 25), 1
            packet.pts = packet.dts = start + place + delay * (place > 0)
            wrapped.mux(packet)


def test_a_cut_in_an_avi_keeps_every_frame_from_its_keyframe_on():
    write_pan("whole.ts", "libx264")
    with av.open("whole.ts") as whole:
        keyframe = [index for index, packet in enumerate(whole.demux(video=0)) if packet.is_keyframe][1]
    write_in_decoding_order("whole.ts", "cut.avi", slice(keyframe, None))
    np.testing.assert_array_equal(pixels("cut.avi"), pixels("whole.ts")[GROUP:])


def test_a_wrapped_bare_stream_keeps_every_frame():
    write_pan("whole.ts", "libx264")
    write_in_decoding_order("whole.ts", "wrapped.mp4", start=-2)  # as ffmpeg does, which hides two frames
    found = pixels("wrapped.mp4")
    assert len(found) == len(frames_of("wrapped.mp4"))
    np.testing.assert_array_equal(found[-30:], pixels("whole.ts")[-30:])


def test_a_picture_that_starts_late_in_an_avi_stays_late():
    write_pan("whole.mp4", "mpeg4", max_b_frames=2)
    write_in_decoding_order("whole.mp4", "late.avi", delay=10)
    succeeds("late.avi", *STILL, "-o", "out.mkv")
    assert frames_of("out.mkv")[5].time == pytest.approx((10 + 5) / 25)


def test_sound_that_a_cut_hides_does_not_silence_what_follows():
    write_pan("whole.mp4", "libx264", sound="aac")
    copy_from_second_keyframe("whole.mp4", "cut.mp4")
    succeeds("cut.mp4", *STILL, "-o", "out.mkv")
    with av.open("out.mkv") as result:
        heard = sum(frame.samples for frame in result.decode(audio=0)) / SAMPLE_RATE
    assert heard == pytest.approx((36 - GROUP) / 25, abs=0.13)


@pytest.mark.parametrize("output", ["out.npy", "out.%d.png", "out.mkv"])
def test_no_output_ends_before_a_clip_whose_frames_were_miscounted(monkeypatch, output):
    write_pan("whole.mp4", "mpeg4")
    stamps = frame_times._frame_stamps
    monkeypatch.setattr(frame_times, "_frame_stamps", lambda *arguments: list(stamps(*arguments))[:-1])
    assert "times for only 35" in refused("whole.mp4", *STILL, "-o", output)
