"""What other registration tools wrote, applied with the arguments that a user would give, against their own results."""

import json
import os
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from support.cli import succeeds

LISTING = Path(os.environ.get("WARP_GOLDEN_DIR", ""), "tools", "cases.json")
CASES = json.loads(LISTING.read_text()) if LISTING.is_file() else []


def read(name):
    """The values and their placement. SimpleITK has no type for tensors."""
    if name.endswith(".nii.gz"):
        image = nibabel.load(name)
        return image.get_fdata(), image.affine
    image = sitk.ReadImage(name)
    return sitk.GetArrayFromImage(image), image.GetOrigin() + image.GetSpacing() + image.GetDirection()


def test_no_case_is_missing(golden):
    assert len(CASES) >= 56


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_the_result_is_the_tools_own(golden, here, case):
    for path in (golden / "tools" / case["name"]).iterdir():
        shutil.copyfile(path, path.name)
    succeeds(*case["warp_args"])
    values, affine = read(case["warp_args"][-1])
    expected_values, expected_affine = read(case["expected"])
    assert values.shape == expected_values.shape
    margin = case.get("ignore_outer_layers", 0)
    inner = (slice(margin, -margin or None),) * 3
    assert np.abs(values.astype(float) - expected_values)[inner].max() <= case["atol"]
    np.testing.assert_allclose(affine, expected_affine, atol=1e-4)
