"""`resample` gives the command's bits, from and to arrays, nibabel images and SimpleITK images."""

import pickle
import subprocess
import sys
from pathlib import Path

import cv2
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import map_coordinates

import warpcli
from support.cli import succeeds
from support.transforms import oblique, smooth
from warpcli import Transform, WarpError, resample

pytestmark = pytest.mark.usefixtures("here")
FLAGS = [{}, {"mode": "cubic", "padding": "reflection"}, {"mode": "nearest", "fill": 7}, {"size": "50%"}]


def words(flags):
    return [word for name, value in flags.items() for word in (f"--{name}", value)]


def scan(rng, shape=(12, 10, 9), dtype="f4"):
    return nibabel.Nifti1Image((200 * rng.random(shape)).astype(dtype), oblique(rng, shape[:3]), dtype=dtype)


def itk_field(rng, like):
    field = nibabel.Nifti1Image(smooth(rng, (*like.shape[:3], 3), 8)[:, :, :, None], like.affine)
    field.header.set_intent("vector")
    return field


def turn(ndim=3):
    if ndim == 2:
        return sitk.Euler2DTransform((3, 4), 0.2, (1, -0.5))
    return sitk.Euler3DTransform((1, 2, 0), 0.1, -0.2, 0.15, (1, -1, 0.5))


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("shape", [(14, 17), (14, 17, 1), (14, 17, 3), (3, 14, 17), (2, 14, 17, 3)])
def test_an_array_gives_what_its_npy_file_does(rng, shape, flags):
    image = rng.integers(0, 255, shape, np.uint8)
    flow = smooth(rng, (14, 17, 2), 9)
    np.save("image.npy", image)
    np.save("flow.npy", flow)
    succeeds("image.npy", "-t", "flow.npy", "-t", "rotate:12", "-o", "out.npy", *words(flags))
    np.testing.assert_array_equal(resample(image, [flow, "rotate:12"], **flags), np.load("out.npy"), strict=True)


@pytest.mark.parametrize("flags", [{}, {"mode": "nearest"}, {"spacing": "3"}])
@pytest.mark.parametrize(("shape", "dtype"), [((12, 10, 9), "f4"), ((12, 10, 9, 3), "i2"), ((12, 10, 9), "c8")])
def test_a_nibabel_image_gives_what_its_file_does(rng, shape, dtype, flags):
    moving, fixed = scan(rng, shape, dtype), scan(rng, (8, 11, 7))
    field = itk_field(rng, fixed)
    for name, image in {"moving": moving, "fixed": fixed, "field": field}.items():
        image.to_filename(f"{name}.nii")
    sitk.WriteTransform(turn(), "turn.mat")
    succeeds("moving.nii", "-r", "fixed.nii", "-t", "field.nii", "-t", "turn.mat", "-o", "out.nii", *words(flags))
    expected = nibabel.load("out.nii")
    found = resample(moving, [field, turn()], reference=fixed, **flags)
    np.testing.assert_array_equal(np.asarray(found.dataobj), np.asarray(expected.dataobj), strict=True)
    np.testing.assert_array_equal(found.affine, expected.affine)
    assert found.header.get_zooms() == expected.header.get_zooms()


def test_a_scaled_nibabel_file_is_scaled_as_the_command_does_and_left_unchanged(rng):
    image = nibabel.Nifti1Image(rng.random((9, 8, 7)), oblique(rng, (9, 8, 7)), dtype="i2")
    image.to_filename("scaled.nii.gz")
    loaded = nibabel.load("scaled.nii.gz")
    header = loaded.header.binaryblock
    succeeds("scaled.nii.gz", "--spacing", "1.7", "-o", "out.nii")
    np.testing.assert_array_equal(resample(loaded, spacing=1.7).dataobj, nibabel.load("out.nii").dataobj)
    assert loaded.header.binaryblock == header


def test_an_mgh_image_comes_back_as_one(rng):
    nifti = scan(rng)
    found = resample(nibabel.MGHImage(nifti.get_fdata(dtype="f4"), nifti.affine), turn())
    assert isinstance(found, nibabel.MGHImage)
    np.testing.assert_allclose(found.get_fdata(), resample(nifti, turn()).get_fdata(), atol=2e-3)


def itk_transforms(rng, image):
    ndim = image.GetDimension()
    spline = sitk.BSplineTransformInitializer(image, [2] * ndim)
    spline.SetParameters(rng.normal(size=spline.GetNumberOfParameters()).tolist())
    vectors = sitk.GetImageFromArray(smooth(rng, (*image.GetSize()[::-1], ndim), 6).astype(float), isVector=True)
    vectors.CopyInformation(image)
    field = sitk.DisplacementFieldTransform(vectors)
    return [
        turn(ndim),
        spline,
        field,
        sitk.CompositeTransform([turn(ndim), field]),
        sitk.Transform(ndim, sitk.sitkIdentity),
    ]


@pytest.mark.parametrize(("shape", "is_vector"), [((9, 10, 11), False), ((13, 12), False), ((13, 12, 3), True)])
def test_simpleitk_objects_give_what_simpleitk_does(rng, shape, is_vector):
    image = sitk.GetImageFromArray(rng.random(shape).astype("f4"), isVector=is_vector)
    ndim = image.GetDimension()
    image.SetSpacing([1.5, 0.8, 2][:ndim])
    image.SetOrigin([-5, -3, -7][:ndim])
    image.SetDirection(turn(ndim).GetMatrix())
    for transform in itk_transforms(rng, image):
        expected = sitk.Resample(image, transform)
        found = resample(image, transform)
        np.testing.assert_allclose(sitk.GetArrayFromImage(found), sitk.GetArrayFromImage(expected), atol=1e-4)
        for fact in ("GetOrigin", "GetSpacing", "GetDirection"):
            np.testing.assert_allclose(getattr(found, fact)(), getattr(expected, fact)(), atol=1e-9)


def test_simpleitk_is_never_imported():
    code = "import sys, numpy, warpcli; warpcli.resample(numpy.eye(5), 'rotate:9'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"SimpleITK", "torch", "nibabel"}.intersection(modules)


def test_maps_functions_and_matrices_say_the_same(rng):
    image = rng.random((20, 24)).astype("f4")
    matrix = np.array([[0.9, 0.1, 1.25], [-0.1, 1.1, 0.5]])
    y, x = np.indices((16, 18), "f4")
    map_x, map_y = (row[0] * x + row[1] * y + row[2] for row in matrix)
    expected = map_coordinates(image, [map_y, map_x], order=1, mode="grid-constant")
    for transform in [
        (map_x, map_y),
        Transform(np.stack([map_y, map_x], -1), "coords"),
        matrix,
        matrix.tolist(),
        Transform(cv2.invertAffineTransform(matrix), inverse=True),
        lambda points: points @ matrix[:, :2].T + matrix[:, 2],
    ]:
        np.testing.assert_allclose(resample(image, transform, reference=(16, 18)), expected, atol=1e-5)


def test_a_function_counts_ras_millimetres_on_a_scan(rng):
    image = scan(rng)
    expected = resample(image, sitk.TranslationTransform(3, (-2, 1, 0.5)))
    found = resample(image, lambda points: points + np.array([2, -1, 0.5]))
    np.testing.assert_allclose(found.dataobj, expected.dataobj, atol=1e-3)


def test_a_shape_resizes_a_scan(rng):
    image = scan(rng)
    np.testing.assert_array_equal(resample(image, reference=(6, 5, 3)).dataobj, resample(image, size="6x5x3").dataobj)


def test_a_path_gives_a_lazy_image_that_saves_what_the_command_does(rng):
    scan(rng, (12, 10, 9, 2)).to_filename("in.nii")
    sitk.WriteTransform(turn(), "turn.tfm")
    succeeds("in.nii", "-t", "turn.tfm", "-o", "expected.nii", "--mask", "expected_mask.nii")
    lazy = resample("in.nii", "turn.tfm")
    assert lazy.save("out.nii", memory="200M", mask="mask.nii").frames == 2
    assert Path("out.nii").read_bytes() == Path("expected.nii").read_bytes()
    assert Path("mask.nii").read_bytes() == Path("expected_mask.nii").read_bytes()
    expected = nibabel.load("expected.nii")
    np.testing.assert_array_equal(lazy, expected.dataobj)
    np.testing.assert_allclose(lazy.affine, expected.affine)
    assert (lazy.shape, lazy.dtype) == (expected.shape, np.float32)
    assert cv2.imdecode(np.frombuffer(lazy._repr_png_(), np.uint8), 0).std() > 10
    np.testing.assert_array_equal(resample(lazy, spacing=3), resample(expected, spacing=3).dataobj)
    with pytest.raises(WarpError, match="replace the input"):
        lazy.save("in.nii")
    with pytest.raises(WarpError, match="replace the input"):
        resample(lazy, spacing=3).save("in.nii")


def test_a_lazy_image_refuses_a_file_that_has_changed(rng):
    np.save("in.npy", rng.random((6, 7)))
    lazy = resample("in.npy", "rotate:10")
    np.save("in.npy", rng.random((8, 9)))
    with pytest.raises(WarpError, match="changed"):
        lazy.numpy()


def test_images_of_files_and_arrays_hold_their_values(rng):
    photo = rng.integers(0, 255, (9, 11, 3), np.uint8)
    warpcli.Image.from_array(photo).save("photo.png")
    np.testing.assert_array_equal(cv2.imread("photo.png")[..., ::-1], photo)
    np.testing.assert_array_equal(warpcli.open_image("photo.png"), photo)
    expected = scan(rng, (6, 7, 8, 2), "i2")
    placed = warpcli.Image.from_array(expected.dataobj, expected.affine)
    placed.save("scan.nii")
    np.testing.assert_array_equal(nibabel.load("scan.nii").dataobj, expected.dataobj)
    np.testing.assert_allclose(nibabel.load("scan.nii").affine, expected.affine)
    np.testing.assert_array_equal(resample(placed, turn()), resample(expected, turn()).dataobj)


def test_warp_file_takes_what_is_in_memory(rng):
    image = rng.integers(0, 255, (9, 11), np.uint8)
    flow = smooth(rng, (9, 11, 2), 9)
    warpcli.warp_file(image, flow, "out.png", preview="preview.png")
    np.testing.assert_array_equal(cv2.imread("out.png", 0), warpcli.warp(image, flow))
    with pytest.raises(WarpError, match="in memory"):
        warpcli.warp_file(image, flow, "out.npy", scheduler="local")


def test_a_store_of_arrays_is_never_resumed_with_other_arrays(rng):
    zarr = pytest.importorskip("zarr")
    for _ in range(2):
        image = rng.random((9, 11))
        warpcli.warp_file(image, "shift:0,0", "out.zarr")
        np.testing.assert_array_equal(zarr.open_array("out.zarr")[...], image)


def test_advice_names_keywords(rng):
    with pytest.raises(WarpError, match="resize_field=True") as refusal:
        resample(np.zeros((20, 20)), np.zeros((10, 10, 2)))
    assert "--" not in str(refusal.value)
    assert refusal.value.remedies[0].setting == "resize_field"


@pytest.mark.parametrize(
    "change",
    [
        lambda whole, part: whole.SetParameters([9, 9]),
        lambda whole, part: whole.AddTransform(sitk.TranslationTransform(2, (9, 9))),
        lambda whole, part: whole.ClearTransforms(),
        lambda whole, part: whole.RemoveTransform(),
        lambda whole, part: whole.GetBackTransform().SetParameters([9, 9]),
        lambda whole, part: part.SetOffset((9, 9)),
    ],
)
def test_a_later_change_to_a_composite_does_not_reach_its_chain(change):
    part = sitk.TranslationTransform(2, (1, 2))
    field = sitk.GetImageFromArray(np.full((20, 20, 2), [2.0, 0.0]), isVector=True)
    whole = sitk.CompositeTransform([sitk.DisplacementFieldTransform(field), part])
    image = sitk.GetImageFromArray(np.arange(64, dtype=np.float32).reshape(8, 8))
    chain = warpcli.bind(whole, image, image)
    change(whole, part)
    expected = sitk.Resample(image, sitk.TranslationTransform(2, (3, 2)))
    for each in (chain, pickle.loads(pickle.dumps(chain))):
        np.testing.assert_array_equal(sitk.GetArrayFromImage(resample(image, each)), sitk.GetArrayFromImage(expected))
