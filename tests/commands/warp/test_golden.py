"""The command on real files, against the results of the tools that wrote them."""

import json

import imagecodecs
import nibabel
import numpy as np
import pytest
from PIL import Image
from skimage.data import stereo_motorcycle

from support.cli import succeeds

UNDECIDABLE = {"flirt": ",fsl", "voxel-displacement": ",voxel"}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_image_case_is_within_its_tolerance(golden):
    folder = golden / "volumes"
    cases = [case for case in json.loads((folder / "cases.json").read_text()) if case["kind"] == "image"]
    assert len(cases) >= 24
    for case in cases:
        words = [folder / case["input"], "-r", folder / case["reference"], "--mode", case["interpolation"]]
        for step in case["transforms"]:
            text = f"{folder / step['file']}{UNDECIDABLE.get(step['convention'], '')}"
            words += ["-t", f"[{text},1]" if step["invert"] else text]
        notes = succeeds(*words, "-o", "out.nii.gz").stderr.splitlines()
        assert all("is shrunk 2." in note or "are read so" in note for note in notes), case["name"]  # both are true
        found, expected = nibabel.load("out.nii.gz"), nibabel.load(folder / case["expected"])
        assert found.shape == expected.shape, case["name"]
        assert np.abs(found.get_fdata() - expected.get_fdata()).max() <= case["atol"], case["name"]
        np.testing.assert_allclose(found.affine, expected.affine, atol=1e-4, err_msg=case["name"])


def warped_and_mask(source, field, *flags):
    run = succeeds(source, "-t", field, "--padding", "border", "-o", "out.npy", "--mask", "mask.png", "--json", *flags)
    return np.load("out.npy").astype(float), np.asarray(Image.open("mask.png")) == 255, run


@pytest.mark.parametrize(
    ("folder", "first", "second", "field", "unknown", "scored", "errors"),
    [
        ("rubberwhale", "frame10.png", "frame11.png", "flow10.flo", 3622, 222417, (1.4018, 1.3766, 1.2415)),
        ("kitti", "000010_10.png", "000010_11.png", "flow_noc_000010_10.png", 356687, 108610, (8.8180, 8.8091, 9.1339)),
        ("teddy", "im0.png", "im1.png", "disp0GT.pfm", 3938, 146692, (4.3331, 4.3300, 4.3566)),
    ],
)
def test_real_pairs_give_their_photometric_errors(golden, folder, first, second, field, unknown, scored, errors):
    folder = golden / "images" / folder
    target = np.asarray(Image.open(folder / first).convert("RGB"))
    variants = ("--dtype", "float32"), (), ("--dtype", "float32", "--mode", "cubic")
    for flags, error in zip(variants, errors, strict=True):
        warped, keep, run = warped_and_mask(folder / second, folder / field, *flags)
        if folder.name == "teddy":
            keep &= np.asarray(Image.open(folder / "mask0nocc.png")) == 255
        assert (run.json["unknown"], keep.sum()) == (unknown, scored)
        assert np.abs(warped - target)[keep].mean() == pytest.approx(error, abs=1e-4)


def test_a_disparity_map_turns_the_right_view_into_the_left():
    left, right, disparity = stereo_motorcycle()
    Image.fromarray(right).save("right.png", compress_level=1)
    np.save("disparity.npy", disparity)
    warped, keep, run = warped_and_mask("right.png", "disparity.npy,disparity", "--dtype", "float32")
    assert (keep.sum(), run.json["unknown"]) == (332144, np.isinf(disparity).sum())
    assert np.abs(right.astype(float) - left)[keep].mean() == pytest.approx(39.4957, abs=1e-4)
    assert np.abs(warped - left)[keep].mean() == pytest.approx(7.6708, abs=1e-4)


@pytest.mark.parametrize("mode", ["linear", "cubic", "nearest"])
def test_pngsuite_survives_zero_flow(golden, tmp_path, mode):
    expected = np.load(golden / "images/pngsuite/expected.npz")
    assert len(expected) == 161
    for name, pixels in expected.items():
        np.save("zero.npy", np.zeros((*pixels.shape[:2], 2), np.float32))
        succeeds(golden / f"images/pngsuite/{name}.png", "-t", "zero.npy", "--mode", mode, "-o", "out.png")
        found = imagecodecs.png_decode((tmp_path / "out.png").read_bytes())
        np.testing.assert_array_equal(found.reshape(pixels.shape), pixels, err_msg=name, strict=True)
