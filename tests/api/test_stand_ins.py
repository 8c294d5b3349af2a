"""An object that stands for a file gives that file's result, and guards it as its path would."""

from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from support.transforms import oblique
from warpcli import Transform, WarpError, bind, resample, warp_file
from warpcli.api import chain as chain_module

pytestmark = pytest.mark.usefixtures("here")
AFFINE = np.diag([-2.0, 2, 2, 1])
NIBABEL_SAMPLES = Path(nibabel.__file__).parent / "tests" / "data"


@pytest.fixture
def scan(rng, here):
    nibabel.Nifti1Image(rng.random((10, 11, 12), np.float32), AFFINE).to_filename("a.nii")
    return nibabel.load("a.nii")


def save_field(millimetres):
    field = nibabel.Nifti1Image(np.full((10, 11, 12, 1, 3), millimetres, np.float32), AFFINE)
    field.header.set_intent("vector")
    field.to_filename("warp.nii")


@pytest.mark.parametrize("first", [{"spacing": 1.25}, {"reference": "other.nii"}, {"orient": "PIR"}])
@pytest.mark.parametrize(
    "second", [Transform(np.eye(4), "fsl"), sitk.Euler3DTransform((0, 0, 0), 0.1, 0, 0), "m.aff12.1D"]
)
def test_a_lazy_result_is_placed_as_its_saved_copy(rng, first, second):
    image = nibabel.Nifti1Image(rng.random((10, 11, 12), np.float32), oblique(rng, (10, 11, 12)))
    image.set_qform(image.affine + 3 * np.eye(4, k=3), 1)
    image.to_filename("a.nii")
    nibabel.Nifti1Image(np.zeros((9, 9, 9), np.float32), image.affine @ np.diag([1.2, 1.2, 1.2, 1])).to_filename(
        "other.nii"
    )
    np.savetxt("m.aff12.1D", np.eye(4)[:3].reshape(1, 12))
    lazy = resample("a.nii", **first)
    lazy.save("saved.nii")
    for job in (
        lambda it: resample(it, second, "a.nii", padding="border"),
        lambda it: resample("a.nii", second, it, padding="border"),
    ):
        found, expected = job(lazy), job("saved.nii")
        np.testing.assert_allclose(found.affine, expected.affine, atol=1e-4)
        np.testing.assert_allclose(found.numpy(), expected.numpy(), atol=1e-4)


@pytest.mark.parametrize(
    ("make", "sign"),
    [
        (lambda scan: bind("warp.nii"), 1),
        (lambda scan: bind("warp.nii,inverse", scan, scan), -1),
        (lambda scan: bind(nibabel.load("warp.nii")), 1),
        (lambda scan: bind("warp.nii", scan).inverse(), -1),
    ],
)
def test_a_chain_keeps_its_field_when_the_file_is_rewritten(scan, make, sign):
    save_field(2)
    chain = make(scan)
    save_field(6)
    expected = np.roll(scan.get_fdata(), (-sign, sign, -sign), (0, 1, 2))
    np.testing.assert_allclose(resample(scan, chain).dataobj[2:-2, 2:-2, 2:-2], expected[2:-2, 2:-2, 2:-2], atol=1e-3)


def test_a_field_that_was_not_copied_is_refused_once_it_changes(scan, monkeypatch):
    monkeypatch.setattr(chain_module, "POSITION_BYTES", 100)
    save_field(2)
    chain = bind("warp.nii", scan)
    lazy = resample("a.nii", nibabel.load("warp.nii"))
    save_field(6)
    with Path("warp.nii").open("ab") as file:  # as a coarse clock might not show the change
        file.write(b"\0")
    for use in (lambda: resample(scan, chain), lambda: chain.inverse().to_input([[0, 0, 0]]), lazy.numpy):
        with pytest.raises(WarpError, match="moved or changed"):
            use()


@pytest.mark.parametrize("make", [nibabel.load, bind, lambda name: bind(name, "a.nii"), lambda name: bind(bind(name))])
def test_no_output_replaces_the_file_behind_a_transform(scan, make):
    save_field(2)
    before = Path("warp.nii").read_bytes()
    with pytest.raises(WarpError, match="replace the input"):
        warp_file("a.nii", make("warp.nii"), "warp.nii")
    with pytest.raises(WarpError, match="replace the input"):
        resample("a.nii", make("warp.nii")).save("warp.nii")
    assert Path("warp.nii").read_bytes() == before
    assert warp_file("a.nii", make("warp.nii"), "b.nii").size == scan.shape


@pytest.mark.parametrize(
    "name", ["example4d+orig.HEAD", "scaled+tlrc.HEAD", "small.mnc", "phantom_EPI_asc_CLEAR_2_1.PAR"]
)
def test_what_nibabel_only_reads_comes_back_as_nifti(name):
    image = nibabel.load(NIBABEL_SAMPLES / name)
    result = resample(image, reference=image, mode="nearest")
    assert type(result) is nibabel.Nifti1Image
    np.testing.assert_allclose(result.affine, image.affine, atol=1e-4)
    np.testing.assert_allclose(result.get_fdata().reshape(image.shape), image.get_fdata(), rtol=1e-6)


def test_a_minc_series_is_refused():
    with pytest.raises(WarpError, match="time first"):
        resample(nibabel.load(NIBABEL_SAMPLES / "minc1_4d.mnc"), spacing=4)


def test_an_mgh_image_keeps_its_scan_parameters(rng):
    image = nibabel.MGHImage(rng.random((4, 4, 4, 3), np.float32), AFFINE)
    image.header["tr"], image.header["te"] = 2000, 30
    header = resample(image, spacing=1).header
    assert (header["tr"], header["te"]) == (2000, 30)
    warp_file(image, output="b.nii", spacing=1)
    assert nibabel.load("b.nii").header.get_zooms()[3] == 2000


def test_half_a_voxel_rounds_up_however_a_scan_is_tilted():
    for angle in np.linspace(0.1, 1, 10):
        affine = np.eye(4)
        affine[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        nibabel.Nifti1Image(np.zeros((9, 9, 9), np.float32), affine).to_filename("a.nii")
        assert resample("a.nii", spacing=2).shape == (5, 5, 5)


@pytest.mark.parametrize("code", [1, 2])
def test_itk_takes_voxel_sizes_from_pixdim(scan, code):
    odd = nibabel.Nifti1Image(np.asarray(scan.dataobj), AFFINE)
    odd.set_sform(AFFINE @ np.diag([1.2, 1.1, 0.9, 1]), code)
    odd.to_filename("odd.nii")
    shift = sitk.TranslationTransform(3, (1, 0.5, 0.3))
    expected = sitk.Resample(sitk.ReadImage("odd.nii"), sitk.ReadImage("a.nii"), shift)
    np.testing.assert_allclose(resample("odd.nii", shift, "a.nii"), sitk.GetArrayFromImage(expected).T, atol=1e-5)


@pytest.mark.parametrize("memory", [None, "300M"])
@pytest.mark.parametrize("names", [("a.nrrd", "b.nii"), ("a.nii", "b.mha"), ("a.nii.gz", "b.nrrd")])
def test_vectors_stay_vectors_in_another_format(rng, names, memory):
    vectors = rng.random((4, 5, 6, 3), np.float32)
    sitk.WriteImage(sitk.GetImageFromArray(vectors, isVector=True), names[0])
    warp_file(names[0], "shift:0,0,0", names[1], memory=memory)
    result = sitk.ReadImage(names[1])
    assert result.GetNumberOfComponentsPerPixel() == 3
    np.testing.assert_array_equal(sitk.GetArrayFromImage(result), vectors)
