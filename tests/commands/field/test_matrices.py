"""Chains that `compose`, `convert` and `invert` write as a matrix, and chains in the other field commands."""

from pathlib import Path

import nibabel
import nitransforms
import numpy as np
import pytest
import SimpleITK as sitk
from fsl.data.image import Image as FslImage
from fsl.transform import flirt
from nibabel.affines import apply_affine

from support.cli import refused, succeeds
from support.transforms import save_nifti

IMAGES = ("-i", "moving.nii", "-r", "fixed.nii")
LPS = np.diag([-1.0, -1, 1, 1])
POINTS = np.random.default_rng(1).normal(size=(6, 3)) * 20


@pytest.fixture
def pulled(volumes, rng):
    """Where `-t skew.txt,ras -t affine.tfm` takes POINTS, in RAS."""
    skew = np.eye(4)
    skew[:3] += rng.normal(size=(3, 4)) * [0.1, 0.1, 0.1, 3]
    np.savetxt("skew.txt", skew)
    return by_simpleitk("affine.tfm", apply_affine(skew, POINTS))


def by_simpleitk(path, points=POINTS):
    transform = sitk.ReadTransform(path)
    return apply_affine(LPS, [transform.TransformPoint(point) for point in apply_affine(LPS, points)])


def by_fslpy(path):
    push = flirt.fromFlirt(flirt.readFlirt(path), FslImage("moving.nii"), FslImage("fixed.nii"), "world", "world")
    return apply_affine(np.linalg.inv(push), POINTS)


def by_nitransforms(path):
    format = {".lta": "fs", ".1D": "afni"}[Path(path).suffix]
    images = {"reference": nibabel.load("fixed.nii"), "moving": nibabel.load("moving.nii")}
    return nitransforms.linear.load(path, fmt=format, **images).map(POINTS)


def as_ras(path):
    return apply_affine(np.loadtxt(path), POINTS)


@pytest.mark.parametrize(
    ("name", "to", "reader"),
    [
        ("out.tfm", (), by_simpleitk),
        ("out.txt", ("--to", "itk"), by_simpleitk),
        ("out.mat", ("--to", "itk"), by_simpleitk),
        ("out.mat", ("--to", "fsl"), by_fslpy),
        ("out.lta", ("--to", "LTA"), by_nitransforms),
        ("out.txt", ("--to", "ras"), as_ras),
    ],
)
def test_another_reader_applies_the_matrix_to_the_same_result(pulled, name, to, reader):
    chain = ("-t", "skew.txt,ras", "-t", "affine.tfm")
    written = succeeds("field", "compose", *chain, *IMAGES, *to, "-o", name, "--json").json
    np.testing.assert_allclose(reader(name), pulled, atol=1e-3)
    if name != "out.lta":
        succeeds("field", "convert", written["transform"], *IMAGES, "-o", "again.tfm")
        np.testing.assert_allclose(by_simpleitk("again.tfm"), pulled, atol=1e-6)


def test_an_inverted_chain_leads_back(pulled):
    succeeds("field", "invert", "-t", "skew.txt,ras", "-t", "affine.tfm", "-o", "back.tfm")
    np.testing.assert_allclose(by_simpleitk("back.tfm", pulled), POINTS, atol=1e-9)


def test_flirt_matrices_are_multiplied_and_inverted_without_images(pulled):
    first = np.loadtxt("skew.txt")
    second = first[[1, 0, 2, 3]]
    np.savetxt("second.txt", second)
    succeeds("field", "compose", "-t", "second.txt,fsl", "-t", "skew.txt,fsl", "-o", "both.mat")
    np.testing.assert_allclose(np.loadtxt("both.mat"), second @ first, atol=1e-12)
    succeeds("field", "invert", "skew.txt,fsl", "-o", "back.mat")
    np.testing.assert_allclose(np.loadtxt("back.mat") @ first, np.eye(4), atol=1e-12)


def test_a_picture_keeps_its_homography_or_goes_to_itk(here):
    homography = np.array([[1, 0.2, 3], [-0.1, 0.9, 2], [1e-3, 0, 1]])
    np.savetxt("h.txt", homography)
    np.savetxt("a.txt", homography[:2])
    succeeds("field", "invert", "h.txt", "-o", "back.txt")
    product = np.loadtxt("back.txt") @ homography
    np.testing.assert_allclose(product / product[2, 2], np.eye(3), atol=1e-12)
    assert "homography" in refused("field", "convert", "h.txt", "-o", "h.tfm")
    succeeds("field", "convert", "a.txt", "-o", "a.tfm")
    assert sitk.ReadTransform("a.tfm").TransformPoint((5, 7)) == pytest.approx(homography[:2] @ [5, 7, 1])


def test_a_matrix_that_cannot_be_right_is_refused(pulled):
    assert "only a matrix" in refused("field", "convert", "warp.nii", "-o", "out.tfm")
    assert "--to" in refused("field", "convert", "skew.txt,ras", "-o", "out.mat")
    assert ".lta" in refused("field", "convert", "affine.tfm", "--to", "lta", "-o", "out.mat")
    for one_image in (IMAGES[:2], IMAGES[2:]):
        assert "both images" in refused("field", "convert", "affine.tfm", *one_image, "--to", "fsl", "-o", "out.mat")
        assert "both images" in refused("field", "convert", "affine.tfm", *one_image, "-o", "out.lta")
    np.savetxt("flat.txt", np.diag([1, 1, 0, 1]))
    assert "singular" in refused("field", "convert", "flat.txt,ras", *IMAGES, "-o", "out.lta")
    assert list(Path().glob("out.*")) == []


def test_the_jacobian_of_a_chain_is_the_product_of_its_steps(here):
    stretch = np.indices((6, 7, 8))[0, ..., None, None] * [-0.5, 0, 0]
    save_nifti("warp.nii", stretch, np.eye(4), intent_code=1007)
    sitk.WriteTransform(sitk.ScaleTransform(3, (2, 1, 3)), "scale.tfm")
    succeeds("field", "jacobian", "-t", "warp.nii", "-t", "scale.tfm", "-o", "j.nii")
    np.testing.assert_allclose(nibabel.load("j.nii").get_fdata(), 1.5 * 6, rtol=1e-6)
    assert "every transform with -t" in refused("field", "jacobian", "warp.nii", "-t", "scale.tfm", "-o", "j.nii")
    assert "no transform" in refused("field", "jacobian", "-o", "j.nii")
