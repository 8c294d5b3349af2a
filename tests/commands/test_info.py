import json

import nibabel
import numpy as np
import pytest
from PIL import Image

from support.cli import refused, succeeds
from support.transforms import oblique, pixel_indices, save_nifti

pytestmark = pytest.mark.usefixtures("here")


def info(*words):
    """The JSON, which must be strict, of a file whose text form prints too."""
    assert succeeds("info", *words).stdout.count("\n") > 2
    return json.loads(succeeds("info", *words, "--json").stdout, parse_constant=pytest.fail)


def test_a_volume_is_described_as_nibabel_does(rng):
    for _ in range(10):
        values, affine = rng.normal(size=(5, 6, 7, 4)).astype(np.float32), oblique(rng, (5, 6, 7))
        facts = info(save_nifti("v.nii", values, affine))
        assert (facts["kind"], facts["size"], facts["frames"], facts["space"]) == ("image", [5, 6, 7], 4, "mm")
        assert facts["range"] == [values[..., 0].min(), values[..., 0].max()]
        np.testing.assert_allclose(facts["spacing"], nibabel.affines.voxel_sizes(affine))
        if facts["obliquity"] < 40:  # nearer 45 degrees, two answers are as good
            assert facts["orientation"] == "".join(nibabel.aff2axcodes(affine))
            assert facts["obliquity"] == pytest.approx(np.degrees(nibabel.affines.obliquity(affine).max()), abs=0.1)


def test_a_fields_range_and_shares():
    flow = np.zeros((40, 100, 2), np.float32)
    flow[..., 0] = -2 * np.clip(np.arange(100) - 49.5, 0, 20)  # runs backwards over 20 columns
    flow[:10] = np.nan
    np.save("flow.npy", flow)
    facts = info("flow.npy")
    assert (facts["kind"], facts["convention"], facts["declared"], facts["units"]) == ("field", "flow", None, "pixels")
    assert (facts["range"], facts["unknown_share"], facts["folded_share"]) == ([-40, 0], 0.25, 0.2)
    assert facts["displacement"] == pytest.approx({"min": 0, "mean": np.nanmean(-flow[..., 0]), "max": 40})


def test_a_field_with_no_known_vector():
    np.save("flow.npy", np.full((8, 9, 2), np.nan))
    facts = info("flow.npy")
    assert (facts["range"], facts["displacement"], facts["unknown_share"]) == (None, None, 1)


def test_positions_are_measured_as_displacements():
    np.save("grid.npy", (2 * np.add(pixel_indices(20, 10), [3, 4]) + 1) / [20, 10] - 1)
    assert info("grid.npy,grid")["displacement"]["mean"] == pytest.approx(5)
    assert "--input" in succeeds("info", "grid.npy", "--convention", "grid").stderr


def test_a_nifti_field_is_measured_only_if_its_convention_is_known(rng):
    vectors, affine = np.broadcast_to([3.0, 0, 4], (5, 6, 7, 3)), oblique(rng, (5, 6, 7))
    itk = info(save_nifti("itk.nii", vectors[:, :, :, None], affine, intent_code=1007))
    assert (itk["declared"], itk["units"], itk["displacement"]["max"]) == ("itk", "mm", pytest.approx(5))
    assert "1007" in itk["evidence"]
    bare = info(save_nifti("bare.nii", vectors, affine))
    assert (bare["convention"], bare["displacement"], bare["range"]) == (None, None, [0, 4])
    assert "fsl" in bare["fits"] and "FILE,NAME" in bare["unmeasured"]
    assert info("bare.nii,fsl")["displacement"]["max"] == pytest.approx(5, abs=1e-4)


def test_a_matrix():
    np.savetxt("m.txt", [[2, 0, 5], [0, -3, 1]])
    facts = info("m.txt")
    assert (facts["kind"], facts["determinant"]) == ("matrix", pytest.approx(-6))
    assert facts["matrix"] == [[2, 0, 5], [0, -3, 1], [0, 0, 1]]


def test_a_file_that_could_be_either_is_an_image_until_it_is_given_a_convention():
    Image.fromarray(np.full((6, 8), 512, np.uint16)).save("grey.png")
    np.save("rgb.npy", np.zeros((6, 8, 3), np.float32))
    assert [info(name)["kind"] for name in ("grey.png", "rgb.npy")] == ["image"] * 2
    assert "disparity" in info("grey.png")["fits"]
    assert info("grey.png,disparity")["displacement"]["max"] == 2


def test_ordinary_volumes_are_not_taken_for_fields():
    np.save("stack.npy", np.zeros((6, 8, 9), np.float32))
    assert info("stack.npy")["fits"] == []
    nibabel.Nifti1Image(np.ones((5, 6, 7, 3), np.int16), np.eye(4)).to_filename("series.nii")
    assert (info("series.nii")["kind"], info("series.nii")["frames"]) == ("image", 3)


def test_bad_files_are_refused(tmp_path):
    (tmp_path / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    (tmp_path / "cut.flo").write_bytes(b"PIEH\x05\0\0\0\x05\0\0\0")
    np.savetxt("m.txt", np.eye(4))
    for name in ("cut.png", "cut.flo", "gone.nii"):
        assert name in refused("info", name)
    assert "cannot be read as kitti" in refused("info", "m.txt,kitti")
    assert "Unknown convention" in refused("info", "m.txt", "--convention", "nope")


@pytest.mark.parametrize(
    ("file", "known"), [("rubberwhale/flow10.flo", 222970), ("kitti/flow_noc_000010_10.png", 109063)]
)
def test_real_fields_have_their_published_share_of_known_vectors(golden, file, known):
    facts = succeeds("info", golden / "images" / file, "--json").json
    assert round((1 - facts["unknown_share"]) * np.prod(facts["size"])) == known
