"""Real tools' files against those tools' results."""

import json

import nibabel
import numpy as np
import pytest
from PIL import Image

from support.reference_chain import grid_points, map_points, positions, sample
from support.transforms import bound, sampled_at
from warpcli.io.images import open_image

UNDECIDABLE = {"flirt": ",fsl", "voxel-displacement": ",voxel"}
LPS = np.array([-1, -1, 1])


def cases(golden, kind):
    found = [case for case in json.loads((golden / "volumes/cases.json").read_text()) if case["kind"] == kind]
    assert found
    for case in found:
        texts = [
            f"{golden / 'volumes' / step['file']}{UNDECIDABLE.get(step['convention'], '')}{',1' * step['invert']}"
            for step in case["transforms"]
        ]
        files = {key: golden / "volumes" / case[key] for key in ("input", "reference", "expected") if case.get(key)}
        yield case | files, texts


def test_every_image_case_is_within_its_tolerance(golden):
    for case, texts in cases(golden, "image"):
        source = open_image(case["input"])
        result = bound(texts, source, open_image(case["reference"]))
        where = positions(result.chain, result.grid, source.grid)
        frames = [sample(np.asarray(frame[...]), where, case["interpolation"]) for frame in source.frames()]
        expected = nibabel.load(case["expected"]).get_fdata().T
        assert np.abs(np.reshape(frames, expected.shape) - expected).max() <= case["atol"], case["name"]


def test_chains_bind_without_an_input_for_points_and_composition(golden):
    for case, texts in cases(golden, "points"):
        given, expected = (
            np.loadtxt(path, delimiter=",", skiprows=1, usecols=(0, 1, 2))
            for path in (case["expected"].with_name("points.csv"), case["expected"])
        )
        np.testing.assert_allclose(map_points(bound(texts).chain, given * LPS) * LPS, expected, atol=case["atol"])
    for case, texts in cases(golden, "compose"):
        result = bound(texts, None, open_image(case["reference"]))
        points = grid_points(result.grid)
        expected = nibabel.load(case["expected"]).get_fdata().T.reshape(3, -1).T
        np.testing.assert_allclose((map_points(result.chain, points) - points) * LPS, expected, atol=case["atol"])


@pytest.mark.parametrize(
    ("folder", "first", "second", "field", "scored", "error", "mistakes"),
    [
        ("rubberwhale", "frame10.png", "frame11.png", "flow10.flo", 222417, 1.4018, (8.4934, 7.4997, 3.4877)),
        ("kitti", "000010_10.png", "000010_11.png", "flow_noc_000010_10.png", 108610, 8.8180, ()),
        ("teddy", "im0.png", "im1.png", "disp0GT.pfm", 146692, 4.3331, ()),
    ],
)
def test_real_pairs_give_their_photometric_errors(golden, folder, first, second, field, scored, error, mistakes):
    folder = golden / "images" / folder
    source = open_image(folder / second)
    target, values = (np.asarray(Image.open(folder / name).convert("RGB"), float) for name in (first, second))
    where = sampled_at(str(folder / field), source)
    keep = ((where >= 0) & (where <= np.subtract(source.grid.size, 1))).all(axis=-1)
    if folder.name == "teddy":
        keep &= np.asarray(Image.open(folder / "mask0nocc.png")) == 255
    assert keep.sum() == scored
    for modifier, expected in zip(("", ",negate", ",swap", ",offset=0.5"), (error, *mistakes), strict=False):
        where = sampled_at(f"{folder / field}{modifier}", source)
        found = np.abs(sample(values, where, padding="border") - target)[keep].mean()
        assert found == pytest.approx(expected, abs=1e-4), modifier
