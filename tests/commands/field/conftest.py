import numpy as np
import pytest
import SimpleITK as sitk

from support.transforms import oblique, save_nifti, smooth


@pytest.fixture
def pictures(here, rng):
    """photo.npy, and flow.npy with some unknown vectors."""
    np.save("photo.npy", smooth(rng, (18, 23, 1), 5)[..., 0])
    flow = smooth(rng, (18, 23, 2), 6)
    flow[4:6, 7:10] = flow[12, 3, 1] = np.nan
    np.save("flow.npy", flow)
    return flow


@pytest.fixture(params=[0, 3])
def volumes(here, request):
    """moving.nii and fixed.nii on different oblique grids, and an ITK warp.nii and affine.tfm between them."""
    rng = np.random.default_rng(request.param)
    moving, fixed = oblique(rng, (13, 15, 14)), oblique(rng, (9, 11, 10))
    save_nifti("moving.nii", smooth(rng, (13, 15, 14, 1), 10)[..., 0], moving)
    save_nifti("fixed.nii", np.zeros((9, 11, 10)), fixed, sform_code=4)
    save_nifti("warp.nii", smooth(rng, (9, 11, 10, 3), 8)[:, :, :, None], fixed, intent_code=1007)
    sitk.WriteTransform(sitk.Euler3DTransform((1, 2, 0), 0.1, -0.2, 0.3, (1, -1, 0.5)), "affine.tfm")
    return ("-t", "warp.nii", "-t", "affine.tfm")
