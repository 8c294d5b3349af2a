"""FFmpeg's filters, which set and read what PyAV has no attribute for."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

import av
from av.filter import Graph


class Filters:
    """A chain of filters, each written as FFmpeg writes it, for frames like the first that it is given."""

    def __init__(self, *filters: str) -> None:
        self._filters = filters
        self._graph = Graph()
        self._graph.threads = 1

    def __call__(self, frame: Any) -> Iterator[Any]:
        """Yield the frames that are ready once this one is added. None ends the input."""
        if not self._graph.configured:
            if frame is None:
                return
            self._link(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            self._graph.push(frame)
            while True:
                yield self._graph.pull()

    def _link(self, frame: Any) -> None:
        graph = self._graph
        tick = frame.time_base or Fraction(1)
        if isinstance(frame, av.VideoFrame):
            source = graph.add_buffer(None, frame.width, frame.height, frame.format, time_base=tick)
            sink = graph.add("buffersink")
        else:
            source = graph.add_abuffer(None, frame.sample_rate, frame.format, frame.layout, time_base=tick)
            sink = graph.add("abuffersink")
        graph.link_nodes(source, *(graph.add(*text.split("=", 1)) for text in self._filters), sink).configure()
