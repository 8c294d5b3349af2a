"""YAML, JSON, XML and .npz as nested dicts and lists, with the liberties that OpenCV's FileStorage takes."""

import json
import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from warpcli.errors import WarpError
from warpcli.io.text.decoding import read_text

MAX_DOCUMENT_BYTES = 2**21
_MOST_ARRAY_BYTES = 2**12
REPEATED = object()  # the value of a key that is given twice


def read_document(path: Path) -> tuple[str, Any]:
    """The name of its language, and its content."""
    text = read_text(path, MAX_DOCUMENT_BYTES, "a calibration")
    text = text.encode(errors="replace").decode()  # the parsers refuse stray bytes, even in a comment
    text = "\n".join(text.splitlines())
    if text.lstrip().startswith("<"):
        if "<!DOCTYPE" in text:
            raise WarpError(f"{path}: it has a DOCTYPE, which no calibration needs. Remove that line.")
        return "XML", _from_element(ElementTree.fromstring(text.lstrip()))
    if re.match(r'(\s*//.*\n)*\s*\{\s*["/]', text):
        return "JSON", json.loads(re.sub(r"(?m)^[ \t]*//.*", "", text), object_pairs_hook=_mapping)
    text = re.sub(r"(?m)^%YAML.*", "", text)  # OpenCV's `%YAML:1.0` is not YAML
    try:
        documents = list(yaml.load_all(text.expandtabs(4), _Loader))
    except yaml.constructor.ConstructorError as error:
        raise WarpError(f"{path}: {error.problem!s:.150}. Save plain numbers, as from an array's tolist().") from None
    return "YAML", next(filter(None, documents), None)  # `rostopic echo` prints one for each frame


def small_arrays(archive: zipfile.ZipFile, names: Iterable[str]) -> dict[str, Any]:
    """Of an .npz. The corners and poses that are often saved with a calibration may be large, or pickled."""
    content = {}
    for name in names:
        if archive.getinfo(f"{name}.npy").file_size > _MOST_ARRAY_BYTES:
            continue
        with archive.open(f"{name}.npy") as member, suppress(ValueError):
            array = np.lib.format.read_array(member, allow_pickle=False)
            if 0 < array.size <= _MOST_ARRAY_BYTES:
                content[name] = array.tolist()
    return content


def _mapping(pairs: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        result[key] = REPEATED if key in result else value
    return result


def _from_element(element: ElementTree.Element) -> Any:
    if len(element):
        return _mapping((child.tag, _from_element(child)) for child in element)
    words = (element.text or "").replace('"', " ").split()
    return words[0] if len(words) == 1 else words


class _Loader(yaml.SafeLoader):
    """Builds nothing but plain data."""

    def construct_pairs_once(self, node: Any) -> dict[str, Any]:
        return _mapping(self.construct_pairs(node))


for _tag in ("map", "opencv-matrix", "opencv-nd-matrix"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_pairs_once)
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_sequence)
