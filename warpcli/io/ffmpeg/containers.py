"""Opening video files as local files and nothing else."""

from fractions import Fraction
from io import BytesIO
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer, OutputContainer

from warpcli.errors import WarpError

# FFmpeg would also open playlists, which name other files and URLs. None of these formats does.
_DEMUXERS = "mov,matroska,avi,mpegts,mxf,yuv4mpegpipe"
UNTIMED = ("avi", "mxf", "yuv4mpegpipe")  # in these, every track starts at 0 and runs on evenly
REFUSALS = (av.FFmpegError, ValueError)  # what PyAV raises for a track that a format or an encoder does not take
_ONLY_FILES = {"protocol_whitelist": "file"}
# A recording may start long before the first keyframe, which tells its size. These are bytes and microseconds.
_LONG_STUDY = {"probesize": "100M", "analyzeduration": "30M"}
# A tag need not be UTF-8. PyAV 19 takes any unasked, but Python 3.11 has only PyAV 18.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


def open_input(path: Path, *, decodes: bool = False) -> InputContainer:
    """Open a clip. Only if it `decodes` the video does FFmpeg study the first frames, which takes a while."""
    container = _opened(path, decodes, {})
    has_size = any(each.codec_context and each.codec_context.width for each in container.streams.video)
    if is_transport_stream(container) and not has_size:
        container.close()
        return _opened(path, decodes, _LONG_STUDY)
    return container


def _opened(path: Path, decodes: bool, limits: dict[str, str]) -> InputContainer:
    options = _ONLY_FILES | {"format_whitelist": _DEMUXERS} | limits
    study = {} if decodes else {"skip_frame": "all"}
    try:
        return av.open(f"file:{path}", "r", options=study, container_options=options, **_ANY_TAGS)
    except av.ArgumentError:
        raise WarpError(
            f"{path}: this is not a video in MP4, QuickTime, Matroska, WebM, AVI, MPEG-TS, MXF or Y4M. Playlists are "
            "never followed. Convert it with: ffmpeg -i FILE -c copy clip.mkv"
        ) from None


def open_output(target: Path | BytesIO, muxer: str) -> OutputContainer:
    options = _ONLY_FILES | {"strict": "unofficial"}  # for deep Y4M, and for the 360-degree tag in MP4
    return av.open(f"file:{target}" if isinstance(target, Path) else target, "w", muxer, container_options=options)


def open_trial(written: BytesIO, muxer: str) -> InputContainer:
    """Open a file that was written in memory, to see what its format made of it."""
    written.seek(0)
    return av.open(written, "r", muxer, **_ANY_TAGS)


def exact(ratio: Any) -> Fraction:
    """Return a rate or a tick as a Fraction. PyAV's own type rounds its products to 32 bits."""
    return Fraction(ratio)


def is_transport_stream(container: av.container.Container) -> bool:
    return container.format.name == "mpegts"
