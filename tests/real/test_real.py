"""Files that the real tools wrote, against those tools' own results. `make.py` makes them."""

import json

import nibabel
import numpy as np
import pytest

from support.cli import succeeds
from support.registrations import REAL, carried, copy_real

pytestmark = pytest.mark.usefixtures("here")

CASES = [
    pytest.param(listing.parent.name, expected, arguments, id=f"{listing.parent.name}-{expected.partition('.')[0]}")
    for listing in sorted(REAL.glob("*/cases.json"))
    for expected, arguments in json.loads(listing.read_text()).items()
]
# One of each kind of step, from moving.nii.gz to fixed.nii.gz.
KINDS = [
    ("elastix", "stages/TransformParameters.2.txt"),
    ("elastix", "landmarks/TransformParameters.0.txt"),
    ("niftyreg", "cpp.nii.gz"),
    ("niftyreg", "halves.nii.gz"),
    ("freesurfer", "voxels.lta"),
]


@pytest.mark.parametrize(("tool", "expected", "arguments"), CASES)
def test_the_result_is_the_tools_own(tool, expected, arguments):
    copy_real(tool)
    succeeds(*arguments.split(), "-o", "result.nii")
    found = nibabel.load("result.nii")
    wanted = nibabel.load(expected)
    assert wanted.get_fdata().max() > 50
    np.testing.assert_allclose(found.get_fdata(), wanted.get_fdata(), atol=0.05 if tool == "afni" else 0.02)
    if tool != "afni":  # 3dvolreg copies its input's header, where 3dAllineate writes the one without obliquity
        np.testing.assert_allclose(found.affine, wanted.affine, atol=1e-3)


@pytest.mark.parametrize(("tool", "name"), KINDS)
def test_every_command_sees_the_same_transform(rng, tool, name):
    copy_real(tool)
    grid = "-r", "fixed.nii.gz"
    succeeds("moving.nii.gz", *grid, "-t", name, "-o", "direct.nii")
    succeeds("field", "convert", name, *grid, "--to", "itk", "-o", "dense.nii")
    succeeds("moving.nii.gz", "-t", "dense.nii", "-o", "by_field.nii")
    np.testing.assert_allclose(*(nibabel.load(each).get_fdata() for each in ("direct.nii", "by_field.nii")), atol=0.01)

    dense = nibabel.load("dense.nii")
    voxels = rng.integers(3, 7, (20, 3))
    points = nibabel.affines.apply_affine(dense.affine, voxels) * [-1, -1, 1]
    there = carried(points, *grid, "-t", name)
    np.testing.assert_allclose(there - points, dense.get_fdata()[*voxels.T, 0], atol=1e-3)
    np.testing.assert_allclose(carried(there, "-i", "fixed.nii.gz", "-t", f"{name},inverse"), points, atol=0.01)
    assert succeeds("info", name, "--json").json["convention"] == tool


@pytest.mark.parametrize(("tool", "name"), KINDS[::2])
def test_diagnose_finds_that_a_file_is_the_wrong_way_round(tool, name):
    copy_real(tool)
    succeeds("moving.nii.gz", "-r", "fixed.nii.gz", "-t", name, "-o", "moved.nii")
    report = succeeds("diagnose", "moved.nii", "-r", "moving.nii.gz", "-t", name, "--json").json
    assert report["verdict"] == "clear"
    assert report["best"]["changes"] in (["inverted"], ["input and reference swapped"])


def test_the_files_of_several_tools_mix_in_one_chain(rng):
    copy_real("elastix", "niftyreg", "freesurfer", "ants")
    names = ["toml/TransformParameters.1.toml", "cpp.nii.gz", "voxels.lta", "syn1Warp.nii.gz", "warp.mgz"]
    points = one_by_one = rng.uniform([-7, 4, 0], [-1, 10, 6], (10, 3))
    for name in names:
        one_by_one = carried(one_by_one, "-t", name)
    assert np.isfinite(one_by_one).all()
    np.testing.assert_allclose(carried(points, *(f"--field={name}" for name in names)), one_by_one, atol=1e-3)
