"""Video in and out, against what PyAV alone writes and reads."""

import sys
import threading
from fractions import Fraction
from pathlib import Path

import av
import imageio.v3 as iio
import numpy as np
import pytest

from support.cli import refused, succeeds
from support.clips import SIZE, codec_of, frames_of, noise, planes_of, ramps, rgb_of, sound_of, write_clip
from support.image_files import pixels
from warpcli.io.images import open_image

SHIFT = "-t", "shift:4,2"
STILL = "-t", "shift:0,0"
pytestmark = pytest.mark.usefixtures("here")
ANY_DEPTH = {"strict": "unofficial"}  # for Y4M
X265 = {"x265-params": "log-level=none"}


def times_of(name):
    return [round(1000 * frame.time) for frame in frames_of(name)]


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "options"),
    [
        ("a.mkv", "ffv1", "yuv420p", {}),
        ("a.mkv", "ffv1", "yuv422p10le", {}),
        ("a.mkv", "ffv1", "yuva444p16le", {}),
        ("a.mkv", "ffv1", "gbrp10le", {}),
        ("a.avi", "ffv1", "gray", {}),
        ("a.mkv", "ffv1", "gray16le", {}),
        ("a.mov", "png", "rgb24", {}),
        ("a.y4m", "rawvideo", "yuv422p10le", {}),
        ("a.mp4", "libx264", "yuv420p", {"qp": "0"}),
        ("a.mp4", "libx264", "yuv444p10le", {"qp": "0"}),
        ("a.mkv", "libx265", "yuv420p", {"x265-params": "log-level=none:lossless=1"}),
        ("a.webm", "libvpx-vp9", "yuv420p", {"lossless": "1"}),
    ],
)
def test_a_lossless_clip_survives_a_whole_pixel_shift_bit_for_bit(name, codec, pixel_format, options):
    source = write_clip(name, noise(pixel_format, 3), codec, pixel_format, options=options, muxing=ANY_DEPTH)
    run = succeeds(source, *SHIFT, "-o", f"out_{name}")
    assert (codec_of(f"out_{name}"), run.stderr) == (codec_of(name), "")
    for before, after in zip(frames_of(name), frames_of(f"out_{name}"), strict=True):
        assert after.format.name == pixel_format
        for old, new in zip(planes_of(before), planes_of(after), strict=True):
            down, across = 2 * len(old) // SIZE[1], 4 * old.shape[1] // SIZE[0]
            np.testing.assert_array_equal(new[down:, across:], old[:-down, :-across])


def test_an_odd_size_and_an_odd_shift_keep_the_luma_and_interpolate_the_chroma():
    write_clip("a.mkv", noise("yuv420p", 1, (47, 31)), "ffv1")
    succeeds("a.mkv", "-t", "shift:1,0", "-o", "out.mkv")
    (y, u, _), (new_y, new_u, _) = (planes_of(frames_of(name)[0]) for name in ("a.mkv", "out.mkv"))
    np.testing.assert_array_equal(new_y[:, 1:], y[:, :-1])
    np.testing.assert_allclose(new_u[:, 1:], (u[:, :-1].astype(int) + u[:, 1:]) / 2, atol=0.5)


@pytest.mark.parametrize(
    ("pixel_format", "tags", "fill", "stored"),
    [
        ("yuv420p", {}, "0", (16, 128, 128)),
        ("yuv420p", {"color_range": 2}, "0", (0, 128, 128)),
        ("yuv444p10le", {}, "0", (64, 512, 512)),
        ("yuv420p", {"colorspace": 1}, "255", (235, 128, 128)),
        ("yuv420p", {"colorspace": 1}, "255,0,0", (63, 102, 240)),
    ],
)
def test_the_fill_is_a_colour_and_not_a_stored_value(pixel_format, tags, fill, stored):
    write_clip("a.mkv", noise(pixel_format, 1), "ffv1", pixel_format, **tags)
    succeeds("a.mkv", *SHIFT, "--fill", fill, "-o", "out.mkv")
    assert tuple(plane[0, 0] for plane in planes_of(frames_of("out.mkv")[0])) == stored


def test_overshoot_stays_within_ten_bits():
    write_clip("a.mkv", noise("yuv444p10le", 1), "ffv1", "yuv444p10le")
    succeeds("a.mkv", "-t", "shift:0.5,0", "--mode", "cubic", "-o", "out.mkv")
    old, new = (planes_of(frames_of(name)[0])[0].astype(float) for name in ("a.mkv", "out.mkv"))
    np.save("luma.npy", old)
    succeeds("luma.npy", "-t", "shift:0.5,0", "--mode", "cubic", "-o", "exact.npy")
    assert np.load("exact.npy").max() > 1030
    np.testing.assert_allclose(new[:, 3:-3], np.load("exact.npy").clip(0, 1023)[:, 3:-3], atol=0.51)


@pytest.mark.parametrize("threads", [1, 2])
def test_times_sound_tags_and_pixel_shape_are_kept(threads):
    def prepare(stream):
        stream.container.metadata["title"] = "Straße"
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    times = [0, 40, 60, 170, 200]
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": 16, "color_range": 1}
    write_clip("a.mp4", None, "libx264", "yuv420p10le", times=times, sound="aac", prepare=prepare, **tags)
    assert succeeds("a.mp4", *SHIFT, "--threads", threads, "--json").json["frames"] == 5
    assert (times_of("a_warped.mp4"), sound_of("a_warped.mp4")) == (times, sound_of("a.mp4"))
    frame = frames_of("a_warped.mp4")[0]
    assert (frame.format.name, {name: getattr(frame, name) for name in tags}) == ("yuv420p10le", tags)
    with av.open("a_warped.mp4") as clip:
        assert (clip.metadata["title"], clip.streams.video[0].sample_aspect_ratio) == ("Straße", Fraction(4, 3))


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "options"),
    [
        ("a.mp4", "libx265", "yuv420p10le", X265),
        ("a.ts", "libx264", "yuv420p", {}),
        ("a.avi", "libx264", "yuv420p", {}),
        ("a.webm", "libvpx", "yuv420p", {}),
        ("a.mov", "prores", "yuv422p10le", {}),
        ("a.avi", "mjpeg", "yuvj420p", {}),
        ("a.mp4", "mpeg4", "yuv420p", {}),
    ],
)
def test_a_lossy_clip_keeps_its_codec_and_its_look(name, codec, pixel_format, options):
    write_clip(name, None, codec, pixel_format, options=options)
    assert succeeds(name, *SHIFT, "-o", f"out_{name}").stderr == ""
    assert (codec_of(f"out_{name}"), frames_of(f"out_{name}")[0].format.name) == (codec_of(name), pixel_format)
    assert np.abs(rgb_of(f"out_{name}")[:, 6:, 8:].astype(int) - rgb_of(name)[:, 4:-2, 4:-4]).mean() < 2.5
    assert set(np.diff(times_of(f"out_{name}"))) == {40}


def test_another_container_gets_codecs_that_it_can_hold_and_says_so():
    write_clip("a.mp4", sound="aac")
    notes = succeeds("a.mp4", *STILL, "-o", "out.webm").stderr
    assert (codec_of("out.webm"), codec_of("out.webm", "audio")) == ("vp9", "opus")
    assert "the result is vp9" in notes and "aac sound" in notes
    with av.open("out.webm") as clip:
        sound = np.concatenate([frame.to_ndarray()[0] for frame in clip.decode(audio=0)])
    assert np.abs(np.fft.rfft(sound, 48_000)).argmax() == pytest.approx(48_000 / 20 / 2 / np.pi, abs=3)


def translucent():
    return np.concatenate([ramps(2), ramps(2)[..., :1]], axis=-1)


@pytest.mark.parametrize(("codec", "options"), [("libvpx-vp9", {}), ("libvpx", {"auto-alt-ref": "0"})])
def test_the_alpha_of_a_webm_is_kept(codec, options):
    frames = [av.VideoFrame.from_ndarray(each, "rgba") for each in translucent()]
    write_clip("a.webm", frames, codec, "yuva420p", options=options)
    assert succeeds("a.webm", *STILL, "-o", "out.webm").stderr == ""
    assert np.abs(pixels(open_image(Path("out.webm"))).astype(int) - translucent()).mean() < 3


@pytest.mark.parametrize(("output", "codec"), [("out.mp4", "ffv1"), ("out.mov", "prores"), ("out.y4m", "rawvideo")])
def test_pictures_with_alpha_keep_it_where_the_format_can_and_a_note_names_the_codec(output, codec):
    for number, picture in enumerate(translucent()):
        iio.imwrite(f"in.{number}.png", picture)
    assert f"the result is {codec}" in succeeds("in.%d.png", *STILL, "-o", output).stderr
    assert rgb_of(output).shape == (2, 32, 64, 3)
    if output != "out.y4m":
        alpha = [frame.to_ndarray(format="rgba")[..., 3] for frame in frames_of(output)]
        np.testing.assert_allclose(alpha, translucent()[..., 3].astype(int), atol=1)


def test_a_clip_with_a_palette_becomes_rgb():
    indices = ramps(1)[0, ..., 0]
    palette = np.c_[np.full(256, 255), np.arange(256), np.zeros(256), np.arange(256)[::-1]].astype(np.uint8)
    write_clip("a.avi", [av.VideoFrame.from_ndarray((indices, palette), "pal8")], "rawvideo", "pal8")
    succeeds("a.avi", *STILL, "-o", "out.avi")
    np.testing.assert_array_equal(rgb_of("out.avi"), rgb_of("a.avi"))


def test_modulation_scales_the_colours_and_not_their_stored_values():
    write_clip("a.mkv", None, "ffv1", "yuv444p")
    for output in ("out.mkv", "out.npy"):
        succeeds("a.mkv", "-t", "scale:2", "--modulate", "-o", output)
    np.testing.assert_allclose(rgb_of("out.mkv"), np.load("out.npy").astype(int), atol=2)


def test_a_video_format_that_is_not_read_is_named():
    write_clip("a.flv")
    assert "Flash video" in refused("a.flv", *STILL, "-o", "out.mp4")


def test_a_frame_too_narrow_for_x265_gets_another_codec():
    write_clip("a.mp4", None, "libx265", options=X265)
    np.save("flow.npy", np.zeros((32, 48, 2), np.float32))
    assert "the result is h264" in succeeds("a.mp4", "-t", "flow.npy,map").stderr


def test_a_size_that_the_pixel_format_cannot_have_is_kept():
    write_clip("a.mp4")
    np.save("flow.npy", np.zeros((31, 47, 2), np.float32))
    assert "yuv444p" in succeeds("a.mp4", "-t", "flow.npy,map", "-o", "out.mp4").stderr
    assert rgb_of("out.mp4").shape == (5, 31, 47, 3)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
@pytest.mark.parametrize("output", ["out.mp4", "out.npy"])
def test_the_rotation_tag_is_applied(degrees, mirrored, output):
    write_clip("a.mp4", options={"qp": "0"}, prepare=lambda stream: stream.set_display_rotation(degrees, mirrored))
    succeeds("a.mp4", *STILL, "-o", output)
    shown = np.rot90(rgb_of("a.mp4"), degrees // 90, (1, 2))
    shown = shown[:, :, ::-1] if mirrored else shown
    np.testing.assert_allclose(np.load(output) if output == "out.npy" else rgb_of(output), shown.astype(int), atol=8)
    assert output == "out.npy" or frames_of(output)[0].rotation == 0


@pytest.mark.parametrize(
    ("tags", "stored"),
    [
        ({"colorspace": 1, "color_range": 1}, (91, 108, 182)),
        ({"colorspace": 6, "color_range": 1}, (99, 102, 182)),
        ({"colorspace": 6, "color_range": 2}, (97, 99, 190)),
    ],
)
def test_pictures_are_made_with_the_matrix_and_range_of_the_tags(tags, stored):
    (frame,) = noise("yuv444p", 1)
    for plane, value in zip(planes_of(frame), stored, strict=True):
        plane[...] = value
    write_clip("a.mkv", [frame], "ffv1", "yuv444p", **tags)
    red, blue = (0.2126, 0.0722) if tags["colorspace"] == 1 else (0.299, 0.114)
    black, spans = (16, (219, 224, 224)) if tags["color_range"] == 1 else (0, 255)
    y, u, v = np.subtract(stored, (black, 128, 128)) / spans
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    expected = 255 * np.array([r, (y - red * r - blue * b) / (1 - red - blue), b])
    np.testing.assert_allclose(pixels(open_image(Path("a.mkv")))[0, 9, 9], expected, atol=1)


def test_pictures_become_a_video_that_players_take():
    for number, picture in enumerate(ramps(), start=7):
        iio.imwrite(f"in.{number:02}.png", picture)
    assert "25 frames a second" in succeeds("in.##.png", *STILL, "-o", "out.mp4").stderr
    frame = frames_of("out.mp4")[0]
    assert (codec_of("out.mp4"), frame.format.name, frame.colorspace) == ("h264", "yuv420p", 1)
    assert times_of("out.mp4") == [0, 40, 80, 120, 160]
    assert np.abs(rgb_of("out.mp4").astype(int) - ramps()).mean() < 3


def test_an_animation_keeps_its_durations():
    iio.imwrite("a.gif", ramps(3), duration=[100, 50, 200])
    succeeds("a.gif", *STILL, "-o", "out.mp4")
    assert times_of("out.mp4") == [0, 100, 150]


def test_chosen_frames_keep_their_numbers_and_their_sound():
    write_clip("a.mkv", noise("yuv420p", 8), "ffv1", sound="pcm_s16le")
    succeeds("a.mkv", *STILL, "--frames", "2-4", "-o", "out.%d.png")
    every = pixels(open_image(Path("a.mkv")))
    np.testing.assert_array_equal([iio.imread(path) for path in sorted(Path().glob("out.*.png"))], every[2:5])
    assert Path("out.2.png").exists()
    write_clip("b.mkv", noise("yuv420p", 8), "ffv1", sound="aac")
    succeeds("b.mkv", *STILL, "--frames", "2-4", "-o", "out.mkv")
    np.testing.assert_array_equal(rgb_of("out.mkv"), rgb_of("b.mkv")[2:5])
    assert times_of("out.mkv") == [0, 40, 80]
    start = times_of("b.mkv")[2]
    assert sound_of("out.mkv") == [(time - start, data) for time, data in sound_of("b.mkv") if 0 <= time - start < 120]
    assert "it has frames 0-7" in refused("a.mkv", *STILL, "--frames", "2-8")


def test_a_live_recording_that_states_no_length_is_counted():
    write_clip("a.webm", None, "libvpx-vp9", muxing={"live": "1"})
    succeeds("a.webm", *STILL, "-o", "out.npy")
    assert np.load("out.npy").shape == (5, 32, 64, 3)


def test_a_limit_on_memory_changes_no_bit():
    write_clip("a.mkv", noise("yuv420p"), "ffv1")
    succeeds("a.mkv", "-t", "rotate:9", "-o", "free.mkv")
    succeeds("a.mkv", "-t", "rotate:9", "-o", "bounded.mkv", "--memory", "300M")
    np.testing.assert_array_equal(rgb_of("bounded.mkv"), rgb_of("free.mkv"))


@pytest.mark.parametrize(
    ("name", "muxing"),
    [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {}), ("a.ts", {})],
)
@pytest.mark.parametrize("share", [0.05, 0.55, 0.93])
def test_a_cut_clip_is_an_error_and_leaves_nothing(here, name, muxing, share):
    whole = write_clip(name, noise("yuv420p", 8), muxing=muxing).read_bytes()
    Path(name).write_bytes(whole[: int(share * len(whole)) | 1])
    assert "cut short" in refused(name, *SHIFT)
    assert [path.name for path in here.iterdir()] == [name]


def test_a_y4m_that_ends_within_a_frame_is_an_error():
    whole = write_clip("a.y4m", noise("yuv420p"), "rawvideo").read_bytes()
    Path("a.y4m").write_bytes(whole[:-100])
    assert "cut short" in refused("a.y4m", *SHIFT)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.mp4", "libx264", {}), ("a.mkv", "ffv1", {"level": "1"}), ("a.avi", "ffv1", {"level": "3"})],
)
@pytest.mark.parametrize("output", ["out.mkv", "out.%d.png"])
def test_damage_in_the_middle_is_an_error_and_replaces_nothing(here, name, codec, options, output):
    write_clip(name, noise("yuv420p", 8), codec, options=options)
    with av.open(name) as clip:
        start = [packet.pos for packet in clip.demux()][5]
    data = bytearray(Path(name).read_bytes())
    data[start + 4 : start + 200] = bytes(196)
    Path(name).write_bytes(data)
    old = Path(output.replace("%d", "0"))
    old.write_text("old")
    threads = {thread.name for thread in threading.enumerate()}
    assert "damaged" in refused(name, *SHIFT, "-o", output)
    assert (old.read_text(), len(list(here.iterdir()))) == ("old", 2)
    assert not any(
        thread.name.startswith("ThreadPool") for thread in threading.enumerate() if thread.name not in threads
    )


def test_a_matroska_cluster_that_would_be_skipped_is_an_error():
    data = write_clip("a.mkv", noise("yuv420p", 8), "ffv1", muxing={"cluster_size_limit": "1"}, gop_size=1).read_bytes()
    before, cluster, after = data.rpartition(b"\x1f\x43\xb6\x75")
    Path("a.mkv").write_bytes(before + bytes(len(cluster)) + after)
    assert len(frames_of("a.mkv")) == 7
    assert "damaged" in refused("a.mkv", *SHIFT)


@pytest.mark.parametrize(
    "text",
    ["ffconcat version 1.0\nfile real.ts\n", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.ts\n#EXT-X-ENDLIST\n"],
)
def test_a_playlist_is_not_followed(text):
    write_clip("real.ts")
    Path("list.mp4").write_text(text)
    assert "list.mp4" in refused("list.mp4", *SHIFT)


def test_a_name_is_never_a_protocol():
    write_clip("real.ts")
    assert "No such file" in refused("concat:real.ts|real.ts", *SHIFT, "-o", "out.mp4")
    Path("real.ts").rename("concat:clip.ts")
    succeeds("concat:clip.ts", *SHIFT, "-o", "md5:out.mp4")
    assert len(frames_of(Path("md5:out.mp4").absolute())) == 5


def test_without_pyav_the_way_to_install_it_is_named(monkeypatch):
    write_clip("a.mp4")
    monkeypatch.setitem(sys.modules, "av", None)
    assert "pip install 'av>=" in refused("a.mp4", *SHIFT).replace('"', "'")


@pytest.mark.parametrize(("name", "rate", "total"), [("a.gif", 30, 200), ("a.webp", 60, 100), ("a.gif", 60, 120)])
def test_an_animation_has_the_speed_of_its_clip_or_a_note(name, rate, total):
    write_clip("a.mkv", noise("yuv420p", 6), "ffv1", rate=rate)
    run = succeeds("a.mkv", *STILL, "-o", name)
    durations = open_image(Path(name)).metadata.durations
    assert (sum(durations), "more slowly" in run.stderr) == (total, total != 6000 / rate)


def test_a_clip_that_is_studied_during_the_imports_is_opened_once_and_loses_no_frame(monkeypatch):
    def opened_again(path):
        raise AssertionError(f"{path} had no head start")

    frames = noise("yuv420p")
    write_clip("in.mkv", frames, "ffv1")
    monkeypatch.setattr("warpcli.io.images.video.reading.ClipStart", opened_again)
    succeeds("in.mkv", *STILL, "--threads", 2, "-o", "out.mkv")
    for found, expected in zip(frames_of("out.mkv"), frames, strict=True):
        np.testing.assert_equal(planes_of(found), planes_of(expected))
