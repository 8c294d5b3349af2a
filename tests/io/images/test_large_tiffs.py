"""A large TIFF in LZW is decoded by another library, which must change neither its pixels nor what is refused."""

import logging
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile

import warpcli
from warpcli.io.images.tiff import lzw

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture(autouse=True)
def decodings(monkeypatch):
    """Any size counts as large. The list has an item for each file that libtiff has decoded."""
    done = []
    decode = imagecodecs.tiff_decode
    monkeypatch.setattr(lzw, "_LEAST_BYTES", 0)
    monkeypatch.setattr(imagecodecs, "tiff_decode", lambda *given, **named: done.append(decode(*given, **named)))
    return done


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16"])
@pytest.mark.parametrize("samples", [1, 2, 3, 4])
def test_every_layout_gives_the_pixels_that_were_saved(dtype, samples, rng, decodings):
    for _ in range(8):
        pixels = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (37, 45, samples), dtype)
        options = {
            "byteorder": rng.choice(["<", ">"]),
            "bigtiff": rng.random() < 0.3,
            "predictor": rng.random() < 0.5,
            "photometric": "rgb" if samples > 2 else "minisblack",
            "extrasamples": None if samples % 2 else [rng.choice(["unspecified", "assocalpha"])],
            **[{"rowsperstrip": 1}, {"rowsperstrip": 16}, {"tile": (16, 32)}][rng.integers(3)],
        }
        upside_down = rng.random() < 0.3
        orientation = (274, "H", 1, 4 if upside_down else 1)
        tifffile.imwrite("a.tif", pixels.squeeze(), compression="lzw", extratags=[orientation], **options)
        found = warpcli.open_image("a.tif").numpy()
        np.testing.assert_array_equal(found.reshape(pixels.shape), pixels[::-1] if upside_down else pixels)
    assert len(decodings) == 8


@pytest.fixture(params=["heard", "its logger disabled", "all logging disabled"])
def tifffile_log(request, monkeypatch):
    logger = logging.getLogger("tifffile")
    vars(logger).pop("isEnabledFor", None)  # which an earlier test's read may have left
    monkeypatch.setattr(logger, "disabled", request.param == "its logger disabled")
    logging.disable(logging.CRITICAL if request.param == "all logging disabled" else logging.NOTSET)
    yield
    logging.disable(logging.NOTSET)
    vars(logger).pop("isEnabledFor", None)


@pytest.mark.parametrize("compression", ["lzw", "zlib"])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 32}, {"tile": (32, 32)}])
def test_a_strip_or_a_tile_that_ends_early_is_refused(layout, compression, tifffile_log, rng, monkeypatch):
    monkeypatch.setattr(tifffile.TIFF, "MAXWORKERS", 2)  # so that zlib's are decoded on other threads
    tifffile.imwrite("a.tif", rng.integers(0, 256, (160, 48, 3), np.uint8), compression=compression, **layout)
    with tifffile.TiffFile("a.tif") as tiff:
        start = tiff.pages[0].dataoffsets[1]
    short = getattr(imagecodecs, f"{compression}_encode")(bytes(100))
    data = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(data[:start] + short + data[start + len(short) :])
    with pytest.raises(warpcli.WarpError, match=r"a\.tif"):
        warpcli.open_image("a.tif").numpy()
