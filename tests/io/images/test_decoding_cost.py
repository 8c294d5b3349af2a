"""What a picture says that decoding will take, against the growth of a real process."""

import json
import os
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest

MEASURE = """
import json, re, sys
from pathlib import Path
from warpcli.io.images import open_image

def status(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

costs = {}
for path in sorted(Path(sys.argv[1]).glob("large*")):
    list(open_image(path.with_name(path.name.replace("large", "small"))).frames())
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    image = open_image(path)
    opening = status("VmHWM") - before
    for frame in image.frames():
        pass
    costs[path.name] = opening, status("VmHWM") - before, image.loading_bytes
    del frame
print(json.dumps(costs))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_the_stated_cost_bounds_the_real_one(tmp_path):
    exif = PIL.Image.Exif()
    exif[274] = 6
    for name, side in (("small", 16), ("large", 1500)):
        ramp = np.add.outer(np.arange(side), np.arange(side)).astype(np.uint8)
        picture = PIL.Image.fromarray(np.dstack([ramp, ramp // 2, ramp // 3]))
        picture.save(tmp_path / f"{name}.jpg", progressive=True, subsampling=0, exif=exif)
        picture.save(tmp_path / f"{name}.webp", method=0)
        picture.save(tmp_path / f"{name}.png", compress_level=1, exif=exif)
        picture.save(tmp_path / f"{name}.tif", compression="tiff_deflate", strip_size=2**30)
        picture.save(tmp_path / f"{name}.tga")
        grey = PIL.Image.fromarray(ramp)
        grey.save(tmp_path / f"{name}.gif", save_all=True, append_images=[PIL.Image.fromarray(~ramp)], optimize=False)
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"}  # so that freed memory leaves the process
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, tmp_path], env=environment)
    for name, (opening, peak, stated) in json.loads(printed).items():
        assert opening < 2**20, name
        assert stated / 5 < peak <= stated, name
