"""Reading a transform file once for all the jobs that use it, in memory that grows with threads and not with jobs."""

import threading
from pathlib import Path
from weakref import WeakValueDictionary

from warpcli.engine.inputs import Transforms
from warpcli.io.images.image import Image
from warpcli.io.transforms import TransformFile, TransformSpec, open_transform
from warpcli.options.settings import Settings
from warpcli.threads import parallel_map


class _File:
    """Read by the first thread that asks, while any others wait."""

    def __init__(self, spec: TransformSpec, header_form: str) -> None:
        self._spec, self._header_form, self._lock = spec, header_form, threading.Lock()
        self._content: TransformFile | None = None

    def read(self) -> TransformFile:
        with self._lock:
            self._content = self._content or open_transform(self._spec, header_form=self._header_form)
            return self._content


class _Reference(dict[int | None, Image]):
    """What `Transforms` has opened of a reference. A plain dict cannot be held weakly."""


class SharedTransforms:
    """A file stays in memory for as long as the latest job of some thread uses it. A batch has one header form."""

    def __init__(self) -> None:
        self._files: WeakValueDictionary[TransformSpec, _File] = WeakValueDictionary()
        self._references: WeakValueDictionary[Path | None, _Reference] = WeakValueDictionary()
        self._latest, self._lock = threading.local(), threading.Lock()

    def reserve(self, specs: tuple[TransformSpec, ...], settings: Settings) -> list[_File]:
        """Reads nothing, but whatever is read of these files stays in memory for as long as the result is kept."""
        with self._lock:
            return [self._files.setdefault(spec, _File(spec, settings.header_form)) for spec in specs]

    def open(self, specs: tuple[TransformSpec, ...], reference: Path | None, settings: Settings) -> Transforms:
        files = self.reserve(specs, settings)
        with self._lock:
            opened = self._references.setdefault(reference, _Reference())
        self._latest.held = files, opened
        return Transforms(specs, tuple(parallel_map(_File.read, files)), reference, settings, opened)
