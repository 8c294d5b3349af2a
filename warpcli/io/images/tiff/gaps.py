"""The missing pixels that a TIFF of floats does not store, and that tifffile leaves as zeros."""

from math import nan
from typing import Any

import numpy as np
from tifffile import COMPRESSION

from warpcli.io.images.tiff import tags


def mark_gaps(tiff: Any, source: Any, page: np.ndarray) -> None:
    """Mark in a decoded `page` the strips or tiles that a sparse file leaves out, and the pixels that LERC masks."""
    key = source.keyframe
    marker = tags.nodata(key)
    is_masked = key.compression == COMPRESSION.LERC
    if not is_masked and (marker is None or all(source.databytecounts)):
        return
    planes = page.reshape(key.shaped)
    for data, number in tiff.filehandle.read_segments(source.dataoffsets, source.databytecounts):
        _, (plane, _, top, left, _), (_, height, width, _) = key.decode(None, number)
        segment = planes[plane, 0, top : top + height, left : left + width]
        if not data and marker is not None:
            segment[...] = marker
        elif data and is_masked:
            from imagecodecs import lerc_decode

            values, is_there = lerc_decode(data, masks=True)
            if is_there is None:
                continue
            within = np.s_[: len(segment), : segment.shape[1]]
            if is_there.ndim == 3:  # with a mask each, the bands are stored apart, whatever the TIFF says
                segment[...] = np.moveaxis(values, 0, -1)[within]
            np.copyto(segment, nan, where=~np.moveaxis(is_there.reshape(-1, height, width), 0, -1)[within])
