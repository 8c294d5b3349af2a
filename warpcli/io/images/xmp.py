"""A picture's XMP. It is carried whole, but for previews and for what a warp makes untrue."""

import re
from collections.abc import Callable, Iterator
from typing import Any
from xml.dom import minidom
from xml.parsers.expat import ExpatError

PANORAMA = "http://ns.google.com/photos/1.0/panorama/"
_SYNTAX = ("adobe:ns:meta/", "http://www.w3.org/")
# Each matches a property's namespace and name, joined.
_NOT_CARRIED = (
    r".*/xap/1\.0/(Thumbnails$|g/img/)",
    r".*/xmp/note/HasExtendedXMP$",
    r"http://ns\.google\.com/photos/(?!1\.0/panorama/)",  # the uncropped photo, depth maps, motion photos
    r".*(hdr-gain-map|HDRGainMap)",  # which lay after the picture
    r".*/tiff/1\.0/(Orientation|ImageWidth|ImageLength|[XY]Resolution|ResolutionUnit)$",
    r".*/exif/1\.0/(Pixel[XY]Dimension|FocalPlane[XY]Resolution|MakerNote)$",
    r".*(/regions/Regions|RegionInfo|ImageRegion)$",  # where the faces were
    r".*/camera-raw-settings/1\.0/(HasCrop|Crop[A-Z])",
)
# A panorama's counts of pixels, each with the axis that it counts along.
_PANORAMA_COUNTS = {"FullPanoWidthPixels": 0, "CroppedAreaImageWidthPixels": 0, "CroppedAreaLeftPixels": 0}
_PANORAMA_COUNTS |= {"FullPanoHeightPixels": 1, "CroppedAreaImageHeightPixels": 1, "CroppedAreaTopPixels": 1}


def updated(packet: bytes, size: tuple[int, ...]) -> bytes:
    """Return the packet as it holds for a result of this size. One that cannot be read gives nothing."""
    unwanted = re.compile("|".join(_NOT_CARRIED))
    document = _filtered(packet, lambda name: not unwanted.match(name))
    if document:
        _resize_panorama(document, size)
    return _packet(document)


def only_panorama(packet: bytes) -> bytes:
    if PANORAMA.encode() not in packet:
        return b""
    return _packet(_filtered(packet, lambda name: name.startswith((PANORAMA, *_SYNTAX))))


def without_panorama(packet: bytes) -> bytes:
    if PANORAMA.encode() not in packet:
        return packet
    return _packet(_filtered(packet, lambda name: not name.startswith(PANORAMA)))


def _filtered(packet: bytes, is_kept: Callable[[str], bool]) -> minidom.Document | None:
    """Return the packet's document, if it can be read, with only the properties whose full names are kept."""
    try:
        document = minidom.parseString(packet.strip(b"\0 \t\r\n"))
        nodes = list(_nodes(document))
    except (ExpatError, LookupError, ValueError, RecursionError):
        return None
    for node in nodes:
        if is_kept(f"{node.namespaceURI}{node.localName}"):
            continue
        if node.nodeType == node.ATTRIBUTE_NODE:
            node.ownerElement.removeAttributeNode(node)
        else:
            node.parentNode.removeChild(node)
    return document


def _nodes(document: minidom.Document) -> Iterator[Any]:
    """Yield each element and attribute, since a property may be written as either."""
    for element in document.getElementsByTagName("*"):
        yield element
        yield from element.attributes.values()


def _packet(document: minidom.Document | None) -> bytes:
    return "".join(node.toxml() for node in document.childNodes).encode() if document else b""


def _resize_panorama(document: minidom.Document, size: tuple[int, ...]) -> None:
    texts = {
        node.localName: node if node.nodeType == node.ATTRIBUTE_NODE else node.firstChild
        for node in _nodes(document)
        if node.namespaceURI == PANORAMA and node.localName in _PANORAMA_COUNTS
    }
    try:
        counts = {name: float(text.nodeValue) for name, text in texts.items()}
        growth = size[0] / counts["CroppedAreaImageWidthPixels"], size[1] / counts["CroppedAreaImageHeightPixels"]
        resized = {name: round(count * growth[_PANORAMA_COUNTS[name]]) for name, count in counts.items()}
    except (AttributeError, KeyError, TypeError, ValueError, ArithmeticError):  # it states no usable size
        return
    for name, count in resized.items():
        texts[name].nodeValue = str(count)
