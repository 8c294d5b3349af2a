"""A clip's alpha, and what of its other tracks is carried."""

from pathlib import Path

import av
import numpy as np
import pytest

from support.cli import succeeds
from support.clips import SIZE, frames_of, planes_of, ramps, sound_of, write_clip

pytestmark = pytest.mark.usefixtures("here")
STILL = "-t", "shift:0,0"


@pytest.mark.parametrize("job", [("--size", "50%"), ("--size", "20x12"), ("-t", "shift:1.5,0", "--padding", "border")])
@pytest.mark.parametrize("pixel_format", ["yuva420p", "yuva444p", "gbrap10le"])
def test_the_colour_of_what_is_transparent_does_not_bleed(pixel_format, job):
    frame = av.VideoFrame(*SIZE, pixel_format)
    for plane, hidden, seen in zip(planes_of(frame), (20, 30, 220, 0), (120, 180, 60, 255), strict=True):
        plane[...] = seen
        plane[:, : plane.shape[1] // 2 + 1] = hidden
    planes_of(frame)[3][:, : SIZE[0] // 2 + 2] = 0
    write_clip("a.mkv", [frame], "ffv1", pixel_format)
    succeeds("a.mkv", *job, "-o", "b.mkv")
    *colours, alpha = planes_of(frames_of("b.mkv")[0])
    assert (alpha.min(), alpha.max()) == (0, 255)
    for plane, seen in zip(colours, (120, 180, 60), strict=True):
        step = len(alpha) // len(plane)
        assert set(plane[alpha[::step, ::step] > 0]) == {seen}


def test_a_transport_streams_mp2_sound_is_copied():
    write_clip("a.ts", sound="mp2")
    succeeds("a.ts", *STILL, "-o", "b.ts")
    assert [data for _, data in sound_of("b.ts")] == [data for _, data in sound_of("a.ts")]


def test_sound_that_a_cut_only_hid_is_left_out():
    write_clip("whole.mp4", [av.VideoFrame.from_ndarray(each) for each in ramps(30)], sound="aac")
    with av.open("whole.mp4") as whole, av.open("cut.mp4", "w") as cut:
        tracks = [cut.add_stream_from_template(stream) for stream in whole.streams]
        for packet in filter(lambda packet: packet.size, whole.demux()):
            hidden = round(0.8 / packet.time_base)
            packet.pts, packet.dts = packet.pts - hidden, packet.dts - hidden
            packet.stream = tracks[packet.stream.index]
            cut.mux(packet)
    succeeds("cut.mp4", *STILL, "-o", "out.mkv")
    start = frames_of("out.mkv")[0].time
    assert start <= 0.1
    heard = [data for time, data in sound_of("out.mkv") if time >= np.rint(1000 * start)]
    assert heard == [data for time, data in sound_of("cut.mp4") if time >= 0]


def test_attached_pictures_are_never_kept_and_strip_keeps_only_fonts():
    def attach(stream):
        for name, kind in (("font.ttf", "font/ttf"), ("notes.txt", "text/plain"), ("cover.webp", "image/webp")):
            stream.container.add_attachment(name, kind, f"all of {name}".encode())

    write_clip("a.mkv", prepare=attach)
    for flags, kept in (((), [True, True, False]), (("--strip",), [True, False, False])):
        succeeds("a.mkv", *STILL, *flags, "-o", "b.mkv")
        content = Path("b.mkv").read_bytes()
        assert [b"all of " + name in content for name in (b"font", b"notes", b"cover")] == kept


def test_a_clip_whose_tag_is_not_utf_8_opens():
    clip = write_clip("a.mp4", prepare=lambda video: video.container.metadata.update(title="cafe noir"))
    clip.write_bytes(clip.read_bytes().replace(b"cafe noir", "café noir".encode("latin-1")))
    succeeds("a.mp4", *STILL, "-o", "b.mp4")
    assert len(frames_of("b.mp4")) == len(ramps())
    assert b" noir" in Path("b.mp4").read_bytes()
