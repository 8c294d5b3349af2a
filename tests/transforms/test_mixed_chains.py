"""Chains in which steps that count pixels meet registrations, and chains that know too little of their ends."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from support.cli import refused, succeeds
from support.transforms import oblique, pixel_indices, save_nifti, smooth
from warpcli import Transform, bind, resample

pytestmark = pytest.mark.usefixtures("here")
ENDS = "-i", "moving.nii", "-r", "fixed.nii"


@pytest.fixture(autouse=True)
def scans(here, rng):
    save_nifti("moving.nii", smooth(rng, (30, 34, 28, 1), 100)[..., 0], oblique(rng, (30, 34, 28)))
    save_nifti("fixed.nii", np.zeros((40, 44, 42)), oblique(rng, (40, 44, 42)))
    sitk.WriteTransform(sitk.Euler3DTransform((0, 0, 0), 0.1, 0.2, 0, (1, 2, 3)), "a.tfm")


@pytest.mark.parametrize("registration", [("-t", "a.tfm", "-r", "fixed.nii"), ("-t", "field.nii")])
def test_a_step_before_a_registration_counts_the_voxels_of_its_result(registration):
    succeeds("field", "compose", "-t", "a.tfm", *ENDS, "--to", "itk", "-o", "field.nii")
    succeeds("moving.nii", *registration, "-o", "plain.nii")
    succeeds("moving.nii", "-t", "matrix:1,0,0,2,0,1,0,0,0,0,1,0", *registration, "-o", "moved.nii")
    plain, moved = nibabel.load("plain.nii"), nibabel.load("moved.nii")
    np.testing.assert_allclose(moved.affine, plain.affine, atol=1e-5)
    np.testing.assert_allclose(moved.get_fdata()[:-2], plain.get_fdata()[2:], atol=1e-3)


@pytest.mark.parametrize("shape", [(30, 34, 28), (40, 44, 42)])
def test_displacements_of_zero_before_a_registration_change_nothing(shape):
    still = Transform(np.zeros((*shape, 3)), "voxel")
    found, expected = (resample("moving.nii", chain, "fixed.nii") for chain in ([still, "a.tfm"], "a.tfm"))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_grid_before_a_registration_of_pictures_spans_the_picture(rng):
    image = rng.random((60, 80))
    grid = Transform((2 * pixel_indices(40, 30) + 1) / [40, 30] - 1, "grid")
    sitk.WriteTransform(sitk.AffineTransform(2), "still.tfm")
    np.testing.assert_allclose(resample(image, [grid, "still.tfm"]), resample(image, grid), atol=1e-9)


def test_the_grid_of_a_later_step_is_not_the_reference():
    succeeds("field", "convert", "a.tfm", *ENDS, "-o", "a.lta")
    assert "both images" in refused("field", "compose", "-t", "a.tfm", "-t", "a.lta", "--to", "fsl", "-o", "a.mat")


@pytest.mark.parametrize("count", [5, 100_000])
def test_points_beyond_an_fsl_field_are_unknown_and_do_not_jump(rng, count):
    succeeds("field", "compose", "-t", "a.tfm", *ENDS, "--to", "fsl", "-o", "field.nii")
    matrix, field = (bind(name, "moving.nii", "fixed.nii") for name in ("a.tfm", "field.nii"))
    voxels = rng.uniform(-10, 50, (count, 3))
    voxels[:2] = [[20, 20, 20], [20, 20, 50]]
    points = nibabel.affines.apply_affine(nibabel.load("fixed.nii").affine, voxels)
    inside = ((voxels > 0) & (voxels < [39, 43, 41])).all(axis=1)
    outside = ((voxels < -1.5) | (voxels > [40.5, 44.5, 42.5])).any(axis=1)
    targets = matrix.to_input(points)
    for found, expected in ((field.to_input(points), targets), (field.to_output(targets), points)):
        np.testing.assert_allclose(found[inside], expected[inside], atol=5e-3)
        assert np.isnan(found[outside]).all()


def test_points_are_not_resized_without_a_picture():
    Path("p.csv").write_text("x,y\n5,5\n")
    assert "--input" in refused("points", "p.csv", "-t", "shift:1,1", "--size", "50%", "-o", "q.csv")
