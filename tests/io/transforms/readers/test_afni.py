"""AFNI's matrices and warps. Obliquity is tested with the real program's files."""

from pathlib import Path

import nibabel
import nitransforms
import numpy as np
import pytest

from support.cli import refused, succeeds
from support.registrations import carried
from support.transforms import save_nifti

pytestmark = pytest.mark.usefixtures("here")

LPS = np.array([-1, -1, 1])
ROW = "1 0 0 2  0 1 0 -3  0 0 1 4\n"


def test_a_matrix_matches_nitransforms(rng):
    matrix = np.eye(4)
    matrix[:3] += rng.normal(0, 0.2, (3, 4))
    peer = nitransforms.linear.Affine(matrix)
    peer.to_filename("t.aff12.1D", fmt="afni")
    points = rng.uniform(-20, 20, (9, 3))
    np.testing.assert_allclose(carried(points * LPS, "-t", "t.aff12.1D") * LPS, peer.map(points), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.1D", ROW),
        ("T.AFF12.1D", ROW.replace("  ", "\r\n")),
        ("t.txt", f"# 3dAllineate matrices (DICOM-to-DICOM, row-by-row):\n{ROW}"),
        ("t.txt,afni", ROW),
        ("t.txt,afni", ROW.replace("  ", "\n")),
    ],
)
def test_a_matrix_is_known_by_its_name_its_comment_or_the_users_word(name, text):
    Path(name.partition(",")[0]).write_text(text)
    np.testing.assert_allclose(carried([[1, 1, 1]], "-t", name), [[3, -2, 5]])


def test_a_long_series_has_a_row_for_each_frame():
    frames = 700  # more text than any other matrix file may hold
    ramp = np.broadcast_to(np.arange(4.0)[:, None], (1, 1, 4, frames))
    save_nifti("series.nii", ramp, np.eye(4))
    shifts = np.linspace(0, 1, frames)
    np.savetxt("t.aff12.1D", [[1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, shift] for shift in shifts])
    succeeds("series.nii", "-t", "t.aff12.1D", "-o", "out.nii")
    np.testing.assert_allclose(nibabel.load("out.nii").get_fdata()[0, 0, 1], 1 + shifts, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.param.1D", ROW, "-1Dmatrix_save"),
        ("t.txt", f"# 3dAllineate parameters:\n{ROW}", "-1Dmatrix_save"),
        ("dfile.1D", "0 0 0 1 2 3\n", "motion parameters"),
        ("t.aff12.1D", ROW + "1 0 0 2\n", "cut short"),
        ("t.aff12.1D", ROW * 2, "2 matrices"),
        ("t.txt", ROW, "add ,afni"),
        ("t_WARP+tlrc.HEAD", "\ntype = string-attribute\nname = TYPESTRING\n", "3dAFNItoNIFTI"),
    ],
)
def test_other_files_of_afnis_are_named(name, text, message):
    save_nifti("in.nii", np.ones((3, 3, 3)), np.eye(4))
    Path(name).write_text(text)
    assert message in refused("in.nii", "-t", name, "-o", "out.nii")


@pytest.mark.parametrize("labelled", [True, False])
def test_a_warp_is_in_lps_and_goes_on_past_its_grid(labelled):
    image = nibabel.Nifti1Image(np.tile(np.float32([2, -3, 4]), (4, 4, 4, 1, 1)), np.eye(4))
    if labelled:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(6, b"a comment"))
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(4, b'"x_delta~y_delta~z_delta"'))
    image.to_filename("w.nii.gz")
    points = np.array([[-1, -1, 1], [-1, -1, 30]])
    np.testing.assert_allclose(
        carried(points, "-t", "w.nii.gz" if labelled else "w.nii.gz,afni"), np.add(points, [2, -3, 4])
    )


def test_a_warp_that_stretches_each_axis_keeps_doing_so_past_its_grid():
    stretch = np.array([0.1, -0.05, 0.2])
    affine = nibabel.affines.from_matvec(np.diag([-2, -1, 3]), [4, 5, -6])
    lps = nibabel.affines.apply_affine(affine, np.moveaxis(np.indices((9, 12, 16)), 0, -1)) * [-1, -1, 1]
    save_nifti("w.nii", (lps * stretch)[:, :, :, None], affine)
    points = np.array([[0, 0, 0], [-20, 3, 9], [30, -15, 70], [2, 20, -30]])
    there = carried(points, "-t", "w.nii,afni")
    np.testing.assert_allclose(there, points * (1 + stretch), atol=1e-4)
    np.testing.assert_allclose(carried(there, "-t", "w.nii,afni,inverse"), points, atol=1e-3)
