"""A clip is warped as a player shows it, and keeps what it says about itself."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import imageio.v3 as iio
import numpy as np
import pytest

import warpcli
from support.cli import refused, succeeds
from support.clips import SIZE, codec_of, frames_of, noise, planes_of, ramps, rgb_of, write_clip

pytestmark = pytest.mark.usefixtures("here")
STILL = "-t", "shift:0,0"
EXACT = "--quality", "100"
LOSSLESS_H264 = {"qp": "0"}


def yuv(y, u=128, v=128, pixel_format="yuv420p"):
    frame = av.VideoFrame(*SIZE, pixel_format)
    for plane, values in zip(planes_of(frame), (y, u, v), strict=True):
        plane[...] = values
    return frame


def spot(x, y):
    return np.rint(128 + 100 * np.exp(-((x - 24) ** 2 + (y - 14) ** 2) / 30))


def middle(plane):
    weights = np.maximum(plane - 130.0, 0)
    return np.tensordot(np.indices(plane.shape), weights) / weights.sum()


def spot_offset(name):
    """From the middle of the spot of brightness to that of colour, once FFmpeg has given each pixel its own colour."""
    luma, blue, _ = planes_of(frames_of(name)[0].reformat(format="yuv444p"))
    return middle(blue) - middle(luma)


def box(kind, body):
    return struct.pack(">I", 8 + len(body)) + kind + body


def add_box(name, extra):
    """Into the description of an MP4's H.264 track."""
    data = bytearray(Path(name).read_bytes())
    start = data.rindex(b"moov") - 4
    for kind in b"moov trak mdia minf stbl stsd avc1".split():
        start = data.index(kind, start) - 4
        (size,) = struct.unpack_from(">I", data, start)
        struct.pack_into(">I", data, start, size + len(extra))
    Path(name).write_bytes(data[: start + size] + extra + data[start + size :])


def side_data(name):
    return {kind.name: bytes(data) for kind, data in frames_of(name)[0].side_data.items()}


@pytest.mark.parametrize(("siting", "first"), [("left", (0, 0.5)), ("center", (0.5, 0.5)), ("topleft", (0, 0))])
@pytest.mark.parametrize(
    ("degrees", "words", "output"),
    [
        (0, ["-t", "rotate:180"], "out.mp4"),
        (0, ["--size", "192x96"], "out.mkv"),
        (0, ["-t", "rotate:180", "--size", "63x33"], "out.mp4"),
        (90, STILL, "out.mp4"),
        (180, STILL, "out.webm"),
    ],
)
def test_colour_moves_as_brightness_does(siting, first, degrees, words, output):
    y, x = np.indices(SIZE[::-1])
    frame = yuv(spot(x, y), spot(x[::2, ::2] + first[0], y[::2, ::2] + first[1]))
    options = LOSSLESS_H264 | {"chroma_sample_location": siting}
    write_clip("a.mp4", [frame], options=options, prepare=lambda stream: stream.set_display_rotation(degrees))
    assert np.abs(spot_offset("a.mp4")).max() < 0.05
    succeeds("a.mp4", *words, *EXACT, "-o", output)
    assert np.abs(spot_offset(output)).max() < 0.1


def test_a_picture_has_its_colour_where_h264_expects_it():
    y, x = np.indices(SIZE[::-1])
    picture = np.full((*x.shape, 3), 100, np.uint8)
    picture[..., 2] = 1.5 * spot(x, y) - 92
    iio.imwrite("a.png", picture)
    succeeds("a.png", *STILL, "--quality", "99", "-o", "out.mp4")
    _, blue, _ = planes_of(frames_of("out.mp4")[0].reformat(format="yuv444p"))
    np.testing.assert_allclose(middle(blue), (14, 24), atol=0.2)


@pytest.mark.parametrize("words", [("-t", "rotate:180"), ("--size", "256x128"), ("--size", "16x8")])
def test_the_edge_keeps_its_colour(words):
    write_clip("a.mp4", [yuv(100, 60, 200)], options=LOSSLESS_H264)
    succeeds("a.mp4", *words, "-o", "out.mp4")
    assert [np.unique(plane).tolist() for plane in planes_of(frames_of("out.mp4")[0])] == [[100], [60], [200]]


def test_a_field_moves_every_plane_alike():
    write_clip("a.mkv", noise("yuva420p", 3), "ffv1", "yuva420p")
    flows = np.zeros((3, *SIZE[::-1], 2), np.float32) + 2 * np.arange(3)[:, None, None, None]
    np.save("flows.npy", flows)
    succeeds("a.mkv", "-t", "flows.npy", "-o", "out.mkv", "--mask", "mask.png")
    for number, frames in enumerate(zip(frames_of("a.mkv"), frames_of("out.mkv"), strict=True)):
        for old, new in zip(*map(planes_of, frames), strict=True):
            moved = 2 * number * len(old) // SIZE[1]
            np.testing.assert_array_equal(new[:8, :8], old[moved : moved + 8, moved : moved + 8])
    assert (iio.imread("mask.png") > 0).sum() == (SIZE[0] - 4) * (SIZE[1] - 4)


def interlaced(frame, order):
    graph = av.filter.Graph()
    source = graph.add_buffer(width=frame.width, height=frame.height, format="yuv420p", time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()


@pytest.mark.parametrize("order", ["tff", "bff"])
@pytest.mark.parametrize("words", [("-t", "shift:0,0.5"), ("-t", "rotate:5"), ("--size", "48x24")])
def test_the_fields_of_an_interlaced_clip_stay_apart(order, words):
    frame = interlaced(yuv(np.resize([200, 60], (SIZE[1], 1)), np.resize([100, 150], (SIZE[1] // 2, 1))), order)
    write_clip("a.mp4", [frame] * 3, options={"flags": "+ildct+ilme", "qp": "1"})
    succeeds("a.mp4", *words, "--quality", "99", "-o", "out.mp4")
    luma, colour, _ = planes_of(frames_of("out.mp4")[1])
    np.testing.assert_allclose([luma[10:14, 24], colour[4:8, 12]], [[200, 60] * 2, [100, 150] * 2], atol=4)
    with av.open("a.mp4") as before, av.open("out.mp4") as after:
        assert after.streams.video[0].codec_context.field_order == before.streams.video[0].codec_context.field_order
    assert frames_of("out.mp4")[0].interlaced_frame
    succeeds("a.mp4", *words, "-o", "out.npy")
    fields = [yuv(*each).to_ndarray(format="rgb24")[0, 0] for each in [(200, 100), (60, 150)]]
    np.testing.assert_allclose(np.load("out.npy")[:, 10:14, 24].astype(int), [fields * 2] * 3, atol=2)
    succeeds("a.mp4", *words, "--nodata", 7, "--quality", "99", "-o", "through_rgb.mp4")
    np.testing.assert_allclose(planes_of(frames_of("through_rgb.mp4")[1])[1][4:8, 12], [100, 150] * 2, atol=4)


@pytest.mark.parametrize(("width", "height"), [(16, 22), (16, 24), (16, 486), (17, 22)])
def test_fields_keep_their_colours_down_to_the_last_row(width, height):
    def frame(lumas, blues):
        made = av.VideoFrame(width, height, "yuv420p")
        for plane, values in zip(made.planes, [lumas, blues, [128]], strict=True):
            plane.update(np.resize(np.uint8(values), plane.height).repeat(plane.line_size))
        return made

    write_clip("a.mkv", [interlaced(frame([200, 60], [100, 150]), "tff")] * 2, "ffv1", options={"flags": "+ildct+ilme"})
    assert frames_of("a.mkv")[0].interlaced_frame
    succeeds("a.mkv", "-t", "shift:2,0", "-o", "out.npy")
    fields = [frame(*each).to_ndarray(format="rgb24")[0, 0] for each in [([200], [100]), ([60], [150])]]
    np.testing.assert_allclose(np.load("out.npy")[0, :, 8].astype(int), fields * (height // 2), atol=2)
    striped = frame([200, 60], [100, 150])
    np.frombuffer(striped.planes[0], np.uint8).reshape(height, -1)[:, width - 2] = 16
    write_clip("b.mkv", [interlaced(striped, "tff")] * 2, "ffv1", options={"flags": "+ildct+ilme"})
    succeeds("b.mkv", "-t", "shift:0,0", "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy")[0, :, -1].astype(int), fields * (height // 2), atol=2)
    succeeds("a.mkv", "-t", "shift:2,0", "--nodata", 7, "-o", "out.mkv")
    blues = planes_of(frames_of("out.mkv")[0])[1][:, 4]
    np.testing.assert_allclose(blues, np.resize([100, 150], height // 2), atol=2)


@pytest.mark.parametrize(("size", "aspect"), [("86x32", 1), ("32x32", Fraction(8, 3)), ("32x16", Fraction(4, 3))])
def test_a_resize_keeps_the_shape_of_a_clip_with_wide_pixels(size, aspect):
    write_clip("a.mp4", sample_aspect_ratio=Fraction(4, 3))
    succeeds("a.mp4", "--size", size, "-o", "out.mp4")
    with av.open("out.mp4") as clip:
        assert clip.streams.video[0].sample_aspect_ratio == aspect


@pytest.mark.parametrize("output", ["out.mp4", "out.npy"])
def test_the_container_s_crop_is_applied(output):
    write_clip("a.mp4", options=LOSSLESS_H264)
    whole = rgb_of("a.mp4").astype(int)
    add_box("a.mp4", box(b"clap", struct.pack(">8i", 48, 1, 20, 1, 3, 1, -2, 1)))  # a size, and its centre's offset
    succeeds("a.mp4", *STILL, "-o", output)
    np.testing.assert_allclose(np.load(output) if "npy" in output else rgb_of(output), whole[:, 4:24, 11:59], atol=5)
    assert b"clap" not in Path(output).read_bytes()


def test_frames_that_change_size_are_shown_at_the_first_size():
    parts = [
        write_clip(f"{size[0]}.ts", [av.VideoFrame.from_ndarray(np.full((*size[::-1], 3), size[0], np.uint8))] * 4)
        for size in ((64, 32), (128, 64))
    ]
    Path("a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert "scaled to 64x32" in succeeds("a.ts", *STILL, "-o", "out.mp4").stderr
    np.testing.assert_allclose(rgb_of("out.mp4").mean(axis=(1, 2, 3)), [64] * 4 + [128] * 4, atol=2)


@pytest.mark.parametrize(
    ("pixel_format", "tags", "stored", "colour"),
    [
        ("yuv420p10le", {}, (940, 512, 512), (65535, 65535, 65535)),
        ("yuv444p12le", {"color_range": 2}, (4095, 2048, 2048), (65535, 65535, 65535)),
        ("yuv422p10le", {"colorspace": 1}, (250, 409, 960), (65535, 0, 0)),  # the red of the standard colour bars
    ],
)
def test_deep_video_spans_the_whole_range_of_16_bits(pixel_format, tags, stored, colour):
    write_clip("a.mkv", [yuv(*stored, pixel_format)], "ffv1", pixel_format, **tags)
    succeeds("a.mkv", *STILL, "-o", "out.npy")
    np.testing.assert_allclose(np.load("out.npy").reshape(-1, 3)[99], colour, atol=0 if colour[1] else 40)
    succeeds("a.mkv", "-t", "shift:32,0", "--fill", ",".join(map(str, colour)), "-o", "out.mkv")
    assert tuple(plane[4, 4] for plane in planes_of(frames_of("out.mkv")[0])) == stored


def test_a_clip_of_floats_is_refused_by_name():
    frames = [av.VideoFrame.from_ndarray(np.full((32, 64, 3), 3.5, np.float32), "gbrpf32le")]
    write_clip("a.mkv", frames, "ffv1", "gbrpf32le", options={"level": "4", "strict": "experimental"})
    assert "gbrpf32le" in refused("a.mkv", *STILL, "-o", "out.npy")


@pytest.mark.parametrize("source", ["a.png", "a.mp4"])
def test_a_format_without_colour_tags_keeps_the_colours(source):
    iio.imwrite("a.png", np.full((32, 64, 3), (40, 200, 30), np.uint8))
    succeeds("a.png", *STILL, "-o", "a.mp4")
    succeeds(source, *STILL, "-o", "out.y4m")
    np.testing.assert_allclose(rgb_of("out.y4m")[0, 9, 9], (40, 200, 30), atol=4)


@pytest.mark.parametrize("output", ["out.mov", "out.mp4", "out.ts", "out.mkv"])
def test_raw_video_gets_a_codec_that_the_format_gives_back(output):
    write_clip("a.y4m", noise("yuv420p"), "rawvideo")
    succeeds("a.y4m", *STILL, "-o", output)
    np.testing.assert_array_equal(*([frame.to_ndarray() for frame in frames_of(name)] for name in (output, "a.y4m")))


@pytest.mark.parametrize(("output", "codec"), [("out.mp4", "libx264"), ("out.ts", "libx265"), ("out.webm", "libx264")])
def test_hdr_mastering_data_is_kept_or_its_loss_is_told(output, codec):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1)"
    options = {
        "libx264": {"x264-params": f"mastering-display={display}:cll=1000,400"},
        "libx265": {"x265-params": f"log-level=none:master-display={display}:max-cll=1000,400"},
    }
    write_clip("a.ts", None, codec, options=options[codec])
    notes = succeeds("a.ts", *STILL, "-o", output).stderr
    if codec_of(output) == "vp9":
        assert "does not keep its HDR mastering data" in notes
    else:
        for kind in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL"):
            assert side_data(output)[kind] == side_data("a.ts")[kind]


@pytest.mark.parametrize("output", ["out.mp4", "out.mkv"])
def test_the_360_degree_tag_is_kept_while_it_is_true(output):
    write_clip("a.mp4")
    projection = box(b"proj", box(b"prhd", bytes(16)) + box(b"equi", bytes(20)))
    add_box("a.mp4", box(b"st3d", bytes([0, 0, 0, 0, 1])) + box(b"sv3d", box(b"svhd", bytes(4) + b"x\0") + projection))
    assert succeeds("a.mp4", "--size", "32x16", "-o", output).stderr == ""
    assert {"SPHERICAL", "STEREO3D"} <= side_data(output).keys()
    assert "360-degree tag" in succeeds("a.mp4", "-t", "view:fov=80", "--size", "32x16", "-o", output).stderr
    assert "SPHERICAL" not in side_data(output)


def test_a_rotation_tag_is_not_carried_with_a_colour_profile():
    write_clip("a.mov", prepare=lambda stream: stream.set_display_rotation(90))
    add_box("a.mov", box(b"colr", b"prof" + bytes(range(200))))
    succeeds("a.mov", *STILL, "-o", "out.mov")
    assert (side_data("out.mov")["ICC_PROFILE"], frames_of("out.mov")[0].rotation) == (bytes(range(200)), 0)


def test_a_phone_s_tags_are_kept_unless_they_are_stripped():
    tags = {"com.apple.quicktime.make": "Maker", "com.apple.quicktime.location.ISO6709": "+10.0000+020.0000/"}
    muxing = {"movflags": "use_metadata_tags"}
    write_clip("a.mov", prepare=lambda stream: stream.container.metadata.update(tags), muxing=muxing)
    succeeds("a.mov", *STILL, "-o", "kept.mp4")
    succeeds("a.mov", *STILL, "--strip", "-o", "bare.mp4")
    with av.open("kept.mp4") as kept:
        assert tags.items() <= kept.metadata.items()
    assert b"020.0000" not in Path("bare.mp4").read_bytes()


def test_the_fonts_of_subtitles_are_kept():
    write_clip("a.mkv", prepare=lambda stream: stream.container.add_attachment("font.ttf", "font/ttf", b"glyphs"))
    succeeds("a.mkv", *STILL, "-o", "out.mkv")
    with av.open("out.mkv") as clip:
        assert [(font.name, font.data) for font in clip.streams.attachments] == [("font.ttf", b"glyphs")]


@pytest.mark.parametrize("name", ["out.gif", "out.webp"])
def test_an_animation_has_the_times_of_an_uneven_clip(name):
    write_clip("a.mp4", [av.VideoFrame.from_ndarray(each) for each in ramps(4)], times=[0, 40, 1040, 1100])
    succeeds("a.mp4", *STILL, "-o", name)
    succeeds(name, *STILL, "-o", "back.mp4")
    assert [frame.time for frame in frames_of("back.mp4")] == [0, 0.04, 1.04, 1.1]


def test_a_circle_stays_round_when_wide_pixels_are_turned():
    y, x = np.indices(SIZE[::-1])
    disc = (2 * (x - 31.5)) ** 2 + (y - 15.5) ** 2 < 14**2
    write_clip("a.mp4", [yuv(16 + 200 * disc)], options=LOSSLESS_H264, sample_aspect_ratio=Fraction(2))
    succeeds("a.mp4", "-t", "rotate:90", "-o", "out.mp4")
    assert ((planes_of(frames_of("out.mp4")[0])[0] > 116) != disc).sum() < 0.05 * disc.sum()


def test_a_size_that_warp_chooses_keeps_the_pixel_format_that_players_need():
    write_clip("a.mp4")
    for words in (("-t", "rotate:12", "--size", "fit"), ("--size", "50x"), ("--size", "33%")):
        succeeds("a.mp4", *words, "-o", "out.mp4")
        assert frames_of("out.mp4")[0].format.name == "yuv420p"


def test_a_frame_of_an_hdr_clip_keeps_its_colour_tags_as_a_picture():
    write_clip("a.mp4", None, "libx264", "yuv420p10le", colorspace=9, color_primaries=9, color_trc=16)
    succeeds("a.mp4", *STILL, "--frames", "0-0", "-o", "out.png")
    assert b"cICP\x09\x10" in Path("out.png").read_bytes()


def test_a_clip_that_is_resampled_twice_is_saved_with_both_moves():
    write_clip("a.mkv", None, "ffv1", "yuv444p")
    warpcli.resample(warpcli.resample("a.mkv", "shift:10,0"), "shift:0,6").save("out.mkv")
    np.testing.assert_allclose(rgb_of("out.mkv")[:, 6:, 10:], rgb_of("a.mkv")[:, :-6, :-10].astype(int), atol=2)
