"""What tests/real does not show of NiftyReg's files."""

import nibabel
import numpy as np
import pytest

from support.cli import refused
from support.registrations import carried, copy_real

pytestmark = pytest.mark.usefixtures("here")

POINTS = np.array([[-4.0, 7, 3], [2, 0, -5], [-9, 11, 8]])


def test_far_past_the_control_points_their_displacement_goes_on():
    affine = np.diag([5.0, 5, 5, 1])
    positions = 5 * np.moveaxis(np.indices((4, 4, 4), np.float32), 0, -1) + np.float32([1, 2, 3])
    image = nibabel.Nifti1Image(positions[:, :, :, None], affine)
    image.header.set_intent("vector", name="NREG_TRANS")
    image.header["intent_p1"] = 2
    image.to_filename("cpp.nii")
    np.testing.assert_allclose(carried(9 * POINTS, "-t", "cpp.nii"), 9 * POINTS + [-1, -2, 3], atol=1e-4)


def test_the_inverse_of_a_velocity_grid_is_the_backward_one_that_niftyreg_wrote():
    copy_real("niftyreg")
    backward = carried(POINTS, "-t", "halves_backward.nii.gz")
    assert np.abs(backward - POINTS).max() > 1
    np.testing.assert_allclose(carried(POINTS, "-t", "halves.nii.gz,inverse"), backward, atol=0.1)


def test_a_velocity_grid_needs_no_reference():
    copy_real("niftyreg")
    on_reference = carried(POINTS, "-t", "halves.nii.gz", "-r", "fixed.nii.gz")
    np.testing.assert_allclose(carried(POINTS, "-t", "halves.nii.gz"), on_reference, atol=0.05)


def test_a_damaged_header_is_refused():
    copy_real("niftyreg")
    image = nibabel.load("halves.nii.gz")
    image.header["intent_p2"] = 1e9
    image.to_filename("many.nii")
    assert "squarings" in refused("moving.nii.gz", "-t", "many.nii", "-o", "out.nii")
    image.header.extensions[0] = nibabel.nifti1.Nifti1Extension(0, b"no matrix")
    image.to_filename("odd.nii")
    assert "not the matrix" in refused("moving.nii.gz", "-t", "odd.nii", "-o", "out.nii")
