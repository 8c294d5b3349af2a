"""An object that stands for a file gives that file's result, and guards it as its path would."""

from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile

import warpcli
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


def test_a_displacement_in_ras_is_not_passed_off_as_itk_s(scan):
    field = nibabel.Nifti1Image(np.full((10, 11, 12, 1, 3), 2, np.float32), AFFINE)
    field.header.set_intent(1006)
    field.to_filename("warp.nii")
    warp_file("warp.nii", "shift:0,0,0", "b.mha")
    assert sitk.ReadImage("b.mha").GetNumberOfComponentsPerPixel() == 1


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("first", [{"size": "50%"}, {"transforms": "crop:4,6,20,24"}, {"size": "30x30"}])
def test_a_lazy_picture_counts_its_own_pixels_as_its_saved_copy_does(rng, name, first):
    values = rng.integers(0, 255, (40, 60), np.uint8)
    PIL.Image.fromarray(values).save("a.png", dpi=(100, 100))
    tifffile.imwrite("a.tif", values, imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    lazy = resample(name, **first)
    lazy.save(f"saved_{name}")
    for second in (sitk.Euler2DTransform((0, 0), 0.1, (1, 2)), "rotate:9"):
        expected = resample(f"saved_{name}", second).numpy()
        np.testing.assert_allclose(resample(lazy, second).numpy(), expected, atol=1)


def test_a_lazy_result_guards_its_files_when_it_is_used_again(rng):
    np.save("flow.npy", np.zeros((8, 9, 2), np.float32))
    lazy = resample("flow.npy", "shift:1,0")
    with pytest.raises(WarpError, match="replace the input"):
        warp_file(np.zeros((8, 9)), lazy, "flow.npy")
    np.save("flow.npy", np.ones((8, 9, 2)))
    with pytest.raises(WarpError, match="moved or changed"):
        resample(lazy, "shift:1,0").numpy()


def test_a_chain_outlives_a_change_of_folder(here, monkeypatch):
    np.save("flows.npy", np.ones((2, 8, 9, 2), np.float32))
    frames = np.arange(2 * 8 * 9 * 3.0).reshape(2, 8, 9, 3)
    chain = bind("flows.npy", frames)
    Path("other").mkdir()
    monkeypatch.chdir("other")
    np.testing.assert_array_equal(resample(frames, chain)[:, :-1, :-1], frames[:, 1:, 1:])


@pytest.mark.parametrize("flags", [{"transforms": "crop:20,10,24,20"}, {"transforms": [], "size": "50%"}])
@pytest.mark.parametrize("has_input", [True, False])
def test_two_bound_chains_do_what_two_calls_do(flags, has_input):
    ramps = np.dstack(np.indices((40, 56), float))
    first = bind(input=ramps, **flags)
    middle = resample(ramps, first)
    second = bind("matrix:1,0,2,0,1,1", middle if has_input else None)
    np.testing.assert_allclose(resample(ramps, [second, first])[2:-3, 2:-3], middle[3:-2, 4:-1])


@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("kind", ["P", "RGBA"])
def test_a_pillow_image_gives_what_its_file_does(rng, kind, mode):
    picture = PIL.Image.fromarray(rng.integers(0, 255, (8, 9, 4), np.uint8))
    (picture.convert("RGB").quantize(7) if kind == "P" else picture).save("a.png")
    expected = resample("a.png", "shift:0.4,0", mode=mode).numpy()
    with PIL.Image.open("a.png") as opened:
        np.testing.assert_array_equal(resample(opened, "shift:0.4,0", mode=mode), expected)


def test_a_mask_is_never_dropped():
    plain = np.ones((8, 9, 2))
    masked = np.ma.masked_greater(plain, 0)
    for job in (warpcli.warp, resample):
        for arguments in ((masked, plain), (plain, masked)):
            with pytest.raises(WarpError, match="masked array"):
                job(*arguments)


def test_a_palette_with_alpha_gives_its_colours():
    picture = PIL.Image.fromarray(np.array([[0, 0, 8, 8]] * 4, np.uint8))
    picture.putpalette(bytes(range(27)))
    np.testing.assert_array_equal(resample(picture.convert("PA"), "shift:0,0"), picture.convert("RGBA"))
